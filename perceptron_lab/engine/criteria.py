"""The numbers that each model's reviews compare with: its goal, and the bounds beyond which it has diverged."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from perceptron_lab.engine.compose import ridge_option
from perceptron_lab.engine.problem import Problem
from perceptron_lab.formulas import Array
from perceptron_lab.learning.learner import Learner

NO_LIMIT = 1e300  # finite, so that an infinite weight or loss still exceeds it

type Numbers = Mapping[str, Array]  # [row], by key: `seed`, `draw`, `lr`, `tol`, and `Learner.numbers`


@dataclass(frozen=True)
class Criteria:
    """Works them out on the device, when they are asked for. Each broadcasts to [row, head]."""

    problem: Problem
    learner: Learner
    rows: Numbers
    start_loss: Array  # [row, head]

    @cached_property
    def tol(self) -> Array:
        return self.rows["tol"][:, None]

    @cached_property
    def goal(self) -> Array:
        """The loss that leaves `tol` of the gap between the best constant's loss and the least."""
        problem = self.problem
        loss = self.learner.loss
        zero = self._by_row(problem.zero_loss(loss))
        baseline = self._by_row(problem.least_constant_loss(loss)) if self.learner.fit_bias else zero
        least = self._least_loss(baseline)
        gap = baseline - least
        beats_the_constant = gap > 1e-9 * baseline + 1e-24 * zero  # by more than rounding
        scale = problem.backend.xp.where(beats_the_constant, gap, zero)
        return (least + self.tol * scale) * self._margin()

    @cached_property
    def ceiling(self) -> Array:
        """The loss above which a model has diverged."""
        xp = self.problem.backend.xp
        if not self.learner.loss.can_grow:
            return xp.full_like(self.start_loss, NO_LIMIT)
        zero = self._by_row(self.problem.zero_loss(self.learner.loss)) * self._margin()
        reference = xp.maximum(self.start_loss, zero)
        reference = xp.where(reference > 0, reference, 1.0)
        factor = self.learner.divergence
        return factor * reference.clip(max=NO_LIMIT / factor)

    @cached_property
    def safe_length(self) -> Array:
        """The length up to which weights are sure to stay under the ceiling, so that their loss is not needed."""
        problem = self.problem
        if not self.learner.loss.can_grow:
            return self.ceiling
        largest_target = 1.0
        if problem.task.is_regression:
            largest_target = self._by_row(np.abs(problem.targets[0]).max(1)[:, None])
        heaviest = float(problem.train.weight.max()) if problem.is_weighted else 1.0
        # No loss exceeds (|z| + |t| + margin + 1)^2, and |z| <= |w| * radius. The half leaves room for rounding.
        largest_score = problem.backend.xp.sqrt(self.ceiling / heaviest) / 2 - largest_target - self._margin() - 1
        return largest_score / self._by_row(problem.radius[:, None])

    def _least_loss(self, baseline: Array) -> Array:
        problem = self.problem
        backend = problem.backend
        ridge = ridge_option(self.learner)
        if not ridge:
            return self._by_row(problem.least_loss(self.learner.loss, self.learner.fit_bias))
        draws = backend.to_host(self.rows["draw"])
        alphas = backend.to_host(self.rows[ridge])
        gain = problem.gain_under_ridge(self.learner.fit_bias, draws, alphas)
        return (baseline - backend.asarray(gain)).clip(min=0)

    def _margin(self) -> Array:
        """A loss's landmarks are known for a margin of 1, and scale with the margin."""
        if self.learner.loss.has_margin and "rule.margin" in self.rows:
            return self.rows["rule.margin"][:, None]
        return 1.0

    def _by_row(self, by_draw: np.ndarray) -> Array:
        return self.problem.backend.asarray(by_draw)[self.rows["draw"]]
