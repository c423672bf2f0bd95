"""Cleans a table for training: chooses its columns, leaves out the rows that cannot be used, and asks about doubts."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from perceptron_lab.datasets.conventions import Conventions
from perceptron_lab.datasets.tabular import cells
from perceptron_lab.datasets.tabular.cells import FEW_VALUES
from perceptron_lab.datasets.tabular.gaps import is_heading, settle_feature_gaps, settle_label_gaps
from perceptron_lab.datasets.tabular.labels import Classes, from_one_hot, holds_classes, named_classes
from perceptron_lab.datasets.tabular.questions import OpenQuestions
from perceptron_lab.datasets.tabular.roles import Roles, assign_roles
from perceptron_lab.datasets.tabular.schema import Schema
from perceptron_lab.datasets.tabular.spellings import settle_spellings
from perceptron_lab.datasets.tabular.table import Table
from perceptron_lab.errors import InputError
from perceptron_lab.text import counted

PROSE_SPACES = 4  # cells with more spaces than this, on average, are text and not names


@dataclass(frozen=True, eq=False)
class CleanTable:
    """A table whose columns have their roles, and whose rows can all be used."""

    table: Table
    roles: Roles
    label: int  # the one column that holds the label, also if it came as several
    classes: Classes | None  # None for regression
    kept_classes: list[Any] | None  # the values that `dataset.classes` keeps, or None for all

    def targets(self) -> np.ndarray:
        """Each row's target, as in `Samples.y`."""
        if self.classes:
            return self.classes.targets(self.table, self.label)
        return self.table.column(self.label).numbers.copy()

    def keep(self, wanted: np.ndarray) -> Self:
        """The same for the rows that a mask selects."""
        return replace(self, table=self.table.keep(wanted))


def clean_training_table(
    table: Table, questions: OpenQuestions, conventions: Conventions, wants_classes: bool
) -> CleanTable:
    """The table that decides the roles and the classes, cleaned."""
    options = questions.options
    table = table.with_columns(table.find_all(options.nominal, "dataset.nominal"), nominal=True)
    roles = assign_roles(table, questions, wants_classes)
    if roles.weight is not None and conventions.drops_weightless_rows:
        table = _drop_weightless_rows(table, roles.weight)

    table, label = _settle_label(table, roles, questions)
    table = settle_spellings(table, [label], questions)
    has_classes = holds_classes(table, label, questions, wants_classes)
    kept_classes = named_classes(table.column(label), options)

    table, roles = _settle_kinds(table, roles, questions)
    with_words = [index for index in roles.plain_features if index in table.separate_columns]
    table = settle_spellings(table, with_words, questions)
    table = _keep_classes(table, label, kept_classes)
    table = settle_feature_gaps(table, roles.plain_features, questions)
    classes = Classes.of(table, label, options.positive) if has_classes else None
    return CleanTable(table, roles, label, classes, kept_classes)


def clean_held_out_table(table: Table, training: CleanTable, schema: Schema, questions: OpenQuestions) -> CleanTable:
    """A test or validation table, cleaned, with the training table's columns and classes."""
    table, roles = schema.locate(table, labelled=True)
    if len(training.roles.labels) == 1:
        is_nominal = training.table.column(training.label).nominal
        table = table.with_columns(roles.labels, nominal=is_nominal)
    table, label = _settle_label(table, roles, questions)
    table = _keep_classes(table, label, training.kept_classes)
    table = settle_feature_gaps(table, roles.plain_features, questions)
    return replace(training, table=table, roles=roles, label=label)


def _drop_weightless_rows(table: Table, weight: int) -> Table:
    """The table without its rows of weight 0, which teach nothing and must not keep a run from converging."""
    is_weightless = table.column(weight).numbers == 0
    if is_weightless.all() or not is_weightless.any():  # all 0 is refused later, with other unfit weights
        return table
    dropped = counted(int(is_weightless.sum()), "row")
    return table.keep(~is_weightless).with_note(f"{dropped} of weight 0 left out")


def _settle_label(table: Table, roles: Roles, questions: OpenQuestions) -> tuple[Table, int]:
    """The table of the labelled rows, with the label in one column; and that column."""
    table = settle_label_gaps(table, roles.labels, questions)
    if len(roles.labels) == 1:
        return table, roles.labels[0]
    table = table.with_label(from_one_hot(table, roles.labels))
    return table, table.width - 1


def _keep_classes(table: Table, label: int, kept: list[Any] | None) -> Table:
    """The table of the rows whose label is among `kept`."""
    if kept is None:
        return table
    column = table.column(label)
    lookalikes = [level for level in column.levels if _is_lookalike(level, kept, column.levels)]
    positions = column.positions_in(kept + lookalikes)  # so that they are not taken for misspelt kept ones
    table = table.keep(np.isin(positions, range(len(kept))))
    if not len(table):
        raise InputError(f"{table.source} has no rows of the classes in dataset.classes.")
    return table


def _is_lookalike(level: Any, kept: list[Any], levels: list[Any]) -> bool:
    """Whether a level is another class, which stands beside a kept one that is spelt much like it."""
    if level in kept:
        return False
    return any(value in levels and cells.likeness(value) == cells.likeness(level) for value in kept)


def _settle_kinds(table: Table, roles: Roles, questions: OpenQuestions) -> tuple[Table, Roles]:
    """Ask about features that are empty, hold free text, or mix a few numbers with words; take the likelier reading."""
    declared = table.find_all(questions.options.nominal, "dataset.nominal")
    doubtful = table.irregular_columns() - {*declared, *roles.text}
    dropped = set()
    for index in roles.features:
        if index not in doubtful:
            continue
        column = table.column(index)
        if len(table) > 1 and column.absent().all():
            questions.ask(f"{_capital_title(table, index)} is empty", _adding(questions, "drop", table.key(index)))
            dropped.add(index)
        elif column.is_free_text:
            _ask_about_free_text(table, index, roles, questions)
            dropped.add(index)
        elif questions.options.missing == "error":
            table = _settle_stray_words(table, index, questions)
    features = [index for index in roles.features if index not in dropped]
    return table, roles.with_features(features, table.source)


def _ask_about_free_text(table: Table, index: int, roles: Roles, questions: OpenQuestions) -> None:
    levels = table.column(index).levels
    key = table.key(index)
    doubt = f"{_capital_title(table, index)} holds {len(levels):,} different words in {len(table):,} rows"
    is_prose = np.mean([str(level).count(" ") for level in levels]) > PROSE_SPACES
    otherwise = {"text": key} if is_prose and not roles.text else _adding(questions, "nominal", key)
    questions.ask(doubt, _adding(questions, "drop", key), otherwise)


def _settle_stray_words(table: Table, index: int, questions: OpenQuestions) -> Table:
    """The table with a column as nominal, after a question, if it has a word among a few whole numbers."""
    column = table.column(index)
    stray_rows = np.flatnonzero(column.unusable() & ~column.absent())
    if not len(stray_rows):
        return table
    stray = column.cell(stray_rows[0])
    if cells.looks_numeric(stray) or is_heading(table, stray_rows[0]):
        return table
    if not column.is_whole or len(column.levels) > min(FEW_VALUES, len(table) / 2):
        return table
    doubt = f"{_capital_title(table, index)} has a few numbers and '{stray}', which could be categories or a gap"
    questions.ask(doubt, _adding(questions, "nominal", table.key(index)), {"missing": "mean"})
    return table.with_columns([index], nominal=True)


def _adding(questions: OpenQuestions, option: str, key: str | int) -> dict[str, Any]:
    """The answer that adds a column to those that an option lists already."""
    listed = getattr(questions.options, option) or []
    return {option: [*listed, key]}


def _capital_title(table: Table, index: int) -> str:
    return table.title(index).replace("column", "Column", 1)
