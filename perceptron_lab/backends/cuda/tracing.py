"""Turns a formula into a Triton function, by calling it on symbols that write down what is done to them.

Triton itself reads a function's source, which a lambda or a notebook's function may lack, and it would round
a constant such as the 0.1 in `where(test, 0.1, 0.0)` to float32.
"""

import hashlib
import linecache
import numbers
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import triton
import triton.language as tl

from perceptron_lab.formulas import Formula


def _operator(sign: str, flipped: bool = False) -> Callable[..., Any]:
    return lambda a, b: a.xp.write(f"{{}} {sign} {{}}", *((b, a) if flipped else (a, b)))


class Symbol:
    """A value in the function that is being written."""

    __array_ufunc__ = None  # a NumPy number on the left of an operator leaves the work to this class

    def __init__(self, xp: "Recorder", name: str):
        self.xp, self.name = xp, name

    __add__ = __radd__ = _operator("+")
    __mul__ = __rmul__ = _operator("*")
    __sub__, __rsub__ = _operator("-"), _operator("-", flipped=True)
    __and__ = __rand__ = _operator("&")
    __or__ = __ror__ = _operator("|")
    __xor__, __rshift__ = _operator("^"), _operator(">>")
    __lt__, __le__, __gt__, __ge__ = _operator("<"), _operator("<="), _operator(">"), _operator(">=")
    __eq__, __ne__ = _operator("=="), _operator("!=")

    def __truediv__(self, other: Any) -> "Symbol":
        return self.xp.divide(self, other)

    def __rtruediv__(self, other: Any) -> "Symbol":
        return self.xp.divide(other, self)

    def __neg__(self) -> "Symbol":
        return self * -1

    def __invert__(self) -> "Symbol":
        return self ^ True

    def __abs__(self) -> "Symbol":
        return self.xp.abs(self)

    def __pow__(self, exponent: Any) -> "Symbol":
        if isinstance(exponent, Symbol) or exponent != int(exponent):
            return self.xp.exp(exponent * self.xp.log(self))
        if exponent < 0:
            return 1.0 / self**-exponent
        return self * self ** (exponent - 1) if exponent else self.xp.write("{}", 1.0)

    def __bool__(self) -> bool:
        raise TypeError("A kernel cannot branch on a value. Choose with xp.where(test, a, b).")


class Recorder:
    """The `xp` that a formula sees. Each operation becomes a line of Triton."""

    def __init__(self, dtype: str):
        self.dtype, self.lines = dtype, list[str]()

    def write(self, expression: str, *operands: Any) -> Symbol:
        name = f"v{len(self.lines)}"
        self.lines.append(f"{name} = {expression.format(*map(self._spell, operands))}")
        return Symbol(self, name)

    def _spell(self, operand: Any) -> str:
        if isinstance(operand, Symbol):
            return operand.name
        if isinstance(operand, bool | np.bool_):
            return str(operand)
        if isinstance(operand, numbers.Integral):
            return f"tl.full((), {int(operand)}, tl.int64)"
        return f"tl.full((), float('{float(operand)}'), tl.{self.dtype})"

    def real(self, x: Any) -> Symbol:
        return self.write(f"tl.cast({{}}, tl.{self.dtype})", x)

    def where(self, test: Any, a: Any, b: Any) -> Symbol:
        return self.write("tl.where({}, {}, {})", test, a, b)

    # In float32, Triton's plain division and square root are approximate.

    def divide(self, a: Any, b: Any) -> Symbol:
        return self.write("tl.div_rn({}, {})" if self.dtype == "float32" else "{} / {}", *map(self.real, (a, b)))

    def sqrt(self, x: Any) -> Symbol:
        return self.write("tl.sqrt_rn({})" if self.dtype == "float32" else "tl.sqrt({})", self.real(x))

    def abs(self, x: Any) -> Symbol:
        return self.write("tl.abs({})", x)

    def exp(self, x: Any) -> Symbol:
        return self.write("tl.exp({})", self.real(x))

    def log(self, x: Any) -> Symbol:
        return self.write("tl.log({})", self.real(x))

    def cos(self, x: Any) -> Symbol:
        return self.write("tl.cos({})", self.real(x))

    def log1p(self, x: Any) -> Symbol:
        """The second term restores what 1 + x rounds away."""
        near = 1.0 + self.real(x)
        return self.log(near) + self.where(self.abs(x) < 1.0, (x - (near - 1.0)) / near, 0.0)


def trace(formula: Formula, parameters: Sequence[str], dtype: str = "float64") -> Any:
    """`formula(xp, *parameters)` as a Triton function of the parameters, with constants of that dtype."""
    xp = Recorder(dtype)
    result = xp.write("{}", formula(xp, *(Symbol(xp, name) for name in parameters)))
    definition = "\n    ".join([f"({', '.join(parameters)}):", *xp.lines, f"return {result.name}\n"])
    # Triton's caches know a function that is passed to a kernel by its name alone.
    name = f"formula_{hashlib.sha256(definition.encode()).hexdigest()[:20]}"
    source, file = f"def {name}{definition}", f"<{name}>"
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    scope = {"tl": tl, "__name__": __name__}
    exec(compile(source, file, "exec"), scope)
    return triton.jit(scope[name])
