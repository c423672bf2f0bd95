"""What one cell of a table means: a number, a word, or nothing."""

import math
import numbers
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

FEW_VALUES = 10  # as many as a person takes in at a glance
SHOWN_CHARACTERS = 30  # of a cell or a name, in a message
MISSING_MARKS = ("", "?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "-nan", "NULL", "null")

NUMBER = re.compile(r"(?i)[+-]?(([0-9]+\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]+)?|inf|infinity)")
# Meant as a number, but not safely read as one: 1,234.5  (3.0)  3.0-  $5  12%
FORMATTED_NUMBER = re.compile(r"(?i)[-+($€£ ]*\d[\d.,' ]*(e[+-]?\d+)?[-)%$€£ ]*")


def tidy(cell: Any) -> str:
    """A cell's text, without differences of spacing or of Unicode form."""
    text = unicodedata.normalize("NFKC", str(cell))
    text = text.replace("\N{MINUS SIGN}", "-")
    return " ".join(text.split())


def is_missing(cell: Any) -> bool:
    return tidy(cell) in MISSING_MARKS


def to_number(cell: Any, decimal: str = ".") -> float:
    """The cell's value, or NaN if it is not plainly a number."""
    if isinstance(cell, numbers.Real):
        return float(cell)
    text = tidy(cell)
    if decimal == ",":
        if "." in text:  # a thousands mark
            return math.nan
        text = text.replace(",", ".")
    return float(text) if NUMBER.fullmatch(text) else math.nan


def looks_numeric(cell: Any) -> bool:
    """Whether the cell is meant as a number, even if it cannot be read as one."""
    text = tidy(cell)
    return bool(NUMBER.fullmatch(text) or FORMATTED_NUMBER.fullmatch(text))


def identity(cell: Any) -> str:
    """A text that is the same for cells that surely mean the same: `yes` and `yes `; `3`, `3.0` and the number 3."""
    text = tidy(cell)
    number = to_number(text)
    if math.isnan(number):
        return text
    return repr(number + 0.0)  # adding 0 turns -0 into 0


def likeness(cell: Any) -> str:
    """A text that is the same for cells that may mean the same: `Yes`, `yes` and `yes.`."""
    return identity(cell).casefold().rstrip(".") or "."


def sort_key(cell: Any) -> tuple[float, str, str]:
    """A key that sorts numbers by size, and after them words by alphabet."""
    number = to_number(cell)
    size = math.inf if math.isnan(number) else number
    return size, likeness(cell), identity(cell)


def positions_in(known: Sequence[Any], values: Iterable[Any]) -> list[int]:
    """Each value's index into `known`, or -1. Another spelling will do where none is the same."""
    by_identity = {identity(value): index for index, value in enumerate(known)}
    by_likeness = {likeness(value): index for index, value in enumerate(known)}
    positions = []
    for value in values:
        position = by_identity.get(identity(value))
        if position is None:
            position = by_likeness.get(likeness(value), -1)
        positions.append(position)
    return positions


def listed(values: Sequence[Any], most: int = FEW_VALUES) -> str:
    """The first few values, as a message shows them."""
    shown = [tidy(value)[:SHOWN_CHARACTERS] for value in values[:most]]
    if len(values) > most:
        shown.append("...")
    return ", ".join(shown)
