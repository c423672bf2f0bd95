"""Missing values and stray text."""

from collections.abc import Sequence

import numpy as np

from perceptron_lab.datasets.tabular import cells
from perceptron_lab.datasets.tabular.questions import OpenQuestions
from perceptron_lab.datasets.tabular.table import Table
from perceptron_lab.errors import InputError
from perceptron_lab.text import counted

type Gaps = dict[int, np.ndarray]  # for each column that has unusable cells, whether each row's is one


def find_gaps(table: Table, indices: Sequence[int]) -> Gaps:
    """The unusable cells of these columns."""
    irregular = table.irregular_columns()
    gaps = {}
    for index in indices:
        if index in irregular:
            is_unusable = table.column(index).unusable()
            if is_unusable.any():
                gaps[index] = is_unusable
    return gaps


def describe_first_gap(table: Table, gaps: Gaps) -> str:
    """The start of a message that says where the first unusable cell is, and what is wrong with it."""
    row, index = min((int(is_unusable.argmax()), index) for index, is_unusable in gaps.items())
    if is_heading(table, row):
        return f"{table.place(row)} looks like a header or units, not like data"
    column = table.column(index)
    problem = "the value is missing" if column.absent()[row] else f"'{column.cell(row)}' is not a finite number"
    total = _count(gaps)
    if total > 1:
        problem += f" ({total:,} such cells in all)"
    return f"{table.place(row, index)}: {problem}"


def is_heading(table: Table, row: int) -> bool:
    """Whether a row has words in several numeric columns, and a number in none."""
    columns = map(table.column, range(table.width))
    numeric = [column for column in columns if not column.nominal]
    if not all(np.isnan(column.numbers[row]) for column in numeric):
        return False
    return sum(not column.absent()[row] for column in numeric) > 1


def settle_feature_gaps(table: Table, features: Sequence[int], questions: OpenQuestions) -> Table:
    """The table without its incomplete rows, or with a note that their gaps will be filled."""
    gaps = find_gaps(table, features)
    if not gaps:
        return table
    refuse_formatted_numbers(table, gaps)
    is_incomplete = _rows_with(gaps)
    if questions.options.missing == "error":
        if is_heading(table, int(is_incomplete.argmax())):
            _ask_to_drop(table, gaps, questions)
        else:
            doubt = f"{describe_first_gap(table, gaps)}. Fill in the training mean, or leave such rows out"
            questions.ask(doubt, {"missing": "mean"}, {"missing": "drop"})
    if questions.options.missing == "mean":
        return table.with_note(f"{counted(_count(gaps), 'missing value')} filled with the training mean")
    return _drop_rows(table, is_incomplete, "incomplete row")


def settle_label_gaps(table: Table, labels: Sequence[int], questions: OpenQuestions) -> Table:
    """The table without its unlabelled rows. A label is never filled in."""
    gaps = find_gaps(table, labels)
    if not gaps:
        return table
    refuse_formatted_numbers(table, gaps)
    if questions.options.missing != "drop":
        _ask_to_drop(table, gaps, questions)
    return _drop_rows(table, _rows_with(gaps), "unlabelled row")


def refuse_formatted_numbers(table: Table, gaps: Gaps) -> None:
    """Raise an error for a cell such as `$5` or `1,234`, which no way of treating missing values should hide."""
    for index, is_unusable in gaps.items():
        column = table.column(index)
        is_text = is_unusable & np.isnan(column.numbers) & ~column.absent()
        for row in np.flatnonzero(is_text).tolist():
            if cells.looks_numeric(column.cell(row)):
                raise InputError(
                    f"{table.place(row, index)}: '{column.cell(row)}' is not a plain number. "
                    "Write it like -1234.5, without thousands marks or units, or: dataset.decimal=comma or point "
                    f"names the decimal mark; dataset.nominal={table.key(index)} reads the column as categories."
                )


def _count(gaps: Gaps) -> int:
    return sum(int(is_unusable.sum()) for is_unusable in gaps.values())


def _rows_with(gaps: Gaps) -> np.ndarray:
    return np.logical_or.reduce(list(gaps.values()))


def _ask_to_drop(table: Table, gaps: Gaps, questions: OpenQuestions) -> None:
    questions.ask(f"{describe_first_gap(table, gaps)}. Leave such rows out", {"missing": "drop"})


def _drop_rows(table: Table, is_dropped: np.ndarray, noun: str) -> Table:
    if is_dropped.all():
        raise InputError(f"Every row of {table.source} has a missing value. Use dataset.missing=mean, or dataset.drop.")
    dropped = counted(int(is_dropped.sum()), noun)
    return table.keep(~is_dropped).with_note(f"{dropped} dropped")
