"""The optimizers: how one weight moves at a step. The formulas and defaults are those of `torch.optim`.

An optimizer returns the new `weight`, and the new value of each piece of its state. It may ask, by name, for:

    weight     its value now
    direction  g x, the rule's direction; for a batch, their mean or sum. The bias's x is 1
    rate       the learning rate at this step
    step       the step's number, from 1
    is_bias    whether this weight is the bias

A parameter that is declared above the function, or has a default, is a key. Any other is state: each weight has its
own, which starts at 0. `xp.total` sums over a model's weights.
"""

from dataclasses import dataclass

from perceptron_lab.formulas import Array, Namespace
from perceptron_lab.keys import Key, Number, flag
from perceptron_lab.registry import Registry

type Step = dict[str, Array]


@dataclass(frozen=True)
class OptimizerTraits:
    is_plain: bool = False  # whether its step is w += lr g x, which leaves a weight alone where x is 0


OPTIMIZERS = Registry(
    "optimizer",
    default="sgd",
    given=("weight", "direction", "rate", "step", "is_bias"),
    traits=OptimizerTraits,
    has_numbers_per_model=True,
)
EPS = Key(1e-8, Number(1e-30), "Added to the divisor, to keep it from 0.", is_per_model=True)


def _decay(default: float, of_what: str) -> Key:
    return Key(default, Number(0, 1 - 1e-7), f"The share of {of_what} that a step keeps.", is_per_model=True)


@OPTIMIZERS.add(is_plain=True)
def sgd(xp: Namespace, weight: Array, direction: Array, rate: Array) -> Step:
    """The plain step: w += lr g x."""
    return {"weight": weight + rate * direction}


@OPTIMIZERS.add(beta=_decay(0.9, "the velocity"), nesterov=Key(False, flag, "Whether to look a step ahead."))
def momentum(
    xp: Namespace, weight: Array, direction: Array, rate: Array, velocity: Array, beta: Array, nesterov: bool
) -> Step:
    """Polyak's heavy ball, or Nesterov's look ahead."""
    velocity = beta * velocity + direction
    heading = direction + beta * velocity if nesterov else velocity
    return {"weight": weight + rate * heading, "velocity": velocity}


@OPTIMIZERS.add(eps=EPS.with_default(1e-10))
def adagrad(xp: Namespace, weight: Array, direction: Array, rate: Array, squares: Array, eps: Array) -> Step:
    """Each weight's rate falls with the root of its summed squared directions."""
    squares = squares + direction * direction
    return {"weight": weight + rate * (direction / (xp.sqrt(squares) + eps)), "squares": squares}


@OPTIMIZERS.add(beta=_decay(0.99, "the mean square (torch's alpha)"), eps=EPS)
def rmsprop(
    xp: Namespace, weight: Array, direction: Array, rate: Array, square: Array, beta: Array, eps: Array
) -> Step:
    """As Adagrad, with a running mean in place of the sum."""
    square = beta * square + (1 - beta) * direction * direction
    return {"weight": weight + rate * (direction / (xp.sqrt(square) + eps)), "square": square}


@OPTIMIZERS.add(beta1=_decay(0.9, "the mean"), beta2=_decay(0.999, "the mean square"), eps=EPS)
def adam(
    xp: Namespace,
    weight: Array,
    direction: Array,
    rate: Array,
    step: Array,
    mean: Array,
    square: Array,
    beta1: Array,
    beta2: Array,
    eps: Array,
) -> Step:
    """Running means of the direction and of its square, each corrected for its start at 0."""
    mean = beta1 * mean + (1 - beta1) * direction
    square = beta2 * square + (1 - beta2) * direction * direction
    size = xp.sqrt(square) * (1 / xp.sqrt(1 - beta2**step)) + eps
    return {"weight": weight + rate / (1 - beta1**step) * (mean / size), "mean": mean, "square": square}


@OPTIMIZERS.add()
def exponentiated(xp: Namespace, weight: Array, direction: Array, rate: Array, is_bias: Array) -> Step:
    """w *= exp(lr g x), under a fixed threshold. With the perceptron rule and lr = ln(2) / 2, it is Winnow."""
    return {"weight": xp.where(is_bias, weight, weight * xp.exp(rate * direction))}


@OPTIMIZERS.add()
def spherical(xp: Namespace, weight: Array, direction: Array, rate: Array) -> Step:
    """A plain step, and then back to length 1."""
    moved = weight + rate * direction
    length = xp.sqrt(xp.total(moved * moved))
    return {"weight": moved * xp.where(length > 0, 1 / length, 1.0)}
