"""The learning rules.

A rule returns g in the update `w += lr * g * x`, `b += lr * g`. It may ask, by name, for:

    score   z = w.x + b
    target  t: +1 or -1 for classes, any number for regression
    output  o: the predicted class, +1 or -1
    rate    the learning rate at this step
    norm    the squared length of x

Any other parameter, such as `margin`, is a key of the rule. It is declared above the function, beside the loss that
reports on the rule and the stop test that suits it.
"""

from perceptron_lab.formulas import Array, Formula, Namespace
from perceptron_lab.learning.parts import LOSS, MARGIN, STOP, TIE, RuleRegistry

RULES = RuleRegistry(
    "rule",
    default="perceptron",
    given=("score", "target", "output", "rate", "norm"),
    common_keys={"loss": LOSS, "stop": STOP},
    has_numbers_per_model=True,
)


@RULES.add(loss="zero_one", stop="clean_epoch", tie=TIE)
def perceptron(xp: Namespace, target: Array, output: Array) -> Array:
    """Rosenblatt's rule: g = t - o."""
    return target - output


@RULES.add(loss="squared", stop="loss_gap")
def delta(xp: Namespace, score: Array, target: Array) -> Array:
    """The Widrow-Hoff rule, gradient descent on the squared loss: g = t - z."""
    return target - score


@RULES.add(loss="absolute", stop="loss_gap")
def l1(xp: Namespace, score: Array, target: Array) -> Array:
    """Gradient descent on the absolute loss: g = sign(t - z)."""
    return xp.where(target > score, 1.0, xp.where(target < score, -1.0, 0.0))


@RULES.add(loss="hinge", stop="clean_epoch", margin=MARGIN)
def hinge(xp: Namespace, score: Array, target: Array, margin: Array) -> Array:
    """The margin perceptron: g = t if t z <= margin, else 0."""
    return xp.where(target * score <= margin, target, 0.0)


@RULES.add(loss="log", stop="loss_gap")
def logistic(xp: Namespace, score: Array, target: Array) -> Array:
    """Gradient descent on the log loss: g = t / (1 + exp(t z))."""
    return target / (1.0 + xp.exp(target * score))


@RULES.add(loss="hinge", stop="separated", margin=MARGIN)
def passive_aggressive(xp: Namespace, score: Array, target: Array, rate: Array, norm: Array, margin: Array) -> Array:
    """PA-I: a step of (margin - t z) / |x|^2, which repairs the margin, but of at most the rate."""
    shortfall = margin - target * score
    capped = xp.where(shortfall < rate * norm, shortfall / (rate * norm), 1.0)
    return xp.where(shortfall > 0.0, target * capped, 0.0)


@RULES.add(loss="zero_one", stop="separated")
def adatron(xp: Namespace, score: Array, target: Array) -> Array:
    """The AdaTron: g = -z on a mistake, so a rate of 1 / |x|^2 just repairs it. It never leaves zero weights."""
    return xp.where(target * score < 0.0, -score, 0.0)


@RULES.add(loss="zero_one", stop="separated")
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


OUTPUTS: dict[str, Formula] = {"negative": tie_negative, "positive": tie_positive, "mistake": tie_mistake}
