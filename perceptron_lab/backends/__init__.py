"""The back ends. Importing this loads neither torch nor LLVM."""

__lazy_modules__ = ["perceptron_lab.backends.cpu", "perceptron_lab.backends.cuda", "perceptron_lab.backends.eager"]

from perceptron_lab.backends.contract import Backend
from perceptron_lab.backends.cpu import CpuBackend
from perceptron_lab.backends.cuda import open_cuda
from perceptron_lab.backends.devices import usable_cores
from perceptron_lab.backends.eager import EagerBackend


def open_backend(device: str, features: int, threads: int | None = None, eager: bool = False) -> Backend:
    """The fastest back end on `cpu` or `cuda:N` for data of this width, or the plain torch one if `eager`."""
    if eager:
        return EagerBackend(device)
    if device == "cpu":
        return CpuBackend(threads or usable_cores())
    return open_cuda(device, features)
