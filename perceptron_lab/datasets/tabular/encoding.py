"""Filling and standardizing, as the training rows decide them."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from perceptron_lab.datasets.expansion import Expansion
from perceptron_lab.datasets.sparse import SparseDraws, as_one_draw, is_sparse_matrix
from perceptron_lab.datasets.tabular.gaps import describe_first_gap, find_gaps, refuse_formatted_numbers
from perceptron_lab.datasets.tabular.in_memory import plain_table
from perceptron_lab.datasets.tabular.schema import Schema
from perceptron_lab.datasets.tabular.table import Table
from perceptron_lab.errors import InputError


@dataclass(frozen=True, eq=False)
class Scaling:
    """What the training rows say about each feature, as [draw, 1, feature]; None for a step not taken."""

    unseen: np.ndarray | None = None  # indicators of levels and words that no training row has
    filling: np.ndarray | None = None  # what stands in for a missing value
    centre: np.ndarray | None = None
    spread: np.ndarray | None = None

    @classmethod
    def learn(cls, x: Any, unseen: np.ndarray | None, *, fill: bool, standardize: bool, zero_constants: bool) -> Self:
        """The scaling of training rows [draw, row, feature], which it encodes in place."""
        filling = _fill_with_means(x) if fill else None
        if not standardize:
            return cls(unseen, filling)
        centre, spread = _standardize(x, zero_constants)
        return cls(unseen, filling, centre, spread)

    @property
    def keeps_zeros(self) -> bool:
        """Whether sparse rows can stay sparse."""
        return self.filling is None and self.centre is None

    def apply(self, x: Any) -> Any:
        """Encode other rows [draw, row, feature] in place, and return them."""
        if self.unseen is not None:
            _zero_features(x, self.unseen)
        if self.filling is not None:
            np.copyto(x, self.filling, where=~np.isfinite(x))
        if self.centre is not None:
            x -= self.centre
            x /= self.spread
        return x


def unseen_indicators(x: Any, is_indicator: np.ndarray) -> np.ndarray | None:
    """Whether each feature [draw, 1, feature] is a level or word that no row of x has. None if none is either."""
    if not is_indicator.any():
        return None
    occurs = x.has_values() if isinstance(x, SparseDraws) else (x >= 1).any(axis=1)
    return (is_indicator & ~occurs)[:, None]


def _zero_features(x: Any, is_zeroed: np.ndarray) -> None:
    if isinstance(x, SparseDraws):
        draws, features = x.places()
        x.values[is_zeroed[:, 0][draws, features]] = 0
    elif is_zeroed.any():
        np.copyto(x, 0, where=is_zeroed)


def _fill_with_means(x: np.ndarray) -> np.ndarray:
    """Put each feature's mean in place of its missing values, and return the means."""
    is_known = np.isfinite(x)
    x[~is_known] = 0
    means = _mean(x, is_known)
    np.copyto(x, means, where=~is_known)
    return means


def _standardize(x: np.ndarray, zero_constants: bool) -> tuple[np.ndarray, np.ndarray]:
    """Give each feature mean 0 and variance 1 in place, and return what was subtracted and divided by."""
    with np.errstate(all="ignore"):
        centre = _mean(x)
        x -= centre
        spread = np.sqrt(np.square(x).mean(axis=1, keepdims=True))
    if not np.isfinite(spread).all():
        raise InputError("Some values are too large to standardize. Scale them down.")
    spread[spread == 0] = np.inf if zero_constants else 1  # dividing by infinity gives 0 in any other row too
    x /= spread
    return centre, spread


def _mean(x: np.ndarray, is_known: np.ndarray | None = None) -> np.ndarray:
    """The mean over the known rows, where the others hold 0. A constant's is exact, or rounding would be its spread."""
    count = x.shape[1] if is_known is None else np.maximum(is_known.sum(axis=1, keepdims=True), 1)
    where = True if is_known is None else is_known
    lowest = x.min(axis=1, keepdims=True, where=where, initial=np.inf)
    highest = x.max(axis=1, keepdims=True, where=where, initial=-np.inf)
    return np.where(lowest == highest, lowest, x.sum(axis=1, keepdims=True) / count)


@dataclass(frozen=True, eq=False)
class Encoder:
    """Encodes new raw data as one set of training rows was."""

    schema: Schema
    scaling: Scaling
    expansion: Expansion | None = None

    @property
    def changes_values(self) -> bool:
        """Whether it does more than choose columns."""
        steps = [*vars(self.scaling).values(), self.expansion]
        return any(step is not None for step in steps)

    def transform(self, raw: Any) -> Any:
        """The features [row, feature], perhaps sparse, of any table with the original columns, label or not."""
        table, roles = self.schema.locate(self._as_table(raw), labelled=False)
        gaps = find_gaps(table, roles.plain_features)
        refuse_formatted_numbers(table, gaps)
        if gaps and self.scaling.filling is None:
            raise InputError(f"{describe_first_gap(table, gaps)}. Correct it, or train with dataset.missing=mean.")

        matrix = self.schema.matrix(table, roles.features).copy()
        sparse = is_sparse_matrix(matrix) and self.scaling.keeps_zeros
        draw = self.scaling.apply(as_one_draw(matrix, sparse))
        rows = draw.matrix if sparse else draw[0]
        return self.expansion(rows) if self.expansion else rows

    def _as_table(self, raw: Any) -> Table:
        if isinstance(raw, Table):
            return raw
        if np.ndim(raw) == 1 and len(self.schema.features) > 1:
            raw = _as_one_row(raw)
        return plain_table("The new data", raw)


def _as_one_row(vector: Any) -> Any:
    if hasattr(vector, "to_frame"):  # a Series
        return vector.to_frame().T
    return vector[None] if hasattr(vector, "shape") else [vector]
