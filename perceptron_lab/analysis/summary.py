"""The summary of each setting, built from one part in memory at a time."""

import itertools
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from perceptron_lab.analysis.statistics import Moments, Tally, share_interval
from perceptron_lab.learning import stopping
from perceptron_lab.sweeps.merge import ALL_MEASURES, MEASURES, KeyColumns, further_measures, parquet_writer, table_of
from perceptron_lab.sweeps.plan import Batch, Section
from perceptron_lab.sweeps.store import Store, open_table
from perceptron_lab.writing import written_whole

QUANTILES = frozendict(epochs_q10=10, epochs_q25=25, epochs_median=50, epochs_q75=75, epochs_q90=90)
EPOCH_COLUMNS = (*QUANTILES, "median_low", "median_high")
SHARES = ("share_converged", "converged_low", "converged_high", "share_diverged")
TALLY_SCHEMA = pa.schema([(name, pa.int64()) for name in ("setting", "epochs", "count")])


def spreadsheet_text(text: str) -> str:
    """A spreadsheet runs a cell that begins like a formula, unless an apostrophe comes first."""
    return f"'{text}" if re.match(r"\s*[=+\-@]|[\t\r]", text) and not re.fullmatch(r"[+-][\d.]+", text) else text


def write_summary(store: Store, batches: Iterable[Batch], folder: Path) -> None:
    """summary.parquet and epochs.parquet."""
    key_columns = KeyColumns(store.manifest.plan)
    counts = [name for name in ("max_epochs", "setting", "runs") if name not in key_columns.types]
    measures = [*MEASURES, *further_measures(store.manifest.plan), "updates"]
    numbers = (*SHARES, *EPOCH_COLUMNS, *(f"{kind}_{name}" for kind in ("mean", "sem") for name in measures))
    schema = pa.schema(
        [*key_columns.fields(runs=False), *((n, pa.int64()) for n in counts), *((n, pa.float64()) for n in numbers)]
    )
    with ExitStack() as files:
        summary = files.enter_context(parquet_writer(folder / "summary.parquet", schema))
        epochs = files.enter_context(parquet_writer(folder / "epochs.parquet", TALLY_SCHEMA))
        for section, own in itertools.groupby(batches, lambda batch: batch.section):
            columns, tally = _summarize(store, section, own)
            reached = np.flatnonzero(columns["runs"])
            columns = key_columns.of_settings(section, reached) | {
                name: each[reached] for name, each in columns.items()
            }
            summary.write_table(table_of(schema, columns))
            epochs.write_table(
                pa.table([tally.setting + section.first_setting, tally.epochs, tally.count], TALLY_SCHEMA.names)
            )


def _summarize(store: Store, section: Section, batches: Iterator[Batch]) -> tuple[dict[str, np.ndarray], Tally]:
    sums: dict[str, np.ndarray] = {}
    moments: dict[str, Moments] = {}
    size, tally = len(section.settings), None
    for batch in batches:
        part, settings = store.parts.read(batch, "results"), batch.places()[1]
        converged = part["status"] == stopping.CONVERGED
        own = Tally.of(settings[converged], part["epochs"][converged])
        tally = tally + own if tally else own
        measures = part.keys() & {*ALL_MEASURES, "updates"}
        addends = {"runs": None, "share_diverged": part["status"] == stopping.DIVERGED}
        for name, values in (addends | {f"mean_{name}": part[name] for name in measures}).items():
            with np.errstate(invalid="ignore"):  # diverged runs' margins may be infinite on both sides
                sums[name] = sums.get(name, 0) + np.bincount(settings, values, size)
        for name in measures:
            more = Moments.of(settings, part[name], size)
            moments[name] = moments[name] + more if name in moments else more
    assert tally
    counted = sums.pop("runs")
    runs, successes = np.maximum(counted, 1), tally.converged(size)
    return {
        "setting": section.first_setting + np.arange(size),
        "max_epochs": np.full(size, section.subgrid.config["max_epochs"]),
        "runs": counted,
        "share_converged": successes / runs,
        **dict(zip(("converged_low", "converged_high"), share_interval(successes, runs), strict=True)),
        **{name: tally.quantile(percent, runs) for name, percent in QUANTILES.items()},
        **dict(zip(("median_low", "median_high"), tally.median_interval(runs), strict=True)),
        **{name: total / runs for name, total in sums.items()},
        **{f"sem_{name}": each.standard_error() for name, each in moments.items()},
    }, tally


def write_summary_csv(folder: Path) -> None:
    with (
        open_table(folder / "summary.parquet") as summary,
        written_whole(folder / "summary.csv") as file,
        pyarrow.csv.CSVWriter(file, _for_people(summary.schema_arrow.empty_table()).schema) as writer,
    ):
        for index in range(summary.num_row_groups):
            writer.write_table(_for_people(summary.read_row_group(index)))


def _for_people(table: pa.Table) -> pa.Table:
    """A quantile among the unfinished runs reads `>1000`, so that it cannot pass for a number of epochs."""
    beyond = pc.binary_join_element_wise(">", table["max_epochs"].cast(pa.string()), "")
    columns = dict(zip(table.column_names, table.columns, strict=True))
    for name, column in columns.items():
        if name in EPOCH_COLUMNS:
            finite = pc.if_else(pc.is_finite(column), column, None).cast(pa.int64()).cast(pa.string())
            columns[name] = pc.if_else(pc.is_inf(column), beyond, finite)
        elif column.type == pa.string():
            coded = column.combine_chunks().dictionary_encode()
            words = pa.array(map(spreadsheet_text, coded.dictionary.to_pylist()), pa.string())
            columns[name] = words.take(coded.indices)
    return pa.table(columns)
