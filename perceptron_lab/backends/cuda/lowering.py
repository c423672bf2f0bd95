"""Writes a graph out as a Triton function."""

import hashlib
import linecache
from collections.abc import Mapping, Sequence
from typing import Any

import triton
import triton.language as tl

from perceptron_lab.learning.graph import Graph, lower

SIGNS = {
    **{"add": "+", "sub": "-", "mul": "*", "truediv": "/"},
    **{"lt": "<", "le": "<=", "eq": "==", "ne": "!="},
    **{"and_": "&", "or_": "|", "xor": "^", "rshift": ">>"},
}
EXACT_IN_FLOAT32 = {"truediv": "div_rn", "sqrt": "sqrt_rn"}  # the plain ones are approximate

type TritonFunction = Any


def in_triton(
    graph: Graph,
    parameters: Sequence[str],
    dtype: str = "float64",
    tuples: Mapping[str, Sequence[str]] | None = None,
    outputs: str | Sequence[str] = "value",
    fuses: bool = False,
) -> TritonFunction:
    """The graph as a function. `tuples` are further parameters, each with the inputs that it holds.

    Several `outputs` give a tuple. With `fuses`, a * b + c is rounded once.
    """
    tuples = tuples or {}
    inputs = {name: name for name in parameters}
    for parameter, names in tuples.items():
        inputs |= {name: f"{parameter}[{place}]" for place, name in enumerate(names)}

    lines = [f"({', '.join([*parameters, *tuples])}):"]

    def write(op: str, *operands: Any) -> str:
        variable = f"v{len(lines)}"
        lines.append(f"{variable} = {_expression(op, operands, dtype)}")
        return variable

    if isinstance(outputs, str):
        (returned,) = lower([graph.outputs[outputs]], write, inputs, fuses=fuses)
    else:
        variables = lower([graph.outputs[name] for name in outputs], write, inputs, fuses=fuses)
        returned = f"({', '.join(variables)},)"
    lines.append(f"return {returned}\n")
    return _defined("\n    ".join(lines))


def _expression(op: str, operands: Sequence[Any], dtype: str) -> str:
    if op == "constant":
        return _constant(operands[0], dtype)
    if op == "number":
        return f"tl.cast({operands[0]}, tl.{dtype})"
    if op == "neg":
        return f"-{operands[0]}"
    if dtype == "float32" and op in EXACT_IN_FLOAT32:
        return f"tl.{EXACT_IN_FLOAT32[op]}({', '.join(operands)})"
    if op in SIGNS:
        return f" {SIGNS[op]} ".join(operands)
    return f"tl.{op}({', '.join(operands)})"


def _constant(value: float, dtype: str) -> str:
    if isinstance(value, float):
        return f"tl.full((), float('{value}'), tl.{dtype})"  # as text, since inf and nan are no literals
    kind = "int1" if isinstance(value, bool) else "int64"
    return f"tl.full((), {int(value)}, tl.{kind})"


def _defined(definition: str) -> TritonFunction:
    """Triton reads a function's source, and its caches know one that is passed to a kernel by its name alone."""
    name = f"formula_{hashlib.sha256(definition.encode()).hexdigest()[:20]}"
    source = f"def {name}{definition}"
    file = f"<{name}>"
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    scope = {"tl": tl, "__name__": __name__}
    exec(compile(source, file, "exec"), scope)
    return triton.jit(scope[name])
