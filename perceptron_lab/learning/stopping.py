"""When a perceptron is done. Each test is applied at an epoch's end, and may ask for:

updates   the epoch's updates; under order=random, plus the samples that would still cause one
loss      the mean training loss
error     the share of training samples misclassified
movement  the length of the epoch's change of weights
goal      the loss that counts as converged, or `tol` for `small_step`
merit     the validation error, or loss for regression
record    the least merit before this epoch
"""

from perceptron_lab.formulas import Array, Namespace

RUNNING, CONVERGED, DIVERGED, MAX_EPOCHS = range(4)
STATUS_NAMES = ("running", "converged", "diverged", "max_epochs")
WITH_TOLERANCE = ("loss_gap", "small_step")


def clean_epoch(xp: Namespace, updates: Array) -> Array:
    return updates == 0


def loss_gap(xp: Namespace, loss: Array, goal: Array) -> Array:
    return loss <= goal


def separated(xp: Namespace, error: Array) -> Array:
    return error == 0


def small_step(xp: Namespace, movement: Array, goal: Array) -> Array:
    return movement < goal


def patience(xp: Namespace, merit: Array, record: Array) -> Array:
    return merit >= record


def never(xp: Namespace) -> Array:
    return False


def epochs_to_hold(stop: str, hold: int | str, patience: int) -> int:
    """`auto` allows for a noisy loss, which can dip under its goal for an epoch and then leave it for good."""
    return patience if stop == "patience" else hold if isinstance(hold, int) else 5 if stop == "loss_gap" else 1


def last_failure(xp: Namespace, passed: Array, epoch: Array, earlier: Array) -> Array:
    """The last epoch, counted from 1, at whose end the test failed. The epochs since then are a model's streak."""
    return xp.where(passed, earlier, epoch)


def verdict(
    xp: Namespace, streak: Array, hold: Array, finite: Array, loss: Array, ceiling: Array, last: Array
) -> Array:
    """The status after an epoch. A loss of NaN is not under the ceiling, so it counts as diverged."""
    unless_diverged = xp.where(streak >= hold, CONVERGED, xp.where(last, MAX_EPOCHS, RUNNING))
    return xp.where(finite & (loss <= ceiling), unless_diverged, DIVERGED)
