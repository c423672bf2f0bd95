"""The training kernel: a tile of models runs whole epochs in registers, until all of them are done."""

from typing import NamedTuple

import triton
import triton.language as tl

from perceptron_lab.backends.contract import Models, State, Trail
from perceptron_lab.backends.cuda.optimizing import load_moments, optimize, store_moments
from perceptron_lab.backends.cuda.tiles import (
    Data,
    Thread,
    add_multiple,
    anyone,
    assign_threads,
    dot,
    find_places,
    length,
    load_sample,
    load_weights,
    mean_over,
    store_weights,
)
from perceptron_lab.learning import stopping

RUNNING = tl.constexpr(stopping.RUNNING)


class Task(NamedTuple):
    """What the kernel needs of a `Job`, its `State` and a `Chunk`, under the same names."""

    train: Data
    loss_set: Data
    judged: Data
    models: Models
    goal: tl.tensor
    ceiling: tl.tensor
    safe: tl.tensor
    watch: tl.tensor
    batch_size: tl.tensor
    steps: tl.tensor  # in an epoch
    max_epochs: tl.tensor
    max_steps: tl.tensor
    max_updates: tl.tensor
    hold: tl.tensor
    extra_steps: tl.tensor
    state: State
    factors: tl.tensor
    factors_per_epoch: tl.tensor
    slots: tl.tensor
    marks: tl.tensor
    trail: Trail


class Lineup(NamedTuple):
    """The models of one launch, and the order of their samples."""

    live: tl.tensor  # [place]: the model
    stream: tl.tensor  # [place]: its column of `orders`
    orders: tl.tensor  # [epoch - first, position, stream], and one spare position


class EpochCursor(NamedTuple):
    number: tl.tensor
    factors: tl.tensor  # the address of its first
    order: tl.tensor  # the address of each thread's first sample index
    streams: tl.tensor  # the distance from one index to the next
    slot: tl.tensor  # see `Chunk.slots`
    trail_slots: tl.tensor
    running: tl.tensor
    spent: tl.tensor  # each model's updates before it, under a budget
    judged_draw: tl.tensor  # each model's draw of `Task.judged`


# Triton would compile again for each of these numbers that is 1 or a multiple of 16.
@triton.jit(do_not_specialize=["count", "streams", "trail_slots", "chunk_first", "chunk_epochs", "first", "last"])
def train_kernel(
    TILE: tl.constexpr,
    METHOD: tl.constexpr,
    task: Task,
    lineup: Lineup,
    count: tl.int64,
    streams: tl.int64,
    trail_slots: tl.int64,
    chunk_first: tl.int64,
    chunk_epochs: tl.int64,
    first: tl.int64,
    last: tl.int64,
) -> None:
    """The kernel behind `Backend.advance`, for epochs first to last."""
    place, running = find_places(TILE, count)
    own = assign_threads(TILE, task.models, tl.load(lineup.live + place))
    state, model, order = task.state, own.model, lineup.orders + tl.load(lineup.stream + place)
    units, moments = load_weights(TILE, own, state.units), load_moments(TILE, own, state.moments)
    memory = load_weights(TILE, own, state.memory) if METHOD.keep == "average" else ()
    record, spent = tl.load(state.record + model), tl.load(state.updates + model)

    number, busy = first, first < last
    while busy:
        draw = own.draw * chunk_epochs + (number - chunk_first) if METHOD.fresh else own.draw
        thread = Thread(own.model, own.lane, own.unit, own.rate, draw, own.head, own.options)
        factors, slot = (
            task.factors + (number - chunk_first) * task.factors_per_epoch,
            tl.load(task.slots + (number - chunk_first)),
        )
        epoch = EpochCursor(number, factors, order, streams, slot, trail_slots, running, spent, own.draw)
        units, memory, moments, record, updates, idle = train_epoch(
            TILE, METHOD, task, thread, epoch, units, memory, moments, record
        )
        status, record = judge(TILE, METHOD, task, thread, epoch, units, record, updates, idle)
        if not METHOD.records_steps and slot >= 0:
            write_trail(TILE, METHOD, task, thread, epoch, slot, units, memory, updates)
        number, order = number + 1, order + streams * task.train.size
        tl.store(state.updates + model, tl.load(state.updates + model) + updates, mask=running & (thread.lane == 0))
        if METHOD.budgeted:
            spent += updates

        # A model that has left goes on training in its threads, but nobody looks at it again.
        finished = running & (status != RUNNING)
        # Not `|`: Triton's interpreter spreads a comparison of scalars as integers, which no store takes as a mask.
        leaving = tl.where(number == last, running, finished)
        saved = running if METHOD.needs_movement else leaving  # movement is measured from the saved units
        if anyone(saved):
            speaks = saved & (thread.lane == 0)
            export(TILE, thread, state, model, units, memory, updates, saved)
            store_moments(TILE, thread, state.moments, moments, saved)
            tl.store(state.epochs + model, number, mask=speaks)
            tl.store(state.status + model, status, mask=speaks)
            if METHOD.budgeted:
                tl.store(state.idle + model, idle, mask=speaks)
            if METHOD.needs_merit:
                tl.store(state.record + model, record, mask=speaks)
            running = running ^ leaving
            busy = anyone(running)


@triton.jit
def train_epoch(
    TILE: tl.constexpr,
    METHOD: tl.constexpr,
    task: Task,
    thread: Thread,
    epoch: EpochCursor,
    units: tl.tuple,
    memory: tl.tuple,
    moments: tl.tuple,
    record: tl.tensor,
) -> tl.tuple:
    """One pass over the samples. Gives the same four anew, and each model's updates and idle steps."""
    updates, idle, slot = tl.zeros((TILE.threads,), tl.int32), tl.zeros((TILE.threads,), tl.int32), epoch.slot
    cursor = epoch.order, tl.load(epoch.order) if METHOD.ordered else tl.zeros_like(updates)
    for step in range(task.steps):
        factor, earlier = factor_at(TILE, METHOD, task, epoch, step), updates
        steps_before, active = epoch.number * task.steps + step + task.extra_steps, updates >= 0
        if METHOD.budgeted:
            active = (epoch.spent + updates < task.max_updates) & (steps_before < task.max_steps)
            idle += (~active).to(tl.int32)
        if METHOD.batched:
            size = tl.minimum(task.batch_size, task.train.size - step * task.batch_size)
            direction = [tl.zeros_like(each) for each in units]
            for _ in range(size):
                x, g, cursor = visit(TILE, METHOD, task, thread, epoch, units, factor, cursor)
                g = tl.where(active, g, 0.0) if METHOD.budgeted else g
                direction = add_multiple(direction, g, x)
                updates += (g != 0).to(tl.int32)
            divisor = size if METHOD.divisor == "own_size" else task.batch_size
            multiple = factor if METHOD.is_plain else tl.full((), 1, TILE.real)
            multiple = multiple if METHOD.divisor == "none" else (multiple.to(tl.float64) / divisor).to(TILE.real)
        else:
            direction, g, cursor = visit(TILE, METHOD, task, thread, epoch, units, factor, cursor)
            g = tl.where(active, g, 0.0) if METHOD.budgeted else g
            updates += (g != 0).to(tl.int32)
            multiple = g * factor if METHOD.is_plain else g

        if METHOD.is_plain:
            units = add_multiple(units, multiple, direction)
            if METHOD.keep == "average":
                memory = add_multiple(memory, multiple * steps_before.to(TILE.real), direction)
        else:
            values = units, [multiple * each for each in direction], moments
            shared = thread.rate * factor, (steps_before + 1).to(TILE.real), thread.options
            moved, moments = optimize(TILE, METHOD, thread, values, shared, active)
            if METHOD.keep == "average":
                change = add_multiple(moved, tl.full((), -1, TILE.real), units)
                memory = add_multiple(memory, steps_before.to(TILE.real), change)
            units = moved
        if METHOD.pockets_each_update and anyone((updates != earlier) | (not METHOD.is_plain)):
            record = consider(TILE, METHOD, task, thread, epoch, units, record)[1]
        if METHOD.records_steps and tl.load(task.marks + slot) == steps_before + 1:
            write_trail(TILE, METHOD, task, thread, epoch, slot, units, memory, updates)
            slot += 1
    return units, memory, moments, record, updates, idle


@triton.jit
def consider(
    TILE: tl.constexpr,
    METHOD: tl.constexpr,
    task: Task,
    thread: Thread,
    epoch: EpochCursor,
    units: tl.tuple,
    record: tl.tensor,
) -> tl.tuple:
    """The weights' merit, and the new record. If they beat the old one, they may go into the pocket."""
    judging = Thread(
        thread.model, thread.lane, thread.unit, thread.rate, epoch.judged_draw, thread.head, thread.options
    )
    merit = mean_over(TILE, METHOD.merit, judging, units, task.judged, thread.rate)
    if METHOD.keep == "pocket":
        store_weights(TILE, thread, task.state.memory, thread.model, units, epoch.running & (merit < record))
    return merit, tl.where(merit < record, merit, record)


@triton.jit
def write_trail(
    TILE: tl.constexpr,
    METHOD: tl.constexpr,
    task: Task,
    thread: Thread,
    epoch: EpochCursor,
    slot: tl.tensor,
    units: tl.tuple,
    memory: tl.tuple,
    updates: tl.tensor,
) -> None:
    watch = tl.load(task.watch + thread.model)
    watched, row = epoch.running & (watch >= 0), watch * epoch.trail_slots + slot
    if anyone(watched):
        remembered = load_weights(TILE, thread, task.state.memory) if METHOD.keep == "pocket" else memory
        export(TILE, thread, task.trail, row, units, remembered, updates, watched)
        total = tl.load(task.state.updates + thread.model) + updates
        tl.store(task.trail.updates + row, total, mask=watched & (thread.lane == 0))


@triton.jit
def visit(
    TILE: tl.constexpr,
    METHOD: tl.constexpr,
    task: Task,
    thread: Thread,
    epoch: EpochCursor,
    units: tl.tuple,
    factor: tl.tensor,
    cursor: tl.tuple,
) -> tl.tuple:
    """The next sample's x and g. The cursor reads the order one position ahead, to hide that load's delay."""
    address, index = cursor
    following = tl.load(address + epoch.streams) if METHOD.ordered else index + 1
    x, target, extras = load_sample(TILE, thread, task.train, index)
    g = METHOD.rule(thread.unit * dot(TILE, units, x), target, thread.rate * factor, extras, thread.options)
    return x, g, (address + epoch.streams, following)


@triton.jit
def factor_at(TILE: tl.constexpr, METHOD: tl.constexpr, task: Task, epoch: EpochCursor, step: tl.tensor) -> tl.tensor:
    address = epoch.factors + tl.minimum(step, task.factors_per_epoch - 1)
    return tl.load(address) if METHOD.scheduled else tl.full((), 1, TILE.real)


@triton.jit
def judge(
    TILE: tl.constexpr,
    METHOD: tl.constexpr,
    task: Task,
    thread: Thread,
    epoch: EpochCursor,
    units: tl.tuple,
    record: tl.tensor,
    recent: tl.tensor,
    idle: tl.tensor,
) -> tl.tuple:
    """Each model's status and record, in no more passes over the data than it takes."""
    zero, running, updates = tl.zeros((TILE.threads,), tl.float64), epoch.running, recent
    loss = mean_over(TILE, TILE.loss, thread, units, task.loss_set, thread.rate) if METHOD.needs_loss else zero
    error = mean_over(TILE, TILE.error, thread, units, task.train, thread.rate) if METHOD.needs_error else zero
    movement = zero
    if METHOD.needs_movement:
        before = load_weights(TILE, thread, task.state.units)
        movement = length(TILE, thread, add_multiple(before, tl.full((), -1, TILE.real), units))
    if METHOD.checks_unseen and anyone(running & (updates == 0)):
        rate = thread.rate * factor_at(TILE, METHOD, task, epoch, task.steps - 1)
        updates += (mean_over(TILE, METHOD.would_update, thread, units, task.train, rate) > 0).to(tl.int32)

    merit, new_record, penalized = zero, record, loss
    if METHOD.needs_merit:
        merit, new_record = consider(TILE, METHOD, task, thread, epoch, units, record)
    if METHOD.ridge >= 0:
        penalized += (thread.options[METHOD.ridge] * squares_without_bias(TILE, units)).to(tl.float64)

    finite = length(TILE, thread, units) <= tl.load(task.safe + thread.model)
    if anyone(running & ~finite):
        finite = dot(TILE, [each * thread.unit for each in units], [tl.zeros_like(each) for each in units]) == 0
        if METHOD.loss_can_grow and not METHOD.needs_loss:
            loss = mean_over(TILE, TILE.loss, thread, units, task.loss_set, thread.rate)
    goal, ceiling = tl.load(task.goal + thread.model), tl.load(task.ceiling + thread.model)
    # It stays in memory to spare registers. A model's threads cannot race, as writing it twice changes nothing.
    epochs, kept_at = epoch.number + 1, task.state.failed_at + thread.model
    failed_at = METHOD.last_failure(
        epochs, tl.load(kept_at), idle == 0, updates, penalized, error, movement, goal, merit, record
    )
    tl.store(kept_at, failed_at, mask=running)
    last = epochs == task.max_epochs
    if METHOD.budgeted:
        last = (
            last
            | (epochs * task.steps + task.extra_steps >= task.max_steps)
            | (epoch.spent + recent >= task.max_updates)
        )
    return METHOD.verdict(epochs - failed_at, task.hold, finite, loss, ceiling, last), new_record


@triton.jit
def squares_without_bias(TILE: tl.constexpr, units: tl.tuple) -> tl.tensor:
    weights: tl.tuple = ()
    for column in tl.static_range(len(units) - TILE.fit_bias):
        weights += (units[column],)
    return dot(TILE, weights, weights)


@triton.jit
def export(
    TILE: tl.constexpr,
    thread: Thread,
    into: tl.tuple,
    row: tl.tensor,
    units: tl.tuple,
    memory: tl.tuple,
    updates: tl.tensor,
    mask: tl.tensor,
) -> None:
    """Write what a `State` and a `Trail` have in common."""
    store_weights(TILE, thread, into.units, row, units, mask)
    store_weights(TILE, thread, into.memory, row, memory, mask)
    tl.store(into.recent + row, updates, mask=mask & (thread.lane == 0))
