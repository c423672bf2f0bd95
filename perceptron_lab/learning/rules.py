"""The learning rules.

A rule returns g in the update `w += lr * g * x`, `b += lr * g`. It may ask, by name, for:

    score   z = w.x + b
    target  t: +1 or -1 for classes, any number for regression
    output  o: the predicted class, +1 or -1
    rate    the learning rate at this step
    norm    the squared length of x

Any other parameter, such as `margin`, is a number set in the rule's file in configs/rule/.
"""

from perceptron_lab.formulas import Array, Namespace


def perceptron(xp: Namespace, target: Array, output: Array) -> Array:
    """Rosenblatt's rule: g = t - o."""
    return target - output


def delta(xp: Namespace, score: Array, target: Array) -> Array:
    """The Widrow-Hoff rule, gradient descent on the squared loss: g = t - z."""
    return target - score


def l1(xp: Namespace, score: Array, target: Array) -> Array:
    """Gradient descent on the absolute loss: g = sign(t - z)."""
    return xp.where(target > score, 1.0, xp.where(target < score, -1.0, 0.0))


def hinge(xp: Namespace, score: Array, target: Array, margin: Array) -> Array:
    """The margin perceptron: g = t if t z <= margin, else 0."""
    return xp.where(target * score <= margin, target, 0.0)


def logistic(xp: Namespace, score: Array, target: Array) -> Array:
    """Gradient descent on the log loss: g = t / (1 + exp(t z))."""
    return target / (1.0 + xp.exp(target * score))


def passive_aggressive(xp: Namespace, score: Array, target: Array, rate: Array, norm: Array, margin: Array) -> Array:
    """PA-I: a step of (margin - t z) / |x|^2, which repairs the margin, but of at most the rate."""
    shortfall = margin - target * score
    capped = xp.where(shortfall < rate * norm, shortfall / (rate * norm), 1.0)
    return xp.where(shortfall > 0.0, target * capped, 0.0)


def adatron(xp: Namespace, score: Array, target: Array) -> Array:
    """The AdaTron: g = -z on a mistake, so a rate of 1 / |x|^2 just repairs it. It never leaves zero weights."""
    return xp.where(target * score < 0.0, -score, 0.0)


def hebb(xp: Namespace, target: Array) -> Array:
    """Hebb's rule, which learns from every sample, right or wrong: g = t."""
    return target


# The output o, for each meaning of a score of exactly zero


def tie_negative(xp: Namespace, score: Array) -> Array:
    return xp.where(score > 0.0, 1.0, -1.0)


def tie_positive(xp: Namespace, score: Array) -> Array:
    return xp.where(score >= 0.0, 1.0, -1.0)


def tie_mistake(xp: Namespace, score: Array, target: Array) -> Array:
    return xp.where(target * score > 0.0, target, -target)
