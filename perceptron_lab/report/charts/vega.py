"""The parts of a Vega-Lite chart. Users' text goes only into data and titles, never into a field or an expression."""

import math
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from perceptron_lab.text import printable

type Json = dict[str, Any]

# Okabe and Ito's colours, which colour-blind readers can tell apart, on white and on black.
COLOURS = BLUE, ORANGE, GREEN, PURPLE, SKY, RED, OLIVE, GREY = (
    "#1f83c4", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#a39b1c", "#8a8a8a",
)  # fmt: skip
INK = "currentColor"  # the page's text colour, and black in a file
SHAPES = ("circle", "square", "triangle-up", "diamond", "triangle-down", "cross", "triangle-left", "triangle-right")
CROSS = "M-1,-1L1,1M-1,1L1,-1"
DASH_LEGEND = {"legend": {"symbolStrokeColor": INK, "symbolSize": 600}}
MOST_PANELS = 12
MOST_POINTS = 200  # of a line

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
    title: str
    panels: list[Json]
    note: str = ""
    shares_legend: bool = True
    params: list[Json] = field(default_factory=list)

    def bare_spec(self) -> Json:
        """For the page, which sets the title and the note as text, and chooses the columns."""
        legends = dict.fromkeys(("color", "shape", "fill"), "shared" if self.shares_legend else "independent")
        return {"concat": self.panels, "params": self.params, "resolve": {"scale": legends}, "config": CONFIG}

    def spec(self) -> Json:
        count = len(self.panels)
        columns = count if count <= 3 else 2 if count == 4 else 3 if count <= 9 else 4
        title = {"text": _wrapped(self.title, 52 * columns), "subtitle": _wrapped(self.note, 68 * columns)}
        title_look = {"fontSize": 15, "offset": 14, "frame": "bounds"}
        return self.bare_spec() | {"title": title | title_look, "columns": columns, "padding": 12}


def _wrapped(text: str, width: int) -> list[str]:
    return textwrap.wrap(printable(text), width) or [""]


def panel(title: str, layers: Iterable[Json | None], x: Json, y: Json) -> Json:
    """Its layers have the fields x and y, unless they say otherwise. Those without data are left out."""
    drawn = [each for each in layers if each] or [{"data": {"values": []}, "mark": "point"}]
    return {"title": {"text": _wrapped(title, 42)}, "layer": drawn, "encoding": {"x": x, "y": y}}


def layer(rows: list[Json], kind: str, look: Json | None = None, **encoding: Json | None) -> Json | None:
    if not rows:
        return None
    if "tip" in rows[0]:
        encoding["tooltip"] = {"field": "tip"}
    mark = {"type": kind, **({"cursor": "pointer"} if "opens" in rows[0] else {}), **(look or {})}
    return {"data": {"values": rows}, "mark": mark, "encoding": {k: v for k, v in encoding.items() if v}}


def axis(name: str, title: str, values: Any, log: bool = False, percent: bool = False, whole: bool = False) -> Json:
    """A scale that holds all the values. It is logarithmic only if they allow it and, for y, if they differ enough."""
    known = np.asarray(values, float)
    known = known[np.isfinite(known)]
    low, high = (float(known.min()), float(known.max())) if len(known) else (0.0, 1.0)
    digits = "abs(datum.value) >= 1e6 || (datum.value && abs(datum.value) < 1e-4) ? '~e' : ',~r'"
    labels = "format(datum.value, '~%')" if percent else f"format(datum.value, {digits})"
    look: Json = {"labelExpr": labels, "labelOverlap": "greedy", "labelSeparation": 6}
    if log and low > 0 and (name == "x" or high > 3 * low):
        room = 1.15 * 10 ** (0.02 * (math.log10(high) - math.log10(low)))
        scale: Json = {"type": "log", "domain": [low / room, high * room], "nice": False}
        look["values"] = log_ticks(*scale["domain"])
    else:
        low, high = (0, high or 0.01) if percent or low == high == 0 else (low, high)
        room = 0.04 * (high - low) or 0.04 * abs(high) or 0.01
        scale = {"domain": [low - room, high + room], "nice": False, "zero": False}
        look["tickCount"] = min(6, high - low) if whole else 6
    return {"field": name, "type": "quantitative", "title": printable(title), "scale": scale, "axis": look}


def log_ticks(low: float, high: float) -> list[float]:
    decades = math.log10(high) - math.log10(low)
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1, math.ceil(decades / 7))
    between = [1] if decades > 2.4 else [1, 2, 5] if decades > 0.9 else [1, 1.5, *range(2, 10)]
    ticks = [tick for power in powers for each in between if low <= (tick := float(f"{each}e{power}")) <= high]
    return ticks or [float(f"{math.sqrt(low * high):.3g}")]


def amount(name: str) -> Json:
    """Another field on a panel's own axis."""
    return {"field": name, "type": "quantitative"}


def category(name: str, labels: Sequence[Any], looks: Sequence[Any] = COLOURS, title: str | None = None) -> Json:
    """A channel that gives each label one of the looks."""
    scale = {"domain": list(labels), "range": [looks[place % len(looks)] for place in range(len(labels))]}
    return {"field": name, "type": "nominal", "scale": scale, "title": title}


def number(value: Any) -> float | None:
    """JSON has no infinity, and None leaves a gap in a line."""
    return float(value) if value is not None and abs(float(value)) < 1e300 else None


def points(x: Iterable[Any], y: Iterable[Any], **shared: Any) -> list[Json]:
    return [{"x": number(a), "y": number(b), **shared} for a, b in zip(x, y, strict=True)]


def overlaid(overlays: Sequence[Overlay]) -> Json | None:
    rows = [row for n, each in enumerate(overlays) for row in points(each.x, each.y, theory=each.label, curve=n)]
    dashes = category("theory", [*dict.fromkeys(each.label for each in overlays)], ([6, 3], [2, 2], [8, 3, 2, 3]))
    return layer(
        rows,
        "line",
        {"color": INK, "strokeWidth": 1.2, "clip": True},
        strokeDash=dashes | DASH_LEGEND,
        detail={"field": "curve"},
    )


def thinned(count: int, most: int = MOST_POINTS) -> np.ndarray:
    """Places along a curve: all the early ones, and ever fewer later."""
    return np.arange(count) if count <= most else np.unique(np.geomspace(1, count, most).round().astype(int)) - 1


def left_out(shown: int, total: int, what: str) -> str:
    return f" Showing {shown:,} of {total:,} {what}." if shown < total else ""
