"""Delimited text, as a table. Arrow splits every file into cells of text, whatever its size."""

__lazy_modules__ = ["pyarrow", "pyarrow.compute"]

import csv
import io
import itertools
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from perceptron_lab.datasets.files.dialect import Dialect, extent, find_dialect, split_rows
from perceptron_lab.datasets.options import FileLayout
from perceptron_lab.datasets.sparse import require_memory
from perceptron_lab.datasets.tabular import cells
from perceptron_lab.datasets.tabular.table import Column, Question, Table
from perceptron_lab.errors import InputError
from perceptron_lab.text import counted

STRAY_QUOTE = "Close or remove the stray quote or, if all quotes are plain text, set dataset.quotes=false."


def read_delimited(source: str, content: bytes, layout: FileLayout) -> Table:
    """`content` is in UTF-8."""
    try:
        dialect = find_dialect(source, content, layout)
        texts = _cells(source, content, dialect)
    except csv.Error as error:
        raise InputError(f"{source} cannot be split into fields ({error}). {STRAY_QUOTE}") from None
    names, columns = dialect.names or [""] * dialect.width, texts.columns
    while columns and not names[len(columns) - 1] and _is_blank(columns[-1]):  # trailing separators
        columns.pop()
    require_memory(source, len(texts), len(columns))
    by_column = np.empty((len(columns), len(texts)))
    with ThreadPoolExecutor() as pool:
        worded = pool.map(_convert, columns, by_column, itertools.repeat(dialect.decimal))
        apart = {index: column for index, column in enumerate(worded) if column}
    found = {"header": bool(dialect.names), "skip_rows": dialect.data_start - bool(dialect.names)}
    if layout.quotes is not None:
        found["quotes"] = layout.quotes
    table = Table(
        source,
        by_column.T,
        apart,
        names[: len(columns)] if dialect.names else (),
        row_numbers=dialect.data_start + 1 + np.arange(len(texts)),
        row_word="row",
        may_hold_ids=True,
        notes=(f"{counted(dialect.title_rows, 'row')} above the table skipped",) * bool(dialect.title_rows),
        questions=dialect.questions,
        layout=found | {"separator": dialect.separator, "decimal": dialect.decimal},
    )
    table = _doubt_swallowed_rows(table, content, dialect, is_told=layout.quotes is not None)
    return _without_rows(table, _blank_lines(texts) if dialect.width == 1 else _empty_rows(table))


def _cells(source: str, content: bytes, dialect: Dialect) -> Any:
    """An Arrow table with a row for each row of the data, empty ones too, so that their numbers are known."""

    def split(content: bytes) -> Any:
        names, has_quotes = list(map(str, range(dialect.width))), dialect.quotes and b'"' in content
        block_size = 2**20 * min(16, 1 + dialect.width // 50)  # each column pays for each block
        return arrow_csv.read_csv(
            pa.BufferReader(content),
            arrow_csv.ReadOptions(column_names=names, skip_rows_after_names=dialect.data_start, block_size=block_size),
            arrow_csv.ParseOptions(
                delimiter=dialect.separator,
                quote_char=has_quotes and '"',
                newlines_in_values=has_quotes,
                ignore_empty_lines=False,
            ),
            arrow_csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(names, pa.string()),
                null_values=cells.MISSING_MARKS if dialect.width > 1 else [""],
                strings_can_be_null=True,
                quoted_strings_can_be_null=dialect.width > 1,
            ),
        )

    if dialect.separator == " ":
        content = b"\n".join(b" ".join(line.split()) for line in content.splitlines())
    elif dialect.quotes and b'"' in content and f'{dialect.separator} "'.encode() in content:
        content = _evened(source, content, dialect)  # Arrow would keep such quotes in the value
    try:
        return split(content)
    except pa.ArrowInvalid:
        return split(_evened(source, content, dialect))


def _evened(source: str, content: bytes, dialect: Dialect) -> bytes:
    """The file with as many fields in each row, where only empty ones are lacking or to spare."""
    text, width = io.StringIO(), dialect.width
    quoting: Any = {} if dialect.quotes else {"quoting": csv.QUOTE_NONE, "quotechar": None}
    writer = csv.writer(text, delimiter=dialect.separator, **quoting)
    blank = [""] * width if width > 1 else []  # a lone empty field would be written as a value
    writer.writerows([blank] * dialect.data_start)
    rows = split_rows(content, dialect.separator, dialect.quotes)
    for index, row in itertools.islice(enumerate(rows), dialect.data_start, None):
        if len(row) != width and extent(row) and not dialect.filled_width <= extent(row) <= width:
            if any("\n" in cell for cell in row):
                raise InputError(f"{source}, row {index + 1}: a quote takes in the next rows too. {STRAY_QUOTE}")
            raise InputError(
                f"{source}, row {index + 1}: '{cells.tidy(dialect.separator.join(row))[:60]}' has "
                f"{counted(len(row), 'field')}, where other rows have {width}. Correct or remove it; "
                "a value that holds the separator needs quotes, and dataset.skip_rows skips rows at the top."
            )
        writer.writerow([*row, *blank][:width])
    writer.writerow(blank)  # Arrow refuses a file without rows
    return text.getvalue().encode()


def _is_blank(texts: Any) -> bool:
    return all(not (cell or "").strip() for part in (texts[:1], texts) for cell in (part.unique().to_pylist()))


def _convert(texts: Any, numbers: np.ndarray, decimal: str) -> Column | None:
    """Fills in a column's numbers. If it has more than numbers and gaps, gives it with its words."""
    # Arrow's cast is only a quick way to what `cells.to_number` gives, where all cells are plain.
    plain = texts if decimal == "." else pc.replace_substring(pc.replace_substring(texts, ".", "x"), ",", ".")
    for attempt in (lambda: plain, lambda: pc.utf8_trim_whitespace(plain)):
        try:
            numbers[:] = attempt().cast(pa.float64()).to_numpy()
        except pa.ArrowInvalid:
            continue
        if np.count_nonzero(np.isnan(numbers)) == texts.null_count:
            return None
    encoded = texts.dictionary_encode().combine_chunks()
    column = Column.of_words(encoded.dictionary.to_pylist(), encoded.indices.fill_null(-1).to_numpy(), decimal)
    numbers[:] = column.numbers
    return column if column.nominal or not np.array_equal(np.isnan(numbers), column.absent()) else None


def _doubt_swallowed_rows(table: Table, content: bytes, dialect: Dialect, is_told: bool) -> Table:
    """A stray quote takes the following rows into its cell, up to the next quote or the end of the file."""
    suspects = [
        (index, code)
        for index, column in table.apart.items()
        for code, word in enumerate(column.words)
        if "\n" in word and word.partition("\n")[2].count(dialect.separator) >= min(index, dialect.width - 1)
    ]
    overlong = [(index, code) for index, code in suspects if _holds_a_row(table.column(index).words[code], dialect)]
    if overlong:
        try:
            deque(split_rows(content, dialect.separator, dialect.quotes, strict=True), 0)
        except csv.Error:
            raise InputError(f"{_place_of(table, *overlong[0])}: a quote is not closed. {STRAY_QUOTE}") from None
    if is_told or dialect.width == 1:
        return table
    for index, code in suspects:
        if _reads_as_rows(table, index, table.column(index).words[code], dialect):
            doubt = f"The quotes in {_place_of(table, index, code)} could be plain text, or enclose several lines"
            question = Question(doubt, {"quotes": False}, {"quotes": True})
            return replace(table, questions=(*table.questions, question))
    return table


def _place_of(table: Table, index: int, code: int) -> str:
    row = int(np.argmax(table.column(index).codes == code))
    return f"{table.place(row)}, {table.title(index)}"


def _holds_a_row(word: str, dialect: Dialect) -> bool:
    """Whether its later lines have a whole row's separators."""
    return word.partition("\n")[2].count(dialect.separator) >= dialect.width - 1


def _reads_as_rows(table: Table, index: int, word: str, dialect: Dialect) -> bool:
    """Whether, without its quotes, each of the cell's lines would be a row with values like those of the others."""
    before = dialect.separator * index
    after = dialect.separator * (dialect.width - 1 - index)
    rows = [line.split(dialect.separator) for line in (before + word + after).splitlines() if line.strip()]
    if any(len(row) != dialect.width for row in rows):
        return False
    others = [(place, cell) for row in rows for place, cell in enumerate(row[: table.width]) if place != index]
    filled = [(place, cell) for place, cell in others if cell]
    fitting = sum(_could_hold(table.column(place), cell) for place, cell in filled)
    return bool(filled) and 2 * fitting >= len(filled)  # not all, as a rare level may be in those rows alone


def _could_hold(column: Column, cell: str) -> bool:
    if not column.nominal:
        return cells.looks_numeric(cell) or cells.is_missing(cell)
    return column.is_free_text or cells.tidy(cell) in map(cells.tidy, column.levels)


def _blank_lines(texts: Any) -> np.ndarray:
    """In a single column, `""` and a mark such as `NA` are rows with a missing value."""
    return np.flatnonzero(pc.utf8_is_space(texts.column(0)).fill_null(True).to_numpy())


def _empty_rows(table: Table) -> np.ndarray:
    empty = np.arange(len(table))
    for index in reversed(range(table.width)):
        empty = empty[table.column(index).take(empty).absent()]
    return empty


def _without_rows(table: Table, empty: np.ndarray) -> Table:
    filled = np.ones(len(table), dtype=bool)
    filled[empty] = False
    if between := np.count_nonzero(~np.trim_zeros(filled)) if len(empty) else 0:
        table = table.with_note(f"{counted(int(between), 'empty row')} skipped")
    return table.keep(filled)
