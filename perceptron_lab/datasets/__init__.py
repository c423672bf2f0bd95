"""Tables, generated data, real data and files, behind one interface."""

from collections.abc import Mapping
from typing import Any

from perceptron_lab.datasets.generated import GENERATORS, Generated
from perceptron_lab.datasets.record import Dataset
from perceptron_lab.datasets.textbook import TABLES


def open_dataset(config: Mapping[str, Any], wants_classes: bool, data: Any = None, test_data: Any = None) -> Dataset:
    """The dataset that the keys of a file in configs/dataset/ describe."""
    options = dict(config)
    name = options.pop("name")
    if name in TABLES:
        return TABLES[name](**options)
    if name in GENERATORS:
        return Generated(name, options)
    from perceptron_lab.datasets.real import open_real

    return open_real(name, options, wants_classes=wants_classes, data=data, test_data=test_data)
