"""Recognises columns that only tell rows apart, and so should not be features."""

import re

import numpy as np

from perceptron_lab.datasets.tabular.cells import FEW_VALUES
from perceptron_lab.datasets.tabular.column import NEARLY_ALL, Column
from perceptron_lab.datasets.tabular.table import Table

ID_NAME = re.compile(
    r"(?i:(.*[ _.-])?(id|uuid)|index|idx|row([ _.]?(no|num|number|names?))?|unnamed: \d+|\.\.\.1|#)|.*[a-z]I[dD]"
)
SMALLEST_SERIAL_NUMBER = 1000


def is_named_as_id(table: Table, index: int) -> bool:
    """Whether a column of words or whole numbers has an id's name, or is the first and alone has none."""
    if not table.names:
        return False
    name = table.names[index]
    is_unnamed_first = index == 0 and not name
    if not (is_unnamed_first or ID_NAME.fullmatch(name)):
        return False
    column = table.column(index)
    return column.nominal or column.is_whole


def holds_serial_numbers(column: Column) -> bool:
    """Whether it holds whole numbers that count the rows, or that are large and seldom repeat."""
    rows = len(column.numbers)
    if rows < FEW_VALUES or not column.is_whole:
        return False
    if counts_the_rows(column):
        return True
    return bool(column.numbers.min() >= SMALLEST_SERIAL_NUMBER and len(column.levels) >= NEARLY_ALL * rows)


def counts_the_rows(column: Column) -> bool:
    """Whether it counts from 0 or 1 in any order, as the rows may have been shuffled."""
    rows = len(column.numbers)
    if column.nominal or rows < FEW_VALUES:
        return False
    start = column.numbers.min()
    return start in (0, 1) and np.array_equal(np.sort(column.numbers), start + np.arange(rows))
