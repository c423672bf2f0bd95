"""Several sweeps on one chart, with a colour for each."""

from collections.abc import Mapping

from perceptron_lab.analysis.best import Verdict
from perceptron_lab.analysis.groups import Group, spread_over
from perceptron_lab.analysis.intervals import with_intervals
from perceptron_lab.analysis.outcome import Outcome
from perceptron_lab.analysis.pairing import matched_groups
from perceptron_lab.report.charts import vega
from perceptron_lab.report.charts.arranging import drawn_rates
from perceptron_lab.report.charts.measures import EPOCHS, Measure
from perceptron_lab.report.charts.vega import Chart, Json, layer, number


def together(sweeps: Mapping[str, Outcome]) -> Chart:
    """Groups that match, and are judged alike, share a panel."""
    names, colour = [*sweeps], vega.category("line", [*sweeps])
    by_panel: dict[tuple[int, str], list[tuple[str, Group]]] = {}
    for place, groups in enumerate(matched_groups([*sweeps.values()])):
        for index, group in groups.items():
            by_panel.setdefault((place, group.criterion.measure), []).append((names[index], group))
    panels = []
    for members in spread_over([*by_panel.values()], vega.MOST_PANELS):
        name = members[0][1].criterion.measure
        measure = EPOCHS if name == "epochs" else Measure.mean_of(name)
        rows = [row for line, group in members for row in _line(sweeps[line], group, measure, line)]
        layers = [
            layer(rows, "area", {"opacity": 0.2}, color=colour, y=vega.amount("low"), y2={"field": "high"}),
            layer(rows, "line", color=colour),
            layer(rows, "circle", {"opacity": 1}, color=colour),
            layer([row for row in rows if row["is_best"]], "point", {"size": 170, "opacity": 1}, color=colour),
        ]
        x = vega.axis("x", "learning rate", [row["x"] for row in rows], log=True)
        whole_range = [1, max(group.cap for _, group in members)] * (measure is EPOCHS)
        y = measure.axis([row[end] for row in rows for end in ("y", "low", "high")] + whole_range)
        panels.append(vega.panel(members[0][1].label, layers, x, y))
    note = "Bands span 95% intervals, and a ring marks a best rate."
    note += " A median beyond max_epochs has no point, nor has a mean over runs that diverged."
    return Chart("By learning rate", panels, note + vega.left_out(len(panels), len(by_panel), "panels"))


def _line(outcome: Outcome, group: Group, measure: Measure, line: str) -> list[Json]:
    best, rows = outcome.best_rates[group], []
    for row in with_intervals(outcome, drawn_rates(group)).to_dict("records"):
        has_value = not (measure.is_mean and row["share_diverged"])
        y, low, high = (number(row[measure.column + end]) if has_value else None for end in ("", "_low", "_high"))
        has_band = None not in (y, low, high) and (low or not measure.name.endswith("loss"))
        rows.append(
            {"x": row["lr"], "y": y, "low": low if has_band else None, "high": high if has_band else None, "line": line}
            | {"is_best": bool(best.verdict is Verdict.BEST and row["lr"] == best.lr)}
            | {"tip": f"{line}\nlr={group.rate_text(row['lr'])}\n{measure.title}: {measure.with_interval(row)}"}
        )
    return rows
