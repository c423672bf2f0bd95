"""What a chart shows of one setting: a value with its interval, or a mark that says why there is none."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from perceptron_lab.analysis.best import Best, Verdict
from perceptron_lab.analysis.outcome import Outcome
from perceptron_lab.analysis.ranking import mostly_diverged
from perceptron_lab.analysis.regimes import Regime
from perceptron_lab.engine.measures import BEST_RATE, CONVERGED, EPOCHS, Measure
from perceptron_lab.report import overview
from perceptron_lab.report.charts import vega
from perceptron_lab.report.charts.measures import Setting, estimate, estimate_text, is_spoilt

SOME_DIVERGED = "some runs diverged"
NO_BEST = "no best rate"
# A setting with no value to draw has a mark at the top of its panel, whose shape gives the reason.
MARK_SHAPES = frozendict(
    {
        Regime.TOO_SLOW: "triangle-up",
        Regime.HOVERING: "diamond",
        Regime.LEVELLED: "square",
        Regime.GROWING: "cross",
        Regime.UNKNOWN: "circle",
        Regime.DIVERGED: vega.CROSS,
        SOME_DIVERGED: vega.CROSS,
        NO_BEST: "circle",
    }
)


class Reading(NamedTuple):
    """What one setting shows of a measure."""

    value: float
    low: float
    high: float
    text: str  # for the tooltip
    mark: str | None  # the reason why the value is not drawn


@dataclass
class Reader:
    """Reads the settings of one sweep, which come from `with_intervals`."""

    outcome: Outcome

    def read(self, setting: Setting, measure: Measure) -> Reading:
        if measure is BEST_RATE:
            return self._read_best_rate(setting)
        if measure is EPOCHS:
            return self._read_epochs(setting)
        value, low, high = estimate(measure, setting)
        mark = SOME_DIVERGED if is_spoilt(measure, setting) else None
        return Reading(value, low, high, estimate_text(measure, setting), mark)

    def _read_best_rate(self, leader: Setting) -> Reading:
        """A group's leading rate, with the span of the rates that tie with it."""
        rate = leader["lr"]
        best = self.best_of(leader)
        if best is None:
            return Reading(rate, rate, rate, "this", mark=None)
        tied = [rate, *best.ties["lr"]]
        mark = None if best.verdict is Verdict.BEST else NO_BEST
        return Reading(rate, min(tied), max(tied), overview.best_rate_text(best), mark)

    def _read_epochs(self, setting: Setting) -> Reading:
        """The median epochs, with the quartiles."""
        median = setting[EPOCHS.column]
        high = min(setting["epochs_q75"], setting["max_epochs"])
        text = f"{estimate_text(EPOCHS, setting)}\nconverged: {estimate_text(CONVERGED, setting)}"
        mark = None
        if math.isinf(median):
            otherwise = Regime.DIVERGED if mostly_diverged(setting) else Regime.UNKNOWN
            mark = self._regime_by_setting.get(setting["setting"], otherwise)
        return Reading(median, setting["epochs_q25"], high, text, mark)

    def best_of(self, setting: Setting) -> Best | None:
        """The verdict on the rates of the setting's group. Only the groups that the views show have one."""
        return self._best_by_group.get(self._group_number(setting))

    def fit_measure(self, setting: Setting) -> Measure:
        """The measure by which the setting's fit is judged."""
        best = self.best_of(setting)
        group = best.group if best else self.outcome.group(self._group_number(setting))
        return group.fit.measure

    def _group_number(self, setting: Setting) -> int:
        return setting["setting"] // self.outcome.rate_count

    @cached_property
    def _best_by_group(self) -> dict[int, Best]:
        return {group.number: best for group, best in self.outcome.best_rates.items()}

    @cached_property
    def _regime_by_setting(self) -> dict[int, Regime]:
        by_setting: dict[int, Regime] = {}
        for group, regimes in self.outcome.regimes.items():
            by_setting.update(zip(group.rates["setting"], regimes, strict=True))
        return by_setting
