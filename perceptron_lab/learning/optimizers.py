"""The optimizers: how one weight moves at a step. The formulas and defaults are those of `torch.optim`.

An optimizer returns the new `weight`, and the new value of each piece of its state. It may ask, by name, for:

    weight     its value now
    direction  g x, the rule's direction; for a batch, their mean or sum. The bias's x is 1
    rate       the learning rate at this step
    step       the step's number, from 1
    is_bias    whether this weight is the bias

A parameter that is set in its file in configs/optimizer/, or has a default, is a number. Any other is state, which each
weight has of its own and which starts at 0. `xp.total` sums over a model's weights.
"""

from perceptron_lab.formulas import Array, Namespace

type Step = dict[str, Array]


def sgd(xp: Namespace, weight: Array, direction: Array, rate: Array) -> Step:
    return {"weight": weight + rate * direction}


def momentum(
    xp: Namespace, weight: Array, direction: Array, rate: Array, velocity: Array, beta: Array, nesterov: bool
) -> Step:
    """Polyak's heavy ball, or Nesterov's look ahead."""
    velocity = beta * velocity + direction
    return {"weight": weight + rate * (direction + beta * velocity if nesterov else velocity), "velocity": velocity}


def adagrad(xp: Namespace, weight: Array, direction: Array, rate: Array, squares: Array, eps: Array) -> Step:
    """Each weight's rate falls with the root of its summed squared directions."""
    squares = squares + direction * direction
    return {"weight": weight + rate * (direction / (xp.sqrt(squares) + eps)), "squares": squares}


def rmsprop(
    xp: Namespace, weight: Array, direction: Array, rate: Array, square: Array, beta: Array, eps: Array
) -> Step:
    """As Adagrad, with a running mean in place of the sum."""
    square = beta * square + (1 - beta) * direction * direction
    return {"weight": weight + rate * (direction / (xp.sqrt(square) + eps)), "square": square}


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


def exponentiated(xp: Namespace, weight: Array, direction: Array, rate: Array, is_bias: Array) -> Step:
    """w *= exp(lr g x), under a fixed threshold. With the perceptron rule and lr = ln(2) / 2, it is Winnow."""
    return {"weight": xp.where(is_bias, weight, weight * xp.exp(rate * direction))}


def spherical(xp: Namespace, weight: Array, direction: Array, rate: Array) -> Step:
    """A plain step, and then back to length 1."""
    moved = weight + rate * direction
    length = xp.sqrt(xp.total(moved * moved))
    return {"weight": moved * xp.where(length > 0, 1 / length, 1.0)}
