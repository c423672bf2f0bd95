"""One step: the rule's direction for a sample or a batch, and the move along it."""

import triton
import triton.language as tl

from perceptron_lab.backends.cuda.arguments import Epoch, Work
from perceptron_lab.backends.cuda.optimizing import Step, optimize
from perceptron_lab.backends.cuda.tiles import Thread, add_multiple, dot, load_sample


@triton.jit
def factor_at(TILE: tl.constexpr, PLAN: tl.constexpr, work: Work, epoch: Epoch, step: tl.tensor) -> tl.tensor:
    """The schedule's factor on the rate."""
    address = epoch.factors + tl.minimum(step, work.factors_per_epoch - 1)
    return tl.load(address) if PLAN.has_factors else tl.full((), 1, TILE.real)


@triton.jit
def visit(
    TILE: tl.constexpr,
    PLAN: tl.constexpr,
    work: Work,
    thread: Thread,
    epoch: Epoch,
    weights: tl.tuple,
    factor: tl.tensor,
    may_step: tl.tensor,
    cursor: tl.tuple,
) -> tl.tuple:
    """The next sample's x and g, and the new cursor. That reads the order one position ahead, to hide the delay."""
    address, index = cursor
    next_address = address + epoch.streams
    next_index = tl.load(next_address) if PLAN.has_order else index + 1
    x, target, extras = load_sample(TILE, thread, work.train, index)
    score = thread.unit * dot(TILE, weights, x)
    g = PLAN.rule(score, target, thread.rate * factor, extras, thread.options)
    return x, tl.where(may_step, g, 0.0), (next_address, next_index)


@triton.jit
def find_direction(
    TILE: tl.constexpr,
    PLAN: tl.constexpr,
    work: Work,
    thread: Thread,
    epoch: Epoch,
    step: tl.tensor,
    weights: tl.tuple,
    may_step: tl.tensor,
    cursor: tl.tuple,
) -> tl.tuple:
    """The step's direction, as a multiple and a vector; the updates in it; and the new cursor.

    Under a plain step the multiple has the schedule's factor in it, so that it gives the change of the weights.
    """
    factor = factor_at(TILE, PLAN, work, epoch, step)
    if PLAN.is_batched:
        samples = tl.minimum(work.batch_size, work.train.size - step * work.batch_size)
        vector = [tl.zeros_like(weight) for weight in weights]
        updates = tl.zeros((TILE.threads,), tl.int32)
        for _ in range(samples):
            x, g, cursor = visit(TILE, PLAN, work, thread, epoch, weights, factor, may_step, cursor)
            vector = add_multiple(vector, g, x)
            updates += (g != 0).to(tl.int32)
        dividend = factor if PLAN.is_plain else tl.full((), 1, TILE.real)
        multiple = (dividend.to(tl.float64) / PLAN.divisor(work.batch_size, samples)).to(TILE.real)
    else:
        vector, g, cursor = visit(TILE, PLAN, work, thread, epoch, weights, factor, may_step, cursor)
        updates = (g != 0).to(tl.int32)
        multiple = g * factor if PLAN.is_plain else g
    return multiple, vector, updates, cursor


@triton.jit
def move(
    TILE: tl.constexpr,
    PLAN: tl.constexpr,
    work: Work,
    thread: Thread,
    epoch: Epoch,
    step: tl.tensor,
    vectors: tl.tuple,
    multiple: tl.tensor,
    vector: tl.tuple,
    may_step: tl.tensor,
) -> tl.tuple:
    """From `vectors`, which are the weights, `kept` and the optimizer's state, the same three after the step."""
    weights, kept, optimizer_state = vectors
    steps_before = epoch.steps_before + step
    if PLAN.is_plain:
        moved = add_multiple(weights, multiple, vector)
    else:
        direction = [multiple * entry for entry in vector]
        rate = thread.rate * factor_at(TILE, PLAN, work, epoch, step)
        known = Step(weights, direction, optimizer_state, rate, (steps_before + 1).to(TILE.real))
        moved, optimizer_state = optimize(TILE, PLAN, thread, known, may_step)

    if PLAN.kept_multiple is not None:
        kept = add_multiple(kept, multiple * PLAN.kept_multiple(steps_before.to(TILE.real)), vector)
    elif PLAN.kept_after_step is not None:
        kept = keep(PLAN, kept, weights, moved, steps_before.to(TILE.real), may_step)
    return moved, kept, optimizer_state


@triton.jit
def keep(
    PLAN: tl.constexpr, kept: tl.tuple, weights: tl.tuple, moved: tl.tuple, steps_before: tl.tensor, may_step: tl.tensor
) -> tl.tuple:
    """The new `kept`, after the weights have moved."""
    new_kept: tl.tuple = ()
    for column in tl.static_range(len(kept)):
        change = moved[column] - weights[column]
        value = PLAN.kept_after_step(kept[column], moved[column], change, steps_before)
        new_kept += (tl.where(may_step, value, kept[column]),)
    return new_kept
