"""Missing values and stray text."""

from collections.abc import Sequence

import numpy as np

from perceptron_lab.datasets.tabular import cells
from perceptron_lab.datasets.tabular.interview import Interview
from perceptron_lab.datasets.tabular.table import Table
from perceptron_lab.errors import InputError
from perceptron_lab.text import counted


def find_gaps(table: Table, indices: Sequence[int]) -> dict[int, np.ndarray]:
    """For each of these columns that has unusable cells, which rows they are in."""
    suspects = table.suspects()
    return {i: rows for i in indices if i in suspects and (rows := table.column(i).unusable()).any()}


def first_gap(table: Table, gaps: dict[int, np.ndarray]) -> str:
    row, index = min((int(rows.argmax()), index) for index, rows in gaps.items())
    column, total = table.column(index), sum(int(rows.sum()) for rows in gaps.values())
    problem = "the value is missing" if column.absent()[row] else f"'{column.cell(row)}' is not a finite number"
    if is_heading(table, row):
        return f"{table.place(row)} looks like a header or units, not like data"
    return f"{table.place(row)}, {table.title(index)}: {problem}{f' ({total:,} such cells in all)' * (total > 1)}"


def is_heading(table: Table, row: int) -> bool:
    """Whether a row has words in several numeric columns, and a number in none."""
    numeric = [column for column in map(table.column, range(table.width)) if not column.nominal]
    return all(np.isnan(each.numbers[row]) for each in numeric) and sum(not each.absent()[row] for each in numeric) > 1


def settle_gaps(table: Table, indices: Sequence[int], interview: Interview, may_fill: bool = True) -> Table:
    """Drop or count the unusable cells of some columns. A label is never filled in."""
    if not (gaps := find_gaps(table, indices)):
        return table
    refuse_dressed_numbers(table, gaps)
    incomplete = np.logical_or.reduce(list(gaps.values()))
    if interview.options.missing == "error" and may_fill and not is_heading(table, int(incomplete.argmax())):
        interview.ask(
            f"{first_gap(table, gaps)}. Fill in the training mean, or leave such rows out",
            {"missing": "drop"},
            missing="mean",
        )
    elif interview.options.missing == "error" or (interview.options.missing == "mean" and not may_fill):
        interview.ask(f"{first_gap(table, gaps)}. Leave such rows out", missing="drop")
    if interview.options.missing == "mean":
        total = sum(int(rows.sum()) for rows in gaps.values())
        return table.with_note(f"{counted(total, 'missing value')} filled with the training mean")
    if incomplete.all():
        raise InputError(f"Every row of {table.source} has a missing value. Use dataset.missing=mean, or dataset.drop.")
    dropped = counted(int(incomplete.sum()), "incomplete row" if may_fill else "unlabelled row")
    return table.keep(~incomplete).with_note(f"{dropped} dropped")


def refuse_dressed_numbers(table: Table, gaps: dict[int, np.ndarray]) -> None:
    """No way of treating missing values should hide these."""
    for index, rows in gaps.items():
        column = table.column(index)
        for row in np.flatnonzero(rows & np.isnan(column.numbers) & ~column.absent()).tolist():
            if cells.looks_numeric(column.cell(row)):
                raise InputError(
                    f"{table.place(row)}, {table.title(index)}: '{column.cell(row)}' is not a plain number. "
                    "Write it like -1234.5, without thousands marks or units, or: dataset.decimal=comma or point "
                    f"names the decimal mark; dataset.nominal={table.key(index)} reads the column as categories."
                )
