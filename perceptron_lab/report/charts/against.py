"""Any measure against any key, with its intervals."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from perceptron_lab.analysis import predictions
from perceptron_lab.analysis.outcome import Outcome
from perceptron_lab.analysis.wording import shown
from perceptron_lab.engine.measures import BEST_RATE, EPOCHS, Measure
from perceptron_lab.report import notes
from perceptron_lab.report.charts import vega
from perceptron_lab.report.charts.arranging import Arrangement, Panel
from perceptron_lab.report.charts.landmarks import RateLine, landmark_layers
from perceptron_lab.report.charts.measures import Setting, is_loss, measure_axis, training_twin
from perceptron_lab.report.charts.readings import MARK_SHAPES, Reader
from perceptron_lab.report.charts.vega import Chart, Json, Overlay

MOST_LARGE_POINTS = 80  # a panel with more draws them small
HALO = frozendict(stroke="transparent", strokeWidth=8)  # makes a point easier to hit


class _Plot(NamedTuple):
    """A panel's settings as points."""

    panel: Panel
    measure: Measure
    points: list[Json]


@dataclass
class AgainstKey:
    """Draws measures of the settings in one arrangement."""

    outcome: Outcome
    arrangement: Arrangement

    def chart(self, measure: Measure | None) -> Chart:
        """The chart of a measure. Without one, each panel has that by which its fit is judged."""
        plots = [self._plot(panel, measure) for panel in self.arrangement.panels]
        panels = [self._draw(plot, plots) for plot in plots]
        titles = dict.fromkeys(self._title(plot.measure) for plot in plots)
        subject = " or ".join(titles) or "Nothing yet"
        return Chart(f"{subject.capitalize()}, by {self._x_title}", panels, self._note(plots))

    # What is known of the sweep

    @cached_property
    def _reader(self) -> Reader:
        return Reader(self.outcome)

    @property
    def _x_title(self) -> str:
        return "learning rate" if self.arrangement.x == "lr" else self.arrangement.x

    def _title(self, measure: Measure) -> str:
        if measure is BEST_RATE and len(self.outcome.groups) < len(self.outcome.leaders):
            return "leading rate"  # the groups that are not shown were never judged
        return measure.title

    @cached_property
    def _is_numeric(self) -> bool:
        return self.arrangement.x in ("lr", *self.outcome.numeric_keys)

    @cached_property
    def _cap(self) -> int:
        return int(self.outcome.settings["max_epochs"].max())

    @property
    def _beyond_cap(self) -> float:
        """The height of the row of medians that lie beyond the cap: a little above it, on a logarithmic axis."""
        return self._cap * (2 * self._cap) ** 0.12

    # From settings to points

    def _plot(self, panel: Panel, measure: Measure | None) -> _Plot:
        measure = measure or self._reader.fit_measure(panel.settings[0])
        points = []
        for line, settings in panel.lines.items():
            points += [self._point(setting, measure, line) for setting in settings]
        return _Plot(panel, measure, points)

    def _x(self, setting: Setting) -> Any:
        value = setting[self.arrangement.x]
        return value if self._is_numeric else shown(value)

    def _point(self, setting: Setting, measure: Measure, line: str) -> Json:
        reading = self._reader.read(setting, measure)
        point = {"x": self._x(setting), "line": line, "opens": f"setting={setting['setting']}"}
        point["tip"] = f"{self._setting_name(setting, line)}\n{self._title(measure)}: {reading.text}"
        if reading.mark:
            point["tip"] += f"\n{reading.mark}"
            point |= {"y": None, "mark": str(reading.mark)}
            if measure is EPOCHS:
                point["beyond"] = self._beyond_cap
            return point

        point["y"] = vega.number(reading.value)
        fits_the_axis = reading.low > 0 or not is_loss(measure)  # a loss's axis is logarithmic
        if reading.high >= reading.low and fits_the_axis:
            point["low"] = vega.number(reading.low)
            point["high"] = vega.number(reading.high)
        twin = training_twin(measure, self.outcome)
        if twin:
            point["twin"] = vega.number(setting[twin.column])
        return point

    def _setting_name(self, setting: Setting, line: str) -> str:
        """What tells a setting from the others in its panel."""
        x = self.arrangement.x
        names = [line] if line else []
        if x != "lr":
            names.append(f"{x}={shown(setting[x])}")
        if self.arrangement.colour != "lr":
            names.append(f"lr={setting['lr']:.6g}")
        return ", ".join(names)

    # From points to panels

    @cached_property
    def _colour(self) -> Json:
        if not self.arrangement.colour:
            return {"value": vega.BLUE}
        labels = [*panel.lines for panel in self.arrangement.panels]
        return vega.category("line", list(dict.fromkeys(labels)))

    def _draw(self, plot: _Plot, all_plots: list[_Plot]) -> Json:
        layers = [*self._value_layers(plot.points), self._mark_layer(plot, all_plots)]
        if self.arrangement.x == "lr":
            layers += landmark_layers(self._rate_lines(plot.panel), plot.measure)
        layers.append(self._theory_layer(plot))
        return vega.panel(plot.panel.title, layers, self._x_axis(plot.points), self._y_axis(plot, all_plots))

    def _rate_lines(self, panel: Panel) -> list[RateLine]:
        lines = []
        for settings in panel.lines.values():
            best = self._reader.best_of(settings[0])
            assert best  # a chart by rate has only groups that are shown
            lines.append(RateLine(best, settings))
        return lines

    def _x_axis(self, points: list[Json]) -> Json:
        values = [point["x"] for point in points]
        if self._is_numeric:
            is_log = self.arrangement.x == "lr" or max(values) >= vega.WIDE_RATIO * min(values)
            return vega.axis("x", self._x_title, values, log=is_log)
        characters = sum(len(label) for label in set(values))
        return {
            "field": "x",
            "type": "nominal",
            "title": self._x_title,
            "scale": {"type": "point"},
            "axis": {"labelAngle": 0 if characters < vega.CROWDED_LABELS else vega.SLANT},
            "sort": None,
        }

    def _y_axis(self, plot: _Plot, all_plots: list[_Plot]) -> Json:
        """A panel's y axis. Panels of one measure share a range, but for losses, which differ too much in size."""
        measure = plot.measure
        if measure is EPOCHS:
            return self._epochs_axis()
        points = plot.points
        if not is_loss(measure):
            points = [*other.points for other in all_plots if other.measure is measure]
        return measure_axis(measure, vega.heights(points), self._title(measure))

    def _epochs_axis(self) -> Json:
        """An axis up to the cap, with one more tick for all that lies beyond it."""
        whole_ticks = [tick for tick in vega.log_ticks(1, self._cap + 0.5) if tick.is_integer()]
        last_label = "over cap" if "max_epochs" in self.outcome.varying_keys else f">{self._cap:,}"
        labels = f"datum.value > {self._cap} ? '{last_label}' : format(datum.value, ',')"
        axis = measure_axis(EPOCHS, [1, self._beyond_cap * 1.2])
        return axis | {"axis": {"values": [*whole_ticks, self._beyond_cap], "labelExpr": labels}}

    def _value_layers(self, points: list[Json]) -> list[Json | None]:
        """Dots with bands and lines along a number, or with bars along a key of names."""
        colour = self._colour
        intervals = _only(points, "low", "high")
        if self._is_numeric:
            dashed = {"strokeDash": vega.DASHED, "strokeWidth": 1.2}
            layers = [
                vega.range_layer(intervals, "area", {"opacity": 0.22}, colour),
                vega.layer(_only(points, "twin"), "line", dashed, color=colour, y=vega.quantity("twin")),
                vega.layer(_only(points, "y"), "line", color=colour),
            ]
        else:
            layers = [vega.range_layer(intervals, "rule", {"strokeWidth": 2}, colour)]
        dots = [point for point in points if point["y"] is not None]
        size = 42 if len(points) <= MOST_LARGE_POINTS else 12
        layers.append(vega.layer(dots, "circle", {"size": size, "opacity": 1, **HALO}, color=colour))
        return layers

    def _mark_layer(self, plot: _Plot, all_plots: list[_Plot]) -> Json | None:
        """The marks of the settings that have no value to draw."""
        marked = [point for point in plot.points if "mark" in point]
        used = {point.get("mark") for other in all_plots for point in other.points}
        shapes = {mark: shape for mark, shape in MARK_SHAPES.items() if mark in used}
        shape = vega.category("mark", list(shapes), list(shapes.values()))
        shape["legend"] = {"symbolStrokeColor": vega.GREY}
        top = vega.quantity("beyond") if plot.measure is EPOCHS else {"value": 0}
        colour = self._colour if self.arrangement.colour else {"value": vega.GREY}
        size = 42 if len(plot.points) <= MOST_LARGE_POINTS else 16
        style = {"size": size, "opacity": 1, "strokeWidth": 1.4, "fill": "transparent"}
        return vega.layer(marked, "point", style, y=top, shape=shape, color=colour)

    def _theory_layer(self, plot: _Plot) -> Json | None:
        if not self._is_numeric:
            return None
        lines = [settings for settings in plot.panel.lines.values() if len(settings) > 1]
        overlays = [self._theory_for(settings, plot.measure) for settings in lines]
        return vega.theory_layer([overlay for overlay in overlays if overlay])

    def _theory_for(self, settings: list[Setting], measure: Measure) -> Overlay | None:
        """What theory predicts along a line, if it covers every setting of it."""
        expected = []
        for setting in settings:
            subgrid = self.outcome.subgrid_of(setting["setting"])
            prediction = predictions.at_the_end(subgrid, self.outcome.plan.data_info(subgrid), setting, measure.name)
            if prediction is None:
                return None
            expected.append(prediction)
        xs = [self._x(setting) for setting in settings]
        ys = [prediction.values.item() for prediction in expected]
        return Overlay(expected[0].source, xs, ys)

    def _note(self, plots: list[_Plot]) -> str:
        measures = {plot.measure for plot in plots}
        points = [*plot.points for plot in plots]
        sentences = []
        shows_rates = "lr" in (self.arrangement.x, self.arrangement.colour) or BEST_RATE in measures
        if self.outcome.rate_count > 1 and not shows_rates:
            sentences.append("Each point is at its leading rate.")
        if any(point.get("low") != point.get("high") for point in points):
            marks = "Bands" if self._is_numeric else "Bars"
            sentences.append(f"{marks} span {_meaning_of_intervals(measures)}.")
        if self._is_numeric and any("twin" in point for point in points):
            sentences.append("Dashed lines are on the training data.")
        if any("beyond" in point for point in points):
            sentences.append("In the top row, most runs did not converge.")
        return notes.joined(*sentences, self.arrangement.note)


def _only(points: list[Json], *fields: str) -> list[Json]:
    """The points with just these fields beside their places, or no points if none has a value of the first field."""
    if all(point.get(fields[0]) is None for point in points):
        return []
    kept = ("x", "line", *fields)
    return [{name: point.get(name) for name in kept} for point in points]


def _meaning_of_intervals(measures: set[Measure]) -> str:
    if BEST_RATE in measures:
        return "the rates that tie"
    if EPOCHS in measures:
        return "the middle half of the runs"
    return "95% intervals"
