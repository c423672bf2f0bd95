"""Work out from its first rows how a delimited file is laid out. Where they leave doubt, ask."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from perceptron_lab.datasets.options import FileLayout
from perceptron_lab.datasets.tabular import cells
from perceptron_lab.datasets.tabular.table import Question
from perceptron_lab.errors import InputError
from perceptron_lab.keys import SEPARATORS

SAMPLE_ROWS = 100
DECIMAL_COMMA = re.compile(r"[+-]?\d*,\d+(e[+-]?\d+)?", re.IGNORECASE)
THOUSANDS_COMMA = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
THOUSANDS_POINT = re.compile(r"[+-]?[1-9]\d{0,2}\.\d{3}")
SPACED_NUMBERS = re.compile(r"[-+.,e\d]+( +[-+.,e\d]+)+", re.IGNORECASE)
THOUSANDS_SPACE = re.compile(r"[+-]?[1-9]\d{0,2}( \d{3})+([.,]\d+)?")

type Row = list[str]


@dataclass(frozen=True)
class Dialect:
    separator: str
    quotes: bool  # whether double quotes enclose values, or else are plain text
    decimal: str
    width: int
    filled_width: int  # without trailing separators
    names: Row | None
    title_rows: int  # filled rows above the table
    data_start: int  # rows of any kind above the data
    questions: tuple[Question, ...]


def split_rows(content: bytes, separator: str, quotes: bool, strict: bool = False) -> Iterator[Row]:
    lines: Iterator[str] = io.TextIOWrapper(io.BytesIO(content), encoding="utf-8", newline="")
    if separator == " ":
        lines = (" ".join(line.split()) for line in lines)
    quoting: Any = csv.QUOTE_MINIMAL if quotes else csv.QUOTE_NONE
    return csv.reader(lines, delimiter=separator, quoting=quoting, skipinitialspace=True, strict=strict)


def extent(row: Row) -> int:
    """The number of fields, without the empty ones at the end."""
    return next((index + 1 for index in reversed(range(len(row))) if row[index].strip()), 0)


def find_dialect(source: str, content: bytes, layout: FileLayout) -> Dialect:
    quotes = layout.quotes is not False

    def sample(separator: str) -> dict[int, Row]:
        """The first filled rows, by their index in the file."""
        rows = itertools.islice(enumerate(split_rows(content, separator, quotes)), layout.skip_rows, None)
        return dict(itertools.islice(((index, row) for index, row in rows if extent(row)), SAMPLE_ROWS))

    # The first that splits most rows; commas come after semicolons, which go with decimal commas.
    for separator in (
        SEPARATORS.values() if not layout.separator else [SEPARATORS.get(layout.separator, layout.separator)]
    ):
        rows = list((filled := sample(separator)).values())
        if 2 * sum(len(row) > 1 for row in rows) > len(rows) and not _leaves_numbers_joined(rows, separator):
            break
    if not filled:
        raise InputError(f"{source} has no rows of data.")
    later = rows[len(rows) // 2 :]
    widths = Counter(map(len, later))
    width = max(widths, key=lambda width: (widths[width], width))
    filled_width = min(width, max(map(extent, later)))
    titles = 0 if layout.skip_rows is not None else _count_titles(rows, width, filled_width)
    (first, *body), start, questions = rows[titles:], list(filled)[titles], []

    votes = _header_votes(first, body) if layout.header is None else [layout.header]
    has_header = 2 * sum(votes) >= len(votes)
    if len(set(votes)) != 1:
        doubt = f"Row {start + 1} of {source}, '{separator.join(first)[:60]}', could be a header or data"
        questions.append(Question(doubt, {"header": has_header}, {"header": not has_header}))
    if has_header and len(first) == width - 1 and _are_numbered(body):  # R gives its row numbers no name
        first = ["", *first]
    if has_header and (extent(first) > width or len(first) < filled_width):
        raise InputError(
            f"{source}, row {start + 1}: the header has {extent(first)} names, but the rows have "
            f"{width} fields. Give each column one name, or set dataset.separator or dataset.skip_rows."
        )
    names = [*map(cells.tidy, first), *[""] * width][:width] if has_header else None

    fields = [field.strip() for row in rows[titles + has_header :][: _rows_to_compare(first)] for field in row]
    decimal = {"point": ".", "comma": ","}.get(str(layout.decimal), layout.decimal) or _decimal_mark(fields)
    points = [field for field in fields if "." in field and cells.NUMBER.fullmatch(field)]
    if not layout.decimal and separator == ";" and points and all(map(THOUSANDS_POINT.fullmatch, points)):
        doubt = f"The point in '{points[0]}' could mark decimals, or thousands, which must be saved without one"
        questions.append(Question(doubt, {"decimal": "point"}))
    data_start = start + has_header
    return Dialect(separator, quotes, decimal, width, filled_width, names, titles, data_start, tuple(questions))


def _leaves_numbers_joined(rows: Sequence[Row], separator: str) -> bool:
    """As a tab does in `0.5 0.25<tab>1`, and a decimal comma in `0,5 0,25 1`. Spaces are then the separator."""
    if separator not in "\t," or len({len(separator.join(row).split()) for row in rows[len(rows) // 2 :]}) > 1:
        return False
    joined = [field for row in rows for field in map(str.strip, row) if SPACED_NUMBERS.fullmatch(field)]
    return 2 * len(joined) > len(rows) and not all(map(THOUSANDS_SPACE.fullmatch, joined))


def _count_titles(rows: Sequence[Row], width: int, filled_width: int) -> int:
    """Rows above the first of full width are titles, unless they could be damaged data."""

    def is_full(row: Row) -> bool:
        return filled_width <= extent(row) <= width or (len(row) == width and any(map(cells.looks_numeric, row[1:])))

    start = next((index for index, row in enumerate(rows) if is_full(row)), 0)
    header_follows = set(_header_votes(rows[start], rows[start + 1 :])) == {True}
    for index, row in enumerate(rows[:start]):
        is_remark = row[0].partition(" ")[0] == "#" or (extent(row) == 1 and not cells.looks_numeric(row[0]))
        if not (is_remark or header_follows):
            return index
    return start


def _header_votes(first: Row, body: Sequence[Row]) -> list[bool]:
    """For each column that can tell, whether its first cell is unlike the others."""
    if not body:
        return [not any(map(cells.looks_numeric, first))]
    numbered = [str(index) for index in range(len(first) + 1)]
    if len(first) > 2 and first == ["", *numbered[:-2]]:  # as pandas names unnamed columns
        return [True]
    if len(first) > 2 and (first == numbered[:-1] or (len(first) > 3 and first == numbered[1:])):
        return [True, False]
    by_numbers, by_words, body = [], [], body[: _rows_to_compare(first)]
    for index, cell in enumerate(first):
        below = [row[index] for row in body if index < len(row) and not cells.is_missing(row[index])]
        if not below or cells.is_missing(cell):
            continue
        if 2 * (numbers := sum(map(cells.looks_numeric, below))) >= len(below):
            by_numbers.append(not cells.looks_numeric(cell))
        elif cells.looks_numeric(cell) and not numbers:
            by_numbers.append(True)
        elif cells.likeness(cell) in (words := set(map(cells.likeness, below))):
            by_words.append(False)
        elif len(words) <= len(below) / 4:
            by_words.append(True)
    return by_numbers + (by_words if all(by_words) else [False])  # a rare word proves less than a repeated one


def _rows_to_compare(first: Row) -> int:
    """Fewer in a wide file, where more columns have a say."""
    return max(5, 1000 // len(first))


def _are_numbered(rows: Sequence[Row]) -> bool:
    firsts = [row[0] for row in rows]
    return any(firsts == [str(start + place) for place in range(len(rows))] for start in (0, 1))


def _decimal_mark(fields: Sequence[str]) -> str:
    """A comma if more numbers have one that cannot mark thousands than have a point."""
    commas = sum(bool(DECIMAL_COMMA.fullmatch(field)) and not THOUSANDS_COMMA.fullmatch(field) for field in fields)
    return "," if commas > sum("." in field and bool(cells.NUMBER.fullmatch(field)) for field in fields) else "."
