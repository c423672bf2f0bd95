"""From a setting to its runs, and from a run to its curve and its boundary."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from perceptron_lab.analysis.groups import Group, spread_over
from perceptron_lab.analysis.intervals import with_intervals
from perceptron_lab.analysis.outcome import Outcome
from perceptron_lab.analysis.retraining import EARLY_STEPS, Replayed
from perceptron_lab.analysis.wording import measure_text
from perceptron_lab.engine.measures import EPOCHS, UPDATES
from perceptron_lab.errors import InputError
from perceptron_lab.report import notes, overview
from perceptron_lab.report.charts import vega
from perceptron_lab.report.charts.by_epoch import run_curves
from perceptron_lab.report.charts.measures import has_stop_test, measure_axis, offered_measures
from perceptron_lab.report.charts.planes import Plane
from perceptron_lab.report.page.cells import Cell, TableRow, cell_texts, numeric_cell, setting_cells
from perceptron_lab.report.page.markup import html
from perceptron_lab.sweeps.merge import FOLD
from perceptron_lab.sweeps.plan import Section
from perceptron_lab.text import command_line

LISTED_RUNS = 60
COUNTS = (EPOCHS, UPDATES)
STATUS_COLOURS = frozendict(converged=vega.BLUE, max_epochs=vega.GREY, diverged=vega.RED)
TOO_LONG = "It is too long for this file; the Perceptrons tab of TensorBoard replays any run."
ENDS_ELSEWHERE = "The replay ends elsewhere than the row: it ran on the CPU, with this release's rounding."

type Result = Mapping[str, Any]  # a row of the results
type Replayer = Callable[[int, int], Replayed]  # from a row's number, and how many steps to take one by one


@dataclass
class RunViews:
    """Makes the views that open in the dialog: that of a setting, and that of one run."""

    outcome: Outcome
    folder: Path
    replay: Replayer

    def ranked_runs(self, setting: int) -> tuple[Group, pd.DataFrame]:
        """A setting's group, and its runs from the best to the worst. Those that failed come last."""
        if not (self.outcome.settings["setting"] == setting).any():
            raise InputError(f"There is no finished setting {setting}.")
        group = self.outcome.group(setting // self.outcome.rate_count)
        columns = [measure.name for measure in (*COUNTS, *self.outcome.mean_measures)]
        runs = self.outcome.runs_with(setting, ["status", *columns])

        measure = group.criterion.measure
        values = runs[measure.name] if measure.less_is_better else -runs[measure.name]
        lost_the_race = (runs["status"] != "converged") & group.criterion.is_race
        diverged = runs["status"] == "diverged"
        order = np.lexsort([values, lost_the_race, diverged])  # the last key decides first
        return group, runs.iloc[order]

    def setting_view(self, number: int) -> str:
        """The HTML of a setting's figures, and of some of its runs."""
        group, runs = self.ranked_runs(number)
        its_row = group.rates[group.rates["setting"] == number]
        (setting,) = with_intervals(self.outcome, its_row).to_dict("records")
        cells = setting_cells(setting, offered_measures(self.outcome), can_converge=has_stop_test(group))

        positions = spread_over(range(len(runs)), LISTED_RUNS)
        listed = runs.iloc[positions].to_dict("index")
        shares = [(position + 1) / len(runs) for position in positions]
        note = notes.joined(
            "Brackets hold 95% intervals.",
            notes.left_out(len(listed), len(runs), "runs, evenly spread from the first to the last"),
            f"Only its first {len(runs):,} runs are looked at." if len(runs) < setting["runs"] else "",
        )
        return html(
            "setting",
            title=overview.setting_name(group, setting["lr"]),
            facts={"runs": f"{setting['runs']:,}", **cell_texts(cells)},
            featured=featured_runs(group, runs),
            chart=_spread_chart(group, listed, shares),
            rows=[TableRow(f"row={row}", f"row {row}", self._cells(result)) for row, result in listed.items()],
            note=note,
        )

    def run_view(self, row: int, replays: bool = True, early_steps: int = EARLY_STEPS) -> str:
        """The HTML of a row of the results. If it `replays`, the run is trained again for its charts."""
        outcome = self.outcome
        section = outcome.rows.locate(row).section
        (result,) = outcome.result_rows(np.array([row])).to_dict("records")
        charts = []
        notices = []
        try:
            if not replays:
                raise InputError(TOO_LONG)
            replayed = self.replay(row, early_steps)
        except InputError as error:
            notices.append(f"This run is not replayed here. {error}")
        else:
            if any(replayed.results[count.name][0] != result[count.name] for count in COUNTS):
                notices.append(ENDS_ELSEWHERE)
            charts = _replay_charts(replayed, section)
        if outcome.partial:
            notices.append("Rows are numbered anew as the sweep goes on.")
        return html(
            "run",
            title=f"Row {row}: {outcome.label(result, outcome.varying_keys)}, lr={result['lr']:.6g}",
            facts=cell_texts(self._cells(result)),
            command=command_line("trace", str(self.folder), "--row", str(row)),
            notices=notices,
            charts=charts,
        )

    def _cells(self, result: Result) -> dict[str, Cell]:
        cells = {}
        for key in ("seed", FOLD):
            if pd.notna(result.get(key)):
                cells[key] = Cell(str(int(result[key])), result[key])
        cells["status"] = Cell(result["status"])
        for count in COUNTS:
            cells[count.label] = Cell(f"{result[count.name]:,}", result[count.name])
        for measure in self.outcome.mean_measures:
            value = result[measure.name]
            if pd.notna(value):
                cells[measure.label] = numeric_cell(measure_text(measure, value, cap=0), value)
        return cells


def featured_runs(group: Group, ranked_runs: pd.DataFrame) -> dict[str, int]:
    """The rows of the first, the median and the last of a setting's runs, by what their buttons say."""
    rows = ranked_runs.index
    if len(rows) == 1:
        return {"The only run": int(rows[0])}
    if not group.criterion.is_race:
        first, last = "Best run", "Worst run"
    elif ranked_runs["status"].iloc[0] == "converged":
        first, last = "Fastest run", "Slowest run"
    else:
        first, last = "First run", "Last run"
    middle = (len(rows) - 1) // 2
    return {first: int(rows[0]), "Median run": int(rows[middle]), last: int(rows[-1])}


def _replay_charts(replayed: Replayed, section: Section) -> list[vega.Chart]:
    curves = run_curves(replayed.history)
    if not replayed.frames:
        return [curves]
    data_info = replace(section.data_info, feature_names=replayed.feature_names)
    plane = Plane(replayed.x, replayed.y, data_info, section.subgrid.config.rule.tie)
    return [plane.moving(replayed.frames), curves]


def _spread_chart(group: Group, results: Mapping[int, Result], shares: list[float]) -> vega.Chart:
    """Some runs, given by their rows, against the share of all runs that rank no lower."""
    measure = group.criterion.measure
    points = []
    for share, (row, result) in zip(shares, results.items(), strict=True):
        value = result[measure.name]
        tip = f"row {row}, seed {result['seed']}\n{measure.label}: {measure_text(measure, value, group.cap)}"
        point = {"x": share, "y": vega.number(value), "status": result["status"]}
        points.append(point | {"opens": f"row={row}", "tip": tip})
    colour = vega.category("status", list(STATUS_COLOURS), list(STATUS_COLOURS.values()))
    dots = vega.layer(points, "circle", {"size": 60, "opacity": 1}, color=colour)
    x_axis = vega.axis("x", "share of the runs", [0, 1], percent=True)
    y_axis = measure_axis(measure, vega.heights(points), title=measure.label)
    panel = vega.panel("", [dots], x_axis, y_axis) | {"height": 190}
    return vega.Chart("Its runs, in order", [panel], "Choose a point to replay it.")
