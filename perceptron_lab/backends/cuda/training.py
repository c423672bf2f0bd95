"""The training kernel: a tile of models runs whole epochs in registers, until all of them are done."""

from typing import NamedTuple

import triton
import triton.language as tl

from perceptron_lab import stopping
from perceptron_lab.backends.contract import Models, State, Trail
from perceptron_lab.backends.cuda.tiles import (
    Data,
    Seat,
    add_multiple,
    anyone,
    dot,
    find_places,
    length,
    load_sample,
    load_weights,
    mean_over,
    store_weights,
    take_seats,
)

RUNNING = tl.constexpr(stopping.RUNNING)


class Task(NamedTuple):
    """What the kernel needs of a `Job`, its `State` and a `Leg`, under the same names."""

    train: Data
    gauge: Data
    models: Models
    goal: tl.tensor
    ceiling: tl.tensor
    safe: tl.tensor
    watch: tl.tensor
    batch_size: tl.tensor
    steps: tl.tensor  # in an epoch
    max_epochs: tl.tensor
    hold: tl.tensor
    extra_steps: tl.tensor
    state: State
    factors: tl.tensor
    factors_per_epoch: tl.tensor
    slots: tl.tensor
    trail: Trail


class Lineup(NamedTuple):
    """The models of one launch, and the order of their samples."""

    live: tl.tensor  # [place]: the model
    stream: tl.tensor  # [place]: its column of `orders`
    orders: tl.tensor  # [epoch - first, position, stream], and one spare position


class Epoch(NamedTuple):
    number: tl.tensor
    factors: tl.tensor  # the address of its first
    order: tl.tensor  # the address of each thread's first sample index
    streams: tl.tensor  # the distance from one index to the next


# Triton would compile again for each of these numbers that is 1 or a multiple of 16.
@triton.jit(do_not_specialize=["count", "streams", "trail_slots", "leg_first", "first", "last"])
def train_kernel(
    TILE: tl.constexpr,
    PLAN: tl.constexpr,
    task: Task,
    lineup: Lineup,
    count: tl.int64,
    streams: tl.int64,
    trail_slots: tl.int64,
    leg_first: tl.int64,
    first: tl.int64,
    last: tl.int64,
) -> None:
    """The kernel behind `Backend.advance`, for epochs first to last."""
    place, running = find_places(TILE, count)
    seat = take_seats(TILE, task.models, tl.load(lineup.live + place))
    state, model, order = task.state, seat.model, lineup.orders + tl.load(lineup.stream + place)
    units = load_weights(TILE, seat, state.units)
    memory = load_weights(TILE, seat, state.memory) if PLAN.keep == "average" else ()
    record = tl.load(state.record + model)

    number, busy = first, first < last
    while busy:
        epoch = Epoch(number, task.factors + (number - leg_first) * task.factors_per_epoch, order, streams)
        units, memory, updates = train_epoch(TILE, PLAN, task, seat, epoch, units, memory)
        status, merit = judge(TILE, PLAN, task, seat, epoch, units, updates, running)
        if PLAN.keep == "pocket":
            store_weights(TILE, seat, state.memory, model, units, running & (merit < record))
            record = tl.where(merit < record, merit, record)
        slot, watch = tl.load(task.slots + (number - leg_first)), tl.load(task.watch + model)
        number, order = number + 1, order + streams * task.train.size
        tl.store(state.updates + model, tl.load(state.updates + model) + updates, mask=running & (seat.lane == 0))

        # A model that has left goes on training in its threads, but nobody looks at it again.
        leaving = running & ((status != RUNNING) | (number == last))
        saved = running if PLAN.needs_movement else leaving  # movement is measured from the saved units
        watched = running & (watch >= 0) & (slot >= 0)
        if anyone(saved | watched):
            row, speaks = watch * trail_slots + slot, saved & (seat.lane == 0)
            remembered = load_weights(TILE, seat, state.memory) if PLAN.keep == "pocket" else memory
            export(TILE, seat, task.trail, row, units, remembered, updates, watched)
            export(TILE, seat, state, model, units, memory, updates, saved)
            tl.store(state.epochs + model, number, mask=speaks)
            tl.store(state.status + model, status, mask=speaks)
            if PLAN.keep == "pocket":
                tl.store(state.record + model, record, mask=speaks)
            running = running ^ leaving
            busy = anyone(running)


@triton.jit
def train_epoch(
    TILE: tl.constexpr, PLAN: tl.constexpr, task: Task, seat: Seat, epoch: Epoch, units: tl.tuple, memory: tl.tuple
) -> tl.tuple:
    """One pass over the samples. Gives the new units and memory, and each model's number of updates."""
    updates = tl.zeros((TILE.threads,), tl.int32)
    cursor = epoch.order, tl.load(epoch.order) if PLAN.ordered else tl.zeros_like(updates)
    for step in range(task.steps):
        factor = factor_at(TILE, PLAN, task, epoch, step)
        if PLAN.batched:
            size = tl.minimum(task.batch_size, task.train.size - step * task.batch_size)
            direction = [tl.zeros_like(each) for each in units]
            for _ in range(size):
                x, g, cursor = visit(TILE, PLAN, task, seat, epoch, units, factor, cursor)
                direction = add_multiple(direction, g, x)
                updates += (g != 0).to(tl.int32)
            divisor = size if PLAN.divisor == "own_size" else task.batch_size
            multiple = factor if PLAN.divisor == "none" else (factor.to(tl.float64) / divisor).to(TILE.real)
        else:
            direction, g, cursor = visit(TILE, PLAN, task, seat, epoch, units, factor, cursor)
            updates += (g != 0).to(tl.int32)
            multiple = g * factor
        units = add_multiple(units, multiple, direction)
        if PLAN.keep == "average":
            steps_before = (epoch.number * task.steps + step + task.extra_steps).to(TILE.real)
            memory = add_multiple(memory, multiple * steps_before, direction)
    return units, memory, updates


@triton.jit
def visit(
    TILE: tl.constexpr,
    PLAN: tl.constexpr,
    task: Task,
    seat: Seat,
    epoch: Epoch,
    units: tl.tuple,
    factor: tl.tensor,
    cursor: tl.tuple,
) -> tl.tuple:
    """The next sample's x and g. The cursor reads the order one position ahead, to hide that load's delay."""
    address, index = cursor
    following = tl.load(address + epoch.streams) if PLAN.ordered else index + 1
    x, target, norm = load_sample(TILE, seat, task.train, index)
    g = PLAN.rule(seat.rate * dot(TILE, units, x), target, seat.rate * factor, norm, seat.options)
    return x, g, (address + epoch.streams, following)


@triton.jit
def factor_at(TILE: tl.constexpr, PLAN: tl.constexpr, task: Task, epoch: Epoch, step: tl.tensor) -> tl.tensor:
    address = epoch.factors + tl.minimum(step, task.factors_per_epoch - 1)
    return tl.load(address) if PLAN.scheduled else tl.full((), 1, TILE.real)


@triton.jit
def judge(
    TILE: tl.constexpr,
    PLAN: tl.constexpr,
    task: Task,
    seat: Seat,
    epoch: Epoch,
    units: tl.tuple,
    updates: tl.tensor,
    running: tl.tensor,
) -> tl.tuple:
    """Each model's status, and its merit for the pocket, in no more passes over the data than it takes."""
    zero = tl.zeros((TILE.threads,), tl.float64)
    loss = mean_over(TILE, TILE.loss, seat, units, task.gauge, seat.rate) if PLAN.needs_loss else zero
    error = mean_over(TILE, TILE.error, seat, units, task.train, seat.rate) if PLAN.needs_error else zero
    movement = zero
    if PLAN.needs_movement:
        before = load_weights(TILE, seat, task.state.units)
        movement = length(TILE, seat, add_multiple(before, tl.full((), -1, TILE.real), units))
    if PLAN.needs_unseen and anyone(running & (updates == 0)):
        rate = seat.rate * factor_at(TILE, PLAN, task, epoch, task.steps - 1)
        updates += (mean_over(TILE, PLAN.would_update, seat, units, task.train, rate) > 0).to(tl.int32)

    finite = length(TILE, seat, units) <= tl.load(task.safe + seat.model)
    if anyone(running & ~finite):
        finite = dot(TILE, [each * seat.rate for each in units], [tl.zeros_like(each) for each in units]) == 0
        if PLAN.loss_can_grow and not PLAN.needs_loss:
            loss = mean_over(TILE, TILE.loss, seat, units, task.gauge, seat.rate)
    goal, ceiling = tl.load(task.goal + seat.model), tl.load(task.ceiling + seat.model)
    # It stays in memory to spare registers. A model's threads cannot race, as writing it twice changes nothing.
    epochs, kept_at = epoch.number + 1, task.state.failed_at + seat.model
    failed_at = PLAN.last_failure(epochs, tl.load(kept_at), updates, loss, error, movement, goal)
    tl.store(kept_at, failed_at, mask=running)
    status = PLAN.verdict(epochs - failed_at, task.hold, finite, loss, ceiling, epochs == task.max_epochs)
    return status, loss if PLAN.pocket_by == "loss" else error


@triton.jit
def export(
    TILE: tl.constexpr,
    seat: Seat,
    into: tl.tuple,
    row: tl.tensor,
    units: tl.tuple,
    memory: tl.tuple,
    updates: tl.tensor,
    mask: tl.tensor,
) -> None:
    """Write what a `State` and a `Trail` have in common."""
    store_weights(TILE, seat, into.units, row, units, mask)
    store_weights(TILE, seat, into.memory, row, memory, mask)
    tl.store(into.recent + row, updates, mask=mask & (seat.lane == 0))
