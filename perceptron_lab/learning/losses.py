"""The losses, each with all that is known of it. A loss's formula may ask for what a rule may."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from perceptron_lab.formulas import Array, Formula, Namespace, apply, inputs
from perceptron_lab.learning import optimum


@dataclass(frozen=True)
class Loss:
    """A loss's formula, and the landmarks that stop tests and reports measure it against.

    Targets and sample weights are [draw, sample]. A margin is taken as 1; the loss scales with it.
    """

    formula: Formula
    least: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray] | None  # of a basis, targets and weights
    best_score: Callable[
        [np.ndarray, np.ndarray], np.ndarray
    ]  # [draw]: the constant that does best, of targets and weights
    needs_classes: bool
    is_descended: bool  # its rule nears the least loss for ever, rather than coming to rest
    is_quadratic: bool = False

    @property
    def can_grow(self) -> bool:
        """Whether it grows with the score. A count of mistakes does not."""
        return "score" in inputs(self.formula)

    @property
    def has_margin(self) -> bool:
        return "margin" in inputs(self.formula)

    def of_constant(
        self, score: np.ndarray | float, targets: np.ndarray, weights: np.ndarray | float = 1.0
    ) -> np.ndarray:
        """Return [draw]: the mean loss of giving all of a draw's samples one score."""
        score = np.reshape(score, (-1, 1))
        known = {"score": score, "target": targets, "output": np.where(score > 0, 1.0, -1.0), "margin": 1.0}
        return (apply(self.formula, np, known) * weights).mean(axis=1)

    def least_of(self, design: np.ndarray, targets: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        """Return [head, draw]: the least mean loss that any weights reach, from targets [head, draw, sample]."""
        if not self.least:
            return np.zeros(targets.shape[:2])
        if weights is None:
            weights = np.ones_like(targets[0])
        with optimum.one_thread():
            basis = optimum.whiten(design)
            return np.stack([self.least(basis, head_targets, weights) for head_targets in targets])


def zero_one(xp: Namespace, target: Array, output: Array) -> Array:
    """1 if o is not t, else 0."""
    return xp.where(output != target, 1.0, 0.0)


def squared(xp: Namespace, score: Array, target: Array) -> Array:
    """(z - t)^2."""
    return (score - target) * (score - target)


def absolute(xp: Namespace, score: Array, target: Array) -> Array:
    """|z - t|."""
    return xp.abs(score - target)


def hinge(xp: Namespace, score: Array, target: Array, margin: Array) -> Array:
    """max(0, margin - t z)."""
    return xp.where(target * score > margin, 0.0, margin - target * score)


def log(xp: Namespace, score: Array, target: Array) -> Array:
    """log(1 + exp(-t z)), arranged so that exp cannot overflow."""
    agreement = target * score
    return xp.log1p(xp.exp(-xp.abs(agreement))) - xp.where(agreement > 0.0, 0.0, agreement)


def _mean(targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return (targets * weights).sum(axis=1) / weights.sum(axis=1)


def _median(targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    order = targets.argsort(axis=1)
    weight_so_far = np.take_along_axis(weights, order, 1).cumsum(axis=1)
    middle = (2 * weight_so_far >= weight_so_far[:, -1:]).argmax(axis=1)
    in_order = np.take_along_axis(targets, order, 1)
    return in_order[np.arange(len(targets)), middle]


def _log_odds(targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    nearly_one = 1 - 1e-15  # so that data of one class has finite odds
    return 2 * np.arctanh(np.clip(_mean(targets, weights), -nearly_one, nearly_one))


LOSSES = {
    # The least zero-one loss is taken as 0. That is exact for separable data; for other data it is NP-hard.
    "zero_one": Loss(zero_one, None, _median, needs_classes=True, is_descended=False),
    "squared": Loss(
        squared, optimum.least_squared_loss, _mean, needs_classes=False, is_descended=True, is_quadratic=True
    ),
    "absolute": Loss(absolute, optimum.least_absolute_loss, _median, needs_classes=False, is_descended=True),
    "hinge": Loss(hinge, optimum.least_hinge_loss, _median, needs_classes=True, is_descended=False),
    "log": Loss(log, optimum.least_log_loss, _log_odds, needs_classes=True, is_descended=True),
}
