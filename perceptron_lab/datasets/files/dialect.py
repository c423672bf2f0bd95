"""Work out from its first rows how a delimited file is laid out. Where they leave doubt, ask."""

import csv
import io
import itertools
import mmap
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from perceptron_lab.datasets import cells
from perceptron_lab.datasets.options import SEPARATORS, Reading
from perceptron_lab.errors import InputError

SAMPLE_ROWS = 100
DECIMAL_COMMA = re.compile(r"[+-]?\d*,\d+(e[+-]?\d+)?", re.IGNORECASE)
THOUSANDS_COMMA = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
THOUSANDS_POINT = re.compile(r"[+-]?[1-9]\d{0,2}\.\d{3}")

Row = list[str]
Content = bytes | mmap.mmap


@dataclass(frozen=True)
class Dialect:
    separator: str
    decimal: str
    width: int
    filled_width: int  # without trailing separators
    names: Row | None
    first: Row  # of the data; it hints at each column's type
    title_rows: int  # filled rows above the table
    data_start: int  # rows of any kind above the data


def split_rows(content: Content, separator: str) -> Iterator[Row]:
    import pyarrow as pa

    lines: Iterator[str] = io.TextIOWrapper(pa.BufferReader(content), encoding="utf-8", newline="")
    if separator == " ":
        lines = (" ".join(line.split()) for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def extent(row: Row) -> int:
    """The number of fields, without the empty ones at the end."""
    return next((index + 1 for index in reversed(range(len(row))) if row[index].strip()), 0)


def find_dialect(source: str, content: Content, reading: Reading) -> Dialect:
    def sample(separator: str) -> dict[int, Row]:
        """The first filled rows, by their index in the file."""
        rows = itertools.islice(enumerate(split_rows(content, separator)), reading.skip_rows, None)
        return dict(itertools.islice(((index, row) for index, row in rows if extent(row)), SAMPLE_ROWS))

    # The first that splits most rows; commas come after semicolons, which go with decimal commas.
    for separator in [reading.separator] if reading.separator else SEPARATORS.values():
        filled = sample(separator)
        if 2 * sum(len(row) > 1 for row in filled.values()) > len(filled):
            break
    if not filled:
        raise InputError(f"{source} has no rows of data.")
    rows = list(filled.values())
    later = rows[len(rows) // 2 :]
    widths = Counter(map(len, later))
    width = max(widths, key=lambda width: (widths[width], width))
    filled_width = max(map(extent, later))
    titles = 0 if reading.skip_rows is not None else _count_titles(rows, width, filled_width)
    first, *body = rows[titles:]
    has_header = _is_header(first, body) if reading.header is None else reading.header
    start = list(filled)[titles]
    if has_header is None:
        raise InputError(
            f"{source}, row {start + 1}: cannot tell whether '{separator.join(first)[:60]}' is a header "
            "or data. Set dataset.header=true or dataset.header=false."
        )
    if has_header and len(first) == width - 1 and _are_numbered(body):  # R gives its row numbers no name
        first = ["", *first]
    if has_header and (extent(first) > width or len(first) < min(width, filled_width)):
        raise InputError(
            f"{source}, row {start + 1}: the header has {extent(first)} names, but the rows have "
            f"{width} fields. Give each column one name, or set dataset.separator or dataset.skip_rows."
        )
    names = [*map(cells.tidy, first), *[""] * width][:width] if has_header else None
    data = body if has_header else [first, *body]
    decimal = reading.decimal or _decimal_mark(source, separator, data)
    filled_width, first = min(width, filled_width), data[0] if data else []
    return Dialect(separator, decimal, width, filled_width, names, first, titles, start + has_header)


def _count_titles(rows: Sequence[Row], width: int, filled_width: int) -> int:
    """Rows above the first of full width are titles, unless they could be damaged data."""
    full = (index for index, row in enumerate(rows) if min(filled_width, width) <= extent(row) <= width)
    start = next(full, 0)
    header_follows = _is_header(rows[start], rows[start + 1 :])
    for index, row in enumerate(rows[:start]):
        is_remark = row[0].partition(" ")[0] == "#" or (extent(row) == 1 and not cells.looks_numeric(row[0]))
        if not (header_follows or is_remark):
            return index
    return start


def _is_header(first: Row, body: Sequence[Row]) -> bool | None:
    """Each column says whether its first cell is like the others. None if they disagree, or none can say."""
    if not body:
        return not any(map(cells.looks_numeric, first))
    numbered = [str(index) for index in range(len(first))]
    if len(first) > 2 and first in (numbered, ["", *numbered[:-1]]):  # as pandas names unnamed columns
        return None if first[0] else True
    by_numbers, by_words = set(), set()
    for index, cell in enumerate(first):
        below = [
            row[index]
            for row in body[: _rows_to_compare(first)]
            if index < len(row) and not cells.is_missing(row[index])
        ]
        if not below or cells.is_missing(cell):
            continue
        if 2 * sum(map(cells.looks_numeric, below)) >= len(below):
            by_numbers.add(not cells.looks_numeric(cell))
        elif cells.identity(cell) in (words := set(map(cells.identity, below))):
            by_words.add(False)
        elif len(words) <= len(below) / 4:
            by_words.add(True)
    if by_words == {True, False}:  # a rare word proves less than a repeated one
        by_words = {False}
    votes = by_numbers | by_words
    return votes.pop() if len(votes) == 1 else None


def _rows_to_compare(first: Row) -> int:
    """Fewer in a wide file, where more columns have a say."""
    return max(5, 1000 // len(first))


def _are_numbered(rows: Sequence[Row]) -> bool:
    firsts = [row[0] for row in rows]
    return any(firsts == [str(start + place) for place in range(len(rows))] for start in (0, 1))


def _decimal_mark(source: str, separator: str, rows: Sequence[Row]) -> str:
    """A comma if more numbers have one that cannot mark thousands than have a point."""
    fields = [field.strip() for row in rows[: _rows_to_compare(rows[0])] for field in row] if rows else []
    commas = sum(bool(DECIMAL_COMMA.fullmatch(field)) and not THOUSANDS_COMMA.fullmatch(field) for field in fields)
    points = [field for field in fields if "." in field and cells.NUMBER.fullmatch(field)]
    # Semicolons come from the countries where a point marks thousands.
    if separator == ";" and points and all(map(THOUSANDS_POINT.fullmatch, points)):
        raise InputError(
            f"{source}: the point in '{points[0]}' could mark decimals or thousands. For decimals, set "
            "dataset.decimal=point. For thousands, save the file without such marks."
        )
    return "," if commas > len(points) else "."
