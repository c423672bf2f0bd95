"""The one tracer. A formula is called on `Node`s, which note what is done to them; each back end lowers that graph.

Constants are folded here. Powers, `log1p` and arithmetic on comparisons are defined here, in the few operations that a
back end must have, so that they mean the same everywhere.
"""

import functools
import hashlib
import math
import numbers
import operator
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from perceptron_lab.formulas import Array, Namespace

OPERATORS = ("add", "sub", "mul", "truediv", "neg", "lt", "le", "eq", "ne", "and_", "or_", "xor", "rshift")
FUNCTIONS = ("where", "abs", "exp", "log", "log1p", "sqrt", "cos")  # those that a formula's `xp` has
COMPARISONS = ("lt", "le", "eq", "ne")
SMALL_POWER = 64  # a constant whole exponent up to this is done by multiplying

# A back end is a function of an operation's name and its operands. Beside the `OPERATORS` and the `FUNCTIONS` but
# log1p, it must know `floor`, `constant` (of a Python number) and `number` (of a truth).
type Lowering = Callable[..., Array]


def _binary(op: str, flipped: bool = False) -> Callable[..., Any]:
    return lambda a, b: node(op, b, a) if flipped else node(op, a, b)


class Node:
    __array_ufunc__ = None  # a NumPy number on the left of an operator leaves the work to this class

    def __init__(
        self, op: str, operands: tuple["Node", ...] = (), value: Any = None, is_truth: bool = False, whole: bool = False
    ):
        """An `input` or a `constant` has a `value`. With `whole`, Python's integers stay integers beside it."""
        self.op, self.operands, self.value, self.is_truth, self.whole = op, operands, value, is_truth, whole
        self.key: str = hashlib.sha1(
            f"{op}{value!r}{[each.key for each in operands]}".encode(), usedforsecurity=False
        ).hexdigest()
        self.inputs: frozenset[str] = frozenset([value] if op == "input" else []).union(
            *(each.inputs for each in operands)
        )

    __add__, __radd__, __mul__, __rmul__ = _binary("add"), _binary("add", True), _binary("mul"), _binary("mul", True)
    __sub__, __rsub__ = _binary("sub"), _binary("sub", True)
    __truediv__, __rtruediv__ = _binary("truediv"), _binary("truediv", True)
    __lt__, __le__, __gt__, __ge__ = _binary("lt"), _binary("le"), _binary("lt", True), _binary("le", True)
    __eq__, __ne__, __xor__, __rshift__ = _binary("eq"), _binary("ne"), _binary("xor"), _binary("rshift")
    __and__ = __rand__ = _binary("and_")
    __or__ = __ror__ = _binary("or_")

    def __neg__(self) -> "Node":
        return node("neg", self)

    def __pos__(self) -> "Node":
        return self

    def __invert__(self) -> "Node":
        return node("xor", self, True)

    def __abs__(self) -> "Node":
        return node("abs", self)

    def __pow__(self, exponent: Any) -> "Node":
        return _power(as_number(self), as_number(exponent))

    def __rpow__(self, base: Any) -> "Node":
        return _power(as_number(base), as_number(self))

    def __bool__(self) -> bool:
        raise TypeError("it branches on a value")


def as_node(value: Any, whole: bool = False) -> Node:
    if isinstance(value, Node):
        return value
    if isinstance(value, bool | np.bool_):
        return Node("constant", value=bool(value), is_truth=True)
    if not isinstance(value, numbers.Real):
        raise TypeError(f"it takes {type(value).__name__} for a number")
    return Node("constant", value=int(value) if whole and isinstance(value, numbers.Integral) else float(value))


def as_number(value: Any) -> Node:
    own = as_node(value)
    return own if not own.is_truth else as_node(float(own.value)) if own.op == "constant" else Node("number", (own,))


def node(op: str, *values: Any) -> Node:
    """The result of an operation. It is also a `Lowering`, which traces a graph again."""
    if op in ("constant", "number"):
        return as_node(values[0], whole=True) if op == "constant" else as_number(values[0])
    whole = any(isinstance(each, Node) and each.whole for each in values)
    operands = [as_node(each, whole) for each in values]
    is_logic = op in ("and_", "or_", "xor") and (not whole or all(each.is_truth for each in operands))
    truths = len(operands) if is_logic else int(op == "where")
    operands = [each if each.is_truth else each != 0 for each in operands[:truths]] + [
        *map(as_number, operands[truths:])
    ]
    if op == "where" and operands[0].op == "constant":
        return operands[1 if operands[0].value else 2]
    if all(each.op == "constant" for each in operands):
        with np.errstate(all="ignore"):
            return as_node(on_arrays(np)(op, *(np.asarray(each.value)[()] for each in operands)), whole=True)
    return Node(op, tuple(operands), is_truth=is_logic or op in COMPARISONS, whole=whole)


def _power(base: Node, exponent: Node) -> Node:
    if exponent.op == "constant" and exponent.value.is_integer() and abs(count := int(exponent.value)) <= SMALL_POWER:
        product = functools.reduce(operator.mul, [base] * abs(count)) if count else as_node(1.0)
        return 1.0 / product if count < 0 else product
    size = node("exp", exponent * node("log", abs(base)))
    is_whole, is_even = (node("floor", each) == each for each in (exponent, exponent * 0.5))
    of_a_negative = node("where", is_whole, node("where", is_even, size, -size), math.nan)
    return node("where", exponent == 0, 1.0, node("where", base < 0, of_a_negative, size))


class Tracer:
    """The `xp` that a formula sees."""

    def __init__(self) -> None:
        self.sums: dict[str, Node] = {}

    def __getattr__(self, name: str) -> Callable[..., Node]:
        if name not in FUNCTIONS:
            raise AttributeError(f"xp has no {name}")
        return functools.partial(node, name)

    def log1p(self, x: Any) -> Node:
        """The second term restores what 1 + x rounds away."""
        near = 1.0 + as_number(x)
        return self.log(near) + self.where(self.abs(x) < 1.0, (x - (near - 1.0)) / near, 0.0)

    def total(self, term: Any) -> Node:
        """For an optimizer: the sum over a model's weights. Its terms are an output, and the sum an input."""
        self.sums[name := f"total{len(self.sums)}"] = as_number(term)
        return Node("input", value=name)


@dataclass(frozen=True, eq=False)
class Graph:
    """Two are equal if they compute the same, whatever functions they came from."""

    outputs: Mapping[str, Node]

    @functools.cached_property
    def _key(self) -> str:
        return str({name: each.key for name, each in self.outputs.items()})

    def __repr__(self) -> str:
        return self._key

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Graph) and self._key == other._key

    @functools.cached_property
    def inputs(self) -> frozenset[str]:
        return frozenset().union(*(each.inputs for each in self.outputs.values()))

    @property
    def sums(self) -> list[str]:
        """See `Tracer.total`. Each may need those before it."""
        return [name for name in self.outputs if name.startswith("total")]

    def nodes(self) -> list[Node]:
        found, waiting = {}, list(self.outputs.values())
        while waiting:
            if (each := waiting.pop()).key not in found:
                found[each.key] = each
                waiting += each.operands
        return list(found.values())

    def __call__(self, lowering: Lowering, inputs: Mapping[str, Array], output: str = "value") -> Array:
        return lower([self.outputs[output]], lowering, inputs)[0]

    def given(self, known: Mapping[str, Any] | None = None, **inputs: Any) -> "Graph":
        """With some inputs replaced, or some nodes, by their keys; and folded again."""
        unchanged = {each.value: each for each in self.nodes() if each.op == "input"}
        values = lower(self.outputs.values(), node, unchanged | inputs, dict(known or {}))
        return Graph(dict(zip(self.outputs, map(as_node, values), strict=True)))

    def without(self, names: Collection[str]) -> list[Node]:
        """The nodes that need none of these inputs, and so can be worked out once for all their values."""
        return [each for each in self.nodes() if each.op != "constant" and each.inputs.isdisjoint(names)]


def trace(
    formula: Callable[..., Any], names: Iterable[str], truths: Collection[str] = (), whole: bool = False
) -> Graph:
    """Of `formula(xp, inputs)`, which gives a value or a dict of them. `whole` is for formulas on counts and bits."""
    xp = Tracer()
    result = formula(xp, {name: Node("input", value=name, is_truth=name in truths, whole=whole) for name in names})
    outputs = result if isinstance(result, dict) else {"value": result}
    return Graph(xp.sums | {name: as_node(each, whole) if whole else as_number(each) for name, each in outputs.items()})


def lower(
    nodes: Iterable[Node],
    lowering: Lowering,
    inputs: Mapping[str, Array],
    known: dict[str, Array] | None = None,
    fuses: bool = False,
) -> list[Array]:
    """Their values. `known` holds, and gains, those of nodes by key. With `fuses`, a * b + c is an `fma`."""
    known = {} if known is None else known

    def value(own: Node) -> Array:
        if own.key not in known:
            products = [each for each in own.operands if each.op == "mul" and each.key not in known]
            if own.op == "input":
                known[own.key] = inputs[own.value]
            elif fuses and own.op == "add" and products:
                other = own.operands[own.operands[0] is products[-1]]
                known[own.key] = lowering("fma", *map(value, products[-1].operands), value(other))
            else:
                known[own.key] = lowering(own.op, *map(value, own.operands) if own.operands else [own.value])
        return known[own.key]

    return [value(each) for each in nodes]


def on_arrays(xp: Namespace, **special: Callable[..., Array]) -> Lowering:
    """For values that have Python's operators, and a namespace of functions."""
    plain = {"constant": lambda value: value, "number": lambda truth: truth * 1.0}
    table = {op: getattr(operator, op) for op in OPERATORS} | plain | special
    return lambda op, *operands: (table.get(op) or getattr(xp, op))(*operands)
