"""How an epoch visits the samples: in which order, and what a batch's sum is divided by."""

from typing import NamedTuple

from perceptron_lab.formulas import Array, Formula, Namespace


class RandomOrder(NamedTuple):
    """An order that is drawn from a seed's stream. `seeding.pick` says how."""

    is_shuffle: bool  # each sample comes once; otherwise they are drawn with replacement
    is_renewed: bool  # each epoch has an order of its own

    def stream_position(self, epoch: Array) -> Array:
        """Where in the seed's stream this epoch's key lies."""
        return epoch if self.is_renewed else 0 * epoch


ORDERS = {
    "shuffled": RandomOrder(is_shuffle=True, is_renewed=True),
    "shuffled_once": RandomOrder(is_shuffle=True, is_renewed=False),
    "fixed": None,
    "random": RandomOrder(is_shuffle=False, is_renewed=True),
}


def by_one(xp: Namespace) -> Array:
    return 1


def by_batch_size(xp: Namespace, batch_size: Array) -> Array:
    """All samples then weigh the same, those of a short last batch too."""
    return batch_size


def by_samples_in_batch(xp: Namespace, samples_in_batch: Array) -> Array:
    return samples_in_batch


def divisor_for(reduction: str, last_batch: str) -> Formula:
    """The formula for what a batch's sum of g x is divided by, under those two keys."""
    if reduction == "sum":
        return by_one
    return by_batch_size if last_batch == "equal" else by_samples_in_batch
