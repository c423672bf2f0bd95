"""Migrations of a sweep's folder: its manifest, evidence, tables and unfinished work."""

import json
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from perceptron_lab.migrations import MEANINGS_IN_FORMAT_1, RENAMED_STATE, TOKENS_BEFORE_FORMAT_3

type Json = dict[str, Any]
type Arrays = dict[str, np.ndarray]

RULES_OF_FORMAT_1 = ("perceptron", "delta", "l1", "hinge", "logistic", "passive_aggressive", "hebb")

# How formats 1 and 2 read real data. `datasets.conventions` explains each.
CONVENTIONS_BEFORE_FORMAT_3 = {
    "features_from_training_rows": False,
    "drops_weightless_rows": False,
    "zeroes_constant_columns": False,
    "keeps_kernel_rows_sparse": False,
    "labels_file_replaces_label": False,
    "knows_short_validation_names": False,
    "refuses_doubtful_files": False,
}

# How format 1 named a column in a dataset's description: by its index, or by its name in quotes.
DESCRIBED_COLUMN = r"column (?:(\d+)|'((?:(?!'[ :]).)*)')"
UNNAMED_FEATURE = re.compile(r"column \d+(=|$)")

PARQUET_ENDING_BYTES = 8  # after the footer: its size, and "PAR1"


def needs_checksum(manifest: Json) -> bool:
    """Whether a manifest of this format was written with a checksum."""
    return manifest["format_version"] >= 3


def upgrade_manifest(manifest: Json) -> None:
    """Changes a manifest of any format, in place, to say what one of the present format would.

    It gains a `fault` if its release trained such a sweep wrongly: a clause that says what the release did.
    """
    if manifest["format_version"] <= 1:
        _manifest_from_1_to_2(manifest)
    if manifest["format_version"] <= 2:
        _manifest_from_2_to_3(manifest)


def _manifest_from_1_to_2(manifest: Json) -> None:
    config = manifest["config"]
    for block in config["blocks"]:
        for key, value in MEANINGS_IN_FORMAT_1.items():
            block.setdefault(key, [value])

    rules = {block["rule.name"][0] for block in config["blocks"]}
    config["own_parts"] = [f"rule={name}" for name in rules if name not in RULES_OF_FORMAT_1]

    for options, data_info in _real_datasets(manifest):
        data_info["reading"] = _reading_in_format_1(options, data_info)


def _manifest_from_2_to_3(manifest: Json) -> None:
    for options, data_info in _real_datasets(manifest):
        reading = data_info["reading"]
        reading["conventions"] = dict(CONVENTIONS_BEFORE_FORMAT_3)
        reading["tokens"] = TOKENS_BEFORE_FORMAT_3
        if "nominal" in reading:  # the list lacked a label that the user had declared nominal
            reading["nominal"] += options["nominal"] or []
        if not options.get("expand"):  # an expansion's record describes the dense features that it gives
            reading["sparse"] = data_info.get("is_sparse", False)

    if any(_validates_fresh_runs(block) for block in manifest["config"]["blocks"]):
        manifest["fault"] = "judged fresh samples on the wrong rows"


def _real_datasets(manifest: Json) -> list[tuple[Json, Json]]:
    """The keys and the stored `DataInfo` of each dataset that was read from a table."""
    datasets = []
    for data_key, data_info in manifest["datasets"].items():
        options = json.loads(data_key)[0]
        if "task" in options:
            datasets.append((options, data_info))
    return datasets


def _validates_fresh_runs(block: Json) -> bool:
    is_fresh = any(block.get("dataset.fresh", ()))
    validates = "best_validation" in block["keep"] or "patience" in block["stop"]
    return is_fresh and validates


def _reading_in_format_1(options: Json, data_info: Json) -> Json:
    """How a table was read. Format 1 guessed, and kept its guesses only in the description that it printed."""
    task = "classes" if data_info["classes"] else "regression"
    if options["name"] not in ("file", "arrays"):
        return {"task": task}
    labels = _described_columns(data_info["description"], "; label {}: ")
    identifiers = _described_columns(data_info["description"], "; {} left out as an id")
    has_header = not all(UNNAMED_FEATURE.match(name) for name in data_info["feature_names"])
    return {
        "task": task,
        "label": labels[0],
        "drop": _as_list(options["drop"]) + identifiers,
        "spellings": "merge",
        "layouts": [{"header": has_header}],
    }


def _described_columns(description: str, phrase: str) -> list[str | int]:
    """The names or indices of the columns that stand in the phrase's `{}`."""
    matches = re.findall(phrase.format(DESCRIBED_COLUMN), description)
    return [int(index) if index else name for index, name in matches]


def _as_list(value: Any) -> list[Any]:
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def reading_to_repeat(reading: Mapping[str, Any], options: Mapping[str, Any]) -> Json:
    """How a dataset was read, less what an older format got wrong, for a new sweep that repeats an earlier one."""
    outdated = ["conventions"]
    if options.get("labels_path"):  # format 2 counted the file's own label among the columns before it
        outdated.append("label")
    return {name: value for name, value in reading.items() if name not in outdated}


def upgrade_evidence(evidence: Json, subgrid_of_setting: Callable[[int], Any]) -> Json:
    """The contents of an evidence.json of any format, as they would be written now."""
    upgraded = dict(evidence)
    if "baselines" in upgraded:  # format 1 kept the best constant's measure by setting, and not by subgrid
        by_setting = upgraded.pop("baselines")
        upgraded["constants"] = {str(subgrid_of_setting(int(setting))): value for setting, value in by_setting.items()}
    if "confusion" in upgraded:
        by_group = upgraded["confusion"]
        upgraded["confusion"] = {group: _upgrade_classifier(classifier) for group, classifier in by_group.items()}
    return upgraded


def _upgrade_classifier(classifier: Json) -> Json:
    """Format 1 had no validation rows, and kept neither a classifier's largest weights nor its worst mistakes."""
    part = "test" if classifier["held_out"] else "train"
    return {"part": part, "weights": [], "mistakes": []} | classifier


def upgrade_checkpoint(checkpoint: Arrays) -> Arrays:
    """A checkpoint as `BatchRun.snapshot` would give it now. Every checkpoint that is read passes through here.

    Its names tell its format, since an older folder gains newer checkpoints when it is resumed.
    """
    upgraded = {"fingerprint": np.empty(0)}  # which format 1 lacked
    for name, values in checkpoint.items():
        run, separator, array = name.rpartition(": ")
        for new_name in RENAMED_STATE.get(array, [array]):
            upgraded[run + separator + new_name] = values
    return upgraded


@dataclass(frozen=True)
class OlderParts:
    """The unfinished work that format 1 left in a folder: files named by their batch's index, with no checksums."""

    folder: Path

    def files(self) -> list[Path]:
        """The files of its finished batches."""
        return list(self.folder.glob("*.arrow"))

    def checkpoint_path(self, index: int, rows: range) -> Path:
        return self.folder / f"{index:08}.{rows.start}-{rows.stop}.npz"

    def read(self, index: int, kind: str) -> Arrays:
        """The columns of a batch's `results` or `history`, or its `fingerprint`, which is empty."""
        if kind == "fingerprint":
            return {"fingerprint": np.empty(0)}
        content = (self.folder / f"{index:08}.{kind}.arrow").read_bytes()
        table = pa.ipc.open_file(content).read_all()
        columns = {}
        for name in table.column_names:
            column = table[name].chunk(0)
            if name == "weights":
                columns[name] = column.values.to_numpy().reshape(len(column), -1)
            else:
                columns[name] = column.to_numpy()
        return columns

    def looks_whole(self, index: int, rows: range) -> bool:
        """Whether a batch has all its rows, and no zeros where damage would leave some. Reading it may raise."""
        results = self.read(index, "results")
        history = self.read(index, "history")
        never_zero = [results["status"], results["epochs"]]
        if "epoch" in history:
            never_zero.append(history["epoch"])
        return len(results["status"]) == len(rows) and all((column > 0).all() for column in never_zero)


def footer_looks_whole(table: pq.ParquetFile, source: BinaryIO) -> bool:
    """Whether a table of format 1 or 2, which has no checksum, has a sound footer.

    A sound one names each column in the schema and again in each row group, and has no column of bytes.
    """
    if pa.binary() in table.schema_arrow.types:
        return False
    footer_bytes = table.metadata.serialized_size
    source.seek(-footer_bytes - PARQUET_ENDING_BYTES, os.SEEK_END)
    footer = source.read(footer_bytes)
    for name in table.schema_arrow.names:
        encoded = name.encode()
        with_its_length = bytes([len(encoded)]) + encoded
        if footer.count(with_its_length) <= table.num_row_groups:
            return False
    return True
