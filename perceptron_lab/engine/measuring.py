"""What measures are computed from: some rows' weights, and how they fit a set of samples.

Each fact is worked out when a measure first asks for it, and only once. A row has a weight vector for each head.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from perceptron_lab.backends.algorithm import Scoring
from perceptron_lab.backends.contract import Models
from perceptron_lab.datasets.record import Samples
from perceptron_lab.engine.problem import Problem
from perceptron_lab.formulas import Array, Namespace

SCORES_AT_ONCE = 2**22


class Weights:
    """The weights of some rows, which the back end holds as `models.unit * scaled`."""

    def __init__(self, problem: Problem, scoring: Scoring, models: Models, scaled: Array):
        self.problem = problem
        self.scoring = scoring
        self.models = models
        self.scaled = scaled

    @cached_property
    def values(self) -> np.ndarray:
        """The weights as [row, head, feature], without the bias."""
        values = self.problem.on_host(self._on_device[:, : self.problem.features])
        return values.reshape(-1, self.problem.task.heads, self.problem.features)

    @cached_property
    def biases(self) -> np.ndarray:
        """The biases as [row, head]. Without `fit_bias` they are 0."""
        stored = self.problem.on_host(self._on_device[:, self.problem.features :])  # one column, or none
        return stored.sum(axis=1).reshape(-1, self.problem.task.heads)

    @cached_property
    def scaled_lengths(self) -> tuple[np.ndarray, np.ndarray]:
        """Each head's length without the bias, as two factors that do not overflow: [row, head] and [row, 1]."""
        problem = self.problem
        by_row = self._on_device.reshape(-1, problem.task.heads * self.scoring.width)
        scaled, scale = _scaled_down(problem.backend.xp, by_row)
        without_bias = scaled.reshape(self.scaled.shape)[:, : problem.features]
        squares = problem.on_host(problem.backend.dot(without_bias, without_bias))
        return np.sqrt(squares).reshape(-1, problem.task.heads), problem.on_host(scale)

    def cosines_with(self, normals: Array) -> np.ndarray:
        """Each row's cosine with its draw's unit normal [draw, feature]. That has no bias, so a bias adds an angle."""
        problem = self.problem
        backend = problem.backend
        direction, _ = _scaled_down(backend.xp, self.scaled)  # not the weights, which each rate rounds in its own way
        without_bias = backend.asarray(direction[:, : problem.features], "float64")
        overlap = backend.to_host(backend.dot(without_bias, normals[self.models.draw]))
        return overlap / np.sqrt(problem.on_host(backend.dot(direction, direction)))

    @cached_property
    def _on_device(self) -> Array:
        return self.scaled * self.models.unit[:, None]


def _scaled_down(xp: Namespace, rows: Array) -> tuple[Array, Array]:
    """Return each row over a power of two, so that no bit changes and no square overflows, and that power."""
    largest = xp.amax(abs(rows), 1)[:, None]
    mantissa = xp.frexp(largest)[0]
    scale = xp.where(largest > 0, largest / (2 * mantissa), 1.0)
    return rows / scale, scale


class Totals(NamedTuple):
    """What one pass over some samples finds."""

    loss: np.ndarray  # [row]: the mean over samples and heads
    error: np.ndarray  # [row]: the share of samples that are misclassified
    least_agreement: np.ndarray  # [row, head]: the least t z
    misses: np.ndarray  # [row, class]: the misclassified, as shares of all the samples; [row, 0] unless asked for


class Fit:
    """How some rows' weights do on one set of samples."""

    def __init__(self, weights: Weights, samples: Samples, counts_by_class: bool):
        self.samples = samples
        self._weights = weights
        self._backend = weights.problem.backend
        self._task = weights.problem.task
        self._counts_by_class = counts_by_class
        self.size = samples.y.shape[1]

    @cached_property
    def draws(self) -> np.ndarray:
        """For each row, its draw of the samples."""
        return self._backend.to_host(self._weights.models.draw)[:: self._task.heads]

    @cached_property
    def class_shares(self) -> np.ndarray:
        """The share of the samples that each class has, as [row, class]."""
        counts = [np.bincount(classes, minlength=self._task.classes) for classes in self._classes]
        return np.stack(counts)[self.draws] / self.size

    @cached_property
    def totals(self) -> Totals:
        """The findings of the one pass over the samples, which all the measures on them share."""
        heads = self._task.heads
        rows = len(self._weights.scaled) // heads
        rows_at_once = rows
        if self._task.is_multiclass:  # whose every score is kept, to find the highest
            rows_at_once = max(1, SCORES_AT_ONCE // (heads * self.size))
        parts = [self._totals_of(first, first + rows_at_once) for first in range(0, rows, rows_at_once)]
        return Totals(*map(np.concatenate, zip(*parts, strict=True)))

    @cached_property
    def _classes(self) -> np.ndarray:
        return self._weights.problem.class_indices(self.samples)

    def _totals_of(self, first_row: int, end_row: int) -> Totals:
        heads = self._task.heads
        chosen = slice(first_row * heads, end_row * heads)
        models = Models(*(values[chosen] for values in self._weights.models))
        measured = self._backend.measure(self._weights.scoring, models, self._weights.scaled[chosen], self.samples)
        loss = self._by_row(measured.loss).mean(1)
        misses = np.empty((len(loss), 0))
        if self._task.is_multiclass:
            predicted = measured.scores.reshape(-1, heads, self.size).argmax(1)
            is_wrong = predicted != self.samples.y[models.draw[::heads]]
            error = self._backend.to_host(is_wrong.sum(1)) / self.size
            if self._counts_by_class:
                misses = self._misses_by_class(self._backend.to_host(is_wrong), self.draws[first_row:end_row])
        else:
            error = self._backend.to_host(measured.error)
            if self._counts_by_class:
                missed_positives = self._backend.to_host(measured.missed)
                misses = np.column_stack([error - missed_positives, missed_positives])
        return Totals(loss, error, self._by_row(measured.agreement), misses)

    def _misses_by_class(self, is_wrong: np.ndarray, draws: np.ndarray) -> np.ndarray:
        classes = self._task.classes
        rows, samples = np.nonzero(is_wrong)
        cells = rows * classes + self._classes[draws[rows], samples]
        counts = np.bincount(cells, minlength=len(is_wrong) * classes)
        return counts.reshape(-1, classes) / self.size

    def _by_row(self, values: Array) -> np.ndarray:
        return self._backend.to_host(values).reshape(-1, self._task.heads)
