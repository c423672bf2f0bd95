"""Training on an NVIDIA GPU: with a fused Triton kernel where Triton serves, or else in plain torch."""

import os
import shutil
import sys
import sysconfig
from pathlib import Path
from typing import TYPE_CHECKING

import torch

from perceptron_lab.backends.eager import EagerBackend

if TYPE_CHECKING:
    from perceptron_lab.backends.cuda.checked import CheckedTritonBackend

MOST_FEATURES = 4096
OLDEST_CARD = (8, 0)
OLDEST_TRITON = (3, 6)


def open_cuda(device: str, features: int) -> "EagerBackend | CheckedTritonBackend":
    """The back end with the kernel, or the plain one with the reason for it."""
    reason = obstacle(device, features)
    if reason:
        return EagerBackend(device, reason)
    from perceptron_lab.backends.cuda.checked import CheckedTritonBackend  # noqa: PLC0415  # it needs Triton

    return CheckedTritonBackend(device)


def obstacle(device: str, features: int) -> str:
    """Why the Triton kernel cannot be used, if there is a reason."""
    if features > MOST_FEATURES:
        return f"there are over {MOST_FEATURES} features"
    if sys.platform != "linux":
        return "Triton needs Linux"
    if torch.version.hip or torch.cuda.get_device_capability(device) < OLDEST_CARD:
        return "the kernel needs an NVIDIA card of compute capability 8.0 or later"
    try:
        import triton  # noqa: PLC0415
    except ImportError:
        return "Triton is not installed"
    major, minor = triton.__version__.split(".")[:2]
    if (int(major), int(minor)) < OLDEST_TRITON:
        return "Triton is older than 3.6"
    compiler = os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")
    headers = Path(sysconfig.get_path("include", "posix_prefix"))
    can_build = compiler and (headers / "Python.h").exists()
    if not (can_build or triton.knobs.runtime.interpret):
        return "Triton needs a C compiler and Python's headers"
    return ""
