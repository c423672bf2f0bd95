"""Random streams in plain NumPy, so that a user's function need not know which device will train."""

import numpy as np

from perceptron_lab import seeding
from perceptron_lab.datasets.record import Streams
from perceptron_lab.formulas import Array, Formula, Namespace


class HostArrays:
    """The `Arrays` of no back end."""

    xp: Namespace = np

    def asarray(self, values: Array, dtype: str | None = None) -> np.ndarray:
        return np.ascontiguousarray(values, dtype)

    def to_host(self, values: Array) -> np.ndarray:
        return np.asarray(values)

    def random(self, distribution: Formula, keys: np.ndarray, count: int, start: int = 0) -> np.ndarray:
        positions = np.arange(start, start + count)
        return distribution(np, seeding.bits(keys[:, None], positions))

    def dot(self, a: Array, b: Array) -> np.ndarray:
        return np.cumsum(a * b, axis=-1)[..., -1]  # unlike `sum`, it adds in one order whatever the shape


def host_streams(seeds: np.ndarray) -> Streams:
    return Streams(HostArrays(), seeds)
