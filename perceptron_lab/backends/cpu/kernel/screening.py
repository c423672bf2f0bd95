"""Epochs for one model that makes few mistakes: it looks only at the samples that might cause an update.

Every sample's margin t (u . x) is kept current, roughly, by adding one row of the Gram matrix for each update.
A sample is passed over only if its rough margin clears the rule's threshold by more than all rounding could
explain, and its score is worked out in full if that is in doubt. So the result is `Epoch`'s, bit for bit.
"""

from collections.abc import Callable

import numpy as np

from perceptron_lab.backends.contract import Chunk, Method, State
from perceptron_lab.backends.cpu.codegen.vectors import (
    FLOAT32,
    FLOAT64,
    INT32,
    INT64,
    Memory,
    Value,
    Variable,
    call,
    first_where,
    fma,
    loop,
    repeat_while,
    value_of,
    when,
    where,
)
from perceptron_lab.backends.cpu.kernel.block import Block
from perceptron_lab.backends.cpu.kernel.layouts import is_narrow
from perceptron_lab.backends.cpu.kernel.steps import Blocks, Epoch, overlap
from perceptron_lab.backends.cpu.schedule.packing import OVERREAD, Costs, aligned_zeros
from perceptron_lab.datasets.record import Samples
from perceptron_lab.learning import optimum

MOST_SAMPLES = 4096
MOST_GRAM_BYTES = 2**28
STRETCH = 32  # margins that are updated at once
LEDGER = 16  # float32 places that a cache of margins keeps before its margins: a cache line


def can_screen(method: Method, train: Samples) -> bool:
    draws, samples = train.y.shape
    is_small = samples <= MOST_SAMPLES and 4 * draws * samples * padded(samples) <= MOST_GRAM_BYTES
    is_other_kind = method.batched or method.is_stepwise or method.fresh or method.scoring.one_vs_rest
    return bool(method.threshold) and is_small and not is_other_kind


def is_worth_a_gram(train: Samples, state: State, chunk: Chunk, costs: Costs) -> bool:
    """Whether enough training lies ahead of models that would gain by screening."""
    draws, samples = train.y.shape
    affordable = costs.affordable_mistakes(np, samples, len(chunk.live) // draws, chunk.last)
    epochs_to_repay = draws * (samples + 60)  # as even a tiny Gram matrix takes a call to make
    return np.count_nonzero(state.recent[chunk.live] < affordable) * chunk.epochs >= epochs_to_repay


def padded(samples: int) -> int:
    return -(-samples // STRETCH) * STRETCH


def margin_cache_size(samples: int) -> int:
    """In float32 places."""
    return LEDGER + padded(samples)


def gram_entries(train: Samples, fit_bias: bool) -> dict[str, object]:
    """For the struct. `gram[i, n]` is what a unit step along sample i adds to the margin of sample n."""
    draws, samples = train.y.shape
    gram = aligned_zeros((draws, samples, padded(samples)), np.float32)
    x = train.x.astype(float, copy=False)
    with optimum.one_thread(), np.errstate(all="ignore"):  # BLAS's idle threads would spin on our cores
        products = x @ x.mT
        radii = np.sqrt(products.diagonal(axis1=1, axis2=2).max(axis=1) + 1)
        products += fit_bias
        np.multiply(products, train.y[:, None], out=gram[..., :samples], casting="unsafe")
    return {"gram": gram, "gram_width": padded(samples), "radii": radii}


class MarginCache:
    """Keeps one model's margins from round to round, unless another model has needed the space."""

    def __init__(self, address: Value):
        self.margins = Memory(address, FLOAT32) + LEDGER
        self.model, self.epochs = (Memory(address, INT64) + place for place in (0, 1))  # whose they are, and as of when
        # The updates and doubts since the margins were fresh, and the weights' length then.
        self.changes, self.doubts, self.start_size = (Memory(address, FLOAT64) + place for place in (2, 3, 4))


class ScreenedEpoch(Epoch):
    def run(self, blocks: Blocks) -> None:
        with blocks() as block:
            model, margin_cache = block.members[0], MarginCache(block.members[2])
            self.margins = margin_cache.margins
            # A new cache of margins holds zeros, which match no model: none is screened in its first epoch.
            is_stale = (margin_cache.model[0] != model) | (margin_cache.epochs[0] != self.epoch)
            # Doubts grow with the updates made, and each costs as much as eight margins worked out afresh.
            with when(
                is_stale | (8.0 * margin_cache.doubts[0] > self.params.train_size) | (margin_cache.changes[0] > 2.0**16)
            ):
                self.refresh(block)
                size = block.layout.totals(lambda place: [(place.load(block.weights),) * 2])[0][0]
                margin_cache.changes[0], margin_cache.doubts[0], margin_cache.start_size[0] = 0, 0, call("sqrt", size)
            changes, doubts = Variable(margin_cache.changes[0]), Variable(margin_cache.doubts[0])
            self.screen(block, changes, doubts, margin_cache.start_size[0])
            margin_cache.changes[0], margin_cache.doubts[0] = changes.value, doubts.value
            margin_cache.model[0], margin_cache.epochs[0] = model, self.epoch + 1

    def refresh(self, block: Block) -> None:
        self.margins[self.params.gram_width - STRETCH] = value_of(np.inf, FLOAT32).spread(STRETCH)
        with block.each_dot(block.train) as (index, (row,), dot):
            self.margins[index] = dot * self.params.train_y[row]

    def screen(self, block: Block, changes: Variable, doubts: Variable, start_size: Value) -> None:
        params, rate = self.params, block.get("unit")[0].to(FLOAT64)
        rests = self.method.threshold
        assert rests
        threshold = block.evaluate(rests.margin, block.options())[0].to(FLOAT64) / rate
        slack = self.slack_of(block, abs(threshold), start_size)
        position, bound = Variable(value_of(0, INT64)), Variable(slack(changes.value))
        # An update to the real weights is owed for a while, since the second of a pair needs those from before it.
        owed, owed_at = Variable(value_of(0, self.real).spread(1)), Variable(position.value)

        def settle() -> None:
            self.pay(block, [self.update(block, owed.value, owed_at.value)], None)
            owed.value = 0

        with repeat_while(lambda: self.find(block, position, threshold + bound.value)):
            at, (row,) = position.value, block.rows_at(position.value, self.order_offset)
            margin = self.margins[row - block.field("first_row", INT64)[0]]
            is_doubtful = ~(margin < threshold - bound.value)
            doubts.value += is_doubtful.to(FLOAT64)
            needs_score = is_doubtful | rests.needs_score
            is_second = (owed_at.value == at - 1) & (at & 1 == 1) & (not is_narrow(block.scoring))
            with when(~(needs_score & is_second)):
                settle()
            dot = Variable((params.train_y[row] * -np.inf).spread(1))  # any score below the threshold gives the same g
            with when(needs_score):
                (dot.value,) = block.dots([block.sample([row])])
                with when(is_second):
                    (earlier,) = block.rows_at(owed_at.value, self.order_offset)
                    dot.value = fma(owed.value, overlap(block, earlier, row), dot.value)
                    settle()
            owed.value, owed_at.value = self.respond(block, dot.value, [row], at, None), at

            step, gram_row = owed.value[0].to(FLOAT32), params.gram + row * params.gram_width
            with when(step != 0.0), loop(0, params.gram_width, STRETCH, rolled=True) as n:
                self.margins[n] = fma(step, gram_row.vector(n, STRETCH), self.margins.vector(n, STRETCH))
            changes.value += where(abs(step) <= 2.0, 1.0, abs(step) * 0.5)  # a larger step counts as several
            position.value, bound.value = at + 1, slack(changes.value)
        settle()

    def slack_of(self, block: Block, threshold: Value, start_size: Value) -> Callable[[Value], Value]:
        """The most by which rounding can part a rough margin near the threshold from the true one, and more."""
        radius = self.params.radii[self.params.draw[block.members[0]]]
        rough, fine = np.finfo(np.float32), np.finfo(block.scoring.dtype)
        underflow = 2.0**-100 + 4 * float(fine.tiny) / block.get("unit")[0].to(FLOAT64)
        dot_roundings = 2 * (block.layout.rows + 8)

        speed = 2.0 * radius * radius  # the furthest that one update can move a margin
        reach = start_size * radius  # the largest that a margin could be at the refresh
        # A rounding is at most eps / 2 of its result, and j updates ago the margin was within j speed of where it is.
        # So after k updates the margins' roundings add up to (k + 4) eps (threshold + k speed / 2) / 2, and the
        # weights' to less than (k + dot_roundings) eps (reach + k speed).
        of_margins, of_weights = float(rough.eps), float(fine.eps)
        constant = 4 * of_margins * threshold + dot_roundings * of_weights * reach + underflow
        constant = where(reach + threshold + speed < 1e30, constant, np.inf)
        linear = of_margins * (threshold + 4.0 * speed) + of_weights * (reach + dot_roundings * speed)
        quadratic = (0.3 * of_margins + of_weights) * speed

        def slack(changes: Value) -> Value:
            return fma(fma(quadratic, changes, linear), changes, constant)

        return slack

    def find(self, block: Block, position: Variable, limit: Value) -> Value:
        """Move on to the next position whose margin is not above the limit; whether there is one."""
        samples, limit = self.params.train_size, limit.to(FLOAT32)
        if self.order_offset is None:
            start, found = Variable(position.value & -STRETCH), Variable(value_of(0, INT64))
            passed = Variable(position.value - start.value)
            with repeat_while(lambda: (found.value == 0) & (start.value < samples)):
                low = ~(self.margins.vector(start.value, STRETCH) > limit)
                found.value = low.bits() >> passed.value << passed.value
                start.value, passed.value = start.value + STRETCH, 0
            position.value = start.value - STRETCH + found.value.lowest_bit()
            return (found.value != 0) & (position.value < samples)
        # Against a positive limit, bits compare as the numbers do, and sooner. No margin is NaN under a finite one.
        order, bits = block.order(0) + self.order_offset, self.margins.view(INT32)
        highest = where((limit > 0.0) & (limit < np.inf), limit.view(INT32), 2**31 - 1)
        position.value = first_where(lambda at: bits[order[at]] <= highest, position.value, samples, OVERREAD)
        return position.value < samples
