"""The parts of a Vega-Lite chart. Users' text goes only into data and titles, never into a field or an expression."""

import math
import sys
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from perceptron_lab.text import printable

type Json = dict[str, Any]

# Okabe and Ito's colours, which colour-blind readers can tell apart, on white and on black.
BLUE = "#1f83c4"
ORANGE = "#E69F00"
GREEN = "#009E73"
PURPLE = "#CC79A7"
SKY = "#56B4E9"
RED = "#D55E00"
OLIVE = "#a39b1c"
GREY = "#8a8a8a"
COLOURS = (BLUE, ORANGE, GREEN, PURPLE, SKY, RED, OLIVE, GREY)
INK = "currentColor"  # the page's text colour, and black in a file

SHAPES = ("circle", "square", "triangle-up", "diamond", "triangle-down", "cross", "triangle-left", "triangle-right")
CROSS = "M-1,-1L1,1M-1,1L1,-1"  # an x, as an SVG path

# Patterns of dashes: the lengths of ink and of gap, in turn.
SOLID = [1, 0]
DASHED = [4, 3]
THEORY_DASHES = ([6, 3], [2, 2], [8, 3, 2, 3])
DASH_LEGEND = {"legend": {"symbolStrokeColor": INK, "symbolSize": 600}}

MOST_PANELS = 12
MOST_POINTS = 200  # of a line
LARGEST_NUMBER = 1e300  # leaves room for an axis beyond it
CROWDED_LABELS = 36  # characters along an x axis, beyond which its labels are slanted
SLANT = -35  # degrees
WIDE_RATIO = 16  # values of a key that differ so many times over get a logarithmic axis

# Characters in a line of text as wide as one panel.
_TITLE_WIDTH = 52
_NOTE_WIDTH = 68
_PANEL_TITLE_WIDTH = 42

_PERCENT_LABELS = "format(datum.value, '~%')"
_NUMBER_LABELS = (
    "format(datum.value, abs(datum.value) >= 1e6 || (datum.value && abs(datum.value) < 1e-4) ? '~e' : ',~r')"
)
_LINEAR_TICKS = 6
_MOST_LOG_TICKS = 7
_LEAST_LOG_RATIO = 3  # values that are closer together are read more easily from a linear y axis

_TEXT = {"labelColor": INK, "titleColor": INK, "labelFontSize": 12, "titleFontSize": 12, "titleFontWeight": "normal"}
CONFIG = {
    "font": "Helvetica, Arial, Liberation Sans, DejaVu Sans, sans-serif",
    "view": {"continuousWidth": 360, "continuousHeight": 240, "stroke": None},
    "axis": _TEXT | {"gridColor": GREY, "gridOpacity": 0.18, "domainColor": GREY, "tickColor": GREY},
    "legend": _TEXT | {"orient": "bottom", "columns": 3, "labelLimit": 260, "symbolOpacity": 1},
    "title": {"color": INK, "subtitleColor": INK, "fontSize": 13, "anchor": "start", "frame": "group"},
    "text": {"color": INK, "fontSize": 12},
    "mark": {"aria": False},
    "concat": {"spacing": 24},
}


class Overlay(NamedTuple):
    """A line that theory predicts."""

    label: str
    x: Sequence[float]
    y: Sequence[float]


@dataclass(frozen=True)
class Chart:
    """Panels under one title, with a note on how to read them."""

    title: str
    panels: list[Json]
    note: str = ""
    shares_legend: bool = True
    params: list[Json] = field(default_factory=list)  # Vega-Lite's controls, such as a slider

    def bare_spec(self) -> Json:
        """The Vega-Lite spec for the page, which itself sets the title and the note, and chooses the columns."""
        resolution = "shared" if self.shares_legend else "independent"
        scales = {"color": resolution, "shape": resolution, "fill": resolution}
        return {"concat": self.panels, "params": self.params, "resolve": {"scale": scales}, "config": CONFIG}

    def spec(self) -> Json:
        """The whole Vega-Lite spec, for a file or a notebook."""
        columns = _columns_for(len(self.panels))
        title = {
            "text": _wrapped(self.title, _TITLE_WIDTH * columns),
            "subtitle": _wrapped(self.note, _NOTE_WIDTH * columns),
            "fontSize": 15,
            "offset": 14,
            "frame": "bounds",
        }
        return self.bare_spec() | {"title": title, "columns": columns, "padding": 12}


def _columns_for(panels: int) -> int:
    if panels <= 3:
        return panels
    if panels == 4:
        return 2
    return 3 if panels <= 9 else 4


def _wrapped(text: str, width: int) -> list[str]:
    return textwrap.wrap(printable(text), width) or [""]


def panel(title: str, layers: Iterable[Json | None], x: Json, y: Json) -> Json:
    """Layers on one pair of axes. They draw their rows' fields x and y, unless they name others."""
    drawn = [layer for layer in layers if layer]
    if not drawn:
        drawn = [{"data": {"values": []}, "mark": "point"}]
    return {"title": {"text": _wrapped(title, _PANEL_TITLE_WIDTH)}, "layer": drawn, "encoding": {"x": x, "y": y}}


def layer(rows: list[Json], mark: str, style: Json | None = None, **encoding: Json) -> Json | None:
    """Rows drawn with one kind of mark, or None if there are no rows.

    A row's `tip` is its tooltip, and its `opens` is the address of the view that a click on it opens.
    """
    if not rows:
        return None
    mark_spec = {"type": mark}
    if "opens" in rows[0]:
        mark_spec["cursor"] = "pointer"
    if "tip" in rows[0]:
        encoding["tooltip"] = {"field": "tip"}
    return {"data": {"values": rows}, "mark": mark_spec | (style or {}), "encoding": encoding}


def range_layer(rows: list[Json], mark: str, style: Json, colour: Json) -> Json | None:
    """A band or bars from each row's `low` to its `high`."""
    return layer(rows, mark, style, color=colour, y=quantity("low"), y2={"field": "high"})


def rectangle_layer(rows: list[Json], mark: str = "rect", style: Json | None = None, **encoding: Json) -> Json | None:
    """Rectangles from each row's corner (x, y) to its corner (x2, y2)."""
    return layer(rows, mark, style, **encoding, x2={"field": "x2"}, y2={"field": "y2"})


def text_layer(rows: list[Json], style: Json, **encoding: Json) -> Json | None:
    """Each row's `text`, written at its place."""
    return layer(rows, "text", style, text={"field": "text"}, **encoding)


def theory_layer(overlays: Sequence[Overlay]) -> Json | None:
    """Thin dashed lines, with a pattern of dashes for each label."""
    rows = []
    for curve, overlay in enumerate(overlays):
        rows += points(overlay.x, overlay.y, theory=overlay.label, curve=curve)
    labels = list(dict.fromkeys(overlay.label for overlay in overlays))
    dashes = category("theory", labels, THEORY_DASHES) | DASH_LEGEND
    style = {"color": INK, "strokeWidth": 1.2, "clip": True}
    return layer(rows, "line", style, strokeDash=dashes, detail={"field": "curve"})


def axis(name: str, title: str, values: Any, log: bool = False, percent: bool = False, whole: bool = False) -> Json:
    """The axis "x" or "y", with room for all the finite values.

    With `log`, it is logarithmic if the values allow it. With `whole`, a linear axis has ticks at whole numbers only.
    """
    low, high = _finite_range(values)
    labels = _PERCENT_LABELS if percent else _NUMBER_LABELS
    style: Json = {"labelExpr": labels, "labelOverlap": "greedy", "labelSeparation": 6}
    if log and low > 0 and (name == "x" or high > _LEAST_LOG_RATIO * low):
        scale = _log_scale(low, high)
        style["values"] = log_ticks(*scale["domain"])
    else:
        if percent or low == high == 0:
            low = 0
            high = high or 0.01
        scale = _linear_scale(low, high)
        style["tickCount"] = min(_LINEAR_TICKS, high - low) if whole else _LINEAR_TICKS
    return quantity(name) | {"title": printable(title), "scale": scale, "axis": style}


def _finite_range(values: Any) -> tuple[float, float]:
    numbers = np.asarray(values, float)
    finite = numbers[np.isfinite(numbers)]
    if len(finite) == 0:
        return 0.0, 1.0
    return float(finite.min()), float(finite.max())


def _log_scale(low: float, high: float) -> Json:
    padding = 1.15 * 10 ** (0.02 * _decades(low, high))
    bottom = max(low / padding, math.ulp(0.0))  # weights that decay reach the least number there is
    top = min(high * padding, sys.float_info.max)
    return {"type": "log", "domain": [bottom, top], "nice": False}


def _linear_scale(low: float, high: float) -> Json:
    padding = 0.04 * (high - low)
    if padding == 0:
        padding = 0.04 * abs(high) or 0.01
    return {"domain": [low - padding, high + padding], "nice": False, "zero": False}


def _decades(low: float, high: float) -> float:
    return math.log10(high) - math.log10(low)


def log_ticks(low: float, high: float) -> list[float]:
    """A few round numbers from `low` to `high`, for a logarithmic scale."""
    decades = _decades(low, high)
    first_power = math.floor(math.log10(low))
    last_power = math.ceil(math.log10(high))
    stride = math.ceil(decades / _MOST_LOG_TICKS)
    ticks = []
    for power in range(first_power, last_power + 1, stride):
        ticks += [float(f"{mantissa}e{power}") for mantissa in _mantissas(decades)]
    inside = [tick for tick in ticks if low <= tick <= high]
    if inside:
        return inside
    middle = math.sqrt(low * high)
    return [float(f"{middle:.3g}")]


def _mantissas(decades: float) -> list[float]:
    """The ticks within one decade. The more decades an axis has, the fewer there is room for."""
    if decades > 2.4:
        return [1]
    if decades > 0.9:
        return [1, 2, 5]
    return [1, 1.5, *range(2, 10)]


def quantity(name: str) -> Json:
    """A channel that shows a numeric field."""
    return {"field": name, "type": "quantitative"}


def category(name: str, labels: Sequence[Any], styles: Sequence[Any] = COLOURS, title: str | None = None) -> Json:
    """A channel that gives each label one of the styles, such as colours or shapes."""
    given_styles = [styles[index % len(styles)] for index in range(len(labels))]
    return {"field": name, "type": "nominal", "scale": {"domain": list(labels), "range": given_styles}, "title": title}


def number(value: Any) -> float | None:
    """The value as JSON can hold it. What is not finite becomes None, which leaves a gap in a line."""
    if value is not None and abs(float(value)) < LARGEST_NUMBER:
        return float(value)
    return None


def points(xs: Iterable[Any], ys: Iterable[Any], **shared: Any) -> list[Json]:
    """A row for each point, with the `shared` fields in every row."""
    return [{"x": number(x), "y": number(y), **shared} for x, y in zip(xs, ys, strict=True)]


def heights(rows: Iterable[Json]) -> list[float | None]:
    """All the values that a y axis must hold for these rows: their lines, their bands and their training twins."""
    return [row.get(name) for row in rows for name in ("y", "low", "high", "twin")]


def thinned(count: int, most: int = MOST_POINTS) -> np.ndarray:
    """The indices of the points to draw of a long curve: all the early ones, and ever fewer later."""
    if count <= most:
        return np.arange(count)
    positions = np.geomspace(1, count, most).round().astype(int)
    return np.unique(positions) - 1
