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

# The same three for `scramble`, which works in 32 bits.
GOLDEN_32 = 0x61C88647
FIRST_MIX_32 = 0x21F0AAAD
SECOND_MIX_32 = 0x735A2D97

LOW_31_BITS = 2**31 - 1
LOW_32_BITS = 2**32 - 1


class Purpose(enum.IntEnum):
    """What a stream is for. Each seed has a separate stream for each purpose."""

    START = 1
    ORDER = 2
    TEACHER = 3
    TRAIN = 4
    TEST = 5
    SPLIT = 6
    VALIDATION = 7
    SUBSET = 8


def bits(key: Array, position: Array) -> Array:
    """The 64 random bits at a position of a stream. They also serve as the key of a stream within this one."""
    z = key + (position + 1) * GOLDEN
    z = _xorshift(z, 30, width=64) * FIRST_MIX
    z = _xorshift(z, 27, width=64) * SECOND_MIX
    return _xorshift(z, 31, width=64)


def _xorshift(z: Array, shift: int, width: int) -> Array:
    """z ^ (z >> shift), as if z were an unsigned number of `width` bits."""
    mask = 2 ** (width - shift) - 1  # undoes the shift's sign extension
    return z ^ ((z >> shift) & mask)


def stream_keys(seeds: Array, purpose: Purpose) -> Array:
    """The key of each seed's stream for one purpose, from an array of int64."""
    zeros = 0 * seeds
    seed_keys = bits(seeds, zeros)
    return bits(seed_keys, zeros + purpose.value)


def uniform(xp: Namespace, random_bits: Array) -> Array:
    """A float64 in [-1, 1), from as many of the bits as it can hold."""
    top_53_bits = xp.asarray(random_bits >> 11, dtype=xp.float64)
    return top_53_bits * 2.0**-52


def normal(xp: Namespace, random_bits: Array) -> Array:
    """A standard normal float64, by the Box-Muller transform of the two halves of the bits."""
    height = (xp.asarray(random_bits >> 32, dtype=xp.float64) + (2.0**31 + 0.5)) * 2.0**-32  # in (0, 1)
    angle = xp.asarray(random_bits & LOW_31_BITS, dtype=xp.float64) * (math.pi * 2.0**-31)  # in [0, pi)
    return xp.sqrt(-2.0 * xp.log(height)) * xp.cos(angle)


def pick(epoch_key: Array, position: Array, bound: Array) -> Array:
    """A whole number in [0, bound), for a bound under 2^31. An epoch's key is `bits(order's key, epoch)`.

    Under order=random, the sample at position i is `pick(key, i, samples)`. A shuffle is Fisher and Yates's,
    inside out: for i = 0, 1, ...: `j = pick(key, i, i + 1); order[i] = order[j]; order[j] = i`.
    """
    random_bits = scramble(epoch_key, epoch_key >> 32, position)
    return below(random_bits, bound)


def scramble(low_key: Array, high_key: Array, position: Array) -> Array:
    """32 random bits, from the low 32 of each argument. Vector units multiply these far faster than 64."""
    z = low_key + position * GOLDEN_32
    z = _xorshift(z, 16, width=32) * FIRST_MIX_32
    z = z ^ high_key
    return _xorshift(z, 15, width=32) * SECOND_MIX_32


def below(random_bits: Array, bound: Array) -> Array:
    """A whole number in [0, bound), from 32 random bits."""
    return ((random_bits & LOW_32_BITS) * (bound & LOW_32_BITS)) >> 32
