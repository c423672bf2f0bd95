"""The stop tests, which say at an epoch's end whether a perceptron has passed.

A test gives a truth. It may ask, by name, for any of the `QUANTITIES`, and only what it asks for is worked out. Any
other parameter is state, which each perceptron has of its own and which starts at 0. A test with state gives a dict of
`passed` and the new value of each piece.
"""

from dataclasses import dataclass

from perceptron_lab.formulas import Array, Namespace, inputs
from perceptron_lab.registry import Registry

RUNNING, CONVERGED, DIVERGED, MAX_EPOCHS = range(4)
STATUS_NAMES = ("running", "converged", "diverged", "max_epochs")

QUANTITIES = (
    "epoch",  # the number of this epoch, from 1
    "epoch_updates",  # the updates in it
    "total_updates",  # all the updates so far
    "steps",  # all the steps so far
    "pending",  # after an epoch without updates, the share of training samples that would still cause one
    "loss",  # the mean training loss
    "error",  # the share of training samples that are misclassified
    "movement",  # the length of the epoch's change of weights
    "validation_cost",  # the validation error, or the validation loss for regression
    "least_validation_cost",  # the least of that before this epoch, the start's included
    "tol",  # the key of that name
    "goal",  # the training loss that lies within `tol` of the least that any weights reach
)


@dataclass(frozen=True)
class StopTraits:
    hold_key: str = "hold"  # the key that says how many epochs in a row must pass
    usual_hold: int = 1  # what `auto` means for that key


STOP_TESTS = Registry("stop", default="auto", given=QUANTITIES, traits=StopTraits)


@STOP_TESTS.add()
def clean_epoch(xp: Namespace, epoch_updates: Array, pending: Array) -> Array:
    """The epoch made no update, and no sample that it passed over would."""
    return (epoch_updates == 0) & (pending == 0)


@STOP_TESTS.add(usual_hold=5)  # a noisy loss can dip under its goal once, and then leave it for good
def loss_gap(xp: Namespace, loss: Array, goal: Array) -> Array:
    """The training loss is nearly as low as any weights could make it."""
    return loss <= goal


@STOP_TESTS.add()
def separated(xp: Namespace, error: Array) -> Array:
    """No training sample is misclassified."""
    return error == 0


@STOP_TESTS.add()
def small_step(xp: Namespace, movement: Array, tol: Array) -> Array:
    """The weights have nearly stopped moving."""
    return movement < tol


@STOP_TESTS.add(hold_key="patience")
def patience(xp: Namespace, validation_cost: Array, least_validation_cost: Array) -> Array:
    """The validation rows fare no better than they did before."""
    return validation_cost >= least_validation_cost


@STOP_TESTS.add()
def never(xp: Namespace) -> Array:
    """Only a budget, or diverging, ends the run."""
    return False


def asks_for(stop: str, *quantities: str) -> bool:
    """Return whether the stop test of this name asks for any of these quantities. `auto` is no test yet."""
    return stop in STOP_TESTS and not set(quantities).isdisjoint(inputs(STOP_TESTS[stop].function))


def has_tolerance(stop: str) -> bool:
    """Return whether the key `tol` has a say in the stop test of this name."""
    return asks_for(stop, "tol", "goal")


def epochs_to_hold(stop: str, hold: int | str, patience: int) -> int:
    """Return the epochs in a row that must pass the stop test of this name, given those two keys."""
    traits = STOP_TESTS[stop].traits
    epochs = {"hold": hold, "patience": patience}[traits.hold_key]
    return epochs if isinstance(epochs, int) else traits.usual_hold
