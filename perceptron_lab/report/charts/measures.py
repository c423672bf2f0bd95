"""Which measures a sweep's views offer, and how a setting's value of one is written and drawn."""

import math
from collections.abc import Mapping
from typing import Any

from perceptron_lab.analysis.groups import Group
from perceptron_lab.analysis.tables import Tables
from perceptron_lab.analysis.wording import measure_text, span
from perceptron_lab.engine.measures import CONVERGED, DIVERGED, EPOCHS, Kind, Measure
from perceptron_lab.report.charts import vega

type Setting = Mapping[str, Any]  # a row of the summary


def has_stop_test(*groups: Group) -> bool:
    """Whether the runs of any of these groups can converge."""
    return any(group.stop != "never" for group in groups)


def offered_measures(tables: Tables) -> list[Measure]:
    """The measures that each setting of a sweep has a value of."""
    of_stopping = [EPOCHS, CONVERGED] if has_stop_test(*tables.groups) else []
    return [*of_stopping, DIVERGED, *tables.mean_measures]


def training_twin(measure: Measure, tables: Tables) -> Measure | None:
    """What is drawn dashed beside a held-out measure. Fresh data has no training set to speak of."""
    if not measure.is_held_out or tables.is_on_line:
        return None
    twin = measure.on("train")
    return twin if twin in tables.mean_measures else None


def is_loss(measure: Measure) -> bool:
    return measure.kind is Kind.LOSS


def is_spoilt(measure: Measure, setting: Setting) -> bool:
    """Whether the value is a mean over runs of which some diverged. Such weights have no error worth the name."""
    return measure.is_mean and bool(setting[DIVERGED.column])


def estimate(measure: Measure, setting: Setting) -> tuple[float, float, float]:
    """The setting's value, and the ends of its interval. The setting comes from `with_intervals`."""
    column = measure.column
    return setting[column], setting[f"{column}_low"], setting[f"{column}_high"]


def value_text(measure: Measure, value: float, cap: int) -> str:
    """A value as text, or nothing if it is not known. `cap` is the setting's `max_epochs`."""
    return "" if math.isnan(value) else measure_text(measure, value, cap)


def estimate_text(measure: Measure, setting: Setting) -> str:
    """The setting's value as text, with its interval in brackets."""
    cap = setting["max_epochs"]
    value, low, high = (value_text(measure, number, cap) for number in estimate(measure, setting))
    return value if low == high else f"{value} ({span(low, high)})"


def measure_axis(measure: Measure, values: Any = (), title: str | None = None) -> vega.Json:
    """A y axis with room for the values. That of a share always runs from 0 to 1."""
    if measure.is_share:
        values = [0, 1]
    return vega.axis("y", title or measure.title, values, log=measure.is_log, percent=measure.is_percentage)
