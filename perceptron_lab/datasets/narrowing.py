"""Cuts each seed's draw down to the features that its own training rows have.

A table that every seed splits anew has a feature for each word and level of any row. One that only held-out rows have
is zero in training, but its column would still shift the random start, a kernel's gamma and the order of each sum.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from perceptron_lab.datasets.record import Draw, Samples
from perceptron_lab.datasets.sparse import FEWEST_FEATURES, SparseDraws, is_worth_holding_sparse

SIGNIFICANT_BITS = 3  # of a padded count of words and levels, which is then at most a quarter larger


@dataclass(frozen=True, eq=False)
class Narrowing:
    """Each draw has its own features first, in their order, and then zeros up to a common width."""

    used: np.ndarray  # [draw, feature of the dataset]
    width: int

    def narrow(self, values: np.ndarray, draws: np.ndarray) -> np.ndarray:
        """From [row, ..., feature of the dataset], where each row has a draw. A bias stays last."""
        return _move(values, self.used[draws], self._front(draws))

    def widen(self, values: np.ndarray, draws: np.ndarray) -> np.ndarray:
        """The reverse, with zeros for the features that a draw lacks."""
        return _move(values, self._front(draws), self.used[draws])

    def _front(self, draws: np.ndarray) -> np.ndarray:
        return np.arange(self.width) < self.used.sum(axis=1)[draws, None]

    def of_samples(self, x: Any, sparse: bool) -> Any:
        """From [draw, sample, feature of the dataset], dense or sparse."""
        if isinstance(x, SparseDraws):
            narrow = x.with_columns(self.used, self.width)
            return narrow if sparse else narrow.to_dense()
        dense = self.narrow(x, np.arange(len(x)))
        return SparseDraws(SparseDraws.of(dense.reshape(-1, self.width)).matrix, len(x)) if sparse else dense


class Alike(NamedTuple):
    """Draws that one kernel can train on."""

    draws: np.ndarray  # their places among all that were drawn
    sets: Draw
    narrowing: Narrowing | None  # None if they have just the dataset's features


def group_alike(drawn: Draw) -> Iterator[Alike]:
    """Draws of about one width are padded to the same, since each width needs kernels of its own."""
    train = drawn.train
    if train.seen is None:
        yield Alike(np.arange(len(train.y)), drawn, None)
        return
    used = train.seen.used
    are_sparse = are_mostly_zeros(train)
    by_shape: dict[tuple[int, bool], list[int]] = defaultdict(list)
    numbers = (used & ~train.seen.is_indicator).sum(axis=1).tolist()
    indicators = (used & train.seen.is_indicator).sum(axis=1).tolist()
    for draw in range(len(used)):
        width = max(1, numbers[draw] + _padded(indicators[draw]))
        by_shape[width, bool(are_sparse[draw])].append(draw)
    for (width, sparse), draws in by_shape.items():
        sets = {name: _of_draws(samples, draws) for name, samples in drawn.named().items()}
        narrowing = Narrowing(used[draws], width)
        if narrowing.used.all() and width == used.shape[1] and sparse == train.is_sparse:
            yield Alike(np.array(draws), Draw(**sets), None)
        else:
            sets = {name: replace(each, x=narrowing.of_samples(each.x, sparse)) for name, each in sets.items()}
            yield Alike(np.array(draws), Draw(**sets), narrowing)


def are_mostly_zeros(train: Samples) -> np.ndarray:
    """[draw]: whether its own training rows, with their own features, are worth holding sparse."""
    assert train.seen
    draws, samples, features = train.x.shape
    if features < FEWEST_FEATURES:
        return np.zeros(draws, bool)
    non_zeros = np.diff(train.x.starts[::samples]) if train.is_sparse else np.count_nonzero(train.x, axis=(1, 2))
    return is_worth_holding_sparse(samples, train.seen.used.sum(axis=1), non_zeros)


def _padded(count: int) -> int:
    step = 2 ** max(0, count.bit_length() - SIGNIFICANT_BITS)
    return -(-count // step) * step


def _of_draws(samples: Samples, draws: list[int]) -> Samples:
    if len(draws) == len(samples.y):
        return Samples(samples.x, samples.y, samples.weight)
    weight = None if samples.weight is None else samples.weight[draws]
    return Samples(samples.x[draws], samples.y[draws], weight)


def _move(values: np.ndarray, source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Each row's values at its `source` places, put in its `target` places. Any past those places stay last."""
    rows = len(values)
    features = source.shape[1]
    stacked = values.reshape(rows, math.prod(values.shape[1:-1]), values.shape[-1])
    moved = np.zeros((*stacked.shape[:2], target.shape[1] + values.shape[-1] - features), values.dtype)
    taken = stacked[..., :features]
    filled = moved[..., : target.shape[1]]
    filled[np.broadcast_to(target[:, None], filled.shape)] = taken[np.broadcast_to(source[:, None], taken.shape)]
    moved[..., target.shape[1] :] = stacked[..., features:]
    return moved.reshape(*values.shape[:-1], moved.shape[-1])
