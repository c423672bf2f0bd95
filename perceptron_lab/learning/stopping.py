"""The stop tests, which say at an epoch's end whether a perceptron has passed.

A test gives a truth. It may ask, by name, for:

    epoch                  the number of this epoch, from 1
    epoch_updates          the epoch's updates
    total_updates, steps   all the updates, and all the steps, so far
    pending                after an epoch without updates, the share of training samples that would still cause one
    loss                   the mean training loss
    error                  the share of training samples that are misclassified
    movement               the length of the epoch's change of weights
    validation_cost        the validation error, or the validation loss for regression
    least_validation_cost  the least of that before this epoch, the start's included
    tol                    the key of that name
    goal                   the training loss that lies within `tol` of the least that any weights reach

Any other parameter is state, which each perceptron has of its own and which starts at 0. A test with state gives a
dict of `passed` and the new value of each piece. Only what a test asks for is worked out.
"""

from perceptron_lab.formulas import Array, Namespace

RUNNING, CONVERGED, DIVERGED, MAX_EPOCHS = range(4)
STATUS_NAMES = ("running", "converged", "diverged", "max_epochs")
WITH_TOLERANCE = ("loss_gap", "small_step")
GIVEN = (
    *("epoch", "epoch_updates", "total_updates", "steps", "pending", "loss", "error", "movement"),
    *("validation_cost", "least_validation_cost", "tol", "goal"),
)


def clean_epoch(xp: Namespace, epoch_updates: Array, pending: Array) -> Array:
    """The epoch made no update, and no sample that it passed over would."""
    return (epoch_updates == 0) & (pending <= 0)


def loss_gap(xp: Namespace, loss: Array, goal: Array) -> Array:
    """The training loss is nearly as low as any weights could make it."""
    return loss <= goal


def separated(xp: Namespace, error: Array) -> Array:
    """No training sample is misclassified."""
    return error <= 0


def small_step(xp: Namespace, movement: Array, tol: Array) -> Array:
    """The weights have nearly stopped moving."""
    return movement < tol


def patience(xp: Namespace, validation_cost: Array, least_validation_cost: Array) -> Array:
    """The validation rows fare no better than they did before."""
    return validation_cost >= least_validation_cost


def never(xp: Namespace) -> Array:
    """Only a budget, or diverging, ends the run."""
    return False


def epochs_to_hold(stop: str, hold: int | str, patience: int) -> int:
    """The epochs in a row that must pass. A noisy loss can dip under its goal once, and then leave it for good."""
    if stop == "patience":
        return patience
    if isinstance(hold, int):
        return hold
    return 5 if stop == "loss_gap" else 1
