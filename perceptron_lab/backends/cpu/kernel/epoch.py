"""What every kind of epoch has: its counts, the rule's g, and snapshots. Each kind takes the steps in its own way."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from types import SimpleNamespace

from perceptron_lab.backends.algorithm import Algorithm
from perceptron_lab.backends.contract import NOT_WATCHED
from perceptron_lab.backends.cpu.codegen import functions as xp
from perceptron_lab.backends.cpu.codegen.structs import SampleArrays
from perceptron_lab.backends.cpu.codegen.vectors import INT64, KINDS, Value, fma, minimum, value_of, when
from perceptron_lab.backends.cpu.kernel.block import Block
from perceptron_lab.backends.cpu.kernel.layouts import by_reader
from perceptron_lab.backends.cpu.kernel.storage import counter_kind

type Blocks = Callable[[], AbstractContextManager[Block]]  # runs some code for each block that is still training


class Epoch(ABC):
    """One epoch of a kernel's call."""

    def __init__(self, algorithm: Algorithm, params: SimpleNamespace, number: Value, first: Value):
        """`number` counts from 0, and `first` is that of the call's first epoch."""
        self.algorithm = algorithm
        self.params = params
        self.number = number
        self.real = KINDS[algorithm.scoring.dtype]
        self.lowering = xp.lowering(self.real)
        self.limits = {name: params.limits[place] for place, name in enumerate(algorithm.limits)}
        self.in_chunk = number - params.chunk_first
        self.order_offset = (number - first) * params.train_size if algorithm.order else None
        self.steps = params.train_size
        if algorithm.is_batched:
            self.steps = (params.train_size + params.batch_size - 1) // params.batch_size

    @abstractmethod
    def run(self, blocks: Blocks) -> None:
        """Take the steps, and count each block's `epoch_updates`."""

    def steps_taken(self, block: Block) -> Value:
        """The steps of this epoch that each model has taken, once it has run."""
        return self.steps

    def steps_before(self, step: Value | int) -> Value:
        """The steps of all training that come before this step of the epoch."""
        return self.params.steps_before + self.in_chunk * self.steps + step

    def total_updates(self, block: Block) -> Value:
        return block.get("earlier_updates") + block.get("epoch_updates").to(INT64)

    def factor(self, step: Value) -> Value:
        """The schedule's factor on the rate."""
        if not self.algorithm.has_factors:
            return value_of(1, self.real)
        per_epoch = self.params.factors_per_epoch
        return self.params.factors[self.in_chunk * per_epoch + minimum(step, per_epoch - 1)]

    def batch_bounds(self, step: Value) -> tuple[Value, Value]:
        """The positions in the order at which a step's batch begins and ends."""
        begin = step * self.params.batch_size
        return begin, minimum(begin + self.params.batch_size, self.params.train_size)

    def divisor(self, samples_in_batch: Value) -> Value:
        sizes = {"batch_size": self.params.batch_size, "samples_in_batch": samples_in_batch}
        return self.algorithm.divisor(self.lowering, sizes)

    def quantities(
        self, block: Block, dot: Value, samples: SampleArrays, rows: list[Value], factor: Value
    ) -> dict[str, Value]:
        """What a rule may ask for. Only the training samples have a `norm`."""
        known = block.quantities(dot, samples, rows)
        known["rate"] = block.get("rate") * factor
        if samples is block.train:
            known["norm"] = by_reader([self.params.norms[row] for row in rows])
        return known

    def g_from(self, block: Block, dot: Value, rows: list[Value], factor: Value) -> Value:
        """The rule's g."""
        threshold = self.algorithm.threshold
        if threshold and threshold.needs_score:
            # After an infinite step, one layout's padding gives NaN where another gives infinity. Now both give NaN.
            dot = fma(dot, 0.0, dot)
        return block.evaluate(self.algorithm.rule, self.quantities(block, dot, block.train, rows, factor))

    def count_updates(self, block: Block, g: Value) -> None:
        is_update = (g != 0.0).to(counter_kind(block.scoring))
        block.set("epoch_updates", block.get("epoch_updates") + is_update)

    def take_snapshot(self, block: Block, slot: Value) -> None:
        params = self.params
        row = block.get("snapshot_row")
        is_watched = block.running & (row != NOT_WATCHED)
        with (
            when(is_watched.any()),
            block.each_model(is_watched, row=row, total_updates=self.total_updates(block)) as watched,
        ):
            cell = watched.row * params.slots_per_row + slot
            block.export(block.weights, watched.lane, params.snapshot_scaled_weights, cell)
            if self.algorithm.has_kept:
                block.export(block.vector("kept"), watched.lane, params.snapshot_kept, cell)
            params.snapshot_epoch_updates[cell] = block.number("epoch_updates")[watched.lane]
            params.snapshot_total_updates[cell] = watched.total_updates
