"""Which column is the label, and which are features."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from perceptron_lab.datasets.options import Options
from perceptron_lab.datasets.tabular.ids import counts_the_rows, holds_serial_numbers, is_named_as_id
from perceptron_lab.datasets.tabular.label_guess import guess_labels
from perceptron_lab.datasets.tabular.questions import OpenQuestions
from perceptron_lab.datasets.tabular.table import Table
from perceptron_lab.errors import InputError


@dataclass(frozen=True)
class Roles:
    """What each column of a table is used for, by index."""

    labels: list[int]  # one column, or one for each class
    features: list[int]
    text: Sequence[int] = ()  # the feature that is read as a bag of words, if one is
    weight: int | None = None
    notes: Sequence[str] = ()  # on the columns that were left out, or perhaps should be

    @property
    def plain_features(self) -> list[int]:
        """The features that are not text."""
        if not self.text:
            return self.features
        return [index for index in self.features if index not in self.text]

    def with_features(self, features: list[int], source: str) -> Self:
        """The same roles with fewer features, of which one at least must be left."""
        if not features:
            raise InputError(f"No column of {source} is left as a feature.")
        return replace(self, features=features)


@dataclass(frozen=True)
class _Given:
    """The columns that the user's keys name."""

    drop: list[int]
    weight: list[int]
    text: list[int]
    columns: list[int]

    @classmethod
    def of(cls, table: Table, options: Options) -> Self:
        return cls(
            drop=table.find_all(options.drop, "dataset.drop"),
            weight=table.find_all(options.weight, "dataset.weight"),
            text=table.find_all(options.text, "dataset.text"),
            columns=table.find_all(options.columns, "dataset.columns"),
        )

    @property
    def left_out(self) -> list[int]:
        return self.drop + self.weight

    def key_of(self, index: int) -> str:
        """The key that names a column."""
        if index in self.weight:
            return "dataset.weight"
        if index in self.text:
            return "dataset.text"
        return "dataset.drop" if index in self.drop else "dataset.columns"


def assign_roles(table: Table, questions: OpenQuestions, wants_classes: bool) -> Roles:
    """The roles that the user's keys give, with guesses for the label and the ids where they give none."""
    options = questions.options
    given = _Given.of(table, options)
    remaining = _remaining_columns(table, given)
    labels = _given_labels(table, options)

    ids = []
    has_serial_numbers = False
    seeks_ids = _seeks_ids(table, options, remaining)
    if seeks_ids and table.names:
        ids = [index for index in remaining if index not in labels and is_named_as_id(table, index)]
    elif seeks_ids and remaining[0] == 0 and 0 not in labels and holds_serial_numbers(table.column(0)):
        ids = [0]
        has_serial_numbers = True

    if not labels:
        candidates = [index for index in remaining if index not in ids and index not in given.text]
        labels = guess_labels(table, candidates or remaining, set(given.columns), questions, wants_classes)
    if has_serial_numbers and labels != [1]:  # just before the label, they can only be ids
        otherwise: dict[str, list[int]] | None = None if given.left_out else {"drop": []}
        questions.ask("Column 0 could be an id or a feature", {"drop": [0, *given.left_out]}, otherwise)
    _refuse_double_roles(table, labels, given, options)

    offered = remaining if options.columns is None else given.columns
    unwanted = {*labels, *ids, *given.left_out}
    features = [index for index in offered if index not in unwanted]
    if not features:
        raise InputError(f"No column of {table.source} is left as a feature. List some in dataset.columns.")

    notes = [f"{table.title(index)} left out as an id (dataset.columns can keep it)" for index in ids]
    if seeks_ids and table.names and features[0] == 0 and counts_the_rows(table.column(0)):
        notes.append(f"{table.title(0)} counts the rows, and is a feature (dataset.drop=0 leaves it out)")
    weight = given.weight[0] if given.weight else None
    return Roles(labels, features, given.text, weight, notes)


def _remaining_columns(table: Table, given: _Given) -> list[int]:
    """The columns that can be the label or a feature."""
    remaining = np.setdiff1d(np.arange(table.width), given.left_out, assume_unique=True).tolist()
    if len(remaining) < 2:
        remedy = "Drop fewer." if given.left_out else "If it is a text file, set dataset.separator."
        raise InputError(f"{table.source} needs a feature and a label, but has fewer than two columns. {remedy}")
    return remaining


def _given_labels(table: Table, options: Options) -> list[int]:
    """The label's columns, if the user or the file's format names them."""
    if options.one_hot:
        return table.find_all(options.one_hot, "dataset.one_hot")
    label = table.label if options.label is None else options.label
    return table.find_all(label, "dataset.label")


def _seeks_ids(table: Table, options: Options, remaining: Sequence[int]) -> bool:
    """Whether to look for ids: not if the features are already chosen, nor if only one could be left."""
    are_features_chosen = options.is_settled or options.columns is not None or options.drop == []
    return table.may_hold_ids and not are_features_chosen and len(remaining) > 2


def _refuse_double_roles(table: Table, labels: Sequence[int], given: _Given, options: Options) -> None:
    misused_labels = set(labels) & {*given.left_out, *given.columns}
    if misused_labels:
        label = misused_labels.pop()
        raise InputError(
            f"{table.source}: {table.title(label)} is the label. "
            f"Take it out of {given.key_of(label)}, or set dataset.label."
        )
    if set(given.text) & set(given.left_out) and not options.is_settled:
        key = "dataset.weight" if given.text == given.weight else "dataset.drop"
        raise InputError(f"{table.source}: {table.title(given.text[0])} is both dataset.text and {key}. Keep one.")
