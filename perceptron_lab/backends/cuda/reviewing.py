"""Carries out a `Review` on a tile. It makes only those passes over the data that some running model needs."""

import triton
import triton.language as tl

from perceptron_lab.backends.algorithm import Counters
from perceptron_lab.backends.cuda.arguments import Epoch, Work
from perceptron_lab.backends.cuda.stepping import factor_at
from perceptron_lab.backends.cuda.tiles import (
    Data,
    Thread,
    anyone,
    dot,
    in_each_thread,
    is_bias,
    load_row,
    load_sample,
    load_weights,
    store_weights,
    with_draw,
)


@triton.jit
def carry_out(
    TILE: tl.constexpr,
    PLAN: tl.constexpr,
    REVIEW: tl.constexpr,
    work: Work,
    thread: Thread,
    epoch: Epoch,
    weights: tl.tuple,
    state: tl.tuple,
    steps_taken: tl.tensor,
    updates: tl.tensor,
) -> tl.tuple:
    """The status and the reviews' new state, after so many steps and updates of the epoch.

    Weights that it stores go straight to memory, which spares the registers.
    """
    counters = Counters(
        epoch=epoch.number + 1,
        steps=epoch.steps_before + steps_taken,
        skipped_steps=work.steps_per_epoch - steps_taken,
        epoch_updates=updates,
        total_updates=epoch.earlier_updates + updates,
    )
    counts = counters + load_row(work.limits, 0, PLAN.limits)
    known: tl.tuple = ()
    for place in tl.static_range(len(counts)):
        known += (in_each_thread(TILE, counts[place]).to(tl.float64),)
    known += load_row(work.criteria, thread.model, PLAN.criteria)
    known += state
    for index in tl.static_range(len(REVIEW.observations)):
        known += (observe(TILE, PLAN, REVIEW, index, work, thread, epoch, weights, known),)

    outcome = REVIEW.outcome(known)
    if REVIEW.stores_weights:
        store_weights(TILE, thread, work.state.kept, thread.model, weights, epoch.running & (outcome[1] != 0))
    new_state: tl.tuple = ()
    for piece in tl.static_range(len(state)):
        new_state += (in_each_thread(TILE, outcome[2 + piece]),)
    return outcome[0], new_state


@triton.jit
def observe(
    TILE: tl.constexpr,
    PLAN: tl.constexpr,
    REVIEW: tl.constexpr,
    INDEX: tl.constexpr,
    work: Work,
    thread: Thread,
    epoch: Epoch,
    weights: tl.tuple,
    known: tl.tuple,
) -> tl.tensor:
    """One of the review's observations, or 0 if no running model needs it."""
    OBSERVATION: tl.constexpr = REVIEW.observations[INDEX]
    value = tl.zeros((TILE.threads,), tl.float64)
    if OBSERVATION.is_needed is None or anyone(epoch.running & OBSERVATION.is_needed(known)):
        rate = thread.rate * factor_at(TILE, PLAN, work, epoch, work.steps_per_epoch - 1)
        if OBSERVATION.samples == "train":
            value = sample_mean(TILE, OBSERVATION.term, thread, weights, work.train, rate)
        elif OBSERVATION.samples == "loss_set":
            value = sample_mean(TILE, OBSERVATION.term, thread, weights, work.loss_set, rate)
        elif OBSERVATION.samples == "validation":
            validating = with_draw(thread, epoch.validation_draw)
            value = sample_mean(TILE, OBSERVATION.term, validating, weights, work.validation, rate)
        else:
            value = weight_sum(TILE, OBSERVATION, work, thread, weights)
    return value


@triton.jit
def sample_mean(
    TILE: tl.constexpr, TERM: tl.constexpr, thread: Thread, weights: tl.tuple, data: Data, rate: tl.tensor
) -> tl.tensor:
    total = tl.zeros((TILE.threads,), tl.float64)
    for index in range(data.size):
        x, target, extras = load_sample(TILE, thread, data, index)
        score = thread.unit * dot(TILE, weights, x)
        total += TERM(score, target, rate, extras, thread.options).to(tl.float64)
    return total / data.size


@triton.jit
def weight_sum(
    TILE: tl.constexpr, OBSERVATION: tl.constexpr, work: Work, thread: Thread, weights: tl.tuple
) -> tl.tensor:
    """The weights from before the epoch are those in memory. The compiler drops their loads if nothing asks."""
    before = load_weights(TILE, thread, work.state.scaled_weights, thread.model)
    lefts: tl.tuple = ()
    rights: tl.tuple = ()
    for column in tl.static_range(len(weights)):
        is_the_bias = is_bias(TILE, weights, column)
        left, right = OBSERVATION.factors(weights[column], before[column], is_the_bias, thread.unit, thread.options)
        lefts += (left,)
        rights += (right,)
    return OBSERVATION.result(dot(TILE, lefts, rights), thread.unit, thread.options).to(tl.float64)
