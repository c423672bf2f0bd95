"""Numbers as text that does not mislead."""

import math
from typing import Any

from perceptron_lab.keys import as_text
from perceptron_lab.text import printable


def shown(value: Any) -> str:
    """A key's value, in few digits."""
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() and abs(value) < 1e9 else f"{value:.4g}"
    return printable(as_text(value))


def epochs_text(epochs: float, cap: int) -> str:
    return f">{cap:,}" if math.isinf(epochs) else "" if math.isnan(epochs) else f"{epochs:,.0f}"


def percent(share: float) -> str:
    """Never 100% or 0% by rounding."""
    return ">99%" if 0.995 <= share < 1 else "<1%" if 0 < share <= 0.005 else f"{share:.0%}"


def measure_text(measure: str, value: float, cap: int) -> str:
    if measure == "epochs":
        return epochs_text(value, cap)
    if measure.endswith("error"):
        return "<0.01%" if 0 < value < 1e-4 else f"{value:.2%}"
    return f"{value:.4g}"


def measure_name(measure: str) -> str:
    """Of a column of the results, such as `held-out error` for test_error."""
    return measure.replace("train_", "training ").replace("test_", "held-out ").replace("_", " ")


def span(low: str, high: str) -> str:
    return low if low == high else f"{low} to {high}"
