"""The CPU back end: blocks of models in vector registers, on a pool of threads."""

import functools
from typing import Any, NamedTuple

import numpy as np
import psutil

from perceptron_lab.backends import shapes
from perceptron_lab.backends.algorithm import Scoring
from perceptron_lab.backends.contract import Chunk, Job, Measures, Models, TrainState
from perceptron_lab.backends.cpu.codegen.compiler import compiled
from perceptron_lab.backends.cpu.kernel import screening, storage
from perceptron_lab.backends.cpu.kernel.measuring import measure_blocks
from perceptron_lab.backends.cpu.kernel.paired import PairedEpoch
from perceptron_lab.backends.cpu.kernel.stepwise import StepwiseEpoch
from perceptron_lab.backends.cpu.kernel.streams import fill_orders, fill_random
from perceptron_lab.backends.cpu.kernel.training import train_blocks
from perceptron_lab.backends.cpu.schedule import packing, threads
from perceptron_lab.backends.cpu.schedule.block_kinds import alone, costs_of
from perceptron_lab.backends.cpu.schedule.launch import Launch
from perceptron_lab.backends.cpu.schedule.packing import Work
from perceptron_lab.datasets.record import Samples
from perceptron_lab.formulas import Array, Formula
from perceptron_lab.learning.visiting import RandomOrder
from perceptron_lab.text import counted

ROUND_STEPS = 150  # the fewest in a round, to pay for packing a block
UNSTOPPED_ROUND_STEPS = 4000  # where no model leaves early, packing again gains nothing
NUMPY_BUFFER = 8192  # numbers
RANDOM_NUMBER_COST = 8  # in multiply-adds


class Gram(NamedTuple):
    """The entries for screening, and what they were made for."""

    train: Samples
    fit_bias: bool
    entries: dict[str, Any]


class CpuBackend:
    xp: Any = np
    device = "cpu"
    takes_sparse = True
    out_of_memory: tuple[type[BaseException], ...] = (MemoryError,)

    def __init__(self, threads: int):
        self.threads = threads
        self.description = f"the CPU, {counted(threads, 'thread')}"
        self._gram: Gram | None = None

    def free_bytes(self) -> int:
        return psutil.virtual_memory().available

    def asarray(self, values: Array, dtype: str | None = None) -> np.ndarray:
        with np.errstate(over="ignore"):
            return np.ascontiguousarray(values, dtype=dtype)

    def to_host(self, values: Array) -> np.ndarray:
        return np.asarray(values)

    def dot(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        # NumPy cuts a sum longer than its buffer at places that depend on the other axes.
        pieces = [np.s_[..., start : start + NUMPY_BUFFER] for start in range(0, a.shape[-1], NUMPY_BUFFER)]
        sums = (np.einsum("...i,...i->...", a[piece], b[piece]) for piece in pieces)
        return functools.reduce(np.add, sums)

    def random(self, distribution: Formula, keys: np.ndarray, count: int, start: int = 0) -> np.ndarray:
        keys = self.asarray(keys, "int64")
        numbers = packing.aligned_zeros((len(keys), count), float)
        fill = functools.partial(compiled(fill_random, distribution).call, start, numbers, keys, count)
        tasks = int(np.clip(RANDOM_NUMBER_COST * numbers.size // threads.SMALLEST_TASK, 1, self.threads))
        cuts = [len(keys) * task // tasks for task in range(tasks + 1)]
        threads.run_all(fill, cuts, self.threads)
        return numbers

    def advance(self, job: Job, state: TrainState, chunk: Chunk) -> None:
        shapes.check_training(job, state, chunk)
        algorithm = job.algorithm
        gram = self._gram_for(job, state, chunk)
        screened = 0
        if gram:
            screened = compiled(train_blocks, algorithm, screening.ScreenedEpoch, alone(algorithm.scoring)).address
        work = Work(
            draw=job.models.draw,
            order_key=job.order_key,
            status=state.status,
            epoch_updates=state.epoch_updates,
            samples=job.samples,
            first=chunk.first,
            last=chunk.last,
            shortest_round=_shortest_round(job),
            cancelled=np.zeros(1, np.int64),
        )
        launch = Launch(
            kernel=(train_blocks, algorithm, StepwiseEpoch if algorithm.is_stepwise else PairedEpoch),
            storage_for=functools.partial(storage.for_training, algorithm),
            scoring=algorithm.scoring,
            job_entries=_training_entries(job, state, chunk) | gram,
            work=work,
            fill_orders=compiled(fill_orders, algorithm.order).address if algorithm.order else 0,
            screened=screened,
            costs=costs_of(algorithm, job.samples),
        )
        launch.run(chunk.live, self.threads)

    def measure(self, scoring: Scoring, models: Models, scaled_weights: np.ndarray, samples: Samples) -> Measures:
        weights = self.asarray(scaled_weights)
        shapes.check_measuring(scoring, models, weights, samples)
        count = len(weights)
        size = samples.y.shape[1]
        loss, error, missed, agreement = np.empty((4, count))
        scores = np.empty((count, size if scoring.one_vs_rest else 0), scoring.dtype)
        measures = Measures(loss, error, missed, agreement, scores)
        entries = models._asdict() | measures._asdict() | _sample_entries("train", samples)
        entries["scaled_weights"] = weights
        zeros = np.zeros(count, np.int64)
        one_pass = Work(
            draw=models.draw,
            order_key=zeros,
            status=zeros,
            epoch_updates=zeros,
            samples=size,
            first=0,
            last=1,
            shortest_round=1,
            cancelled=np.zeros(1, np.int64),
        )
        Launch((measure_blocks,), storage.for_measuring, scoring, entries, one_pass).run(np.arange(count), self.threads)
        return measures

    def _gram_for(self, job: Job, state: TrainState, chunk: Chunk) -> dict[str, Any]:
        """The job's entries for screening, once it is worth their making."""
        if chunk.first == 0 or not screening.can_screen(job.algorithm, job.train):
            return {}
        fit_bias = job.algorithm.scoring.fit_bias
        if self._gram and self._gram.train is job.train and self._gram.fit_bias == fit_bias:
            return self._gram.entries
        if not screening.is_worth_a_gram(job.train, state, chunk, costs_of(job.algorithm, job.samples)):
            return {}
        self._gram = Gram(job.train, fit_bias, screening.gram_entries(job.train, fit_bias))
        return self._gram.entries


def visiting_order(order: RandomOrder | None, key: int, samples: int, epoch: int) -> np.ndarray:
    """The sample at each position of an epoch, for the stream with this key."""
    visits = np.arange(samples, dtype=np.int32)
    if order:
        compiled(fill_orders, order).call(0, visits, key, samples, epoch, epoch + 1)
    return visits


def _shortest_round(job: Job) -> int:
    """The fewest epochs that pay for packing the models into blocks."""
    scoring = job.algorithm.scoring
    steps = ROUND_STEPS if job.algorithm.can_converge else UNSTOPPED_ROUND_STEPS
    if scoring.is_sparse:  # packing copies every weight twice, and a step touches only a few
        steps += 2 * scoring.width
    return 1 + steps // job.samples


def _training_entries(job: Job, state: TrainState, chunk: Chunk) -> dict[str, Any]:
    """The entries of `structs.JOB`."""
    draws_per_model = chunk.epochs if job.algorithm.has_fresh_samples else 1
    return {
        **job.models._asdict(),
        **state._asdict(),
        **{f"snapshot_{name}": values for name, values in chunk.snapshots._asdict().items()},
        **_sample_entries("train", job.train, draws_per_model),
        **_sample_entries("loss_set", job.loss_set, draws_per_model),
        **_sample_entries("validation", job.validation),
        "norms": job.norms,
        "batch_size": job.batch_size,
        "limits": job.limit_values,
        "criteria": job.criteria,
        "snapshot_row": job.snapshot_row,
        "chunk_first": chunk.first,
        "steps_before": chunk.steps_before,
        "factors": chunk.factors,
        "factors_per_epoch": chunk.factors.shape[1],
        "snapshot_slots": chunk.snapshot_slots,
        "snapshot_steps": chunk.snapshot_steps,
        "slots_per_row": chunk.snapshots.slots,
    }


def _sample_entries(name: str, samples: Samples, draws_per_model: int = 1) -> dict[str, Any]:
    """The entries for one set of samples, of which each model has so many draws in a row."""
    size = samples.y.shape[1]
    fields = {"x": samples.x, "y": samples.y, "size": size, "stride": size * draws_per_model}
    if samples.is_sparse:
        fields |= {"x": samples.x.values, "starts": samples.x.starts, "columns": samples.x.columns}
    if samples.weight is not None:
        fields["weight"] = samples.weight
    return {f"{name}_{field}": values for field, values in fields.items()}
