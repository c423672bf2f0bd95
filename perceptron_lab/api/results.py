"""A sweep's folder, opened."""

import tempfile
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
lazy import altair

from perceptron_lab.analysis.best import Best
from perceptron_lab.analysis.outcome import Outcome
from perceptron_lab.analysis.retraining import EARLY_STEPS, Replayed, as_run_results, replayed
from perceptron_lab.analysis.summary import write_summary
from perceptron_lab.api.choosing import Choice, for_raw_data
from perceptron_lab.api.numbering import Setting, setting_index
from perceptron_lab.api.placement import Machine
from perceptron_lab.errors import InputError
from perceptron_lab.report.charts.catalogue import Charts
from perceptron_lab.report.page.sweep import SweepViews
from perceptron_lab.sweeps.merge import FOLD, merge_history, merge_results
from perceptron_lab.sweeps.plan import Batch
from perceptron_lab.sweeps.runner import Trainer
from perceptron_lab.sweeps.sources import Sources
from perceptron_lab.sweeps.store import Store, open_table
lazy from perceptron_lab.model import PerceptronBatch


class Sweep(Outcome):
    """`results`, `summary` and `history` are DataFrames. `partial` says whether rows are still missing."""

    def __init__(self, store: Store, sources: Sources):
        self.path, self._store, self._sources = store.path, store, sources
        sources.folder = store.path
        self.seconds: dict[str, float] = {}  # that each stage took, if this process ran it
        self.failed_views: Mapping[str, str] = {}  # likewise, with the cause of each
        self._batches: list[Batch] | None = None
        manifest, is_under_way = store.manifest, store.work.exists()
        if not (missing := store.missing_tables()):
            super().__init__(manifest, store.path)
            return
        if not is_under_way:
            raise InputError(
                f"{store.path / missing[0]} is missing or damaged. Put it back, or use `resume` to train it again."
            )
        # The folder may be read-only, or in use, so the tables of what is done so far go elsewhere.
        self._scratch, self._batches = tempfile.TemporaryDirectory(), store.parts.finished()
        super().__init__(manifest, Path(self._scratch.name))
        write_summary(store, self._batches, self._folder)
        merge_history(store, self._batches, self._folder / "history.parquet")

    def __repr__(self) -> str:
        done = f"partial, {self.finished_runs:,} of " if self.partial else ""
        return f"<Sweep {self.path}: {done}{self.plan.runs:,} perceptrons>"

    def _table(self, name: str) -> Path:
        if name == "results.parquet" and self._batches is not None and not (self._folder / name).exists():
            if not self._store.missing_tables():
                raise InputError(f"The sweep in {self.path} has finished since it was loaded. Load it again.")
            merge_results(self._store, self._batches, self._folder / name)
        return self._folder / name

    @cached_property
    def summary(self) -> pd.DataFrame:
        """One row for each setting. A quantile that falls among the unfinished runs is infinite."""
        return self.settings.set_axis(setting_index(len(self.settings)))

    def best(self, where: Mapping[str, Any] | None = None, /, **more: Any) -> Choice:
        """The best setting, with its interval and ties. Keys narrow the field: `best(rule="delta", init="zeros")`."""
        best = super().best(where, **more)
        first_run = self.locate(int(self.runs_with(best.leader["setting"], []).index[0]))
        return Choice(**vars(best), trainer=Trainer(self.plan, self._sources), first_run=first_run)

    def finished_batches(self) -> Iterable[Batch]:
        return self.plan.batches() if self._batches is None else self._batches

    def replay(self, row: int, early_steps: int = EARLY_STEPS) -> Replayed:
        """Train a row of `results` again on the CPU, for its learning curve and its boundary."""
        return replayed(Trainer(self.plan, self._sources, threads=1), self.locate(row), early_steps)

    def chart(self, name: str) -> altair.TopLevelMixin:
        """One of the page's charts, such as `epochs_against_rate`, as an Altair chart to restyle and save."""
        return altair.ConcatChart.from_dict(Charts(self).named(name).spec())

    def views(self, name: str = "0") -> SweepViews:
        """The page's, under the name that this sweep has in addresses."""
        return SweepViews(name, self, self.path, self.replay)

    def _index_of(self, row: int | pd.Series | pd.DataFrame | Best) -> int:
        """A row of a table goes by its keys, since a sorted or merged table has another index."""
        if isinstance(row, pd.DataFrame):
            if len(row) != 1:
                raise InputError(f"A model is one row of the results, and this table has {len(row):,}.")
            row = row.iloc[0]
        row = row.leader if isinstance(row, Best) else self.settings.iloc[row] if isinstance(row, Setting) else row
        if not isinstance(row, pd.Series):
            return int(row)
        is_setting, first = "runs" in row and "seed" not in row, 0
        with open_table(self._table("results.parquet")) as file:
            keys = file.schema_arrow.names[: file.schema_arrow.names.index("status")]
            own = row.reindex([key for key in keys if not (is_setting and key in ("seed", FOLD))])
            for rows in (each.to_pandas() for each in file.iter_batches(columns=list(own.index))):
                if len(matches := np.flatnonzero((rows.eq(own) | (rows.isna() & own.isna())).all(axis=1))):
                    return first + int(matches[0])
                first += len(rows)
        raise InputError(f"That is no row of these results. A row needs its {', '.join(keys)}.")

    def model(self, row: int | pd.Series | pd.DataFrame | Best) -> PerceptronBatch:
        """A run as a module that takes raw data and predicts the original labels.

        `row` is a row of `results` or its index. A row or index of `summary`, or `best()`, is that setting's first run.
        """
        index = self._index_of(row)
        batch = self.locate(index)
        subgrid, outline = batch.section.subgrid, batch.section.outline
        if self.plan.spec.value("save_weights"):
            results = as_run_results(self.result_rows(np.array([index])), batch)
        else:  # training the row again gives the same bits
            results = Machine().trainer(self._store, self._sources).start(batch).finish().results()
        module = Trainer(self.plan, self._sources).module(batch)
        module.take(results)
        return for_raw_data(module, self._sources.dataset(subgrid, outline), batch.fold)
