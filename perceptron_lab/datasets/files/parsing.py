"""Hands delimited text of a known dialect to a library's parser."""

import contextlib
import csv
import io
import itertools
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from perceptron_lab.datasets import cells
from perceptron_lab.datasets.files.dialect import Content, Dialect, extent, split_rows
from perceptron_lab.datasets.sheet import counted
from perceptron_lab.errors import InputError

LARGE_BYTES = 2**24


def parse_table(source: str, content: Content, dialect: Dialect, path: Path | None) -> Any:
    """An Arrow table with a row for each row of the data, empty ones too, so that their numbers are known."""
    import pyarrow as pa

    if dialect.separator == " ":
        content, path = b"\n".join(b" ".join(line.split()) for line in bytes(content).splitlines()), None
    padded_quotes = dialect.separator != " " and f'{dialect.separator} "'.encode() in content[:65536]
    if not padded_quotes:  # which the parsers would keep as part of the value
        if path and len(content) >= LARGE_BYTES and (table := _by_pandas(path, content[-64:], dialect)):
            return table
        hinted = [index for index, cell in enumerate(dialect.first) if cells.looks_numeric(cell)]
        for numeric in (hinted, ()):  # being told the types is faster, if the first row is typical
            with contextlib.suppress(pa.ArrowInvalid):
                return _by_arrow(content, dialect, numeric)
    try:
        return _by_arrow(_evened(source, content, dialect), dialect)
    except pa.ArrowInvalid as error:
        raise InputError(f"{source} cannot be read as a table ({error}). Set dataset.separator.") from None


def _by_arrow(content: Content, dialect: Dialect, numeric: Sequence[int] = ()) -> Any:
    import pyarrow as pa
    from pyarrow import csv as arrow_csv

    return arrow_csv.read_csv(
        pa.BufferReader(content),
        arrow_csv.ReadOptions(
            column_names=list(map(str, range(dialect.width))),
            skip_rows_after_names=dialect.data_start,
            block_size=2**20 * min(16, 1 + dialect.width // 50),  # each column pays for each block
        ),
        arrow_csv.ParseOptions(
            delimiter=dialect.separator,
            quote_char='"' if (has_quotes := content.find(b'"') >= 0) else False,
            newlines_in_values=has_quotes,
            ignore_empty_lines=False,
        ),
        arrow_csv.ConvertOptions(
            column_types={str(index): pa.float64() for index in numeric},
            null_values=cells.MISSING_MARKS,
            strings_can_be_null=True,
            auto_dict_encode=True,
            check_utf8=False,  # done already
            true_values=[],
            false_values=[],
            decimal_point=dialect.decimal,
        ),
    )


def _by_pandas(path: Path, ending: bytes, dialect: Dialect) -> Any:
    """The same table as Arrow's, up to twice as fast; or None, wherever pandas may have been more lenient."""
    import pandas as pd
    import pyarrow as pa

    if dialect.data_start > bool(dialect.names):  # it can miscount the rows above a table
        return None
    if tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1):  # these are slower, and round the last digit wrongly
        return None
    truths = {index: "str" for index, cell in enumerate(dialect.first) if cell.casefold() in ("true", "false")}
    try:
        with warnings.catch_warnings(action="error"):  # such as of mixed types
            frame = pd.read_csv(
                path,
                sep=dialect.separator,
                decimal=dialect.decimal,
                header=None,
                skiprows=dialect.data_start,
                skip_blank_lines=False,
                dtype=truths or None,
                na_values=cells.MISSING_MARKS,
                keep_default_na=False,
                compression=None,
            )
    except (ValueError, OverflowError, Warning):
        return None
    empty_rows = max(0, ending[len(ending.rstrip(b"\r\n")) :].count(b"\n") - 1)
    frame = frame.iloc[: len(frame) - empty_rows]
    may_be_padded = frame.iloc[:, -1].hasnans
    if may_be_padded or frame.shape[1] != dialect.width or {*map(str, frame.dtypes)} - {"float64", "int64", "str"}:
        return None
    return pa.table({str(index): each if each.dtype == "str" else each.to_numpy() for index, each in frame.items()})


def _evened(source: str, content: Content, dialect: Dialect) -> bytes:
    """The file with as many fields in each row, where only empty ones are lacking or to spare."""
    text, width = io.StringIO(), dialect.width
    writer = csv.writer(text, delimiter=dialect.separator)
    writer.writerows([[""] * width] * dialect.data_start)
    for index, row in itertools.islice(enumerate(split_rows(content, dialect.separator)), dialect.data_start, None):
        if len(row) != width and extent(row) and not dialect.filled_width <= extent(row) <= width:
            raise InputError(
                f"{source}, row {index + 1}: '{cells.tidy(dialect.separator.join(row))[:60]}' has "
                f"{counted(len(row), 'field')}, where other rows have {width}. Correct or remove it; "
                "a value that holds the separator needs quotes, and dataset.skip_rows skips rows at the top."
            )
        writer.writerow([*row, *[""] * width][:width])
    writer.writerow([""] * width)  # Arrow refuses a file without rows
    return text.getvalue().encode()
