"""Tables of addresses and sizes, through which a kernel sees its job."""

from collections.abc import Iterable, Mapping
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from perceptron_lab.backends.cpu.codegen import vectors
from perceptron_lab.backends.cpu.codegen.vectors import INT64, KINDS, Memory, Value

SAMPLE_SETS = ("train", "loss_set", "validation")


class Struct:
    """The layout of a table: the name of each entry, and the kind of number that it points to."""

    def __init__(self, **names_by_kind: Iterable[str]):
        """`real` is the job's dtype. An entry of the kind `number` is a whole number itself, and no address."""
        self._kinds = {name: kind for kind, names in names_by_kind.items() for name in names}

    def pack(self, entries: Mapping[str, Any]) -> np.ndarray:
        """The table, with 0 for what is not given. The caller must keep the arrays alive while it is in use."""
        return np.array([vectors.as_argument(entries.get(name, 0)) for name in self._kinds], np.int64)

    def unpack(self, address: Value, dtype: str) -> SimpleNamespace:
        """Inside a kernel: each entry under its name."""
        table = Memory(address, INT64)
        entries: dict[str, Value | Memory] = {}
        for index, (name, kind) in enumerate(self._kinds.items()):
            if kind == "number":
                entries[name] = table[index]
            else:
                entries[name] = Memory(table[index], KINDS[dtype if kind == "real" else kind])
        return SimpleNamespace(**entries)


class SampleArrays(NamedTuple):
    """A set of samples, inside a kernel."""

    x: Memory
    y: Memory
    weight: Memory
    starts: Memory  # of each row among the columns and x, if they are sparse
    columns: Memory
    size: Value
    stride: Value  # the rows from one model's draw to the next


def samples_in(params: SimpleNamespace, name: str) -> SampleArrays:
    """One of the job's `SAMPLE_SETS`."""
    return SampleArrays(*(getattr(params, f"{name}_{field}") for field in SampleArrays._fields))


def _of_each_set(*fields: str) -> list[str]:
    return [f"{name}_{field}" for name in SAMPLE_SETS for field in fields]


# The names are those of the records in `contract`.
JOB = Struct(
    real=[
        *_of_each_set("x", "y", "weight"),
        *("norms", "factors", "scores"),
        *("unit", "rate", "head", "options"),
        *("scaled_weights", "kept", "optimizer_state"),
        *("snapshot_scaled_weights", "snapshot_kept"),
    ],
    float32=["gram"],
    float64=["criteria", "review_state", "loss", "error", "missed", "agreement", "radii"],
    int32=_of_each_set("columns"),
    int64=[
        *_of_each_set("starts"),
        *("draw", "limits"),
        *("epochs", "steps", "total_updates", "epoch_updates", "status"),
        *("snapshot_row", "snapshot_slots", "snapshot_steps", "snapshot_total_updates", "snapshot_epoch_updates"),
    ],
    number=[
        *_of_each_set("size", "stride"),
        *("batch_size", "chunk_first", "steps_before", "factors_per_epoch", "slots_per_row", "gram_width"),
    ],
)
