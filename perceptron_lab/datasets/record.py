"""What every dataset gives to training."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from perceptron_lab.datasets.sparse import SparseDraws
from perceptron_lab.formulas import Array, Formula, Namespace
from perceptron_lab.seeding import Purpose, bits, stream_keys
from perceptron_lab.task import Task


@dataclass(frozen=True, eq=False)
class SeenFeatures:
    """Which features the training rows of each draw have, where each seed splits a table anew. See `narrowing`."""

    used: np.ndarray  # [draw, feature]
    is_indicator: np.ndarray  # [feature]: whether it stands for a word or a level, whose number varies most


@dataclass(frozen=True)
class Samples:
    """One or more draws of a labelled set, all of one size.

    `y` is -1 or +1 for two classes, the class's index for more, and the value itself for regression.
    """

    x: Array  # [draw, sample, feature]
    y: Array  # [draw, sample]
    weight: Array = None  # [draw, sample], if samples weigh differently
    teacher: Array = None  # [draw, feature]: the normal of the plane that gave the labels, if there is one
    seen: SeenFeatures | None = None

    @property
    def is_sparse(self) -> bool:
        return isinstance(self.x, SparseDraws)

    def take(self, rows: np.ndarray) -> "Samples":
        """A new draw from the first, for each line of `rows` [draw, row]."""
        x = self.x.take(rows) if self.is_sparse else self.x[0].take(rows, axis=0)
        weight = None if self.weight is None else self.weight[0][rows]
        return Samples(x, self.y[0][rows], weight)

    def with_idle_rows_replaced(self) -> "Samples":
        """The samples with a copy of its draw's heaviest in each row of weight 0, which then fails no stop test."""
        if self.weight is None or self.weight.all():
            return self
        draws, rows = np.indices(self.weight.shape)
        heaviest = self.weight.argmax(axis=1, keepdims=True)
        rows = np.where(self.weight > 0, rows, heaviest)
        x = self.x.take(rows) if self.is_sparse else self.x[draws, rows]
        return Samples(x, self.y[draws, rows], self.weight)


class Draw(NamedTuple):
    """The sets of samples that a dataset gives for some seeds."""

    train: Samples
    test: Samples | None = None
    validation: Samples | None = None

    def named(self) -> dict[str, Samples]:
        """The sets that there are, by name."""
        return {name: samples for name, samples in self._asdict().items() if samples}


@dataclass(frozen=True)
class DataInfo:
    """What is known of a dataset before any of it is drawn."""

    samples: int  # for training; the most of any fold
    test_samples: int
    features: int
    classes: tuple[str, ...]  # none for regression; of two, the positive one is last
    per_seed: bool  # whether each seed has a draw of its own
    folds: int = 1
    feature_names: tuple[str, ...] = ()
    description: str = ""  # one line that tells the user what was read
    file_hashes: Mapping[str, str] = field(default_factory=dict)  # SHA-256 by absolute path
    reading: Mapping[str, Any] = field(default_factory=dict)  # the keys with which to read it again in the same way
    digest: str = ""  # of real data's numbers, as they were read
    validation_samples: int = 0
    spare_samples: int = 0  # rows that `dataset.train_size` leaves out
    is_lopsided: bool = False  # whether the plain error would hide a rare class
    balance: float = 1.0  # what a row is worth to a balanced error, against a row of even classes
    is_sparse: bool = False
    non_zeros: int = 0  # in a row of sparse data, on average
    largest_values: tuple[float, float] = (1.0, 1.0)  # the size of the features and of the targets, roughly

    @property
    def rows(self) -> int:
        """The number of samples in all sets together."""
        return self.samples + self.test_samples + self.validation_samples

    @property
    def task(self) -> Task:
        return Task(len(self.classes))


class Arrays(Protocol):
    """Makes arrays on the device that will train on them."""

    xp: Namespace

    def asarray(self, values: Array, dtype: str | None = None) -> Array:
        """The values as a contiguous array on the device, copied only if they must be."""

    def to_host(self, values: Array) -> np.ndarray:
        """The values as a NumPy array."""

    def random(self, distribution: Formula, keys: np.ndarray, count: int, start: int = 0) -> Array:
        """A stretch of each key's stream, as [key, count], from `seeding.uniform` or `seeding.normal`."""

    def dot(self, a: Array, b: Array) -> Array:
        """The sum of a * b over the last axis, with broadcasting. No sum depends on the other axes' sizes."""


@dataclass(frozen=True)
class Streams:
    """The random streams of some seeds. Every array that it makes has a leading axis of seeds."""

    arrays: Arrays
    seeds: np.ndarray

    def draw(self, distribution: Formula, purpose: Purpose, *shape: int, part: int = 0, start: int = 0) -> Array:
        """Random numbers for one purpose; each `part` of it is a stream of its own."""
        keys = bits(stream_keys(self.seeds, purpose), np.full(1, part))
        numbers = self.arrays.random(distribution, keys, math.prod(shape), start)
        return numbers.reshape(len(keys), *shape)


class Dataset(Protocol):
    """A source of samples, generated or real."""

    @property
    def data_info(self) -> DataInfo: ...

    def draw(self, streams: Streams, fold: int = 0) -> Draw:
        """Samples in float64: a draw for each seed if `per_seed`, or else one for all."""
