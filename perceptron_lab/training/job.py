"""Turns rows of settings into a back end's job and its starting state."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from perceptron_lab import rules, seeding, stopping
from perceptron_lab.backends.contract import Job, Method, Models, State
from perceptron_lab.formulas import Array, Namespace, inputs
from perceptron_lab.training.problem import Problem
from perceptron_lab.training.recipe import Recipe

NO_LIMIT = 1e300  # finite, so that an infinite weight or loss still exceeds it


@dataclass(frozen=True)
class Rows:
    """What each perceptron has of its own. Training is fastest when those of one seed are together."""

    seed: np.ndarray
    draw: np.ndarray
    lr: np.ndarray
    tol: np.ndarray
    options: Mapping[str, np.ndarray]  # those of the rule's numbers that are not its defaults
    start: Array  # [row, head, weight], on the device
    watched: np.ndarray  # bool: whether its history is kept


def to_units(xp: Namespace, weights: Array, rate: Array) -> Array:
    """weights / rate; exactly the whole number where there was one, so that ties stay ties."""
    units = weights / rate
    whole = xp.round(units)
    return xp.where(whole * rate == weights, whole, units)


def prepare(problem: Problem, recipe: Recipe, rows: Rows) -> tuple[Job, State]:
    backend, heads = problem.backend, problem.heads
    method = recipe.method(problem.samples, problem.features, problem.classes)
    scoring, count = method.scoring, len(rows.lr) * heads

    def per_model(values: np.ndarray, dtype: str) -> Array:
        return backend.asarray(np.repeat(values, heads, axis=0) if heads > 1 else values, dtype)

    options = np.empty((len(rows.lr), len(scoring.options)))
    for column, (name, default) in enumerate(recipe.rule.numbers().items()):
        options[:, column] = rows.options.get(name, default)
    models = Models(
        rate=per_model(rows.lr, recipe.dtype),
        draw=per_model(rows.draw, "int64"),
        head=backend.asarray(np.tile(np.arange(heads), len(rows.lr)), recipe.dtype),
        options=per_model(options, recipe.dtype),
    )
    start = backend.asarray(rows.start, recipe.dtype).reshape(count, scoring.width)
    units = backend.asarray(to_units(backend.xp, start, models.rate[:, None]) if start.any() else start * 0)
    # Without a loss that can grow, and without a pocket, nobody needs to know how good the start is.
    start_loss, record = np.zeros(count), np.zeros(count)
    if recipe.keep == "pocket" or (scoring.loss is not rules.zero_one_loss and start.any()):
        at_start = backend.measure(scoring, models, units, problem.train)
        start_loss, record = backend.to_host(at_start.loss), getattr(at_start, method.pocket_by)

    ceiling, safe = _divergence_limits(problem, method, rows, start_loss.reshape(-1, heads), recipe.divergence)
    watched = np.repeat(rows.watched, heads)
    keys = seeding.stream_keys(rows.seed, seeding.Purpose.ORDER) if recipe.order != "fixed" else 0 * rows.seed
    job = Job(
        method=method,
        train=problem.train,
        gauge=problem.gauge(scoring.loss) if method.stop_needs("loss") else problem.train,
        norms=problem.norms if "norm" in inputs(method.rule) else problem.train.y,
        batch_size=recipe.batch_of(problem.samples),
        max_epochs=recipe.max_epochs,
        hold=recipe.epochs_to_hold,
        models=models,
        key=per_model(keys, "int64"),
        goal=backend.asarray(_goals(problem, method, rows).ravel(), "float64"),
        ceiling=backend.asarray(ceiling.ravel(), "float64"),
        safe=backend.asarray(safe.ravel(), "float64"),
        watch=backend.asarray(np.where(watched, np.cumsum(watched) - 1, -1), "int64"),
    )
    memory = units[:, :0] if recipe.keep == "last" else backend.xp.zeros_like(units)
    if recipe.keep == "pocket":
        memory[:] = units
    counters = (backend.asarray(np.zeros(count, dtype=np.int64)) for _ in range(5))
    return job, State(units, backend.asarray(memory), backend.asarray(record, "float64"), *counters)


def _loss_unit(method: Method, rows: Rows) -> np.ndarray | float:
    """The hinge loss's landmarks are known for a margin of 1, and scale with the margin."""
    is_hinge = method.scoring.loss is rules.hinge_loss
    return np.reshape(rows.options.get("margin", 1.0), (-1, 1)) if is_hinge else 1.0


def _goals(problem: Problem, method: Method, rows: Rows) -> np.ndarray:
    """[row, head]."""
    tol, scoring = rows.tol[:, None], method.scoring
    if method.stop is not stopping.loss_gap:
        return np.repeat(tol, problem.heads, axis=1)
    best, zero = problem.least_loss(scoring.loss, scoring.fit_bias), problem.zero_loss(scoring.loss)
    baseline = problem.least_constant_loss(scoring.loss) if scoring.fit_bias else zero
    scale = np.where(baseline - best > 1e-9 * baseline + 1e-24 * zero, baseline - best, zero)
    return (best[rows.draw] + tol * scale[rows.draw]) * _loss_unit(method, rows)


def _divergence_limits(
    problem: Problem, method: Method, rows: Rows, start_loss: np.ndarray, factor: float
) -> tuple[np.ndarray, np.ndarray]:
    """[row, head] twice: the job's `ceiling` and `safe`."""
    loss = method.scoring.loss
    if loss is rules.zero_one_loss:
        return np.full_like(start_loss, NO_LIMIT), np.full_like(start_loss, NO_LIMIT)
    unit = _loss_unit(method, rows)
    reference = np.maximum(start_loss, problem.zero_loss(loss)[rows.draw] * unit)
    reference = np.minimum(np.where(reference > 0, reference, 1.0), NO_LIMIT / factor)
    ceiling = factor * reference
    # No loss exceeds (|z| + |t| + margin + 1)^2, and |z| <= |w| * radius. The half leaves room for rounding.
    largest_target = 1.0 if problem.classes else np.abs(problem.targets[0]).max(axis=1)[rows.draw, None]
    return ceiling, (np.sqrt(ceiling) / 2 - largest_target - unit - 1) / problem.radius[rows.draw, None]
