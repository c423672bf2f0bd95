"""A sweep's folder, opened: its tables, and the runs behind them."""

import tempfile
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
lazy import altair

from perceptron_lab.analysis.outcome import Outcome
from perceptron_lab.analysis.retraining import EARLY_STEPS, Replayed, replayed
from perceptron_lab.analysis.rows import RowMap
from perceptron_lab.analysis.summary import write_summary
from perceptron_lab.api.choosing import Choice, for_raw_data
from perceptron_lab.api.placement import Machine
from perceptron_lab.engine.measures import Columns
from perceptron_lab.errors import InputError
from perceptron_lab.learning.stopping import STATUS_NAMES
from perceptron_lab.report.charts.catalogue import Charts
from perceptron_lab.report.page.sweep import SweepViews
from perceptron_lab.sweeps.merge import KeyColumns, merge_history, merge_results
from perceptron_lab.sweeps.plan import Batch
from perceptron_lab.sweeps.sources import Sources
from perceptron_lab.sweeps.store import Store, damage_error
from perceptron_lab.sweeps.trainer import Trainer
lazy from perceptron_lab.model import PerceptronBatch

type AltairChart = altair.TopLevelMixin


class OpenedSweep(Outcome):
    """The outcome of a finished or partial sweep, with the data and functions to train any of its runs again."""

    def __init__(self, store: Store, sources: Sources):
        self.path = store.path
        self.sources = sources
        self.seconds: dict[str, float] = {}  # that each stage took, if this process ran it
        self.failed_views: Mapping[str, str] = {}  # likewise, with the cause of each
        self._store = store
        self._finished_batches: list[Batch] | None = None  # of a sweep that is under way
        sources.folder = store.path
        super().__init__(store.manifest, store.path)

        is_under_way = store.work.exists()  # asked first, since the sweep may finish at any moment
        missing = store.missing_tables()
        if missing and not is_under_way:
            raise damage_error(store.path / missing[0])
        if missing:
            self._tabulate_what_is_done()

    def _tabulate_what_is_done(self) -> None:
        """Write the summary and history so far. They go elsewhere, as the folder may be read-only, or in use."""
        self._scratch = tempfile.TemporaryDirectory()
        self._folder = Path(self._scratch.name)
        self._finished_batches = self._store.parts.finished()
        write_summary(self._store, self._finished_batches, self._folder)
        merge_history(self._store, self._finished_batches, self._folder / "history.parquet")

    def _table(self, name: str) -> Path:
        """Return a table's path. A partial sweep's results are large, so they are merged only now."""
        path = self._folder / name
        if name == "results.parquet" and self._finished_batches is not None and not path.exists():
            if not self._store.missing_tables():
                raise InputError(f"The sweep in {self.path} has finished since it was loaded. Load it again.")
            merge_results(self._store, self._finished_batches, path)
        return path

    @cached_property
    def rows(self) -> RowMap:
        if self._finished_batches is None:
            return RowMap.of_finished(self.plan)
        return RowMap(self._finished_batches)

    def best(self, where: Mapping[str, Any] | None = None, /, **more: Any) -> Choice:
        best = super().best(where, **more)
        first_run = self.rows.locate(self.rows.first_of(best.leader["setting"]))
        return Choice(**vars(best), trainer=Trainer(self.plan, self.sources), first_run=first_run)

    def replay(self, row: int, early_steps: int = EARLY_STEPS) -> Replayed:
        """Train a row of `results` again on the CPU, for its learning curve and its boundary."""
        return replayed(Trainer(self.plan, self.sources, threads=1), self.rows.locate(row), early_steps)

    def chart(self, name: str) -> AltairChart:
        return altair.ConcatChart.from_dict(Charts(self).named(name).spec())

    def views(self, name: str = "0") -> SweepViews:
        """Return the page's views, under the name that this sweep has in addresses."""
        return SweepViews(name, self, self.path, self.replay)

    def row_like(self, given: pd.Series) -> int:
        """Return the number of the result that has the same keys. A row of the summary stands for its first run."""
        key_columns = KeyColumns(self.plan)
        setting_keys = list(key_columns.types)
        all_keys = [name for name, _ in key_columns.run_fields()]
        is_setting = "runs" in given and "seed" not in given

        settings = self.settings.loc[_matches(self.settings[setting_keys], given), "setting"]
        rows = self.rows.of_settings(settings, seeds=1 if is_setting else None)
        if len(rows) and not is_setting:
            run_keys = [key for key in all_keys if key not in setting_keys]
            rows = rows[_matches(self.result_rows(rows, run_keys), given)]
        if not len(rows):
            raise InputError(f"That is no row of these results. A row needs its {', '.join(all_keys)}.")
        return int(rows.min())

    def model(self, row: int) -> PerceptronBatch:
        """Return a row of `results` as a module that takes raw data and predicts the original labels."""
        batch = self.rows.locate(row)
        if self.plan.spec.value("save_weights"):
            ending = self._stored_ending(row, batch)
        else:  # training the row again gives the same bits
            ending = Machine().trainer(self._store, self.sources).start(batch).finish().results()
        module = Trainer(self.plan, self.sources).module(batch)
        module.take(ending)
        dataset = self.sources.dataset(batch.section.subgrid, batch.section.data_info)
        return for_raw_data(module, dataset, batch.fold)

    def _stored_ending(self, row: int, batch: Batch) -> Columns:
        """Return a row's status, counts and weights, in the form in which training gives them."""
        rows = np.array([row])
        stored = self.result_rows(rows, ["status", "epochs", "updates"])
        return {
            "status": pd.Index(STATUS_NAMES).get_indexer(stored["status"]),
            "epochs": stored["epochs"].to_numpy(copy=True),
            "updates": stored["updates"].to_numpy(copy=True),
            "weights": self.weights_of(rows, batch.section.subgrid),
        }


def _matches(table: pd.DataFrame, given: pd.Series) -> np.ndarray:
    """Return which rows of the table have the given values in all its columns. What is not given must be null."""
    wanted = given.reindex(table.columns)
    is_equal = table.eq(wanted) | (table.isna() & wanted.isna())
    return is_equal.all(axis=1).to_numpy()
