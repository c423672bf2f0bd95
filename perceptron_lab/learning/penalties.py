"""The penalties. Each gives a weight's new value, by way of `optimize`: the optimizer's step along a direction.

A penalty may ask for what an optimizer may, but has no state. For the bias, its numbers are 0.
"""

from collections.abc import Callable

from perceptron_lab.formulas import Array, Namespace

type Optimize = Callable[[Array], Array]


def none(xp: Namespace, optimize: Optimize, direction: Array) -> Array:
    return optimize(direction)


def l2(xp: Namespace, optimize: Optimize, weight: Array, direction: Array, alpha: Array) -> Array:
    """Weight decay: the step is along g x - alpha w."""
    return optimize(direction + -alpha * weight)


def l1(xp: Namespace, optimize: Optimize, direction: Array, rate: Array, alpha: Array) -> Array:
    """After the step, the weight moves toward 0 by lr alpha, and stops there."""
    moved, shrink = optimize(direction), rate * alpha
    return moved - xp.where(moved > shrink, shrink, xp.where(moved < -shrink, -shrink, moved))
