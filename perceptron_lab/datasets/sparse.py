"""Samples that are mostly zeros, held as their non-zeros."""

__lazy_modules__ = ["scipy.sparse"]

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import psutil
from scipy.sparse import csr_array

from perceptron_lab.errors import InputError

FEWEST_FEATURES = 1000
GREATEST_DENSITY = 0.05


def is_sparse_matrix(x: Any) -> bool:
    return hasattr(x, "tocsr")


def is_mostly_zeros(x: Any) -> bool:
    """Whether a matrix [row, feature], however it is stored, trains as a sparse one."""
    if x.shape[1] < FEWEST_FEATURES:
        return False
    non_zeros = np.count_nonzero(x.data if is_sparse_matrix(x) else x)
    return bool(is_worth_holding_sparse(x.shape[0], x.shape[1], non_zeros))


def is_worth_holding_sparse(rows: int, features: Any, non_zeros: Any) -> Any:
    return (features >= FEWEST_FEATURES) & (non_zeros <= GREATEST_DENSITY * rows * features)


def as_one_draw(x: Any, sparse: bool) -> Any:
    """[1, row, feature], from an array or a SciPy matrix."""
    if not sparse and not is_sparse_matrix(x):
        return x[None]
    draw = SparseDraws.of(x)
    return draw if sparse else draw.to_dense()


@dataclass(frozen=True, eq=False)
class SparseDraws:
    """Stands for an array [draw, sample, feature]."""

    matrix: Any  # SciPy's CSR, with the draws one below the other
    draws: int = 1

    @classmethod
    def of(cls, x: Any) -> Self:
        matrix = csr_array(x, dtype=float)
        if not cls(matrix).is_well_formed:  # SciPy does not look, and would itself read past its arrays
            raise InputError("The sparse matrix is damaged: its indices do not fit its shape.")
        if not (matrix.has_canonical_format and matrix.data.all()):  # the order of a sum must follow from the values
            matrix = matrix.copy()
            matrix.sum_duplicates()
            matrix.eliminate_zeros()
        return cls(matrix)

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.draws, self.matrix.shape[0] // self.draws, self.matrix.shape[1]

    @property
    def values(self) -> np.ndarray:
        return self.matrix.data

    @cached_property
    def starts(self) -> np.ndarray:
        return self.matrix.indptr.astype(np.int64)

    @cached_property
    def columns(self) -> np.ndarray:
        return self.matrix.indices.astype(np.int32, copy=False)

    @cached_property
    def is_well_formed(self) -> bool:
        """Whether every row's entries exist, and lie within the matrix."""
        starts = self.matrix.indptr
        columns = self.matrix.indices
        rows_fit = starts[0] == 0 and starts[-1] <= len(columns) and (np.diff(starts) >= 0).all()
        return bool(rows_fit and columns.min(initial=0) >= 0 and columns.max(initial=-1) < self.matrix.shape[1])

    def places(self) -> tuple[np.ndarray, np.ndarray]:
        """The draw and the feature of each value."""
        return np.repeat(np.arange(self.draws), np.diff(self.starts[:: self.shape[1]])), self.columns

    def astype(self, dtype: str) -> Self:
        return type(self)(self.matrix.astype(dtype, copy=False), self.draws)

    def copy(self) -> Self:
        return type(self)(self.matrix.copy(), self.draws)

    def take(self, rows: np.ndarray) -> Self:
        """Of the first draw. `rows` is [row], or [draw, row] for several new draws."""
        return type(self)(self.matrix[rows.ravel()], len(np.atleast_2d(rows)))

    def __getitem__(self, draws: list[int]) -> Self:
        samples = self.shape[1]
        rows = np.array(draws)[:, None] * samples + np.arange(samples)
        return type(self)(self.matrix[rows.ravel()], len(draws))

    def with_columns(self, kept: np.ndarray, width: int) -> Self:
        """Only the features that `kept` [draw, feature] marks, each draw's moved to the front of so many."""
        places = self.places()
        stays = kept[places]
        columns = (kept.cumsum(axis=1, dtype=np.int32) - 1)[places]
        starts = np.concatenate([[0], stays.cumsum()])[self.starts]
        matrix = csr_array((self.values[stays], columns[stays], starts), shape=(self.matrix.shape[0], width))
        return type(self)(matrix, self.draws)

    def squared_lengths(self) -> np.ndarray:
        return np.ascontiguousarray(self.matrix.power(2).sum(axis=1).reshape(self.shape[:2]))

    def to_dense(self) -> np.ndarray:
        require_memory("The data", *self.matrix.shape)
        return self.matrix.toarray().reshape(self.shape)


def require_memory(source: str, rows: int, columns: int) -> None:
    """Refuse a dense float64 matrix that would not fit, before it is built."""
    needed = 8 * rows * columns
    if needed > 2**24 and needed > (free := psutil.virtual_memory().available):
        raise InputError(
            f"{source} has {rows:,} rows of {columns:,} features, which take {needed / 1e9:,.1f} GB as a "
            f"dense matrix, and {free / 1e9:,.1f} GB of memory is free. Use fewer rows or features."
        )
