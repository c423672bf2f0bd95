"""Data on its device, with the facts about it that stop tests need. Each fact is worked out once."""

from functools import cached_property, partial

import numpy as np

from perceptron_lab import optimum, rules
from perceptron_lab.backends.contract import Backend
from perceptron_lab.datasets.record import Samples
from perceptron_lab.formulas import Array, Formula
from perceptron_lab.waiting import patiently

SOLVING = "Finding the least loss on the training data, which stop=loss_gap measures against."


class Problem:
    def __init__(self, backend: Backend, train: Samples, test: Samples | None, classes: int, dtype: str):
        """`classes` is 0 for regression."""
        self.backend, self.classes, self.dtype = backend, classes, dtype
        self.heads = classes if classes > 2 else 1
        self.draws, self.samples, self.features = train.x.shape
        self.train = self._on_device(train)
        self.test = self._on_device(test) if test else None
        self._unrounded_x = train.x  # a solver would take the rounding of float32 for one more feature
        self._least_losses: dict[tuple[Formula, bool], np.ndarray] = {}

    def _on_device(self, samples: Samples) -> Samples:
        return Samples(*(self.backend.asarray(values, self.dtype) for values in (samples.x, samples.y)))

    def _on_host(self, values: Array) -> np.ndarray:
        return self.backend.to_host(values).astype(float, copy=False)

    @cached_property
    def targets(self) -> np.ndarray:
        """[head, draw, sample], on the host."""
        y = self._on_host(self.train.y)
        return np.where(y == np.arange(self.heads)[:, None, None], 1.0, -1.0) if self.heads > 1 else y[None]

    @cached_property
    def norms(self) -> Array:
        """[draw, sample]: each sample's squared length."""
        return self.backend.dot(self.train.x, self.train.x)

    @cached_property
    def radius(self) -> np.ndarray:
        """[draw]: the longest sample's length, with a bias feature."""
        return np.sqrt(self._on_host(self.backend.xp.amax(self.norms, 1)) + 1)

    @cached_property
    def _condensed(self) -> Samples:
        x, targets = self._on_host(self.train.x), self.targets[0]
        return Samples(*patiently(lambda: optimum.condense(x, targets), SOLVING))

    def _condenses(self, loss: Formula) -> bool:
        return loss is rules.squared_loss and self.heads == 1 and self.samples >= 1.25 * (self.features + 2)

    def gauge(self, loss: Formula) -> Samples:
        """The fewest samples that give the training loss."""
        return self._on_device(self._condensed) if self._condenses(loss) else self.train

    def least_loss(self, loss: Formula, fit_bias: bool) -> np.ndarray:
        """[draw, head]: see `optimum.least_loss`."""
        if (loss, fit_bias) not in self._least_losses:
            if self._condenses(loss) and self.dtype == "float64":
                x, targets = self._condensed.x, self._condensed.y[None]
            else:
                x, targets = self._on_host(self._unrounded_x), self.targets
            solve = partial(optimum.least_loss, loss, optimum.design_matrix(x, fit_bias), targets)
            self._least_losses[loss, fit_bias] = patiently(solve, SOLVING).T
        return self._least_losses[loss, fit_bias]

    def least_constant_loss(self, loss: Formula) -> np.ndarray:
        """[draw, head]: see `optimum.least_constant_loss`."""
        return np.stack([optimum.least_constant_loss(loss, each) for each in self.targets], axis=1)

    def zero_loss(self, loss: Formula) -> np.ndarray:
        """[draw, head]: the loss of zero weights. The hinge loss's is for a margin of 1."""
        if not self.classes:
            return loss(np, 0.0, self.targets[0]).mean(axis=1, keepdims=True)
        at_zero = {rules.log_loss: np.log(2), rules.zero_one_loss: 0.5}.get(loss, 1.0)
        return np.full((self.draws, self.heads), at_zero)

    def least_squares(self, fit_bias: bool) -> np.ndarray:
        """[draw, head, weight]."""
        design = optimum.design_matrix(self._on_host(self._unrounded_x), fit_bias)
        solve = partial(optimum.least_squares, design, self.targets.transpose(1, 2, 0))
        return patiently(solve, "Finding the least-squares weights, for init=least_squares.").mT
