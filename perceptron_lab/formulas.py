"""How one plain function serves every back end.

A formula is a branch-free function of `xp`, a namespace with the `FUNCTIONS`, and of the quantities that it names as
parameters. NumPy and torch call it on arrays; the CPU and CUDA back ends compile it into their kernels.
"""

import functools
import inspect
from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Any, TypeAlias

Array: TypeAlias = Any  # a NumPy array, a tensor, or a value inside a kernel
Namespace: TypeAlias = Any
Formula: TypeAlias = Callable[..., Array]

FUNCTIONS = ("where", "abs", "exp", "log", "log1p", "sqrt", "cos")


@functools.cache
def inputs(formula: Formula) -> tuple[str, ...]:
    """The quantities that a formula asks for, after `xp`."""
    return tuple(inspect.signature(formula).parameters)[1:]


def apply(formula: Formula, xp: Namespace, quantities: Mapping[str, Array]) -> Array:
    """Call a formula with those of the quantities that it asks for."""
    return formula(xp, *(quantities[name] for name in inputs(formula)))


class _StandIn:
    """Allows what a value inside a kernel allows, and no more."""

    __array_ufunc__ = None

    def _operate(self, *others: Any) -> Any:
        if any(isinstance(each, SimpleNamespace) for each in others):
            raise TypeError("it takes its first parameter for a number")
        return self

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = __pow__ = _operate
    __lt__ = __le__ = __gt__ = __ge__ = __eq__ = __ne__ = _operate
    __neg__ = __abs__ = __and__ = __or__ = __invert__ = _operate

    def __bool__(self) -> bool:
        raise TypeError("it branches on a value")


def rehearse(formula: Formula) -> None:
    """Raises whatever the formula would raise in a kernel."""
    value = _StandIn()
    xp = SimpleNamespace(**dict.fromkeys(FUNCTIONS, value._operate))
    if not isinstance(formula(xp, *[value] * len(inputs(formula))), _StandIn | int | float):
        raise TypeError("it returns no number")
