"""Learning-rate schedules: each gives the factor on `lr`.

`epoch` and `step` count from 0. A step is one change of the weights: a sample, or a batch of them.
"""

from perceptron_lab.formulas import Array, Namespace


def constant(xp: Namespace) -> Array:
    return 1.0


def inverse_epoch(xp: Namespace, epoch: Array, decay: Array) -> Array:
    return 1.0 / (1.0 + decay * epoch)


def inverse_scaling(xp: Namespace, step: Array, power: Array) -> Array:
    return 1.0 / (1.0 + step) ** power


def exponential(xp: Namespace, epoch: Array, gamma: Array) -> Array:
    return gamma**epoch
