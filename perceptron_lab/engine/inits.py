"""Runs a learner's start, for the starting weights of its models."""

import functools
from collections.abc import Mapping

import numpy as np

from perceptron_lab import registry, seeding
from perceptron_lab.datasets.on_host import host_streams
from perceptron_lab.datasets.record import Streams
from perceptron_lab.engine.problem import Problem
from perceptron_lab.formulas import Array, Formula
from perceptron_lab.learning.learner import Learner
from perceptron_lab.learning.starts import Start

SCALE = "init.scale"


def starting_weights(
    learner: Learner, streams: Streams, features: int, heads: int, problem: Problem | None = None
) -> Array:
    """Return [seed, head, weight] on the streams' device, before any scale. A module has no problem until `fit`."""
    shape = (len(streams.seeds), heads, features + learner.fit_bias)
    if learner.init.is_own:
        _try_own(learner, features, heads)
        weights = _own_weights(learner, streams.seeds, features, heads, problem)
    else:
        weights = registry.call(learner.init, _start_for(learner, streams, features, heads, problem), {})
    device = streams.arrays
    return device.xp.broadcast_to(device.asarray(weights, "float64"), shape)


def largest_start(learner: Learner, features: int, heads: int, numbers: Mapping[str, np.ndarray]) -> float:
    """Return roughly how large the starting weights are, and refuse a start that does not suit this shape of data."""
    if learner.init.is_own or learner.init.traits.is_fixed:
        weights = starting_weights(learner, host_streams(np.array([learner.seed])), features, heads)
        return float(np.abs(weights).max())
    return float(np.max(numbers.get(SCALE, 0.0)))


def _start_for(learner: Learner, streams: Streams, features: int, heads: int, problem: Problem | None) -> Start:
    is_trained = problem.narrowing.used if problem and problem.narrowing else None  # [seed, feature]

    def random(distribution: Formula) -> Array:
        # The bias is always drawn, so that the weights are the same without it.
        drawn = streams.draw(distribution, seeding.Purpose.START, heads, features + 1)
        if is_trained is not None:
            drawn = _dealt_to_trained_features(drawn, is_trained, streams)
        return drawn[..., : features + learner.fit_bias]

    return Start(
        features=features,
        heads=heads,
        fit_bias=learner.fit_bias,
        random=random,
        asarray=streams.arrays.asarray,
        trained_features=np.array([features]) if is_trained is None else is_trained.sum(axis=1),
        solve=functools.partial(problem.least_squares, learner.fit_bias) if problem else None,
    )


def _dealt_to_trained_features(drawn: Array, is_trained: np.ndarray, streams: Streams) -> Array:
    """Deal out each seed's numbers so that a feature that its training rows lack takes none from the stream."""
    seeds, heads, _ = drawn.shape
    with_bias = np.pad(is_trained, [(0, 0), (0, 1)], constant_values=True)
    ranks = with_bias.cumsum(axis=1)[:, None]  # [seed, 1, weight], from 1
    head_starts = np.arange(heads)[:, None] * ranks[..., -1:]
    positions = head_starts + np.maximum(ranks - 1, 0)
    seed_places = np.arange(seeds)[:, None, None]
    on_device = streams.arrays.asarray
    return drawn.reshape(seeds, -1)[on_device(seed_places), on_device(positions)]


def _try_own(learner: Learner, features: int, heads: int) -> None:
    """Refuse a user's start if a row would depend on more than its own seed."""
    seeds = np.arange(2)
    together = _own_weights(learner, seeds, features, heads)
    alone = _own_weights(learner, seeds[1:], features, heads)
    if not np.allclose(together[1:], alone, atol=0):
        registry.refuse(
            learner.init, "gives other weights for the same seed. Draw only on the start, and keep the seeds apart"
        )


def _own_weights(
    learner: Learner, seeds: np.ndarray, features: int, heads: int, problem: Problem | None = None
) -> np.ndarray:
    """Run a user's start with NumPy, whatever the device, and check what it gives."""
    init = learner.init
    start = _start_for(learner, host_streams(seeds), features, heads, problem)
    shape = (len(seeds), heads, start.width)
    weights = registry.as_finite_array(init, "weights", registry.call(init, start, {}))
    try:
        return np.broadcast_to(weights, shape).copy()
    except ValueError:
        registry.refuse(init, f"must give [seed, head, weight], here of shape {shape}, not {weights.shape}")
