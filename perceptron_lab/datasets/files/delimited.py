"""Delimited text, as a table. Arrow splits every file into cells of text, whatever its size."""

__lazy_modules__ = ["pyarrow", "pyarrow.compute"]

import csv
import io
import itertools
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from perceptron_lab.datasets.files.dialect import SHOWN_ROW_LENGTH, Dialect, Row, extent, find_dialect, split_rows
from perceptron_lab.datasets.files.stray_quotes import STRAY_QUOTE, check_quotes
from perceptron_lab.datasets.options import FileLayout
from perceptron_lab.datasets.sparse import require_memory
from perceptron_lab.datasets.tabular import cells
from perceptron_lab.datasets.tabular.column import MISSING, Column
from perceptron_lab.datasets.tabular.table import Table
from perceptron_lab.errors import InputError
from perceptron_lab.text import counted

# Arrow reads in blocks, and each column pays for each block. So a wide file gets larger ones.
MEBIBYTE = 2**20
COLUMNS_PER_MEBIBYTE = 50
LARGEST_BLOCK = 16 * MEBIBYTE


def read_delimited(source: str, content: bytes, layout: FileLayout) -> Table:
    """The table in a file's content, which is in UTF-8."""
    try:
        dialect = find_dialect(source, content, layout)
        texts = _split_into_cells(source, content, dialect)
    except csv.Error as error:
        raise InputError(f"{source} cannot be split into fields ({error}). {STRAY_QUOTE}") from None
    table = _table_of_cells(source, texts, dialect, layout)
    table = check_quotes(table, content, dialect, user_has_said=layout.quotes is not None)
    empty_rows = _blank_lines(texts) if dialect.width == 1 else _empty_rows(table)
    return _drop_empty_rows(table, empty_rows)


def _split_into_cells(source: str, content: bytes, dialect: Dialect) -> Any:
    """An Arrow table of text with a row for each row of the data, empty ones too, so that their numbers are known."""
    if dialect.separator == " ":
        content = b"\n".join(b" ".join(line.split()) for line in content.splitlines())
    elif _has_quotes(content, dialect) and f'{dialect.separator} "'.encode() in content:
        content = _rewrite_evenly(source, content, dialect)  # Arrow would keep a quote after a space in the value
    try:
        return _split_with_arrow(content, dialect)
    except pa.ArrowInvalid:
        return _split_with_arrow(_rewrite_evenly(source, content, dialect), dialect)


def _has_quotes(content: bytes, dialect: Dialect) -> bool:
    return dialect.quotes and b'"' in content


def _split_with_arrow(content: bytes, dialect: Dialect) -> Any:
    names = [str(index) for index in range(dialect.width)]
    block_size = min(LARGEST_BLOCK, MEBIBYTE * (1 + dialect.width // COLUMNS_PER_MEBIBYTE))
    reading = arrow_csv.ReadOptions(column_names=names, skip_rows_after_names=dialect.data_start, block_size=block_size)
    has_quotes = _has_quotes(content, dialect)
    parsing = arrow_csv.ParseOptions(
        delimiter=dialect.separator,
        quote_char='"' if has_quotes else False,
        newlines_in_values=has_quotes,
        ignore_empty_lines=False,
    )
    converting = arrow_csv.ConvertOptions(
        check_utf8=False,
        column_types=dict.fromkeys(names, pa.string()),
        null_values=cells.MISSING_MARKS if dialect.width > 1 else [""],  # see `_blank_lines`
        strings_can_be_null=True,
        quoted_strings_can_be_null=dialect.width > 1,
    )
    return arrow_csv.read_csv(pa.BufferReader(content), reading, parsing, converting)


def _rewrite_evenly(source: str, content: bytes, dialect: Dialect) -> bytes:
    """The file with as many fields in each row. Only empty fields may be lacking or to spare."""
    text = io.StringIO()
    quoting: Any = {} if dialect.quotes else {"quoting": csv.QUOTE_NONE, "quotechar": None}
    writer = csv.writer(text, delimiter=dialect.separator, **quoting)
    blank_row = [""] * dialect.width if dialect.width > 1 else []  # a lone empty field would be written as a value
    writer.writerows([blank_row] * dialect.data_start)
    rows = enumerate(split_rows(content, dialect.separator, dialect.quotes))
    for index, row in itertools.islice(rows, dialect.data_start, None):
        if len(row) != dialect.width:
            _check_uneven_row(f"{source}, row {index + 1}", row, dialect)
            row = (row + blank_row)[: dialect.width]
        writer.writerow(row)
    writer.writerow(blank_row)  # Arrow refuses a file without rows
    return text.getvalue().encode()


def _check_uneven_row(place: str, row: Row, dialect: Dialect) -> None:
    filled = extent(row)
    if filled == 0 or dialect.filled_width <= filled <= dialect.width:
        return
    if any("\n" in field for field in row):
        raise InputError(f"{place}: a quote takes in the next rows too. {STRAY_QUOTE}")
    shown = cells.tidy(dialect.separator.join(row))[:SHOWN_ROW_LENGTH]
    raise InputError(
        f"{place}: '{shown}' has {counted(len(row), 'field')}, where other rows have {dialect.width}. "
        "Correct or remove it; a value that holds the separator needs quotes, and dataset.skip_rows skips rows at "
        "the top."
    )


def _table_of_cells(source: str, texts: Any, dialect: Dialect, layout: FileLayout) -> Table:
    columns = _without_trailing_blanks(texts.columns, dialect)
    require_memory(source, len(texts), len(columns))
    by_column = np.empty((len(columns), len(texts)))
    with ThreadPoolExecutor() as pool:
        converted = pool.map(_convert, columns, by_column, itertools.repeat(dialect.decimal))
        with_words = {index: column for index, column in enumerate(converted) if column}
    notes = []
    if dialect.title_rows:
        notes.append(f"{counted(dialect.title_rows, 'row')} above the table skipped")
    return Table(
        source,
        numbers=by_column.T,
        separate_columns=with_words,
        names=dialect.names[: len(columns)] if dialect.names else (),
        row_numbers=dialect.data_start + 1 + np.arange(len(texts)),
        row_word="row",
        may_hold_ids=True,
        notes=tuple(notes),
        questions=dialect.questions,
        layout=_layout_keys(dialect, layout),
    )


def _layout_keys(dialect: Dialect, layout: FileLayout) -> dict[str, Any]:
    """The keys that would read the file in this dialect again."""
    header_rows = 1 if dialect.names else 0
    keys: dict[str, Any] = {"header": bool(dialect.names), "skip_rows": dialect.data_start - header_rows}
    if layout.quotes is not None:
        keys["quotes"] = layout.quotes
    return keys | {"separator": dialect.separator, "decimal": dialect.decimal}


def _without_trailing_blanks(columns: list[Any], dialect: Dialect) -> list[Any]:
    """The columns without those at the end that have no name and no cells, which trailing separators make."""
    names = dialect.names or [""] * dialect.width
    count = len(columns)
    while count and not names[count - 1] and _is_blank(columns[count - 1]):
        count -= 1
    return columns[:count]


def _is_blank(texts: Any) -> bool:
    """Whether a column has no text. Its first cell settles most columns, which saves a pass over them."""
    return not _has_text(texts[:1]) and not _has_text(texts)


def _has_text(texts: Any) -> bool:
    return any(text and text.strip() for text in texts.unique().to_pylist())


def _convert(texts: Any, numbers: np.ndarray, decimal: str) -> Column | None:
    """Fill in a column's `numbers`. If it has more than numbers and gaps, return it with its words."""
    # Arrow's cast is only a quick way to what `cells.to_number` gives, where all cells are plain.
    with_points = _with_decimal_points(texts, decimal)
    if _cast_into(numbers, with_points) or _cast_into(numbers, pc.utf8_trim_whitespace(with_points)):
        return None
    encoded = texts.dictionary_encode().combine_chunks()
    codes = encoded.indices.fill_null(MISSING).to_numpy()
    column = Column.of_words(encoded.dictionary.to_pylist(), codes, decimal)
    numbers[:] = column.numbers
    has_words = column.nominal or not np.array_equal(np.isnan(numbers), column.absent())
    return column if has_words else None


def _with_decimal_points(texts: Any, decimal: str) -> Any:
    if decimal == ".":
        return texts
    without_points = pc.replace_substring(texts, ".", "x")  # so that a thousands mark fails the cast
    return pc.replace_substring(without_points, ",", ".")


def _cast_into(numbers: np.ndarray, texts: Any) -> bool:
    """Fill in `numbers` from the texts, and return whether each was a number or marked as missing."""
    try:
        numbers[:] = texts.cast(pa.float64()).to_numpy()
    except pa.ArrowInvalid:
        return False
    return bool(np.count_nonzero(np.isnan(numbers)) == texts.null_count)


def _blank_lines(texts: Any) -> np.ndarray:
    """The empty rows of a single column. There, `""` and a mark such as `NA` are rows with a missing value."""
    is_blank = pc.utf8_is_space(texts.column(0)).fill_null(True)
    return np.flatnonzero(is_blank.to_numpy())


def _empty_rows(table: Table) -> np.ndarray:
    """The rows in which every cell is absent."""
    rows = np.arange(len(table))
    for index in reversed(range(table.width)):
        is_absent = table.column(index).take(rows).absent()
        rows = rows[is_absent]
    return rows


def _drop_empty_rows(table: Table, empty_rows: np.ndarray) -> Table:
    """The table without these rows, and with a note of any that stood between filled ones."""
    if not len(empty_rows):
        return table
    is_filled = np.ones(len(table), dtype=bool)
    is_filled[empty_rows] = False
    between = int(np.count_nonzero(~np.trim_zeros(is_filled)))
    if between:
        table = table.with_note(f"{counted(between, 'empty row')} skipped")
    return table.keep(is_filled)
