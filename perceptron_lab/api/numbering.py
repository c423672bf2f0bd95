"""The summary's index. Its numbers are of settings, and `Sweep.model` must not take one for a row of the results."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd


class Setting(int):
    """A row's number in the summary."""


class SettingIndex(pd.Index):
    """An index of whole numbers, each of which comes out of it as a `Setting`."""

    @classmethod
    def of_length(cls, count: int) -> SettingIndex:
        return cls._simple_new(np.arange(count))

    def __getitem__(self, key: Any) -> Any:
        return _marked(super().__getitem__(key))

    def __iter__(self) -> Iterator[Any]:
        return map(_marked, super().__iter__())

    def tolist(self) -> list[Any]:
        return list(self)

    to_list = tolist

    @property
    def array(self) -> Any:
        """From which a grouped `idxmin` takes its answers."""
        return pd.array(self.tolist(), dtype=object)


def _marked(label: Any) -> Any:
    return Setting(label) if isinstance(label, int | np.integer) else label
