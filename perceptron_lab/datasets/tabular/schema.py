"""The columns that a model was trained on: how to find them in other data, and the features that they give."""

__lazy_modules__ = ["scipy.sparse"]

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array, hstack

from perceptron_lab.datasets.options import Options
from perceptron_lab.datasets.sparse import is_sparse_matrix, require_memory
from perceptron_lab.datasets.tabular import cells
from perceptron_lab.datasets.tabular.roles import Roles, is_named_as_id
from perceptron_lab.datasets.tabular.table import Table
from perceptron_lab.datasets.tabular.words import count_words, vocabulary_of
from perceptron_lab.errors import InputError


@dataclass(frozen=True, eq=False)
class Schema:
    source: str
    width: int
    names: list[str]  # of all the columns, or none
    labels: list[int]
    features: list[int]
    levels: dict[int, list[Any]]  # of each nominal feature, which gives an indicator for each
    vocabulary: dict[int, list[str]] = field(default_factory=dict)  # of the feature that is text, if one is
    ngrams: int = 1
    binary: bool = False
    tokens: str = "words"

    @classmethod
    def of(cls, table: Table, roles: Roles, width: int, options: Options) -> Self:
        levels = {
            i: table.column(i).levels for i in roles.plain_features if i in table.apart and table.column(i).nominal
        }
        words = {index: vocabulary_of(table.column(index), options.ngrams, options.tokens) for index in roles.text}
        names = list(table.names[:width])
        counting = options.ngrams, options.binary, options.tokens
        return cls(table.source, width, names, roles.labels, roles.features, levels, words, *counting)

    @classmethod
    def of_numbers(cls, features: int) -> Self:
        """For data that was never a table."""
        return cls("the training data", features + 1, [], [features], list(range(features)), {})

    def name(self, index: int) -> str:
        return (self.names[index] if self.names else "") or f"column {index}"

    def feature_names(self) -> tuple[str, ...]:
        names: list[str] = []
        for index in self.features:
            if index in self.levels:
                names += [f"{self.name(index)}={cells.tidy(level)}" for level in self.levels[index]]
            else:
                names += self.vocabulary.get(index) or [self.name(index)]
        return tuple(names)

    def is_indicator(self) -> np.ndarray:
        """[feature]: whether it stands for a level or a word."""
        spelt_out, widths = self.levels | self.vocabulary, np.ones(self.width, int)
        widths[list(spelt_out)] = [*map(len, spelt_out.values())]
        return np.repeat(np.isin(self.features, list(spelt_out)), widths[self.features])

    def locate(self, table: Table, labelled: bool) -> tuple[Table, Roles]:
        """Its columns among those of test or new data, typed as they were in training."""
        if table.layout.get("format") == "libsvm" and list(table.names) != self.names:
            table = self._with_libsvm_columns(table)
        own_label = [table.label] if table.label is not None else []
        wanted = self.features + self.labels * (labelled and not own_label)
        found = self._by_name(table, wanted) if self.names and table.names else self._by_place(table, wanted, labelled)
        features = found[: len(self.features)]
        theirs = dict(zip(self.features, features, strict=True))
        nominal, text = ([theirs[ours] for ours in kind] for kind in (self.levels, self.vocabulary))
        table = table.with_columns({*table.apart} & {*features}, nominal=False).with_columns(nominal, nominal=True)
        return table, Roles(own_label or found[len(features) :], features, [], text=text)

    def place_of(self, table: Table, index: int) -> int | None:
        """Where another labelled table has a column that is no feature, if it has it."""
        if not (self.names and table.names):
            return index if table.width >= self.width else None
        names = [cells.likeness(name) for name in table.names]
        name = cells.likeness(self.names[index])
        return names.index(name) if name in names else None

    def _with_libsvm_columns(self, table: Table) -> Table:
        """Such a file does not name a feature that is zero in all its rows, and may name some that are new."""
        ours = {name: index for index, name in enumerate(self.names[:-1])}
        places = np.array([ours.get(name, -1) for name in table.names[:-1]])
        known = np.flatnonzero(places >= 0)
        if not len(known):
            return table
        moving = csr_array((np.ones(len(known)), (known, places[known])), shape=(len(places), len(ours)))
        moved = replace(table, numbers=table.numbers @ moving, names=self.names[:-1], apart={})
        return moved.with_label(table.column(table.width - 1), self.names[-1])

    def _by_place(self, table: Table, wanted: list[int], labelled: bool) -> list[int]:
        everything = list(range(self.width))
        layouts, width = [everything], table.width - (table.label is not None)
        if not labelled or table.label is not None:
            layouts += [[index for index in everything if index not in self.labels], self.features]
        ids = [place for place in range(width) if table.may_hold_ids and is_named_as_id(table, place)]
        choices = [
            dict(zip(layout, columns, strict=True))
            for columns in (range(width), [place for place in range(width) if place not in ids])
            for layout in layouts
            if len(layout) == len(columns)
        ]
        if not choices:
            widths = " or ".join(map(str, sorted({len(layout) for layout in layouts})))
            raise InputError(
                f"{table.source} has {width} columns, where {widths} would match {self.source}. "
                "Give the same columns in the same order."
            )
        places = min(choices, key=lambda places: any(places[index] in ids for index in self.features))
        return [places[index] for index in wanted]

    def _by_name(self, table: Table, wanted: list[int]) -> list[int]:
        if list(table.names) == self.names:
            return wanted
        ours, theirs = ([cells.likeness(name) for name in names] for names in (self.names, table.names))
        our_counts, their_counts, places = Counter(ours), Counter(theirs), {name: i for i, name in enumerate(theirs)}
        for index in wanted:
            if not our_counts[ours[index]] == their_counts[ours[index]] == 1:
                problem = "is not the only one of its name" if ours[index] in theirs else "is missing"
                remedy = "Test rows need labels" if index in self.labels else "Add it, or train with dataset.drop"
                raise InputError(
                    f"{table.source} must have the columns of {self.source}, but column '{self.name(index)}' "
                    f"{problem}. {remedy}."
                )
        return [places[ours[index]] for index in wanted]

    def matrix(self, table: Table, indices: Sequence[int]) -> Any:
        """[row, feature], not finite where a value is missing. It may be sparse, and may be the table's own."""
        if not table.apart.keys() & set(indices):
            is_whole = list(indices) == list(range(table.numbers.shape[1]))
            numbers = table.numbers if is_whole else table.numbers[:, _as_slice(indices)]
            return numbers if is_sparse_matrix(numbers) else np.ascontiguousarray(numbers)
        require_memory(table.source, len(table), len(self.features) + sum(map(len, self.levels.values())))
        parts = []
        for ours, column in zip(self.features, map(table.column, indices), strict=True):
            if ours in self.vocabulary:
                parts.append(count_words(column, self.vocabulary[ours], self.ngrams, self.binary, self.tokens).T)
            elif (levels := self.levels.get(ours)) is None:
                parts.append(column.numbers[None])
            else:
                parts.append(np.where(column.absent(), np.nan, column.positions_in(levels) == np.c_[: len(levels)]))
        if not self.vocabulary:
            return np.ascontiguousarray(np.concatenate(parts).T)
        return hstack([csr_array(part.T) for part in parts], "csr")


def _as_slice(indices: Sequence[int]) -> Any:
    """Neighbouring columns are copied several times faster as a slice."""
    whole = range(indices[0], indices[-1] + 1)
    return slice(whole.start, whole.stop) if list(whole) == list(indices) else indices
