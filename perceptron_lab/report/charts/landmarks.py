"""What a chart by learning rate points out: the best rate, the first at which most runs diverge, and theory's limit."""

from collections.abc import Sequence
from typing import NamedTuple

from perceptron_lab.analysis import findings
from perceptron_lab.analysis.best import Best, Verdict
from perceptron_lab.analysis.ranking import mostly_diverged
from perceptron_lab.engine.measures import EPOCHS, Measure
from perceptron_lab.report.charts import vega
from perceptron_lab.report.charts.measures import Setting
from perceptron_lab.report.charts.vega import Json

LABEL_OFFSET = 18  # pixels from the best point to its label


class RateLine(NamedTuple):
    """One group's line in a panel."""

    best: Best
    settings: list[Setting]  # by rising rate


class _Limit(NamedTuple):
    label: str
    colour: str


def landmark_layers(lines: Sequence[RateLine], measure: Measure) -> list[Json | None]:
    """The layers that go over one panel's lines."""
    layers = _best_rate_layers(lines, measure)
    for index, (rate, limit) in enumerate(sorted(_limits(lines).items())):
        layers += _limit_layers(rate, limit, is_first=index == 0)
    return layers


def _best_rate_layers(lines: Sequence[RateLine], measure: Measure) -> list[Json | None]:
    """A ring and a label at each best rate, if this is the measure that chose it."""
    rings: list[Json] = []
    for best, _ in lines:
        if best.verdict is Verdict.BEST and best.group.criterion.measure is measure:
            rate = best.group.rate_text(best.leader["lr"])
            rings.append({"x": best.lr, "y": vega.number(best.value), "text": f"best {rate}"})
    from_the_top = sorted(rings, key=lambda ring: ring["y"] or 0, reverse=True)
    lowest_at_each_rate = {ring["x"]: ring for ring in from_the_top}
    offset = LABEL_OFFSET if measure is EPOCHS else -LABEL_OFFSET  # any other axis ends just under the best
    return [
        vega.layer(rings, "point", {"size": 150, "color": vega.INK, "opacity": 1, "fill": None}),
        vega.text_layer(list(lowest_at_each_rate.values()), {"dy": offset, "fontWeight": "bold"}),
    ]


def _limits(lines: Sequence[RateLine]) -> dict[float, _Limit]:
    """The rates at which runs begin to diverge. Theory's is given only for a line that has its panel to itself."""
    limits = {}
    for best, settings in lines:
        diverging = [setting["lr"] for setting in settings if mostly_diverged(setting)]
        if diverging:
            limits[diverging[0]] = _Limit(f"diverges at {best.group.rate_text(diverging[0])}", vega.RED)
    if len(lines) == 1:
        best, settings = lines[0]
        stable = findings.stability_limit(best.group)
        if stable and settings[0]["lr"] < stable.low < settings[-1]["lr"]:
            source = "first draws" if best.group.data_info.per_seed else "theory"
            limits.setdefault(stable.low, _Limit(f"{source}: stable below {stable.low:.4g}", vega.GREY))
    return limits


def _limit_layers(rate: float, limit: _Limit, is_first: bool) -> list[Json | None]:
    """An upright rule and its label, which is on the left of the first rule and on the right of any other."""
    rows = [{"x": rate, "text": limit.label}]
    top = {"value": 0}
    bottom = {"value": "height"}
    label_style = {"angle": 270, "align": "left", "dx": 4, "dy": -8 if is_first else 9}
    return [
        vega.layer(rows, "rule", {"color": limit.colour, "strokeDash": [3, 3]}, y=top, y2=bottom),
        vega.text_layer(rows, label_style, y=bottom),
    ]
