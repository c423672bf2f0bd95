"""Learning-rate schedules: each gives the factor on `lr`.

`epoch` and `step` count from 0. A step is one change of the weights: a sample, or a batch of them.
"""

from dataclasses import dataclass

from perceptron_lab.formulas import Array, Namespace
from perceptron_lab.keys import Key, Number
from perceptron_lab.registry import Registry


@dataclass(frozen=True)
class ScheduleTraits:
    is_constant: bool = False  # whether its factor is always 1


SCHEDULES = Registry(
    "schedule",
    default="constant",
    given=("epoch", "step"),
    advice="It takes xp first. epoch and step are arrays, so use xp.where and xp.cos, not `if` and math.cos",
    traits=ScheduleTraits,
)


@SCHEDULES.add(is_constant=True)
def constant(xp: Namespace) -> Array:
    return 1.0


@SCHEDULES.add(decay=Key(1.0, Number(0), "The rate is lr / (1 + decay * epoch)."))
def inverse_epoch(xp: Namespace, epoch: Array, decay: Array) -> Array:
    return 1.0 / (1.0 + decay * epoch)


@SCHEDULES.add(power=Key(0.5, Number(0, 10), "The rate is lr / (1 + step)^power."))
def inverse_scaling(xp: Namespace, step: Array, power: Array) -> Array:
    return 1.0 / (1.0 + step) ** power


@SCHEDULES.add(gamma=Key(0.95, Number(1e-150, 1), "The rate is lr * gamma^epoch."))
def exponential(xp: Namespace, epoch: Array, gamma: Array) -> Array:
    return gamma**epoch
