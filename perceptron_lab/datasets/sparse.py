"""Samples that are mostly zeros, held as their non-zeros."""

__lazy_modules__ = ["scipy.sparse"]

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import psutil
from scipy.sparse import csr_array

from perceptron_lab.errors import InputError

# Data trains as sparse if it has at least so many features, and at most this share of non-zeros.
FEWEST_FEATURES = 1000
GREATEST_DENSITY = 0.05

BYTES_PER_NUMBER = 8
SURELY_FREE_BYTES = 2**24  # for less, it is not worth asking the system


def is_sparse_matrix(x: Any) -> bool:
    """Whether it is one of SciPy's sparse matrices, told without importing SciPy."""
    return hasattr(x, "tocsr")


def is_mostly_zeros(x: Any) -> bool:
    """Whether a matrix [row, feature], however it is stored, trains as a sparse one."""
    if x.shape[1] < FEWEST_FEATURES:
        return False
    non_zeros = np.count_nonzero(x.data if is_sparse_matrix(x) else x)
    return bool(is_worth_holding_sparse(x.shape[0], x.shape[1], non_zeros))


def is_worth_holding_sparse(rows: int, features: Any, non_zeros: Any) -> Any:
    """Whether a matrix of these counts trains as a sparse one. The last two may be arrays, for several draws."""
    return (features >= FEWEST_FEATURES) & (non_zeros <= GREATEST_DENSITY * rows * features)


def as_matrix(x: Any, sparse: bool) -> Any:
    """An array or a SciPy matrix [row, feature] as a sparse matrix, or else as a contiguous array."""
    if sparse:
        return SparseDraws.of(x).matrix
    if is_sparse_matrix(x):
        return SparseDraws.of(x).to_dense()[0]
    return np.ascontiguousarray(x)


def as_one_draw(x: Any, sparse: bool) -> Any:
    """The same as `as_matrix`, as [1, row, feature]."""
    matrix = as_matrix(x, sparse)
    return SparseDraws(matrix) if sparse else matrix[None]


@dataclass(frozen=True, eq=False)
class SparseDraws:
    """A sparse matrix that stands for an array [draw, sample, feature]."""

    matrix: Any  # SciPy's CSR, with the draws one below the other
    draws: int = 1

    @classmethod
    def of(cls, x: Any) -> Self:
        """One draw of any matrix, checked, with each row's non-zeros in the order of their features."""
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
        """The non-zeros, row after row."""
        return self.matrix.data

    @cached_property
    def starts(self) -> np.ndarray:
        """Where each row begins in `values`, and where the last ends."""
        return self.matrix.indptr.astype(np.int64)

    @cached_property
    def columns(self) -> np.ndarray:
        """The feature of each value."""
        return self.matrix.indices.astype(np.int32, copy=False)

    @cached_property
    def is_well_formed(self) -> bool:
        """Whether every row's entries exist, and lie within the matrix."""
        starts = self.matrix.indptr
        columns = self.matrix.indices
        rows_fit = starts[0] == 0 and starts[-1] <= len(columns) and (np.diff(starts) >= 0).all()
        columns_fit = columns.min(initial=0) >= 0 and columns.max(initial=-1) < self.matrix.shape[1]
        return bool(rows_fit and columns_fit)

    def values_per_draw(self) -> np.ndarray:
        """The number of non-zeros in each draw."""
        samples = self.shape[1]
        return np.diff(self.starts[::samples])

    def places(self) -> tuple[np.ndarray, np.ndarray]:
        """The draw and the feature of each value."""
        draws = np.repeat(np.arange(self.draws), self.values_per_draw())
        return draws, self.columns

    def has_values(self) -> np.ndarray:
        """Whether some sample has a non-zero there, as [draw, feature]."""
        has_values = np.zeros((self.draws, self.shape[2]), bool)
        has_values[self.places()] = True
        return has_values

    def astype(self, dtype: str) -> Self:
        return type(self)(self.matrix.astype(dtype, copy=False), self.draws)

    def copy(self) -> Self:
        return type(self)(self.matrix.copy(), self.draws)

    def take(self, rows: np.ndarray) -> Self:
        """Some rows of the first draw. `rows` is [row], or [draw, row] for several new draws."""
        draws = len(np.atleast_2d(rows))
        return type(self)(self.matrix[rows.ravel()], draws)

    def __getitem__(self, draws: list[int]) -> Self:
        samples = self.shape[1]
        rows = np.array(draws)[:, None] * samples + np.arange(samples)
        return self.take(rows)

    def with_columns(self, is_kept: np.ndarray, width: int) -> Self:
        """Only the features that `is_kept` [draw, feature] marks, each draw's moved to the front of so many."""
        places = self.places()
        stays = is_kept[places]
        new_columns = is_kept.cumsum(axis=1, dtype=np.int32) - 1
        columns = new_columns[places][stays]
        starts = np.concatenate([[0], stays.cumsum()])[self.starts]
        matrix = csr_array((self.values[stays], columns, starts), shape=(self.matrix.shape[0], width))
        return type(self)(matrix, self.draws)

    def squared_lengths(self) -> np.ndarray:
        """Each sample's x.x, as [draw, sample]."""
        by_row = self.matrix.power(2).sum(axis=1)
        return np.ascontiguousarray(by_row.reshape(self.shape[:2]))

    def to_dense(self) -> np.ndarray:
        require_memory("The data", *self.matrix.shape)
        return self.matrix.toarray().reshape(self.shape)


def require_memory(source: str, rows: int, columns: int) -> None:
    """Refuse a dense float64 matrix that would not fit, before it is built."""
    needed = BYTES_PER_NUMBER * rows * columns
    if needed <= SURELY_FREE_BYTES:
        return
    free = psutil.virtual_memory().available
    if needed > free:
        raise InputError(
            f"{source} has {rows:,} rows of {columns:,} features, which take {needed / 1e9:,.1f} GB as a "
            f"dense matrix, and {free / 1e9:,.1f} GB of memory is free. Use fewer rows or features."
        )
