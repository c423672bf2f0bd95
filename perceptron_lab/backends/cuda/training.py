"""The training kernel: a tile of models runs whole epochs in registers, until all of them are done.

A model's `vectors` are its weights, `kept` and the optimizer's state. `kept` is among them only if steps change it.
"""

import triton
import triton.language as tl

from perceptron_lab.backends import contract
from perceptron_lab.backends.cuda.arguments import Epoch, Lineup, Work
from perceptron_lab.backends.cuda.optimizing import load_optimizer_state, store_optimizer_state
from perceptron_lab.backends.cuda.reviewing import carry_out
from perceptron_lab.backends.cuda.stepping import find_direction, move
from perceptron_lab.backends.cuda.tiles import (
    Thread,
    anyone,
    assign_threads,
    find_places,
    in_each_thread,
    load_row,
    load_weights,
    store_weights,
    with_draw,
)
from perceptron_lab.learning import stopping

RUNNING = tl.constexpr(stopping.RUNNING)
NO_SLOT = tl.constexpr(contract.NO_SLOT)
NOT_WATCHED = tl.constexpr(contract.NOT_WATCHED)

# Triton would compile again for each of these numbers that is 1 or a multiple of 16.
VARYING = ["count", "streams", "slots_per_row", "chunk_first", "chunk_epochs", "chunk_steps_before", "first", "last"]


@triton.jit(do_not_specialize=VARYING)
def train_kernel(
    TILE: tl.constexpr,
    PLAN: tl.constexpr,
    work: Work,
    lineup: Lineup,
    count: tl.int64,
    streams: tl.int64,
    slots_per_row: tl.int64,
    chunk_first: tl.int64,
    chunk_epochs: tl.int64,
    chunk_steps_before: tl.int64,
    first: tl.int64,
    last: tl.int64,
) -> None:
    """The kernel behind `Backend.advance`, for epochs first to last."""
    AFTER_EPOCH: tl.constexpr = PLAN.after_epoch
    place, running = find_places(TILE, count)
    model = tl.load(lineup.live + place)
    seated = assign_threads(TILE, work.models, model)
    order = lineup.orders + tl.load(lineup.stream + place)
    weights = load_weights(TILE, seated, work.state.scaled_weights, model)
    kept = load_weights(TILE, seated, work.state.kept, model) if PLAN.kept_after_step is not None else ()
    optimizer_state = load_optimizer_state(TILE, seated, work.state.optimizer_state)
    review_state = load_row(work.state.review_state, model, PLAN.review_pieces)
    total_updates = tl.load(work.state.total_updates + model)

    number = first
    is_busy = first < last
    while is_busy:
        in_chunk = number - chunk_first
        thread = with_draw(seated, seated.draw * chunk_epochs + in_chunk if PLAN.has_fresh_samples else seated.draw)
        steps_before = chunk_steps_before + in_chunk * work.steps_per_epoch
        factors = work.factors + in_chunk * work.factors_per_epoch
        slot = tl.load(work.snapshot_slots + in_chunk)
        epoch = Epoch(
            number, steps_before, total_updates, running, factors, order, streams, slot, slots_per_row, seated.draw
        )
        vectors = (weights, kept, optimizer_state)
        vectors, review_state, steps, updates = train_epoch(TILE, PLAN, work, thread, epoch, vectors, review_state)
        weights, kept, optimizer_state = vectors
        status, review_state = carry_out(
            TILE, PLAN, AFTER_EPOCH, work, thread, epoch, weights, review_state, steps, updates
        )
        if not PLAN.snapshots_by_step and slot != NO_SLOT:
            take_snapshot(TILE, PLAN, work, thread, epoch, slot, weights, kept, updates)
        total_updates += updates
        number += 1
        order += streams * work.train.size

        # A model that has left goes on training in its threads, but nobody looks at it again.
        leaving = running & ((status != RUNNING) | (in_each_thread(TILE, number) == last))
        saved = running if PLAN.needs_weights_before else leaving
        if anyone(saved):
            save(TILE, work, thread, epoch, vectors, review_state, steps, updates, status, saved)
            running = running ^ leaving
            is_busy = anyone(running)


@triton.jit
def train_epoch(
    TILE: tl.constexpr,
    PLAN: tl.constexpr,
    work: Work,
    thread: Thread,
    epoch: Epoch,
    vectors: tl.tuple,
    review_state: tl.tuple,
) -> tl.tuple:
    """One pass over the samples. It gives the new vectors and reviews' state, and each model's steps and updates."""
    AFTER_UPDATE: tl.constexpr = PLAN.after_update
    weights, kept, optimizer_state = vectors
    updates = tl.zeros((TILE.threads,), tl.int32)
    skipped_steps = tl.zeros((TILE.threads,), tl.int32)
    slot = epoch.slot
    first_index = tl.load(epoch.order) if PLAN.has_order else tl.zeros_like(updates)
    cursor = (epoch.order, first_index)
    for step in range(work.steps_per_epoch):
        may_step = tl.full((TILE.threads,), 1, tl.int1)
        if PLAN.may_step is not None:
            steps_before = in_each_thread(TILE, epoch.steps_before + step)
            limits = load_row(work.limits, 0, PLAN.limits)
            may_step = PLAN.may_step(steps_before, epoch.earlier_updates + updates, limits)
            skipped_steps += (~may_step).to(tl.int32)

        multiple, vector, new_updates, cursor = find_direction(
            TILE, PLAN, work, thread, epoch, step, weights, may_step, cursor
        )
        weights, kept, optimizer_state = move(
            TILE, PLAN, work, thread, epoch, step, (weights, kept, optimizer_state), multiple, vector, may_step
        )
        updates += new_updates

        if AFTER_UPDATE is not None and (not PLAN.is_plain or anyone(new_updates != 0)):
            _, review_state = carry_out(
                TILE, PLAN, AFTER_UPDATE, work, thread, epoch, weights, review_state, step + 1, updates
            )
        if PLAN.snapshots_by_step and tl.load(work.snapshot_steps + slot) == epoch.steps_before + step + 1:
            take_snapshot(TILE, PLAN, work, thread, epoch, slot, weights, kept, updates)
            slot += 1
    return (weights, kept, optimizer_state), review_state, work.steps_per_epoch - skipped_steps, updates


@triton.jit
def take_snapshot(
    TILE: tl.constexpr,
    PLAN: tl.constexpr,
    work: Work,
    thread: Thread,
    epoch: Epoch,
    slot: tl.tensor,
    weights: tl.tuple,
    kept: tl.tuple,
    updates: tl.tensor,
) -> None:
    row = tl.load(work.snapshot_row + thread.model)
    is_watched = epoch.running & (row != NOT_WATCHED)
    if anyone(is_watched):
        is_in_memory: tl.constexpr = PLAN.has_kept and PLAN.kept_after_step is None
        kept_now = load_weights(TILE, thread, work.state.kept, thread.model) if is_in_memory else kept
        cell = row * epoch.slots_per_row + slot
        export(TILE, thread, epoch, work.snapshots, cell, weights, kept_now, updates, is_watched)


@triton.jit
def save(
    TILE: tl.constexpr,
    work: Work,
    thread: Thread,
    epoch: Epoch,
    vectors: tl.tuple,
    review_state: tl.tuple,
    steps: tl.tensor,
    updates: tl.tensor,
    status: tl.tensor,
    chosen: tl.tensor,
) -> None:
    """Write back the chosen models' state, as it is at the end of this epoch."""
    weights, kept, optimizer_state = vectors
    state = work.state
    model = thread.model
    writes = chosen & (thread.lane == 0)
    export(TILE, thread, epoch, state, model, weights, kept, updates, chosen)
    store_optimizer_state(TILE, thread, state.optimizer_state, optimizer_state, chosen)
    for piece in tl.static_range(len(review_state)):
        tl.store(state.review_state + model * len(review_state) + piece, review_state[piece], mask=writes)
    tl.store(state.epochs + model, epoch.number + 1, mask=writes)
    tl.store(state.steps + model, epoch.steps_before + steps, mask=writes)
    tl.store(state.status + model, status.to(tl.int64), mask=writes)


@triton.jit
def export(
    TILE: tl.constexpr,
    thread: Thread,
    epoch: Epoch,
    tables: tl.tuple,
    row: tl.tensor,
    weights: tl.tuple,
    kept: tl.tuple,
    updates: tl.tensor,
    chosen: tl.tensor,
) -> None:
    """Write what a `TrainState` and `Snapshots` have in common."""
    writes = chosen & (thread.lane == 0)
    store_weights(TILE, thread, tables.scaled_weights, row, weights, chosen)
    store_weights(TILE, thread, tables.kept, row, kept, chosen)
    tl.store(tables.epoch_updates + row, updates, mask=writes)
    tl.store(tables.total_updates + row, epoch.earlier_updates + updates, mask=writes)
