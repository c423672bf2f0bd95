"""From a setting to its runs, and from a run to its curve and its boundary."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from perceptron_lab.analysis.groups import Group, spread_over
from perceptron_lab.analysis.intervals import with_intervals
from perceptron_lab.analysis.outcome import Outcome
from perceptron_lab.analysis.retraining import EARLY_STEPS, Replayed
from perceptron_lab.analysis.wording import measure_name, measure_text
from perceptron_lab.errors import InputError
from perceptron_lab.report import overview
from perceptron_lab.report.charts import vega
from perceptron_lab.report.charts.by_epoch import run_curves
from perceptron_lab.report.charts.measures import Measure, measures_of
from perceptron_lab.report.charts.planes import Plane
from perceptron_lab.report.page.cells import Cell, numeric, setting_cells
from perceptron_lab.report.page.markup import html
from perceptron_lab.sweeps.merge import FOLD

LISTED_RUNS = 60


@dataclass
class Runs:
    outcome: Outcome
    folder: Path
    replay: Callable[[int, int], Replayed]  # from a row, and its steps to take one by one

    def ordered(self, setting: int) -> tuple[Group, pd.DataFrame]:
        """A setting's runs, from the first to the last by what it is judged on. Those that failed come last."""
        if not (self.outcome.settings["setting"] == setting).any():
            raise InputError(f"There is no finished setting {setting}.")
        group = self.outcome.group(setting // self.outcome.rate_count)
        runs = self.outcome.runs_with(setting, ["status", "epochs", "updates", *self.outcome.measures])
        unfinished = (runs["status"] != "converged") & (group.criterion.measure == "epochs")
        return group, runs.iloc[np.lexsort([runs[group.criterion.measure], unfinished, runs["status"] == "diverged"])]

    @staticmethod
    def featured(group: Group, runs: pd.DataFrame) -> dict[str, int]:
        """Their rows, by what they are."""
        first, last = ("Fastest", "Slowest") if group.criterion.measure == "epochs" else ("Best", "Worst")
        if group.criterion.measure == "epochs" and runs["status"].iloc[0] != "converged":
            first, last = "First", "Last"
        places = {first: 0, "Median": (len(runs) - 1) // 2, last: -1} if len(runs) > 1 else {"The only": 0}
        return {f"{name} run": int(runs.index[place]) for name, place in places.items()}

    def setting(self, setting: int) -> str:
        outcome, (group, runs) = self.outcome, self.ordered(setting)
        (row,) = with_intervals(outcome, group.rates[group.rates["setting"] == setting]).to_dict("records")
        cells = setting_cells(row, measures_of(outcome).values(), group.stop != "never")
        places = spread_over(range(len(runs)), LISTED_RUNS)
        listed = [
            (int(runs.index[p]), run) for p, run in zip(places, runs.iloc[places].to_dict("records"), strict=True)
        ]
        note = vega.left_out(len(listed), len(runs), "runs, evenly spread from the first to the last")
        note += f" Only its first {len(runs):,} runs are looked at." * (len(runs) < row["runs"])
        return html(
            "setting",
            title=f"{group.label}, lr={group.rate_text(row['lr'])}",
            facts={"runs": f"{row['runs']:,}"} | {name: text for name, (text, _) in cells.items() if text},
            featured=self.featured(group, runs),
            chart=_spread_chart(group, listed, [(place + 1) / len(runs) for place in places]),
            rows=[(f"row={number}", f"row {number}", self._cells(run)) for number, run in listed],
            note=f"Brackets hold 95% intervals.{note}",
        )

    def _cells(self, run: dict) -> dict[str, Cell]:
        cells: dict[str, Cell] = {
            key: (str(int(run[key])), run[key]) for key in ("seed", FOLD) if pd.notna(run.get(key))
        }
        cells |= {"status": (run["status"], None)} | {key: (f"{run[key]:,}", run[key]) for key in ("epochs", "updates")}
        known = (name for name in self.outcome.measures if pd.notna(run[name]))
        return cells | {measure_name(name): numeric(measure_text(name, run[name], 0), run[name]) for name in known}

    def run(self, row: int, replays: bool = True, early_steps: int = EARLY_STEPS) -> str:
        outcome, batch, charts, notices = self.outcome, self.outcome.locate(row), [], []
        (run,) = outcome.result_rows(np.array([row])).to_dict("records")
        try:
            if not replays:
                raise InputError("It is too long for this file; the Perceptrons tab of TensorBoard replays any run.")
            again = self.replay(row, early_steps)
        except InputError as error:
            notices.append(f"This run is not replayed here. {error}")
        else:
            if any(again.results[name][0] != run[name] for name in ("epochs", "updates")):
                notices.append(
                    "The replay ends elsewhere than the row: it ran on the CPU, with this release's rounding."
                )
            if again.frames:
                outline = replace(batch.section.outline, feature_names=again.feature_names)
                plane = Plane(again.x, again.y, outline, batch.section.subgrid.config.get("rule.tie"))
                charts.append(plane.moving(again.frames))
            charts.append(run_curves(again.history))
        return html(
            "run",
            title=f"Row {row}: {outcome.label(run, outcome.varying_keys)}, lr={run['lr']:.6g}",
            facts={name: text for name, (text, _) in self._cells(run).items()},
            command=f"{overview.command_for('trace', self.folder)} --row {row}",
            notices=notices + ["Rows are numbered anew as the sweep goes on."] * outcome.partial,
            charts=charts,
        )


def _spread_chart(group: Group, listed: list[tuple[int, dict]], shares: list[float]) -> vega.Chart:
    name = group.criterion.measure
    rows = [
        {"x": share, "y": vega.number(run[name]), "status": run["status"], "opens": f"row={number}"}
        | {"tip": f"row {number}, seed {run['seed']}\n{measure_name(name)}: {measure_text(name, run[name], group.cap)}"}
        for share, (number, run) in zip(shares, listed, strict=True)
    ]
    colour = vega.category("status", ["converged", "max_epochs", "diverged"], (vega.BLUE, vega.GREY, vega.RED))
    dots = vega.layer(rows, "circle", {"size": 60, "opacity": 1}, color=colour)
    axes = vega.axis("x", "share of the runs", [0, 1], percent=True), Measure.mean_of(name).axis([r["y"] for r in rows])
    return vega.Chart(
        "Its runs, in order", [vega.panel("", [dots], *axes) | {"height": 190}], "Choose a point to replay it."
    )
