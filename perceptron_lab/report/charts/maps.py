"""Two numeric keys as a map that tells converged, stalled and diverged apart."""

import base64
import io
import json
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
lazy from PIL import Image

from perceptron_lab.analysis.groups import spread_over
from perceptron_lab.analysis.outcome import Outcome
from perceptron_lab.analysis.ranking import mostly_diverged
from perceptron_lab.analysis.wording import shown
from perceptron_lab.engine.measures import EPOCHS, Measure
from perceptron_lab.report import notes
from perceptron_lab.report.charts import vega
from perceptron_lab.report.charts.arranging import label, numbered
from perceptron_lab.report.charts.measures import has_stop_test, value_text
from perceptron_lab.report.charts.vega import Chart, Json

SHADES = ["#fde725", "#5ec962", "#21918c", "#3b528b", "#440154"]  # viridis, from the least to the most
STATES = frozendict(stalled="#b4b4b4", diverged=vega.RED)  # the colours of cells that have no value
MOST_MAPS = 6
MOST_MARKS = 2500  # a larger map is one picture
MOST_PIXELS = 1000  # along a side
TICKS = frozendict(x=5, y=7)
NOT_DRAWN = -1
OPAQUE = 255


class _Side(NamedTuple):
    """An axis of a map, which gives every value of its key the same room."""

    key: str
    cells: np.ndarray  # each setting's place along it, or NOT_DRAWN
    axis: Json


@dataclass(frozen=True)
class _Shading:
    """The scale of colours that the maps of one chart share."""

    measure: Measure
    levels: np.ndarray  # the value of each of the SHADES
    is_log: bool

    @classmethod
    def of(cls, measure: Measure, settings: pd.DataFrame) -> _Shading:
        values = settings[measure.column]
        values = values[np.isfinite(values) & ~mostly_diverged(settings)]
        low = float(values.min()) if len(values) else 1.0
        high = float(values.max()) if len(values) else 1.0
        if high == low:
            high = low + 1
        is_log = low > 0 and not measure.is_percentage
        spaced = np.geomspace if is_log else np.linspace
        return cls(measure, spaced(low, high, len(SHADES)), is_log)

    def states(self, settings: pd.DataFrame) -> dict[str, np.ndarray]:
        """For each state that this measure can show, which of the settings are in it."""
        diverged = mostly_diverged(settings).to_numpy()
        has_no_value = ~np.isfinite(settings[self.measure.column].to_numpy(float))
        if self.measure is EPOCHS:
            return {"stalled": has_no_value & ~diverged, "diverged": diverged}
        return {"diverged": has_no_value | diverged}

    def channel(self) -> Json:
        """The scale for Vega-Lite, with its legend."""
        scale = {
            "type": "log" if self.is_log else "linear",
            "domain": self.levels.tolist(),
            "range": SHADES,
            "interpolate": "rgb",
        }
        legend = {
            "format": ".1%" if self.measure.is_percentage else ",.3~g",
            "values": vega.log_ticks(self.levels[0], self.levels[-1]) if self.is_log else self.levels[::2].tolist(),
            "direction": "horizontal",
        }
        return vega.quantity("value") | {"title": self.measure.title, "scale": scale, "legend": legend}

    def colours(self, settings: pd.DataFrame) -> np.ndarray:
        """The colours [setting, RGB] that Vega-Lite would give the settings' cells."""
        values = settings[self.measure.column].to_numpy(float)
        levels = self.levels
        if self.is_log:
            with np.errstate(all="ignore"):
                values = np.log(values)
            levels = np.log(levels)
        shades = np.array([_rgb(shade) for shade in SHADES])
        colours = np.column_stack([np.interp(values, levels, channel) for channel in shades.T])
        for state, is_in_state in self.states(settings).items():
            colours[is_in_state] = _rgb(STATES[state])
        return colours.round().astype(np.uint8)


def _rgb(colour: str) -> list[int]:
    return list(bytes.fromhex(colour.removeprefix("#")))


def outcome_map(outcome: Outcome, x: str, y: str) -> Chart:
    """The median epochs over the keys `x` and `y`, or the fit if no run can converge. Other keys make panels."""
    settings = outcome.settings if "lr" in (x, y) else outcome.leaders
    settings = settings.dropna(subset=[x, y])
    measure = EPOCHS if has_stop_test(*outcome.groups) else outcome.groups[0].fit.measure
    shading = _Shading.of(measure, settings)

    panel_keys = [key for key in outcome.varying_keys if key not in (x, y)]
    panel_numbers = numbered(settings, panel_keys)
    panel_count = panel_numbers.max(initial=-1) + 1
    panels = []
    for number in spread_over(range(panel_count), MOST_MAPS):
        in_panel = settings[panel_numbers == number]
        title = label(outcome, in_panel.iloc[0], panel_keys)
        panels.append(_panel(title, in_panel, x, y, shading))

    note = notes.joined(_note(outcome, x, y, measure), notes.left_out(len(panels), panel_count, "maps"))
    return Chart(f"{measure.title.capitalize()}, by {x} and {y}", panels, note)


def _note(outcome: Outcome, x: str, y: str, measure: Measure) -> str:
    sentences = ["Diverged: most runs diverged."]
    if measure is EPOCHS:
        sentences.append("Stalled: under half converged within their limits.")
    if "lr" not in (x, y) and outcome.rate_count > 1:
        sentences.append("Each cell is at its leading rate.")
    if any(len(outcome.plan.spec.axes[key]) > MOST_PIXELS for key in (x, y)):
        sentences.append(f"A side shows {MOST_PIXELS:,} of its values at most.")
    return notes.joined(*sentences)


def _panel(title: str, settings: pd.DataFrame, x: str, y: str, shading: _Shading) -> Json:
    across = _side("x", x, settings)
    up = _side("y", y, settings)
    # Cells of no size bring the legends, whatever else is drawn.
    empty_cell = {"x": 0, "x2": 0, "y": 0, "y2": 0, "tip": "", "opens": ""}
    cells: list[Json] = [empty_cell | {"value": shading.levels[0]}, empty_cell | {"state": "diverged"}]
    picture = None
    if len(settings) > MOST_MARKS:
        picture = _picture_layer(across, up, shading.colours(settings))
    else:
        cells += _cells(settings, across, up, shading)

    states = list(shading.states(settings))
    state_colour = vega.category("state", states, [STATES[state] for state in states])
    layers = [
        vega.rectangle_layer([cell for cell in cells if "value" in cell], color=shading.channel()),
        vega.rectangle_layer([cell for cell in cells if "state" in cell], fill=state_colour),
        picture,
    ]
    return vega.panel(title, layers, across.axis, up.axis)


def _side(name: str, key: str, settings: pd.DataFrame) -> _Side:
    distinct = np.sort(settings[key].unique())
    kept = distinct[spread_over(range(len(distinct)), MOST_PIXELS)]
    labelled_cells = spread_over(range(len(kept)), TICKS[name])
    labels = {cell + 0.5: f"{kept[cell]:.3g}" for cell in labelled_cells}  # by the middle of the cell
    axis = vega.quantity(name) | {
        "title": key,
        "scale": {"domain": [0, len(kept)], "nice": False},
        "axis": {"values": list(labels), "labelExpr": f"{json.dumps(labels)}[datum.value]", "grid": False},
    }
    return _Side(key, pd.Index(kept).get_indexer(settings[key]), axis)


def _cells(settings: pd.DataFrame, across: _Side, up: _Side, shading: _Shading) -> list[Json]:
    """A rectangle for each setting, with either its value or its state."""
    measure = shading.measure
    states = shading.states(settings)
    cells = []
    for index, setting in enumerate(settings.to_dict("records")):
        left = int(across.cells[index])
        bottom = int(up.cells[index])
        cell = {"x": left, "x2": left + 1, "y": bottom, "y2": bottom + 1, "opens": f"setting={setting['setting']}"}
        where = f"{across.key}={shown(setting[across.key])}, {up.key}={shown(setting[up.key])}"
        state = next((state for state, is_in_state in states.items() if is_in_state[index]), None)
        if state:
            cell |= {"state": state, "tip": f"{where}\n{state}"}
        else:
            value = setting[measure.column]
            text = value_text(measure, value, setting["max_epochs"])
            cell |= {"value": value, "tip": f"{where}\n{measure.title}: {text}"}
        cells.append(cell)
    return cells


def _picture_layer(across: _Side, up: _Side, colours: np.ndarray) -> Json | None:
    """The whole map as one image, with a pixel for each setting."""
    width = int(across.cells.max()) + 1
    height = int(up.cells.max()) + 1
    is_drawn = (across.cells != NOT_DRAWN) & (up.cells != NOT_DRAWN)
    rgba = np.insert(colours[is_drawn], 3, OPAQUE, axis=1)
    pixels = np.zeros((height, width, 4), np.uint8)
    pixels[up.cells[is_drawn], across.cells[is_drawn]] = rgba
    url = _png_url(np.flipud(pixels))  # an image begins with its top row
    image = {"x": 0, "x2": width, "y": 0, "y2": height, "url": url}
    return vega.rectangle_layer([image], "image", {"aspect": False, "smooth": False}, url={"field": "url"})


def _png_url(pixels: np.ndarray) -> str:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "png", compress_level=3)
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
