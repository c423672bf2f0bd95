"""Compiles the CPU kernels with a check on every load and store.

Each array that a kernel is given is listed in a table. A pointer looks its array up there when it is made, and keeps
those bounds through all arithmetic. An access outside them is counted, and goes to a spare buffer.
"""

import contextlib
import functools
import hashlib
import threading
import weakref
from pathlib import Path

import numpy as np
import pytest
from llvmlite import binding, ir

from perceptron_lab.backends.cpu.codegen import compiler, vectors
from perceptron_lab.backends.cpu.codegen.vectors import BITS, INT64, Memory, Value, value_of

ARRAYS = np.zeros((4096, 2), np.int64)  # the first address of each, and the one after its last
ROWS_IN_USE = np.zeros(1, np.int64)
STRAYS = np.zeros(1, np.int64)
SPARE = np.zeros(2**22, np.uint8)

# Both lookups give 0 for an address in no array. Of arrays that overlap, they give the furthest end.
LOOKUP = """
define i64 @{name}(i64 %address) {{
entry:
  %rows = load volatile i64, ptr inttoptr (i64 {rows} to ptr)
  br label %next
next:
  %row = phi i64 [0, %entry], [%later, %next]
  %found = phi i64 [0, %entry], [%best, %next]
  %at_start = getelementptr [2 x i64], ptr inttoptr (i64 {arrays} to ptr), i64 %row, i64 0
  %at_end = getelementptr i64, ptr %at_start, i64 1
  %start = load volatile i64, ptr %at_start
  %end = load volatile i64, ptr %at_end
  %after_start = icmp uge i64 %address, %start
  %before_end = icmp ult i64 %address, %end
  %inside = and i1 %after_start, %before_end
  %is_first = icmp eq i64 %found, 0
  %is_further = icmp {further} i64 %{side}, %found
  %is_better = or i1 %is_first, %is_further
  %takes = and i1 %inside, %is_better
  %best = select i1 %takes, i64 %{side}, i64 %found
  %later = add i64 %row, 1
  %more = icmp ult i64 %later, %rows
  br i1 %more, label %next, label %done
done:
  ret i64 %best
}}
"""
GUARD = """
define i64 @guarded(i64 %address, i64 %size, i64 %start, i64 %end) {{
  %last = add i64 %address, %size
  %after_start = icmp sge i64 %address, %start
  %before_end = icmp sle i64 %last, %end
  %inside = and i1 %after_start, %before_end
  br i1 %inside, label %fine, label %stray
fine:
  ret i64 %address
stray:
  store volatile i64 1, ptr inttoptr (i64 {strays} to ptr)
  ret i64 {spare}
}}
"""

_listing = threading.RLock()
_free_rows = []
_finalizers = []


@functools.cache
def _helpers():
    """Kernels call these by name, so that their cached code holds no address of this process."""
    table = {"rows": ROWS_IN_USE.ctypes.data, "arrays": ARRAYS.ctypes.data}
    source = LOOKUP.format(name="array_start", side="start", further="ult", **table)
    source += LOOKUP.format(name="array_end", side="end", further="ugt", **table)
    source += GUARD.format(strays=STRAYS.ctypes.data, spare=SPARE.ctypes.data)
    machine = compiler._machine()
    engine = binding.create_mcjit_compiler(binding.parse_assembly(source), machine)
    engine.finalize_object()
    for name in ("array_start", "array_end", "guarded"):
        binding.add_symbol(name, engine.get_function_address(name))
    return engine


def _call(name, *arguments):
    emit = vectors.builder.get()
    signature = ir.FunctionType(INT64, [INT64] * len(arguments))
    function = emit.module.globals.get(name) or ir.Function(emit.module, signature, name)
    if name != "guarded":
        function.attributes.add("readnone")  # its answer holds while a kernel runs, so it may leave a loop
        function.attributes.add("nounwind")
    return Value(emit.call(function, [value_of(each, INT64).ir for each in arguments]))


def _forget(row):
    with _listing:
        ARRAYS[row, 1] = 0
        _free_rows.append(row)


def _empty_the_table():
    """Each lookup reads all its rows, so those of earlier tests would slow a later one."""
    with _listing:
        while _finalizers:
            _finalizers.pop().detach()
        _free_rows.clear()
        ARRAYS[:] = 0
        ROWS_IN_USE[0] = 0


def _listed(value):
    if not isinstance(value, np.ndarray):
        return value
    start = value.ctypes.data
    end = start + value.nbytes
    with _listing:
        known = ARRAYS[: ROWS_IN_USE[0]]
        if not ((known[:, 0] == start) & (known[:, 1] == end)).any():
            row = _free_rows.pop() if _free_rows else int(ROWS_IN_USE[0])
            ARRAYS[row, 0] = start
            ARRAYS[row, 1] = end  # last, as other threads' kernels are reading
            ROWS_IN_USE[0] = max(ROWS_IN_USE[0], row + 1)
            owner = value.base if isinstance(value.base, np.ndarray) else value
            _finalizers.append(weakref.finalize(owner, _forget, row))
    return start


def _guarded(memory, size):
    address = _call("guarded", memory.address, size, *memory.bounds)
    return vectors.builder.get().inttoptr(address.ir, vectors.ADDRESS)


def _patch_memory(patch):
    make, on_stack, derived, copy_from = Memory.__init__, Memory.on_stack, Memory._derived, Memory.copy_from

    def checked_make(self, address, kind):
        make(self, address, kind)
        if isinstance(address, Value):
            self.bounds = _call("array_start", address), _call("array_end", address)

    def checked_on_stack(kind, count):
        memory = on_stack(kind, count)
        memory.bounds = memory.address, memory.address + count * BITS[kind] // 8
        return memory

    def checked_derived(self, pointer, kind):
        memory = derived(self, pointer, kind)
        memory.bounds = self.bounds
        return memory

    def checked_at(self, index, lanes):
        pointer = _guarded(self + index, max(1, lanes) * BITS[self.kind] // 8)
        return vectors.builder.get().bitcast(pointer, vectors._shaped(self.kind, lanes).as_pointer())

    def checked_copy_from(self, other, size):
        copy_from(Memory(_guarded(self, size), self.kind), Memory(_guarded(other, size), other.kind), size)

    patch.setattr(Memory, "__init__", checked_make)
    patch.setattr(Memory, "on_stack", staticmethod(checked_on_stack))
    patch.setattr(Memory, "_derived", checked_derived)
    patch.setattr(Memory, "_at", checked_at)
    patch.setattr(Memory, "copy_from", checked_copy_from)


def _forget_kernels():
    compiler.compiled.cache_clear()
    compiler.is_ready.cache_clear()


@contextlib.contextmanager
def checked_kernels():
    """Raises at the end if any kernel that ran meanwhile left its arrays."""
    _helpers()
    digest = compiler._source_digest() + hashlib.sha256(Path(__file__).read_bytes()).hexdigest()
    _empty_the_table()
    STRAYS[0] = 0
    try:
        with pytest.MonkeyPatch.context() as patch:
            _patch_memory(patch)
            patch.setattr(vectors, "as_argument", _listed)
            patch.setattr(compiler, "_source_digest", lambda: digest)
            _forget_kernels()
            yield
    finally:
        _forget_kernels()
    assert not STRAYS[0], "a kernel read or wrote outside its array"
