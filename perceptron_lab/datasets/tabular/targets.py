"""Targets from a bare array of labels, as `PerceptronBatch.fit` is given them, under the policy of sweeps."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from perceptron_lab.datasets.options import Options
from perceptron_lab.datasets.tabular.gaps import find_gaps, first_gap
from perceptron_lab.datasets.tabular.in_memory import plain_table
from perceptron_lab.datasets.tabular.interview import Interview
from perceptron_lab.datasets.tabular.labels import Classes, holds_classes, settle_spellings
from perceptron_lab.errors import InputError


def targets_from(
    y: Any, count: int | None, wants_classes: bool, known: list[Any] | None
) -> tuple[np.ndarray, list[Any]]:
    """y as `Samples.y`, and its classes' labels: the `known` ones if there are any yet, and none for regression.

    `count` is the number of classes, if the user gave it; 0 means regression.
    """
    y = np.asarray(y)
    if known in (None, [-1, 1]) and count != 0 and y.dtype.kind in "if" and ((y == 1) | (y == -1)).all():
        return y, [-1, 1]  # even if one of the two does not occur
    if known and y.dtype.kind in "biuf" and set(known) == {0, 1} and np.isin(y, known).all():
        y = y.astype(type(known[0]))  # False and 0 are one label
    table = plain_table("y", y.ravel())
    table = table.with_columns([0], nominal=True) if known else table  # as with the classes 1 and `not 1`
    if gaps := find_gaps(table, [0]):
        raise InputError(f"{first_gap(table, gaps)}. Correct it, or drop that row.")
    classes = Classes(known, 1 if len(known) == 2 else None) if known else None

    def as_keywords(keys: Mapping[str, Any]) -> str:
        merged = table.with_columns([0], merges_spellings=keys.get("spellings") == "merge")
        is_number = keys.get("task") == "regression" or "rule" in keys
        return 'rule="delta", ' * ("rule" in keys) + f"classes={0 if is_number else len(merged.column(0).levels)}"

    if known is None:
        spellings = None if count is None else "keep" if count == len(table.column(0).levels) else "merge"
        task = "auto" if count is None else "classes" if count else "regression"
        with Interview([table], Options(task=task, spellings=spellings), as_keywords) as interview:
            table = settle_spellings(table, [0], interview)
            classes = Classes.of(table, 0) if holds_classes(table, 0, interview, wants_classes) else None
    if not classes:
        return table.column(0).numbers.reshape(y.shape), []
    return classes.targets(table, 0).reshape(y.shape), classes.labels.tolist()
