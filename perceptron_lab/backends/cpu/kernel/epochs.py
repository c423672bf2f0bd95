"""The training kernel: some blocks run whole epochs, and each model leaves when it is done."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

from perceptron_lab.backends.contract import MISTAKE, Method
from perceptron_lab.backends.cpu.codegen import functions as xp
from perceptron_lab.backends.cpu.codegen.structs import JOB, samples_in
from perceptron_lab.backends.cpu.codegen.vectors import (
    FLOAT64,
    INT64,
    Value,
    Variable,
    leave,
    loop,
    value_of,
    when,
    where,
)
from perceptron_lab.backends.cpu.kernel.block import FETCHED, OWED, Block
from perceptron_lab.backends.cpu.kernel.layouts import Layout, Place
from perceptron_lab.backends.cpu.kernel.steps import Epoch
from perceptron_lab.learning import stopping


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
    params = whole = JOB.unpack(address, method.scoring.dtype)
    active = Variable(count)  # the blocks that are still training come first

    def block_at(index: Value) -> Block:
        return Block(layout, params, scratch, members, index)

    @contextmanager
    def blocks() -> Iterator[Block]:
        with loop(0, active.value, rolled=True) as index:
            yield block_at(index)

    with blocks() as block:
        _begin(method, block)
    with loop(first, last, rolled=True) as number:
        params = _draws_later(whole, number - whole.chunk_first, method.scoring.features) if method.fresh else whole
        epoch, is_last = steps(method, params, number, first), number + 1 == last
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


def _draws_later(params: SimpleNamespace, draws: Value, features: int) -> SimpleNamespace:
    rows = draws * params.train_size
    moved = {"norms": params.norms + rows}
    for name in ("train", "loss_set"):
        moved |= {f"{name}_x": params.train_x + rows * features, f"{name}_y": params.train_y + rows}
    return SimpleNamespace(**vars(params) | moved)


def _begin(method: Method, block: Block) -> None:
    params = block.params
    block.load(**{name: getattr(params, name) for name in ("rate", *FETCHED)})
    for name in ("recent", "idle", *OWED):
        block.set(name, 0, INT64)
    if method.keep != "last":
        block.fill(block.memory, params.memory)
    for index, moment in enumerate(block.moments):
        block.fill(moment, params.moments + index * block.scoring.width, len(block.moments))
    if method.batched:
        block.fill(block.batch_sum)
    if method.stop_needs("movement"):
        block.fill(block.before, params.units)


def _end_epoch(block: Block, epoch: Epoch, is_rounds_last: Value) -> None:
    params, method, running = block.params, epoch.method, block.running
    recent = block.get("recent", epoch.counter).to(INT64)
    status = _judge(block, epoch, recent)
    if not method.records_steps:
        with when((slot := params.slots[epoch.epoch - params.chunk_first]) >= 0):
            epoch.write_trail(block, slot)
    block.set("updates", block.get("updates", INT64) + recent, INT64)
    block.set("recent", 0, epoch.counter)

    # A model that has left goes on training in its lane, but nobody looks at it again.
    leaving = running & ((status != stopping.RUNNING) | is_rounds_last)
    with when(leaving.any()):
        block.set("running", (running & ~leaving).to(INT64), INT64)
        with block.each_model(leaving, status=status, recent=recent) as own:
            block.export(block.weights, own.lane, params.units, own.model)
            if method.keep != "last":
                block.export(block.memory, own.lane, params.memory, own.model)
            for index, moment in enumerate(block.moments):
                block.export(moment, own.lane, params.moments, own.model * len(block.moments) + index)
            params.epochs[own.model], params.status[own.model], params.recent[own.model] = (
                epoch.epoch + 1,
                own.status,
                own.recent,
            )
            for name in ("record", "updates", "failed_at", "idle"):
                getattr(params, name)[own.model] = block.field(name, getattr(params, name).kind)[own.lane]


def _judge(block: Block, epoch: Epoch, recent: Value) -> Value:
    """Each model's status at the epoch's end. It makes only the passes over the data that this needs."""
    params, method, weights, layout = block.params, epoch.method, block.weights, block.layout
    known = {"updates": recent, "goal": block.get("goal", FLOAT64), "record": block.get("record", FLOAT64)}
    is_safe, loss_set = (
        length(block, lambda place: place.load(weights)) <= block.get("safe", FLOAT64),
        samples_in(params, "loss_set"),
    )
    loss, finite = Variable(value_of(0, FLOAT64).spread(block.lanes)), Variable(recent >= 0)
    # The test for divergence needs a whole mean. A stop test needs only to see that it has failed.
    if method.stop_needs("loss"):
        known["loss"] = loss.value = block.mean(block.scoring.loss, loss_set, where(is_safe, known["goal"], math.inf))
    if method.ridge:
        (squares,) = layout.totals(lambda place: [(_without_bias(place, place.load(weights)),) * 2])
        known["loss"] += (block.options()[method.ridge] * squares).to(FLOAT64)
    if method.stop_needs("error"):
        known["error"] = block.mean(MISTAKE, block.train, value_of(0, FLOAT64))
    if method.stop_needs("movement"):
        known["movement"] = length(block, lambda place: place.load(weights) - place.load(block.before))
        layout.each(lambda place: place.store(block.before, place.load(weights)))
    if method.checks_unseen:
        known["updates"] = _with_unseen_updates(block, epoch, recent)
    if method.merit:
        known["merit"] = epoch.merit(block)
        block.consider(known["merit"], method.keep == "pocket")

    with when((block.running & ~is_safe).any()):
        unit = block.get("unit")
        finite.value = layout.totals(lambda place: [(place.load(weights) * place.own(unit), 0.0)])[0] == 0.0
        if "loss" not in known and method.loss_can_grow:
            loss.value = block.mean(block.scoring.loss, loss_set)
    epochs, passed = epoch.epoch + 1, method.stop(block.lowering, known)
    is_last = epochs == params.max_epochs
    if method.budgeted:
        passed &= block.get("idle", INT64) == 0
        is_last |= (epoch.count_before(epoch.steps) >= params.max_steps) | (
            block.get("updates", INT64) + recent >= params.max_updates
        )
    failed_at = stopping.last_failure(xp, passed, epochs, block.get("failed_at", INT64))
    block.set("failed_at", failed_at, INT64)
    return stopping.verdict(
        xp, epochs - failed_at, params.hold, finite.value, loss.value, block.get("ceiling", FLOAT64), is_last
    )


def _without_bias(place: Place, values: Value) -> Value:
    return values * (not place.is_bias) if isinstance(place.is_bias, bool) else where(place.is_bias, 0.0, values)


def _with_unseen_updates(block: Block, epoch: Epoch, updates: Value) -> Value:
    count, factor = Variable(updates), epoch.factor(epoch.steps - 1)
    with block.each_dot(block.train, lambda: count.value == 0) as (_, rows, dot):
        count.value += (epoch.g_from(block, dot, rows, factor) != 0.0).to(INT64)
    return count.value


def length(block: Block, units: Callable[[Place], Value]) -> Value:
    """The length of a vector of weights that is given, place by place, in units."""
    (squares,) = block.layout.totals(lambda place: [(units(place),) * 2])
    return (block.get("unit") * xp.sqrt(squares)).to(FLOAT64)
