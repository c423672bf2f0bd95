"""Data as it was read: named columns, before any is chosen or encoded."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from perceptron_lab.datasets.sparse import is_sparse_matrix, require_memory
from perceptron_lab.datasets.tabular import cells
from perceptron_lab.errors import InputError, suggest

FEW_VALUES = 10


class Question(NamedTuple):
    """A doubt, with the keys of the likelier reading and of another."""

    doubt: str
    keys: dict[str, Any]
    otherwise: dict[str, Any] | None = None


@dataclass(frozen=True, eq=False)
class Column:
    numbers: np.ndarray  # [row], NaN where missing or not a number
    nominal: bool = False
    words: Sequence[Any] = ()  # the distinct cells, unless they were read as numbers
    codes: np.ndarray | None = None  # [row]: an index into `words`, or -1 where missing
    merges_spellings: bool = False

    @classmethod
    def of_words(cls, words: Sequence[Any], codes: np.ndarray, decimal: str = ".") -> Self:
        """A column of any cells. It is numeric if half of those that are filled look so, or most of many values."""
        counts = np.bincount(codes + 1, minlength=len(words) + 1)[1:]
        filled = np.array([not cells.is_missing(word) for word in words], dtype=bool)
        numeric = np.array([cells.looks_numeric(word) for word in words], dtype=bool)
        values = np.array([*(cells.to_number(word, decimal) for word in words), np.nan])
        codes = codes if filled.all() else np.where(filled[codes], codes, -1)
        is_numeric = 2 * counts[numeric].sum() >= counts[filled].sum() or numeric.sum() > max(
            FEW_VALUES, 0.9 * len(words)
        )
        return cls(values[codes], not is_numeric, words, codes)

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
    def levels(self) -> list[Any]:
        """The distinct values, sorted, each in its most frequent spelling."""
        if self.codes is None:
            return [int(v) if v.is_integer() else v for v in np.unique(self.numbers[~self.absent()]).tolist()]
        counts = np.bincount(self.codes + 1, minlength=len(self.words) + 1)[1:]
        present = (self.words[code] for code in np.argsort(counts, kind="stable") if counts[code])
        same = cells.likeness if self.merges_spellings else cells.identity
        return sorted({same(w): w.strip() if isinstance(w, str) else w for w in present}.values(), key=cells.sort_key)

    @property
    def is_whole(self) -> bool:
        return not self.nominal and not np.any(self.numbers[np.isfinite(self.numbers)] % 1)

    @property
    def is_free_text(self) -> bool:
        """Whether it is more like names or dates than like categories."""
        return self.nominal and len(self.levels) > max(FEW_VALUES, len(self.numbers) / 2)

    def positions_in(self, known: Sequence[Any]) -> np.ndarray:
        """[row]: an index into `known`, or -1. Another spelling will do where none is the same."""
        words, codes = self.words, self.codes
        if codes is None:
            words, codes = np.unique(self.numbers, return_inverse=True)  # type: ignore[assignment]
        same, alike = ({of(each): index for index, each in enumerate(known)} for of in (cells.identity, cells.likeness))
        return np.array([*(same.get(cells.identity(w), alike.get(cells.likeness(w), -1)) for w in words), -1])[codes]


@dataclass(frozen=True, eq=False)
class Table:
    source: str  # what messages call it
    numbers: Any  # [row, column], as an array or a CSR matrix, except for the columns that are `apart`
    apart: Mapping[int, Column] = field(default_factory=dict)  # those with words, and labels that came separately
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
        require_memory(source, rows := len(columns[0].numbers) if columns else 0, len(columns))
        apart = {index: each for index, each in enumerate(columns) if each.codes is not None}
        numbers = np.array([each.numbers for each in columns], float).reshape(len(columns), rows).T
        return cls(source, numbers, apart, names, may_hold_ids=True)

    def __len__(self) -> int:
        return self.numbers.shape[0]

    @property
    def width(self) -> int:
        return max(self.numbers.shape[1], max(self.apart, default=-1) + 1)

    def column(self, index: int) -> Column:
        if index in self.apart:
            return self.apart[index]
        return Column(
            self.numbers[:, [index]].toarray()[:, 0] if is_sparse_matrix(self.numbers) else self.numbers[:, index]
        )

    def suspects(self) -> set[int]:
        """The columns that may hold anything but finite numbers. One pass clears most, which are slow to walk."""
        with np.errstate(all="ignore"):
            return {*np.flatnonzero(~np.isfinite(self.numbers.sum(axis=0))).tolist(), *self.apart}

    def name(self, index: int) -> str:
        return (self.names[index] if index < len(self.names) else "y" * (index == self.label)) or f"column {index}"

    def has_the_rows_of(self, other: "Table") -> bool:
        """Whether both have just the same rows, in any order. Named columns may be in any order too."""
        if self.numbers.shape != other.numbers.shape or self.width != other.width:
            return False
        places = list(range(self.width))
        if len(set(self.names)) == self.width and set(self.names) == set(other.names):
            place_of = {name: place for place, name in enumerate(other.names)}
            places = [place_of[name] for name in self.names]
        if is_sparse_matrix(self.numbers) and is_sparse_matrix(other.numbers):
            probe = np.sqrt(np.arange(self.numbers.shape[1]) + 2)  # rows that differ get different sums
            pairs = [(Column(self.numbers @ probe), Column(other.numbers @ probe))]
            pairs += [(column, other.column(index)) for index, column in self.apart.items()]
            return _have_the_same_rows(pairs)
        return _have_the_same_rows((self.column(index), other.column(place)) for index, place in enumerate(places))

    def with_label(self, label: Column, name: str = "") -> Self:
        names = [*self.names, name] if self.names else ()
        return replace(self, apart={**self.apart, self.width: label}, names=names, label=self.width)

    def without_separate_label(self) -> Self:
        """Without a label that the format keeps beside the features, as LIBSVM does."""
        if self.label is None or self.label < self.numbers.shape[1]:
            return self
        apart = {index: column for index, column in self.apart.items() if index != self.label}
        return replace(self, apart=apart, names=self.names[: self.label], label=None)

    def with_columns(self, indices: Iterable[int], **changes: Any) -> Self:
        return replace(
            self, apart={**self.apart, **{index: replace(self.column(index), **changes) for index in indices}}
        )

    def with_note(self, note: str) -> Self:
        return replace(self, notes=(*self.notes, note))

    def keep(self, wanted: np.ndarray) -> Self:
        """The rows that a mask selects."""
        if wanted.all():
            return self
        apart = {index: column.take(wanted) for index, column in self.apart.items()}
        row_numbers = np.flatnonzero(wanted) if self.row_numbers is None else self.row_numbers[wanted]
        return replace(self, numbers=self.numbers[wanted], apart=apart, row_numbers=row_numbers)

    def find(self, key: str | int, option: str) -> int:
        """The index of the column that the value of an option names."""
        if isinstance(key, str):
            names = [self.name(index) for index in range(self.width)]
            matches = [index for index, name in enumerate(names) if name == key]
            matches = matches or [
                index for index, name in enumerate(names) if cells.likeness(name) == cells.likeness(key)
            ]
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
        listed = [keys] if isinstance(keys, str | int) else keys or ()
        return list(dict.fromkeys(self.find(key, option) for key in listed))

    def title(self, index: int) -> str:
        """A column, as messages call it."""
        return name if (name := self.name(index)) == f"column {index}" else f"column '{name}'"

    def key(self, index: int) -> str | int:
        """A column, as it is easiest to type in an option."""
        name = self.name(index)
        is_plain = (
            name.isascii() and name.isidentifier() and name.lower() not in ("true", "false", "null", "nan", "inf")
        )
        return name if is_plain and not self.questions and list(self.names).count(name) == 1 else index

    def row_name(self, row: int) -> str:
        return f"{self.row_word} {row if self.row_numbers is None else self.row_numbers[row]}"

    def place(self, row: int) -> str:
        return f"{self.source}, {self.row_name(row)}"


def _have_the_same_rows(pairs: Iterable[tuple[Column, Column]]) -> bool:
    """Of two tables, from each pair of their columns. It looks no further than the first pair that differs."""
    our_columns: list[np.ndarray] = []
    their_columns: list[np.ndarray] = []
    for ours, theirs in pairs:
        for column, columns in ((ours, our_columns), (theirs, their_columns)):
            columns.append(column.positions_in(ours.levels) if ours.nominal else column.numbers)
        if not np.array_equal(np.sort(our_columns[-1]), np.sort(their_columns[-1]), equal_nan=True):
            return False
    in_order = [np.array(columns)[:, np.lexsort(columns)] for columns in (our_columns, their_columns)]
    return np.array_equal(in_order[0], in_order[1], equal_nan=True)


def listed(values: Sequence[Any], most: int = FEW_VALUES) -> str:
    return ", ".join(cells.tidy(each)[:30] for each in values[:most]) + ", ..." * (len(values) > most)
