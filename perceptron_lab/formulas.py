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
    """Return a formula's parameters after `xp`."""
    unevaluated: dict[str, Any] = {}  # since annotations may name types that are never imported
    if sys.version_info >= (3, 14):
        unevaluated["annotation_format"] = annotationlib.Format.FORWARDREF
    signature = inspect.signature(formula, **unevaluated)
    return list(signature.parameters.values())[1:]


@functools.lru_cache(maxsize=256)
def inputs(formula: Formula) -> tuple[str, ...]:
    """Return the names of the quantities that a formula asks for."""
    return tuple(parameter.name for parameter in parameters(formula))


def defaults(formula: Formula) -> dict[str, Any]:
    """Return the default of each parameter that has one."""
    optional = [parameter for parameter in parameters(formula) if parameter.default is not parameter.empty]
    return {parameter.name: parameter.default for parameter in optional}


def apply(formula: Formula, xp: Namespace, quantities: Mapping[str, Array]) -> Array:
    """Call a formula with those of the quantities that it asks for."""
    return formula(xp, *(quantities[name] for name in inputs(formula)))
