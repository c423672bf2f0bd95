"""Weights in registers, and what is done with them. See `plans.Tile`.

Every value here is a tensor with one entry for each thread, and a vector of weights is a tuple of those. That
leaves Triton just one way to lay them out, so nothing moves between threads except in `across_lanes`.
"""

from typing import NamedTuple

import triton
import triton.language as tl

from perceptron_lab.backends.contract import Models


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
    lane = tl.arange(0, TILE.threads) % TILE.lanes
    unit = tl.load(models.unit + model)
    rate = tl.load(models.rate + model)
    draw = tl.load(models.draw + model)
    head = tl.load(models.head + model)
    return Thread(model, lane, unit, rate, draw, head, load_row(models.options, model, TILE.options))


@triton.jit
def with_draw(thread: Thread, draw: tl.tensor) -> Thread:
    return Thread(thread.model, thread.lane, thread.unit, thread.rate, draw, thread.head, thread.options)


@triton.jit
def load_row(table: tl.tensor, row: tl.tensor, COLUMNS: tl.constexpr) -> tl.tuple:
    values: tl.tuple = ()
    for column in tl.static_range(COLUMNS):
        values += (tl.load(table + row * COLUMNS + column),)
    return values


@triton.jit
def places_of(TILE: tl.constexpr, thread: Thread, table: tl.tensor, row: tl.tensor) -> tl.tuple:
    """For each of a thread's weights: its address in a row of a table, and whether there is such a weight."""
    first = thread.lane * TILE.vector
    start = table + row * (TILE.features + TILE.fit_bias) + first
    places: tl.tuple = ()
    for offset in tl.static_range(0, TILE.features, TILE.stride):
        for within in tl.static_range(TILE.vector):
            places += ((start + (offset + within), first < TILE.features - offset),)
    if TILE.fit_bias:
        places += ((start + TILE.features, thread.lane == 0),)
    return places


@triton.jit
def load_weights(TILE: tl.constexpr, thread: Thread, table: tl.tensor, row: tl.tensor) -> tl.tuple:
    places = places_of(TILE, thread, table, row)
    weights: tl.tuple = ()
    for column in tl.static_range(len(places)):
        address, is_weight = places[column]
        weights += (tl.load(address, mask=is_weight, other=0.0),)
    return weights


@triton.jit
def store_weights(
    TILE: tl.constexpr, thread: Thread, table: tl.tensor, row: tl.tensor, weights: tl.tuple, mask: tl.tensor
) -> None:
    places = places_of(TILE, thread, table, row)
    for column in tl.static_range(len(weights)):
        address, is_weight = places[column]
        tl.store(address, weights[column], mask=mask & is_weight)


@triton.jit
def is_bias(TILE: tl.constexpr, weights: tl.tuple, COLUMN: tl.constexpr) -> tl.tensor:
    return tl.full((), TILE.fit_bias and len(weights) == COLUMN + 1, tl.int1)


@triton.jit
def load_sample(TILE: tl.constexpr, thread: Thread, data: Data, index: tl.tensor) -> tl.tuple:
    """A sample's x, laid out like the weights; its target; and its norm and weight."""
    row = thread.draw * data.size + index
    first = thread.lane * TILE.vector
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
            first, third = tl.split(even)
            second, fourth = tl.split(odd)
            numbers = first, second, third, fourth
    return numbers


@triton.jit
def add_multiple(weights: tl.tuple, multiple: tl.tensor, x: tl.tuple) -> tl.tuple:
    sums: tl.tuple = ()
    for column in tl.static_range(len(weights)):
        sums += (tl.fma(multiple, x[column], weights[column]),)
    return sums


@triton.jit
def dot(TILE: tl.constexpr, a: tl.tuple, b: tl.tuple) -> tl.tensor:
    """Each model's dot product. Two chains of multiply-adds, which take turns, keep a thread busier than one."""
    chain = a[0] * b[0]
    if len(a) > 1:
        other_chain = a[1] * b[1]
        for column in tl.static_range(2, len(a)):
            longer = tl.fma(a[column], b[column], chain)
            chain = other_chain
            other_chain = longer
        chain += other_chain
    return across_lanes(TILE, chain)


@triton.jit
def across_lanes(TILE: tl.constexpr, terms: tl.tensor) -> tl.tensor:
    """The sum over each model's threads, in all of them."""
    if TILE.lanes > 1:
        sums = tl.sum(terms.reshape(TILE.models, TILE.lanes), axis=1, keep_dims=True)
        terms = sums.broadcast_to(TILE.models, TILE.lanes).reshape(TILE.threads)
    return terms


@triton.jit
def anyone(flags: tl.tensor) -> tl.tensor:
    return tl.max(flags.to(tl.int32), axis=0) != 0


@triton.jit
def in_each_thread(TILE: tl.constexpr, value: tl.tensor) -> tl.tensor:
    """The value, spread if it is a scalar. Triton's interpreter mishandles a comparison of two scalars."""
    return tl.broadcast(value, tl.arange(0, TILE.threads))[0]
