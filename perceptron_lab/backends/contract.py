"""What a back end is given, and what it must do.

A model here is one weight vector; a row of results with K classes is K models. Weights are held as `w = unit * units`.
Under plain steps the unit is the model's rate, so that rounding cannot make one rate look different from another;
otherwise it is 1. The bias, where there is one, is the last weight, and its feature of 1 is not stored in `x`.
"""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from perceptron_lab.datasets.record import Arrays, Samples
from perceptron_lab.formulas import Array, apply
from perceptron_lab.learning.graph import Graph, trace
from perceptron_lab.learning.learner import PLAIN_STEP
from perceptron_lab.learning.losses import zero_one
from perceptron_lab.learning.threshold import Threshold

MISTAKE = trace(lambda xp, known: apply(zero_one, xp, known), ["target", "output"])
WEIGHTED_MISTAKE = trace(
    lambda xp, known: apply(zero_one, xp, known) * known["sample_weight"], ["target", "output", "sample_weight"]
)
MISSED_POSITIVE = trace(lambda xp, known: apply(zero_one, xp, known) * (known["target"] > 0), ["target", "output"])


@dataclass(frozen=True)
class Scoring:
    """How weights are applied to samples and judged."""

    loss: Graph
    output: Graph  # one of the `tie_` functions
    options: tuple[str, ...]  # names the columns of `Models.options`
    features: int
    fit_bias: bool
    one_vs_rest: bool  # the target is +1 where y equals the model's head and -1 elsewhere; otherwise it is y
    dtype: str
    states: tuple[str, ...] = ()  # the optimizer's, which each weight carries
    is_sparse: bool = False

    @property
    def width(self) -> int:
        return self.features + self.fit_bias


@dataclass(frozen=True)
class Method:
    """A `Learner` as traced for some data: all that a back end may compile into a kernel.

    An epoch visits `samples` samples in batches of `batch_size`; the last batch may be short. Each batch is a step
    along `sum(g * x)`, divided as `divisor` says. `keep` sets `State.memory`:

        last     unused, and of width 0
        average  the sum over steps of (steps before it) * (its change of units)
        pocket   the units with the least `merit` so far, the earliest among equals
    """

    scoring: Scoring
    rule: Graph
    step: Graph  # see `Learner.step_graph`
    stop: Graph
    threshold: Threshold | None
    order: str  # see `seeding.pick`
    batched: bool  # whether batch_size is more than 1
    divisor: str  # none, batch_size, or own_size: they differ for a short last batch
    scheduled: bool  # if not, every factor is 1
    keep: str
    merit: Graph | None  # its mean over `Job.judged` ranks weights, if anything needs that
    pockets_each_update: bool
    budgeted: bool  # whether `Job.max_steps` and `Job.max_updates` apply
    records_steps: bool  # whether the trail is kept at `Chunk.marks`, not at epochs' ends
    fresh: bool  # whether each epoch has samples of its own; see `Job`
    ridge: str  # the option whose multiple of |w|^2, without the bias, is added to the stop test's loss; if any

    @property
    def is_plain(self) -> bool:
        """Whether a step adds a multiple of the direction, and does no more."""
        return self.step == PLAIN_STEP

    @property
    def is_stepwise(self) -> bool:
        """Whether anything needs the weights after every single step."""
        return (
            not self.is_plain
            or self.budgeted
            or self.records_steps
            or self.pockets_each_update
            or self.scoring.is_sparse
        )

    @property
    def can_stop(self) -> bool:
        return bool(self.stop.inputs)

    @property
    def loss_can_grow(self) -> bool:
        return "score" in self.scoring.loss.inputs

    @property
    def checks_unseen(self) -> bool:
        """An epoch without updates proves nothing if it passed over samples, or the weights moved all the same."""
        return self.stop_needs("updates") and (self.order == "random" or not self.is_plain)

    def stop_needs(self, quantity: str) -> bool:
        return quantity in self.stop.inputs


class Models(NamedTuple):
    """What sets each model apart when it is scored."""

    unit: Array  # [model], in the job's dtype
    rate: Array  # [model], in the job's dtype
    draw: Array  # [model], int64: its draw of the samples
    head: Array  # [model], in the job's dtype: its positive class, if one_vs_rest
    options: Array  # [model, option], in the job's dtype


@dataclass(frozen=True)
class Job:
    """Models to train. Those that share a draw and a key see the same samples, and are next to each other.

    If the samples are fresh, `train`, `loss_set` and `norms` hold a draw for each epoch of the chunk: a model's is
    `draw * chunk.epochs + epoch - chunk.first`. `judged` is the same in every epoch.
    """

    method: Method
    train: Samples
    loss_set: Samples  # gives the same mean loss as `train`, perhaps with fewer samples
    judged: Samples  # on which the merit is measured
    norms: Array  # [draw, sample]: the squared length of each x, if the rule asks for it
    batch_size: int
    max_epochs: int
    max_steps: int
    max_updates: int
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
    moments: Array  # [model, state, weight]: the optimizer's
    record: Array  # [model], float64: the least merit so far
    epochs: Array  # [model], int64
    updates: Array  # [model], int64: samples whose g was not 0
    recent: Array  # [model], int64: those of the last epoch alone
    failed_at: Array  # [model], int64: see `stopping.last_failure`
    idle: Array  # [model], int64: the steps of its last epoch that a budget cut off
    status: Array  # [model], int64


class Trail(NamedTuple):
    """The watched models' state at some moments: written for each that a model reaches."""

    units: Array  # [watched model, slot, weight]
    memory: Array  # [watched model, slot, weight]
    recent: Array  # [watched model, slot], int64: the epoch's updates so far
    updates: Array  # [watched model, slot], int64

    @classmethod
    def like(cls, state: State, xp: Array, watched: int, slots: int) -> "Trail":
        arrays = (getattr(state, name) for name in cls._fields)
        return cls(
            *(xp.empty((watched, slots, *each.shape[1:]), dtype=each.dtype, device=each.device) for each in arrays)
        )


@dataclass(frozen=True)
class Chunk:
    """A stretch of training, short enough to wait for. Epochs count from 0."""

    live: Array  # int64, ascending: the running models, all of which have run `first` epochs
    first: int
    last: int  # not included
    factors: Array  # [epoch - first, step], or [epoch - first, 1] if the same at each step; the job's dtype
    slots: np.ndarray  # [epoch - first], int64: the epoch's slot in the trail, or -1; by step, the first it may reach
    marks: np.ndarray  # [slot + 1], int64: the count of steps at which each slot is written, and then -1
    trail: Trail
    extra_steps: int = 0  # what earlier epochs, on other data, took beyond as many of the job's own

    @property
    def epochs(self) -> int:
        return self.last - self.first


class Measures(NamedTuple):
    """All but `scores` are [model], in float64."""

    loss: Array  # the mean
    error: Array  # the share of samples whose output is not their target
    missed: Array  # the share that are so, and positive
    agreement: Array  # the least t z
    scores: Array  # [model, sample] if one_vs_rest, else [model, 0]


class Backend(Arrays, Protocol):
    """A way to train. No model's result may depend on the other models, or on where chunks begin and end."""

    device: str  # such as cpu or cuda:0
    description: str  # for the user: the device, and what runs on it
    takes_sparse: bool
    out_of_memory: tuple[type[BaseException], ...]

    def free_bytes(self) -> int: ...

    def advance(self, job: Job, state: State, chunk: Chunk) -> None:
        """Run the chunk's epochs, in place, and return when that is done."""

    def measure(self, scoring: Scoring, models: Models, units: Array, samples: Samples) -> Measures:
        """Judge weights, with bit for bit the scores that training would give them."""
