"""Starting weights. Each function gives [seed, head, weight], or an array that broadcasts to that.

The bias is the last weight. `init.scale` multiplies the result, so every scale starts in the same direction.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from perceptron_lab import seeding
from perceptron_lab.datasets.record import Streams
from perceptron_lab.engine.problem import Problem
from perceptron_lab.errors import InputError
from perceptron_lab.formulas import Array, Formula


@dataclass(frozen=True)
class Start:
    """What a start may depend on."""

    streams: Streams
    features: int
    heads: int
    fit_bias: bool
    problem: Problem | None  # a module has none until it is fitted

    @property
    def width(self) -> int:
        return self.features + self.fit_bias

    @property
    def used(self) -> np.ndarray | None:
        """[seed, weight], with a bias last, where a seed's training rows may lack some features."""
        if not (self.problem and self.problem.narrowing):
            return None
        return np.pad(self.problem.narrowing.used, [(0, 0), (0, 1)], constant_values=True)

    def random(self, distribution: Formula) -> Array:
        # The bias is always drawn, so that the weights are the same without it.
        drawn = self.streams.draw(distribution, seeding.Purpose.START, self.heads, self.features + 1)
        if self.used is not None:  # a feature that training lacks takes no number from the stream
            ranks = self.used.cumsum(axis=1)[:, None]
            positions = np.arange(self.heads)[:, None] * ranks[..., -1:] + np.maximum(ranks - 1, 0)
            seeds = np.arange(len(drawn))[:, None, None]
            on_device = self.streams.arrays.asarray
            drawn = drawn.reshape(len(drawn), -1)[on_device(seeds), on_device(positions)]
        return drawn[..., : self.width]

    def for_rows(self, config: Mapping[str, Any], seed_places: Array, scale: np.ndarray | None) -> Array:
        """[row, head, weight] on the device, by the keys of a file in configs/init/."""
        backend, options = self.streams.arrays, dict(config)
        by_seed = backend.asarray(INITS[options.pop("name")](self, **options), "float64")
        by_seed = backend.xp.broadcast_to(by_seed, (len(self.streams.seeds), self.heads, self.width))
        starts = by_seed[backend.asarray(seed_places)]
        return starts if scale is None else starts * backend.asarray(scale)[:, None, None]


def zeros(start: Start) -> Array:
    return np.zeros((1, 1, start.width))


def normal(start: Start) -> Array:
    return start.random(seeding.normal)


def uniform(start: Start) -> Array:
    return start.random(seeding.uniform)


def xavier(start: Start) -> Array:
    """Glorot and Bengio's uniform start, with a bias of zero."""
    features = np.array([start.features]) if start.used is None else start.used[:, :-1].sum(axis=1)
    bounds = np.sqrt(6 / (features + start.heads))
    weights = uniform(start) * start.streams.arrays.asarray(bounds)[:, None, None]
    weights[..., start.features :] = 0.0
    return weights


def given(start: Start, weights: Sequence[float], bias: float) -> Array:
    check_given(weights, bias, start.features, start.fit_bias)
    return np.append(np.broadcast_to(weights, start.features), bias)[None, None, : start.width]


def least_squares(start: Start) -> Array:
    return start.problem.least_squares(start.fit_bias) if start.problem else zeros(start)


INITS: dict[str, Callable[..., Array]] = {
    init.__name__: init for init in (zeros, normal, uniform, xavier, given, least_squares)
}


def check_given(weights: Sequence[float] | None, bias: float, features: int, fit_bias: bool) -> None:
    if weights is None or len(weights) not in (1, features):
        raise InputError(
            f"init=given needs init.weights=[...] with one number for each of the {features} features, "
            f"or one for all, but has {0 if weights is None else len(weights)}."
        )
    if bias and not fit_bias:
        raise InputError(f"init.bias={bias} has no effect with fit_bias=false. Leave one of them out.")
