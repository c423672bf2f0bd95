"""The back ends. Importing this loads neither torch nor LLVM."""

from perceptron_lab.backends.contract import Backend
from perceptron_lab.backends.devices import usable_cores


def open_backend(device: str, features: int, threads: int | None = None, eager: bool = False) -> Backend:
    """The fastest back end on `cpu` or `cuda:N` for data of this width, or the plain torch one if `eager`."""
    if eager:
        from perceptron_lab.backends.eager import EagerBackend

        return EagerBackend(device)
    if device == "cpu":
        from perceptron_lab.backends.cpu import CpuBackend

        return CpuBackend(threads or usable_cores())
    from perceptron_lab.backends.cuda import open_cuda

    return open_cuda(device, features)
