"""A folder's tables, read when they are first needed."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike

from perceptron_lab.analysis.rows import RowMap
from perceptron_lab.backends.devices import usable_cores
from perceptron_lab.migrations.folders import upgrade_evidence
from perceptron_lab.sweeps.manifest import Manifest
from perceptron_lab.sweeps.merge import FOLD
from perceptron_lab.sweeps.store import open_table, read_evidence
from perceptron_lab.sweeps.subgrids import Subgrid

CURVE_SEEDS = 32
MOST_RUNS = 10**6
ROWS_AT_ONCE = 2**18


class StoredTables:
    """The tables of one sweep: whole, or just the rows that are asked for."""

    def __init__(self, manifest: Manifest, folder: Path):
        self.manifest = manifest
        self.plan = manifest.plan
        self._folder = folder

    @cached_property
    def results(self) -> pd.DataFrame:
        """One row for each perceptron."""
        return self._read("results.parquet")

    @cached_property
    def settings(self) -> pd.DataFrame:
        """The summary. A quantile that falls among the unfinished runs is infinite."""
        return self._read("summary.parquet")

    @cached_property
    def history(self) -> pd.DataFrame:
        """One row for each epoch of the first seeds."""
        return self._read("history.parquet")

    @cached_property
    def evidence(self) -> dict[str, Any]:
        """What `analysis.evidence` gathered. A sweep has none until it is finished."""
        return upgrade_evidence(read_evidence(self._folder) or {}, self.subgrid_numbers)

    @cached_property
    def rows(self) -> RowMap:
        """Where each run is in `results`."""
        return RowMap.of_finished(self.plan)

    @cached_property
    def finished_runs(self) -> int:
        return int(self.settings["runs"].sum())

    @property
    def partial(self) -> bool:
        """Whether rows are still missing."""
        return self.finished_runs < self.plan.runs

    @cached_property
    def records_steps(self) -> bool:
        """Whether the history has points between the ends of epochs."""
        return any(subgrid.config.history_every != "epoch" for subgrid in self.plan.subgrids)

    def subgrid_numbers(self, settings: ArrayLike) -> np.ndarray:
        """Return the place of each setting's subgrid in the plan."""
        return np.searchsorted(self._subgrid_ends, settings, side="right")

    def subgrid_of(self, setting: int) -> Subgrid:
        return self.plan.subgrids[int(self.subgrid_numbers(setting))]

    def result_rows(self, rows: np.ndarray, columns: list[str] | None = None) -> pd.DataFrame:
        """Return the results with these numbers, in this order."""
        return _read_rows(self._table("results.parquet"), rows, columns).to_pandas()

    def weights_of(self, rows: np.ndarray, subgrid: Subgrid) -> np.ndarray:
        """Return the weights of some results of one subgrid, as [row, head, weight] with any bias last."""
        task = self.plan.data_info(subgrid).task
        columns = ["weights"]
        if subgrid.config.fit_bias:
            columns.append("biases" if task.is_multiclass else "bias")
        stored = self.result_rows(rows, columns)
        parts = [np.stack(stored[column].tolist()).reshape(len(rows), task.heads, -1) for column in columns]
        return np.concatenate(parts, axis=2)

    def runs_with(self, setting: int, columns: list[str]) -> pd.DataFrame:
        """Return up to `MOST_RUNS` of a setting's results, with their seeds and any folds, by their rows' numbers."""
        rows = self.rows.of_settings([setting], MOST_RUNS)[:MOST_RUNS]
        has_folds = self.plan.data_info(self.subgrid_of(setting)).folds > 1
        keys = ["seed", FOLD] if has_folds else ["seed"]
        others = [column for column in columns if column not in keys]
        return self.result_rows(rows, keys + list(dict.fromkeys(others))).set_index(rows)

    def tally(self, settings: Sequence[int]) -> pd.DataFrame:
        """Return how many runs of these settings converged at each epoch."""
        return self._read_where("epochs.parquet", ["setting", "epochs", "count"], setting=settings)

    def history_rows(self, settings: Sequence[int], seeds: Sequence[int]) -> pd.DataFrame:
        """Return the history of these settings and seeds, with every column."""
        with open_table(self._table("history.parquet")) as file:
            columns = file.schema_arrow.names
        return self._read_where("history.parquet", columns, setting=settings, seed=seeds)

    def histories(self, settings: Sequence[int], columns: list[str], by_step: bool = False) -> pd.DataFrame:
        """Return the first seeds' histories, run after run. Without `by_step`, each epoch has only its last point."""
        seeds = self.plan.spec.axes["seed"][:CURVE_SEEDS]
        moments = ["epoch", "step"] if self.records_steps else ["epoch"]
        points = self._read_where("history.parquet", ["setting", *moments, *columns], setting=settings, seed=seeds)
        if by_step or not self.records_steps:
            return points
        next_is_in_this_epoch = points["epoch"].diff(-1) == 0
        next_is_of_this_run = points["step"].diff(-1) < 0
        return points[~(next_is_in_this_epoch & next_is_of_this_run)].reset_index(drop=True)

    @cached_property
    def _subgrid_ends(self) -> np.ndarray:
        return np.cumsum([subgrid.settings for subgrid in self.plan.subgrids])

    def _table(self, name: str) -> Path:
        return self._folder / name

    def _read(self, name: str) -> pd.DataFrame:
        with open_table(self._table(name)) as file:
            return file.read().to_pandas()

    def _read_where(self, name: str, columns: list[str], **wanted: Sequence[int]) -> pd.DataFrame:
        """Return the rows of a table that have one of the wanted values in each such column."""
        if not self._table(name).exists():
            return pd.DataFrame(columns=columns)
        value_sets = {column: pa.array(map(int, values), pa.int64()) for column, values in wanted.items()}
        with open_table(self._table(name)) as file:
            parts = [file.schema_arrow.empty_table().select(columns)]
            for batch in file.iter_batches(ROWS_AT_ONCE, columns=list({*columns, *wanted})):
                for column, values in value_sets.items():
                    batch = batch.filter(pc.is_in(batch[column], values))
                parts.append(pa.table(batch.select(columns)))
        return pa.concat_tables(parts).to_pandas()


def _read_rows(path: Path, rows: np.ndarray, columns: list[str] | None) -> pa.Table:
    """Return some rows of a Parquet file. Only the row groups that hold them are read, by several threads."""
    with open_table(path) as file:
        sizes = [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]
    starts = np.cumsum([0, *sizes])
    groups = np.searchsorted(starts, rows, side="right") - 1
    groups = groups.astype(np.min_scalar_type(len(starts)))  # so small a type is sorted in linear time
    order = np.argsort(groups, kind="stable")
    counts = np.bincount(groups)
    rows_by_group = np.split(rows[order], np.cumsum(counts))

    def read(some_groups: np.ndarray) -> pa.Table:
        parts = []
        with open_table(path) as file:
            for group in some_groups:
                parts.append(file.read_row_group(group, columns).take(rows_by_group[group] - starts[group]))
        return pa.concat_tables(parts)

    needed = np.flatnonzero(counts)
    readers = min(len(needed), usable_cores())
    with ThreadPoolExecutor(readers) as pool:
        table = pa.concat_tables(pool.map(read, np.array_split(needed, readers)))
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    return table.take(places)
