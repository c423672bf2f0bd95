"""Epochs for one model that makes few mistakes: it looks only at the samples that might cause an update.

Every sample's margin t (u . x) is kept current, roughly, by adding one row of the Gram matrix for each update.
A sample is passed over only if its rough margin clears the rule's threshold by more than all rounding could
explain, and its score is worked out in full if that is in doubt. So the result is `PairedEpoch`'s, bit for bit.
"""

import numpy as np

from perceptron_lab.backends.algorithm import Algorithm
from perceptron_lab.backends.contract import Chunk, TrainState
from perceptron_lab.backends.cpu.codegen import functions as xp
from perceptron_lab.backends.cpu.codegen.vectors import (
    FLOAT32,
    FLOAT64,
    INT32,
    INT64,
    Memory,
    Value,
    Variable,
    first_where,
    fma,
    loop,
    repeat_while,
    value_of,
    when,
    where,
)
from perceptron_lab.backends.cpu.kernel.block import Block
from perceptron_lab.backends.cpu.kernel.epoch import Blocks
from perceptron_lab.backends.cpu.kernel.layouts import is_narrow
from perceptron_lab.backends.cpu.kernel.paired import PairedEpoch, overlap
from perceptron_lab.backends.cpu.schedule.packing import OVERREAD, Costs, aligned_zeros
from perceptron_lab.datasets.record import Samples
from perceptron_lab.learning import optimum

MOST_SAMPLES = 4096
MOST_GRAM_BYTES = 2**28
GRAM_CALL_EPOCHS = 60  # even a tiny Gram matrix takes a call to make, which costs as much as so many epochs
STRETCH = 32  # margins that are updated at once
LEDGER = 16  # float32 places that a cache of margins keeps before its margins: a cache line
MARGINS_PER_DOUBT = 8.0  # a doubt costs as much as working out so many margins afresh
MOST_CHANGES = 2.0**16  # between refreshes


def can_screen(algorithm: Algorithm, train: Samples) -> bool:
    draws, samples = train.y.shape
    if samples > MOST_SAMPLES or 4 * draws * samples * padded(samples) > MOST_GRAM_BYTES:
        return False
    if algorithm.is_batched or algorithm.is_stepwise or algorithm.has_fresh_samples or algorithm.scoring.one_vs_rest:
        return False
    return algorithm.threshold is not None


def is_worth_a_gram(train: Samples, state: TrainState, chunk: Chunk, costs: Costs) -> bool:
    """Whether enough training lies ahead of models that would gain by screening."""
    draws, samples = train.y.shape
    affordable = costs.affordable_mistakes(np, samples, len(chunk.live) // draws, chunk.last)
    gaining_models = np.count_nonzero(state.epoch_updates[chunk.live] < affordable)
    return gaining_models * chunk.epochs >= draws * (samples + GRAM_CALL_EPOCHS)


def padded(samples: int) -> int:
    return -(-samples // STRETCH) * STRETCH


def margin_cache_size(samples: int) -> int:
    """The float32 places in one model's cache of margins."""
    return LEDGER + padded(samples)


def gram_entries(train: Samples, fit_bias: bool) -> dict[str, object]:
    """The job's entries for screening. `gram[i, n]` is what a unit step along sample i adds to sample n's margin."""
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
        self.model = Memory(address, INT64)  # whose they are
        self.epochs = Memory(address, INT64) + 1  # and as of when
        self.changes = Memory(address, FLOAT64) + 2  # the updates since they were fresh
        self.doubts = Memory(address, FLOAT64) + 3  # the doubtful samples since then
        self.start_length = Memory(address, FLOAT64) + 4  # of the weights then
        self.margins = Memory(address, FLOAT32) + LEDGER


class Slack:
    """The most by which rounding can part a rough margin near the threshold from the true one, and more."""

    def __init__(self, block: Block, threshold: Value, start_length: Value):
        params = block.params
        radius = params.radii[params.draw[block.members[0]]]
        margin_eps = float(np.finfo(np.float32).eps)
        weight_format = np.finfo(block.scoring.dtype)
        weight_eps = float(weight_format.eps)
        underflow = 2.0**-100 + 4 * float(weight_format.tiny) / block.get("unit")[0].to(FLOAT64)
        dot_roundings = 2 * (block.layout.rows + 8)

        speed = 2.0 * radius * radius  # the furthest that one update can move a margin
        reach = start_length * radius  # the largest that a margin could be at the refresh
        # A rounding is at most eps / 2 of its result, and j updates ago the margin was within j speed of where it is.
        # So after k updates the margins' roundings add up to (k + 4) eps (threshold + k speed / 2) / 2, and the
        # weights' to less than (k + dot_roundings) eps (reach + k speed).
        constant = 4 * margin_eps * threshold + dot_roundings * weight_eps * reach + underflow
        self.constant = where(reach + threshold + speed < 1e30, constant, np.inf)
        self.linear = margin_eps * (threshold + 4.0 * speed) + weight_eps * (reach + dot_roundings * speed)
        self.quadratic = (0.3 * margin_eps + weight_eps) * speed

    def after(self, changes: Value) -> Value:
        return fma(fma(self.quadratic, changes, self.linear), changes, self.constant)


class ScreenedEpoch(PairedEpoch):
    def run(self, blocks: Blocks) -> None:
        with blocks() as block:
            model = block.members[0]
            cache = MarginCache(block.members[2])
            # A new cache holds zeros, which match no model: none is screened in its first epoch.
            is_stale = (cache.model[0] != model) | (cache.epochs[0] != self.number)
            is_worn = (MARGINS_PER_DOUBT * cache.doubts[0] > self.params.train_size) | (cache.changes[0] > MOST_CHANGES)
            with when(is_stale | is_worn):
                self.refresh(block, cache)
            Screening(self, block, cache).run()
            cache.model[0] = model
            cache.epochs[0] = self.number + 1

    def refresh(self, block: Block, cache: MarginCache) -> None:
        """Work out every margin in full. Those of the padding are infinite, so that none is ever in doubt."""
        cache.margins[self.params.gram_width - STRETCH] = value_of(np.inf, FLOAT32).spread(STRETCH)
        with block.each_dot(block.train) as (index, (row,), dot):
            cache.margins[index] = dot * self.params.train_y[row]
        (squares,) = block.layout.totals(lambda place: [(place.load(block.weights), place.load(block.weights))])
        cache.start_length[0] = xp.sqrt(squares[0])
        cache.changes[0] = 0
        cache.doubts[0] = 0


class Screening:
    """One model's way through an epoch, from one sample that might cause an update to the next."""

    def __init__(self, epoch: PairedEpoch, block: Block, cache: MarginCache):
        assert epoch.algorithm.threshold
        self.epoch = epoch
        self.block = block
        self.cache = cache
        self.params = block.params
        self.rule_needs_score = epoch.algorithm.threshold.needs_score
        rate = block.get("unit")[0].to(FLOAT64)
        self.threshold = block.evaluate(epoch.algorithm.threshold.margin, block.options())[0].to(FLOAT64) / rate
        self.slack = Slack(block, abs(self.threshold), cache.start_length[0])
        self.changes = Variable(cache.changes[0])
        self.doubts = Variable(cache.doubts[0])
        self.position = Variable(value_of(0, INT64))
        # An update to the real weights is owed for a while, since the second of a pair needs those from before it.
        self.owed = Variable(value_of(0, block.real).spread(1))
        self.owed_at = Variable(value_of(0, INT64))

    def run(self) -> None:
        block = self.block
        slack = Variable(self.slack.after(self.changes.value))
        with repeat_while(lambda: self.find_next(self.threshold + slack.value)):
            position = self.position.value
            (row,) = block.rows_at(position, self.epoch.order_offset)
            margin = self.cache.margins[row - block.number("first_row")[0]]
            is_doubtful = ~(margin < self.threshold - slack.value)
            self.doubts.value += is_doubtful.to(FLOAT64)
            dot = self.settle_and_score(position, row, is_doubtful | self.rule_needs_score)
            self.owed.value = self.epoch.respond(block, dot, [row], position, None)
            self.owed_at.value = position
            self.move_margins(row, self.owed.value[0].to(FLOAT32))
            self.position.value = position + 1
            slack.value = self.slack.after(self.changes.value)
        self.settle()
        self.cache.changes[0] = self.changes.value
        self.cache.doubts[0] = self.doubts.value

    def settle(self) -> None:
        """Make the update that is owed."""
        self.epoch.pay(self.block, [self.epoch.update(self.block, self.owed.value, self.owed_at.value)], None)
        self.owed.value = 0

    def settle_and_score(self, position: Value, row: Value, needs_score: Value) -> Value:
        """The sample's dot product, rounded as in its pair; or, if that is not needed, one below any threshold."""
        block = self.block
        follows_owed = (self.owed_at.value == position - 1) & (position & 1 == 1)
        is_second_of_pair = follows_owed & (not is_narrow(block.scoring))
        with when(~(needs_score & is_second_of_pair)):
            self.settle()
        dot = Variable((self.params.train_y[row] * -np.inf).spread(1))
        with when(needs_score):
            (dot.value,) = block.dots([block.sample([row])])
            with when(is_second_of_pair):
                (first_row,) = block.rows_at(self.owed_at.value, self.epoch.order_offset)
                dot.value = fma(self.owed.value, overlap(block, first_row, row), dot.value)
                self.settle()
        return dot.value

    def move_margins(self, row: Value, multiple: Value) -> None:
        margins = self.cache.margins
        gram_row = self.params.gram + row * self.params.gram_width
        with when(multiple != 0.0), loop(0, self.params.gram_width, STRETCH, rolled=True) as first:
            margins[first] = fma(multiple, gram_row.vector(first, STRETCH), margins.vector(first, STRETCH))
        self.changes.value += where(abs(multiple) <= 2.0, 1.0, abs(multiple) * 0.5)  # a large step counts as several

    def find_next(self, limit: Value) -> Value:
        """Move on to the next position whose margin is not above the limit, and say whether there is one."""
        if self.epoch.order_offset is None:
            return self._find_in_stored_order(limit.to(FLOAT32))
        return self._find_in_drawn_order(limit.to(FLOAT32))

    def _find_in_stored_order(self, limit: Value) -> Value:
        """Compare a stretch at a time, for a bit for each of its margins."""
        samples = self.params.train_size
        start = Variable(self.position.value & -STRETCH)
        passed = Variable(self.position.value - start.value)  # the stretch's samples that lie behind
        low_bits = Variable(value_of(0, INT64))
        with repeat_while(lambda: (low_bits.value == 0) & (start.value < samples)):
            is_low = ~(self.cache.margins.vector(start.value, STRETCH) > limit)
            low_bits.value = is_low.bits() >> passed.value << passed.value
            start.value += STRETCH
            passed.value = 0
        self.position.value = start.value - STRETCH + low_bits.value.lowest_bit()
        return (low_bits.value != 0) & (self.position.value < samples)

    def _find_in_drawn_order(self, limit: Value) -> Value:
        """Against a positive limit, bits compare as the numbers do, and sooner. No margin is NaN under a finite one."""
        samples = self.params.train_size
        order = self.block.order(0) + self.epoch.order_offset
        margin_bits = self.cache.margins.view(INT32)
        limit_bits = where((limit > 0.0) & (limit < np.inf), limit.view(INT32), 2**31 - 1)

        def is_low(position: Value) -> Value:
            return margin_bits[order[position]] <= limit_bits

        self.position.value = first_where(is_low, self.position.value, samples, OVERREAD)
        return self.position.value < samples
