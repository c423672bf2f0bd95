"""A formula is a branch-free function of `xp`, a namespace of functions, and of the quantities that it names."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

Array: TypeAlias = Any  # a NumPy array, a tensor, or a node of a graph
Namespace: TypeAlias = Any
Formula: TypeAlias = Callable[..., Array]


@functools.lru_cache(maxsize=256)
def inputs(formula: Formula) -> tuple[str, ...]:
    """The quantities that a formula asks for, after `xp`."""
    return tuple(inspect.signature(formula).parameters)[1:]


def apply(formula: Formula, xp: Namespace, quantities: Mapping[str, Array]) -> Array:
    """Call a formula with those of the quantities that it asks for."""
    return formula(xp, *(quantities[name] for name in inputs(formula)))
