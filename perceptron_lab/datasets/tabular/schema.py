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
from perceptron_lab.datasets.tabular.column import Column
from perceptron_lab.datasets.tabular.ids import is_named_as_id
from perceptron_lab.datasets.tabular.roles import Roles
from perceptron_lab.datasets.tabular.table import Table
from perceptron_lab.datasets.tabular.words import count_words, vocabulary_of
from perceptron_lab.errors import InputError


@dataclass(frozen=True, eq=False)
class Schema:
    """The training table's columns, and how each becomes features. A saved model keeps these fields by name.

    Below, an `index` is a column of the training table, and a `place` a column of another table.
    """

    source: str
    width: int
    names: list[str]  # of all the columns, or none
    labels: list[int]
    features: list[int]
    levels: dict[int, list[Any]]  # of each nominal column, which gives an indicator for each
    vocabulary: dict[int, list[str]] = field(default_factory=dict)  # of the column that is text, if one is
    ngrams: int = 1
    binary: bool = False
    tokens: str = "words"

    @classmethod
    def of(cls, table: Table, roles: Roles, width: int, options: Options) -> Self:
        """The schema of the training rows. `width` is the table's as it was read."""
        levels = {}
        for index in roles.plain_features:
            if index in table.separate_columns and table.column(index).nominal:
                levels[index] = table.column(index).levels
        vocabulary = {index: vocabulary_of(table.column(index), options.ngrams, options.tokens) for index in roles.text}
        return cls(
            source=table.source,
            width=width,
            names=list(table.names[:width]),
            labels=roles.labels,
            features=roles.features,
            levels=levels,
            vocabulary=vocabulary,
            ngrams=options.ngrams,
            binary=options.binary,
            tokens=options.tokens,
        )

    @classmethod
    def of_numbers(cls, features: int) -> Self:
        """The schema of data that was never a table: so many numbers, and then the label."""
        indices = list(range(features))
        return cls("the training data", features + 1, names=[], labels=[features], features=indices, levels={})

    def name(self, index: int) -> str:
        """A column's name, or a stand-in if it has none."""
        if self.names and self.names[index]:
            return self.names[index]
        return f"column {index}"

    def feature_names(self) -> tuple[str, ...]:
        """A name for each number, level and word, in the order of the weights."""
        names: list[str] = []
        for index in self.features:
            if index in self.levels:
                names += [f"{self.name(index)}={cells.tidy(level)}" for level in self.levels[index]]
            elif index in self.vocabulary:
                names += self.vocabulary[index]
            else:
                names.append(self.name(index))
        return tuple(names)

    def is_indicator(self) -> np.ndarray:
        """Whether each feature stands for a level or a word."""
        indicated = self.levels | self.vocabulary
        features_of_column = np.ones(self.width, int)
        for index, values in indicated.items():
            features_of_column[index] = len(values)
        gives_indicators = np.isin(self.features, list(indicated))
        return np.repeat(gives_indicators, features_of_column[self.features])

    def locate(self, table: Table, labelled: bool) -> tuple[Table, Roles]:
        """Test or new data with its columns typed as they were in training, and their roles."""
        if table.is_libsvm and list(table.names) != self.names:
            table = self._with_libsvm_columns(table)
        seeks_labels = labelled and table.label is None
        wanted = self.features + self.labels if seeks_labels else self.features
        if self.names and table.names:
            places = self._find_by_name(table, wanted)
        else:
            places = self._find_by_order(table, wanted, must_have_labels=seeks_labels)
        features = places[: len(self.features)]
        labels = places[len(self.features) :] if table.label is None else [table.label]

        place_of = dict(zip(self.features, features, strict=True))
        table = table.with_columns(table.separate_columns.keys() & features, nominal=False)
        table = table.with_columns([place_of[index] for index in self.levels], nominal=True)
        return table, Roles(labels, features, text=[place_of[index] for index in self.vocabulary])

    def place_of(self, table: Table, index: int) -> int | None:
        """Where another labelled table has a column that is no feature, if it has it."""
        if not (self.names and table.names):
            return index if table.width >= self.width else None
        names = [cells.likeness(name) for name in table.names]
        name = cells.likeness(self.names[index])
        return names.index(name) if name in names else None

    def _with_libsvm_columns(self, table: Table) -> Table:
        """A LIBSVM table with the training columns. Its file lacks those that are all 0, and may have new ones."""
        feature_names = self.names[:-1]
        index_of = {name: index for index, name in enumerate(feature_names)}
        indices = np.array([index_of.get(name, -1) for name in table.names[:-1]])
        places = np.flatnonzero(indices >= 0)
        if not len(places):
            return table
        ones = np.ones(len(places))
        selection = csr_array((ones, (places, indices[places])), shape=(len(indices), len(index_of)))
        features = replace(table, numbers=table.numbers @ selection, names=feature_names, separate_columns={})
        return features.with_label(table.column(table.width - 1), self.names[-1])

    def _find_by_order(self, table: Table, wanted: list[int], must_have_labels: bool) -> list[int]:
        """The places of the wanted columns, in a table that has all training columns in order, or the needed ones."""
        layouts = [list(range(self.width))]
        if not must_have_labels:
            layouts.append([index for index in range(self.width) if index not in self.labels])
            layouts.append(self.features)

        width = table.width if table.label is None else table.width - 1
        ids = [place for place in range(width) if table.may_hold_ids and is_named_as_id(table, place)]
        without_ids = [place for place in range(width) if place not in ids]
        matchings = []
        for places in (range(width), without_ids):
            for layout in layouts:
                if len(layout) == len(places):
                    matchings.append(dict(zip(layout, places, strict=True)))
        if not matchings:
            widths = sorted({len(layout) for layout in layouts})
            raise InputError(
                f"{table.source} has {width} columns, where {' or '.join(map(str, widths))} would match {self.source}. "
                "Give the same columns in the same order."
            )

        def takes_an_id_as_feature(matching: dict[int, int]) -> bool:
            return any(matching[index] in ids for index in self.features)

        place_of = min(matchings, key=takes_an_id_as_feature)
        return [place_of[index] for index in wanted]

    def _find_by_name(self, table: Table, wanted: list[int]) -> list[int]:
        """The places of the wanted columns, in a table that has their names in any order."""
        if list(table.names) == self.names:
            return wanted
        trained_names = [cells.likeness(name) for name in self.names]
        new_names = [cells.likeness(name) for name in table.names]
        trained_counts = Counter(trained_names)
        new_counts = Counter(new_names)
        for index in wanted:
            name = trained_names[index]
            if trained_counts[name] != 1 or new_counts[name] != 1:
                problem = "is not the only one of its name" if name in new_counts else "is missing"
                remedy = "Test rows need labels" if index in self.labels else "Add it, or train with dataset.drop"
                raise InputError(
                    f"{table.source} must have the columns of {self.source}, but column '{self.name(index)}' "
                    f"{problem}. {remedy}."
                )
        place_of = {name: place for place, name in enumerate(new_names)}
        return [place_of[trained_names[index]] for index in wanted]

    def matrix(self, table: Table, places: Sequence[int]) -> Any:
        """The features [row, feature] of a table's columns, not finite where a value is missing.

        The matrix may be sparse, and may be the table's own.
        """
        if not self.vocabulary and table.separate_columns.keys().isdisjoint(places):
            return _plain_numbers(table, places)
        indicators = sum(map(len, self.levels.values()))
        require_memory(table.source, len(table), len(self.features) + indicators)
        blocks = []
        for index, place in zip(self.features, places, strict=True):
            blocks.append(self._features_of(index, table.column(place)))
        if self.vocabulary:
            return hstack([csr_array(block.T) for block in blocks], "csr")
        return np.ascontiguousarray(np.concatenate(blocks).T)

    def _features_of(self, index: int, column: Column) -> Any:
        """The features [feature, row] that one column gives."""
        if index in self.vocabulary:
            return count_words(column, self.vocabulary[index], self.ngrams, self.binary, self.tokens).T
        if index in self.levels:
            levels = self.levels[index]
            one_hot = column.positions_in(levels) == np.arange(len(levels))[:, None]
            return np.where(column.absent(), np.nan, one_hot)
        return column.numbers[None]


def _plain_numbers(table: Table, places: Sequence[int]) -> Any:
    """Some columns of a table's matrix, copied only if they must be."""
    neighbours = range(places[0], places[-1] + 1)
    if list(places) != list(neighbours):
        numbers = table.numbers[:, places]
    elif len(places) < table.numbers.shape[1]:
        numbers = table.numbers[:, neighbours.start : neighbours.stop]  # several times faster than a list
    else:
        numbers = table.numbers
    return numbers if is_sparse_matrix(numbers) else np.ascontiguousarray(numbers)
