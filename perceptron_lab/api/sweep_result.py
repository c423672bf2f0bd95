"""What `sweep`, `resume` and `load` return."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from perceptron_lab.analysis.best import Best
from perceptron_lab.api.choosing import Choice
from perceptron_lab.api.numbering import Setting, setting_index
from perceptron_lab.api.results import AltairChart, OpenedSweep
from perceptron_lab.errors import InputError
lazy from perceptron_lab.model import PerceptronBatch


class Sweep:
    """A sweep's tables as DataFrames, with its best setting, its charts and its models."""

    def __init__(self, outcome: OpenedSweep):
        self.outcome = outcome  # all that the views are made from; it may change in any release

    def __repr__(self) -> str:
        done = f"partial, {self.outcome.finished_runs:,} of " if self.partial else ""
        return f"<Sweep {self.path}: {done}{self.outcome.plan.runs:,} perceptrons>"

    @property
    def path(self) -> Path:
        """The sweep's folder."""
        return self.outcome.path

    @property
    def partial(self) -> bool:
        """Whether rows are still missing."""
        return self.outcome.partial

    @property
    def results(self) -> pd.DataFrame:
        """One row for each perceptron."""
        return self.outcome.results

    @cached_property
    def summary(self) -> pd.DataFrame:
        """One row for each setting. A quantile that falls among the unfinished runs is infinite."""
        settings = self.outcome.settings
        return settings.set_axis(setting_index(len(settings)))

    @property
    def history(self) -> pd.DataFrame:
        """One row for each epoch of the first seeds."""
        return self.outcome.history

    def best(self, where: Mapping[str, Any] | None = None, /, **more: Any) -> Choice:
        """Return the best setting, with its interval and ties. Keys narrow the field: `best(rule="delta")`."""
        return self.outcome.best(where, **more)

    def chart(self, name: str) -> AltairChart:
        """Return one of the page's charts, such as `epochs_against_rate`, as an Altair chart to restyle and save."""
        return self.outcome.chart(name)

    def model(self, row: int | pd.Series | pd.DataFrame | Best) -> PerceptronBatch:
        """Return a run as a module that takes raw data and predicts the original labels.

        `row` is a row of `results` or its index. A row or index of `summary`, or `best()`, is that setting's first run.
        """
        return self.outcome.model(self._number_of(row))

    def _number_of(self, row: int | pd.Series | pd.DataFrame | Best) -> int:
        """Return the number of the row that is meant. A table's row goes by its keys, since its index may be any."""
        match row:
            case Best():
                return self.outcome.row_like(row.leader)
            case Setting():
                return self.outcome.row_like(self.outcome.settings.iloc[row])
            case pd.Series():
                return self.outcome.row_like(row)
            case pd.DataFrame() if len(row) == 1:
                return self.outcome.row_like(row.iloc[0])
            case pd.DataFrame():
                raise InputError(f"A model is one row of the results, and this table has {len(row):,}.")
            case _:
                return int(row)
