"""From sheets to examples: the chosen rows and columns as numbers, before any split."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from perceptron_lab.datasets.encoding import Layout
from perceptron_lab.datasets.gaps import DROP, MEAN, settle_gaps
from perceptron_lab.datasets.labels import Classes, find_classes, holds_classes, named_classes, refuse_stray_class
from perceptron_lab.datasets.options import Options
from perceptron_lab.datasets.record import Samples
from perceptron_lab.datasets.roles import Roles, arrange_like, as_nominal, assign_roles, is_mostly_distinct
from perceptron_lab.datasets.sheet import Sheet
from perceptron_lab.errors import InputError


@dataclass(frozen=True, eq=False)
class Examples:
    heading: Sheet  # the training data's columns, without rows
    roles: Roles
    layout: Layout
    classes: Classes | None  # None for regression
    train: Samples
    test: Samples | None
    fills_gaps: bool  # whether x may have values that are not finite, to be filled with the mean
    notes: tuple[str, ...]  # whatever was left out or changed


def choose_examples(sheets: Sequence[Sheet], options: Options, wants_classes: bool) -> Examples:
    """From the training sheet and, if there is one, the test sheet."""
    for sheet in sheets:
        if not len(sheet):
            raise InputError(f"{sheet.source} has no rows of data.")
    declared = [sheets[0].find(key, "dataset.nominal") for key in options.nominal]
    sheet = as_nominal(sheets[0], declared)
    roles = assign_roles(sheet, options)

    sheet = _labelled_rows(sheet, roles, options)
    is_classes = holds_classes(sheet, roles.label, options, wants_classes)
    kept = named_classes(sheet.columns[roles.label], options)
    _refuse_free_text(sheet, [index for index in roles.features if index not in declared])
    sheet = _usable_rows(sheet, roles, kept, options)
    if is_classes and options.task == "auto" and kept is None:
        refuse_stray_class(sheet, roles.label)
    classes = find_classes(sheet, roles.label, options) if is_classes else None
    layout = Layout.of([sheet.columns[index] for index in roles.features])

    def samples(sheet: Sheet, roles: Roles) -> Samples:
        y = classes.targets(sheet, roles.label) if classes else sheet.columns[roles.label].numbers.copy()
        return Samples(layout.matrix(sheet, roles.features)[None], y[None])

    notes, test = [*sheet.notes, *_column_notes(sheet, roles)], None
    if len(sheets) > 1:
        other, its_roles = arrange_like(sheet, roles, sheets[1], labelled=True)
        other = _usable_rows(_labelled_rows(other, its_roles, options), its_roles, kept, options)
        test = samples(other, its_roles)
        notes += [f"{other.source}: {note}" for note in other.notes]
    heading = sheet.keep(np.zeros(len(sheet), dtype=bool))
    fills_gaps = options.missing == "mean"
    return Examples(heading, roles, layout, classes, samples(sheet, roles), test, fills_gaps, tuple(notes))


def _labelled_rows(sheet: Sheet, roles: Roles, options: Options) -> Sheet:
    """A label is never filled in."""
    return settle_gaps(sheet, [roles.label], "drop" if options.missing == "drop" else "error", [DROP])


def _usable_rows(sheet: Sheet, roles: Roles, kept: list[Any] | None, options: Options) -> Sheet:
    if kept is not None:
        sheet = sheet.keep(sheet.columns[roles.label].positions_in(kept) >= 0)
        if not len(sheet):
            raise InputError(f"{sheet.source} has no rows of the classes in dataset.classes.")
    return settle_gaps(sheet, roles.features, options.missing, [DROP, MEAN])


def _refuse_free_text(sheet: Sheet, indices: Sequence[int]) -> None:
    for index in indices:
        column, key = sheet.columns[index], sheet.key(index)
        if column.nominal and is_mostly_distinct(column):
            raise InputError(
                f"{sheet.source}: {sheet.title(index)} holds {len(column.levels.values):,} different words "
                f"in {len(sheet):,} rows, such as '{column.levels.values[0]}'. Leave it out with "
                f"dataset.drop={key}, or give each word a feature with dataset.nominal={key}."
            )


def _column_notes(sheet: Sheet, roles: Roles) -> list[str]:
    notes = [f"{sheet.title(index)} left out as an id (dataset.columns can keep it)" for index in roles.ids]
    for index in (*roles.features, roles.label):
        if sheet.columns[index].nominal and sheet.columns[index].levels.respelt:
            notes.append(f"spellings of one value merged in {sheet.title(index)}")
    return notes
