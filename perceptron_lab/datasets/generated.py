"""Data drawn from each seed's streams, on the device that will train on it.

A generator gives x [seed, sample, feature] and y [seed, sample]. Its training and test samples come from
different streams but share one hidden truth.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from perceptron_lab.datasets.record import Draw, Outline, Samples, Streams
from perceptron_lab.errors import InputError
from perceptron_lab.formulas import Array, Formula
from perceptron_lab.seeding import Purpose, normal, uniform


@dataclass(frozen=True)
class Sampler:
    """The random numbers for a training set or a test set."""

    streams: Streams
    purpose: Purpose
    samples: int
    first: int = 0  # the samples of the stream that come before these

    def per_sample(self, distribution: Formula, *shape: int, part: int = 0) -> Array:
        start = self.first * math.prod(shape)
        return self.streams.draw(distribution, self.purpose, self.samples, *shape, part=part, start=start)

    def hidden(self, distribution: Formula, *shape: int) -> Array:
        """[seed, 1, ...]: the truth that training and test sets share."""
        return self.streams.draw(distribution, Purpose.TEACHER, 1, *shape)

    def sign(self, values: Array) -> Array:
        return self.streams.arrays.asarray(values > 0, "float64") * 2.0 - 1.0

    def labels(self, side: Array, noise: float) -> Array:
        """The sign of `side`, flipped with probability `noise`."""
        return self.sign(side * self.sign(self.per_sample(uniform, part=1) + 1 - 2 * noise) if noise else side)


def teacher(sampler: Sampler, features: int, margin: float, noise: float) -> Samples:
    """Gaussian points labelled by a random hyperplane through the origin, then moved `margin` away from it."""
    arrays = sampler.streams.arrays
    direction = sampler.hidden(normal, features)
    direction = direction / arrays.xp.sqrt(arrays.dot(direction, direction))[..., None]
    x = sampler.per_sample(normal, features)
    side = arrays.dot(x, direction)
    if margin:
        x += (sampler.sign(side) * margin)[..., None] * direction
    return Samples(x, sampler.labels(side, noise), teacher=direction[:, 0])


def line(sampler: Sampler, noise: float) -> Samples:
    """Points uniform in [-1, 1]^2, labelled by their side of the line through two more such points."""
    ends, x = sampler.hidden(uniform, 2, 2), sampler.per_sample(uniform, 2)
    (px, py), (qx, qy) = ((ends[..., end, 0], ends[..., end, 1]) for end in (0, 1))
    return Samples(x, sampler.labels((qx - px) * (x[..., 1] - py) - (qy - py) * (x[..., 0] - px), noise))


def mitchell(sampler: Sampler) -> Samples:
    """Points uniform in [-4, 4]^2, positive where -2 + x1 + 2 x2 > 0."""
    x = 4 * sampler.per_sample(uniform, 2)
    return Samples(x, sampler.sign(x[..., 0] + 2 * x[..., 1] - 2))


def random_labels(sampler: Sampler, features: int) -> Samples:
    """Gaussian points labelled by coin toss."""
    return Samples(sampler.per_sample(normal, features), sampler.sign(sampler.per_sample(uniform, part=1)))


def double_moon(sampler: Sampler, margin: float, noise: float) -> Samples:
    """Two interlocking half rings of radius 10 and width 6, with `margin` between their flat sides."""
    xp = sampler.streams.arrays.xp
    chance = sampler.per_sample(uniform, 3)
    moon, angle = sampler.sign(chance[..., 0]), (chance[..., 1] + 1) * (math.pi / 2)
    radius = 10 + 3 * chance[..., 2]
    lower = (1 - moon) / 2
    x = xp.stack([radius * xp.cos(angle) + 10 * lower, moon * radius * xp.sin(angle) - margin * lower], -1)
    return Samples(x, sampler.labels(moon, noise))


def regression(sampler: Sampler, features: int, noise: float) -> Samples:
    """Gaussian points, and a random linear function of them with Gaussian noise of deviation `noise`."""
    x = sampler.per_sample(normal, features)
    y = sampler.streams.arrays.dot(x, sampler.hidden(normal, features)) / math.sqrt(features)
    return Samples(x, y + noise * sampler.per_sample(normal, part=1) if noise else y)


def blobs(sampler: Sampler, features: int, centers: int, spread: float) -> Samples:
    """A Gaussian cloud of deviation `spread` for each class, about a random centre of deviation 3."""
    arrays = sampler.streams.arrays
    centres = 3 * sampler.hidden(normal, centers, features)
    cloud = arrays.asarray((sampler.per_sample(uniform, part=1) + 1) * (centers * (0.5 - 2.0**-53)), "int64")
    own_draw = arrays.asarray(np.arange(len(cloud))[:, None])
    x = centres[own_draw, 0, cloud] + spread * sampler.per_sample(normal, features)
    return Samples(x, sampler.sign(cloud) if centers == 2 else arrays.asarray(cloud, "float64"))


def boolean(sampler: Sampler, features: int, chance: float, l: int, m: int, noise: float) -> Samples:  # noqa: E741
    """Bits that are each on with `chance`, positive where at least l of the first m are."""
    x = sampler.streams.arrays.asarray(sampler.per_sample(uniform, features) < 2 * chance - 1, "float64")
    return Samples(x, sampler.labels(x[..., :m].sum(-1) - l + 0.5, noise))


GENERATORS: dict[str, Callable[..., Samples]] = {
    generator.__name__: generator
    for generator in (teacher, line, mitchell, random_labels, double_moon, regression, blobs, boolean)
}


class Generated:
    def __init__(self, name: str, options: Mapping[str, Any]):
        if name != "regression" and options.get("noise", 0) > 1:
            raise InputError(f"dataset.noise={options['noise']} is a chance for {name}, so must be from 0 to 1.")
        if name == "teacher" and options["margin"] < 0:
            raise InputError(f"dataset.margin={options['margin']} must not be negative for teacher.")
        if name == "boolean" and not options["l"] <= options["m"] <= options["features"]:
            raise InputError("dataset=boolean needs dataset.l <= dataset.m <= dataset.features.")
        self._generator, self._options = GENERATORS[name], dict(options)
        take, features, classes = self._options.pop, options.get("features", 2), options.get("centers", 2)
        samples, load, _ = take("samples"), take("load", None), take("fresh", False)
        if load is not None and not 1 <= (samples := round(load * features)) <= 1e8:
            raise InputError(f"dataset.load={load:g} with {features:,} features gives {samples:,} samples.")
        self.outline = Outline(
            samples=samples,
            test_samples=take("test_samples"),
            validation_samples=take("validation_samples", 0),
            features=features,
            classes=() if name == "regression" else ("-1", "1") if classes == 2 else tuple(map(str, range(classes))),
            per_seed=take("resample"),
        )

    def draw(self, streams: Streams, fold: int = 0) -> Draw:
        outline = self.outline
        sizes = {
            Purpose.TRAIN: outline.samples,
            Purpose.TEST: outline.test_samples,
            Purpose.VALIDATION: outline.validation_samples,
        }
        return Draw._make(self._generate(streams, purpose, size) if size else None for purpose, size in sizes.items())

    def epochs(self, streams: Streams, first: int, last: int) -> Samples:
        """The fresh samples of those epochs, end to end. Epoch 0 has those of `draw`."""
        each = self.outline.samples
        return self._generate(streams, Purpose.TRAIN, (last - first) * each, first * each)

    def _generate(self, streams: Streams, purpose: Purpose, samples: int, first: int = 0) -> Samples:
        own = streams if self.outline.per_seed else replace(streams, seeds=np.zeros(1, dtype=np.int64))
        return self._generator(Sampler(own, purpose, samples, first), **self._options)
