"""Weights in registers, and what is done with them. See `plans.Tile`.

Every value here is a tensor with one entry for each thread, and a vector of weights is a tuple of those. That
leaves Triton just one way to lay them out, so nothing moves between threads except in `across_lanes`.
"""

from typing import NamedTuple

import triton
import triton.language as tl

from perceptron_lab.backends.contract import Measures, Models


class Thread(NamedTuple):
    """Each thread's model, and its place among that model's threads."""

    model: tl.tensor
    lane: tl.tensor
    unit: tl.tensor
    rate: tl.tensor
    draw: tl.tensor
    head: tl.tensor
    options: tl.tuple


class Data(NamedTuple):
    """A set of samples, as a kernel is given it."""

    x: tl.tensor
    y: tl.tensor
    norms: tl.tensor  # read only for a rule that asks for them
    weight: tl.tensor  # likewise
    size: tl.tensor


@triton.jit
def find_places(TILE: tl.constexpr, count: tl.tensor) -> tl.tuple:
    """Each thread's place among `count` models, and whether it is its own: spare threads copy the last."""
    place = tl.program_id(0).to(tl.int64) * TILE.models + tl.arange(0, TILE.threads) // TILE.lanes
    return tl.minimum(place, count - 1), place < count


@triton.jit
def assign_threads(TILE: tl.constexpr, models: Models, model: tl.tensor) -> Thread:
    options: tl.tuple = ()
    for column in tl.static_range(TILE.options):
        options += (tl.load(models.options + model * TILE.options + column),)
    lane = tl.arange(0, TILE.threads) % TILE.lanes
    rate, draw, head = (tl.load(models.rate + model), tl.load(models.draw + model), tl.load(models.head + model))
    return Thread(model, lane, tl.load(models.unit + model), rate, draw, head, options)


@triton.jit
def slots_of(TILE: tl.constexpr, thread: Thread, array: tl.tensor, row: tl.tensor) -> tl.tuple:
    """The address of each of a thread's weights in a row of an array, and whether there is such a weight."""
    first = thread.lane * TILE.vector
    start = array + row * (TILE.features + TILE.fit_bias) + first
    slots: tl.tuple = ()
    for offset in tl.static_range(0, TILE.features, TILE.stride):
        for within in tl.static_range(TILE.vector):
            slots += ((start + (offset + within), first < TILE.features - offset),)
    if TILE.fit_bias:
        slots += ((start + TILE.features, thread.lane == 0),)
    return slots


@triton.jit
def load_weights(TILE: tl.constexpr, thread: Thread, array: tl.tensor) -> tl.tuple:
    return [tl.load(slot[0], mask=slot[1], other=0.0) for slot in slots_of(TILE, thread, array, thread.model)]


@triton.jit
def store_weights(
    TILE: tl.constexpr, thread: Thread, array: tl.tensor, row: tl.tensor, weights: tl.tuple, mask: tl.tensor
) -> None:
    slots = slots_of(TILE, thread, array, row)
    for column in tl.static_range(len(weights)):
        tl.store(slots[column][0], weights[column], mask=mask & slots[column][1])


@triton.jit
def load_sample(TILE: tl.constexpr, thread: Thread, data: Data, index: tl.tensor) -> tl.tuple:
    """A sample's x, laid out like the weights, with its target, and its norm and weight."""
    row, first = thread.draw * data.size + index, thread.lane * TILE.vector
    start = data.x + row * TILE.features + first
    x: tl.tuple = ()
    for offset in tl.static_range(0, TILE.features, TILE.stride):
        x += load_vector(TILE, start + offset, first < TILE.features - offset)
    if TILE.fit_bias:
        x += ((thread.lane == 0).to(TILE.real),)
    target = tl.load(data.y + row)
    if TILE.one_vs_rest:
        target = tl.where(target == thread.head, 1.0, -1.0).to(TILE.real)
    return x, target, (tl.load(data.norms + row), tl.load(data.weight + row))


@triton.jit
def load_vector(TILE: tl.constexpr, start: tl.tensor, mask: tl.tensor) -> tl.tuple:
    """1, 2 or 4 neighbouring numbers for each thread, in one instruction."""
    if TILE.vector == 1:
        numbers: tl.tuple = (tl.load(start, mask=mask, other=0.0),)
    else:
        block = tl.load(start[:, None] + tl.arange(0, TILE.vector)[None, :], mask=mask[:, None], other=0.0)
        if TILE.vector == 2:
            numbers = tl.split(block)
        else:
            even, odd = tl.split(block.reshape(TILE.threads, 2, 2))
            even, odd = tl.split(even), tl.split(odd)
            numbers = even[0], odd[0], even[1], odd[1]
    return numbers


@triton.jit
def add_multiple(weights: tl.tuple, multiple: tl.tensor, x: tl.tuple) -> tl.tuple:
    sums: tl.tuple = ()
    for column in tl.static_range(len(weights)):
        sums += (tl.fma(multiple, x[column], weights[column]),)
    return sums


@triton.jit
def dot(TILE: tl.constexpr, a: tl.tuple, b: tl.tuple) -> tl.tensor:
    """Each model's dot product. Two chains of multiply-adds keep a thread busier than one."""
    total = a[0] * b[0]
    if len(a) > 1:
        other = a[1] * b[1]
        for column in tl.static_range(2, len(a)):
            total, other = other, tl.fma(a[column], b[column], total)
        total += other
    return across_lanes(TILE, total)


@triton.jit
def across_lanes(TILE: tl.constexpr, terms: tl.tensor) -> tl.tensor:
    """The sum over each model's threads, in all of them."""
    if TILE.lanes > 1:
        sums = tl.sum(terms.reshape(TILE.models, TILE.lanes), axis=1, keep_dims=True)
        terms = sums.broadcast_to(TILE.models, TILE.lanes).reshape(TILE.threads)
    return terms


@triton.jit
def length(TILE: tl.constexpr, thread: Thread, units: tl.tuple) -> tl.tensor:
    """Of a vector that is given in units. It is infinite if any weight is."""
    root = tl.sqrt(dot(TILE, units, units).to(tl.float64))  # in float32, Triton's root is approximate
    return (thread.unit * root.to(TILE.real)).to(tl.float64)


@triton.jit
def anyone(flags: tl.tensor) -> tl.tensor:
    return tl.max(flags.to(tl.int32), axis=0) != 0


@triton.jit
def mean_over(
    TILE: tl.constexpr, FORMULA: tl.constexpr, thread: Thread, units: tl.tuple, data: Data, rate: tl.tensor
) -> tl.tensor:
    """A formula's mean over all the samples, in float64."""
    total = tl.zeros((TILE.threads,), tl.float64)
    for index in range(data.size):
        x, target, extras = load_sample(TILE, thread, data, index)
        total += FORMULA(thread.unit * dot(TILE, units, x), target, rate, extras, thread.options).to(tl.float64)
    return total / data.size


@triton.jit(do_not_specialize=["count"])
def measure_kernel(
    TILE: tl.constexpr, models: Models, all_units: tl.tensor, data: Data, measures: Measures, count: tl.tensor
) -> None:
    """The kernel behind `Backend.measure`."""
    model, seated = find_places(TILE, count)
    thread = assign_threads(TILE, models, model)
    units, speaks = load_weights(TILE, thread, all_units), seated & (thread.lane == 0)
    loss, errors = tl.zeros((TILE.threads,), tl.float64), tl.zeros((TILE.threads,), tl.float64)
    missed, least = tl.zeros_like(loss), tl.full((TILE.threads,), float("inf"), TILE.real)
    for index in range(data.size):
        x, target, extras = load_sample(TILE, thread, data, index)
        score = thread.unit * dot(TILE, units, x)
        loss += TILE.loss(score, target, thread.rate, extras, thread.options).to(tl.float64)
        errors += TILE.error(score, target, thread.rate, extras, thread.options).to(tl.float64)
        missed += TILE.missed(score, target, thread.rate, extras, thread.options).to(tl.float64)
        least = tl.where(least < target * score, least, target * score)
        if TILE.one_vs_rest:
            tl.store(measures.scores + model * data.size + index, score, mask=speaks)
    tl.store(measures.loss + model, loss / data.size, mask=speaks)
    tl.store(measures.error + model, errors / data.size, mask=speaks)
    tl.store(measures.missed + model, missed / data.size, mask=speaks)
    tl.store(measures.agreement + model, least, mask=speaks)
