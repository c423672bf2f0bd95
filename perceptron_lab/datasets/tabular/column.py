"""One column of a table, which may hold numbers, words and gaps."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from perceptron_lab.datasets.tabular import cells
from perceptron_lab.datasets.tabular.cells import FEW_VALUES

MISSING = -1  # the code of a missing cell. As an index it is the last, so a lookup table ends with an entry for it
NEARLY_ALL = 0.9


@dataclass(frozen=True, eq=False)
class Column:
    """A column's cells as numbers and, unless they were read as numbers, as they were written."""

    numbers: np.ndarray  # [row], NaN where missing or not a number
    nominal: bool = False  # whether its values are categories
    words: Sequence[Any] = ()  # the distinct cells, unless they were read as numbers
    codes: np.ndarray | None = None  # [row]: an index into `words`, or MISSING
    merges_spellings: bool = False  # whether `Yes` and `yes` are one level

    @classmethod
    def of_words(cls, words: Sequence[Any], codes: np.ndarray, decimal: str = ".") -> Self:
        """A column of any cells. It is numeric if half of its filled cells look so, or nearly all of many words."""
        counts = _count_codes(codes, len(words))
        is_filled = np.array([not cells.is_missing(word) for word in words], dtype=bool)
        looks_numeric = np.array([cells.looks_numeric(word) for word in words], dtype=bool)
        has_numeric_cells = 2 * counts[looks_numeric].sum() >= counts[is_filled].sum()
        has_numeric_words = looks_numeric.sum() > max(FEW_VALUES, NEARLY_ALL * len(words))

        if not is_filled.all():
            codes = np.where(is_filled[codes], codes, MISSING)
        values = [cells.to_number(word, decimal) for word in words]
        values.append(np.nan)  # for MISSING
        nominal = not (has_numeric_cells or has_numeric_words)
        return cls(np.array(values)[codes], nominal, words, codes)

    def absent(self) -> np.ndarray:
        """Whether each row's cell is empty or marked as missing."""
        return np.isnan(self.numbers) if self.codes is None else self.codes < 0

    def unusable(self) -> np.ndarray:
        """Whether each row's cell is absent, or is no finite number in a numeric column."""
        return self.absent() if self.nominal else ~np.isfinite(self.numbers)

    def cell(self, row: int) -> Any:
        """One cell, as it was written."""
        if self.codes is None:
            return self.numbers[row].item()
        return self.words[self.codes[row]]

    def take(self, rows: np.ndarray) -> Self:
        """The column of some rows, given as indices or as a mask."""
        codes = None if self.codes is None else self.codes[rows]
        return replace(self, numbers=self.numbers[rows], codes=codes)

    @functools.cached_property
    def levels(self) -> list[Any]:
        """The distinct values, sorted, each in its most frequent spelling."""
        if self.codes is None:
            values = np.unique(self.numbers[~self.absent()]).tolist()
            return [int(value) if value.is_integer() else value for value in values]
        counts = _count_codes(self.codes, len(self.words))
        meaning_of = cells.likeness if self.merges_spellings else cells.identity
        spellings = {}
        for code in np.argsort(counts, kind="stable"):  # the most frequent comes last, and stays
            if counts[code]:
                word = self.words[code]
                spellings[meaning_of(word)] = word.strip() if isinstance(word, str) else word
        return sorted(spellings.values(), key=cells.sort_key)

    @functools.cached_property
    def tidy_levels(self) -> frozenset[str]:
        return frozenset(map(cells.tidy, self.levels))

    @property
    def is_whole(self) -> bool:
        """Whether it is numeric, and none of its numbers has a fraction."""
        if self.nominal:
            return False
        finite = self.numbers[np.isfinite(self.numbers)]
        return not np.any(finite % 1)

    @property
    def kind(self) -> str:
        """What it holds, as a message says it."""
        if self.nominal:
            return "words"
        return "whole numbers" if self.is_whole else "numbers"

    @property
    def is_free_text(self) -> bool:
        """Whether it is more like names or dates than like categories."""
        return self.nominal and len(self.levels) > max(FEW_VALUES, len(self.numbers) / 2)

    def positions_in(self, known: Sequence[Any]) -> np.ndarray:
        """Each row's index into `known`, or -1 if its cell is missing or not there."""
        if self.codes is None:
            values, codes = np.unique(self.numbers, return_inverse=True)
            positions = cells.positions_in(known, values)
        else:
            codes = self.codes
            positions = cells.positions_in(known, self.words)
        positions.append(-1)  # for MISSING
        return np.array(positions)[codes]


def _count_codes(codes: np.ndarray, words: int) -> np.ndarray:
    """How many rows have each word."""
    return np.bincount(codes + 1, minlength=words + 1)[1:]  # the first count is of MISSING
