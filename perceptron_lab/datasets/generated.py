"""Draws a generator's data from each seed's streams: ours on the device that will train, a user's with NumPy."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from perceptron_lab import registry, seeding
from perceptron_lab.datasets.kinds import DATASETS, DRAWING_KEYS, SIZE_KEYS
from perceptron_lab.datasets.on_host import host_streams
from perceptron_lab.datasets.record import DataInfo, Draw, Samples, Streams
from perceptron_lab.errors import InputError
from perceptron_lab.formulas import Array, Formula, Namespace
from perceptron_lab.registry import Function, Part
from perceptron_lab.seeding import Purpose
from perceptron_lab.task import Task

MOST_SAMPLES = 1e8
MOST_CLASSES = 1000
TRIED_SAMPLES = 64  # of a user's generator, before any work
PLANE = 2  # the features of a built-in generator that has no key for them


def generator[F: Function](**declared: Any) -> Callable[[F], F]:
    """Return a decorator that declares what a generator of data gives, as in `@generator(classes=0)`.

    `classes` is how many there are, or 0 for regression, or the name of the parameter that says. `samples` is the
    default of `dataset.samples`. See `Registry.add` for the rest.
    """
    sizes = dict(SIZE_KEYS)
    if "samples" in declared:
        sizes["samples"] = sizes["samples"].with_default(declared.pop("samples"))
    return DATASETS.add(**sizes | declared | DRAWING_KEYS)


@dataclass(frozen=True)
class Sampler:
    """The random numbers for a training, test or validation set. Each `part` is a stream of its own."""

    streams: Streams
    purpose: Purpose
    samples: int
    first: int = 0  # the samples of the stream that come before these

    @property
    def xp(self) -> Namespace:
        return self.streams.arrays.xp

    def normal(self, *shape: int, part: int = 0) -> Array:
        """Return standard normal numbers [seed, sample, ...]."""
        return self._per_sample(seeding.normal, shape, part)

    def uniform(self, *shape: int, part: int = 0) -> Array:
        """Return numbers in [-1, 1), [seed, sample, ...]."""
        return self._per_sample(seeding.uniform, shape, part)

    def hidden_normal(self, *shape: int, part: int = 0) -> Array:
        """Return standard normal numbers [seed, 1, ...] that all of a seed's sets share, such as a teacher's."""
        return self.streams.draw(seeding.normal, Purpose.TEACHER, 1, *shape, part=part)

    def hidden_uniform(self, *shape: int, part: int = 0) -> Array:
        """Return numbers in [-1, 1), [seed, 1, ...], that all of a seed's sets share."""
        return self.streams.draw(seeding.uniform, Purpose.TEACHER, 1, *shape, part=part)

    def dot(self, a: Array, b: Array) -> Array:
        """Return the sum of a * b over the last axis."""
        return self.streams.arrays.dot(a, b)

    def sign(self, values: Array) -> Array:
        """Return +1 where a value is positive, and -1 elsewhere."""
        return self.streams.arrays.asarray(values > 0, "float64") * 2.0 - 1.0

    def labels(self, side: Array, noise: float) -> Array:
        """Return the sign of `side`, flipped with probability `noise`. It draws on part 1."""
        if noise:
            side = side * self.sign(self.uniform(part=1) + 1 - 2 * noise)
        return self.sign(side)

    def _per_sample(self, distribution: Formula, shape: tuple[int, ...], part: int) -> Array:
        start = self.first * math.prod(shape)
        return self.streams.draw(distribution, self.purpose, self.samples, *shape, part=part, start=start)


class Generated:
    """A dataset that a generator draws. `given` and `values` choose it, as for `Registry.part`."""

    def __init__(self, given: Any, values: dict[str, Any] | None = None):
        part = DATASETS.part(given, values)
        if part.traits.check:
            part.traits.check(part.name, part.values)
        self._part = part
        task = _task_of(part)
        features = _try_own(part) if part.is_own else (part.features or PLANE)
        self.data_info = DataInfo(
            samples=_training_samples(part, features),
            test_samples=part.test_samples,
            validation_samples=part.validation_samples,
            features=features,
            classes=("-1", "1") if task.is_binary else tuple(map(str, range(task.classes))),
            per_seed=part.resample,
        )

    def draw(self, streams: Streams, fold: int = 0) -> Draw:
        sizes = {
            Purpose.TRAIN: self.data_info.samples,
            Purpose.TEST: self.data_info.test_samples,
            Purpose.VALIDATION: self.data_info.validation_samples,
        }
        return Draw._make(self._generate(streams, purpose, size) if size else None for purpose, size in sizes.items())

    def epochs(self, streams: Streams, first: int, last: int) -> Samples:
        """Return the fresh samples of those epochs, end to end. Epoch 0 has those of `draw`."""
        size = self.data_info.samples
        return self._generate(streams, Purpose.TRAIN, (last - first) * size, first * size)

    def _generate(self, streams: Streams, purpose: Purpose, samples: int, first: int = 0) -> Samples:
        if not self.data_info.per_seed:
            streams = replace(streams, seeds=np.zeros(1, dtype=np.int64))
        if not self._part.is_own:
            return registry.call(self._part, Sampler(streams, purpose, samples, first), {})
        x, y = _run_own(self._part, Sampler(host_streams(streams.seeds), purpose, samples, first))
        if x.shape[-1] != self.data_info.features:
            registry.refuse(self._part, f"gives {self.data_info.features} features at first, and then {x.shape[-1]}")
        return Samples(streams.arrays.asarray(x), streams.arrays.asarray(y))


def _try_own(part: Part) -> int:
    """Return the number of features of a user's generator. Refuse it if a row would depend on what else is drawn."""
    seeds = np.arange(2)
    sampler = Sampler(host_streams(seeds), Purpose.TRAIN, TRIED_SAMPLES)
    x, y = _run_own(part, sampler)

    def agrees(other: Sampler, place: Any) -> bool:
        other_x, other_y = _run_own(part, other)
        return other_x.shape == x[place].shape and np.allclose(other_x, x[place]) and np.allclose(other_y, y[place])

    if not agrees(replace(sampler, streams=host_streams(seeds[1:])), np.s_[1:]):
        registry.refuse(part, "gives other data for the same seed. Draw only on the sampler, and keep the seeds apart")
    half = TRIED_SAMPLES // 2
    if part.fresh and not agrees(replace(sampler, samples=half, first=half), np.s_[:, half:]):
        registry.refuse(part, "makes a sample depend on the others, so dataset.fresh does not apply")
    return x.shape[-1]


def _run_own(part: Part, sampler: Sampler) -> tuple[np.ndarray, np.ndarray]:
    """Return the x and y of a user's generator, once they are checked."""
    result = registry.call(part, sampler, {})
    if isinstance(result, Samples):
        result = (result.x, result.y)
    if not isinstance(result, tuple) or len(result) != 2:
        registry.refuse(part, "must return x and y")
    x = registry.as_finite_array(part, "features", result[0])
    y = registry.as_finite_array(part, "targets", result[1])
    shape = (len(sampler.streams.seeds), sampler.samples)
    if x.shape[:-1] != shape or y.shape != shape or not x.size:
        wanted = f"x [seed, sample, feature] and y [seed, sample], here beginning {shape}"
        registry.refuse(part, f"must give {wanted}, but gives {x.shape} and {y.shape}")
    _check_labels(part, y)
    return x, y


def _check_labels(part: Part, y: np.ndarray) -> None:
    task = _task_of(part)
    if task.is_regression:
        return
    allowed = [-1, 1] if task.is_binary else list(range(task.classes))
    strays = y[~np.isin(y, allowed)]
    if strays.size:
        wanted = "-1 or 1" if task.is_binary else f"from 0 to {allowed[-1]}"
        registry.refuse(
            part,
            f"gives the label {strays[0]:g}, where each must be {wanted}. Declare any other number of classes, "
            "or 0 for regression, with @perceptron_lab.generator(classes=...)",
        )


def _task_of(part: Part) -> Task:
    classes = part.traits.classes
    classes = part.values.get(classes, classes)
    if classes == 1 or not isinstance(classes, int) or not 0 <= classes <= MOST_CLASSES:
        registry.refuse(part, f"has classes={classes}, which must be from 2 to {MOST_CLASSES}, or 0 for regression")
    return Task(classes)


def _training_samples(part: Part, features: int) -> int:
    if part.load is None:
        return part.samples
    samples = round(part.load * features)
    if not 1 <= samples <= MOST_SAMPLES:
        raise InputError(f"dataset.load={part.load:g} with {features:,} features gives {samples:,} samples.")
    return samples
