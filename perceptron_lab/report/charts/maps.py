"""Two numeric keys as a map that tells converged, stalled and diverged apart."""

import base64
import io
import json

import numpy as np
import pandas as pd
lazy from PIL import Image

from perceptron_lab.analysis.groups import spread_over
from perceptron_lab.analysis.outcome import Outcome
from perceptron_lab.analysis.ranking import mostly_diverged
from perceptron_lab.analysis.wording import shown
from perceptron_lab.report.charts import vega
from perceptron_lab.report.charts.arranging import label, numbered
from perceptron_lab.report.charts.measures import EPOCHS, Measure
from perceptron_lab.report.charts.vega import Chart, Json, layer

SHADES = ["#fde725", "#5ec962", "#21918c", "#3b528b", "#440154"]  # viridis, from the least to the most
STATES = frozendict(stalled="#b4b4b4", diverged=vega.RED)
MOST_MAPS = 6
MOST_MARKS = 2500  # a larger map is one picture
MOST_PIXELS = 1000  # along a side


def outcome_map(outcome: Outcome, x: str, y: str) -> Chart:
    is_leading = "lr" not in (x, y)
    rows = (outcome.leaders if is_leading else outcome.settings).dropna(subset=[x, y])
    stops = any(group.stop != "never" for group in outcome.groups)
    measure = EPOCHS if stops else Measure.mean_of(outcome.groups[0].fit.measure)
    others = [key for key in outcome.varying_keys if key not in (x, y)]
    numbers = numbered(rows, others)
    total = numbers.max(initial=-1) + 1
    maps = [rows[numbers == number] for number in spread_over(range(total), MOST_MAPS)]

    values = rows[measure.column][np.isfinite(rows[measure.column]) & ~mostly_diverged(rows)]
    low, high = (float(values.min()), float(values.max())) if len(values) else (1.0, 1.0)
    is_log = low > 0 and not measure.name.endswith("error")
    stops_at = (np.geomspace if is_log else np.linspace)(low, high if high > low else low + 1, len(SHADES))
    panels = [
        _panel(outcome, own, x, y, label(outcome, own.iloc[0], others), measure, stops_at, is_log) for own in maps
    ]
    note = "Diverged: most runs diverged." + " Stalled: under half converged within their limits." * stops
    note += " Each cell is at its leading rate." * (is_leading and outcome.rate_count > 1)
    if max(len(outcome.plan.spec.axes[key]) for key in (x, y)) > MOST_PIXELS:
        note += f" A side shows {MOST_PIXELS:,} of its values at most."
    return Chart(
        f"{measure.title.capitalize()}, by {x} and {y}", panels, note + vega.left_out(len(maps), total, "maps")
    )


def _panel(
    outcome: Outcome, rows: pd.DataFrame, x: str, y: str, title: str, measure: Measure, stops: np.ndarray, is_log: bool
) -> Json:
    (across, x_axis), (up, y_axis) = _side(rows[x], "x"), _side(rows[y], "y")
    values = rows[measure.column].to_numpy(float)
    states = np.select([mostly_diverged(rows), ~np.isfinite(values)], [1, 0 if measure is EPOCHS else 1], -1)
    scale = {"type": "log" if is_log else "linear", "domain": stops.tolist(), "range": SHADES, "interpolate": "rgb"}
    ticks = vega.log_ticks(stops[0], stops[-1]) if is_log else stops[::2].tolist()
    legend = {
        "format": ".1%" if measure.name.endswith("error") else ",.3~g",
        "values": ticks,
        "direction": "horizontal",
    }
    shade = {"field": "value", "type": "quantitative", "title": measure.title, "scale": scale, "legend": legend}
    state = vega.category("state", [*STATES][measure is not EPOCHS :], [*STATES.values()][measure is not EPOCHS :])
    corners = {"x2": {"field": "x2"}, "y2": {"field": "y2"}}
    # Marks of no size bring the legends, whatever else is drawn.
    nowhere = dict.fromkeys(("x", "x2", "y", "y2"), 0)
    valued: list[Json] = [nowhere | {"value": stops[0], "tip": "", "opens": ""}]
    failed: list[Json] = [nowhere | {"state": "diverged", "tip": "", "opens": ""}]
    picture = None
    if len(rows) > MOST_MARKS:
        with np.errstate(all="ignore"):
            pixels = _pixels(np.log(values), np.log(stops), states) if is_log else _pixels(values, stops, states)
        whole = {"x": 0, "x2": int(across.max()) + 1, "y": 0, "y2": int(up.max()) + 1, "url": _png(across, up, pixels)}
        picture = layer([whole], "image", {"aspect": False, "smooth": False}, url={"field": "url"}, **corners)
    else:
        for row, i, j, kind in zip(rows.to_dict("records"), across.tolist(), up.tolist(), states, strict=True):
            value, name = row[measure.column], [*STATES][kind]
            text = name if kind >= 0 else f"{measure.title}: {measure.text(value, row['max_epochs'])}"
            cell = {"x": i, "x2": i + 1, "y": j, "y2": j + 1, "opens": f"setting={row['setting']}"}
            cell["tip"] = f"{x}={shown(row[x])}, {y}={shown(row[y])}\n{text}"
            (failed if kind >= 0 else valued).append(cell | ({"state": name} if kind >= 0 else {"value": value}))
    layers = [layer(valued, "rect", color=shade, **corners), layer(failed, "rect", fill=state, **corners), picture]
    return vega.panel(title, layers, x_axis, y_axis)


def _side(values: pd.Series, name: str) -> tuple[np.ndarray, Json]:
    """Each row's place along an axis that gives every value the same room; -1 if it is not drawn."""
    distinct = np.sort(values.unique())
    kept = distinct[spread_over(range(len(distinct)), MOST_PIXELS)]
    labels = {
        f"{place + 0.5}": f"{kept[place]:.3g}" for place in spread_over(range(len(kept)), 5 if name == "x" else 7)
    }
    look = {"values": [*map(float, labels)], "labelExpr": f"{json.dumps(labels)}[datum.value]", "grid": False}
    scale = {"domain": [0, len(kept)], "nice": False}
    axis = {"field": name, "type": "quantitative", "title": values.name, "scale": scale, "axis": look}
    return pd.Index(kept).get_indexer(values), axis


def _pixels(values: np.ndarray, stops: np.ndarray, states: np.ndarray) -> np.ndarray:
    """[row, RGB]"""
    shades, failures = (np.array([[*bytes.fromhex(c[1:])] for c in each]) for each in (SHADES, STATES.values()))
    blended = np.column_stack([np.interp(values, stops, channel) for channel in shades.T])
    return np.where(states[:, None] >= 0, failures[states], blended).round().astype(np.uint8)


def _png(across: np.ndarray, up: np.ndarray, pixels: np.ndarray) -> str:
    picture, drawn = np.zeros((up.max() + 1, across.max() + 1, 4), np.uint8), (across >= 0) & (up >= 0)
    picture[up[drawn], across[drawn]] = np.insert(pixels[drawn], 3, 255, axis=1)
    Image.fromarray(picture[::-1]).save(file := io.BytesIO(), "png", compress_level=3)
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
