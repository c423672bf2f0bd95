"""Data on its device, with the facts about it that stop tests need. Each fact is worked out once."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from perceptron_lab.backends.contract import Backend
from perceptron_lab.datasets.narrowing import Narrowing
from perceptron_lab.datasets.record import Samples
from perceptron_lab.datasets.sparse import SparseDraws
from perceptron_lab.errors import InputError
from perceptron_lab.formulas import Array
from perceptron_lab.learning import optimum
from perceptron_lab.learning.losses import Loss
from perceptron_lab.task import Task
from perceptron_lab.waiting import patiently

SOLVING = "Finding the least loss on the training data, which stop=loss_gap measures against."


class Problem:
    def __init__(
        self,
        backend: Backend,
        train: Samples,
        classes: int,
        dtype: str,
        held_out: dict[str, Samples] | None = None,
        balances_classes: bool = False,
        later_epochs: Callable[[int, int], Samples] | None = None,
        narrowing: Narrowing | None = None,
    ):
        """`classes` is 0 for regression. `held_out` may hold `test` and `validation`.

        For fresh data, `train` is the first epoch's, and `later_epochs(first, last)` gives those epochs' end to end.
        With a `narrowing`, the samples have only each draw's own features.
        """
        self.backend, self.classes, self.dtype, self.later_epochs = backend, classes, dtype, later_epochs
        self.narrowing = narrowing
        self.task = Task(classes)
        self.heads = self.task.heads
        self.draws, self.samples, self.features = train.x.shape
        self._sparse = train.is_sparse and backend.takes_sparse
        self.train = self.on_device(self._balanced(train) if balances_classes else train)
        self.held_out = {name: self.on_device(self._weighed_alike(each)) for name, each in (held_out or {}).items()}
        self._balances, self._given = balances_classes, train
        self._least_losses: dict[tuple[Loss, bool], np.ndarray] = {}

    @property
    def is_weighted(self) -> bool:
        return self.train.weight is not None

    def on_device(self, samples: Samples) -> Samples:
        if self._sparse:
            x = (samples.x if samples.is_sparse else SparseDraws.of(samples.x[0])).astype(self.dtype)
        else:
            x = self.backend.asarray(samples.x.to_dense() if samples.is_sparse else samples.x, self.dtype)
        y, weight = (
            each if each is None else self.backend.asarray(each, self.dtype) for each in (samples.y, samples.weight)
        )
        return replace(samples, x=x, y=y, weight=weight)

    @cached_property
    def validation(self) -> Samples:
        """As training judges it: with its classes balanced, if those of the training samples are."""
        samples = self.held_out["validation"]
        return self.on_device(self._balanced(samples)) if self._balances else samples

    def dense(self) -> "Problem":
        """For a step that moves every weight."""
        return self._densified if self._sparse else self

    @cached_property
    def _densified(self) -> "Problem":
        train = replace(self._given, x=self._dense_x)
        return Problem(
            self.backend, train, self.classes, self.dtype, self.held_out, self._balances, None, self.narrowing
        )

    def narrow(self, weights: Array, draws: Array) -> Array:
        """Weights [row, ..., weight] for the dataset's features, as weights for these samples'."""
        if not self.narrowing:
            return weights
        return self.narrowing.narrow(self.backend.to_host(weights), self.backend.to_host(draws))

    def widen(self, values: Array, draws: Array) -> Array:
        """Weights or samples [row, ..., feature], for all the dataset's features again."""
        if not self.narrowing:
            return values
        return self.narrowing.widen(self.backend.to_host(values), self.backend.to_host(draws))

    def on_host(self, values: Array) -> np.ndarray:
        return self.backend.to_host(values).astype(float, copy=False)

    def _weighed_alike(self, samples: Samples) -> Samples:
        """Where training samples have weights, the kernels ask every set for some."""
        lacks_them = self.train.weight is not None and samples.weight is None
        return replace(samples, weight=np.ones(samples.y.shape)) if lacks_them else samples

    def _balanced(self, samples: Samples) -> Samples:
        """Each class that a draw has gets an equal part of its weight, as in scikit-learn."""
        if not self.classes:
            raise InputError("class_weight=balanced needs class labels, but these targets are continuous.")
        codes = self.class_indices(samples)
        own = np.ones(codes.shape) if samples.weight is None else self.on_host(samples.weight)
        totals = np.stack([np.bincount(*each, self.classes) for each in zip(codes, own, strict=True)])
        parts = own.sum(axis=1, keepdims=True) / np.count_nonzero(totals, axis=1, keepdims=True)
        return replace(samples, weight=own * parts / np.take_along_axis(np.where(totals, totals, 1), codes, 1))

    def class_indices(self, samples: Samples) -> np.ndarray:
        """[draw, sample], on the host."""
        y = self.backend.to_host(samples.y)
        return (y if self.heads > 1 else y > 0).astype(np.int64)

    @cached_property
    def targets(self) -> np.ndarray:
        """[head, draw, sample], on the host."""
        y = self.on_host(self.train.y)
        return np.where(y == np.arange(self.heads)[:, None, None], 1.0, -1.0) if self.heads > 1 else y[None]

    @cached_property
    def _weights(self) -> np.ndarray:
        return np.ones_like(self.targets[0]) if self.train.weight is None else self.on_host(self.train.weight)

    def norms_of(self, samples: Samples) -> Array:
        """[draw, sample]: each sample's squared length."""
        return samples.x.squared_lengths() if samples.is_sparse else self.backend.dot(samples.x, samples.x)

    @cached_property
    def norms(self) -> Array:
        return self.norms_of(self.train)

    @cached_property
    def radius(self) -> np.ndarray:
        """[draw]: a length that no sample exceeds, with a bias feature."""
        longest = np.sqrt(self.on_host(self.backend.xp.amax(self.norms, 1)) + 1)
        return longest * 10 + 10 * self.features**0.5 if self.later_epochs else longest

    @cached_property
    def _condensed(self) -> Samples:
        x, targets = self.on_host(self.train.x), self.targets[0]
        return Samples(*patiently(lambda: optimum.condense(x, targets), SOLVING))

    def _condenses(self, loss: Loss) -> bool:
        is_plain = self.heads == 1 and self.train.weight is None and not self.train.is_sparse
        return loss.is_quadratic and is_plain and self.samples >= 1.25 * (self.features + 2)

    def loss_set(self, loss: Loss) -> Samples:
        """The fewest samples that give the training loss."""
        return self.on_device(self._condensed) if self._condenses(loss) else self.train

    @property
    def _dense_x(self) -> np.ndarray:
        """Not rounded to the dtype: a solver would take the rounding of float32 for one more feature."""
        return self._given.x.to_dense() if self._given.is_sparse else self.on_host(self._given.x)

    def least_loss(self, loss: Loss, fit_bias: bool) -> np.ndarray:
        """[draw, head]."""
        if not loss.least:
            return np.zeros((self.draws, self.heads))
        if (loss, fit_bias) not in self._least_losses:
            if self._condenses(loss) and self.dtype == "float64":
                x, targets, weights = self._condensed.x, self._condensed.y[None], None
            else:
                x, targets, weights = self._dense_x, self.targets, self._weights
            solve = partial(loss.least_of, optimum.design_matrix(x, fit_bias), targets, weights)
            self._least_losses[loss, fit_bias] = patiently(solve, SOLVING).T
        return self._least_losses[loss, fit_bias]

    def gain_under_ridge(self, fit_bias: bool, draws: np.ndarray, alphas: np.ndarray) -> np.ndarray:
        """[row, head]: how far the least of the squared loss plus alpha |w|^2 lies below the best constant's loss."""
        solve = partial(optimum.ridge_spectrum, self._dense_x, self.targets, self._weights, fit_bias)
        variances, gains = patiently(solve, SOLVING)
        return (gains[:, draws] * (variances[draws] / (variances[draws] + alphas[:, None]))).sum(axis=2).T

    def least_constant_loss(self, loss: Loss) -> np.ndarray:
        """[draw, head]."""
        return np.stack(
            [loss.of_constant(loss.best_score(t, self._weights), t, self._weights) for t in self.targets], axis=1
        )

    def zero_loss(self, loss: Loss) -> np.ndarray:
        """[draw, head]: the loss of zero weights, with a tie taken as right half of the time."""
        sides = (self.targets[0], -self.targets[0]) if not self.classes else (np.ones((1, 1)), -np.ones((1, 1)))
        weights = self._weights if not self.classes else self._weights.mean(axis=1, keepdims=True)
        return np.repeat(sum(loss.of_constant(0.0, each, weights) for each in sides)[:, None] / 2, self.heads, axis=1)  # type: ignore[index]

    def least_squares(self, fit_bias: bool) -> np.ndarray:
        """[draw, head, weight]."""
        solve = partial(
            optimum.least_squares, optimum.design_matrix(self._dense_x, fit_bias), self.targets.transpose(1, 2, 0)
        )
        weights = patiently(solve, "Finding the least-squares weights, for init=least_squares.").mT
        return self.widen(weights, np.arange(self.draws))
