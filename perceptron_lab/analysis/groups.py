"""A group: the settings that differ only in their rate."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from perceptron_lab.analysis.ranking import Criterion
from perceptron_lab.analysis.wording import measure_text
from perceptron_lab.datasets.record import DataInfo
from perceptron_lab.engine.measures import EPOCHS, Measure
from perceptron_lab.learning import stopping
from perceptron_lab.sweeps.subgrids import Subgrid
from perceptron_lab.text import counted

LIMIT_UNITS = frozendict(max_epochs="epoch", max_steps="step", max_updates="update")
FEWEST_RATE_DIGITS = 3
MOST_RATE_DIGITS = 17  # which tell any two floats apart


def spread_over[Item](items: Sequence[Item], count: int) -> list[Item]:
    """Return at most `count` of the items, evenly spaced, with the first and the last."""
    places = np.linspace(0, len(items) - 1, min(count, len(items)))
    return [items[place] for place in places.round().astype(int)]


def epochs_to_hold(subgrid: Subgrid, data_info: DataInfo) -> int:
    """Return how many epochs in a row must pass the subgrid's stop test."""
    _, stop = subgrid.loss_and_stop(data_info)
    return stopping.epochs_to_hold(stop, subgrid.config.hold, subgrid.config.patience)


@dataclass(frozen=True, eq=False)
class Group:
    """Some settings that differ only in their rate, with what is known of their data."""

    number: int
    label: str
    subgrid: Subgrid
    data_info: DataInfo
    rates: pd.DataFrame  # its rows of the summary, by rising rate
    leader: pd.Series  # the one of them that ranks first
    theory: Mapping[str, Any]  # see `analysis.evidence`
    constant: float | None  # the best constant answer's measure of `fit`, if it is known

    @property
    def cap(self) -> int:
        """The most epochs that a run may take."""
        return self.subgrid.config.max_epochs

    @property
    def loss(self) -> str:
        return self.subgrid.loss_and_stop(self.data_info)[0]

    @property
    def stop(self) -> str:
        return self.subgrid.loss_and_stop(self.data_info)[1]

    @property
    def hold(self) -> int:
        return epochs_to_hold(self.subgrid, self.data_info)

    @property
    def criterion(self) -> Criterion:
        """What its settings are ranked by."""
        return Criterion.of(self.subgrid, self.data_info)

    @property
    def fit(self) -> Criterion:
        """What says how well its weights fit. That is the `criterion`, unless settings are ranked by epochs."""
        return Criterion.of_fit(self.subgrid, self.data_info)

    @property
    def limits(self) -> dict[str, int]:
        """The keys that may end a run that has not converged, with their values."""
        values = {key: self.subgrid.config.by_key[key] for key in LIMIT_UNITS}
        return {key: limit for key, limit in values.items() if limit}

    @property
    def limits_text(self) -> str:
        """The limits in words, such as `1,000 epochs or 5 updates`."""
        return " or ".join(counted(count, LIMIT_UNITS[key]) for key, count in self.limits.items())

    @property
    def scaling_advice(self) -> str:
        """A clause to end some advice with, if the features could be standardized and are not."""
        if self.subgrid.config.dataset.standardize is False and not self.data_info.is_sparse:
            return ", or dataset.standardize=true"
        return ""

    def measure_text(self, measure: Measure, value: float) -> str:
        """Return a measure's value as text. Under a budget, unfinished runs may have ended before the cap."""
        if measure is EPOCHS and np.isinf(value) and len(self.limits) > 1:
            return "over budget"
        return measure_text(measure, value, self.cap)

    def some_rates(self, count: int) -> pd.DataFrame:
        """Return at most `count` of its rows of the summary, evenly spread."""
        return self.rates.iloc[spread_over(range(len(self.rates)), count)]

    def number_of(self, key: str) -> float:
        """Return its value of a key such as `tol`, which may differ within a subgrid."""
        return self.leader.get(key, self.subgrid.axes[key][0])

    def rate_text(self, lr: float) -> str:
        """Return a rate with enough digits to tell it from its neighbours."""
        return f"{lr:.{self._rate_digits}g}"

    @cached_property
    def _rate_digits(self) -> int:
        rates = np.sort(self.subgrid.axes["lr"])
        least_relative_gap = np.min(np.diff(rates) / rates[1:], initial=1.0)
        digits = np.ceil(1 - np.log10(least_relative_gap))
        return int(np.clip(digits, FEWEST_RATE_DIGITS, MOST_RATE_DIGITS))
