"""The cells of sortable tables: a text, and a number to sort by."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from perceptron_lab.report.charts.measures import CONVERGED, DIVERGED, EPOCHS, Measure

type Cell = tuple[str, float | None]


def numeric(text: str, value: float) -> Cell:
    """What has no value sorts last."""
    return text, float(value) if math.isfinite(value) else 1e308


def setting_cells(row: Mapping[str, Any], measures: Iterable[Measure], stops: bool) -> dict[str, Cell]:
    """Of a row of the summary that has its intervals."""
    cells = {}
    for measure in measures:
        text = "0%" if measure is DIVERGED and not row["share_diverged"] else measure.with_interval(row)
        if measure.is_mean and row["share_diverged"]:  # such weights have no error worth the name
            cells[measure.title] = numeric("runs diverged", math.inf)
        else:
            cells[measure.title] = numeric(text * (stops or measure not in (EPOCHS, CONVERGED)), row[measure.column])
    return cells
