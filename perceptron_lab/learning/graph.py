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

from perceptron_lab.formulas import Array, Formula, Namespace, apply, inputs

OPERATORS = ("add", "sub", "mul", "truediv", "neg", "lt", "le", "eq", "ne", "and_", "or_", "xor", "rshift")
FUNCTIONS = ("where", "abs", "exp", "log", "log1p", "sqrt", "cos")  # those that a formula's `xp` has
COMPARISONS = ("lt", "le", "eq", "ne")
BITWISE = ("and_", "or_", "xor")  # on anything but whole numbers, they combine truths
SMALL_POWER = 64  # a constant whole exponent up to this is done by multiplying

# A back end is a function of an operation's name and its operands. Beside the `OPERATORS` and the `FUNCTIONS` but
# log1p, it must know `floor`, `constant` (of a Python number) and `number` (of a truth).
type Lowering = Callable[..., Array]


def _binary(op: str) -> Callable[..., Any]:
    return lambda left, right: node(op, left, right)


def _flipped(op: str) -> Callable[..., Any]:
    return lambda right, left: node(op, left, right)


class Node:
    """An input, a constant, or the result of an operation on other nodes."""

    __array_ufunc__ = None  # a NumPy number on the left of an operator leaves the work to this class

    def __init__(
        self, op: str, operands: tuple["Node", ...] = (), value: Any = None, is_truth: bool = False, whole: bool = False
    ):
        """An `input` or a `constant` has a `value`. With `whole`, Python's integers stay integers beside it."""
        self.op = op
        self.operands = operands
        self.value = value
        self.is_truth = is_truth
        self.whole = whole
        description = f"{op}{value!r}{[operand.key for operand in operands]}"
        self.key: str = hashlib.sha1(description.encode(), usedforsecurity=False).hexdigest()
        self.inputs: frozenset[str] = frozenset([value] if op == "input" else [])
        for operand in operands:
            self.inputs |= operand.inputs

    __add__ = _binary("add")
    __radd__ = _flipped("add")
    __sub__ = _binary("sub")
    __rsub__ = _flipped("sub")
    __mul__ = _binary("mul")
    __rmul__ = _flipped("mul")
    __truediv__ = _binary("truediv")
    __rtruediv__ = _flipped("truediv")
    __lt__ = _binary("lt")
    __le__ = _binary("le")
    __gt__ = _flipped("lt")
    __ge__ = _flipped("le")
    __eq__ = _binary("eq")
    __ne__ = _binary("ne")
    __xor__ = _binary("xor")
    __rshift__ = _binary("rshift")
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

    def is_input(self, name: str) -> bool:
        return self.op == "input" and self.value == name

    def is_constant(self, value: float) -> bool:
        return self.op == "constant" and self.value == value


def input_node(name: str) -> Node:
    return Node("input", value=name)


def as_node(value: Any, whole: bool = False) -> Node:
    """A node as it is, or a Python number as a constant."""
    if isinstance(value, Node):
        return value
    if isinstance(value, bool | np.bool_):
        return Node("constant", value=bool(value), is_truth=True)
    if not isinstance(value, numbers.Real):
        raise TypeError(f"it takes {type(value).__name__} for a number")
    if whole and isinstance(value, numbers.Integral):
        return Node("constant", value=int(value))
    return Node("constant", value=float(value))


def as_number(value: Any) -> Node:
    """A number as it is, or a truth as 0 or 1."""
    given = as_node(value)
    if not given.is_truth:
        return given
    if given.op == "constant":
        return as_node(float(given.value))
    return Node("number", (given,))


def as_truth(value: Any) -> Node:
    """A truth as it is, or whether a number is not 0."""
    given = as_node(value)
    return given if given.is_truth else given != 0


def node(op: str, *values: Any) -> Node:
    """The result of an operation. This is also a `Lowering`, which traces a graph again."""
    if op == "constant":
        return as_node(values[0], whole=True)
    if op == "number":
        return as_number(values[0])
    whole = any(isinstance(value, Node) and value.whole for value in values)
    operands = [as_node(value, whole) for value in values]
    is_logic = op in BITWISE and (not whole or all(operand.is_truth for operand in operands))
    if is_logic:
        operands = [as_truth(operand) for operand in operands]
    elif op == "where":
        condition, if_true, if_false = operands
        operands = [as_truth(condition), as_number(if_true), as_number(if_false)]
    else:
        operands = [as_number(operand) for operand in operands]

    if op == "where" and operands[0].op == "constant":
        return operands[1] if operands[0].value else operands[2]
    if all(operand.op == "constant" for operand in operands):
        return _folded(op, operands)
    return Node(op, tuple(operands), is_truth=is_logic or op in COMPARISONS, whole=whole)


def _folded(op: str, constants: list[Node]) -> Node:
    """The constant that an operation on constants gives. NumPy's numbers overflow where Python's would raise."""
    values = [np.asarray(constant.value)[()] for constant in constants]
    with np.errstate(all="ignore"):
        return as_node(on_arrays(np)(op, *values), whole=True)


def _power(base: Node, exponent: Node) -> Node:
    if exponent.op == "constant" and exponent.value.is_integer() and abs(exponent.value) <= SMALL_POWER:
        return _whole_power(base, int(exponent.value))
    size = node("exp", exponent * node("log", abs(base)))
    half = exponent * 0.5
    is_whole = node("floor", exponent) == exponent
    is_even = node("floor", half) == half
    signed_size = node("where", is_even, size, -size)
    of_a_negative_base = node("where", is_whole, signed_size, math.nan)
    power = node("where", base < 0, of_a_negative_base, size)
    return node("where", exponent == 0, 1.0, power)


def _whole_power(base: Node, exponent: int) -> Node:
    if exponent == 0:
        return as_node(1.0)
    product = functools.reduce(operator.mul, [base] * abs(exponent))
    return product if exponent > 0 else 1.0 / product


class Tracer:
    """The `xp` that a formula sees. A sum over weights is left to the back end: its terms are further outputs."""

    def __init__(self) -> None:
        self.terms: dict[str, Node] = {}

    def __getattr__(self, name: str) -> Callable[..., Node]:
        if name not in FUNCTIONS:
            raise AttributeError(f"xp has no {name}")
        return functools.partial(node, name)

    def log1p(self, x: Any) -> Node:
        """The second term restores what 1 + x rounds away."""
        rounded = 1.0 + as_number(x)
        lost = x - (rounded - 1.0)
        return self.log(rounded) + self.where(self.abs(x) < 1.0, lost / rounded, 0.0)

    def total(self, term: Any) -> Node:
        """For an optimizer: the sum of a term over a model's weights. The input and the output have one name."""
        name = f"total{len(self.terms)}"
        self.terms[name] = as_number(term)
        return input_node(name)


@dataclass(frozen=True, eq=False)
class Graph:
    """A traced formula. Two are equal if they compute the same, whatever functions they came from."""

    outputs: Mapping[str, Node]

    @classmethod
    def of(cls, value: Any) -> "Graph":
        """The graph whose one output is this node or number."""
        return cls({"value": as_node(value)})

    @functools.cached_property
    def _key(self) -> str:
        return str({name: output.key for name, output in self.outputs.items()})

    def __repr__(self) -> str:
        return self._key

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Graph) and self._key == other._key

    @property
    def value(self) -> Node:
        """The output of a formula that gives just one."""
        return self.outputs["value"]

    @functools.cached_property
    def inputs(self) -> frozenset[str]:
        return frozenset().union(*(output.inputs for output in self.outputs.values()))

    @property
    def sums(self) -> list[str]:
        """The names of its sums over weights; see `Tracer.total`. Each may need those before it."""
        return [name for name in self.outputs if name.startswith("total")]

    def nodes(self) -> list[Node]:
        """Every node, once."""
        by_key: dict[str, Node] = {}
        waiting = list(self.outputs.values())
        while waiting:
            visited = waiting.pop()
            if visited.key not in by_key:
                by_key[visited.key] = visited
                waiting += visited.operands
        return list(by_key.values())

    def __call__(self, lowering: Lowering, inputs: Mapping[str, Array], output: str = "value") -> Array:
        """The value of one output."""
        return lower([self.outputs[output]], lowering, inputs)[0]

    def evaluate(self, lowering: Lowering, inputs: Mapping[str, Array]) -> dict[str, Array]:
        """The value of every output, by name."""
        return dict(zip(self.outputs, lower(self.outputs.values(), lowering, inputs), strict=True))

    def given(self, known: Mapping[str, Any] | None = None, /, **inputs: Any) -> "Graph":
        """The graph with some inputs replaced, or some nodes, by their keys; and folded again."""
        unchanged = {part.value: part for part in self.nodes() if part.op == "input"}
        values = lower(self.outputs.values(), node, unchanged | inputs, dict(known or {}))
        return Graph({name: as_node(value) for name, value in zip(self.outputs, values, strict=True)})

    def without(self, names: Collection[str]) -> list[Node]:
        """The nodes that need none of these inputs, and so can be worked out once for all their values."""
        return [part for part in self.nodes() if part.op != "constant" and part.inputs.isdisjoint(names)]


def trace(
    formula: Callable[..., Any], names: Iterable[str], truths: Collection[str] = (), whole: bool = False
) -> Graph:
    """The graph of `formula(xp, inputs)`, which gives a value or a dict of them. `whole` is for counts and bits."""
    xp = Tracer()
    nodes = {name: Node("input", value=name, is_truth=name in truths, whole=whole) for name in names}
    result = formula(xp, nodes)
    results = result if isinstance(result, dict) else {"value": result}
    outputs = {name: as_node(value, whole) if whole else as_number(value) for name, value in results.items()}
    return Graph(xp.terms | outputs)


@functools.lru_cache(maxsize=256)
def graph_of(formula: Formula, whole: bool = False) -> Graph:
    """The graph of a formula whose every parameter is an input. `is_bias` is a truth."""
    return trace(functools.partial(apply, formula), inputs(formula), truths=["is_bias"], whole=whole)


def lower(
    nodes: Iterable[Node],
    lowering: Lowering,
    inputs: Mapping[str, Array],
    known: dict[str, Array] | None = None,
    fuses: bool = False,
) -> list[Array]:
    """The nodes' values. `known` holds, and gains, those of nodes by key. With `fuses`, a * b + c is an `fma`."""
    known = {} if known is None else known

    def value_of(wanted: Node) -> Array:
        if wanted.key not in known:
            known[wanted.key] = work_out(wanted)
        return known[wanted.key]

    def work_out(wanted: Node) -> Array:
        if wanted.op == "input":
            return inputs[wanted.value]
        if wanted.op == "constant":
            return lowering("constant", wanted.value)
        if fuses and wanted.op == "add":
            left, right = wanted.operands
            for product, addend in ((right, left), (left, right)):
                if product.op == "mul" and product.key not in known:
                    return lowering("fma", *map(value_of, product.operands), value_of(addend))
        return lowering(wanted.op, *map(value_of, wanted.operands))

    return [value_of(wanted) for wanted in nodes]


def on_arrays(xp: Namespace, **special: Callable[..., Array]) -> Lowering:
    """The lowering for values that have Python's operators, and a namespace of functions."""
    table = {op: getattr(operator, op) for op in OPERATORS}
    table["constant"] = lambda value: value
    table["number"] = lambda truth: truth * 1.0
    table |= special

    def lowering(op: str, *operands: Array) -> Array:
        function = table[op] if op in table else getattr(xp, op)
        return function(*operands)

    return lowering
