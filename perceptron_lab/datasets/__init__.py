"""Tables, generated data, real data and files, behind one interface."""

__lazy_modules__ = ["perceptron_lab.datasets.expansion", "perceptron_lab.datasets.real"]

from collections.abc import Mapping
from typing import Any

import numpy as np

from perceptron_lab import registry
from perceptron_lab.datasets import generators, textbook  # noqa: F401  # each adds its datasets to the registry
from perceptron_lab.datasets.conventions import Conventions
from perceptron_lab.datasets.expansion import Expanded
from perceptron_lab.datasets.generated import Generated
from perceptron_lab.datasets.kinds import DATASETS, KERNEL_KEYS, Kind
from perceptron_lab.datasets.options import BUNDLED_KEYS, IN_MEMORY_KEYS, KEYS
from perceptron_lab.datasets.real import open_real
from perceptron_lab.datasets.record import Dataset
from perceptron_lab.errors import InputError
from perceptron_lab.keys import Key
from perceptron_lab.registry import Option

FROM_PYTHON = "arrays"  # the dataset that stands for `data=...`


def _add_real(name: str, keys: Mapping[str, Key], **traits: Any) -> None:
    @DATASETS.add(name, kind=Kind.REAL, **keys, **traits)
    def read(values: Mapping[str, Any], **from_python: Any) -> Dataset:
        return open_real(name, values, **from_python)


_add_real("file", KEYS)
_add_real(FROM_PYTHON, IN_MEMORY_KEYS, is_listed=False)
for _name in ("iris", "wine", "breast_cancer", "digits"):
    _add_real(_name, BUNDLED_KEYS)


def open_dataset(
    config: Mapping[str, Any],
    wants_classes: bool,
    data: Any = None,
    test_data: Any = None,
    option: Option | None = None,
) -> Dataset:
    """Open the dataset that has this `name` and these keys. A user's own needs its `option` too."""
    values = dict(config)
    name = values.pop("name")
    part = DATASETS.part(option or DATASETS[name], values)
    plain: Dataset
    match part.traits.kind:
        case Kind.GENERATED:
            plain = Generated(part)
        case Kind.TEXTBOOK:
            plain = registry.call(part, np, {})
        case Kind.REAL:
            reading = {key: value for key, value in values.items() if key not in KERNEL_KEYS}
            plain = part.function(reading, wants_classes=wants_classes, data=data, test_data=test_data)
    if not part.expand:
        return plain
    if part.fresh:
        raise InputError("dataset.expand takes its landmarks from a training set, and dataset.fresh has none.")
    return Expanded(plain, part.expand, part.degree, part.gamma, Conventions.of(values))
