"""The arrays that a back end is given, and what it must do with them. `algorithm.py` has the formulas."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from perceptron_lab.backends.algorithm import Algorithm, Scoring
from perceptron_lab.datasets.record import Arrays, Samples
from perceptron_lab.formulas import Array, Namespace

NO_STEP = -1  # ends `Chunk.snapshot_steps`
NO_SLOT = -1  # in `Chunk.snapshot_slots`
NOT_WATCHED = -1  # in `Job.snapshot_row`


class Models(NamedTuple):
    """What sets each model apart when it is scored."""

    unit: Array  # [model], in the job's dtype: what a scaled weight of 1 stands for
    rate: Array  # [model], in the job's dtype
    draw: Array  # [model], int64: its draw of the samples
    head: Array  # [model], in the job's dtype: its positive class, if one_vs_rest
    options: Array  # [model, option], in the job's dtype

    def select(self, chosen: Array) -> "Models":
        return Models(*(values[chosen] for values in self))


@dataclass(frozen=True)
class Job:
    """Models to train. Those that share a draw and an order's key see the same samples, and are next to each other.

    If the samples are fresh, `train`, `loss_set` and `norms` hold a draw for each epoch of the chunk: a model's is
    `draw * chunk.epochs + epoch - chunk.first`. `validation` is the same in every epoch.
    """

    algorithm: Algorithm
    train: Samples
    loss_set: Samples  # gives the same mean loss as `train`, perhaps with fewer samples
    validation: Samples  # any set will do, if nothing observes it
    norms: Array  # [draw, sample]: the squared length of each training x, if the rule asks for it
    batch_size: int
    models: Models
    order_key: Array  # [model], int64: of the stream that its orders come from
    limits: Mapping[str, int]  # the whole numbers that formulas ask for, which all models share
    criteria: Array  # [model, criterion], float64: the numbers that each model's reviews compare with
    snapshot_row: Array  # [model], int64: its row in the `Snapshots`, or NOT_WATCHED

    @property
    def samples(self) -> int:
        return self.train.y.shape[1]

    @property
    def steps_per_epoch(self) -> int:
        return -(-self.samples // self.batch_size)

    @property
    def limit_values(self) -> np.ndarray:
        """The limits, in the order of the algorithm's names."""
        return np.array([self.limits[name] for name in self.algorithm.limits], np.int64)


class TrainState(NamedTuple):
    """All that changes in training, and so all that it takes to carry on. A model is frozen once it is not RUNNING."""

    scaled_weights: Array  # [model, weight]
    kept: Array  # [model, weight] if the algorithm has that vector, or else [model, 0]
    optimizer_state: Array  # [model, piece, weight]
    review_state: Array  # [model, piece], float64
    epochs: Array  # [model], int64, as are the rest
    steps: Array
    total_updates: Array  # the samples whose g was not 0
    epoch_updates: Array  # those of the last epoch alone
    status: Array

    def select(self, chosen: Array) -> "TrainState":
        return TrainState(*(values[chosen] for values in self))


class Snapshots(NamedTuple):
    """Part of the watched models' state at some moments. Each slot is written for the models that reach it."""

    scaled_weights: Array  # [watched model, slot, weight]
    kept: Array  # likewise
    total_updates: Array  # [watched model, slot], int64
    epoch_updates: Array  # likewise: the epoch's so far

    @classmethod
    def like(cls, state: TrainState, xp: Namespace, watched: int, slots: int) -> "Snapshots":
        """Room for so many models and moments, on the state's device."""
        arrays = []
        for name in cls._fields:
            of_state = getattr(state, name)
            shape = (watched, slots, *of_state.shape[1:])
            arrays.append(xp.empty(shape, dtype=of_state.dtype, device=of_state.device))
        return cls(*arrays)

    @property
    def slots(self) -> int:
        return self.epoch_updates.shape[1]


@dataclass(frozen=True)
class Chunk:
    """A stretch of training, short enough to wait for. Epochs count from 0."""

    live: Array  # int64, ascending: running models, all of which have run `first` epochs and `steps_before` steps
    first: int
    last: int  # not included
    steps_before: int
    factors: Array  # on the rate: [epoch - first, step], or [epoch - first, 1] if the same at each step
    snapshots: Snapshots
    snapshot_steps: np.ndarray  # [slot + 1], int64: the count of steps at which each slot is written, and then NO_STEP
    snapshot_slots: np.ndarray  # [epoch - first], int64: its end's slot, or NO_SLOT; by step, the first it may reach

    @property
    def epochs(self) -> int:
        return self.last - self.first


class Measures(NamedTuple):
    """How some weights fare on a set of samples. All but `scores` are [model], in float64."""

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

    def advance(self, job: Job, state: TrainState, chunk: Chunk) -> None:
        """Run the chunk's epochs, in place, and return when that is done."""

    def measure(self, scoring: Scoring, models: Models, scaled_weights: Array, samples: Samples) -> Measures:
        """Judge weights, with bit for bit the scores that training would give them."""
