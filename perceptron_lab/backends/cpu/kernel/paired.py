"""The quickest kind of epoch, for plain steps: blocks of models take the samples two at a time.

Storing weights costs more than the arithmetic on them. So one pass over the weights makes the two updates that are
owed from the last pair of samples, and both dot products for the next pair. The second of these lacks the first
one's update, which is made good as (its size) * (x1 . x2).

In a batch the weights stand still, and the updates go to the batch's sum.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from perceptron_lab.backends.cpu.codegen.vectors import (
    INT64,
    Memory,
    Value,
    Variable,
    either,
    fma,
    loop,
    maximum,
    minimum,
    value_of,
    when,
)
from perceptron_lab.backends.cpu.kernel.block import Block
from perceptron_lab.backends.cpu.kernel.epoch import Blocks, Epoch
from perceptron_lab.backends.cpu.kernel.layouts import Place, Sample, Strip, is_narrow
from perceptron_lab.backends.cpu.kernel.storage import OWED

SKIPPING_WIDTH = 64  # from here on, skipping updates of zero saves more than the branch costs
LONG_OVERLAP_WIDTH = 100  # from here on, an overlap has more running sums


class Update(NamedTuple):
    """A multiple of a sample that is to be added."""

    multiple: Value  # each model's
    sample: Sample
    position: Value  # in the epoch's order


class PairedEpoch(Epoch):
    """In its methods, `batch` is the step's number within the epoch, or None where each sample is a step."""

    def run(self, blocks: Blocks) -> None:
        visit = self.visit_singly if is_narrow(self.algorithm.scoring) else self.visit_in_pairs
        if not self.algorithm.is_batched:
            visit(blocks, value_of(0, INT64), self.params.train_size, None)
            return
        with loop(0, self.steps, rolled=True) as batch:
            begin, end = self.batch_bounds(batch)
            visit(blocks, begin, end, batch)
            multiple = self.factor(batch) / self.divisor(end - begin)
            with blocks() as block:
                block.layout.each(lambda place: self.take_batch(block, place, multiple, batch))

    def take_batch(self, block: Block, place: Place, multiple: Value, batch: Value) -> None:
        """Add a multiple of the batch's sum, and clear it."""
        batch_sum = place.load(block.vector("batch_sum"))
        place.add(block.weights, multiple, batch_sum)
        if self.algorithm.kept_after_step:
            place.add(block.vector("kept"), multiple * self.kept_multiple(batch), batch_sum)
        place.store(block.vector("batch_sum"), value_of(0, self.real))

    def visit_singly(self, blocks: Blocks, begin: Value, end: Value, batch: Value | None) -> None:
        """Visit some positions of the order. While one block waits for its score, the next works."""
        with loop(begin, end, rolled=True) as position, blocks() as block:
            block.look_ahead(position, self.order_offset)
            rows = block.rows_at(position, self.order_offset)
            features = range(block.scoring.features)
            sample = [[row[feature] for feature in features] for row in block.sample(rows)]  # loaded once, for two uses
            (dot,) = block.dots([sample])
            multiple = self.respond(block, dot, rows, position, batch)
            self.pay(block, [Update(multiple, sample, position)], batch)

    def visit_in_pairs(self, blocks: Blocks, begin: Value, end: Value, batch: Value | None) -> None:
        def pair_from(position: Value) -> list[Value]:
            """A last sample that is left over stands twice, and its second g is taken as 0."""
            return [position, minimum(position + 1, end - 1)]

        overlaps = Overlaps(self)
        with loop(begin, end, 2, rolled=True) as position:
            first, second = pair_from(position)
            last_pair = pair_from(maximum(position - 2, begin))
            with blocks() as block:
                block.look_ahead(first, self.order_offset)
                block.look_ahead(second, self.order_offset)
                first_rows = block.rows_at(first, self.order_offset)
                second_rows = block.rows_at(second, self.order_offset)
                overlap = overlaps.of(block, first_rows, second_rows) if batch is None else None
                first_dot, second_dot = self.pay_and_score(block, last_pair, [first_rows, second_rows], batch)
                first_multiple = self.respond(block, first_dot, first_rows, first, batch)
                if overlap is not None:
                    second_dot = fma(first_multiple, overlap, second_dot)
                second_multiple = self.respond(block, second_dot, second_rows, second, batch, position + 1 < end)
                block.set(OWED[1], second_multiple)
                block.set(OWED[0], first_multiple)

        last_pair = pair_from(begin + ((end - 1 - begin) & -2))
        with blocks() as block:
            self.pay(block, self.owed(block, last_pair), batch)
            for name in OWED:
                block.set(name, 0)

    def pay_and_score(
        self, block: Block, last_pair: list[Value], pair: list[list[Value]], batch: Value | None
    ) -> list[Value]:
        """Make the updates that are owed, and give the dot products with the next pair's rows."""
        owed = self.owed(block, last_pair)
        samples = [block.sample(rows) for rows in pair]

        def terms(place: Place) -> list[tuple[Value, Any]]:
            changed = _add(self.payee(block), place, owed)
            weights = changed if batch is None else place.load(block.weights)
            return [(weights, place.feature(sample)) for sample in samples]

        def in_one_pass() -> list[Value]:
            self.add_to_kept(block, owed, batch)
            return block.layout.totals(terms)

        if not self.algorithm.threshold or block.scoring.width < SKIPPING_WIDTH:
            return in_one_pass()
        is_owing = (owed[0].multiple != 0.0) | (owed[1].multiple != 0.0)
        return either(is_owing.any(), in_one_pass, lambda: block.dots(samples))

    def owed(self, block: Block, pair: list[Value]) -> list[Update]:
        return [self.update(block, block.get(name), position) for name, position in zip(OWED, pair, strict=True)]

    def update(self, block: Block, multiple: Value, position: Value) -> Update:
        return Update(multiple, block.sample(block.rows_at(position, self.order_offset)), position)

    def payee(self, block: Block) -> Memory:
        """The vector that a sample's update goes to."""
        return block.vector("batch_sum") if self.algorithm.is_batched else block.weights

    def pay(self, block: Block, updates: list[Update], batch: Value | None) -> None:
        self.add_to_kept(block, updates, batch)
        block.layout.each(lambda place: _add(self.payee(block), place, updates))

    def add_to_kept(self, block: Block, updates: list[Update], batch: Value | None) -> None:
        if not self.algorithm.kept_after_step or batch is not None:
            return
        for_kept = []
        for multiple, sample, position in updates:
            for_kept.append(Update(multiple * self.kept_multiple(position), sample, position))
        block.layout.each(lambda place: _add(block.vector("kept"), place, for_kept))

    def kept_multiple(self, step: Value) -> Value:
        """The multiple of a step's change that goes to `kept`. Any other formula needs a stepwise epoch."""
        assert self.algorithm.kept_multiple
        return self.algorithm.kept_multiple(self.lowering, {"steps_before": self.steps_before(step).to(self.real)})

    def respond(
        self, block: Block, dot: Value, rows: list[Value], position: Value, batch: Value | None, counts: Any = None
    ) -> Value:
        """The multiple of the sample that goes to the `payee`. It is 0 unless the sample `counts`."""
        factor = self.factor(position if batch is None else batch)
        g = self.g_from(block, dot, rows, factor)
        if counts is not None:
            g = g * counts.to(self.real)
        self.count_updates(block, g)
        return g * factor if batch is None else g


def overlap(block: Block, first_row: Value, second_row: Value) -> Value:
    """The dot product of two rows of x, with the bias's feature. No layout has a say in its rounding."""
    strip = Strip(block.scoring, spacing=256 if block.scoring.width < LONG_OVERLAP_WIDTH else 1024)
    first = block.sample([first_row])
    second = block.sample([second_row])
    (total,) = strip.totals(lambda place: [(place.feature(first), place.feature(second))])
    return total[0]


class Overlaps:
    """Gives overlaps. Blocks in a row often have the same samples, so it remembers the last."""

    def __init__(self, epoch: Epoch):
        self._first_row = Variable(value_of(-1, INT64))
        self._second_row = Variable(value_of(-1, INT64))
        self._overlap = Variable(value_of(0, epoch.real))

    def of(self, block: Block, first_rows: list[Value], second_rows: list[Value]) -> Value:
        """A block that pairs its samples has one reader."""
        (first,) = first_rows
        (second,) = second_rows
        if block.lanes == 1:
            return overlap(block, first, second)
        with when((first != self._first_row.value) | (second != self._second_row.value)):
            self._first_row.value = first
            self._second_row.value = second
            self._overlap.value = overlap(block, first, second)
        return self._overlap.value


def _add(vector: Memory, place: Place, updates: Sequence[Update]) -> Value:
    """Add the updates at one place of a vector, and give its new values there."""
    values = place.load(vector)
    for update in updates:
        values = fma(place.of_model(update.multiple), place.feature(update.sample), values)
    place.store(vector, values)
    return values
