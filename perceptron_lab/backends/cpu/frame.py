"""Tables of addresses and sizes, through which a kernel sees its job."""

from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np

from perceptron_lab.backends.cpu.vectors import INT64, KINDS, Memory, Value


class Frame:
    def __init__(self, **names: str):
        """The entries, by what each points to. `real` is the job's dtype; a `size` is a number, not an address."""
        self._entries = [(name, kind) for kind, own in names.items() for name in own.split()]

    def pack(self, entries: Mapping[str, Any]) -> np.ndarray:
        """The caller must keep the arrays alive while the frame is in use."""
        values = (entries.get(name, 0) for name, _ in self._entries)
        return np.array([each.ctypes.data if isinstance(each, np.ndarray) else each for each in values], np.int64)

    def unpack(self, address: Value, dtype: str) -> SimpleNamespace:
        """Inside a kernel: each entry under its name."""
        table, frame = Memory(address, INT64), SimpleNamespace()
        for index, (name, kind) in enumerate(self._entries):
            setattr(
                frame, name, table[index] if kind == "size" else Memory(table[index], KINDS.get(kind, KINDS[dtype]))
            )
        return frame


JOB = Frame(
    real="x y norms gauge_x gauge_y rate head options units memory factors scores trail_units trail_memory",
    float32="gram",
    float64="goal ceiling safe record loss error radii",
    int64="draw watch epochs updates recent failed_at status slots trail_recent",
    size="samples gauge_samples batch_size max_epochs hold gram_width "
    "leg_first extra_steps factors_per_epoch trail_slots",
)
