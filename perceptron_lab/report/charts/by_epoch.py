"""Charts along the epochs: learning curves, and the share of runs that has converged."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from perceptron_lab.analysis import curves, predictions
from perceptron_lab.analysis.best import Verdict
from perceptron_lab.analysis.groups import Group
from perceptron_lab.analysis.outcome import Outcome
from perceptron_lab.report.charts import vega
from perceptron_lab.report.charts.arranging import groups_left_out, pictured_groups
from perceptron_lab.report.charts.measures import CONVERGED, Measure, training_twin
from perceptron_lab.report.charts.vega import Chart, Json, Overlay, layer

RATES_A_PANEL = 5
CURVE_POINTS = 70
BIFURCATION_RATES = 400
LAST_POINTS = 32


def epoch_axis(last: int, unit: str = "epoch") -> Json:
    return vega.axis("x", unit, [1, max(2, last)], log=last > 60, whole=True)


@dataclass
class ByEpoch:
    outcome: Outcome

    @cached_property
    def _rates(self) -> dict[Group, dict[str, Any]]:
        """For each panel, a few of its settings by their labels. The leader is one."""
        found = {}
        for group in pictured_groups(self.outcome):
            is_best = self.outcome.best_rates[group].verdict is Verdict.BEST and self.outcome.rate_count > 1
            found[group] = {
                group.rate_text(rate.lr) + " (best)" * bool(is_best and rate.setting == group.leader["setting"]): rate
                for rate in self.outcome.curve_rates(group, RATES_A_PANEL).itertuples()
            }
        return found

    @property
    def _settings(self) -> list[int]:
        return [rate.setting for rates in self._rates.values() for rate in rates.values()]

    @cached_property
    def _curves(self) -> dict[int, curves.Curve]:
        return curves.curves(self.outcome, self._settings)

    @property
    def _unit(self) -> str:
        return "step" if self.outcome.records_steps else "epoch"

    def learning_curves(self, measure: str | None = None) -> Chart:
        """Without a measure, each panel has the one by which its fit is judged."""
        measures = {group: measure or group.fit.measure for group in self._rates}
        panels = [self._learning_panel(group, Measure.mean_of(name)) for group, name in measures.items()]
        note = "Lines are means over the first seeds, and bands span those runs. A stopped run counts as it ended."
        note += " Dashed lines are on the training data." * any(
            training_twin(name, self.outcome) for name in measures.values()
        )
        kept = sorted({group.subgrid.config["keep"] for group in measures} - {"last"})
        note += f" Under keep={' or '.join(kept)}, they are of the weights kept so far." * bool(kept)
        return Chart("Learning curves", panels, note + groups_left_out(self.outcome, [*measures]), shares_legend=False)

    def _learning_panel(self, group: Group, measure: Measure) -> Json:
        steady: list[Json] = []
        soaring: list[Json] = []  # they leave the chart, or they would flatten the others
        ends: list[Json] = []
        overlays = []
        for name, rate in self._rates[group].items():
            if curve := self._curves.get(rate.setting):
                rows = self._curve_rows(curve, measure.name, name + " (diverges)" * (rate.share_diverged > 0.5))
                (soaring if rate.share_diverged and not measure.name.endswith("error") else steady).extend(rows)
                last = measure.text(curve.mean(measure.name)[-1], group.cap)
                tip = f"lr={name}\n{measure.title} after {self._unit} {curve.moments[-1]:,}: {last}"
                ends.append(rows[-1] | {"tip": tip, "opens": f"setting={rate.setting}"})
                x = np.array([row["x"] for row in rows])
                steps = x if self.outcome.records_steps else x * group.subgrid.steps_per_epoch(group.outline)
                setting = group.rates.loc[rate.setting]
                if expected := predictions.by_step(group.subgrid, group.outline, setting, measure.name, steps):
                    overlays.append(Overlay(expected.source, x.tolist(), expected.values.tolist()))
        colour, dashed = vega.category("line", [end["line"] for end in ends], title="lr"), {"strokeDash": [4, 3]}
        layers = [
            layer(steady, "area", {"opacity": 0.15}, color=colour, y=vega.amount("low"), y2={"field": "high"}),
            layer([row for row in steady if "twin" in row], "line", dashed, color=colour, y=vega.amount("twin")),
            layer(steady, "line", color=colour),
            layer(soaring, "line", {"clip": True}, color=colour),
            layer(ends, "circle", {"size": 50, "opacity": 1, "clip": bool(soaring)}, color=colour),
            vega.overlaid(overlays),
        ]
        y = measure.axis([row.get(name) for row in steady or soaring for name in ("y", "low", "high", "twin")])
        return vega.panel(group.label, layers, epoch_axis(max((end["x"] for end in ends), default=1), self._unit), y)

    def _curve_rows(self, curve: curves.Curve, measure: str, line: str) -> list[Json]:
        columns = {"x": curve.moments, "y": curve.mean(measure)}
        columns["low"], columns["high"] = curve.band(measure)
        if twin := training_twin(measure, self.outcome):
            columns["twin"] = curve.mean(twin)
        kept = np.column_stack([*columns.values()])[vega.thinned(len(curve.moments), CURVE_POINTS)]
        return [dict(zip(columns, map(vega.number, row), strict=True), line=line) for row in kept.tolist()]

    def bifurcation(self) -> Chart:
        panels, groups = [], pictured_groups(self.outcome)[:3]
        for group in groups:
            rates = group.some_rates(BIFURCATION_RATES).set_index("setting")["lr"]
            history = (
                self.outcome.history_rows(rates.index, group.subgrid.seeds[:1]).groupby("setting").tail(LAST_POINTS)
            )
            history = history[history["epoch"] > 0.8 * group.cap].round({"weight_norm": 4})
            visited = history[["lr", "weight_norm"]].drop_duplicates().to_numpy().T
            dots = layer(vega.points(*visited), "circle", {"size": 3, "opacity": 0.8, "color": vega.BLUE})
            x = vega.axis("x", "learning rate", rates, log=rates.max() > 16 * rates.min())
            panels.append(vega.panel(group.label, [dots], x, vega.axis("y", "weight norm", visited[1], log=True)))
        note = f"The first seed's last {LAST_POINTS} recorded points at each rate: one for rest, and more for a cycle."
        return Chart("Where the weights end up", panels, note + groups_left_out(self.outcome, groups))

    def converged_by_epoch(self) -> Chart:
        tallies, panels = curves.converged_by_epoch(self.outcome, self._settings), []
        for group, rates in self._rates.items():
            rows = []
            for name, rate in rates.items():
                epochs, counts = tallies[rate.setting]
                kept = vega.thinned(len(epochs))
                shares = [0, *counts[kept] / rate.runs, rate.share_converged]
                rows += vega.points([0.9, *epochs[kept], group.cap], shares, line=name)
            steps = layer(
                rows, "line", {"interpolate": "step-after"}, color=vega.category("line", [*rates], title="lr")
            )
            x = vega.axis("x", "epoch", [1, max(2, group.cap)], log=True)
            panels.append(vega.panel(group.label, [steps], x, CONVERGED.axis([])))
        note = groups_left_out(self.outcome, [*self._rates]).strip()
        return Chart("Share of runs converged, by epoch", panels, note, shares_legend=False)


def run_curves(history: pd.DataFrame) -> Chart:
    """One run's own."""
    unit = "step" if history["epoch"].duplicated().any() else "epoch"
    kept, panels = history.iloc[vega.thinned(len(history))], []
    for name in kept.columns.drop(["epoch", "step", "total_updates"]):
        measure = Measure.mean_of(name)
        rows = vega.points(kept[unit], kept[name])
        for row, value in zip(rows, kept[name], strict=True):
            text = f"{value:,}" if isinstance(value, int) else measure.text(value, 0)
            row["tip"] = f"{unit} {row['x']:,.0f}\n{measure.title}: {text}"
        line = layer(
            rows, "line", {"color": vega.BLUE, "point": {"size": 30 if len(rows) < 40 else 6, "color": vega.BLUE}}
        )
        y = measure.axis(np.asarray(kept[name], float))
        panels.append(vega.panel("", [line], epoch_axis(int(kept[unit].max()), unit), y) | {"height": 170})
    return Chart(f"This run, {unit} by {unit}", panels)
