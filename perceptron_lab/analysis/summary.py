"""The summary of each setting, built from one part in memory at a time."""

import itertools
import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from perceptron_lab.analysis.statistics import Moments, Tally, share_interval
from perceptron_lab.engine.measures import MEASURES, UPDATES, Columns, Measure
from perceptron_lab.learning import stopping
from perceptron_lab.sweeps.merge import (
    KeyColumns,
    float_fields,
    integer_fields,
    measures_of,
    parquet_writer,
    table_of,
)
from perceptron_lab.sweeps.plan import Batch, Plan, Section
from perceptron_lab.sweeps.store import SUMMARY_CSV, Store, open_table
from perceptron_lab.writing import written_whole

QUANTILES = frozendict(epochs_q10=10, epochs_q25=25, epochs_median=50, epochs_q75=75, epochs_q90=90)
EPOCH_COLUMNS = (*QUANTILES, "median_low", "median_high")
SHARE_COLUMNS = ("share_converged", "converged_low", "converged_high", "share_diverged")
TALLY_SCHEMA = pa.schema(integer_fields(["setting", "epochs", "count"]))


def write_summary(store: Store, batches: Iterable[Batch], folder: Path) -> None:
    """Write summary.parquet and epochs.parquet. A setting with no finished run is left out."""
    key_columns = KeyColumns(store.manifest.plan)
    schema = _summary_schema(store.manifest.plan, key_columns)
    with (
        parquet_writer(folder / "summary.parquet", schema) as summary_file,
        parquet_writer(folder / "epochs.parquet", TALLY_SCHEMA) as epochs_file,
    ):
        for section, its_batches in itertools.groupby(batches, lambda batch: batch.section):
            sums = _SectionSums(section)
            for batch in its_batches:
                _, settings = batch.places()
                sums.add(settings, store.parts.read(batch, "results"))

            reached = np.flatnonzero(sums.runs)
            columns = key_columns.of_settings(section, reached)
            columns |= {name: values[reached] for name, values in sums.columns().items()}
            summary_file.write_table(table_of(schema, columns))

            tally = sums.tally
            tally_columns = [tally.setting + section.first_setting, tally.epochs, tally.count]
            epochs_file.write_table(pa.table(tally_columns, TALLY_SCHEMA.names))


def _summary_schema(plan: Plan, key_columns: KeyColumns) -> pa.Schema:
    counts = [name for name in ("max_epochs", "setting", "runs") if name not in key_columns.types]
    measures = [*measures_of(plan), UPDATES]
    return pa.schema(
        [
            *key_columns.setting_fields(),
            *integer_fields(counts),
            *float_fields([*SHARE_COLUMNS, *EPOCH_COLUMNS]),
            *float_fields(measure.column for measure in measures),
            *float_fields(measure.sem_column for measure in measures),
        ]
    )


class _SectionSums:
    """What the runs of a section's settings add up to, over the parts that were added so far."""

    def __init__(self, section: Section):
        self._section = section
        self._size = len(section.settings)
        self.runs = np.zeros(self._size, np.int64)
        self.tally = Tally.empty()
        self._diverged = np.zeros(self._size)
        self._totals: dict[Measure, np.ndarray] = {}
        self._moments: dict[Measure, Moments] = {}

    def add(self, settings: np.ndarray, results: Columns) -> None:
        """Add a part's results, whose rows are of the settings at these places in the section."""
        converged = results["status"] == stopping.CONVERGED
        self.runs += np.bincount(settings, minlength=self._size)
        self.tally += Tally.of(settings[converged], results["epochs"][converged])
        self._diverged += np.bincount(settings, results["status"] == stopping.DIVERGED, self._size)
        for measure in (*MEASURES.values(), UPDATES):
            if measure.name in results:
                self._add_values(measure, settings, results[measure.name])

    def _add_values(self, measure: Measure, settings: np.ndarray, values: np.ndarray) -> None:
        total = np.bincount(settings, values, self._size)
        moments = Moments.of(settings, values, self._size)
        if measure in self._moments:
            with np.errstate(invalid="ignore"):  # diverged runs' margins may be infinite on both sides
                total = self._totals[measure] + total
            moments = self._moments[measure] + moments
        self._totals[measure] = total
        self._moments[measure] = moments

    def columns(self) -> Columns:
        """Return the summary's columns other than the keys, for all the section's settings."""
        runs = np.maximum(self.runs, 1)
        converged = self.tally.converged(self._size)
        columns = {
            "setting": self._section.first_setting + np.arange(self._size),
            "max_epochs": np.full(self._size, self._section.subgrid.config.max_epochs),
            "runs": self.runs,
            "share_converged": converged / runs,
            "share_diverged": self._diverged / runs,
        }
        columns["converged_low"], columns["converged_high"] = share_interval(converged, runs)
        columns["median_low"], columns["median_high"] = self.tally.median_interval(runs)
        for name, percent in QUANTILES.items():
            columns[name] = self.tally.quantile(percent, runs)
        for measure, moments in self._moments.items():
            is_known = moments.count == self.runs  # a part from before the measure existed lacks it
            columns[measure.column] = np.where(is_known, self._totals[measure] / runs, np.nan)
            columns[measure.sem_column] = np.where(is_known, moments.standard_error(), np.nan)
        return columns


def write_summary_csv(folder: Path) -> None:
    """Write summary.csv from summary.parquet."""
    with open_table(folder / "summary.parquet") as summary, written_whole(folder / SUMMARY_CSV) as file:
        schema = _for_spreadsheets(summary.schema_arrow.empty_table()).schema
        with pyarrow.csv.CSVWriter(file, schema) as writer:
            for index in range(summary.num_row_groups):
                writer.write_table(_for_spreadsheets(summary.read_row_group(index)))


def _for_spreadsheets(table: pa.Table) -> pa.Table:
    """Return the summary with safe text, and `>1000` for a quantile that falls among the unfinished runs."""
    beyond_the_cap = pc.binary_join_element_wise(">", table["max_epochs"].cast(pa.string()), "")
    columns = dict(zip(table.column_names, table.columns, strict=True))
    for name, column in columns.items():
        if name in EPOCH_COLUMNS:
            finite = pc.if_else(pc.is_finite(column), column, None)
            as_digits = finite.cast(pa.int64()).cast(pa.string())
            columns[name] = pc.if_else(pc.is_inf(column), beyond_the_cap, as_digits)
        elif column.type == pa.string():
            coded = column.combine_chunks().dictionary_encode()
            words = pa.array(map(spreadsheet_text, coded.dictionary.to_pylist()), pa.string())
            columns[name] = words.take(coded.indices)
    return pa.table(columns)


def spreadsheet_text(text: str) -> str:
    """Return text that a spreadsheet will not run as a formula: an apostrophe comes first, if one is needed."""
    begins_like_a_formula = re.match(r"\s*[=+\-@]|[\t\r]", text)
    is_signed_number = re.fullmatch(r"[+-][\d.]+", text)
    return f"'{text}" if begins_like_a_formula and not is_signed_number else text
