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

from perceptron_lab.datasets.record import Draw, Samples, SeenFeatures
from perceptron_lab.datasets.sparse import FEWEST_FEATURES, SparseDraws, as_matrix, is_worth_holding_sparse

SIGNIFICANT_BITS = 3  # of a padded count of words and levels, which is then at most a quarter larger


@dataclass(frozen=True, eq=False)
class Narrowing:
    """A layout in which each draw has the features that it uses first, in their order, and then zeros."""

    used: np.ndarray  # [draw, feature of the dataset]
    width: int  # with the zeros

    def narrow(self, values: np.ndarray, draws: np.ndarray) -> np.ndarray:
        """Values [row, ..., feature of the dataset] in this layout, where each row has a draw. A bias stays last."""
        return _move(values, self.used[draws], self._front(draws))

    def widen(self, values: np.ndarray, draws: np.ndarray) -> np.ndarray:
        """The reverse of `narrow`, with zeros for the features that a draw lacks."""
        return _move(values, self._front(draws), self.used[draws])

    def _front(self, draws: np.ndarray) -> np.ndarray:
        """Whether each place [row, place] holds a feature of the row's draw, and not a zero."""
        feature_counts = self.used.sum(axis=1)
        return np.arange(self.width) < feature_counts[draws, None]

    def of_samples(self, x: Any, sparse: bool) -> Any:
        """Samples [draw, sample, feature of the dataset] in this layout, held sparse or dense as asked."""
        if isinstance(x, SparseDraws):
            narrow = x.with_columns(self.used, self.width)
            return narrow if sparse else narrow.to_dense()
        dense = self.narrow(x, np.arange(len(x)))
        if not sparse:
            return dense
        matrix = as_matrix(dense.reshape(-1, self.width), sparse=True)
        return SparseDraws(matrix, len(x))


class DrawGroup(NamedTuple):
    """Draws of one shape, which one kernel can train on."""

    draws: np.ndarray  # their places among all that were drawn
    sets: Draw
    narrowing: Narrowing | None  # None if they have just the dataset's features


def group_alike(drawn: Draw) -> Iterator[DrawGroup]:
    """The draws in groups. Those of about one width are padded to the same, as each needs kernels of its own."""
    train = drawn.train
    if train.seen is None:
        yield DrawGroup(np.arange(len(train.y)), drawn, None)
        return
    shapes = zip(_padded_widths(train.seen), are_mostly_zeros(train).tolist(), strict=True)
    draws_by_shape = defaultdict(list)
    for draw, shape in enumerate(shapes):
        draws_by_shape[shape].append(draw)
    for (width, sparse), draws in draws_by_shape.items():
        yield _group_of(drawn, draws, Narrowing(train.seen.used[draws], width), sparse)


def are_mostly_zeros(train: Samples) -> np.ndarray:
    """Whether each draw's training rows, with only the features that they use, are worth holding sparse."""
    assert train.seen
    draws, samples, features = train.x.shape
    if features < FEWEST_FEATURES:
        return np.zeros(draws, bool)
    non_zeros = train.x.values_per_draw() if train.is_sparse else np.count_nonzero(train.x, axis=(1, 2))
    return is_worth_holding_sparse(samples, train.seen.used.sum(axis=1), non_zeros)


def _padded_widths(seen: SeenFeatures) -> list[int]:
    """The width of each draw: its numeric features, and its words and levels rounded up."""
    numeric_counts = (seen.used & ~seen.is_indicator).sum(axis=1).tolist()
    indicator_counts = (seen.used & seen.is_indicator).sum(axis=1).tolist()
    widths = []
    for numeric, indicators in zip(numeric_counts, indicator_counts, strict=True):
        widths.append(max(1, numeric + _round_up(indicators)))
    return widths


def _round_up(count: int) -> int:
    step = 2 ** max(0, count.bit_length() - SIGNIFICANT_BITS)
    return math.ceil(count / step) * step


def _group_of(drawn: Draw, draws: list[int], narrowing: Narrowing, sparse: bool) -> DrawGroup:
    sets = {name: _select_draws(samples, draws) for name, samples in drawn.named().items()}
    has_every_feature = narrowing.used.all() and narrowing.width == narrowing.used.shape[1]
    if has_every_feature and sparse == drawn.train.is_sparse:
        return DrawGroup(np.array(draws), Draw(**sets), None)
    sets = {name: replace(samples, x=narrowing.of_samples(samples.x, sparse)) for name, samples in sets.items()}
    return DrawGroup(np.array(draws), Draw(**sets), narrowing)


def _select_draws(samples: Samples, draws: list[int]) -> Samples:
    if len(draws) == len(samples.y):
        return Samples(samples.x, samples.y, samples.weight)
    weight = None if samples.weight is None else samples.weight[draws]
    return Samples(samples.x[draws], samples.y[draws], weight)


def _move(values: np.ndarray, source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Each row's values from the places that `source` marks, in those that `target` marks. A bias stays last."""
    rows, *middle, length = values.shape
    old_width = source.shape[1]
    new_width = target.shape[1]
    new_length = new_width + length - old_width
    old = values.reshape(rows, math.prod(middle), length)
    new = np.zeros((rows, math.prod(middle), new_length), values.dtype)

    old_features = old[..., :old_width]
    new_features = new[..., :new_width]
    is_source = np.broadcast_to(source[:, None], old_features.shape)
    is_target = np.broadcast_to(target[:, None], new_features.shape)
    new_features[is_target] = old_features[is_source]
    new[..., new_width:] = old[..., old_width:]
    return new.reshape(rows, *middle, new_length)
