"""An optimizer's step on weights in registers. The state is one tuple: one piece after another."""

import triton
import triton.language as tl

from perceptron_lab.backends.cuda.tiles import Thread, across_lanes, slots_of


@triton.jit
def load_moments(TILE: tl.constexpr, thread: Thread, array: tl.tensor) -> tl.tuple:
    moments: tl.tuple = ()
    for piece in tl.static_range(TILE.states):
        slots = slots_of(TILE, thread, array, thread.model * TILE.states + piece)
        for column in tl.static_range(len(slots)):
            moments += (tl.load(slots[column][0], mask=slots[column][1], other=0.0),)
    return moments


@triton.jit
def store_moments(TILE: tl.constexpr, thread: Thread, array: tl.tensor, moments: tl.tuple, mask: tl.tensor) -> None:
    for piece in tl.static_range(TILE.states):
        slots = slots_of(TILE, thread, array, thread.model * TILE.states + piece)
        for column in tl.static_range(len(slots)):
            tl.store(slots[column][0], moments[piece * len(slots) + column], mask=mask & slots[column][1])


@triton.jit
def at_column(
    TILE: tl.constexpr, STEP: tl.constexpr, COLUMN: tl.constexpr, values: tl.tuple, shared: tl.tuple, totals: tl.tuple
) -> tl.tuple:
    """What one of `TracedMethod.step`'s functions gives for one of a thread's weights."""
    units, direction, moments = values
    own: tl.tuple = ()
    for piece in tl.static_range(TILE.states):
        own += (moments[piece * len(units) + COLUMN],)
    is_bias = tl.full((), TILE.fit_bias and len(units) == COLUMN + 1, tl.int1)
    return STEP(units[COLUMN], direction[COLUMN], is_bias, shared[0], shared[1], own, shared[2], totals)


@triton.jit
def optimize(
    TILE: tl.constexpr, METHOD: tl.constexpr, thread: Thread, values: tl.tuple, shared: tl.tuple, active: tl.tensor
) -> tl.tuple:
    """From the weights, the direction and the state, and the rate, the step and the options: new weights and state."""
    units, _, moments = values
    slots = slots_of(TILE, thread, thread.model, thread.model)  # only to know which are weights
    totals: tl.tuple = ()
    SUMS: tl.constexpr = METHOD.sums
    for index in tl.static_range(SUMS):
        total = tl.zeros_like(units[0])
        for column in tl.static_range(len(units)):
            padded = totals
            for _ in tl.static_range(SUMS - index):
                padded += (total,)
            total += tl.where(
                slots[column][1], at_column(TILE, METHOD.terms, column, values, shared, padded)[index], 0.0
            )
        totals += (across_lanes(TILE, total),)
    results: tl.tuple = ()
    for column in tl.static_range(len(units)):
        results += (at_column(TILE, METHOD.step, column, values, shared, totals),)
    moved: tl.tuple = ()
    kept: tl.tuple = ()
    for column in tl.static_range(len(units)):
        moved += (tl.where(active & slots[column][1], results[column][0], units[column]),)
    for piece in tl.static_range(TILE.states):
        for column in tl.static_range(len(units)):
            kept += (
                tl.where(active & slots[column][1], results[column][piece + 1], moments[piece * len(units) + column]),
            )
    return moved, kept
