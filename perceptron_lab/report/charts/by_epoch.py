"""Charts along the epochs: learning curves, and the share of runs that has converged."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from perceptron_lab.analysis import curves, predictions
from perceptron_lab.analysis.best import Verdict
from perceptron_lab.analysis.groups import Group
from perceptron_lab.analysis.outcome import Outcome
from perceptron_lab.analysis.ranking import mostly_diverged
from perceptron_lab.engine.measures import CONVERGED, DIVERGED, Measure, measure_named
from perceptron_lab.report import notes
from perceptron_lab.report.charts import vega
from perceptron_lab.report.charts.arranging import groups_left_out, pictured_groups
from perceptron_lab.report.charts.measures import Setting, measure_axis, training_twin, value_text
from perceptron_lab.report.charts.vega import Chart, Json, Overlay

RATES_A_PANEL = 5
CURVE_POINTS = 70
LONGEST_LINEAR_AXIS = 60  # epochs or steps
BEFORE_THE_FIRST_EPOCH = 0.9  # a logarithmic axis has no 0
FEW_POINTS = 40  # a run's curve with fewer has large dots


def time_axis(last: int, unit: str) -> Json:
    """An x axis of epochs or of steps."""
    return vega.axis("x", unit, [1, max(2, last)], log=last > LONGEST_LINEAR_AXIS, whole=True)


@dataclass
class ByEpoch:
    """Draws a panel for each of some groups, with a line for each of a few rates."""

    outcome: Outcome

    @cached_property
    def _lines(self) -> dict[Group, dict[str, Setting]]:
        """For each panel, a few of its settings by their labels. The leader is one."""
        return {group: self._lines_of(group) for group in pictured_groups(self.outcome)}

    def _lines_of(self, group: Group) -> dict[str, Setting]:
        has_a_best = self.outcome.best_rates[group].verdict is Verdict.BEST and self.outcome.rate_count > 1
        lines = {}
        for setting in self.outcome.curve_rates(group, RATES_A_PANEL).to_dict("records"):
            label = group.rate_text(setting["lr"])
            if has_a_best and setting["setting"] == group.leader["setting"]:
                label += " (best)"
            lines[label] = setting
        return lines

    @property
    def _setting_numbers(self) -> list[int]:
        return [setting["setting"] for lines in self._lines.values() for setting in lines.values()]

    @cached_property
    def _curves(self) -> dict[int, curves.Curve]:
        return curves.curves(self.outcome, self._setting_numbers)

    @property
    def _unit(self) -> str:
        return "step" if self.outcome.records_steps else "epoch"

    def learning_curves(self, measure: Measure | None = None) -> Chart:
        """The learning curves of a measure. Without one, each panel has that by which its fit is judged."""
        measures = {group: measure or group.fit.measure for group in self._lines}
        panels = [self._learning_panel(group, measures[group]) for group in self._lines]
        return Chart("Learning curves", panels, self._learning_note(measures), shares_legend=False)

    def _learning_note(self, measures: dict[Group, Measure]) -> str:
        sentences = ["Lines are means over the first seeds, and bands span those runs."]
        sentences.append("A stopped run counts as it ended.")
        if any(training_twin(measure, self.outcome) for measure in measures.values()):
            sentences.append("Dashed lines are on the training data.")
        keeps = {group.subgrid.config.keep for group in measures} - {"last"}
        if keeps:
            sentences.append(f"Under keep={' or '.join(sorted(keeps))}, they are of the weights kept so far.")
        return notes.joined(*sentences, groups_left_out(self.outcome, measures))

    def _learning_panel(self, group: Group, measure: Measure) -> Json:
        steady: list[Json] = []
        soaring: list[Json] = []  # they leave the chart, or they would flatten the others
        ends: list[Json] = []
        overlays: list[Overlay] = []
        for label, setting in self._lines[group].items():
            curve = self._curves.get(setting["setting"])
            if curve is None:
                continue
            line = f"{label} (diverges)" if mostly_diverged(setting) else label
            rows = self._curve_rows(curve, measure, line)
            if setting[DIVERGED.column] and not measure.is_error:
                soaring += rows
            else:
                steady += rows
            tip = f"lr={label}\n{self._ending_text(curve, measure, group)}"
            ends.append(rows[-1] | {"tip": tip, "opens": f"setting={setting['setting']}"})
            overlay = self._theory_for(group, setting, measure, [row["x"] for row in rows])
            if overlay:
                overlays.append(overlay)

        layers = [*_curve_layers(steady, soaring, ends), vega.theory_layer(overlays)]
        last = max((end["x"] for end in ends), default=1)
        y_axis = measure_axis(measure, vega.heights(steady or soaring))
        return vega.panel(group.label, layers, time_axis(last, self._unit), y_axis)

    def _curve_rows(self, curve: curves.Curve, measure: Measure, line: str) -> list[Json]:
        low, high = curve.band(measure.name)
        columns = {"x": curve.moments, "y": curve.mean(measure.name), "low": low, "high": high}
        twin = training_twin(measure, self.outcome)
        if twin:
            columns["twin"] = curve.mean(twin.name)
        rows = []
        for index in vega.thinned(len(curve.moments), CURVE_POINTS):
            row: Json = {name: vega.number(values[index]) for name, values in columns.items()}
            rows.append(row | {"line": line})
        return rows

    def _ending_text(self, curve: curves.Curve, measure: Measure, group: Group) -> str:
        last_value = value_text(measure, curve.mean(measure.name)[-1], group.cap)
        return f"{measure.title} after {self._unit} {curve.moments[-1]:,}: {last_value}"

    def _theory_for(self, group: Group, setting: Setting, measure: Measure, xs: list[float]) -> Overlay | None:
        steps = np.array(xs)
        if not self.outcome.records_steps:
            steps *= group.subgrid.steps_per_epoch(group.data_info)
        expected = predictions.by_step(group.subgrid, group.data_info, setting, measure.name, steps)
        if expected is None:
            return None
        return Overlay(expected.source, xs, expected.values.tolist())

    def converged_by_epoch(self) -> Chart:
        """The share of each setting's runs that has converged by each epoch."""
        tallies = curves.converged_by_epoch(self.outcome, self._setting_numbers)
        panels = []
        for group, lines in self._lines.items():
            rows = []
            for label, setting in lines.items():
                epochs, counts = tallies[setting["setting"]]
                kept = vega.thinned(len(epochs))
                xs = [BEFORE_THE_FIRST_EPOCH, *epochs[kept], group.cap]
                shares = [0, *counts[kept] / setting["runs"], setting[CONVERGED.column]]
                rows += vega.points(xs, shares, line=label)
            colour = vega.category("line", list(lines), title="lr")
            staircases = vega.layer(rows, "line", {"interpolate": "step-after"}, color=colour)
            x_axis = vega.axis("x", "epoch", [1, max(2, group.cap)], log=True)
            panels.append(vega.panel(group.label, [staircases], x_axis, measure_axis(CONVERGED)))
        note = groups_left_out(self.outcome, self._lines)
        return Chart("Share of runs converged, by epoch", panels, note, shares_legend=False)


def _curve_layers(steady: list[Json], soaring: list[Json], ends: list[Json]) -> list[Json | None]:
    colour = vega.category("line", [end["line"] for end in ends], title="lr")
    twins = [row for row in steady if "twin" in row]
    return [
        vega.range_layer(steady, "area", {"opacity": 0.15}, colour),
        vega.layer(twins, "line", {"strokeDash": vega.DASHED}, color=colour, y=vega.quantity("twin")),
        vega.layer(steady, "line", color=colour),
        vega.layer(soaring, "line", {"clip": True}, color=colour),
        vega.layer(ends, "circle", {"size": 50, "opacity": 1, "clip": bool(soaring)}, color=colour),
    ]


def run_curves(history: pd.DataFrame) -> Chart:
    """The history of one run, with a panel for each measure."""
    unit = "step" if history["epoch"].duplicated().any() else "epoch"
    kept = history.iloc[vega.thinned(len(history))]
    names = kept.columns.drop(["epoch", "step", "total_updates"])
    panels = [_run_panel(kept[unit], kept[name], unit, measure_named(name)) for name in names]
    return Chart(f"This run, {unit} by {unit}", panels)


def _run_panel(moments: pd.Series, values: pd.Series, unit: str, measure: Measure) -> Json:
    rows = vega.points(moments, values)
    for row, value in zip(rows, values, strict=True):
        text = f"{value:,}" if isinstance(value, int) else value_text(measure, value, cap=0)
        row["tip"] = f"{unit} {row['x']:,.0f}\n{measure.title}: {text}"
    dots = {"size": 30 if len(rows) < FEW_POINTS else 6, "color": vega.BLUE}
    line = vega.layer(rows, "line", {"color": vega.BLUE, "point": dots})
    x_axis = time_axis(int(moments.max()), unit)
    return vega.panel("", [line], x_axis, measure_axis(measure, values)) | {"height": 170}
