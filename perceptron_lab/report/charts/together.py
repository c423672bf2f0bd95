"""Several sweeps on one chart, with a colour for each."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from perceptron_lab.analysis.best import Verdict
from perceptron_lab.analysis.groups import Group, spread_over
from perceptron_lab.analysis.intervals import with_intervals
from perceptron_lab.analysis.outcome import Outcome
from perceptron_lab.analysis.pairing import matched_groups
from perceptron_lab.engine.measures import EPOCHS, Measure
from perceptron_lab.report import notes
from perceptron_lab.report.charts import vega
from perceptron_lab.report.charts.arranging import drawn_rates
from perceptron_lab.report.charts.measures import Setting, estimate, estimate_text, is_loss, is_spoilt, measure_axis
from perceptron_lab.report.charts.vega import Chart, Json


class _Line(NamedTuple):
    """One group of one sweep."""

    label: str  # the sweep's
    outcome: Outcome
    group: Group


def together(sweeps: Mapping[str, Outcome]) -> Chart:
    """The sweeps, which are given by their labels, against the learning rate."""
    colour = vega.category("line", list(sweeps))
    lines_by_panel = _lines_by_panel(sweeps)
    panels = [_panel(lines, colour) for lines in spread_over(lines_by_panel, vega.MOST_PANELS)]
    note = notes.joined(
        "Bands span 95% intervals, and a ring marks a best rate.",
        "A median beyond max_epochs has no point, nor has a mean over runs that diverged.",
        notes.left_out(len(panels), len(lines_by_panel), "panels"),
    )
    return Chart("By learning rate", panels, note)


def _lines_by_panel(sweeps: Mapping[str, Outcome]) -> list[list[_Line]]:
    """Groups that match, and are ranked by the same measure, share a panel."""
    labels = list(sweeps)
    outcomes = list(sweeps.values())
    panels = defaultdict(list)
    for match_number, groups in enumerate(matched_groups(outcomes)):
        for index, group in groups.items():
            panels[match_number, group.criterion.measure].append(_Line(labels[index], outcomes[index], group))
    return list(panels.values())


def _panel(lines: list[_Line], colour: Json) -> Json:
    first_group = lines[0].group
    measure = first_group.criterion.measure
    points = [*_points(line, measure) for line in lines]
    best_points = [point for point in points if point["is_best"]]
    layers = [
        vega.range_layer(points, "area", {"opacity": 0.2}, colour),
        vega.layer(points, "line", color=colour),
        vega.layer(points, "circle", {"opacity": 1}, color=colour),
        vega.layer(best_points, "point", {"size": 170, "opacity": 1}, color=colour),
    ]
    x_axis = vega.axis("x", "learning rate", [point["x"] for point in points], log=True)
    heights = vega.heights(points)
    if measure is EPOCHS:
        heights += [1, max(line.group.cap for line in lines)]
    return vega.panel(first_group.label, layers, x_axis, measure_axis(measure, heights))


def _points(line: _Line, measure: Measure) -> list[Json]:
    best = line.outcome.best_rates[line.group]
    points = []
    for setting in with_intervals(line.outcome, drawn_rates(line.group)).to_dict("records"):
        rate = setting["lr"]
        is_best = bool(best.verdict is Verdict.BEST and rate == best.lr)
        tip = f"{line.label}\nlr={line.group.rate_text(rate)}\n{measure.title}: {estimate_text(measure, setting)}"
        point = {"x": rate, "line": line.label, "is_best": is_best, "tip": tip}
        points.append(point | _value_and_band(setting, measure))
    return points


def _value_and_band(setting: Setting, measure: Measure) -> Json:
    """The fields y, low and high, with None for what cannot be drawn."""
    if is_spoilt(measure, setting):
        return {"y": None, "low": None, "high": None}
    value, low, high = (vega.number(number) for number in estimate(measure, setting))
    leaves_the_axis = is_loss(measure) and low == 0  # a loss's axis is logarithmic
    if None in (value, low, high) or leaves_the_axis:
        return {"y": value, "low": None, "high": None}
    return {"y": value, "low": low, "high": high}
