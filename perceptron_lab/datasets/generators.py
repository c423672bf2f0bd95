"""The built-in generators of data. Each gives x [seed, sample, feature] and y [seed, sample].

A generator's training and test samples come from different streams, but share one hidden truth.
"""

import math

import numpy as np

from perceptron_lab.datasets.generated import Sampler, generator
from perceptron_lab.datasets.kinds import Values
from perceptron_lab.datasets.record import Samples
from perceptron_lab.errors import InputError
from perceptron_lab.keys import Key, Number, whole

FEATURES = Key(10, whole(1, 1e6), "The features of a sample.")
MARGINS = Number(-1e6, 1e6)
DEVIATIONS = Number(0, 1e6)
LABEL_NOISE = Key(0.0, DEVIATIONS, "The chance that a label is flipped.")


def _check_label_noise(name: str, values: Values) -> None:
    if values["noise"] > 1:
        raise InputError(f"dataset.noise={values['noise']} is a chance for {name}, so must be from 0 to 1.")


def _check_teacher(name: str, values: Values) -> None:
    _check_label_noise(name, values)
    if values["margin"] < 0:
        raise InputError(f"dataset.margin={values['margin']} must not be negative for {name}.")


def _check_boolean(name: str, values: Values) -> None:
    _check_label_noise(name, values)
    if not values["l"] <= values["m"] <= values["features"]:
        raise InputError(f"dataset={name} needs dataset.l <= dataset.m <= dataset.features.")


@generator(
    features=FEATURES,
    margin=Key(0.1, MARGINS, "Each point is moved this far away from the hyperplane."),
    noise=LABEL_NOISE,
    has_teacher=True,
    check=_check_teacher,
)
def teacher(sampler: Sampler, features: int, margin: float, noise: float) -> Samples:
    """Gaussian points labelled by a random hyperplane through the origin, then moved `margin` away from it."""
    direction = sampler.hidden_normal(features)
    direction = direction / sampler.xp.sqrt(sampler.dot(direction, direction))[..., None]
    x = sampler.normal(features)
    side = sampler.dot(x, direction)
    if margin:
        x += (sampler.sign(side) * margin)[..., None] * direction
    return Samples(x, sampler.labels(side, noise), teacher=direction[:, 0])


@generator(noise=LABEL_NOISE, check=_check_label_noise)
def line(sampler: Sampler, noise: float) -> Samples:
    """Points uniform in [-1, 1]^2, labelled by their side of the line through two more such points."""
    ends = sampler.hidden_uniform(2, 2)
    along = ends[..., 1, :] - ends[..., 0, :]
    x = sampler.uniform(2)
    side = along[..., 0] * (x[..., 1] - ends[..., 0, 1])  # a coordinate at a time, which needs no copy of x
    side -= along[..., 1] * (x[..., 0] - ends[..., 0, 0])
    return Samples(x, sampler.labels(side, noise))


@generator()
def mitchell(sampler: Sampler) -> Samples:
    """Points uniform in [-4, 4]^2, positive where -2 + x1 + 2 x2 > 0."""
    x = 4 * sampler.uniform(2)
    return Samples(x, sampler.sign(x[..., 0] + 2 * x[..., 1] - 2))


@generator(samples=30, features=FEATURES.with_default(20))
def random_labels(sampler: Sampler, features: int) -> Samples:
    """Gaussian points labelled by coin toss."""
    return Samples(sampler.normal(features), sampler.sign(sampler.uniform(part=1)))


@generator(
    samples=200,
    margin=Key(1.0, MARGINS, "The gap between the moons; below 0 no line separates them."),
    noise=LABEL_NOISE,
    check=_check_label_noise,
)
def double_moon(sampler: Sampler, margin: float, noise: float) -> Samples:
    """Two interlocking half rings of radius 10 and width 6, with `margin` between their flat sides."""
    xp = sampler.xp
    chance = sampler.uniform(3)
    moon = sampler.sign(chance[..., 0])
    angle = (chance[..., 1] + 1) * (math.pi / 2)
    radius = 10 + 3 * chance[..., 2]
    is_lower = (1 - moon) / 2
    across = radius * xp.cos(angle) + 10 * is_lower
    up = moon * radius * xp.sin(angle) - margin * is_lower
    return Samples(xp.stack([across, up], -1), sampler.labels(moon, noise))


@generator(features=FEATURES, noise=Key(0.1, DEVIATIONS, "The standard deviation of each target's noise."), classes=0)
def regression(sampler: Sampler, features: int, noise: float) -> Samples:
    """Gaussian points, and a random linear function of them with Gaussian noise of deviation `noise`."""
    x = sampler.normal(features)
    y = sampler.dot(x, sampler.hidden_normal(features)) / math.sqrt(features)
    if noise:
        y = y + noise * sampler.normal(part=1)
    return Samples(x, y)


@generator(
    features=FEATURES.with_default(2),
    centers=Key(2, whole(2, 1000), "The classes."),
    spread=Key(1.0, DEVIATIONS, "Each cloud's standard deviation; the centres' is 3."),
    classes="centers",
)
def blobs(sampler: Sampler, features: int, centers: int, spread: float) -> Samples:
    """A Gaussian cloud of deviation `spread` for each class, about a random centre of deviation 3."""
    asarray = sampler.streams.arrays.asarray
    centres = 3 * sampler.hidden_normal(centers, features)
    nearly_half = 0.5 - 2.0**-53  # so that rounding cannot reach `centers`
    cloud = asarray((sampler.uniform(part=1) + 1) * (centers * nearly_half), "int64")
    seed_places = asarray(np.arange(len(cloud))[:, None])
    x = centres[seed_places, 0, cloud] + spread * sampler.normal(features)
    y = sampler.sign(cloud) if centers == 2 else asarray(cloud, "float64")
    return Samples(x, y)


@generator(
    features=FEATURES.with_default(20),
    l=Key(3, whole(1, 1e6), "The bits that must be on, among the first m."),
    m=Key(5, whole(1, 1e6), "The bits that matter."),
    chance=Key(0.5, Number(0, 1), "The chance that a bit is on."),
    noise=LABEL_NOISE,
    check=_check_boolean,
)
def boolean(sampler: Sampler, features: int, chance: float, l: int, m: int, noise: float) -> Samples:  # noqa: E741
    """Bits that are each on with `chance`, positive where at least l of the first m are."""
    is_on = sampler.uniform(features) < 2 * chance - 1
    x = sampler.streams.arrays.asarray(is_on, "float64")
    return Samples(x, sampler.labels(x[..., :m].sum(-1) - l + 0.5, noise))
