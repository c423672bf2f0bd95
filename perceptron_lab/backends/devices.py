"""What this machine has to train on, and whether it works."""

__lazy_modules__ = ["perceptron_lab.backends.cuda", "torch"]

import ctypes
import functools
import logging
import os
import sys
import warnings

import psutil
import torch

from perceptron_lab.backends.cuda import obstacle, open_cuda
from perceptron_lab.errors import DeviceError, InputError, first_line


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else psutil.cpu_count() or 1


def gpu_count() -> int:
    """The cards that torch sees. Without NVIDIA's driver there is no need to spend a second importing it."""
    if "torch" not in sys.modules:
        try:
            ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
        except OSError:
            return 0
    return torch.cuda.device_count()


def check_driver(device: str) -> None:
    """Check that torch sees the card and can start CUDA. This leaves the card itself untouched."""
    gpus = gpu_count()
    if not gpus:
        raise DeviceError("torch finds no CUDA GPU here")
    if _index_of(device) >= gpus:
        raise DeviceError(f"torch finds only cuda:0 to cuda:{gpus - 1} here")
    with warnings.catch_warnings(record=True, action="always") as complaints:  # where torch gives the cause
        if not torch.cuda.is_available():
            cause = first_line(complaints[0].message) if complaints else "its driver may be too old for this torch"
            raise DeviceError(f"torch cannot start CUDA ({cause})")


def free_bytes_if_working(device: str, features: int) -> int:
    """The card's free memory, after a trial. That takes a context there for as long as this process lives."""
    check_driver(device)
    try:
        backend = open_cuda(device, features)
        backend.warm_up()
        return backend.free_bytes()
    except Exception as error:  # torch, Triton and the compiler each have their own
        raise DeviceError(f"{device} fails on a trial ({first_line(error)})") from error


@functools.cache
def resolve_device(device: str, features: int) -> str:
    """`cpu` or a working `cuda:N`, from any value of the `device` key."""
    if device == "cpu" or (device == "auto" and not gpu_count()):
        return "cpu"
    try:
        if device == "auto":
            check_kernel(card_named(device), features)
        free_bytes_if_working(card_named(device), features)
    except DeviceError as trouble:
        return cpu_instead(device, trouble)
    return card_named(device)


def card_named(device: str) -> str:
    """`cuda:N`, from `auto`, `cuda` or `cuda:N`."""
    return f"cuda:{_index_of(device)}"


def _index_of(device: str) -> int:
    return int(device.partition(":")[2] or 0)


def check_kernel(device: str, features: int) -> None:
    """Check that the Triton kernel can run. Without it, a card is slower than the CPU."""
    check_driver(device)
    reason = obstacle(device, features)
    if reason:
        raise DeviceError(f"it would run plain torch, which is slow, because {reason}")


def cpu_instead(asked: str, trouble: DeviceError) -> str:
    """`auto` makes do with the CPU, and says why. A card that was asked for is never replaced."""
    if asked != "auto":
        raise InputError(f"device={asked}, but {trouble}. Use device=cpu.") from trouble
    logging.getLogger(__name__).warning(f"Not using the GPU: {trouble}.")
    return "cpu"
