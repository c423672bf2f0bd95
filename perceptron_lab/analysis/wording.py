"""Numbers as text that does not mislead."""

import math
from typing import Any

from perceptron_lab.engine.measures import Kind, Measure
from perceptron_lab.keys import as_text
from perceptron_lab.text import printable

LONGEST_WHOLE_NUMBER = 1e9  # from here on, a value is written with an exponent
LEAST_SHOWN_ERROR = 1e-4


def shown(value: Any) -> str:
    """Return a key's value in few digits."""
    if not isinstance(value, float):
        return printable(as_text(value))
    if value.is_integer() and abs(value) < LONGEST_WHOLE_NUMBER:
        return str(int(value))
    return f"{value:.4g}"


def epochs_text(epochs: float, cap: int) -> str:
    """Return a number of epochs, or such as `>1,000` for runs that had not converged by the cap."""
    if math.isinf(epochs):
        return f">{cap:,}"
    if math.isnan(epochs):
        return ""
    return f"{epochs:,.0f}"


def percent(share: float) -> str:
    """Return a share as a whole percentage, which is never 100% or 0% by rounding."""
    if 0.995 <= share < 1:
        return ">99%"
    if 0 < share <= 0.005:
        return "<1%"
    return f"{share:.0%}"


def measure_text(measure: Measure, value: float, cap: int) -> str:
    """Return a measure's value as its kind is written. `cap` is the most epochs that a run may take."""
    match measure.kind:
        case Kind.EPOCHS:
            return epochs_text(value, cap)
        case Kind.SHARE:
            return percent(value)
        case Kind.ERROR:
            return "<0.01%" if 0 < value < LEAST_SHOWN_ERROR else f"{value:.2%}"
        case _:
            return f"{value:.4g}"


def span(low: str, high: str) -> str:
    """Return such as `1 to 3`, or one end if both read the same."""
    return low if low == high else f"{low} to {high}"
