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

CONDENSING_GAIN = 1.25  # the least by which condensing must cut the samples
SOLVING = "Finding the least loss on the training data, which stop=loss_gap measures against."


class Problem:
    """The samples that some models train on and are measured on. It may hold several draws of them."""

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
        self.backend = backend
        self.dtype = dtype
        self.later_epochs = later_epochs
        self.narrowing = narrowing
        self.task = Task(classes)
        self.heads = self.task.heads
        self.draws, self.samples, self.features = train.x.shape
        self._sparse = train.is_sparse and backend.takes_sparse
        self.train = self.on_device(self._balanced(train) if balances_classes else train)
        self.held_out = {}
        for name, samples in (held_out or {}).items():
            self.held_out[name] = self.on_device(self._weighed_alike(samples))
        self._balances = balances_classes
        self._given = train
        self._least_losses: dict[tuple[Loss, bool], np.ndarray] = {}

    @property
    def is_weighted(self) -> bool:
        return self.train.weight is not None

    def on_device(self, samples: Samples) -> Samples:
        """The samples on the device and in the dtype, and as sparse or dense as the training samples are."""
        if self._sparse:
            sparse = samples.x if samples.is_sparse else SparseDraws.of(samples.x[0])
            x = sparse.astype(self.dtype)
        else:
            dense = samples.x.to_dense() if samples.is_sparse else samples.x
            x = self.backend.asarray(dense, self.dtype)
        y = self.backend.asarray(samples.y, self.dtype)
        weight = None if samples.weight is None else self.backend.asarray(samples.weight, self.dtype)
        return replace(samples, x=x, y=y, weight=weight)

    @cached_property
    def validation(self) -> Samples:
        """The validation samples as training judges them: with balanced classes, if the training samples have."""
        samples = self.held_out["validation"]
        return self.on_device(self._balanced(samples)) if self._balances else samples

    def dense(self) -> "Problem":
        """The same problem with dense samples, for a step that moves every weight."""
        return self._densified if self._sparse else self

    @cached_property
    def _densified(self) -> "Problem":
        train = replace(self._given, x=self._dense_x)
        return Problem(
            self.backend, train, self.task.classes, self.dtype, self.held_out, self._balances, None, self.narrowing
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
        """The samples, with weights of 1 if only the training samples have any. The kernels ask every set for them."""
        lacks_them = self.is_weighted and samples.weight is None
        return replace(samples, weight=np.ones(samples.y.shape)) if lacks_them else samples

    def _balanced(self, samples: Samples) -> Samples:
        """The samples, weighted so that each class of a draw has an equal part of its weight, as in scikit-learn."""
        if self.task.is_regression:
            raise InputError("class_weight=balanced needs class labels, but these targets are continuous.")
        classes = self.class_indices(samples)
        weights = np.ones(classes.shape) if samples.weight is None else self.on_host(samples.weight)
        class_weights = np.stack([np.bincount(*draw, self.task.classes) for draw in zip(classes, weights, strict=True)])
        equal_part = weights.sum(axis=1, keepdims=True) / np.count_nonzero(class_weights, axis=1, keepdims=True)
        divisors = np.where(class_weights, class_weights, 1)
        return replace(samples, weight=weights * equal_part / np.take_along_axis(divisors, classes, 1))

    def class_indices(self, samples: Samples) -> np.ndarray:
        """Each sample's class from 0, as [draw, sample] on the host."""
        y = self.backend.to_host(samples.y)
        return (y if self.task.is_multiclass else y > 0).astype(np.int64)

    @cached_property
    def targets(self) -> np.ndarray:
        """What each head is trained toward, as [head, draw, sample] on the host."""
        y = self.on_host(self.train.y)
        if not self.task.is_multiclass:
            return y[None]
        return np.where(y == np.arange(self.heads)[:, None, None], 1.0, -1.0)

    @cached_property
    def _weights(self) -> np.ndarray:
        return self.on_host(self.train.weight) if self.is_weighted else np.ones_like(self.targets[0])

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
        if self.later_epochs:  # whose samples are not drawn yet, and may be longer
            return longest * 10 + 10 * self.features**0.5
        return longest

    @cached_property
    def _condensed(self) -> Samples:
        """A few samples that have the same squared loss as the training samples, for any weights."""
        condense = partial(optimum.condense, self.on_host(self.train.x), self.targets[0])
        return Samples(*patiently(condense, SOLVING))

    def _condenses(self, loss: Loss) -> bool:
        is_plain = not (self.task.is_multiclass or self.is_weighted or self.train.is_sparse)
        return loss.is_quadratic and is_plain and self.samples >= CONDENSING_GAIN * (self.features + 2)

    def loss_set(self, loss: Loss) -> Samples:
        """The fewest samples that give the training loss."""
        return self.on_device(self._condensed) if self._condenses(loss) else self.train

    @property
    def _dense_x(self) -> np.ndarray:
        """The training x, not rounded to the dtype: a solver would take that rounding for one more feature."""
        return self._given.x.to_dense() if self._given.is_sparse else self.on_host(self._given.x)

    def least_loss(self, loss: Loss, fit_bias: bool) -> np.ndarray:
        """[draw, head]: the least training loss that any weights reach."""
        if not loss.least:
            return np.zeros((self.draws, self.heads))
        if (loss, fit_bias) not in self._least_losses:
            self._least_losses[loss, fit_bias] = self._solve_for_least(loss, fit_bias).T
        return self._least_losses[loss, fit_bias]

    def _solve_for_least(self, loss: Loss, fit_bias: bool) -> np.ndarray:
        if self._condenses(loss) and self.dtype == "float64":
            design = optimum.design_matrix(self._condensed.x, fit_bias)
            return patiently(partial(loss.least_of, design, self._condensed.y[None]), SOLVING)
        design = optimum.design_matrix(self._dense_x, fit_bias)
        return patiently(partial(loss.least_of, design, self.targets, self._weights), SOLVING)

    def gain_under_ridge(self, fit_bias: bool, draws: np.ndarray, alphas: np.ndarray) -> np.ndarray:
        """[row, head]: how far the least of the squared loss plus alpha |w|^2 lies below the best constant's loss."""
        solve = partial(optimum.ridge_spectrum, self._dense_x, self.targets, self._weights, fit_bias)
        variances, gains = patiently(solve, SOLVING)
        shrinkage = variances[draws] / (variances[draws] + alphas[:, None])
        return (gains[:, draws] * shrinkage).sum(axis=2).T

    def least_constant_loss(self, loss: Loss) -> np.ndarray:
        """[draw, head]: the training loss of the best constant score."""
        by_head = []
        for targets in self.targets:
            score = loss.best_score(targets, self._weights)
            by_head.append(loss.of_constant(score, targets, self._weights))
        return np.stack(by_head, axis=1)

    def zero_loss(self, loss: Loss) -> np.ndarray:
        """[draw, head]: the loss of zero weights, with a tie taken as right half of the time."""
        targets = self.targets[0]
        weights = self._weights
        if self.task.is_classification:  # then every sample has the same loss
            targets = np.ones((1, 1))
            weights = weights.mean(axis=1, keepdims=True)
        both_ways = loss.of_constant(0.0, targets, weights) + loss.of_constant(0.0, -targets, weights)
        return np.repeat(both_ways[:, None] / 2, self.heads, axis=1)

    def least_squares(self, fit_bias: bool) -> np.ndarray:
        """[draw, head, weight]: the least-squares fit to the targets."""
        design = optimum.design_matrix(self._dense_x, fit_bias)
        solve = partial(optimum.least_squares, design, self.targets.transpose(1, 2, 0))
        weights = patiently(solve, "Finding the least-squares weights, for init=least_squares.").mT
        return self.widen(weights, np.arange(self.draws))
