"""Vector registers as Python values.

Plain loops leave vectorising to LLVM's guesswork, which reaches half of the machine's speed. Here a kernel
is a Python function that runs once, at compile time, on `Value`s: each operation on them emits one LLVM
instruction of explicit width, for whatever CPU this is. So a Python `for` or `if` is unrolled or decided while
compiling, and `loop` and `when` are their run-time forms.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
from llvmlite import ir

BOOL = ir.IntType(1)
INT32 = ir.IntType(32)
INT64 = ir.IntType(64)
FLOAT32 = ir.FloatType()
FLOAT64 = ir.DoubleType()
FLOATS = (FLOAT32, FLOAT64)
ADDRESS = ir.PointerType(ir.IntType(8))
KERNEL_TYPE = ir.FunctionType(ir.VoidType(), [INT64] * 6)
KINDS = {"int32": INT32, "int64": INT64, "float32": FLOAT32, "float64": FLOAT64}
BITS = {BOOL: 1, INT32: 32, INT64: 64, FLOAT32: 32, FLOAT64: 64}
LINE_BYTES = 64  # of the processor's caches
_WIDENING = [BOOL, INT32, INT64, FLOAT32, FLOAT64]

builder: ContextVar[ir.IRBuilder] = ContextVar("builder")
real_kind: ContextVar[ir.Type] = ContextVar("real_kind", default=FLOAT64)  # for floats that meet no other


def as_argument(value: Any) -> int:
    """An array's address, or a number as it is. Every address that a kernel gets comes from here."""
    return value.ctypes.data if isinstance(value, np.ndarray) else value


def _shaped(kind: ir.Type, lanes: int) -> ir.Type:
    return ir.VectorType(kind, lanes) if lanes else kind


def _conversion(source: ir.Type, target: ir.Type) -> str:
    """The name of LLVM's instruction."""
    widens = BITS[target] > BITS[source]
    if target in FLOATS:
        if source in FLOATS:
            return "fpext" if widens else "fptrunc"
        return "uitofp" if source == BOOL else "sitofp"
    if source in FLOATS:
        return "fptosi"
    if source == BOOL:
        return "zext"
    return "sext" if widens else "trunc"


def _arithmetic(on_integers: str, on_floats: str = "", flipped: bool = False) -> Callable[..., "Value"]:
    def operate(self: "Value", other: Any) -> "Value":
        a, b = unify(other, self) if flipped else unify(self, other)
        instruction = getattr(builder.get(), on_floats if a.is_float else on_integers)
        return Value(instruction(a.ir, b.ir))

    return operate


def _comparison(symbol: str) -> Callable[..., Any]:
    def compare(self: "Value", other: Any) -> "Value":
        a, b = unify(self, other)
        emit = builder.get()
        on_floats = emit.fcmp_unordered if symbol == "!=" else emit.fcmp_ordered  # as IEEE treats NaN
        instruction = on_floats if a.is_float else emit.icmp_signed
        return Value(instruction(symbol, a.ir, b.ir))

    return compare


class Value:
    """A number, or a vector of them. A number meeting a vector stands in every lane."""

    __array_ufunc__ = None  # makes NumPy's scalars defer to our operators

    def __init__(self, value: ir.Value):
        self.ir = value
        self.lanes: int = value.type.count if isinstance(value.type, ir.VectorType) else 0
        self.kind: ir.Type = value.type.element if self.lanes else value.type
        self.is_float = self.kind in FLOATS

    __add__ = __radd__ = _arithmetic("add", "fadd")
    __mul__ = __rmul__ = _arithmetic("mul", "fmul")
    __sub__ = _arithmetic("sub", "fsub")
    __rsub__ = _arithmetic("sub", "fsub", flipped=True)
    __truediv__ = _arithmetic("sdiv", "fdiv")
    __rtruediv__ = _arithmetic("sdiv", "fdiv", flipped=True)
    __floordiv__ = _arithmetic("udiv")  # of numbers that are not negative, as is the next
    __mod__ = _arithmetic("urem")
    __and__ = _arithmetic("and_")
    __or__ = _arithmetic("or_")
    __xor__ = _arithmetic("xor")
    __lshift__ = _arithmetic("shl")
    __rshift__ = _arithmetic("ashr")
    __lt__ = _comparison("<")
    __le__ = _comparison("<=")
    __gt__ = _comparison(">")
    __ge__ = _comparison(">=")
    __eq__ = _comparison("==")
    __ne__ = _comparison("!=")

    def __neg__(self) -> "Value":
        return Value(builder.get().fneg(self.ir)) if self.is_float else 0 - self

    def __invert__(self) -> "Value":
        return self ^ True

    def __abs__(self) -> "Value":
        return call("fabs", self)

    def __bool__(self) -> bool:
        raise TypeError("a kernel's value is not known while compiling, so choose with xp.where")

    def __getitem__(self, lane: Any) -> "Value":
        return Value(builder.get().extract_element(self.ir, value_of(lane, INT32).ir))

    def to(self, kind: ir.Type) -> "Value":
        """The same numbers, as another kind."""
        if kind == self.kind:
            return self
        instruction = getattr(builder.get(), _conversion(self.kind, kind))
        return Value(instruction(self.ir, _shaped(kind, self.lanes)))

    def view(self, kind: ir.Type) -> "Value":
        """The same bits, as another kind of the same size."""
        return Value(builder.get().bitcast(self.ir, _shaped(kind, self.lanes)))

    def spread(self, lanes: int) -> "Value":
        """This number in every lane."""
        if self.lanes or not lanes:
            return self
        alone = builder.get().insert_element(ir.VectorType(self.kind, 1)(ir.Undefined), self.ir, INT32(0))
        return Value(alone).shuffle([0] * lanes)

    def shuffle(self, lanes: Sequence[int], other: "Value | None" = None) -> "Value":
        """The chosen lanes of this vector followed by `other`."""
        mask = ir.VectorType(INT32, len(lanes))(list(lanes))
        return Value(builder.get().shuffle_vector(self.ir, (self if other is None else other).ir, mask))

    def bits(self) -> "Value":
        """An int64 with a bit for each lane of a vector of truths."""
        return Value(builder.get().zext(builder.get().bitcast(self.ir, ir.IntType(self.lanes)), INT64))

    def any(self) -> "Value":
        return self.bits() != 0

    def lowest_bit(self) -> "Value":
        return Value(builder.get().cttz(self.ir, BOOL(0)))


def value_of(number: Any, kind: ir.Type) -> Value:
    """A Value as it is, or a Python number or list of them as a constant of this kind."""
    if isinstance(number, Value):
        return number
    as_number = float if kind in FLOATS else int
    if isinstance(number, list):
        return Value(ir.VectorType(kind, len(number))([as_number(entry) for entry in number]))
    return Value(kind(as_number(number)))


def unify(*operands: Any) -> list[Value]:
    """The operands, all of one kind and shape. Python's numbers never widen a float32."""
    values = [operand for operand in operands if isinstance(operand, Value)]
    kind = max((value.kind for value in values), key=_WIDENING.index, default=INT64)
    if kind not in FLOATS and any(isinstance(operand, float) for operand in operands):
        kind = real_kind.get()
    lanes = max((value.lanes for value in values), default=0)
    return [value_of(operand, kind).to(kind).spread(lanes) for operand in operands]


def where(condition: Value, if_true: Any, if_false: Any) -> Value:
    a, b = unify(if_true, if_false)
    lanes = max(condition.lanes, a.lanes)
    return Value(builder.get().select(condition.ir, a.spread(lanes).ir, b.spread(lanes).ir))


def call(name: str, *operands: Any) -> Value:
    """One of LLVM's elementwise functions."""
    values = unify(*operands)
    first = values[0]
    shape = f"v{first.lanes}" if first.lanes else ""
    letter = "f" if first.is_float else "i"
    full_name = f"llvm.{name}.{shape}{letter}{BITS[first.kind]}"
    signature = ir.FunctionType(first.ir.type, [first.ir.type] * len(values))
    module = builder.get().module
    function = module.globals.get(full_name) or ir.Function(module, signature, full_name)
    return Value(builder.get().call(function, [value.ir for value in values]))


def minimum(a: Any, b: Any) -> Value:
    """The lesser of two whole numbers."""
    return call("smin", a, b)


def maximum(a: Any, b: Any) -> Value:
    """The greater of two whole numbers."""
    return call("smax", a, b)


def call_kernel(address: Value, *arguments: Any) -> None:
    kernel = builder.get().inttoptr(address.ir, KERNEL_TYPE.as_pointer())
    builder.get().call(kernel, [value_of(argument, INT64).ir for argument in arguments])


def _on_stack(kind: ir.Type, count: int = 1) -> ir.Value:
    """Room in the function's entry block, where LLVM can turn it into registers."""
    with builder.get().goto_entry_block():
        return builder.get().alloca(kind, count)


def fma(a: Any, b: Any, c: Any) -> Value:
    """a * b + c, with one rounding if this CPU can. Nothing else is ever fused or reordered."""
    return call("fmuladd", a, b, c)


class Memory:
    """An array of one kind of number, indexed from some address."""

    def __init__(self, address: Any, kind: ir.Type):
        if isinstance(address, Value):
            address = builder.get().inttoptr(address.ir, ADDRESS)
        self.kind = kind
        self.pointer = builder.get().bitcast(address, kind.as_pointer())

    @classmethod
    def on_stack(cls, kind: ir.Type, count: int) -> "Memory":
        return cls(_on_stack(kind, count), kind)

    def __add__(self, offset: Any) -> "Memory":
        entries = value_of(offset, INT64).to(INT64)
        return self._derived(builder.get().gep(self.pointer, [entries.ir]), self.kind)

    def view(self, kind: ir.Type) -> "Memory":
        """The same bytes, as numbers of another kind."""
        return self._derived(self.pointer, kind)

    def _derived(self, pointer: ir.Value, kind: ir.Type) -> "Memory":
        """Another place in the same array."""
        return Memory(pointer, kind)

    def __getitem__(self, index: Any) -> Value:
        return self.vector(index, 0)

    def vector(self, index: Any, lanes: int) -> Value:
        return Value(builder.get().load(self._at(index, lanes), align=BITS[self.kind] // 8))

    def __setitem__(self, index: Any, number: Any) -> None:
        """A vector fills the places from `index` on."""
        value = value_of(number, self.kind).to(self.kind)
        builder.get().store(value.ir, self._at(index, value.lanes), align=BITS[self.kind] // 8)

    def copy_from(self, other: "Memory", size: int) -> None:
        emit = builder.get()
        move = emit.module.declare_intrinsic("llvm.memmove", [ADDRESS, ADDRESS, INT64])
        target = emit.bitcast(self.pointer, ADDRESS)
        source = emit.bitcast(other.pointer, ADDRESS)
        emit.call(move, [target, source, value_of(size, INT64).ir, BOOL(0)])

    def prefetch(self, index: Any) -> None:
        """Begin to bring an entry into the nearest cache. It need not exist."""
        emit = builder.get()
        signature = ir.FunctionType(ir.VoidType(), [ADDRESS, INT32, INT32, INT32])
        fetch = emit.module.declare_intrinsic("llvm.prefetch", [ADDRESS], signature)
        address = emit.bitcast((self + index).pointer, ADDRESS)
        emit.call(fetch, [address, INT32(0), INT32(3), INT32(1)])  # for reading, into all caches, of data

    @property
    def address(self) -> Value:
        return Value(builder.get().ptrtoint(self.pointer, INT64))

    def _at(self, index: Any, lanes: int) -> ir.Value:
        return builder.get().bitcast((self + index).pointer, _shaped(self.kind, lanes).as_pointer())


class Variable:
    """A value that changes in a `loop` or `when`. LLVM keeps it in a register."""

    def __init__(self, initial: Value):
        self._slot = _on_stack(initial.ir.type)
        self._kind = initial.kind
        self._lanes = initial.lanes
        self.value = initial

    @property
    def value(self) -> Value:
        return Value(builder.get().load(self._slot))

    @value.setter
    def value(self, new: Any) -> None:
        converted = value_of(new, self._kind).to(self._kind).spread(self._lanes)
        builder.get().store(converted.ir, self._slot)


@contextmanager
def loop(start: Any, stop: Any, step: Any = 1, rolled: bool = False) -> Iterator[Value]:
    """Run some code for each index. A `rolled` loop is left as it is, where unrolling takes long and gains nothing."""
    emit = builder.get()
    index = Variable(value_of(start, INT64))
    with repeat_while(lambda: index.value < stop):
        now = index.value
        yield now
        index.value = Value(emit.add(now.ir, value_of(step, INT64).ir, flags=["nsw"]))
        last_block = emit.block
    if rolled:
        _forbid_unrolling(last_block)


def _forbid_unrolling(last_block: ir.Block) -> None:
    module = builder.get().module
    hints = [module.add_metadata([hint]) for hint in ("llvm.loop.unroll.disable", "llvm.loop.disable_nonforced")]
    identity = module.add_metadata([str(len(module.metadata))])
    identity.operands = (identity, *hints)  # LLVM knows a loop's hints by their referring to themselves
    last_block.terminator.set_metadata("llvm.loop", identity)


@contextmanager
def repeat_while(condition: Callable[[], Value]) -> Iterator[None]:
    emit = builder.get()
    test = emit.append_basic_block()
    body = emit.append_basic_block()
    end = emit.append_basic_block()
    emit.branch(test)
    emit.position_at_end(test)
    emit.cbranch(condition().ir, body, end)
    emit.position_at_end(body)
    yield
    emit.branch(test)
    emit.position_at_end(end)


def first_where(test: Callable[[Value], Value], start: Value, stop: Value, at_once: int) -> Value:
    """The first index that passes, or one from `stop` on. Up to `at_once` indices past `stop` may be tested."""
    emit = builder.get()
    index = Variable(start)
    found = emit.append_basic_block()
    with repeat_while(lambda: index.value < stop):
        for _ in range(at_once):
            failed = emit.append_basic_block()
            emit.cbranch(test(index.value).ir, found, failed).set_weights([1, 9])
            emit.position_at_end(failed)
            index.value += 1
    emit.branch(found)
    emit.position_at_end(found)
    return index.value


def either(condition: Value, if_true: Callable[[], list[Value]], if_false: Callable[[], list[Value]]) -> list[Value]:
    """The values of one function or the other, where only the chosen one is run."""
    with builder.get().if_else(condition.ir) as (then, otherwise):
        with then:
            results = [Variable(value) for value in if_true()]
        with otherwise:
            for result, value in zip(results, if_false(), strict=True):
                result.value = value
    return [result.value for result in results]


@contextmanager
def when(condition: Value) -> Iterator[None]:
    with builder.get().if_then(condition.ir):
        yield


def fence() -> None:
    """Stops LLVM from keeping what was loaded before for use after, which overflows the registers."""
    builder.get().asm(ir.FunctionType(ir.VoidType(), []), "", "~{memory}", [], side_effect=True)


def leave() -> None:
    """Return from the kernel."""
    builder.get().ret_void()


def vector_of(numbers: Sequence[Value]) -> Value:
    vector = ir.VectorType(numbers[0].kind, len(numbers))(ir.Undefined)
    for lane, number in enumerate(numbers):
        vector = builder.get().insert_element(vector, number.ir, INT32(lane))
    return Value(vector)
