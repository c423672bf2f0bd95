"""From chosen columns to the float64 features that a perceptron sees."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from perceptron_lab.datasets import cells
from perceptron_lab.datasets.gaps import MEAN, settle_gaps
from perceptron_lab.datasets.in_memory import plain_sheet
from perceptron_lab.datasets.roles import Roles, arrange_like
from perceptron_lab.datasets.sheet import Column, Sheet, require_memory
from perceptron_lab.errors import InputError

BLOCK_CELLS = 2**18  # columns are turned into rows a block at a time, within the cache


@dataclass(frozen=True, eq=False)
class Layout:
    """The features that each chosen column gives: itself, or an indicator for each of its levels."""

    names: tuple[str, ...]
    levels: tuple[list[Any] | None, ...]  # for each column; None if it is numeric
    is_indicator: np.ndarray  # [feature]

    @classmethod
    def of(cls, columns: Sequence[Column]) -> Self:
        levels = tuple(column.levels.values if column.nominal else None for column in columns)
        features = [
            (column.name, False) if values is None else (f"{column.name}={cells.tidy(value)}", True)
            for column, values in zip(columns, levels, strict=True)
            for value in values or [None]
        ]
        names, is_indicator = zip(*features, strict=True)
        return cls(names, levels, np.array(is_indicator))

    def matrix(self, sheet: Sheet, indices: Sequence[int]) -> np.ndarray:
        """[row, feature], not finite where a value is missing. The sheet's own matrix, if that is it."""
        if sheet.matrix is not None and not self.is_indicator.any() and max(indices) < sheet.matrix.shape[1]:
            is_whole = list(indices) == list(range(sheet.matrix.shape[1]))
            return np.ascontiguousarray(sheet.matrix) if is_whole else sheet.matrix.take(indices, axis=1)

        require_memory(sheet.source, len(sheet), len(self.names))
        sources = []
        for index, levels in zip(indices, self.levels, strict=True):
            column = sheet.columns[index]
            if levels is None:
                sources.append(column.numbers)
            else:
                sources.append(np.where(column.absent(), np.nan, column.positions_in(levels)))
        x = np.empty((len(sheet), len(self.names)))
        step = max(256, BLOCK_CELLS // len(self.names))
        for start in range(0, len(x), step):
            rows = slice(start, start + step)
            parts = [_spread(source[rows], levels) for source, levels in zip(sources, self.levels, strict=True)]
            x[rows] = np.concatenate(parts).T
        return x


def _spread(values: np.ndarray, levels: list[Any] | None) -> np.ndarray:
    """[feature, row] from a column's numbers, or from its level in each row."""
    if levels is None:
        return values[None]
    return np.where(np.isnan(values), np.nan, values == np.arange(len(levels))[:, None])


@dataclass(frozen=True, eq=False)
class Fit:
    """What the training rows say about each feature, as [draw, 1, feature]; None for a step not taken."""

    unseen: np.ndarray | None = None  # indicators of levels that no training row has
    filling: np.ndarray | None = None
    centre: np.ndarray | None = None
    spread: np.ndarray | None = None

    @classmethod
    def learn(cls, x: np.ndarray, layout: Layout, *, fill: bool, standardize: bool) -> Self:
        """From training rows [draw, row, feature], which it encodes in place."""
        unseen = filling = centre = spread = None
        if layout.is_indicator.any():
            unseen = layout.is_indicator & ~(x == 1).any(axis=1, keepdims=True)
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
            spread[spread == 0] = 1
            x /= spread
        return cls(unseen, filling, centre, spread)

    def apply(self, x: np.ndarray) -> np.ndarray:
        """Encode other rows [draw, row, feature] in place."""
        if self.unseen is not None and self.unseen.any():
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

    model: Sheet  # the training data's columns, without rows
    roles: Roles
    layout: Layout
    fit: Fit

    @property
    def changes_values(self) -> bool:
        return any(step is not None for step in vars(self.fit).values())

    def transform(self, raw: Any) -> np.ndarray:
        """[row, feature] from an array, tensor or DataFrame of the original columns, label or not."""
        sheet = plain_sheet("The new data", raw)
        if len(sheet.columns) == 1 < len(self.roles.features) and np.ndim(raw) == 1:  # a single row
            sheet = plain_sheet("The new data", raw.to_frame().T if hasattr(raw, "to_frame") else _one_row(raw))
        sheet, roles = arrange_like(self.model, self.roles, sheet, labelled=False)
        settle_gaps(sheet, roles.features, "error" if self.fit.filling is None else "mean", [f"in training, {MEAN}"])
        x = self.layout.matrix(sheet, roles.features)
        return self.fit.apply((x.copy() if x is sheet.matrix else x)[None])[0]


def _one_row(vector: Any) -> Any:
    return vector[None] if hasattr(vector, "shape") else [vector]
