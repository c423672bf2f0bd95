"""What a block of models keeps in scratch memory, and where."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass

from llvmlite import ir

from perceptron_lab.backends.algorithm import Algorithm, Scoring
from perceptron_lab.backends.cpu.codegen.vectors import BITS, FLOAT32, FLOAT64, INT32, INT64, KINDS, LINE_BYTES
from perceptron_lab.backends.cpu.kernel.layouts import Layout

OWED = ("owed_first", "owed_second")  # the multiples of a pair of samples that have yet to be added to the weights
NUMBER_BYTES = 8  # the room for one, whatever its kind


def counter_kind(scoring: Scoring) -> ir.Type:
    """The integers that count an epoch's updates. They are as wide as g, so that their lanes line up."""
    return INT32 if KINDS[scoring.dtype] == FLOAT32 else INT64


@dataclass(frozen=True)
class Storage:
    """First come the vectors, which have an entry for each weight; then the numbers, which have one for each model."""

    layout: Layout
    vectors: tuple[str, ...]
    numbers: Mapping[str, ir.Type]

    @functools.cached_property
    def vector_bytes(self) -> int:
        return len(self.vectors) * self.layout.size * BITS[KINDS[self.layout.scoring.dtype]] // 8

    @functools.cached_property
    def bytes(self) -> int:
        """A block's size, in whole cache lines."""
        used = self.vector_bytes + len(self.numbers) * NUMBER_BYTES * self.layout.models
        return -(-used // LINE_BYTES) * LINE_BYTES


@functools.lru_cache(maxsize=1024)
def for_measuring(layout: Layout) -> Storage:
    real = KINDS[layout.scoring.dtype]
    numbers = {"unit": real, "head": real, "first_row": INT64, "running": INT64}
    numbers |= {f"option {name}": real for name in layout.scoring.options}
    return Storage(layout, ("weights",), numbers)


@functools.lru_cache(maxsize=1024)
def for_training(algorithm: Algorithm, layout: Layout) -> Storage:
    vectors = ["weights", *(f"optimizer {name}" for name in layout.scoring.optimizer_state)]
    if algorithm.has_kept:
        vectors.append("kept")
    if algorithm.is_batched:
        vectors.append("batch_sum")
    if algorithm.needs_weights_before:
        vectors.append("weights_before")

    numbers = dict(for_measuring(layout).numbers)
    numbers |= dict.fromkeys(("rate", "next_dot", *OWED), KINDS[layout.scoring.dtype])
    numbers |= dict.fromkeys(("snapshot_row", "earlier_updates", "epoch_steps"), INT64)
    numbers["epoch_updates"] = counter_kind(layout.scoring)
    numbers |= {f"criterion {name}": FLOAT64 for name in algorithm.criteria}
    numbers |= {f"review {name}": FLOAT64 for name in algorithm.review_state}
    return Storage(layout, tuple(vectors), numbers)
