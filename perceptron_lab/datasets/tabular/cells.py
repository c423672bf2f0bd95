"""What one cell of a table means: a number, a word, or nothing."""

import math
import numbers
import re
import unicodedata
from typing import Any

MISSING_MARKS = ("", "?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "-nan", "NULL", "null")

NUMBER = re.compile(r"(?i)[+-]?(([0-9]+\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]+)?|inf|infinity)")
# Meant as a number, but not safely read as one: 1,234.5  (3.0)  3.0-  $5  12%
DRESSED_NUMBER = re.compile(r"(?i)[-+($€£ ]*\d[\d.,' ]*(e[+-]?\d+)?[-)%$€£ ]*")


def tidy(cell: Any) -> str:
    """A cell's text, without differences of spacing or of Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", str(cell)).replace("\N{MINUS SIGN}", "-").split())


def is_missing(cell: Any) -> bool:
    return tidy(cell) in MISSING_MARKS


def to_number(cell: Any, decimal: str = ".") -> float:
    """The cell's value, or NaN if it is not plainly a number."""
    if isinstance(cell, numbers.Real):
        return float(cell)
    text = tidy(cell)
    if decimal == ",":
        text = "" if "." in text else text.replace(",", ".")  # a point would be a thousands mark
    return float(text) if NUMBER.fullmatch(text) else math.nan


def looks_numeric(cell: Any) -> bool:
    text = tidy(cell)
    return bool(NUMBER.fullmatch(text) or DRESSED_NUMBER.fullmatch(text))


def identity(cell: Any) -> str:
    """The same for cells that surely mean the same: `yes` and `yes `; `3`, `3.0` and the number 3."""
    number = to_number(tidy(cell))
    return tidy(cell) if math.isnan(number) else repr(number + 0.0)


def likeness(cell: Any) -> str:
    """The same for cells that may mean the same: `Yes`, `yes` and `yes.`."""
    return identity(cell).casefold().rstrip(".") or "."


def sort_key(cell: Any) -> tuple[float, str, str]:
    """Numbers by size, then words by alphabet."""
    number = to_number(cell)
    return math.inf if math.isnan(number) else number, likeness(cell), identity(cell)
