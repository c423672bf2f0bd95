"""Which weights a run reports: the last ones, an average, or the best that it met.

Beside its weights, a perceptron may carry one more vector, `kept`. A `Keeper` says in a few formulas how that vector
starts, how it changes, and how the reported weights follow from it. Back ends run the formulas without knowing their
names.
"""

from dataclasses import dataclass

from perceptron_lab.formulas import Array, Formula, Namespace, inputs


@dataclass(frozen=True)
class Keeper:
    """One value of the key `keep`. Weights are in units of the rate, so the formulas must be linear in them."""

    label: str  # as in "Averaged weights"
    reported: Formula  # of `weight`, `kept` and the count of `steps`
    start: Formula | None = None  # `kept`, from the starting `weight`; with none, there is no such vector
    after_step: Formula | None = None  # the new `kept`; it may ask for `weight`, `change` and `steps_before` too
    stores: Formula | None = None  # whether to copy the weights to `kept`, from a cost and its least so far

    def asks_for(self, quantity: str) -> bool:
        """Return whether it chooses the weights to store by this quantity."""
        return self.stores is not None and quantity in inputs(self.stores)


def current_weight(xp: Namespace, weight: Array) -> Array:
    return weight


def kept_weight(xp: Namespace, kept: Array) -> Array:
    return kept


def zero(xp: Namespace, weight: Array) -> Array:
    return xp.zeros_like(weight)


def add_missed_change(xp: Namespace, kept: Array, change: Array, steps_before: Array) -> Array:
    """A change is missing from the weights of every earlier step. Summing that costs nothing at a step of zero."""
    return kept + steps_before * change


def mean_weight(xp: Namespace, weight: Array, kept: Array, steps: Array) -> Array:
    """The mean of the weights after each step: the last weights, less what the others were missing on average."""
    return weight - kept / steps


def is_best_on_training_rows(xp: Namespace, train_cost: Array, least_train_cost: Array) -> Array:
    return train_cost < least_train_cost


def is_best_on_validation_rows(xp: Namespace, validation_cost: Array, least_validation_cost: Array) -> Array:
    return validation_cost < least_validation_cost


KEEPERS = {
    "last": Keeper("Final", reported=current_weight),
    "average": Keeper("Averaged", reported=mean_weight, start=zero, after_step=add_missed_change),
    "pocket": Keeper("Pocket", reported=kept_weight, start=current_weight, stores=is_best_on_training_rows),
    "best_validation": Keeper("Pocket", reported=kept_weight, start=current_weight, stores=is_best_on_validation_rows),
}
