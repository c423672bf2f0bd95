"""Targets from a bare array of labels, as `PerceptronBatch.fit` is given them."""

from typing import Any

import numpy as np

from perceptron_lab.datasets import cells
from perceptron_lab.datasets.gaps import settle_gaps
from perceptron_lab.datasets.in_memory import plain_sheet
from perceptron_lab.datasets.labels import Classes, find_classes, holds_classes
from perceptron_lab.datasets.options import parse_options


def targets_from(y: Any, task: str, wants_classes: bool, known: list[Any] | None) -> tuple[np.ndarray, list[Any]]:
    """y as `Samples.y`, and its classes' labels: the `known` ones if there are any yet, and none for regression."""
    y = np.asarray(y)
    if known in (None, [-1, 1]) and task != "regression" and y.dtype.kind in "if" and ((y == 1) | (y == -1)).all():
        return y, [-1, 1]  # even if one of the two does not occur
    sheet = plain_sheet("y", y.ravel())
    options = parse_options({"task": task})
    settle_gaps(sheet, [0], "error", ["drop that row"])
    if known is None and task != "regression" and (column := sheet.columns[0]).nominal and column.levels.respelt:
        known = sorted(column.words, key=lambda word: (cells.sort_key(word), str(word)))  # a program's labels are exact
    if known == [] or (
        known is None and not holds_classes(sheet, 0, options, wants_classes, "classes={classes} or classes=0")
    ):
        return sheet.columns[0].numbers.reshape(y.shape), []
    classes = Classes(known, 1 if len(known) == 2 else None) if known else find_classes(sheet, 0, options)
    return classes.targets(sheet, 0).reshape(y.shape), classes.labels.tolist()
