"""Kernels that fill arrays from the random streams."""

from collections.abc import Callable
from typing import Any

from perceptron_lab import seeding
from perceptron_lab.backends.cpu.codegen import functions as xp
from perceptron_lab.backends.cpu.codegen.vectors import FLOAT64, INT32, INT64, Memory, Value, loop, real_kind, value_of
from perceptron_lab.formulas import Formula

LANES = 8


def fill_orders(order: str, scratch: Any, out: Value, key: Value, samples: Value, first: Value, last: Value) -> None:
    """int32 [epoch - first, position]: the sample at each position. See `seeding.pick`."""
    with loop(first, last) as epoch:
        visits, epoch_key = (
            Memory(out, INT32) + (epoch - first) * samples,
            seeding.bits(key, epoch * (order != "shuffled_once")),
        )
        halves = epoch_key.to(INT32), (epoch_key >> 32).to(INT32)

        def pick(i: Value) -> Value:
            bound = samples if order == "random" else (i + 1).to(INT64)
            return seeding.below(seeding.scramble(*halves, i).to(INT64), bound)

        _fill(visits, samples, pick)
        if order != "random":  # in place: the picks that are still needed lie beyond i
            with loop(0, samples) as i:
                j = visits[i]
                visits[i] = visits[j]
                visits[j] = i


def fill_random(
    distribution: Formula, start: Value, out: Value, keys: Value, count: Value, first: Value, last: Value
) -> None:
    """float64 [key, position], for keys first to last, from position `start` of each stream."""
    real_kind.set(FLOAT64)
    with loop(first, last) as row:
        key = Memory(keys, INT64)[row]
        _fill(Memory(out, FLOAT64) + row * count, count, lambda i: distribution(xp, seeding.bits(key, start + i)))


def _fill(array: Memory, count: Value, entry: Callable[[Value], Value]) -> None:
    whole, kind = count & -LANES, INT32 if array.kind == INT32 else INT64
    with loop(0, whole, LANES, rolled=True) as first:
        array[first] = entry(value_of(list(range(LANES)), kind) + first.to(kind))
    with loop(whole, count, rolled=True) as index:
        array[index] = entry(index.to(kind))
