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

BOOL, INT32, INT64 = ir.IntType(1), ir.IntType(32), ir.IntType(64)
FLOAT32, FLOAT64 = ir.FloatType(), ir.DoubleType()
ADDRESS = ir.PointerType(ir.IntType(8))
KERNEL_TYPE = ir.FunctionType(ir.VoidType(), [INT64] * 6)
KINDS = {"int32": INT32, "int64": INT64, "float32": FLOAT32, "float64": FLOAT64}
BITS = {BOOL: 1, INT32: 32, INT64: 64, FLOAT32: 32, FLOAT64: 64}
_WIDENING = [BOOL, INT32, INT64, FLOAT32, FLOAT64]

builder: ContextVar[ir.IRBuilder] = ContextVar("builder")


def as_argument(value: Any) -> int:
    """An array's address, or a number as it is. Every address that a kernel gets comes from here."""
    return value.ctypes.data if isinstance(value, np.ndarray) else value


def _shaped(kind: ir.Type, lanes: int) -> ir.Type:
    return ir.VectorType(kind, lanes) if lanes else kind


def _arithmetic(on_integers: str, on_floats: str = "", flipped: bool = False) -> Callable[..., "Value"]:
    def operate(self: "Value", other: Any) -> "Value":
        a, b = unify(other, self) if flipped else unify(self, other)
        return Value(getattr(builder.get(), on_floats if a.is_float else on_integers)(a.ir, b.ir))

    return operate


def _comparison(symbol: str) -> Callable[..., Any]:
    def compare(self: "Value", other: Any) -> "Value":
        (a, b), emit = unify(self, other), builder.get()
        on_floats = emit.fcmp_unordered if symbol == "!=" else emit.fcmp_ordered  # as IEEE treats NaN
        return Value((on_floats if a.is_float else emit.icmp_signed)(symbol, a.ir, b.ir))

    return compare


class Value:
    """A number, or a vector of them. A number meeting a vector stands in every lane."""

    __array_ufunc__ = None  # makes NumPy's scalars defer to our operators

    def __init__(self, value: ir.Value):
        self.ir = value
        self.lanes: int = value.type.count if isinstance(value.type, ir.VectorType) else 0
        self.kind: ir.Type = value.type.element if self.lanes else value.type
        self.is_float = self.kind in (FLOAT32, FLOAT64)

    __add__ = __radd__ = _arithmetic("add", "fadd")
    __mul__ = __rmul__ = _arithmetic("mul", "fmul")
    __sub__, __rsub__ = _arithmetic("sub", "fsub"), _arithmetic("sub", "fsub", flipped=True)
    __truediv__, __rtruediv__ = _arithmetic("sdiv", "fdiv"), _arithmetic("sdiv", "fdiv", flipped=True)
    __floordiv__, __mod__ = _arithmetic("udiv"), _arithmetic("urem")  # of numbers that are not negative
    __and__, __or__, __xor__ = _arithmetic("and_"), _arithmetic("or_"), _arithmetic("xor")
    __lshift__, __rshift__ = _arithmetic("shl"), _arithmetic("ashr")
    __lt__, __le__, __gt__, __ge__ = _comparison("<"), _comparison("<="), _comparison(">"), _comparison(">=")
    __eq__, __ne__ = _comparison("=="), _comparison("!=")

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
        if kind == self.kind:
            return self
        widens, to_float = BITS[kind] > BITS[self.kind], kind in (FLOAT32, FLOAT64)
        if self.is_float:
            cast = ("fpext" if widens else "fptrunc") if to_float else "fptosi"
        elif self.kind == BOOL:
            cast = "uitofp" if to_float else "zext"
        else:
            cast = "sitofp" if to_float else "sext" if widens else "trunc"
        return Value(getattr(builder.get(), cast)(self.ir, _shaped(kind, self.lanes)))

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
        """Of a vector of truths: an int64 with a bit for each lane."""
        return Value(builder.get().zext(builder.get().bitcast(self.ir, ir.IntType(self.lanes)), INT64))

    def any(self) -> "Value":
        return self.bits() != 0

    def lowest_bit(self) -> "Value":
        return Value(builder.get().cttz(self.ir, BOOL(0)))


def value_of(number: Any, kind: ir.Type) -> Value:
    """A Value as it is, or a Python number or list of them as a constant of this kind."""
    if isinstance(number, Value):
        return number
    as_number = float if kind in (FLOAT32, FLOAT64) else int
    if isinstance(number, list):
        return Value(ir.VectorType(kind, len(number))([as_number(each) for each in number]))
    return Value(kind(as_number(number)))


def unify(*operands: Any) -> list[Value]:
    """All in one kind and shape. Python's numbers never widen a float32."""
    values = [each for each in operands if isinstance(each, Value)]
    kind = max((each.kind for each in values), key=_WIDENING.index, default=INT64)
    if kind not in (FLOAT32, FLOAT64) and any(isinstance(each, float) for each in operands):
        kind = real_kind.get()
    lanes = max((each.lanes for each in values), default=0)
    return [value_of(each, kind).to(kind).spread(lanes) for each in operands]


real_kind: ContextVar[ir.Type] = ContextVar("real_kind", default=FLOAT64)  # for floats that meet no other


def where(condition: Value, if_true: Any, if_false: Any) -> Value:
    a, b = unify(if_true, if_false)
    lanes = max(condition.lanes, a.lanes)
    return Value(builder.get().select(condition.ir, a.spread(lanes).ir, b.spread(lanes).ir))


def call(name: str, *operands: Any) -> Value:
    """One of LLVM's elementwise functions."""
    values = unify(*operands)
    first = values[0]
    suffix = f"{f'v{first.lanes}' if first.lanes else ''}{'f' if first.is_float else 'i'}{BITS[first.kind]}"
    signature = ir.FunctionType(first.ir.type, [first.ir.type] * len(values))
    module, name = builder.get().module, f"llvm.{name}.{suffix}"
    function = module.globals.get(name) or ir.Function(module, signature, name)
    return Value(builder.get().call(function, [each.ir for each in values]))


def call_kernel(address: Value, *arguments: Any) -> None:
    kernel = builder.get().inttoptr(address.ir, KERNEL_TYPE.as_pointer())
    builder.get().call(kernel, [value_of(each, INT64).ir for each in arguments])


def _on_stack(kind: ir.Type, count: int = 1) -> ir.Value:
    """In the entry block, where LLVM can turn it into registers."""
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
        self.kind, self.pointer = kind, builder.get().bitcast(address, kind.as_pointer())

    @classmethod
    def on_stack(cls, kind: ir.Type, count: int) -> "Memory":
        return cls(_on_stack(kind, count), kind)

    def __add__(self, offset: Any) -> "Memory":
        return self._derived(builder.get().gep(self.pointer, [value_of(offset, INT64).to(INT64).ir]), self.kind)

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
        emit.call(
            move, [*(emit.bitcast(each.pointer, ADDRESS) for each in (self, other)), value_of(size, INT64).ir, BOOL(0)]
        )

    def prefetch(self, index: Any) -> None:
        """Begin to bring an entry into the nearest cache. It need not exist."""
        emit, signature = builder.get(), ir.FunctionType(ir.VoidType(), [ADDRESS, INT32, INT32, INT32])
        fetch = emit.module.declare_intrinsic("llvm.prefetch", [ADDRESS], signature)
        emit.call(fetch, [emit.bitcast((self + index).pointer, ADDRESS), INT32(0), INT32(3), INT32(1)])

    @property
    def address(self) -> Value:
        return Value(builder.get().ptrtoint(self.pointer, INT64))

    def _at(self, index: Any, lanes: int) -> ir.Value:
        return builder.get().bitcast((self + index).pointer, _shaped(self.kind, lanes).as_pointer())


class Variable:
    """A value that changes in a `loop` or `when`. LLVM keeps it in a register."""

    def __init__(self, initial: Value):
        self._slot, self._like = _on_stack(initial.ir.type), initial
        self.value = initial

    @property
    def value(self) -> Value:
        return Value(builder.get().load(self._slot))

    @value.setter
    def value(self, new: Any) -> None:
        like = self._like
        builder.get().store(value_of(new, like.kind).to(like.kind).spread(like.lanes).ir, self._slot)


@contextmanager
def loop(start: Any, stop: Any, step: Any = 1, rolled: bool = False) -> Iterator[Value]:
    """A `rolled` loop is left as it is: LLVM would spend long on unrolling it, and gain nothing."""
    emit, index = builder.get(), Variable(value_of(start, INT64))
    with repeat_while(lambda: index.value < stop):
        yield (now := index.value)
        index.value, last_block = Value(emit.add(now.ir, value_of(step, INT64).ir, flags=["nsw"])), emit.block
    if rolled:
        hints = [
            emit.module.add_metadata([hint]) for hint in ("llvm.loop.unroll.disable", "llvm.loop.disable_nonforced")
        ]
        identity = emit.module.add_metadata([str(len(emit.module.metadata))])
        identity.operands = (identity, *hints)  # LLVM knows a loop's hints by their referring to themselves
        last_block.terminator.set_metadata("llvm.loop", identity)


@contextmanager
def repeat_while(condition: Callable[[], Value]) -> Iterator[None]:
    emit = builder.get()
    test, body, end = (emit.append_basic_block() for _ in range(3))
    emit.branch(test)
    emit.position_at_end(test)
    emit.cbranch(condition().ir, body, end)
    emit.position_at_end(body)
    yield
    emit.branch(test)
    emit.position_at_end(end)


def first_where(test: Callable[[Value], Value], start: Value, stop: Value, at_once: int) -> Value:
    """The first index that passes, or one from `stop` on. Up to `at_once` indices past `stop` may be tested."""
    emit, index = builder.get(), Variable(start)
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
            results = [Variable(each) for each in if_true()]
        with otherwise:
            for result, value in zip(results, if_false(), strict=True):
                result.value = value
    return [each.value for each in results]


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
