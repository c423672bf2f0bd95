"""What a back end is given, and what it must do.

A model here is one weight vector; a row of results with K classes is K models. Weights are held in units of
the model's rate, `w = rate * units`, so that rounding cannot make one rate look different from another.
The bias, where there is one, is the last weight, and its feature of 1 is not stored in `x`.
"""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from perceptron_lab.datasets.record import Arrays, Samples
from perceptron_lab.formulas import Array, Formula, inputs


@dataclass(frozen=True)
class Scoring:
    """How weights are applied to samples and judged."""

    loss: Formula
    output: Formula  # one of the `tie_` functions
    options: tuple[str, ...]  # names the columns of `Models.options`
    features: int
    fit_bias: bool
    one_vs_rest: bool  # the target is +1 where y equals the model's head and -1 elsewhere; otherwise it is y
    dtype: str

    @property
    def width(self) -> int:
        return self.features + self.fit_bias


@dataclass(frozen=True)
class Method:
    """How every model of a job is trained. A back end may compile a kernel for each.

    An epoch visits `samples` samples in batches of `batch_size`; the last batch may be short. Each batch is a
    step: `units += factor * sum(g * x)`, divided as `divisor` says. `keep` sets `State.memory`:

        last     unused, and of width 0
        average  the sum over steps of (steps before it) * (its change of units)
        pocket   the units with the least `pocket_by` at any epoch's end, the earliest among equals
    """

    scoring: Scoring
    rule: Formula
    stop: Formula
    order: str  # shuffled, fixed or random: see `seeding.pick`
    batched: bool  # whether batch_size is more than 1
    divisor: str  # none, batch_size, or own_size: they differ for a short last batch
    scheduled: bool  # if not, every factor is 1
    keep: str
    pocket_by: str  # error or loss

    def stop_needs(self, quantity: str) -> bool:
        return quantity in inputs(self.stop)


class Models(NamedTuple):
    """What sets each model apart when it is scored."""

    rate: Array  # [model], in the job's dtype
    draw: Array  # [model], int64: its draw of the samples
    head: Array  # [model], in the job's dtype: its positive class, if one_vs_rest
    options: Array  # [model, option], in the job's dtype


@dataclass(frozen=True)
class Job:
    """Models to train. Those that share a draw and a key see the same samples, and are next to each other."""

    method: Method
    train: Samples
    gauge: Samples  # gives the same mean loss as `train`, perhaps with fewer samples
    norms: Array  # [draw, sample]: the squared length of each x, if the rule asks for it
    batch_size: int
    max_epochs: int
    hold: int  # the streak at which a model has converged
    models: Models
    key: Array  # [model], int64: of its order's stream
    goal: Array  # [model], float64: for the stop test
    ceiling: Array  # [model], float64: a loss above it has diverged
    safe: Array  # [model], float64: weights no longer than this are under the ceiling, so need no loss pass
    watch: Array  # [model], int64: its row in a `Trail`, or -1


class State(NamedTuple):
    """All that changes in training. A model is frozen once its status is not RUNNING."""

    units: Array  # [model, weight]
    memory: Array  # [model, weight]: see Method
    record: Array  # [model], float64: the `pocket_by` of the weights in the pocket
    epochs: Array  # [model], int64
    updates: Array  # [model], int64: samples whose g was not 0
    recent: Array  # [model], int64: those of the last epoch alone
    failed_at: Array  # [model], int64: see `stopping.last_failure`
    status: Array  # [model], int64


class Trail(NamedTuple):
    """The watched models' state at the end of some epochs: written for each such epoch that a model runs."""

    units: Array  # [watched model, slot, weight]
    memory: Array  # [watched model, slot, weight]
    recent: Array  # [watched model, slot], int64


@dataclass(frozen=True)
class Leg:
    """A stretch of training, short enough to wait for. Epochs count from 0."""

    live: np.ndarray  # int64, ascending: the running models, all of which have run `first` epochs
    first: int
    last: int  # not included
    factors: Array  # [epoch - first, step], or [epoch - first, 1] if the same at each step; the job's dtype
    slots: np.ndarray  # [epoch - first], int64: the epoch's slot in the trail, or -1
    trail: Trail
    extra_steps: int = 0  # what earlier epochs, on other data, took beyond as many of the job's own


class Measures(NamedTuple):
    loss: Array  # [model], float64: the mean
    error: Array  # [model], float64: the share of samples whose output is not their target
    scores: Array  # [model, sample] if one_vs_rest, else [model, 0]


class Backend(Arrays, Protocol):
    """A way to train. No model's result may depend on the other models, or on where legs begin and end."""

    device: str  # such as cpu or cuda:0
    description: str  # for the user: the device, and what runs on it
    out_of_memory: tuple[type[BaseException], ...]

    def free_bytes(self) -> int: ...

    def advance(self, job: Job, state: State, leg: Leg) -> None:
        """Run the leg's epochs, in place, and return when that is done."""

    def measure(self, scoring: Scoring, models: Models, units: Array, samples: Samples) -> Measures:
        """Judge weights, with bit for bit the scores that training would give them."""
