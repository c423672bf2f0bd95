"""Targets from a bare array of labels, as `PerceptronBatch.fit` is given them, under the policy of sweeps."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from perceptron_lab.datasets.options import Options
from perceptron_lab.datasets.tabular.gaps import describe_first_gap, find_gaps
from perceptron_lab.datasets.tabular.in_memory import plain_table
from perceptron_lab.datasets.tabular.labels import Classes, holds_classes
from perceptron_lab.datasets.tabular.questions import OpenQuestions
from perceptron_lab.datasets.tabular.spellings import settle_spellings
from perceptron_lab.datasets.tabular.table import Table
from perceptron_lab.errors import InputError

LABEL = 0  # the one column of a table of labels


def targets_from(
    y: Any, count: int | None, wants_classes: bool, known: list[Any] | None
) -> tuple[np.ndarray, list[Any]]:
    """The labels y as `Samples.y`, and the label of each class, of which regression has none.

    `count` is the number of classes, if the user gave it; 0 means regression.
    `known` are the classes' labels, if earlier data has settled them.
    """
    y = np.asarray(y)
    if known in (None, [-1, 1]) and count != 0 and _are_signs(y):
        return y, [-1, 1]  # even if one of the two does not occur

    table = _table_of_labels(y, known)
    if known is None:
        table, classes = _find_classes(table, count, wants_classes)
    else:
        classes = Classes.of_values(known) if known else None
    if classes is None:
        return table.column(LABEL).numbers.reshape(y.shape), []
    return classes.targets(table, LABEL).reshape(y.shape), classes.labels.tolist()


def _are_signs(y: np.ndarray) -> bool:
    return y.dtype.kind in "if" and bool(((y == 1) | (y == -1)).all())


def _table_of_labels(y: np.ndarray, known: list[Any] | None) -> Table:
    """The labels as a table of one column, which has no gaps."""
    if known and y.dtype.kind in "biuf" and set(known) == {0, 1} and np.isin(y, known).all():
        y = y.astype(type(known[0]))  # False and 0 are one label
    table = plain_table("y", y.ravel())
    if known:  # which may mix numbers and words, as 1 and `not 1` do
        table = table.with_columns([LABEL], nominal=True)
    gaps = find_gaps(table, [LABEL])
    if gaps:
        raise InputError(f"{describe_first_gap(table, gaps)}. Correct it, or drop that row.")
    return table


def _find_classes(table: Table, count: int | None, wants_classes: bool) -> tuple[Table, Classes | None]:
    """The table with its spellings settled, and its classes, or None for regression."""
    spell = functools.partial(_as_keywords, table)
    with OpenQuestions([table], _options_for(table, count), spell) as questions:
        settled = settle_spellings(table, [LABEL], questions)
        if holds_classes(settled, LABEL, questions, wants_classes):
            return settled, Classes.of(settled, LABEL)
        return settled, None


def _options_for(table: Table, count: int | None) -> Options:
    """The dataset's keys that say what the keyword `classes` does."""
    if count is None:
        return Options()
    task = "classes" if count else "regression"
    spellings = "keep" if count == len(table.column(LABEL).levels) else "merge"
    return Options(task=task, spellings=spellings)


def _as_keywords(table: Table, keys: Mapping[str, Any]) -> str:
    """An answer's keys, as the keywords of `PerceptronBatch` that say the same."""
    if "rule" in keys:
        return 'rule="delta", classes=0'
    if keys.get("task") == "regression":
        return "classes=0"
    table = table.with_columns([LABEL], merges_spellings=keys.get("spellings") == "merge")
    return f"classes={len(table.column(LABEL).levels)}"
