"""Kernels that fill arrays from the random streams."""

from collections.abc import Callable
from typing import Any

from perceptron_lab import seeding
from perceptron_lab.backends.cpu.codegen import functions as xp
from perceptron_lab.backends.cpu.codegen.vectors import FLOAT64, INT32, INT64, Memory, Value, loop, real_kind, value_of
from perceptron_lab.formulas import Formula
from perceptron_lab.learning.visiting import RandomOrder

LANES = 8


def fill_orders(
    order: RandomOrder, scratch: Any, out: Value, key: Value, samples: Value, first: Value, last: Value
) -> None:
    """Fill int32 [epoch - first, position] with the sample at each position. See `seeding.pick`."""
    with loop(first, last) as epoch:
        visits = Memory(out, INT32) + (epoch - first) * samples
        epoch_key = seeding.bits(key, order.stream_position(epoch))
        low_key = epoch_key.to(INT32)
        high_key = (epoch_key >> 32).to(INT32)

        def pick(i: Value) -> Value:
            bound = (i + 1).to(INT64) if order.is_shuffle else samples
            return seeding.below(seeding.scramble(low_key, high_key, i).to(INT64), bound)

        _fill(visits, samples, pick)
        if order.is_shuffle:  # in place: the picks that are still needed lie beyond i
            with loop(0, samples) as i:
                j = visits[i]
                visits[i] = visits[j]
                visits[j] = i


def fill_random(
    distribution: Formula, start: Value, out: Value, keys: Value, count: Value, first: Value, last: Value
) -> None:
    """Fill float64 [key, position], for keys first to last, from position `start` of each stream."""
    real_kind.set(FLOAT64)
    with loop(first, last) as row:
        key = Memory(keys, INT64)[row]
        numbers = Memory(out, FLOAT64) + row * count
        _fill(numbers, count, lambda i: distribution(xp, seeding.bits(key, start + i)))


def _fill(array: Memory, count: Value, entry_at: Callable[[Value], Value]) -> None:
    """Fill it a vector at a time, and the rest one by one."""
    in_whole_vectors = count & -LANES
    index_kind = INT32 if array.kind == INT32 else INT64
    with loop(0, in_whole_vectors, LANES, rolled=True) as first:
        array[first] = entry_at(value_of(list(range(LANES)), index_kind) + first.to(index_kind))
    with loop(in_whole_vectors, count, rolled=True) as index:
        array[index] = entry_at(index.to(index_kind))
