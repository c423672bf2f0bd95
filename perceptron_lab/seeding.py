"""Random streams, keyed by (seed, purpose).

A stream is SplitMix64 read by position, so any number of it can be had without the ones before, on any
device. Everything here is arithmetic on int64, which wraps around.
"""

import enum
import math

from perceptron_lab.formulas import Array, Namespace

# SplitMix64's constants, as signed numbers because torch has no unsigned 64-bit arithmetic.
GOLDEN = 0x9E3779B97F4A7C15 - 2**64
FIRST_MIX = 0xBF58476D1CE4E5B9 - 2**64
SECOND_MIX = 0x94D049BB133111EB - 2**64
LOW = 0xFFFFFFFF


class Purpose(enum.IntEnum):
    START = 1
    ORDER = 2
    TEACHER = 3
    TRAIN = 4
    TEST = 5
    SPLIT = 6
    VALIDATION = 7
    SUBSET = 8


def bits(key: Array, position: Array) -> Array:
    """64 random bits. They also serve as the key of a stream within this one."""
    z = key + (position + 1) * GOLDEN
    z = (z ^ ((z >> 30) & 0x3FFFFFFFF)) * FIRST_MIX  # the masks undo the shifts' sign extension
    z = (z ^ ((z >> 27) & 0x1FFFFFFFFF)) * SECOND_MIX
    return z ^ ((z >> 31) & 0x1FFFFFFFF)


def stream_keys(seeds: Array, purpose: Purpose) -> Array:
    """The key of each seed's stream for one purpose, from an array of int64."""
    zeros = 0 * seeds
    return bits(bits(seeds, zeros), zeros + purpose.value)


def uniform(xp: Namespace, random_bits: Array) -> Array:
    """A float64 in [-1, 1)."""
    return xp.asarray(random_bits >> 11, dtype=xp.float64) * 2.0**-52


def normal(xp: Namespace, random_bits: Array) -> Array:
    """A standard normal float64, by the Box-Muller transform of the two halves of the bits."""
    height = (xp.asarray(random_bits >> 32, dtype=xp.float64) + (2.0**31 + 0.5)) * 2.0**-32
    angle = xp.asarray(random_bits & 0x7FFFFFFF, dtype=xp.float64) * (math.pi * 2.0**-31)
    return xp.sqrt(-2.0 * xp.log(height)) * xp.cos(angle)


def pick(epoch_key: Array, position: Array, bound: Array) -> Array:
    """A whole number in [0, bound), for a bound under 2^31. An epoch's key is `bits(order's key, epoch)`.

    Under order=random, the sample at position i is `pick(key, i, samples)`. A shuffle is Fisher and Yates's,
    inside out: for i = 0, 1, ...: `j = pick(key, i, i + 1); order[i] = order[j]; order[j] = i`.
    """
    return below(scramble(epoch_key, epoch_key >> 32, position), bound)


def scramble(low_key: Array, high_key: Array, position: Array) -> Array:
    """32 random bits, from the low 32 of each argument. Vector units multiply these far faster than 64."""
    z = low_key + position * 0x61C88647
    z = (z ^ ((z >> 16) & 0xFFFF)) * 0x21F0AAAD ^ high_key
    return (z ^ ((z >> 15) & 0x1FFFF)) * 0x735A2D97


def below(random_bits: Array, bound: Array) -> Array:
    return ((random_bits & LOW) * (bound & LOW)) >> 32
