"""The training kernel: some blocks run whole epochs, and each model leaves when it is done."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from perceptron_lab import rules, stopping
from perceptron_lab.backends.contract import Method
from perceptron_lab.backends.cpu import xp
from perceptron_lab.backends.cpu.block import FETCHED, OWED, Block
from perceptron_lab.backends.cpu.frame import JOB
from perceptron_lab.backends.cpu.layouts import Layout, Place
from perceptron_lab.backends.cpu.steps import Epoch
from perceptron_lab.backends.cpu.vectors import (
    FLOAT64,
    INT64,
    Memory,
    Value,
    Variable,
    leave,
    loop,
    value_of,
    when,
    where,
)
from perceptron_lab.formulas import apply


def train_blocks(
    method: Method,
    layout: Layout,
    steps: type[Epoch],
    scratch: Any,
    address: Value,
    members: Value,
    count: Value,
    first: Value,
    last: Value,
) -> None:
    """The kernel behind `Backend.advance`, for epochs first to last."""
    frame = JOB.unpack(address, method.scoring.dtype)
    active = Variable(count)  # the blocks that are still training come first

    def block_at(index: Value) -> Block:
        return Block(layout, frame, scratch, members, index)

    @contextmanager
    def blocks() -> Iterator[Block]:
        with loop(0, active.value, rolled=True) as index:
            yield block_at(index)

    with blocks() as block:
        _begin(method, block)
    with loop(first, last, rolled=True) as number:
        epoch, is_last = steps(method, frame, number, first), number + 1 == last
        epoch.run(blocks)
        judged = active.value
        with loop(0, judged, rolled=True) as from_the_end:
            block = block_at(judged - 1 - from_the_end)
            _end_epoch(block, epoch, is_last)
            with when(~block.running.any() & ~is_last):
                active.value -= 1
                block.become(block_at(active.value))
        with when(active.value == 0):
            leave()


def _begin(method: Method, block: Block) -> None:
    frame = block.frame
    block.load(**{name: getattr(frame, name) for name in FETCHED})
    for name in ("total", "updates", *OWED):
        block.set(name, 0, INT64)
    if method.keep != "last":
        block.fill(block.memory, frame.memory)
    if method.batched:
        block.fill(block.batch_sum)
    if method.stop_needs("movement"):
        block.fill(block.before, frame.units)


def _end_epoch(block: Block, epoch: Epoch, is_rounds_last: Value) -> None:
    frame, running, watch = block.frame, block.running, block.get("watch", INT64)
    updates = block.get("updates", epoch.counter).to(INT64)
    total, status = block.get("total", INT64) + updates, _judge(block, epoch, updates)
    block.set("total", total, INT64)
    block.set("updates", 0, epoch.counter)

    def export(lane: Value, units: Memory, memory: Memory, row: Value) -> None:
        block.export(block.weights, lane, units, row)
        if epoch.method.keep != "last":
            block.export(block.memory, lane, memory, row)

    slot, watched = frame.slots[epoch.epoch - frame.leg_first], running & (watch >= 0)
    with when((slot >= 0) & watched.any()), block.each_model(watched, watch=watch, recent=updates) as own:
        row = own.watch * frame.trail_slots + slot
        export(own.lane, frame.trail_units, frame.trail_memory, row)
        frame.trail_recent[row] = own.recent

    # A model that has left goes on training in its lane, but nobody looks at it again.
    leaving = running & ((status != stopping.RUNNING) | is_rounds_last)
    with when(leaving.any()):
        block.set("running", (running & ~leaving).to(INT64), INT64)
        with block.each_model(leaving, status=status, recent=updates, total=total) as own:
            export(own.lane, frame.units, frame.memory, own.model)
            frame.epochs[own.model], frame.status[own.model] = epoch.epoch + 1, own.status
            frame.record[own.model], frame.recent[own.model] = (block.field("record", FLOAT64)[own.lane], own.recent)
            frame.updates[own.model] += own.total
            frame.failed_at[own.model] = block.field("failed_at", INT64)[own.lane]


def _judge(block: Block, epoch: Epoch, updates: Value) -> Value:
    """Each model's status at the epoch's end. It makes only the passes over the data that this needs."""
    frame, method, weights, layout = block.frame, epoch.method, block.weights, block.layout
    known = {"updates": updates, "goal": block.get("goal", FLOAT64)}
    pocket_by = method.pocket_by if method.keep == "pocket" else None
    is_safe = length(block, lambda place: place.load(weights)) <= block.get("safe", FLOAT64)
    gauge = frame.gauge_x, frame.gauge_y, frame.gauge_samples
    # The pocket and the test for divergence need whole means. A stop test needs only to see that it has failed.
    if pocket_by == "loss" or method.stop_needs("loss"):
        cap = None if pocket_by == "loss" else where(is_safe, known["goal"], math.inf)
        (known["loss"],) = block.means([block.scoring.loss], *gauge, cap)
    if pocket_by == "error" or method.stop_needs("error"):
        cap = None if pocket_by == "error" else value_of(0, FLOAT64)
        (known["error"],) = block.means([rules.zero_one_loss], frame.x, frame.y, frame.samples, cap)
    if method.stop_needs("movement"):
        known["movement"] = length(block, lambda place: place.load(weights) - place.load(block.before))
        layout.each(lambda place: place.store(block.before, place.load(weights)))
    if method.stop is stopping.clean_epoch and method.order == "random":
        known["updates"] = _with_unseen_updates(block, epoch, updates)
    if pocket_by:
        _fill_pocket(block, known[pocket_by])

    loss, finite = (Variable(known.get("loss", value_of(0, FLOAT64).spread(block.lanes))), Variable(updates >= 0))
    with when((block.running & ~is_safe).any()):
        rate = block.get("rate")
        finite.value = layout.totals(lambda place: [(place.load(weights) * place.own(rate), 0.0)])[0] == 0.0
        if "loss" not in known and block.scoring.loss is not rules.zero_one_loss:
            (loss.value,) = block.means([block.scoring.loss], *gauge)
    epochs, ceiling = epoch.epoch + 1, block.get("ceiling", FLOAT64)
    failed_at = stopping.last_failure(xp, apply(method.stop, xp, known), epochs, block.get("failed_at", INT64))
    block.set("failed_at", failed_at, INT64)
    streak, is_last = epochs - failed_at, epochs == frame.max_epochs
    return stopping.verdict(xp, streak, frame.hold, finite.value, loss.value, ceiling, is_last)


def _with_unseen_updates(block: Block, epoch: Epoch, updates: Value) -> Value:
    count, factor = Variable(updates), epoch.factor(epoch.steps - 1)
    with block.each_dot(block.frame.x, block.frame.samples, lambda: count.value == 0) as (_, rows, dot):
        count.value += (epoch.pull(block, dot, rows, factor) != 0.0).to(INT64)
    return count.value


def _fill_pocket(block: Block, merit: Value) -> None:
    better = merit < block.get("record", FLOAT64)
    with when(better.any()):
        block.set("record", where(better, merit, block.get("record", FLOAT64)), FLOAT64)
        block.layout.each(
            lambda at: at.store(block.memory, where(at.own(better), at.load(block.weights), at.load(block.memory)))
        )


def length(block: Block, units: Callable[[Place], Value]) -> Value:
    """The length of a vector of weights that is given, place by place, in units of the rate."""
    (squares,) = block.layout.totals(lambda place: [(units(place),) * 2])
    return (block.get("rate") * xp.sqrt(squares)).to(FLOAT64)
