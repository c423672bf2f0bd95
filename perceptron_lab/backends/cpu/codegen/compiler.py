"""Compiles a kernel written with `vectors` through llvmlite, Numba's code generator, and keeps it on disk."""

import ctypes
import functools
import hashlib
import logging
import threading
from collections.abc import Callable, Hashable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import llvmlite
from llvmlite import binding, ir

from perceptron_lab.backends.cpu.codegen import vectors
from perceptron_lab.backends.cpu.codegen.vectors import KERNEL_TYPE, Value
from perceptron_lab.catalog import cache_folder
from perceptron_lab.writing import write_whole

SHARED_SOURCES = (  # the files outside this back end whose code or constants go into a kernel
    *("backends/algorithm.py", "backends/contract.py", "seeding.py"),
    *("learning/graph.py", "learning/stopping.py", "learning/visiting.py"),
)
DIGEST_BYTES = 32  # of SHA-256

_lock = threading.RLock()


class Kernel(NamedTuple):
    """Compiled code, for other kernels to call by its address, and for Python."""

    address: int
    function: Callable[..., None]

    def call(self, *arguments: Any) -> None:
        """It takes six whole numbers or arrays, the first of them scratch memory, and lets other threads run."""
        self.function(*map(vectors.as_argument, arguments))


@functools.cache
def cpu_features() -> str:
    return binding.get_host_cpu_features().flatten()


def _name(body: Callable[..., None], settings: tuple[Hashable, ...]) -> str:
    """A kernel's name. A graph's text says what it computes, so the name changes with anything that a rule calls."""
    description = _source_digest() + str([getattr(setting, "__name__", setting) for setting in settings])
    return f"{body.__name__}_{hashlib.sha256(description.encode()).hexdigest()[:24]}"


@functools.lru_cache(maxsize=1024)
def is_ready(body: Callable[..., None], *settings: Hashable) -> bool:
    """Whether the kernel was on disk when first asked for."""
    return (cache_folder() / _name(body, settings)).exists()


@functools.lru_cache(maxsize=1024)
def compiled(body: Callable[..., None], *settings: Hashable) -> Kernel:
    """The kernel that runs `body(*settings, scratch, a, b, c, d, e)`."""
    name = _name(body, settings)
    with _lock:
        engine = _engine()
        address = engine.get_function_address(name)
        if not address:
            code = _read_cached(name) or _keep(name, _compile(name, functools.partial(body, *settings)))
            engine.add_object_file(binding.ObjectFileRef.from_data(code))
            engine.finalize_object()
            address = engine.get_function_address(name)
    prototype = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * len(KERNEL_TYPE.args))
    return Kernel(address, prototype(address))


def _machine() -> Any:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    binding.initialize_native_asmparser()
    target = binding.Target.from_triple(binding.get_process_triple())
    return target.create_target_machine(binding.get_host_cpu_name(), cpu_features(), codemodel="jitdefault", jit=True)


@functools.cache
def _engine() -> Any:
    return binding.create_mcjit_compiler(binding.parse_assembly(""), _machine())


def _compile(name: str, body: Callable[..., None]) -> bytes:
    _say_compiling()
    machine = _machine()
    function = ir.Function(ir.Module(), KERNEL_TYPE, name)
    function.module.triple = machine.triple
    function.module.data_layout = str(machine.target_data)
    function.attributes.add("nounwind")
    vectors.builder.set(ir.IRBuilder(function.append_basic_block()))
    body(*map(Value, function.args))
    vectors.leave()
    module = binding.parse_assembly(str(function.module))
    passes = binding.create_pass_builder(machine, binding.create_pipeline_tuning_options(2))
    passes.getModulePassManager().run(module, passes)
    return machine.emit_object(module)


@functools.cache
def _say_compiling() -> None:
    logging.getLogger(__name__).info("Compiling kernels for this CPU.")


def _read_cached(name: str) -> bytes | None:
    """The kept code, if any. Its file begins with its hash, so one that is damaged is as good as absent."""
    with suppress(OSError):
        stored = (cache_folder() / name).read_bytes()
        code = stored[DIGEST_BYTES:]
        if hashlib.sha256(code).digest() == stored[:DIGEST_BYTES]:
            return code
    return None


def _keep(name: str, code: bytes) -> bytes:
    """Keep the code on disk, and return it. Where nothing can be written, the next process compiles again."""
    with suppress(OSError):
        cache_folder().mkdir(parents=True, exist_ok=True)
        write_whole(cache_folder() / name, hashlib.sha256(code).digest() + code)
    return code


@functools.cache
def _source_digest() -> str:
    """A digest of all that decides a kernel's code, but for its settings."""
    package = Path(__file__).parents[3]
    paths = sorted((package / "backends" / "cpu").rglob("*.py"))
    paths += [package / name for name in SHARED_SOURCES]
    source = b"".join(path.read_bytes() for path in paths)
    return hashlib.sha256(source).hexdigest() + llvmlite.__version__ + binding.get_host_cpu_name() + cpu_features()
