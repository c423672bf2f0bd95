"""The `xp` that formulas see inside a CPU kernel.

LLVM would hand exp, log and cos to the C library one lane at a time, so they are Taylor series here, good to
a few units in the last place.
"""

import math
import sys
from collections.abc import Sequence

import numpy as np
from llvmlite import ir

from perceptron_lab.backends.cpu.codegen.vectors import (
    BITS,
    BOOL,
    FLOAT64,
    INT32,
    INT64,
    Value,
    call,
    fma,
    value_of,
    where,
)
from perceptron_lab.learning.graph import Lowering, on_arrays

__all__ = ["abs", "asarray", "cos", "exp", "float64", "floor", "fma", "log", "sqrt", "where"]

float64 = FLOAT64
abs = Value.__abs__

# Each constant as a part short enough to multiply exactly, and the rest.
LOG_2 = 0.693359375, -2.1219444005469058e-4
PI = 3.140625, 9.676535897932384e-4


def asarray(x: Value, dtype: ir.Type) -> Value:
    return x.to(dtype)


def sqrt(x: Value) -> Value:
    return call("sqrt", x)


def floor(x: Value) -> Value:
    return call("floor", x)


def lowering(real: ir.Type) -> Lowering:
    """The lowering of a graph whose numbers are of this kind."""

    def constant(value: float) -> Value:
        return value_of(value, {float: real, int: INT64, bool: BOOL}[type(value)])

    return on_arrays(sys.modules[__name__], constant=constant, number=lambda truth: truth.to(real))


def exp(x: Value) -> Value:
    """exp(x) = 2^n exp(r), with |r| <= log(2) / 2."""
    info, whole = _format(x)
    terms = 14 if whole == INT64 else 8
    limit = (info.maxexp - 3) * math.log(2)
    n, n_bits = _nearest(where(x < -limit, -limit, x) * (1 / math.log(2)))
    r = fma(n, -LOG_2[1], fma(n, -LOG_2[0], x))
    power_of_two = ((n_bits + (info.maxexp - 1)) << info.nmant).view(x.kind)
    series = _polynomial([1 / math.factorial(k) for k in range(terms)], r)
    return where(x > limit, math.inf, where(x < -limit, 0.0, series * power_of_two))


def log(x: Value) -> Value:
    """log(2^n m) = n log(2) + 2 atanh((m - 1) / (m + 1)), with m within a factor sqrt(2) of 1."""
    info, whole = _format(x)
    lowest_m = int(info.dtype.type(math.sqrt(0.5)).view(f"int{info.bits}"))
    n = (x.view(whole) - lowest_m) >> info.nmant
    m = (x.view(whole) - (n << info.nmant)).view(x.kind)
    s = (m - 1.0) / (m + 1.0)
    terms = 11 if whole == INT64 else 5
    series = s * _polynomial([2 / (2 * k + 1) for k in range(terms)], s * s)
    ordinary = fma(n.to(INT32).to(x.kind), math.log(2), series)
    if_positive = where(x < math.inf, ordinary, x)
    otherwise = where(x == 0.0, -math.inf, math.nan)
    return where(x > 0.0, if_positive, otherwise)


def cos(x: Value) -> Value:
    """cos(n pi + r) = (-1)^n cos(r), with |r| <= pi / 2."""
    info, whole = _format(x)
    n, n_bits = _nearest(x * (1 / math.pi))
    r = fma(n, -PI[1], fma(n, -PI[0], x))
    series = _polynomial([(-1) ** k / math.factorial(2 * k) for k in range(11)], r * r)
    return (series.view(whole) ^ (n_bits << (info.bits - 1))).view(x.kind)


def _format(x: Value) -> tuple[np.finfo, ir.Type]:
    """What is known of x's kind of float, and the kind of integer that has as many bits."""
    return np.finfo(f"float{BITS[x.kind]}"), INT64 if x.kind == FLOAT64 else INT32


def _nearest(x: Value) -> tuple[Value, Value]:
    """The nearest whole number, as a float and as the low bits of an integer."""
    info, whole = _format(x)
    shifted = x + 1.5 * 2.0**info.nmant  # so large that the fraction is rounded off
    return shifted - 1.5 * 2.0**info.nmant, shifted.view(whole)


def _polynomial(coefficients: Sequence[float], x: Value) -> Value:
    """Estrin's scheme: its chain of dependent operations is far shorter than Horner's."""
    terms: list = list(coefficients)
    while len(terms) > 1:
        pairs = [fma(odd, x, even) for even, odd in zip(terms[::2], terms[1::2], strict=False)]
        terms = pairs + terms[2 * len(pairs) :]
        x = x * x
    return terms[0]
