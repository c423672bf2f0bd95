"""Delimited text, as a sheet."""

import csv
import itertools
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from perceptron_lab.datasets.files.dialect import Content, Dialect, find_dialect
from perceptron_lab.datasets.files.parsing import parse_table
from perceptron_lab.datasets.options import Reading
from perceptron_lab.datasets.sheet import Column, Sheet, counted, default_name, require_memory
from perceptron_lab.errors import InputError


def read_delimited(source: str, content: Content, reading: Reading, path: Path | None = None) -> Sheet:
    """`path` is a file that holds exactly the content, if there is one."""
    try:
        dialect = find_dialect(source, content, reading)
        table = parse_table(source, content, dialect, path)
    except csv.Error as error:
        raise InputError(f"{source} cannot be split into fields ({error}). Look for an unclosed quote.") from None
    names = dialect.names or [""] * dialect.width
    matrix, columns = _columns(source, table, [name or default_name(i) for i, name in enumerate(names)], dialect)
    while columns and not names[len(columns) - 1] and columns[-1].absent().all():  # trailing separators
        columns.pop()
    row_numbers = np.arange(dialect.data_start + 1, dialect.data_start + 1 + table.num_rows)
    sheet = Sheet(source, tuple(columns), row_numbers, bool(dialect.names), matrix=matrix[:, : len(columns)])
    _refuse_swallowed_rows(sheet, dialect)
    if dialect.title_rows:
        sheet = sheet.with_note(f"{counted(dialect.title_rows, 'row')} above the table skipped")
    return _without_empty_rows(sheet)


def _columns(source: str, table: Any, names: list[str], dialect: Dialect) -> tuple[np.ndarray, list[Column]]:
    """The numeric columns before the first other one, or the last, lie in one matrix: most often the features."""
    import pyarrow as pa

    width = len(list(itertools.takewhile((pa.int64(), pa.float64()).__contains__, table.schema.types[:-1])))
    require_memory(source, table.num_rows, width)
    matrix = np.empty((table.num_rows, width))
    # Not a power of two, or a batch's columns would evict each other from the cache.
    batches = table.select(range(width)).to_batches(max(1000, 150_000 // width)) if width else []

    def copy(batch: Any, end: int) -> None:
        matrix[end - len(batch) : end] = batch.to_tensor(null_to_nan=True, row_major=False).to_numpy()

    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        others = pool.map(_column, names[width:], table.columns[width:], itertools.repeat(dialect.decimal))
        list(pool.map(copy, batches, itertools.accumulate(map(len, batches))))
    return matrix, [*map(Column, names, matrix.T), *others]


def _column(name: str, values: Any, decimal: str) -> Column:
    import pyarrow as pa

    if values.type in (pa.int64(), pa.float64(), pa.null()):
        return Column(name, values.cast(pa.float64(), safe=False).to_numpy())
    if not pa.types.is_dictionary(values.type):
        values = values.cast(pa.large_string()).dictionary_encode()
    encoded = values.combine_chunks()
    column = Column.of_words(name, encoded.dictionary.to_pylist(), encoded.indices.fill_null(-1).to_numpy(), decimal)
    only_numbers = not column.nominal and np.array_equal(np.isnan(column.numbers), column.absent())
    return Column(name, column.numbers) if only_numbers else column


def _refuse_swallowed_rows(sheet: Sheet, dialect: Dialect) -> None:
    """A quote that is never closed takes the following rows into its cell."""
    for index, column in enumerate(sheet.columns):
        for code, word in enumerate(column.words):
            if "\n" in word and word.partition("\n")[2].count(dialect.separator) >= dialect.width - 1:
                row = int(np.argmax(column.codes == code))
                raise InputError(
                    f"{sheet.place(row)}, {sheet.title(index)}: a quote is not closed. Close or remove it."
                )


def _without_empty_rows(sheet: Sheet) -> Sheet:
    empty = np.flatnonzero(sheet.columns[-1].absent()) if sheet.columns else np.arange(len(sheet))
    for column in sheet.columns:
        empty = empty[column.take(empty).absent()]
    filled = np.ones(len(sheet), dtype=bool)
    filled[empty] = False
    if between := np.count_nonzero(~np.trim_zeros(filled)) if len(empty) else 0:
        sheet = sheet.with_note(f"{counted(int(between), 'empty row')} skipped")
    return sheet.keep(filled)
