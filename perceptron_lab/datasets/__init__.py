"""Tables, generated data, real data and files, behind one interface."""

__lazy_modules__ = ["perceptron_lab.datasets.expansion", "perceptron_lab.datasets.real"]

from collections.abc import Mapping
from typing import Any

from perceptron_lab.datasets.expansion import Expanded
from perceptron_lab.datasets.generated import GENERATORS, Generated
from perceptron_lab.datasets.real import open_real
from perceptron_lab.datasets.record import Dataset
from perceptron_lab.datasets.textbook import TABLES
from perceptron_lab.errors import InputError


def open_dataset(config: Mapping[str, Any], wants_classes: bool, data: Any = None, test_data: Any = None) -> Dataset:
    """The dataset that the keys of a file in configs/dataset/ describe."""
    options = dict(config)
    name, (kernel, degree, gamma) = options.pop("name"), (options.pop(k, None) for k in ("expand", "degree", "gamma"))
    if name in TABLES:
        plain: Dataset = TABLES[name](**options)
    elif name in GENERATORS:
        plain = Generated(name, options)
    else:
        plain = open_real(name, options, wants_classes=wants_classes, data=data, test_data=test_data)
    if not kernel:
        return plain
    if options.get("fresh"):
        raise InputError("dataset.expand takes its landmarks from a training set, and dataset.fresh has none.")
    return Expanded(plain, kernel, degree, gamma, is_legacy=bool(options.get("is_legacy")))
