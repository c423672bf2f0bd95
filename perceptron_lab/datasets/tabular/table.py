"""Data as it was read: named columns, before any is chosen or encoded."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from perceptron_lab.datasets.sparse import is_sparse_matrix, require_memory
from perceptron_lab.datasets.tabular import cells
from perceptron_lab.datasets.tabular.column import Column
from perceptron_lab.errors import InputError, suggest

RESERVED_WORDS = ("true", "false", "null", "nan", "inf")  # which the command line does not read as names


class Question(NamedTuple):
    """A doubt about how to read a table, with the keys that would answer it."""

    doubt: str
    likelier: dict[str, Any]
    otherwise: dict[str, Any] | None = None


@dataclass(frozen=True, eq=False)
class Table:
    """Rows and columns of any cells. Plain numbers stand in one matrix, and other columns separately."""

    source: str  # what messages call it
    numbers: Any  # [row, column], as an array or a CSR matrix
    # By index: the columns that have words, and labels that came separately. They take the place of those in `numbers`.
    separate_columns: Mapping[int, Column] = field(default_factory=dict)
    names: Sequence[str] = ()  # none, or one for each column
    row_numbers: np.ndarray | None = None  # as the user would count them, if that is not by index
    row_word: str = "row index"
    label: int | None = None  # where the format itself says which column is the label
    may_hold_ids: bool = False  # an array holds only features
    notes: tuple[str, ...] = ()  # what the reader passed over
    questions: tuple[Question, ...] = ()  # about the file's layout
    layout: Mapping[str, Any] = field(default_factory=dict)  # the keys that would read the file like this

    @classmethod
    def of_columns(cls, source: str, columns: Sequence[Column], names: Sequence[str] = ()) -> Self:
        rows = len(columns[0].numbers) if columns else 0
        require_memory(source, rows, len(columns))
        with_words = {index: column for index, column in enumerate(columns) if column.codes is not None}
        by_column = np.array([column.numbers for column in columns], float).reshape(len(columns), rows)
        return cls(source, by_column.T, with_words, names, may_hold_ids=True)

    def __len__(self) -> int:
        return self.numbers.shape[0]

    @property
    def width(self) -> int:
        """The number of columns."""
        return max(self.numbers.shape[1], max(self.separate_columns, default=-1) + 1)

    @property
    def is_libsvm(self) -> bool:
        return self.layout.get("format") == "libsvm"

    def column(self, index: int) -> Column:
        if index in self.separate_columns:
            return self.separate_columns[index]
        if is_sparse_matrix(self.numbers):
            return Column(self.numbers[:, [index]].toarray()[:, 0])
        return Column(self.numbers[:, index])

    def irregular_columns(self) -> set[int]:
        """The columns that may hold anything but finite numbers. One pass clears most, which are slow to walk."""
        with np.errstate(all="ignore"):
            sums = self.numbers.sum(axis=0)
        not_finite = np.flatnonzero(~np.isfinite(sums)).tolist()
        return {*not_finite, *self.separate_columns}

    def with_label(self, label: Column, name: str = "") -> Self:
        """The table with one more column, which is its label."""
        names = [*self.names, name] if self.names else ()
        columns = {**self.separate_columns, self.width: label}
        return replace(self, separate_columns=columns, names=names, label=self.width)

    def without_separate_label(self) -> Self:
        """The table without a label that its format keeps beside the features, as LIBSVM does."""
        if self.label is None or self.label < self.numbers.shape[1]:
            return self
        columns = {index: column for index, column in self.separate_columns.items() if index != self.label}
        return replace(self, separate_columns=columns, names=self.names[: self.label], label=None)

    def with_columns(self, indices: Iterable[int], **changes: Any) -> Self:
        """The table with these changes to the fields of some columns."""
        changed = {index: replace(self.column(index), **changes) for index in indices}
        return replace(self, separate_columns={**self.separate_columns, **changed})

    def with_note(self, note: str) -> Self:
        return replace(self, notes=(*self.notes, note))

    def keep(self, wanted: np.ndarray) -> Self:
        """The table of the rows that a mask selects. They keep their numbers."""
        if wanted.all():
            return self
        columns = {index: column.take(wanted) for index, column in self.separate_columns.items()}
        row_numbers = np.flatnonzero(wanted) if self.row_numbers is None else self.row_numbers[wanted]
        return replace(self, numbers=self.numbers[wanted], separate_columns=columns, row_numbers=row_numbers)

    def find(self, key: str | int, option: str) -> int:
        """The index of the column that `key`, the value of an option, gives by name or by number."""
        if isinstance(key, str):
            names = [self.name(index) for index in range(self.width)]
            matches = _matches(key, names)
            if len(matches) == 1:
                return matches[0]
            if matches:
                raise InputError(f"{option}: {self.source} has several columns '{key}'. Give an index: {matches}.")
            if not key.isdecimal():
                advice = suggest(key, names) if self.names else "Its columns have no names: give a 0-based index."
                raise InputError(f"{option}: {self.source} has no column '{key}'. {advice}")
        if not -self.width <= int(key) < self.width:
            raise InputError(f"{option}: {self.source} has no column {key}, only 0 to {self.width - 1}.")
        return int(key) % self.width

    def find_all(self, keys: Iterable[str | int] | str | int | None, option: str) -> list[int]:
        """The indices of the columns that an option gives, each once."""
        if keys is None:
            return []
        if isinstance(keys, str | int):
            keys = [keys]
        indices = [self.find(key, option) for key in keys]
        return list(dict.fromkeys(indices))

    def name(self, index: int) -> str:
        """A column's name, or a stand-in if it has none."""
        if index < len(self.names):
            return self.names[index] or f"column {index}"
        return "y" if index == self.label else f"column {index}"

    def title(self, index: int) -> str:
        """What messages call a column."""
        name = self.name(index)
        return name if name == f"column {index}" else f"column '{name}'"

    def key(self, index: int) -> str | int:
        """A column's name, if that is safe and easy to type in an option, or else its index."""
        name = self.name(index)
        is_plain = name.isascii() and name.isidentifier() and name.lower() not in RESERVED_WORDS
        if is_plain and not self.questions and list(self.names).count(name) == 1:
            return name
        return index

    def row_name(self, row: int) -> str:
        """What messages call a row."""
        number = row if self.row_numbers is None else self.row_numbers[row]
        return f"{self.row_word} {number}"

    def place(self, row: int, index: int | None = None) -> str:
        """Where a row stands, or one cell of it, for the start of a message."""
        place = f"{self.source}, {self.row_name(row)}"
        return place if index is None else f"{place}, {self.title(index)}"


def _matches(key: str, names: Sequence[str]) -> list[int]:
    """The indices of the names that equal the key or, if none does, of those that are spelt like it."""
    equal = [index for index, name in enumerate(names) if name == key]
    if equal:
        return equal
    likeness = cells.likeness(key)
    return [index for index, name in enumerate(names) if cells.likeness(name) == likeness]
