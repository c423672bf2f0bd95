"""The inner loop: blocks of models take an epoch's samples, two at a time.

Storing weights costs more than the arithmetic on them. So one pass over the weights makes the two updates that are
owed from the last pair of samples, and both dot products for the next pair. The second of these lacks the first
one's update, which is made good as (its size) * (x1 . x2).
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from types import SimpleNamespace
from typing import Any, NamedTuple

from perceptron_lab.backends.contract import Method
from perceptron_lab.backends.cpu.codegen.structs import samples_in
from perceptron_lab.backends.cpu.codegen.vectors import (
    FLOAT32,
    INT32,
    INT64,
    KINDS,
    Memory,
    Value,
    Variable,
    call,
    either,
    fma,
    loop,
    value_of,
    when,
)
from perceptron_lab.backends.cpu.kernel.block import OWED, Block
from perceptron_lab.backends.cpu.kernel.layouts import Place, Sample, Strip, by_reader, is_narrow

SKIPPING_WIDTH = 64  # from here on, skipping updates of zero saves more than the branch costs

type Blocks = Callable[[], AbstractContextManager[Block]]  # runs some code for each block that is still training


class Update(NamedTuple):
    multiple: Value  # each model's, of the sample
    sample: Sample
    position: Value  # in the epoch's order


class Epoch:
    """One epoch's steps. They add to each block's `recent`."""

    def __init__(self, method: Method, params: SimpleNamespace, epoch: Value, first: Value):
        self.method, self.params, self.epoch = method, params, epoch
        self.real = KINDS[method.scoring.dtype]
        self.counter = INT32 if self.real == FLOAT32 else INT64  # as wide as g, so that lanes line up
        self.order_offset = None if method.order == "fixed" else (epoch - first) * params.train_size
        self.steps = (
            (params.train_size + params.batch_size - 1) // params.batch_size if method.batched else params.train_size
        )

    def run(self, blocks: Blocks) -> None:
        params = self.params
        if not self.method.batched:
            self.visit(blocks, value_of(0, INT64), params.train_size, batch=None)
            return
        with loop(0, self.steps, rolled=True) as batch:
            begin = batch * params.batch_size
            end = call("smin", begin + params.batch_size, params.train_size)
            self.visit(blocks, begin, end, batch)
            scale = self.factor(batch) / self.divisor(end - begin)
            with blocks() as block:
                block.layout.each(lambda place: self.take_batch(block, place, scale, batch))

    def divisor(self, size: Value) -> Any:
        return {"none": 1, "batch_size": self.params.batch_size, "own_size": size}[self.method.divisor]

    def write_trail(self, block: Block, slot: Value) -> None:
        params, watch, recent = self.params, block.get("watch", INT64), block.get("recent", self.counter).to(INT64)
        watched, updates = block.running & (watch >= 0), block.get("updates", INT64) + recent
        with when(watched.any()), block.each_model(watched, watch=watch, recent=recent, updates=updates) as own:
            row = own.watch * params.trail_slots + slot
            block.export(block.weights, own.lane, params.trail_units, row)
            if self.method.keep != "last":
                block.export(block.memory, own.lane, params.trail_memory, row)
            params.trail_recent[row], params.trail_updates[row] = own.recent, own.updates

    def merit(self, block: Block) -> Value:
        assert self.method.merit
        return block.mean(self.method.merit, samples_in(self.params, "judged"))

    def take_batch(self, block: Block, place: Place, scale: Value, batch: Value) -> None:
        total = place.load(block.batch_sum)
        place.store(block.weights, fma(scale, total, place.load(block.weights)))
        if self.method.keep == "average":
            place.store(block.memory, fma(scale * self.steps_before(batch), total, place.load(block.memory)))
        place.store(block.batch_sum, value_of(0, self.real))

    def visit(self, blocks: Blocks, begin: Value, end: Value, batch: Value | None) -> None:
        """Some positions of the order: one batch, or else a step each. While one block waits, the next works."""
        if is_narrow(self.method.scoring):
            with loop(begin, end, rolled=True) as position, blocks() as block:
                block.look_ahead(position, self.order_offset)
                rows = block.rows_at(position, self.order_offset)
                features = range(block.scoring.features)  # loaded once, for the score and the update
                sample = [[row[each] for each in features] for row in block.sample(rows)]
                multiple = self.respond(block, block.dots([sample])[0], rows, position, batch)
                self.pay(block, [Update(multiple, sample, position)], batch)
            return

        def pair_from(position: Value) -> list[Value]:
            """A last sample that is left over stands twice, and its second g is taken as 0."""
            return [position, call("smin", position + 1, end - 1)]

        overlaps = Overlaps(self)
        with loop(begin, end, 2, rolled=True) as position:
            positions, earlier = pair_from(position), pair_from(call("smax", position - 2, begin))
            with blocks() as block:
                for each in positions:
                    block.look_ahead(each, self.order_offset)
                first, second = (block.rows_at(each, self.order_offset) for each in positions)
                overlap = overlaps.of(block, first, second) if batch is None else None
                dots = self.pay_and_score(block, earlier, [first, second], batch)
                multiple = self.respond(block, dots[0], first, positions[0], batch)
                dot = dots[1] if overlap is None else fma(multiple, overlap, dots[1])
                block.set(OWED[1], self.respond(block, dot, second, positions[1], batch, counts=position + 1 < end))
                block.set(OWED[0], multiple)
        with blocks() as block:
            self.pay(block, self.owed(block, pair_from(begin + ((end - 1 - begin) & -2))), batch)
            for name in OWED:
                block.set(name, 0)

    def pay_and_score(
        self, block: Block, earlier: list[Value], rows: list[list[Value]], batch: Value | None
    ) -> list[Value]:
        owed, samples = self.owed(block, earlier), [block.sample(each) for each in rows]

        def terms(place: Place) -> list[tuple[Value, Any]]:
            changed = _add(block.weights if batch is None else block.batch_sum, place, owed)
            weights = changed if batch is None else place.load(block.weights)
            return [(weights, place.feature(sample)) for sample in samples]

        def together() -> list[Value]:
            self.add_to_average(block, owed, batch)
            return block.layout.totals(terms)

        if not self.method.threshold or block.scoring.width < SKIPPING_WIDTH:
            return together()
        is_owing = ((owed[0].multiple != 0.0) | (owed[1].multiple != 0.0)).any()
        return either(is_owing, together, lambda: block.dots(samples))

    def owed(self, block: Block, positions: list[Value]) -> list[Update]:
        return [self.update(block, block.get(name), at) for name, at in zip(OWED, positions, strict=True)]

    def update(self, block: Block, multiple: Value, position: Value) -> Update:
        return Update(multiple, block.sample(block.rows_at(position, self.order_offset)), position)

    def pay(self, block: Block, updates: list[Update], batch: Value | None) -> None:
        self.add_to_average(block, updates, batch)
        block.layout.each(lambda place: _add(block.weights if batch is None else block.batch_sum, place, updates))

    def add_to_average(self, block: Block, updates: list[Update], batch: Value | None) -> None:
        if self.method.keep == "average" and batch is None:
            weighted = [each._replace(multiple=each.multiple * self.steps_before(each.position)) for each in updates]
            block.layout.each(lambda place: _add(block.memory, place, weighted))

    def respond(
        self, block: Block, dot: Value, rows: list[Value], position: Value, batch: Value | None, counts: Any = None
    ) -> Value:
        """The multiple of the sample that goes to the weights, or to the batch's sum."""
        factor = self.factor(position if batch is None else batch)
        g = self.g_from(block, dot, rows, factor)
        g = g if counts is None else g * counts.to(self.real)
        block.set("recent", block.get("recent", self.counter) + (g != 0.0).to(self.counter), self.counter)
        return g * factor if batch is None else g

    def g_from(self, block: Block, dot: Value, rows: list[Value], factor: Value) -> Value:
        """The rule's g."""
        if self.method.threshold and self.method.threshold.needs_score:
            # After an infinite step, one layout's padding gives NaN where another gives infinity. Now both give NaN.
            dot = fma(dot, 0.0, dot)
        extras = {"rate": block.get("rate") * factor, "norm": by_reader([self.params.norms[row] for row in rows])}
        return block.evaluate(self.method.rule, block.quantities(dot, block.train, rows) | extras)

    def factor(self, step: Value) -> Value:
        if not self.method.scheduled:
            return value_of(1, self.real)
        count = self.params.factors_per_epoch
        return self.params.factors[(self.epoch - self.params.chunk_first) * count + call("smin", step, count - 1)]

    def steps_before(self, step: Value) -> Value:
        return self.count_before(step).to(self.real)

    def count_before(self, step: Any) -> Value:
        return self.epoch * self.steps + self.params.extra_steps + step


def overlap(block: Block, first: Value, second: Value) -> Value:
    """The dot product of two rows of x, with the bias's feature. No layout has a say in its rounding."""
    strip = Strip(block.scoring, spacing=256 if block.scoring.width < 100 else 1024)
    a, b = (block.sample([row]) for row in (first, second))
    return strip.totals(lambda place: [(place.feature(a), place.feature(b))])[0][0]


class Overlaps:
    """Blocks in a row often have the same samples, so the last overlap is remembered."""

    def __init__(self, epoch: Epoch):
        self._rows, self._last = ([Variable(value_of(-1, INT64)) for _ in range(2)], Variable(value_of(0, epoch.real)))

    def of(self, block: Block, first: list[Value], second: list[Value]) -> Value:
        if block.lanes == 1:
            return overlap(block, first[0], second[0])
        with when((first[0] != self._rows[0].value) | (second[0] != self._rows[1].value)):
            self._rows[0].value, self._rows[1].value = first[0], second[0]
            self._last.value = overlap(block, first[0], second[0])
        return self._last.value


def _add(array: Memory, place: Place, updates: Sequence[Update]) -> Value:
    values = place.load(array)
    for multiple, sample, _ in updates:
        values = fma(place.own(multiple), place.feature(sample), values)
    place.store(array, values)
    return values
