"""Joins the parts into results.parquet and history.parquet, one part in memory at a time."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from perceptron_lab.engine.measures import MEASURES, Columns, DataFacts, Measure
from perceptron_lab.keys import as_text
from perceptron_lab.learning.stopping import STATUS_NAMES
from perceptron_lab.sweeps import checksums
from perceptron_lab.sweeps.plan import Batch, Plan, Section
from perceptron_lab.sweeps.store import Store
from perceptron_lab.sweeps.subgrids import Subgrid
from perceptron_lab.writing import drafted

type Fields = list[tuple[str, pa.DataType]]

FOLD = "dataset.fold"
FIXED_MEASURES = 4  # the first of `MEASURES` have a column in every table, even where they do not apply
SEED_PLACE = 4  # among the key columns: after dataset, rule, init and lr
TEXT = pa.dictionary(pa.int32(), pa.string())  # repeats cost nothing; the file holds plain text
NUMBER_LIST = pa.list_(pa.float64())


def measures_of(plan: Plan) -> list[Measure]:
    """Return the measures that a sweep's tables have: the fixed ones, and any that applies to a row."""
    datasets = {_data_facts(plan, subgrid) for subgrid in plan.subgrids}
    measures = list(MEASURES.values())
    further = [measure for measure in measures[FIXED_MEASURES:] if any(map(measure.applies_to, datasets))]
    return measures[:FIXED_MEASURES] + further


def _data_facts(plan: Plan, subgrid: Subgrid) -> DataFacts:
    data_info = plan.data_info(subgrid)
    sizes = {"train": data_info.samples, "test": data_info.test_samples, "validation": data_info.validation_samples}
    sets = tuple(name for name, size in sizes.items() if size)
    return DataFacts(data_info.task, sets, subgrid.has_teacher)


def integer_fields(names: Iterable[str]) -> Fields:
    return [(name, pa.int64()) for name in names]


def float_fields(names: Iterable[str]) -> Fields:
    return [(name, pa.float64()) for name in names]


def as_stored(text: str) -> str:
    """Return text as the tables hold it. A path may have bytes that are not UTF-8, which Parquet refuses."""
    return text.encode(errors="backslashreplace").decode()


class KeyColumns:
    """The columns that say which setting, or which run, a row is."""

    def __init__(self, plan: Plan):
        self.has_folds = any(data_info.folds > 1 for data_info in plan.data_infos.values())
        self.types = {key: _type_of(values) for key, values in plan.spec.axes.items() if key != "seed"}

    def setting_fields(self) -> Fields:
        return list(self.types.items())

    def run_fields(self) -> Fields:
        fields = self.setting_fields()
        fields.insert(SEED_PLACE, ("seed", pa.int64()))
        if self.has_folds:
            fields.append((FOLD, pa.int64()))
        return fields

    def of_settings(self, section: Section, settings: np.ndarray) -> dict[str, Any]:
        """Return the columns for the settings at these places in a section."""
        numbers = section.subgrid.numbers(np.arange(section.settings.start, section.settings.stop))
        columns = {key: values[settings] for key, values in numbers.items() if key in self.types}
        for key, kind in self.types.items():
            value = section.subgrid.config.by_key.get(key)
            if value is None:
                continue
            if kind == TEXT:
                columns[key] = _text_column([as_stored(as_text(value))], np.zeros_like(settings))
            else:
                columns[key] = np.full(len(settings), value)
        return columns

    def of_runs(self, batch: Batch, rows: np.ndarray | slice) -> dict[str, Any]:
        """Return the columns for the rows at these places in a batch."""
        seed_places, setting_places = batch.places()
        settings = setting_places[rows]
        columns = self.of_settings(batch.section, settings)
        columns["seed"] = batch.section.subgrid.seeds_at(seed_places[rows])
        if batch.section.data_info.folds > 1:
            columns[FOLD] = np.full(len(settings), batch.fold)
        return columns


def _type_of(values: Sequence[Any]) -> pa.DataType:
    kinds = {type(value) for value in values if value is not None}
    if kinds == {int}:
        return pa.int64()
    if kinds <= {int, float}:
        return pa.float64()
    return pa.bool_() if kinds == {bool} else TEXT


def _text_column(words: Sequence[str], choices: np.ndarray) -> pa.Array:
    return pa.DictionaryArray.from_arrays(choices.astype(np.int32), words, safe=False)


def _list_column(rows: np.ndarray) -> pa.Array:
    offsets = np.arange(len(rows) + 1, dtype=np.int32) * rows[0].size
    return pa.ListArray.from_arrays(offsets, rows.ravel())


def table_of(schema: pa.Schema, columns: dict[str, Any]) -> pa.Table:
    """Return the columns as a table with this schema. A field that is not among them is null."""
    rows = len(columns["lr"])
    arrays = [columns.get(field.name, pa.nulls(rows, field.type)) for field in schema]
    return pa.table(arrays, schema=schema)


@contextmanager
def parquet_writer(path: Path, schema: pa.Schema) -> Iterator[pq.ParquetWriter]:
    """Open a table that appears at the path, with its checksum, only once it is whole."""
    # Weights and losses never repeat, so looking for repeats in them only costs time.
    repetitive = [field.name for field in schema if field.type == TEXT or field.name in ("lr", "init.scale")]
    options = {"use_dictionary": repetitive, "write_statistics": ["setting"], "store_schema": False}
    with drafted(path) as draft:
        with draft.open("wb") as file, pq.ParquetWriter(file, schema, write_page_checksum=True, **options) as writer:
            yield writer
            writer.add_key_value_metadata({checksums.TABLE_KEY: checksums.BLANK})
        checksums.seal_table(draft)


def merge_results(store: Store, batches: Iterable[Batch], path: Path) -> None:
    """Write the table that has a row for each run."""
    plan = store.manifest.plan
    key_columns = KeyColumns(plan)
    measures = float_fields(measure.name for measure in measures_of(plan))
    fields = [
        *key_columns.run_fields(),
        ("status", TEXT),
        *integer_fields(["epochs", "updates"]),
        *measures[:FIXED_MEASURES],
        ("weights", NUMBER_LIST),
        ("bias", pa.float64()),
        *measures[FIXED_MEASURES:],
    ]
    if any(data_info.task.is_multiclass for data_info in plan.data_infos.values()):
        fields.append(("biases", NUMBER_LIST))
    schema = pa.schema(fields)

    with parquet_writer(path, schema) as writer:
        for batch in batches:
            columns = key_columns.of_runs(batch, slice(None))
            columns |= _result_columns(batch, store.parts.read(batch, "results"))
            writer.write_table(table_of(schema, columns))


def _result_columns(batch: Batch, part: Columns) -> dict[str, Any]:
    columns: dict[str, Any] = part | {"status": _text_column(STATUS_NAMES, part["status"])}
    if "weights" not in part:
        return columns
    data_info = batch.section.data_info
    weights = part["weights"].reshape(len(batch.rows), data_info.task.heads, -1).astype(float, copy=False)
    columns["weights"] = _list_column(weights[..., : data_info.features])
    if batch.section.subgrid.config.fit_bias:
        if data_info.task.is_multiclass:
            columns["biases"] = _list_column(weights[..., -1])
        else:
            columns["bias"] = weights[:, 0, -1]
    return columns


def merge_history(store: Store, batches: Iterable[Batch], path: Path) -> None:
    """Write the table that has a row for each recorded moment of the watched runs."""
    plan = store.manifest.plan
    key_columns = KeyColumns(plan)
    measures = float_fields(measure.name for measure in measures_of(plan))
    schema = pa.schema(
        [
            *key_columns.run_fields(),
            *integer_fields(["setting", "epoch", "updates"]),
            *measures[:FIXED_MEASURES],
            *integer_fields(["step", "total_updates"]),
            *measures[FIXED_MEASURES:],
        ]
    )

    with parquet_writer(path, schema) as writer:
        for batch in batches:
            history = store.parts.read(batch, "history")
            if not history:
                continue
            _, setting_places = batch.places()
            history["setting"] = batch.section.first_setting + setting_places[history["row"]]
            writer.write_table(table_of(schema, key_columns.of_runs(batch, history["row"]) | history))
