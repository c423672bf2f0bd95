"""The columns that a model was trained on: how to find them in other data, and the features that they give."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from perceptron_lab.datasets.tabular import cells
from perceptron_lab.datasets.tabular.roles import Roles
from perceptron_lab.datasets.tabular.table import Table, require_memory
from perceptron_lab.errors import InputError


@dataclass(frozen=True, eq=False)
class Schema:
    source: str
    width: int
    names: list[str]  # of all the columns, or none
    labels: list[int]
    features: list[int]
    levels: dict[int, list[Any]]  # of each nominal feature, which gives an indicator for each

    @classmethod
    def of(cls, table: Table, roles: Roles, width: int) -> Self:
        levels = {i: table.column(i).levels for i in roles.features if i in table.apart and table.column(i).nominal}
        return cls(table.source, width, list(table.names[:width]), roles.labels, roles.features, levels)

    def name(self, index: int) -> str:
        return (self.names[index] if self.names else "") or f"column {index}"

    def feature_names(self) -> tuple[str, ...]:
        return tuple(
            self.name(index) + ("" if level is None else f"={cells.tidy(level)}")
            for index in self.features
            for level in self.levels.get(index, [None])
        )

    def is_indicator(self) -> np.ndarray:
        """[feature]."""
        is_nominal = np.isin(self.features, list(self.levels))
        return np.repeat(is_nominal, [len(self.levels.get(index, [None])) for index in self.features])

    def locate(self, table: Table, labelled: bool) -> tuple[Table, Roles]:
        """Its columns among those of test or new data, typed as they were in training."""
        own_label = [table.label] if table.label is not None else []
        wanted = self.features + self.labels * (labelled and not own_label)
        found = self._by_name(table, wanted) if self.names and table.names else self._by_place(table, wanted, labelled)
        features = found[: len(self.features)]
        nominal = [theirs for ours, theirs in zip(self.features, features, strict=True) if ours in self.levels]
        table = table.with_columns({*table.apart} & {*features}, nominal=False).with_columns(nominal, nominal=True)
        return table, Roles(own_label or found[len(features) :], features, [])

    def _by_place(self, table: Table, wanted: list[int], labelled: bool) -> list[int]:
        everything = list(range(self.width))
        layouts, width = [everything], table.width - (table.label is not None)
        if not labelled or table.label is not None:
            layouts += [[index for index in everything if index not in self.labels], self.features]
        if not (layout := next((layout for layout in layouts if len(layout) == width), None)):
            widths = " or ".join(map(str, sorted({len(layout) for layout in layouts})))
            raise InputError(
                f"{table.source} has {width} columns, where {widths} would match {self.source}. "
                "Give the same columns in the same order."
            )
        places = {index: place for place, index in enumerate(layout)}
        return [places[index] for index in wanted]

    def _by_name(self, table: Table, wanted: list[int]) -> list[int]:
        if list(table.names) == self.names:
            return wanted
        ours, theirs = ([cells.likeness(name) for name in names] for names in (self.names, table.names))
        for index in wanted:
            if not ours.count(ours[index]) == theirs.count(ours[index]) == 1:
                problem = "is not the only one of its name" if ours[index] in theirs else "is missing"
                remedy = "Test rows need labels" if index in self.labels else "Add it, or train with dataset.drop"
                raise InputError(
                    f"{table.source} must have the columns of {self.source}, but column '{self.name(index)}' "
                    f"{problem}. {remedy}."
                )
        return [theirs.index(ours[index]) for index in wanted]

    def matrix(self, table: Table, indices: Sequence[int]) -> np.ndarray:
        """[row, feature], not finite where a value is missing. It is the table's own array, if that is it."""
        if not table.apart.keys() & set(indices):
            is_whole = list(indices) == list(range(table.numbers.shape[1]))
            return np.ascontiguousarray(table.numbers if is_whole else table.numbers[:, _as_slice(indices)])
        require_memory(table.source, len(table), len(self.is_indicator()))
        parts = []
        for ours, column in zip(self.features, map(table.column, indices), strict=True):
            if (levels := self.levels.get(ours)) is None:
                parts.append(column.numbers[None])
            else:
                parts.append(np.where(column.absent(), np.nan, column.positions_in(levels) == np.c_[: len(levels)]))
        return np.ascontiguousarray(np.concatenate(parts).T)


def _as_slice(indices: Sequence[int]) -> Any:
    """Neighbouring columns are copied several times faster as a slice."""
    whole = range(indices[0], indices[-1] + 1)
    return slice(whole.start, whole.stop) if list(whole) == list(indices) else indices
