"""Filling and standardizing, as the training rows decide them."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from perceptron_lab.datasets.expansion import Expansion
from perceptron_lab.datasets.sparse import SparseDraws, as_one_draw, is_sparse_matrix
from perceptron_lab.datasets.tabular.gaps import find_gaps, first_gap, refuse_dressed_numbers
from perceptron_lab.datasets.tabular.in_memory import plain_table
from perceptron_lab.datasets.tabular.schema import Schema
from perceptron_lab.datasets.tabular.table import Table
from perceptron_lab.errors import InputError


@dataclass(frozen=True, eq=False)
class Scaling:
    """What the training rows say about each feature, as [draw, 1, feature]; None for a step not taken."""

    unseen: np.ndarray | None = None  # indicators of levels and words that no training row has
    filling: np.ndarray | None = None
    centre: np.ndarray | None = None
    spread: np.ndarray | None = None

    @classmethod
    def learn(cls, x: Any, is_indicator: np.ndarray, *, fill: bool, standardize: bool, zero_constants: bool) -> Self:
        """From training rows [draw, row, feature], which it encodes in place."""
        unseen = filling = centre = spread = None
        if is_indicator.any() and isinstance(x, SparseDraws):
            unseen = np.tile(is_indicator, (x.draws, 1, 1))
            unseen[:, 0][x.places()] = False
        elif is_indicator.any():
            unseen = is_indicator & ~(x >= 1).any(axis=1, keepdims=True)
        if fill:
            known = np.isfinite(x)
            x[~known] = 0
            filling = _mean(x, known)
            np.copyto(x, filling, where=~known)
        if standardize:
            with np.errstate(all="ignore"):
                centre = _mean(x)
                x -= centre
                spread = np.sqrt(np.square(x).mean(axis=1, keepdims=True))
            if not np.isfinite(spread).all():
                raise InputError("Some values are too large to standardize. Scale them down.")
            spread[spread == 0] = np.inf if zero_constants else 1
            x /= spread
        return cls(unseen, filling, centre, spread)

    def apply(self, x: Any) -> Any:
        """Encode other rows [draw, row, feature] in place."""
        if self.unseen is not None and isinstance(x, SparseDraws):
            x.values[self.unseen[:, 0][x.places()]] = 0
        elif self.unseen is not None and self.unseen.any():
            np.copyto(x, 0, where=self.unseen)
        if self.filling is not None:
            np.copyto(x, self.filling, where=~np.isfinite(x))
        if self.centre is not None:
            x -= self.centre
            x /= self.spread
        return x


def _mean(x: np.ndarray, known: np.ndarray | None = None) -> np.ndarray:
    """Over rows; unknown ones are zero. Exact for a constant, whose rounding would pass for spread."""
    count = x.shape[1] if known is None else np.maximum(known.sum(axis=1, keepdims=True), 1)
    where = True if known is None else known
    low = x.min(axis=1, keepdims=True, where=where, initial=np.inf)
    high = x.max(axis=1, keepdims=True, where=where, initial=-np.inf)
    return np.where(low == high, low, x.sum(axis=1, keepdims=True) / count)


@dataclass(frozen=True, eq=False)
class Encoder:
    """Encodes new raw data as one set of training rows was."""

    schema: Schema
    scaling: Scaling
    expansion: Expansion | None = None

    @property
    def changes_values(self) -> bool:
        return any(step is not None for step in (*vars(self.scaling).values(), self.expansion))

    def transform(self, raw: Any) -> Any:
        """[row, feature], perhaps sparse, from a table of any kind with the original columns, label or not."""
        if not isinstance(raw, Table) and np.ndim(raw) == 1 < len(self.schema.features):  # a single row
            raw = raw.to_frame().T if hasattr(raw, "to_frame") else raw[None] if hasattr(raw, "shape") else [raw]
        table = raw if isinstance(raw, Table) else plain_table("The new data", raw)
        table, roles = self.schema.locate(table, labelled=False)
        refuse_dressed_numbers(table, gaps := find_gaps(table, roles.plain_features))
        if gaps and self.scaling.filling is None:
            raise InputError(f"{first_gap(table, gaps)}. Correct it, or train with dataset.missing=mean.")
        x = self.schema.matrix(table, roles.features)
        fills_zeros = self.scaling.filling is not None or self.scaling.centre is not None
        x = self.scaling.apply(as_one_draw(x.copy(), is_sparse_matrix(x) and not fills_zeros))
        rows = x.matrix if isinstance(x, SparseDraws) else x[0]
        return self.expansion(rows) if self.expansion else rows
