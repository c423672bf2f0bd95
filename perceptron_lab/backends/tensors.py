"""What the torch back ends share: arrays on their device, and its memory."""

import numpy as np
import psutil
import torch

from perceptron_lab import seeding
from perceptron_lab.formulas import Array, Formula, Namespace

WORKING_NUMBERS = 2**24  # the most entries in a temporary tensor that could be made in parts


def total(terms: torch.Tensor, dim: int = -1) -> torch.Tensor:
    """A sum by repeated halving. The order of torch's own sum varies with the sizes of the other axes."""
    terms = terms.movedim(dim, 0)
    while len(terms) > 1:
        half = len(terms) // 2
        pairs = terms[:half] + terms[half : 2 * half]
        if len(terms) % 2:
            pairs[0] += terms[-1]
        terms = pairs
    return terms[0]


def parts(indices: torch.Tensor, numbers_per_index: int) -> tuple[torch.Tensor, ...]:
    """The indices, cut into parts that are small enough to work on at once."""
    return indices.split(max(1, WORKING_NUMBERS // max(1, numbers_per_index)))


class TorchArrays:
    """Makes and measures arrays on a torch device. See `record.Arrays`."""

    xp: Namespace = torch
    takes_sparse = False
    out_of_memory: tuple[type[BaseException], ...] = (torch.OutOfMemoryError, MemoryError)

    def __init__(self, device: str):
        self.device = device
        self.on_gpu = device.startswith("cuda")
        self.device_name = f"{device} ({torch.cuda.get_device_name(device)})" if self.on_gpu else "the CPU"

    def free_bytes(self) -> int:
        if not self.on_gpu:
            return psutil.virtual_memory().available
        cached = torch.cuda.memory_reserved(self.device) - torch.cuda.memory_allocated(self.device)
        return torch.cuda.mem_get_info(self.device)[0] + cached

    def warm_up(self) -> None:
        """Raises if the device cannot run what training needs."""
        (self.arange(2) + 1).tolist()

    def wait(self) -> None:
        if self.on_gpu:
            torch.cuda.synchronize(self.device)

    def asarray(self, values: Array, dtype: str | None = None) -> torch.Tensor:
        if not isinstance(values, torch.Tensor):
            values = np.asarray(values)
            shareable = values.flags.writeable and min(values.strides, default=0) >= 0
            values = torch.from_numpy(values if shareable else values.copy())
        torch_dtype = getattr(torch, dtype) if dtype else None
        return values.detach().to(self.device, torch_dtype).contiguous()

    def to_host(self, values: Array) -> np.ndarray:
        return values.numpy(force=True) if isinstance(values, torch.Tensor) else np.asarray(values)

    def arange(self, count: int) -> torch.Tensor:
        return torch.arange(count, device=self.device)

    def dot(self, a: Array, b: Array) -> torch.Tensor:
        return total(a * b).contiguous()

    def random(self, distribution: Formula, keys: np.ndarray, count: int, start: int = 0) -> torch.Tensor:
        stream_keys = self.asarray(keys, "int64")
        positions = self.arange(count) + start
        numbers = torch.empty((len(keys), count), dtype=torch.float64, device=self.device)
        for rows in parts(self.arange(len(keys)), count):
            numbers[rows] = distribution(torch, seeding.bits(stream_keys[rows, None], positions))
        return numbers
