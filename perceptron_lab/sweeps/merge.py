"""Joins the parts into results.parquet and history.parquet, one part in memory at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from perceptron_lab.datasets.record import Outline
from perceptron_lab.engine.measures import Columns
from perceptron_lab.keys import as_text
from perceptron_lab.learning.stopping import STATUS_NAMES
from perceptron_lab.sweeps import checksums
from perceptron_lab.sweeps.plan import Batch, Plan, Section
from perceptron_lab.sweeps.store import Store
from perceptron_lab.sweeps.subgrids import Subgrid
from perceptron_lab.writing import drafted

MEASURES = ("train_error", "train_loss", "test_error", "test_loss")
FURTHER_MEASURES: dict[str, Callable[[Subgrid, Outline], object]] = {  # and where each applies
    "test_balanced_error": lambda subgrid, data: data.test_samples and data.classes,
    "validation_error": lambda subgrid, data: data.validation_samples and data.classes,
    "validation_balanced_error": lambda subgrid, data: data.validation_samples and data.classes,
    "validation_loss": lambda subgrid, data: data.validation_samples,
    "weight_norm": lambda subgrid, data: True,
    "margin": lambda subgrid, data: data.classes,
    "teacher_error": lambda subgrid, data: subgrid.has_teacher,
}
ALL_MEASURES = (*MEASURES, *FURTHER_MEASURES)
FOLD = "dataset.fold"
TEXT = pa.dictionary(pa.int32(), pa.string())  # repeats cost nothing; the file holds plain text


def further_measures(plan: Plan) -> list[str]:
    return [
        name for name, applies in FURTHER_MEASURES.items() if any(applies(c, plan.outline(c)) for c in plan.subgrids)
    ]


def _type_of(values: Sequence[Any]) -> pa.DataType:
    kinds = {type(value) for value in values if value is not None}
    if kinds <= {int, float}:
        return pa.int64() if kinds == {int} else pa.float64()
    return pa.bool_() if kinds == {bool} else TEXT


class KeyColumns:
    """The columns that say which setting, or which run, a row is."""

    def __init__(self, plan: Plan):
        self.has_folds = any(outline.folds > 1 for outline in plan.outlines.values())
        self.types = {key: _type_of(values) for key, values in plan.spec.axes.items() if key != "seed"}

    def fields(self, runs: bool) -> list[tuple[str, pa.DataType]]:
        fields = list(self.types.items())
        if runs:
            fields.insert(4, ("seed", pa.int64()))
        return fields + [(FOLD, pa.int64())] * (runs and self.has_folds)

    def of_settings(self, section: Section, settings: np.ndarray) -> dict[str, Any]:
        numbers = section.subgrid.numbers(np.arange(section.settings.start, section.settings.stop))
        columns = {key: values[settings] for key, values in numbers.items() if key in self.types}
        for key, kind in self.types.items():
            if (value := section.subgrid.config.get(key)) is not None:
                columns[key] = (
                    _text([as_text(value).encode(errors="backslashreplace").decode()], 0 * settings)
                    if kind == TEXT
                    else np.full(len(settings), value)
                )
        return columns

    def of_runs(self, batch: Batch, rows: np.ndarray | slice) -> dict[str, Any]:
        seed_places, settings = (places[rows] for places in batch.places())
        columns = self.of_settings(batch.section, settings) | {"seed": batch.section.subgrid.seeds_at(seed_places)}
        return columns | ({FOLD: np.full(len(settings), batch.fold)} if batch.section.outline.folds > 1 else {})


def _text(words: Sequence[str], choices: np.ndarray) -> pa.Array:
    return pa.DictionaryArray.from_arrays(choices.astype(np.int32), words, safe=False)


def table_of(schema: pa.Schema, columns: dict[str, Any]) -> pa.Table:
    """What is not among the columns is null."""
    rows = len(columns["lr"])
    return pa.table([columns.get(each.name, pa.nulls(rows, each.type)) for each in schema], schema=schema)


@contextmanager
def parquet_writer(path: Path, schema: pa.Schema) -> Iterator[pq.ParquetWriter]:
    # Weights and losses never repeat, so looking for repeats in them only costs time.
    repetitive = [each.name for each in schema if each.type == TEXT or each.name in ("lr", "init.scale")]
    options = {"use_dictionary": repetitive, "write_statistics": ["setting"], "store_schema": False}
    with drafted(path) as draft:
        with draft.open("wb") as file, pq.ParquetWriter(file, schema, write_page_checksum=True, **options) as writer:
            yield writer
            writer.add_key_value_metadata({checksums.TABLE_KEY: checksums.BLANK})
        checksums.seal_table(draft)


def _lists(rows: np.ndarray) -> pa.Array:
    return pa.ListArray.from_arrays(np.arange(len(rows) + 1, dtype=np.int32) * rows[0].size, rows.ravel())


def _result_columns(batch: Batch, part: Columns) -> dict[str, Any]:
    columns: dict[str, Any] = part | {"status": _text(STATUS_NAMES, part["status"])}
    if "weights" in part:
        outline = batch.section.outline
        weights = part["weights"].reshape(len(batch.rows), outline.heads, -1).astype(float, copy=False)
        columns["weights"] = _lists(weights[..., : outline.features])
        if batch.section.subgrid.config["fit_bias"]:
            columns |= {"bias": weights[:, 0, -1]} if outline.heads == 1 else {"biases": _lists(weights[..., -1])}
    return columns


def merge_results(store: Store, batches: Iterable[Batch], path: Path) -> None:
    plan = store.manifest.plan
    key_columns, numbers = KeyColumns(plan), pa.list_(pa.float64())
    fields = [*key_columns.fields(runs=True), ("status", TEXT), ("epochs", pa.int64()), ("updates", pa.int64())]
    fields += [*((name, pa.float64()) for name in MEASURES), ("weights", numbers), ("bias", pa.float64())]
    fields += [(name, pa.float64()) for name in further_measures(plan)]
    schema = pa.schema(fields + [("biases", numbers)] * any(each.heads > 1 for each in plan.outlines.values()))

    with parquet_writer(path, schema) as writer:
        for batch in batches:
            results = _result_columns(batch, store.parts.read(batch, "results"))
            writer.write_table(table_of(schema, key_columns.of_runs(batch, slice(None)) | results))


def merge_history(store: Store, batches: Iterable[Batch], path: Path) -> None:
    key_columns = KeyColumns(store.manifest.plan)
    counts = [(name, pa.int64()) for name in ("setting", "epoch", "updates")]
    fields = [*key_columns.fields(runs=True), *counts, *((name, pa.float64()) for name in MEASURES)]
    fields += [
        ("step", pa.int64()),
        ("total_updates", pa.int64()),
        *((name, pa.float64()) for name in further_measures(store.manifest.plan)),
    ]
    schema = pa.schema(fields)

    with parquet_writer(path, schema) as writer:
        for batch in batches:
            if part := store.parts.read(batch, "history"):
                part["setting"] = batch.section.first_setting + batch.places()[1][part["row"]]
                writer.write_table(table_of(schema, key_columns.of_runs(batch, part["row"]) | part))
