"""A folder's tables, read when they are first needed."""

import itertools
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from perceptron_lab.backends.devices import usable_cores
from perceptron_lab.errors import InputError
from perceptron_lab.sweeps.manifest import Manifest
from perceptron_lab.sweeps.merge import FOLD
from perceptron_lab.sweeps.plan import Batch
from perceptron_lab.sweeps.store import open_table, read_evidence
from perceptron_lab.sweeps.subgrids import Subgrid

CURVE_SEEDS = 32
MOST_RUNS = 10**6


class StoredTables:
    def __init__(self, manifest: Manifest, folder: Path):
        self.manifest, self.plan, self._folder = manifest, manifest.plan, folder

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
        """See `analysis.evidence`. A sweep has none until it is finished."""
        return read_evidence(self._folder) or {}

    def _table(self, name: str) -> Path:
        return self._folder / name

    def _read(self, name: str) -> pd.DataFrame:
        with open_table(self._table(name)) as file:
            return file.read().to_pandas()

    @cached_property
    def finished_runs(self) -> int:
        return int(self.settings["runs"].sum())

    @property
    def partial(self) -> bool:
        return self.finished_runs < self.plan.runs

    def runs_of(self, settings: np.ndarray, seeds: int, columns: list[str]) -> pd.DataFrame:
        """The results of each setting's first seeds in all folds, one setting after another. The sweep is finished."""
        return self.result_rows(self.plan.rows_of(settings, seeds).ravel(), columns)

    def finished_batches(self) -> Iterable[Batch]:
        """In the order of the results."""
        return self.plan.batches()

    def locate(self, row: int) -> Batch:
        """A row of `results`, as a batch of its own."""
        remaining = row
        for batch in self.finished_batches():
            if 0 <= remaining < len(batch.rows):
                return replace(batch, rows=batch.rows[remaining : remaining + 1])
            remaining -= len(batch.rows)
        raise InputError(f"There is no row {row}: the results have rows 0 to {self.finished_runs - 1:,}.")

    def runs_with(self, setting: int, columns: list[str]) -> pd.DataFrame:
        """Up to `MOST_RUNS` of a setting's runs, with their seeds and any folds, by their rows in the results."""
        rows, first, found = [], 0, 0
        for batch in self.finished_batches():
            place, width = setting - batch.section.first_setting, len(batch.section.settings)
            if 0 <= place < width and found < MOST_RUNS:
                rows.append(np.arange(first + (place - batch.rows.start) % width, first + len(batch.rows), width))
                found += len(rows[-1])
            first += len(batch.rows)
        keys = ["seed", *[FOLD] * (self.plan.outline(self.subgrid_of(setting)).folds > 1)]
        own = np.concatenate(rows)[:MOST_RUNS]
        return self.result_rows(own, [*dict.fromkeys([*keys, *columns])]).set_index(own)

    def result_rows(self, rows: np.ndarray, columns: list[str] | None = None) -> pd.DataFrame:
        """Only the stretches of the file that hold them are read."""
        path = self._table("results.parquet")
        with open_table(path) as file:
            starts = np.cumsum([0, *(file.metadata.row_group(index).num_rows for index in range(file.num_row_groups))])
        stretches = (np.searchsorted(starts, rows, side="right") - 1).astype(np.min_scalar_type(len(starts)))
        order = np.argsort(stretches, kind="stable")  # in linear time, as the type is small
        wanted = np.split(rows[order], np.cumsum(np.bincount(stretches)))

        def read(indices: np.ndarray) -> pa.Table:
            with open_table(path) as file:
                return pa.concat_tables(file.read_row_group(i, columns).take(wanted[i] - starts[i]) for i in indices)

        needed = np.flatnonzero([len(each) for each in wanted])
        with ThreadPoolExecutor(readers := min(len(needed), usable_cores())) as pool:
            table = pa.concat_tables(pool.map(read, np.array_split(needed, readers)))
        places = np.empty_like(order)
        places[order] = np.arange(len(order))
        return table.take(places).to_pandas()

    @cached_property
    def _subgrid_ends(self) -> list[int]:
        return list(itertools.accumulate(subgrid.settings for subgrid in self.plan.subgrids))

    def subgrid_numbers(self, settings: Any) -> np.ndarray:
        return np.searchsorted(self._subgrid_ends, settings, side="right")

    def subgrid_of(self, setting: int) -> Subgrid:
        return self.plan.subgrids[int(self.subgrid_numbers(setting))]

    def tally(self, settings: Sequence[int]) -> pd.DataFrame:
        """How many runs of these settings converged at each epoch."""
        return self._rows_of("epochs.parquet", ["setting", "epochs", "count"], setting=settings)

    def history_rows(self, settings: Sequence[int], seeds: Sequence[int]) -> pd.DataFrame:
        """With every column."""
        with open_table(self._table("history.parquet")) as file:
            columns = file.schema_arrow.names
        return self._rows_of("history.parquet", columns, setting=settings, seed=seeds)

    def histories(self, settings: Sequence[int], columns: list[str], by_step: bool = False) -> pd.DataFrame:
        """Of the first seeds: run after run, each by rising epoch. Without `by_step`, an epoch has its last point."""
        seeds, has_steps = self.plan.spec.axes["seed"][:CURVE_SEEDS], self.records_steps
        names = ["setting", "epoch", *["step"] * has_steps, *columns]
        rows = self._rows_of("history.parquet", names, setting=settings, seed=seeds)
        if by_step or not has_steps:
            return rows
        return rows[(rows["epoch"].diff(-1) != 0) | ~(rows["step"].diff(-1) < 0)].reset_index(drop=True)

    @cached_property
    def records_steps(self) -> bool:
        return any(subgrid.config["history_every"] != "epoch" for subgrid in self.plan.subgrids)

    def _rows_of(self, name: str, columns: list[str], **wanted: Sequence[int]) -> pd.DataFrame:
        """Those that have one of the wanted values in each such column."""
        if not self._table(name).exists():
            return pd.DataFrame(columns=columns)
        with open_table(self._table(name)) as file:
            parts = [file.schema_arrow.empty_table().select(columns)]
            for batch in file.iter_batches(2**18, columns=list({*columns, *wanted})):
                for column, values in wanted.items():
                    batch = batch.filter(pc.is_in(batch[column], pa.array(map(int, values), pa.int64())))
                parts.append(pa.table(batch.select(columns)))
        return pa.concat_tables(parts).to_pandas()
