"""The penalties. Each gives a weight's new value, by way of `optimize`: the optimizer's step along a direction.

A penalty may ask for what an optimizer may, but has no state. For the bias, its numbers are 0.
"""

from collections.abc import Callable
from dataclasses import dataclass

from perceptron_lab.formulas import Array, Namespace
from perceptron_lab.keys import Key, Number
from perceptron_lab.learning.optimizers import OPTIMIZERS
from perceptron_lab.registry import Registry

type Optimize = Callable[[Array], Array]


@dataclass(frozen=True)
class PenaltyTraits:
    is_none: bool = False  # whether it leaves the optimizer's step as it is
    is_quadratic: bool = False  # whether it adds alpha |w|^2 to the loss, so that ridge regression gives the least


PENALTIES = Registry(
    "penalty", default="none", given=("optimize", *OPTIMIZERS.given), traits=PenaltyTraits, has_numbers_per_model=True
)
ALPHA = Key(1e-4, Number(0), "The penalty's strength.", is_per_model=True)


@PENALTIES.add(is_none=True)
def none(xp: Namespace, optimize: Optimize, direction: Array) -> Array:
    return optimize(direction)


@PENALTIES.add(alpha=ALPHA, is_quadratic=True)
def l2(xp: Namespace, optimize: Optimize, weight: Array, direction: Array, alpha: Array) -> Array:
    """Weight decay: the step is along g x - alpha w."""
    return optimize(direction + -alpha * weight)


@PENALTIES.add(alpha=ALPHA)
def l1(xp: Namespace, optimize: Optimize, direction: Array, rate: Array, alpha: Array) -> Array:
    """After the step, the weight moves toward 0 by lr alpha, and stops there."""
    moved = optimize(direction)
    shrink = rate * alpha
    return moved - xp.where(moved > shrink, shrink, xp.where(moved < -shrink, -shrink, moved))
