"""Finds stray quotes. One takes the following rows into its cell, up to the next quote or the end of the file."""

import csv
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from perceptron_lab.datasets.files.dialect import Dialect, split_rows
from perceptron_lab.datasets.tabular import cells
from perceptron_lab.datasets.tabular.column import Column
from perceptron_lab.datasets.tabular.table import Question, Table
from perceptron_lab.errors import InputError

STRAY_QUOTE = "Close or remove the stray quote or, if all quotes are plain text, set dataset.quotes=false."


class MultilineCell(NamedTuple):
    """A cell of several lines, which may have swallowed rows."""

    column: int
    code: int  # of its text, among the column's words
    text: str
    later_separators: int  # after its first line


def check_quotes(table: Table, content: bytes, dialect: Dialect, user_has_said: bool) -> Table:
    """The table, with a question if its quotes may be plain text. A quote that is never closed is an error."""
    suspects = _suspect_cells(table, dialect.separator)
    holding_a_row = [cell for cell in suspects if cell.later_separators >= dialect.width - 1]
    if holding_a_row and not _are_quotes_closed(content, dialect):
        raise InputError(f"{_place_of(table, holding_a_row[0])}: a quote is not closed. {STRAY_QUOTE}")
    if user_has_said or dialect.width == 1:
        return table
    for cell in suspects:
        if _reads_as_rows(table, cell, dialect):
            doubt = f"The quotes in {_place_of(table, cell)} could be plain text, or enclose several lines"
            question = Question(doubt, {"quotes": False}, {"quotes": True})
            return replace(table, questions=(*table.questions, question))
    return table


def _suspect_cells(table: Table, separator: str) -> list[MultilineCell]:
    """The cells whose later lines have enough separators to reach the same column of another row."""
    suspects = []
    for index, column in table.separate_columns.items():
        for code, text in enumerate(column.words):
            if "\n" in text:
                later_separators = text.partition("\n")[2].count(separator)
                if later_separators >= index:
                    suspects.append(MultilineCell(index, code, text, later_separators))
    return suspects


def _are_quotes_closed(content: bytes, dialect: Dialect) -> bool:
    try:
        for _ in split_rows(content, dialect.separator, dialect.quotes, strict=True):
            pass
    except csv.Error:
        return False
    return True


def _place_of(table: Table, cell: MultilineCell) -> str:
    row = int(np.argmax(table.column(cell.column).codes == cell.code))
    return table.place(row, cell.column)


def _reads_as_rows(table: Table, cell: MultilineCell, dialect: Dialect) -> bool:
    """Whether, without its quotes, each of the cell's lines would be a row with values like those of the others."""
    before = dialect.separator * cell.column
    after = dialect.separator * (dialect.width - 1 - cell.column)
    lines = (before + cell.text + after).splitlines()
    rows = [line.split(dialect.separator) for line in lines if line.strip()]
    if any(len(row) != dialect.width for row in rows):
        return False
    fits = []
    for row in rows:
        for index, field in enumerate(row[: table.width]):
            if field and index != cell.column:
                fits.append(_could_hold(table.column(index), field))
    return bool(fits) and 2 * sum(fits) >= len(fits)  # not all, as a rare level may be in those rows alone


def _could_hold(column: Column, field: str) -> bool:
    """Whether a field is like the cells that a column has."""
    if not column.nominal:
        return cells.looks_numeric(field) or cells.is_missing(field)
    return column.is_free_text or cells.tidy(field) in column.tidy_levels
