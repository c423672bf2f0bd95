"""A group: the settings that differ only in their rate."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from perceptron_lab.analysis.ranking import Criterion
from perceptron_lab.analysis.wording import measure_text
from perceptron_lab.datasets.record import Outline
from perceptron_lab.engine.measures import EPOCHS, Measure
from perceptron_lab.learning import stopping
from perceptron_lab.sweeps.subgrids import Subgrid
from perceptron_lab.text import counted

LIMIT_KEYS = ("max_epochs", "max_steps", "max_updates")


def spread_over[Item](items: Sequence[Item], count: int) -> list[Item]:
    """At most `count` of the items, evenly spaced, with the first and the last."""
    return [items[i] for i in np.linspace(0, len(items) - 1, min(count, len(items))).round().astype(int)]


@dataclass(frozen=True, eq=False)
class Group:
    number: int
    label: str
    subgrid: Subgrid
    outline: Outline
    rates: pd.DataFrame  # its rows of the summary, by rising rate
    leader: pd.Series  # the one of them that ranks first
    theory: Mapping[str, Any]  # see `analysis.evidence`
    constant: float | None  # the best constant answer's measure of `fit`, if it is known

    @property
    def cap(self) -> int:
        return self.subgrid.config["max_epochs"]

    @property
    def loss(self) -> str:
        return self.subgrid.loss_and_stop(self.outline)[0]

    @property
    def stop(self) -> str:
        return self.subgrid.loss_and_stop(self.outline)[1]

    @property
    def hold(self) -> int:
        return stopping.epochs_to_hold(self.stop, self.subgrid.config["hold"], self.subgrid.config["patience"])

    @property
    def criterion(self) -> Criterion:
        return Criterion.of(self.subgrid, self.outline)

    @property
    def fit(self) -> Criterion:
        return Criterion.of_fit(self.subgrid, self.outline)

    @property
    def limits(self) -> dict[str, int]:
        """What may end a run that has not converged."""
        return {key: self.subgrid.config[key] for key in LIMIT_KEYS if self.subgrid.config[key]}

    @property
    def limits_text(self) -> str:
        return " or ".join(counted(count, key[4:-1]) for key, count in self.limits.items())

    def measure_text(self, measure: Measure | str, value: float) -> str:
        is_cut_short = measure in (EPOCHS, "epochs") and np.isinf(value) and len(self.limits) > 1
        return "over budget" if is_cut_short else measure_text(measure, value, self.cap)

    @property
    def scaling_advice(self) -> str:
        is_open = self.subgrid.config.get("dataset.standardize") is False and not self.outline.is_sparse
        return ", or dataset.standardize=true" * is_open

    def some_rates(self, count: int) -> pd.DataFrame:
        return self.rates.iloc[spread_over(range(len(self.rates)), count)]

    def number_of(self, key: str) -> float:
        """Its value of a key such as `tol`, which may differ within a subgrid."""
        return self.leader.get(key, self.subgrid.axes[key][0])

    def rate_text(self, lr: float) -> str:
        """With enough digits to tell it from its neighbours."""
        return f"{lr:.{self._rate_digits}g}"

    @cached_property
    def _rate_digits(self) -> int:
        rates = np.sort(self.subgrid.axes["lr"])
        closest = np.min(np.diff(rates) / rates[1:], initial=1.0)
        return min(17, max(3, int(np.ceil(1 - np.log10(closest)))))
