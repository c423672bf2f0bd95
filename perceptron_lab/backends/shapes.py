"""Checks that a job's arrays fit its sizes. Kernels follow raw addresses, and would read past a short one."""

from typing import Any

import numpy as np

from perceptron_lab.backends.contract import Chunk, Job, Models, Scoring, State
from perceptron_lab.datasets.record import Samples
from perceptron_lab.formulas import Array

COUNTERS = ("epochs", "updates", "recent", "failed_at", "idle", "status")


class ShapeError(RuntimeError):
    """A job is not as `contract` describes it. That is a fault of ours, and never of the user's input."""


def check_training(job: Job, state: State, chunk: Chunk) -> None:
    """For the arguments of `Backend.advance`."""
    method = job.method
    scoring = method.scoring
    count = len(state.units)
    draws = _check_models(scoring, job.models, state.units)
    training_draws = draws * chunk.epochs if method.fresh else draws
    _check_samples("train", job.train, scoring, training_draws)
    _check_samples("loss_set", job.loss_set, scoring, training_draws)
    if method.merit:
        _check_samples("judged", job.judged, scoring, draws)
    _check_array("norms", job.norms, job.train.y.shape, scoring.dtype)
    for name in ("key", "watch"):
        _check_array(name, getattr(job, name), (count,), "int64")
    for name in ("goal", "ceiling", "safe"):
        _check_array(name, getattr(job, name), (count,), "float64")
    _require(job.batch_size > 0, "the batch size is not positive")

    memory_width = 0 if method.keep == "last" else scoring.width
    _check_array("memory", state.memory, (count, memory_width), scoring.dtype)
    _check_array("moments", state.moments, (count, len(scoring.states), scoring.width), scoring.dtype)
    _check_array("record", state.record, (count,), "float64")
    for name in COUNTERS:
        _check_array(name, getattr(state, name), (count,), "int64")

    _check_array("live", chunk.live, (len(chunk.live),), "int64")
    _check_range("live", chunk.live, 0, count)
    _check_array("factors", chunk.factors, (chunk.epochs, max(1, chunk.factors.shape[-1])), scoring.dtype)
    _check_trail(job, chunk, memory_width)


def check_measuring(scoring: Scoring, models: Models, units: Array, samples: Samples) -> None:
    """For the arguments of `Backend.measure`."""
    draws = _check_models(scoring, models, units)
    _check_samples("samples", samples, scoring, draws)


def _check_models(scoring: Scoring, models: Models, units: Array) -> int:
    """Returns the number of draws that the models need."""
    count = len(units)
    _check_array("units", units, (count, scoring.width), scoring.dtype)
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


def _check_trail(job: Job, chunk: Chunk, memory_width: int) -> None:
    scoring = job.method.scoring
    trail = chunk.trail
    watched, slots = trail.updates.shape
    _check_array("trail.units", trail.units, (watched, slots, scoring.width), scoring.dtype)
    _check_array("trail.memory", trail.memory, (watched, slots, memory_width), scoring.dtype)
    _check_array("trail.recent", trail.recent, (watched, slots), "int64")
    _check_array("trail.updates", trail.updates, (watched, slots), "int64")
    _check_range("watch", job.watch, -1, watched)
    _check_array("slots", chunk.slots, (chunk.epochs,), "int64")
    _check_array("marks", chunk.marks, (slots + 1,), "int64")
    _require(chunk.marks[-1] == -1, "marks does not end with -1")
    if job.method.records_steps:
        _check_range("slots", chunk.slots, 0, slots + 1)
    else:
        _check_range("slots", chunk.slots, -1, slots)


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
