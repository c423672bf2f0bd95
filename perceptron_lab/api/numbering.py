"""The summary's index. Its numbers are of settings, and `Sweep.model` must not take one for a row of the results.

They are pandas's own whole numbers, under a dtype of ours. pandas keeps a dtype through sorting, joining, `idxmin` and
pickling, so a number is still marked when it is taken out.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd


class Setting(int):
    """A row's number in the summary."""


class SettingDtype(pd.Int64Dtype):
    """The dtype of a `SettingArray`."""

    def construct_array_type(self) -> type[SettingArray]:
        return SettingArray


class SettingArray(pd.arrays.IntegerArray):
    """Whole numbers, each of which comes out as a `Setting`."""

    @property
    def dtype(self) -> SettingDtype:
        return SettingDtype()

    def __getitem__(self, key: Any) -> Any:
        return _marked(super().__getitem__(key))

    def __iter__(self) -> Iterator[Any]:
        return map(_marked, super().__iter__())

    def tolist(self) -> list[Any]:
        return list(self)


def setting_index(count: int) -> pd.Index:
    """Return the index of a summary with so many rows."""
    return pd.Index(SettingArray(np.arange(count), mask=np.zeros(count, bool)))


def _marked(value: Any) -> Any:
    return Setting(value) if isinstance(value, np.integer) else value
