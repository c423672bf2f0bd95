"""Stand-in CUDA cards, which need no driver and no compiler.

Memory is the host's, marked with the card that it is supposed to be on. Operations and kernels refuse to mix places as
CUDA's do, and kernels run under Triton's interpreter. Each launch is noted in launches.txt.
"""

import contextlib
import os
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from interpreting import patch_language_once
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

HOST = torch.device("cpu")


@dataclass
class Hardware:
    capability: tuple = (9, 0)
    free_bytes: int = 8 * 10**10
    fault: str = ""  # old driver, no kernel image, or wrong sums


def tensors_in(*values):
    return [each for each in tree_leaves(values) if isinstance(each, torch.Tensor)]


def place_of(tensor):
    with torch._C.DisableTorchFunction():
        return getattr(tensor.untyped_storage(), "place", HOST)


class Cards(TorchFunctionMode):
    def __init__(self, hardware):
        super().__init__()
        self.hardware, self.current = hardware, 0

    def named(self, device):
        device = torch.device(device)
        return torch.device("cuda", self.current) if device == torch.device("cuda") else device

    @contextlib.contextmanager
    def selecting(self, device):
        outer, self.current = self.current, self.named(device).index
        yield
        self.current = outer

    def __torch_function__(self, func, types, args=(), kwargs=None):
        name, options, tensors = func.__name__, dict(kwargs or {}), tensors_in(args, kwargs)
        place = next((place for place in map(place_of, tensors) if place != HOST), HOST)
        if name == "__get__" and func.__self__.__name__ in ("device", "is_cuda"):
            return place if func.__self__.__name__ == "device" else place != HOST
        if name in ("to", "cpu"):
            return self.move(*args, **options) if name == "to" else self.move(args[0], HOST)
        if name in ("numpy", "__array__") and place != HOST and not options.get("force"):
            raise TypeError(f"can't convert {place} device type tensor to numpy")
        if name == "numpy" and place != HOST:
            return func(*args, **options).copy()
        if options.get("device") is not None and name != "_parse_to":
            place, options["device"] = self.named(options["device"]), HOST
        elif name == "copy_":
            place = HOST
        elif place != HOST:
            is_indexed = (
                name in ("__getitem__", "__setitem__") and place_of(args[0]) == place
            )  # by indices from anywhere
            for operand in tree_leaves((args[2:] if is_indexed else args, options)):
                is_stray = isinstance(operand, torch.Tensor) and place_of(operand) != place
                if isinstance(operand, np.ndarray) or (is_stray and (operand.ndim or place_of(operand) != HOST)):
                    raise RuntimeError(f"Expected all tensors of {name} to be on {place}")
        return self.put(func(*args, **options), place)

    def move(self, tensor, *args, **options):
        like = tensors_in(args)
        device, dtype, *_ = (place_of(like[0]), like[0].dtype) if like else torch._C._nn._parse_to(*args, **options)
        place = self.named(device) if device else place_of(tensor)
        return self.put(tensor.to(dtype or tensor.dtype, copy=place != place_of(tensor)), place)

    def put(self, result, place):
        if place != HOST:
            if self.hardware.fault == "no kernel image":
                raise RuntimeError("CUDA error: no kernel image is available for execution on the device")
            for tensor in tensors_in(result):
                tensor.untyped_storage().place = place
        return result

    def launching(self, launch):
        def checked_launch(executor, *arguments, **options):
            card = self.named("cuda")
            if any(place_of(each) != card or not each.is_contiguous() for each in tensors_in(arguments)):
                raise ValueError(f"{executor.fn.__name__} was given memory that is strided, or not on {card}")
            with Path("launches.txt").open("a") as notes:
                print(os.getpid(), visible_cards()[card.index], executor.fn.__name__, file=notes)
            with torch._C.DisableTorchFunction(), np.errstate(all="ignore"):
                launch(executor, *arguments, **options)
                if self.hardware.fault == "wrong sums" and executor.fn.__name__ == "train_kernel":
                    arguments[2].state.scaled_weights.mul_(1.01)

        return checked_launch


def visible_cards():
    return [each for each in os.environ.get("CUDA_VISIBLE_DEVICES", "0,1").split(",") if each]


def install(hardware):
    os.environ["TRITON_INTERPRET"] = "1"
    from triton.runtime.interpreter import GridExecutor

    def is_available():
        if hardware.fault == "old driver":
            warnings.warn("CUDA initialization: The NVIDIA driver on your system is too old.", stacklevel=1)
        return bool(visible_cards()) and hardware.fault != "old driver"

    cards = Cards(hardware)
    vars(torch.cuda).update(
        device=cards.selecting,
        device_count=lambda: len(visible_cards()),
        is_available=is_available,
        get_device_name=lambda device: "stand-in",
        get_device_capability=lambda device: tuple(hardware.capability),
        mem_get_info=lambda device: (hardware.free_bytes, hardware.free_bytes),
        **dict.fromkeys(("memory_reserved", "memory_allocated", "synchronize"), lambda device: 0),
    )
    GridExecutor.__call__ = cards.launching(GridExecutor.__call__)
    patch_language_once()
    cards.__enter__()
