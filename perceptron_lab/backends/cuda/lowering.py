"""Writes a graph out as a Triton function."""

import hashlib
import linecache
from collections.abc import Mapping, Sequence
from typing import Any

import triton
import triton.language as tl

from perceptron_lab.learning.graph import Graph, lower

SIGNS = {"add": "+", "sub": "-", "mul": "*", "truediv": "/", "lt": "<", "le": "<=", "eq": "==", "ne": "!="}
SIGNS |= {"and_": "&", "or_": "|", "xor": "^", "rshift": ">>"}
EXACT_IN_FLOAT32 = {"truediv": "div_rn", "sqrt": "sqrt_rn"}  # the plain ones are approximate


def in_triton(
    graph: Graph,
    parameters: Sequence[str],
    dtype: str = "float64",
    tuples: Mapping[str, Sequence[str]] | None = None,
    outputs: str | Sequence[str] = "value",
) -> Any:
    """`tuples` are further parameters, each with the inputs that it holds. Several `outputs` give a tuple."""
    lines: list[str] = []

    def write(op: str, *operands: Any) -> str:
        if op == "constant":
            kind = {float: dtype, int: "int64", bool: "int1"}[type(value := operands[0])]
            expression = f"tl.full((), {f'float({str(value)!r})' if kind == dtype else int(value)}, tl.{kind})"
        elif op in ("number", "neg"):
            expression = f"tl.cast({operands[0]}, tl.{dtype})" if op == "number" else f"-{operands[0]}"
        elif dtype == "float32" and op in EXACT_IN_FLOAT32:
            expression = f"tl.{EXACT_IN_FLOAT32[op]}({', '.join(operands)})"
        else:
            expression = f" {SIGNS[op]} ".join(operands) if op in SIGNS else f"tl.{op}({', '.join(operands)})"
        lines.append(f"v{len(lines)} = {expression}")
        return f"v{len(lines) - 1}"

    inputs = {name: name for name in parameters}
    inputs |= {name: f"{held_in}[{place}]" for held_in, own in (tuples or {}).items() for place, name in enumerate(own)}
    results = lower(
        [graph.outputs[name] for name in ([outputs] if isinstance(outputs, str) else outputs)], write, inputs
    )
    returned = results[0] if isinstance(outputs, str) else f"({', '.join(results)},)"
    definition = "\n    ".join([f"({', '.join([*parameters, *(tuples or ())])}):", *lines, f"return {returned}\n"])
    # Triton reads a function's source, and its caches know one that is passed to a kernel by its name alone.
    name = f"formula_{hashlib.sha256(definition.encode()).hexdigest()[:20]}"
    source, file = f"def {name}{definition}", f"<{name}>"
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    scope = {"tl": tl, "__name__": __name__}
    exec(compile(source, file, "exec"), scope)
    return triton.jit(scope[name])
