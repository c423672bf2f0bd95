"""Batch experiments on perceptrons. Names load on first use, so that the command line starts without torch.

They are not `lazy import`s, since the GPU check loads this file under Python 3.12.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from perceptron_lab.api.notebook import load, resume, sweep
    from perceptron_lab.api.sweep_result import Sweep
    from perceptron_lab.datasets.generated import generator
    from perceptron_lab.errors import InputError
    from perceptron_lab.learning.parts import Rule
    from perceptron_lab.model import PerceptronBatch

__all__ = ["InputError", "PerceptronBatch", "Rule", "Sweep", "generator", "load", "resume", "sweep"]

_HOMES = {
    "InputError": "errors",
    "PerceptronBatch": "model",
    "Rule": "learning.parts",
    "Sweep": "api.sweep_result",
    "generator": "datasets.generated",
    "load": "api.notebook",
    "resume": "api.notebook",
    "sweep": "api.notebook",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    home = importlib.import_module(f"{__name__}.{_HOMES[name]}")
    return getattr(home, name)


def __dir__() -> "list[str]":
    return __all__
