"""The rows and cells of the page's sortable tables."""

import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from perceptron_lab.engine.measures import CONVERGED, DIVERGED, EPOCHS, Measure
from perceptron_lab.report.charts.measures import Setting, estimate_text, is_spoilt

SORTS_LAST = 1e308


class Cell(NamedTuple):
    text: str
    value: float | None = None  # to sort by; without one, the cell is sorted by its text


class TableRow(NamedTuple):
    """A row of a sortable table, which begins with a button."""

    opens: str  # the address of the view that the button opens
    button: str
    cells: dict[str, Cell]  # by heading


def numeric_cell(text: str, value: float) -> Cell:
    """A cell that is sorted by a number, or last if that is not finite."""
    return Cell(text, float(value) if math.isfinite(value) else SORTS_LAST)


def cell_texts(cells: Mapping[str, Cell]) -> dict[str, str]:
    """The texts of the cells that are not empty, for a plain table of one row."""
    return {heading: cell.text for heading, cell in cells.items() if cell.text}


def setting_cells(setting: Setting, measures: Iterable[Measure], can_converge: bool) -> dict[str, Cell]:
    """A cell for each measure of a setting, which comes from `with_intervals`."""
    return {measure.title: _measure_cell(setting, measure, can_converge) for measure in measures}


def _measure_cell(setting: Setting, measure: Measure, can_converge: bool) -> Cell:
    if is_spoilt(measure, setting):
        return Cell("runs diverged", SORTS_LAST)
    value = setting[measure.column]
    if measure in (EPOCHS, CONVERGED) and not can_converge:
        return numeric_cell("", value)
    if measure is DIVERGED and value == 0:
        return numeric_cell("0%", value)
    return numeric_cell(estimate_text(measure, setting), value)
