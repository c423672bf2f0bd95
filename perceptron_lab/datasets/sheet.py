"""Data as it was read: named columns, before any is chosen or encoded."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from perceptron_lab.datasets import cells
from perceptron_lab.errors import InputError, suggest


@dataclass(frozen=True, eq=False)
class Levels:
    """The distinct values of a column, sorted, with the spellings of one value taken together."""

    values: list[Any]  # each in its most frequent spelling
    codes: np.ndarray  # [row]: an index into `values`, or -1 where missing
    respelt: bool  # whether some value had several spellings


def _positions(values: Sequence[Any], known: Sequence[Any]) -> np.ndarray:
    """Each value's index in `known`, or -1; and a last -1, which the code of a missing cell picks."""
    exact = {value: index for index, value in enumerate(known)}
    alike = {cells.identity(value): index for index, value in enumerate(known)}
    return np.array([*(exact.get(value, alike.get(cells.identity(value), -1)) for value in values), -1])


@dataclass(frozen=True, eq=False)
class Column:
    name: str
    numbers: np.ndarray  # [row], NaN where missing or not a number
    nominal: bool = False
    words: Sequence[Any] = ()  # the distinct cells, unless they were read as numbers
    codes: np.ndarray | None = None  # [row]: an index into `words`, or -1 where missing

    @classmethod
    def of_words(cls, name: str, words: Sequence[Any], codes: np.ndarray, decimal: str = ".") -> Self:
        """A column of any cells. It is numeric if at least half of those that are filled look so."""
        counts = np.bincount(codes + 1, minlength=len(words) + 1)[1:]
        filled = np.array([not cells.is_missing(word) for word in words], dtype=bool)
        numeric = np.array([cells.looks_numeric(word) for word in words], dtype=bool)
        values = np.array([*(cells.to_number(word, decimal) for word in words), np.nan])
        numbers = np.broadcast_to(np.nan, codes.shape) if np.isnan(values).all() else values[codes]
        if not filled.all():
            codes = np.where(filled[codes], codes, -1)
        return cls(name, numbers, bool(2 * counts[numeric].sum() < counts[filled].sum()), words, codes)

    def absent(self) -> np.ndarray:
        """[row]: whether the cell is empty or marked as missing."""
        return np.isnan(self.numbers) if self.codes is None else self.codes < 0

    def unusable(self) -> np.ndarray:
        """[row]: whether the cell is absent, or is no finite number in a numeric column."""
        return self.absent() if self.nominal else ~np.isfinite(self.numbers)

    def cell(self, row: int) -> Any:
        return self.numbers[row].item() if self.codes is None else self.words[self.codes[row]]

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, numbers=self.numbers[rows], codes=None if self.codes is None else self.codes[rows])

    @functools.cached_property
    def levels(self) -> Levels:
        if self.codes is None:
            distinct = np.unique(self.numbers)
            distinct = distinct[~np.isnan(distinct)]
            codes = np.where(self.absent(), -1, np.searchsorted(distinct, self.numbers))
            return Levels([int(v) if v.is_integer() else v for v in distinct.tolist()], codes, False)
        counts = np.bincount(self.codes + 1, minlength=len(self.words) + 1)[1:]
        present = [self.words[code] for code in np.argsort(counts, kind="stable") if counts[code]]
        usual = {cells.identity(word): word.strip() if isinstance(word, str) else word for word in present}
        values = sorted(usual.values(), key=cells.sort_key)
        return Levels(values, _positions(self.words, values)[self.codes], len(values) < len(present))

    def positions_in(self, known: Sequence[Any]) -> np.ndarray:
        """[row]: an index into `known`, by exact spelling first; -1 where the value is missing or not among them."""
        if known is self.levels.values:
            return self.levels.codes
        values, codes = (self.levels.values, self.levels.codes) if self.codes is None else (self.words, self.codes)
        return _positions(values, known)[codes]


@dataclass(frozen=True, eq=False)
class Sheet:
    source: str  # what messages call it
    columns: tuple[Column, ...]
    row_numbers: np.ndarray  # as the user would count them in the source
    named: bool = True  # whether the names are the user's own
    label: int | None = None  # where the format itself says which column is the label
    matrix: np.ndarray | None = None  # [row, column]: the leading columns, if they came as one array
    notes: tuple[str, ...] = ()  # what the reader passed over
    row_word: str = "row"
    may_hold_ids: bool = True  # an array holds only features

    @classmethod
    def of_matrix(cls, source: str, matrix: np.ndarray, names: Sequence[str] = ()) -> Self:
        columns = tuple(
            Column(names[index] if names else default_name(index), numbers) for index, numbers in enumerate(matrix.T)
        )
        return cls(
            source,
            columns,
            np.arange(len(matrix)),
            bool(names),
            matrix=matrix,
            row_word="row index",
            may_hold_ids=False,
        )

    def __len__(self) -> int:
        return len(self.row_numbers)

    def with_label(self, label: Column) -> Self:
        return replace(self, columns=(*self.columns, label), label=len(self.columns))

    def with_note(self, note: str) -> Self:
        return replace(self, notes=(*self.notes, note))

    def keep(self, wanted: np.ndarray) -> Self:
        """The rows that a mask selects."""
        if wanted.all():
            return self
        matrix = None if self.matrix is None else self.matrix[wanted]
        width = 0 if matrix is None else matrix.shape[1]
        columns = tuple(
            replace(column, numbers=matrix[:, index]) if matrix is not None and index < width else column.take(wanted)
            for index, column in enumerate(self.columns)
        )
        return replace(self, columns=columns, row_numbers=self.row_numbers[wanted], matrix=matrix)

    def find(self, key: str | int, option: str) -> int:
        """The index of the column that the value of an option names."""
        names = [column.name for column in self.columns]
        if isinstance(key, str):
            matches = [index for index, name in enumerate(names) if name == key] or [
                index for index, name in enumerate(names) if cells.identity(name) == cells.identity(key)
            ]
            if len(matches) == 1:
                return matches[0]
            if matches:
                raise InputError(f"{option}: {self.source} has several columns '{key}'. Give an index: {matches}.")
            if not key.isdecimal():
                advice = suggest(key, names) if self.named else "Its columns have no names: give a 0-based index."
                raise InputError(f"{option}: {self.source} has no column '{key}'. {advice}")
        if not -len(names) <= int(key) < len(names):
            raise InputError(f"{option}: {self.source} has no column {key}, only 0 to {len(names) - 1}.")
        return int(key) % len(names)

    def title(self, index: int) -> str:
        """A column, as messages call it."""
        name = self.columns[index].name
        return name if name == default_name(index) else f"column '{name}'"

    def key(self, index: int) -> str:
        """A column, as it is easiest to type in an option."""
        name = self.columns[index].name
        return name if name.isascii() and name.isidentifier() else str(index)

    def place(self, row: int) -> str:
        return f"{self.source}, {self.row_word} {self.row_numbers[row]}"


def default_name(index: int) -> str:
    return f"column {index}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def require_memory(source: str, rows: int, columns: int) -> None:
    """Refuse a dense float64 matrix that would not fit, before it is built."""
    import psutil

    needed, free = 8 * rows * columns, psutil.virtual_memory().available
    if needed > free:
        raise InputError(
            f"{source} has {rows:,} rows of {columns:,} features, which take {needed / 1e9:,.1f} GB as a "
            f"dense matrix, and {free / 1e9:,.1f} GB of memory is free. Use fewer rows or features."
        )
