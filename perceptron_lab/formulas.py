"""A formula is a branch-free function of `xp`, a namespace of functions, and of the quantities that it names."""

import functools
import inspect
import sys
from collections.abc import Callable, Mapping
from typing import Any

if sys.version_info >= (3, 14):  # the GPU check loads this file under Python 3.12
    import annotationlib

type Array = Any  # a NumPy array, a tensor, or a node of a graph
type Namespace = Any
type Formula = Callable[..., Array]


def parameters(formula: Formula) -> list[inspect.Parameter]:
    """A formula's parameters after `xp`. Their annotations may name types that are never imported."""
    unevaluated: dict[str, Any] = {}
    if sys.version_info >= (3, 14):
        unevaluated["annotation_format"] = annotationlib.Format.FORWARDREF
    return list(inspect.signature(formula, **unevaluated).parameters.values())[1:]


@functools.lru_cache(maxsize=256)
def inputs(formula: Formula) -> tuple[str, ...]:
    """The quantities that a formula asks for, after `xp`."""
    return tuple(each.name for each in parameters(formula))


def apply(formula: Formula, xp: Namespace, quantities: Mapping[str, Array]) -> Array:
    """Call a formula with those of the quantities that it asks for."""
    return formula(xp, *(quantities[name] for name in inputs(formula)))
