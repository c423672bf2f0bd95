"""Checks that a job's arrays fit its sizes. Kernels follow raw addresses, and would read past a short one."""

from typing import Any

import numpy as np

from perceptron_lab.backends.algorithm import Scoring
from perceptron_lab.backends.contract import NO_SLOT, NO_STEP, NOT_WATCHED, Chunk, Job, Models, TrainState
from perceptron_lab.datasets.record import Samples
from perceptron_lab.formulas import Array

COUNTS = ("epochs", "steps", "total_updates", "epoch_updates", "status")


class ShapeError(RuntimeError):
    """A job is not as `contract` describes it. That is a fault of ours, and never of the user's input."""


def check_training(job: Job, state: TrainState, chunk: Chunk) -> None:
    """Check the arguments of `Backend.advance`."""
    _check_job(job, state.scaled_weights, chunk)
    _check_state(job, state)
    _check_chunk(job, state, chunk)


def check_measuring(scoring: Scoring, models: Models, weights: Array, samples: Samples) -> None:
    """Check the arguments of `Backend.measure`."""
    draws = _check_models(scoring, models, weights)
    _check_samples("samples", samples, scoring, draws)


def _check_job(job: Job, weights: Array, chunk: Chunk) -> None:
    algorithm = job.algorithm
    scoring = algorithm.scoring
    count = len(weights)
    draws = _check_models(scoring, job.models, weights)
    training_draws = draws * chunk.epochs if algorithm.has_fresh_samples else draws
    _check_samples("train", job.train, scoring, training_draws)
    _check_samples("loss_set", job.loss_set, scoring, training_draws)
    if algorithm.observes("validation"):
        _check_samples("validation", job.validation, scoring, draws)
    _check_array("norms", job.norms, job.train.y.shape, scoring.dtype)
    _check_array("order_key", job.order_key, (count,), "int64")
    _check_array("snapshot_row", job.snapshot_row, (count,), "int64")
    _check_array("criteria", job.criteria, (count, len(algorithm.criteria)), "float64")
    _require(job.batch_size > 0, "the batch size is not positive")
    _require(not (scoring.is_sparse and algorithm.changes_every_weight), "this step needs dense samples")


def _check_state(job: Job, state: TrainState) -> None:
    algorithm = job.algorithm
    scoring = algorithm.scoring
    count = len(state.scaled_weights)
    _check_array("kept", state.kept, (count, scoring.width if algorithm.has_kept else 0), scoring.dtype)
    optimizer_shape = (count, len(scoring.optimizer_state), scoring.width)
    _check_array("optimizer_state", state.optimizer_state, optimizer_shape, scoring.dtype)
    _check_array("review_state", state.review_state, (count, len(algorithm.review_state)), "float64")
    for name in COUNTS:
        _check_array(name, getattr(state, name), (count,), "int64")


def _check_chunk(job: Job, state: TrainState, chunk: Chunk) -> None:
    dtype = job.algorithm.scoring.dtype
    _check_array("live", chunk.live, (len(chunk.live),), "int64")
    _check_range("live", chunk.live, 0, len(state.status))
    _check_array("factors", chunk.factors, (chunk.epochs, max(1, chunk.factors.shape[-1])), dtype)

    snapshots = chunk.snapshots
    watched, slots = snapshots.epoch_updates.shape
    for name, values in snapshots._asdict().items():
        shape = (watched, slots, *getattr(state, name).shape[1:])
        _check_array(f"snapshots.{name}", values, shape, "int64" if name in COUNTS else dtype)
    _check_range("snapshot_row", job.snapshot_row, NOT_WATCHED, watched)
    _check_array("snapshot_slots", chunk.snapshot_slots, (chunk.epochs,), "int64")
    _check_array("snapshot_steps", chunk.snapshot_steps, (slots + 1,), "int64")
    _require(chunk.snapshot_steps[-1] == NO_STEP, "snapshot_steps lacks its end")
    if job.algorithm.snapshots_by_step:
        _check_range("snapshot_slots", chunk.snapshot_slots, 0, slots + 1)
    else:
        _check_range("snapshot_slots", chunk.snapshot_slots, NO_SLOT, slots)


def _check_models(scoring: Scoring, models: Models, weights: Array) -> int:
    """Check them, and return the number of draws that they need."""
    count = len(weights)
    _check_array("scaled_weights", weights, (count, scoring.width), scoring.dtype)
    for name in ("unit", "rate", "head"):
        _check_array(name, getattr(models, name), (count,), scoring.dtype)
    _check_array("options", models.options, (count, len(scoring.options)), scoring.dtype)
    _check_array("draw", models.draw, (count,), "int64")
    _require(int(models.draw.min()) >= 0, "a model's draw is negative")
    return int(models.draw.max()) + 1


def _check_samples(name: str, samples: Samples, scoring: Scoring, needed_draws: int) -> None:
    draws, size = samples.y.shape
    _require(draws >= needed_draws, f"{name} has {draws} draws, and the models need {needed_draws}")
    _require(size > 0, f"{name} has no samples")
    _require(samples.is_sparse == scoring.is_sparse, f"{name} is not stored as the kernel expects")
    _check_array(f"{name}.y", samples.y, (draws, size), scoring.dtype)
    if "sample_weight" in scoring.loss.inputs:
        _require(samples.weight is not None, f"{name} has no sample weights")
        _check_array(f"{name}.weight", samples.weight, (draws, size), scoring.dtype)
    if samples.is_sparse:
        _require(samples.x.shape == (draws, size, scoring.features), f"{name}.x has the shape {samples.x.shape}")
        _require(samples.x.is_well_formed, f"{name}.x lists entries that it does not have")
        _check_array(f"{name}.x", samples.x.values, samples.x.columns.shape, scoring.dtype)
    else:
        _check_array(f"{name}.x", samples.x, (draws, size, scoring.features), scoring.dtype)


def _check_array(name: str, values: Array, shape: tuple[int, ...], dtype: str) -> None:
    if values.shape != shape:
        raise ShapeError(f"{name} has the shape {tuple(values.shape)}, and not {tuple(shape)}")
    if isinstance(values, np.ndarray):
        fits = values.dtype == dtype and values.flags.c_contiguous
    else:
        fits = str(values.dtype) == f"torch.{dtype}" and values.is_contiguous()
    if not fits:
        raise ShapeError(f"{name} is not a contiguous array of {dtype}")


def _check_range(name: str, values: Array, lowest: int, end: int) -> None:
    _require(lowest <= int(values.min()) and int(values.max()) < end, f"{name} leaves the range {lowest} to {end - 1}")


def _require(holds: Any, otherwise: str) -> None:
    if not holds:
        raise ShapeError(otherwise)
