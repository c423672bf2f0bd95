"""The registry of datasets, and what a dataset may declare."""

import enum
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from perceptron_lab.errors import InputError
from perceptron_lab.keys import Key, Number, OneOf, OrNone, flag, whole
from perceptron_lab.registry import Function, Registry, name_of

type Values = Mapping[str, Any]

KERNEL_KEYS = {
    "expand": Key(
        None,
        OrNone(OneOf("polynomial", "rbf"), "none"),
        "The kernel whose features to train on: (gamma x.y + 1)^degree, or exp(-gamma |x - y|^2).",
        is_after_reading=True,
    ),
    "degree": Key(2, whole(1, 100), "The polynomial kernel's degree.", is_after_reading=True),
    "gamma": Key(None, OrNone(Number(1e-30, 1e30)), "The kernel's gamma; null is 1 / features.", is_after_reading=True),
}
# Every generator has these keys. They are listed before its own, and these after.
SIZE_KEYS = {
    "samples": Key(100, whole(1, 1e8), "The training samples.", decides="samples"),
    "test_samples": Key(0, whole(0, 1e8), "The test samples."),
    "validation_samples": Key(0, whole(0, 1e8), "The validation samples."),
}
DRAWING_KEYS = {
    "resample": Key(True, flag, "Whether each seed has a draw of its own."),
    "fresh": Key(False, flag, "Whether every epoch has new samples."),
    "load": Key(None, OrNone(Number(1e-30, 1e30)), "Samples over features, in place of samples.", decides="samples"),
}


class Kind(enum.Enum):
    """What a dataset's function takes first, and what it gives."""

    GENERATED = enum.auto()  # a `Sampler`; samples
    TEXTBOOK = enum.auto()  # NumPy; a `Textbook`
    REAL = enum.auto()  # its keys and any data from Python; a `RealData`


@dataclass(frozen=True)
class DatasetTraits:
    kind: Kind = Kind.GENERATED
    is_listed: bool = True  # whether a user may choose it by name
    # The rest are for generators.
    classes: int | str = 2  # how many, or 0 for regression, or the name of the key that says
    has_teacher: bool = False  # whether its samples come with the weights that labelled them
    check: Callable[[str, Values], None] | None = None  # refuses values that do not suit it, given its name

    @property
    def is_real(self) -> bool:
        return self.kind is Kind.REAL


class DatasetRegistry(Registry):
    """A registry in which a user's function is a generator."""

    def own_keys(self, function: Function) -> dict[str, Key]:
        parameters = super().own_keys(function)
        for name in parameters:
            key = self.keys.get(name)
            if name in SIZE_KEYS or name in DRAWING_KEYS or (key and (key.is_path or key.is_after_reading)):
                raise InputError(
                    f"The dataset {name_of(function)} cannot have a parameter called `{name}`, "
                    f"as dataset.{name} has a meaning already."
                )
        return SIZE_KEYS | parameters | DRAWING_KEYS


DATASETS = DatasetRegistry("dataset", default="iris", traits=DatasetTraits, common_keys=KERNEL_KEYS)
