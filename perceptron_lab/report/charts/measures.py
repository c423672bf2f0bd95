"""What can be plotted of a setting. The means are whichever the summary has."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from perceptron_lab.analysis.tables import Tables
from perceptron_lab.analysis.wording import measure_name, measure_text, percent, span
from perceptron_lab.report.charts import vega


@dataclass(frozen=True)
class Measure:
    name: str
    title: str
    column: str  # of the summary

    @classmethod
    def mean_of(cls, name: str) -> Measure:
        return cls(name, measure_name(name), f"mean_{name}")

    @property
    def is_mean(self) -> bool:
        return self.column.startswith("mean_")

    @property
    def is_share(self) -> bool:
        return self.name.startswith("share")

    def text(self, value: float, cap: int) -> str:
        return "" if math.isnan(value) else percent(value) if self.is_share else measure_text(self.name, value, cap)

    def with_interval(self, row: Mapping[str, Any]) -> str:
        """Of a row that has its intervals."""
        value, low, high = (self.text(row[self.column + end], row["max_epochs"]) for end in ("", "_low", "_high"))
        return f"{value} ({span(low, high)})" if low != high else value

    def axis(self, values: Any) -> vega.Json:
        values = [0, 1] if self.is_share else values
        is_log = self.name.endswith(("loss", "lr", "epochs", "updates", "norm", "teacher_error"))
        return vega.axis("y", self.title, values, is_log, percent=self.is_share or self.name.endswith("error"))


EPOCHS = Measure("epochs", "median epochs", "epochs_median")
CONVERGED = Measure("share_converged", "share converged", "share_converged")
DIVERGED = Measure("share_diverged", "share diverged", "share_diverged")
BEST_RATE = Measure("best_lr", "best rate", "lr")


def measures_of(tables: Tables) -> dict[str, Measure]:
    stops = any(group.stop != "never" for group in tables.groups)
    found = [*[EPOCHS, CONVERGED] * stops, DIVERGED, *map(Measure.mean_of, tables.measures)]
    return {each.name: each for each in found}


def training_twin(measure: str, tables: Tables) -> str | None:
    """What is drawn dashed beside a held-out measure. Fresh data has no training set to speak of."""
    twin = measure.replace("test_", "train_").replace("validation_", "train_")
    return twin if twin != measure and twin in tables.measures and not tables.is_on_line else None
