"""The starts, which `init` chooses among. Each gives weights [seed, head, weight], or what broadcasts to that.

The bias is the last weight. The key `scale` multiplies the result, so every scale starts in the same direction.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from perceptron_lab import seeding
from perceptron_lab.errors import InputError
from perceptron_lab.formulas import Array, Formula
from perceptron_lab.keys import Key, Number, OrNone, finite_numbers
from perceptron_lab.registry import Registry


@dataclass(frozen=True)
class Start:
    """What a start may depend on."""

    features: int
    heads: int
    fit_bias: bool
    random: Callable[[Formula], Array]  # draws [seed, head, weight] from a distribution, the same at each call
    asarray: Callable[[np.ndarray], Array]  # moves an array to where those numbers are
    trained_features: np.ndarray  # [seed], or [1]: how many of the features the training rows have
    solve: Callable[[], Array] | None  # gives the least-squares weights, once there is data

    @property
    def width(self) -> int:
        """The number of weights in a head, with any bias."""
        return self.features + self.fit_bias

    def normal(self) -> Array:
        return self.random(seeding.normal)

    def uniform(self) -> Array:
        return self.random(seeding.uniform)


@dataclass(frozen=True)
class StartTraits:
    needs_data: bool = False
    is_fixed: bool = False  # whether its keys spell out the weights, which may then be of any size or number


STARTS = Registry("init", default="normal", traits=StartTraits)


@STARTS.add()
def zeros(start: Start) -> Array:
    return np.zeros((1, 1, start.width))


@STARTS.add(scale=Key(1.0, Number(0), "The standard deviation of each weight and the bias.", is_per_model=True))
def normal(start: Start) -> Array:
    return start.normal()


@STARTS.add(scale=Key(1.0, Number(0), "Each weight and the bias lie in [-scale, scale).", is_per_model=True))
def uniform(start: Start) -> Array:
    return start.uniform()


@STARTS.add()
def xavier(start: Start) -> Array:
    """Glorot and Bengio's uniform start, with a bias of zero."""
    bounds = np.sqrt(6 / (start.trained_features + start.heads))
    weights = start.uniform() * start.asarray(bounds)[:, None, None]
    weights[..., start.features :] = 0.0
    return weights


@STARTS.add(
    weights=Key(None, OrNone(finite_numbers), "A list with a number for each feature, or one for all.", is_list=True),
    bias=Key(0.0, Number(), "The starting bias."),
    is_fixed=True,
)
def given(start: Start, weights: Sequence[float] | None, bias: float) -> Array:
    """The user's own numbers."""
    count = 0 if weights is None else len(weights)
    if weights is None or count not in (1, start.features):
        raise InputError(
            f"init=given needs init.weights=[...] with one number for each of the {start.features} features, "
            f"or one for all, but has {count}."
        )
    if bias and not start.fit_bias:
        raise InputError(f"init.bias={bias} has no effect with fit_bias=false. Leave one of them out.")
    with_bias = np.append(np.broadcast_to(weights, start.features), bias)
    return with_bias[None, None, : start.width]


@STARTS.add(needs_data=True)
def least_squares(start: Start) -> Array:
    """The weights with the least squared loss on the training data. A module has zeros until it is fitted."""
    return start.solve() if start.solve else zeros(start)
