"""Tables of addresses and sizes, through which a kernel sees its job."""

from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from perceptron_lab.backends.cpu.codegen import vectors
from perceptron_lab.backends.cpu.codegen.vectors import INT64, KINDS, Memory, Value


class Struct:
    def __init__(self, **names: str):
        """The entries, by what each points to. `real` is the job's dtype; a `size` is a number, not an address."""
        self._entries = [(name, kind) for kind, own in names.items() for name in own.split()]

    def pack(self, entries: Mapping[str, Any]) -> np.ndarray:
        """The caller must keep the arrays alive while the struct is in use."""
        return np.array([vectors.as_argument(entries.get(name, 0)) for name, _ in self._entries], np.int64)

    def unpack(self, address: Value, dtype: str) -> SimpleNamespace:
        """Inside a kernel: each entry under its name."""
        table, params = Memory(address, INT64), SimpleNamespace()
        for index, (name, kind) in enumerate(self._entries):
            setattr(
                params, name, table[index] if kind == "size" else Memory(table[index], KINDS.get(kind, KINDS[dtype]))
            )
        return params


class SampleArrays(NamedTuple):
    x: Memory
    y: Memory
    weight: Memory
    starts: Memory  # of each row among the columns and x, if they are sparse
    columns: Memory
    size: Value
    stride: Value  # the rows from one model's draw to the next


def samples_in(params: SimpleNamespace, name: str) -> SampleArrays:
    """The job's `train`, `loss_set` or `judged`."""
    return SampleArrays(*(getattr(params, f"{name}_{field}") for field in SampleArrays._fields))


def _of_samples(*fields: str) -> str:
    return "".join(f" {name}_{field}" for name in ("train", "loss_set", "judged") for field in fields)


JOB = Struct(
    real="norms unit rate head options units memory moments factors scores trail_units trail_memory"
    + _of_samples("x", "y", "weight"),
    float32="gram",
    float64="goal ceiling safe record loss error missed agreement radii",
    int32=_of_samples("columns"),
    int64="draw watch epochs updates recent failed_at idle status slots marks trail_recent trail_updates"
    + _of_samples("starts"),
    size="batch_size max_epochs max_steps max_updates hold gram_width chunk_first extra_steps factors_per_epoch "
    "trail_slots" + _of_samples("size", "stride"),
)
