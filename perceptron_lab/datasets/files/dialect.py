"""Works out from its first rows how a delimited file is laid out. Where they leave doubt, it asks."""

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
COMPARED_CELLS = 1000
FEWEST_COMPARED_ROWS = 5
ROWS_PER_CATEGORY = 4  # words that repeat this often, on average, are categories
SHOWN_ROW_LENGTH = 60  # in a message
DECIMAL_MARKS = {"point": ".", "comma": ","}

DECIMAL_COMMA = re.compile(r"[+-]?\d*,\d+(e[+-]?\d+)?", re.IGNORECASE)
THOUSANDS_COMMA = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
THOUSANDS_POINT = re.compile(r"[+-]?[1-9]\d{0,2}\.\d{3}")
SPACED_NUMBERS = re.compile(r"[-+.,e\d]+( +[-+.,e\d]+)+", re.IGNORECASE)
THOUSANDS_SPACE = re.compile(r"[+-]?[1-9]\d{0,2}( \d{3})+([.,]\d+)?")

type Row = list[str]


@dataclass(frozen=True)
class Dialect:
    """How a delimited file is laid out."""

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
    """The rows of a file, one at a time. If the separator is a space, any run of white space is one."""
    lines: Iterator[str] = io.TextIOWrapper(io.BytesIO(content), encoding="utf-8", newline="")
    if separator == " ":
        lines = (" ".join(line.split()) for line in lines)
    quoting: Any = csv.QUOTE_MINIMAL if quotes else csv.QUOTE_NONE
    return csv.reader(lines, delimiter=separator, quoting=quoting, skipinitialspace=True, strict=strict)


def extent(row: Row) -> int:
    """The number of fields, without the empty ones at the end."""
    count = len(row)
    while count and not row[count - 1].strip():
        count -= 1
    return count


def find_dialect(source: str, content: bytes, layout: FileLayout) -> Dialect:
    """The dialect that `layout` gives, with what it leaves open worked out from the content."""
    quotes = layout.quotes is not False
    separator, sample = _find_separator(content, layout, quotes)
    if not sample:
        raise InputError(f"{source} has no rows of data.")
    rows = list(sample.values())
    width, filled_width = _find_widths(rows)
    title_rows = _count_titles(rows, width, filled_width) if layout.skip_rows is None else 0
    start = list(sample)[title_rows]
    first, *body = rows[title_rows:]
    questions = []

    votes = _header_votes(first, body) if layout.header is None else [layout.header]
    has_header = 2 * sum(votes) >= len(votes)
    if len(set(votes)) != 1:  # they disagree, or there are none
        shown = separator.join(first)[:SHOWN_ROW_LENGTH]
        doubt = f"Row {start + 1} of {source}, '{shown}', could be a header or data"
        questions.append(Question(doubt, {"header": has_header}, {"header": not has_header}))

    if has_header:
        if len(first) == width - 1 and _are_numbered(body):  # R gives its row numbers no name
            first = ["", *first]
        names = _column_names(f"{source}, row {start + 1}", first, width, filled_width)
        data_rows = body
        data_start = start + 1
    else:
        names = None
        data_rows = [first, *body]
        data_start = start

    if layout.decimal:
        decimal = DECIMAL_MARKS.get(layout.decimal, layout.decimal)
    else:
        fields = list(_stripped_fields(data_rows[: _rows_to_compare(first)]))
        decimal = _find_decimal_mark(fields)
        if separator == ";":
            questions += _questions_about_points(fields)
    return Dialect(separator, quotes, decimal, width, filled_width, names, title_rows, data_start, tuple(questions))


def _find_separator(content: bytes, layout: FileLayout, quotes: bool) -> tuple[str, dict[int, Row]]:
    """The first separator that splits most rows, or else the last; and the sample of rows that it gives."""
    candidates = list(SEPARATORS.values())  # commas come after semicolons, which go with decimal commas
    if layout.separator:
        candidates = [SEPARATORS.get(layout.separator, layout.separator)]
    for separator in candidates:
        sample = _sample_rows(content, separator, quotes, layout.skip_rows)
        rows = list(sample.values())
        splits_most_rows = 2 * sum(len(row) > 1 for row in rows) > len(rows)
        if splits_most_rows and not _leaves_numbers_joined(rows, separator):
            break
    return separator, sample


def _sample_rows(content: bytes, separator: str, quotes: bool, skip_rows: int | None) -> dict[int, Row]:
    """The first filled rows, by their index in the file."""
    numbered = enumerate(split_rows(content, separator, quotes))
    unskipped = itertools.islice(numbered, skip_rows, None)
    filled = ((index, row) for index, row in unskipped if extent(row))
    return dict(itertools.islice(filled, SAMPLE_ROWS))


def _later_half(rows: Sequence[Row]) -> Sequence[Row]:
    """The rows that are surely data, and neither titles nor a header."""
    return rows[len(rows) // 2 :]


def _stripped_fields(rows: Sequence[Row]) -> Iterator[str]:
    return map(str.strip, itertools.chain.from_iterable(rows))


def _leaves_numbers_joined(rows: Sequence[Row], separator: str) -> bool:
    """Whether spaces are the true separator, as they are in `0.5 0.25<tab>1` and in `0,5 0,25 1`."""
    if separator not in ("\t", ","):
        return False
    widths_by_spaces = {len(separator.join(row).split()) for row in _later_half(rows)}
    if len(widths_by_spaces) > 1:
        return False
    joined = [field for field in _stripped_fields(rows) if SPACED_NUMBERS.fullmatch(field)]
    return 2 * len(joined) > len(rows) and not all(map(THOUSANDS_SPACE.fullmatch, joined))


def _find_widths(rows: Sequence[Row]) -> tuple[int, int]:
    """The usual number of fields in a row of data, and that number without trailing separators."""
    data_rows = _later_half(rows)
    counts = Counter(map(len, data_rows))
    width = max(counts, key=lambda width: (counts[width], width))
    widest_extent = max(map(extent, data_rows))
    return width, min(width, widest_extent)


def _count_titles(rows: Sequence[Row], width: int, filled_width: int) -> int:
    """The number of title rows: those above the first of full width, unless they could be damaged data."""

    def is_full(row: Row) -> bool:
        if filled_width <= extent(row) <= width:
            return True
        return len(row) == width and any(map(cells.looks_numeric, row[1:]))

    start = next((index for index, row in enumerate(rows) if is_full(row)), 0)
    header_follows = set(_header_votes(rows[start], rows[start + 1 :])) == {True}
    if header_follows:
        return start
    for index, row in enumerate(rows[:start]):
        if not _is_remark(row):
            return index
    return start


def _is_remark(row: Row) -> bool:
    """Whether a row is a comment, or one field of text."""
    first_word = row[0].partition(" ")[0]
    if first_word == "#":
        return True
    return extent(row) == 1 and not cells.looks_numeric(row[0])


def _header_votes(first: Row, body: Sequence[Row]) -> list[bool]:
    """For each column that can tell, whether its first cell is unlike the others."""
    if not body:
        return [not any(map(cells.looks_numeric, first))]
    votes = _votes_on_numbering(first)
    if votes:
        return votes

    body = body[: _rows_to_compare(first)]
    votes_of_words = []
    for index, cell in enumerate(first):
        below = [row[index] for row in body if index < len(row) and not cells.is_missing(row[index])]
        if not below or cells.is_missing(cell):
            continue
        numbers_below = sum(map(cells.looks_numeric, below))
        if 2 * numbers_below >= len(below):
            votes.append(not cells.looks_numeric(cell))
        elif cells.looks_numeric(cell) and not numbers_below:
            votes.append(True)
        else:
            votes_of_words += _votes_on_word(cell, below)
    if all(votes_of_words):
        return votes + votes_of_words
    return [*votes, False]  # a rare word proves less than a repeated one


def _votes_on_numbering(first: Row) -> list[bool]:
    """The votes on a first row that only numbers the columns, or none for any other row."""
    if len(first) <= 2:
        return []
    if first == ["", *_numbering(0, len(first) - 1)]:  # as pandas names unnamed columns
        return [True]
    counts_from_zero = first == _numbering(0, len(first))
    counts_from_one = len(first) > 3 and first == _numbering(1, len(first))  # 1, 2, 3 is too likely as data
    if counts_from_zero or counts_from_one:
        return [True, False]
    return []


def _votes_on_word(word: str, below: Sequence[str]) -> list[bool]:
    """A vote against a header if its word comes again below, and for one if only other words repeat."""
    words = set(map(cells.likeness, below))
    if cells.likeness(word) in words:
        return [False]
    if len(words) <= len(below) / ROWS_PER_CATEGORY:
        return [True]
    return []


def _rows_to_compare(first: Row) -> int:
    """How many rows to compare with the first: fewer in a wide file, where more columns have a say."""
    return max(FEWEST_COMPARED_ROWS, COMPARED_CELLS // len(first))


def _numbering(start: int, count: int) -> list[str]:
    return [str(number) for number in range(start, start + count)]


def _are_numbered(rows: Sequence[Row]) -> bool:
    """Whether the rows' first fields count them, from 0 or 1."""
    first_fields = [row[0] for row in rows]
    return first_fields in (_numbering(0, len(rows)), _numbering(1, len(rows)))


def _column_names(place: str, header: Row, width: int, filled_width: int) -> Row:
    """A name from the header for each column, empty where it has none."""
    if extent(header) > width or len(header) < filled_width:
        raise InputError(
            f"{place}: the header has {extent(header)} names, but the rows have "
            f"{width} fields. Give each column one name, or set dataset.separator or dataset.skip_rows."
        )
    names = [cells.tidy(name) for name in header[:width]]
    return names + [""] * (width - len(names))


def _numbers_with_a_point(fields: Sequence[str]) -> list[str]:
    return [field for field in fields if "." in field and cells.NUMBER.fullmatch(field)]


def _find_decimal_mark(fields: Sequence[str]) -> str:
    """A comma if more numbers have one that cannot mark thousands than have a point; or else a point."""
    with_a_comma = [field for field in fields if DECIMAL_COMMA.fullmatch(field)]
    with_a_decimal_comma = [field for field in with_a_comma if not THOUSANDS_COMMA.fullmatch(field)]
    return "," if len(with_a_decimal_comma) > len(_numbers_with_a_point(fields)) else "."


def _questions_about_points(fields: Sequence[str]) -> list[Question]:
    """A question if every point could mark thousands, as it does where semicolons separate."""
    numbers = _numbers_with_a_point(fields)
    if not numbers or not all(map(THOUSANDS_POINT.fullmatch, numbers)):
        return []
    doubt = f"The point in '{numbers[0]}' could mark decimals, or thousands, which must be saved without one"
    return [Question(doubt, {"decimal": "point"})]
