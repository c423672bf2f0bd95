"""An optimizer's step on weights in registers. Its state is one tuple: a vector for one piece after another."""

from typing import NamedTuple

import triton
import triton.language as tl

from perceptron_lab.backends.cuda.tiles import Thread, across_lanes, is_bias, load_weights, places_of, store_weights


class Step(NamedTuple):
    """What an optimizer may ask for."""

    weights: tl.tuple
    direction: tl.tuple
    state: tl.tuple
    rate: tl.tensor
    number: tl.tensor  # from 1


@triton.jit
def load_optimizer_state(TILE: tl.constexpr, thread: Thread, table: tl.tensor) -> tl.tuple:
    state: tl.tuple = ()
    for piece in tl.static_range(TILE.optimizer_pieces):
        state += load_weights(TILE, thread, table, thread.model * TILE.optimizer_pieces + piece)
    return state


@triton.jit
def store_optimizer_state(
    TILE: tl.constexpr, thread: Thread, table: tl.tensor, state: tl.tuple, mask: tl.tensor
) -> None:
    for piece in tl.static_range(TILE.optimizer_pieces):
        vector: tl.tuple = ()
        for column in tl.static_range(len(state) // TILE.optimizer_pieces):
            vector += (state[piece * (len(state) // TILE.optimizer_pieces) + column],)
        store_weights(TILE, thread, table, thread.model * TILE.optimizer_pieces + piece, vector, mask)


@triton.jit
def optimize(TILE: tl.constexpr, PLAN: tl.constexpr, thread: Thread, step: Step, may_step: tl.tensor) -> tl.tuple:
    """The new weights and the new state."""
    COLUMNS: tl.constexpr = len(step.weights)
    places = places_of(TILE, thread, thread.model, thread.model)  # only to know which are weights
    totals = sums_of(TILE, PLAN, thread, step, places)
    outputs: tl.tuple = ()
    for column in tl.static_range(COLUMNS):
        outputs += (at_column(TILE, PLAN.step, column, thread, step, totals),)

    weights: tl.tuple = ()
    for column in tl.static_range(COLUMNS):
        weights += (tl.where(may_step & places[column][1], outputs[column][0], step.weights[column]),)
    state: tl.tuple = ()
    for piece in tl.static_range(TILE.optimizer_pieces):
        for column in tl.static_range(COLUMNS):
            old = step.state[piece * COLUMNS + column]
            state += (tl.where(may_step & places[column][1], outputs[column][piece + 1], old),)
    return weights, state


@triton.jit
def sums_of(TILE: tl.constexpr, PLAN: tl.constexpr, thread: Thread, step: Step, places: tl.tuple) -> tl.tuple:
    """The step's sums over each model's weights. Each may need those before it, and zeros stand for the rest."""
    SUMS: tl.constexpr = PLAN.sums
    totals: tl.tuple = ()
    for index in tl.static_range(SUMS):
        total = tl.zeros_like(step.weights[0])
        padded = totals
        for _ in tl.static_range(SUMS - index):
            padded += (total,)
        for column in tl.static_range(len(step.weights)):
            term = at_column(TILE, PLAN.terms, column, thread, step, padded)[index]
            total += tl.where(places[column][1], term, 0.0)
        totals += (across_lanes(TILE, total),)
    return totals


@triton.jit
def at_column(
    TILE: tl.constexpr, FORMULA: tl.constexpr, COLUMN: tl.constexpr, thread: Thread, step: Step, totals: tl.tuple
) -> tl.tuple:
    """What `Plan.step` or `Plan.terms` gives for one of a thread's weights."""
    state: tl.tuple = ()
    for piece in tl.static_range(TILE.optimizer_pieces):
        state += (step.state[piece * len(step.weights) + COLUMN],)
    weight = step.weights[COLUMN]
    direction = step.direction[COLUMN]
    is_the_bias = is_bias(TILE, step.weights, COLUMN)
    return FORMULA(weight, direction, is_the_bias, step.rate, step.number, state, thread.options, totals)
