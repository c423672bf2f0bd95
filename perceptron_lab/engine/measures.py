"""The measures: what is reported of each row. A record in `MEASURES` appears in every table and view."""

import enum
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from perceptron_lab.backends.algorithm import Scoring
from perceptron_lab.backends.contract import Models
from perceptron_lab.engine.measuring import Fit, Weights
from perceptron_lab.engine.problem import Problem
from perceptron_lab.formulas import Array
from perceptron_lab.task import Task

type Columns = dict[str, np.ndarray]

SET_LABELS = {"train": "training", "test": "held-out", "validation": "validation"}


class Kind(enum.Enum):
    """What sort of number a measure is. It decides how the number is written, and how settings are compared."""

    NUMBER = enum.auto()
    LOSS = enum.auto()  # never negative
    ERROR = enum.auto()  # a share of samples, written as a percentage
    SHARE = enum.auto()  # a share of a setting's runs
    EPOCHS = enum.auto()  # infinite for a run that did not converge


class DataFacts(NamedTuple):
    """What decides whether a measure applies to a dataset."""

    task: Task
    sets: Collection[str]  # those of train, test and validation that it has
    has_teacher: bool


def always(data: DataFacts) -> bool:
    return True


def for_classes(data: DataFacts) -> bool:
    return data.task.is_classification


def with_teacher(data: DataFacts) -> bool:
    return data.has_teacher


@dataclass(frozen=True, eq=False)
class Measure:
    """One reported quantity: how it is computed, where it applies, and how it is shown."""

    name: str  # of its column in the results and the history
    quantity: str  # in words, without its set of samples
    compute: Callable[[Weights, Fit], np.ndarray] | None = None  # a value for each row; None if it is only counted
    applies: Callable[[DataFacts], bool] = always
    samples: str | None = None  # the set that it is named for. Without one, `compute` gets the training set's fit
    kind: Kind = Kind.NUMBER
    less_is_better: bool = True
    is_log: bool = False  # whether its axis is logarithmic
    is_balanced: bool = False  # whether each class counts alike, which needs `Totals.misses`
    summarized_as: tuple[str, str] | None = None  # its column of the summary and that one's label, if not its mean

    @property
    def label(self) -> str:
        """What one run's value is called, such as `held-out error`."""
        return f"{SET_LABELS[self.samples]} {self.quantity}" if self.samples else self.quantity

    @property
    def is_mean(self) -> bool:
        """Whether a setting's value is the mean of its runs' values."""
        return self.summarized_as is None

    @property
    def column(self) -> str:
        """The column of the summary that holds a setting's value."""
        return self.summarized_as[0] if self.summarized_as else f"mean_{self.name}"

    @property
    def sem_column(self) -> str:
        """The column of the summary that holds the standard error of its mean."""
        return f"sem_{self.name}"

    @property
    def title(self) -> str:
        """What a setting's value is called, such as `median epochs`."""
        return self.summarized_as[1] if self.summarized_as else self.label

    @property
    def is_held_out(self) -> bool:
        return self.samples in ("test", "validation")

    @property
    def is_error(self) -> bool:
        return self.kind is Kind.ERROR

    @property
    def is_share(self) -> bool:
        return self.kind is Kind.SHARE

    @property
    def is_percentage(self) -> bool:
        return self.is_error or self.is_share

    def applies_to(self, data: DataFacts) -> bool:
        return (self.samples or "train") in data.sets and self.applies(data)

    def on(self, samples: str) -> "Measure | None":
        """Return the measure of the same quantity on that set of samples, if there is one."""
        twins = (other for other in MEASURES.values() if other.quantity == self.quantity and other.samples == samples)
        return next(twins, None)


def loss(weights: Weights, fit: Fit) -> np.ndarray:
    """The mean of the rule's own loss; infinite where the weights have diverged."""
    return np.where(np.isfinite(fit.totals.loss), fit.totals.loss, np.inf)


def error(weights: Weights, fit: Fit) -> np.ndarray:
    """The share of the samples that are misclassified."""
    return fit.totals.error


def balanced_error(weights: Weights, fit: Fit) -> np.ndarray:
    """The mean of each class's own error, over the classes that the samples have."""
    misses = np.round(fit.totals.misses * fit.size)
    class_sizes = np.round(fit.class_shares * fit.size)
    return np.nanmean(misses / class_sizes, axis=1)


def weight_norm(weights: Weights, fit: Fit) -> np.ndarray:
    """|w|, over all heads and without the bias."""
    lengths, scale = weights.scaled_lengths
    norm = np.sqrt(sum(head_length**2 for head_length in lengths.T)) * scale[:, 0]
    return np.where(np.isnan(norm), np.inf, norm)


def margin(weights: Weights, fit: Fit) -> np.ndarray:
    """The least t z / |w| of any sample and head."""
    lengths, scale = weights.scaled_lengths
    return (fit.totals.least_agreement / (lengths * scale)).min(axis=1)


def teacher_error(weights: Weights, fit: Fit) -> np.ndarray:
    """The angle between w and the teacher, over pi. It is one half for zero weights."""
    cosines = weights.cosines_with(fit.samples.teacher)
    angles = np.arccos(np.clip(cosines, -1, 1))
    return np.where(np.isnan(cosines), 0.5, angles / np.pi)


def _loss_on(samples: str) -> Measure:
    return Measure(f"{samples}_loss", "loss", loss, always, samples, Kind.LOSS, is_log=True)


def _error_on(samples: str) -> Measure:
    return Measure(f"{samples}_error", "error", error, for_classes, samples, Kind.ERROR)


def _balanced_error_on(samples: str) -> Measure:
    name = f"{samples}_balanced_error"
    return Measure(name, "balanced error", balanced_error, for_classes, samples, Kind.ERROR, is_balanced=True)


# In the order of the tables' columns, so a new one goes last.
MEASURES = {
    measure.name: measure
    for measure in (
        _error_on("train"),
        _loss_on("train"),
        _error_on("test"),
        _loss_on("test"),
        _balanced_error_on("test"),
        _error_on("validation"),
        _balanced_error_on("validation"),
        _loss_on("validation"),
        Measure("weight_norm", "weight norm", weight_norm, is_log=True),
        Measure("margin", "margin", margin, for_classes, less_is_better=False),
        Measure("teacher_error", "teacher error", teacher_error, with_teacher, kind=Kind.ERROR, is_log=True),
    )
}

# These are counted in training, or over a setting's runs, and not computed from weights.
UPDATES = Measure("updates", "updates", is_log=True)
EPOCHS = Measure("epochs", "epochs", kind=Kind.EPOCHS, is_log=True, summarized_as=("epochs_median", "median epochs"))
CONVERGED = Measure(
    "share_converged",
    "converged",
    kind=Kind.SHARE,
    less_is_better=False,
    summarized_as=("share_converged", "share converged"),
)
DIVERGED = Measure("share_diverged", "diverged", kind=Kind.SHARE, summarized_as=("share_diverged", "share diverged"))
BEST_RATE = Measure("best_lr", "rate", is_log=True, summarized_as=("lr", "best rate"))
_COUNTED = {measure.name: measure for measure in (UPDATES, EPOCHS, CONVERGED, DIVERGED, BEST_RATE)}


def measure_named(name: str) -> Measure:
    """Return the record of any measure, whether it is computed or counted."""
    return _COUNTED[name] if name in _COUNTED else MEASURES[name]


def measure_rows(problem: Problem, scoring: Scoring, models: Models, scaled_weights: Array) -> Columns:
    """Return a value for each row, of each measure that applies. A row's models are its heads."""
    sets = {"train": problem.train, **problem.held_out}
    data = DataFacts(problem.task, sets, has_teacher=problem.train.teacher is not None)
    measures = [measure for measure in MEASURES.values() if measure.applies_to(data)]
    balanced_sets = {measure.samples or "train" for measure in measures if measure.is_balanced}
    weights = Weights(problem, scoring, models, scaled_weights)
    fits = {name: Fit(weights, samples, counts_by_class=name in balanced_sets) for name, samples in sets.items()}
    columns = {}
    with np.errstate(all="ignore"):
        for measure in measures:
            assert measure.compute, f"{measure.name} is in MEASURES, so it needs a function"
            columns[measure.name] = measure.compute(weights, fits[measure.samples or "train"])
    return columns
