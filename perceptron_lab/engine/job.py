"""Turns a learner and each row's numbers into a back end's job and its starting state."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from perceptron_lab import seeding
from perceptron_lab.backends.contract import MISTAKE, WEIGHTED_MISTAKE, Backend, Job, Method, Models, Scoring, State
from perceptron_lab.datasets.record import Samples
from perceptron_lab.engine.problem import Problem
from perceptron_lab.formulas import Array, Namespace
from perceptron_lab.learning.learner import Learner, is_ridge
from perceptron_lab.learning.threshold import threshold_of

NO_LIMIT = 1e300  # finite, so that an infinite weight or loss still exceeds it
NO_BUDGET = 2**62

Numbers = Mapping[str, np.ndarray]  # [row], by key: `seed`, `draw`, `lr`, `tol`, and `Learner.numbers`


def to_units(xp: Namespace, weights: Array, unit: Array) -> Array:
    """weights / unit; exactly the whole number where there was one, so that ties stay ties."""
    units = weights / unit
    whole = xp.round(units)
    return xp.where(whole * unit == weights, whole, units)


def method_for(learner: Learner, problem: Problem) -> Method:
    weighted, batched = problem.train.weight is not None, learner.batch_of(problem.samples) > 1
    scoring = Scoring(
        loss=learner.loss_graph(weighted),
        output=learner.output_graph(),
        options=tuple(learner.numbers),
        features=problem.features,
        fit_bias=learner.fit_bias,
        one_vs_rest=problem.heads > 1,
        dtype=learner.dtype,
        states=tuple(learner.state_names()),
        is_sparse=problem.train.is_sparse,
    )
    rule, keep = learner.rule_graph(weighted), "pocket" if learner.keep == "best_validation" else learner.keep
    divisor = "batch_size" if learner.last_batch == "equal" else "own_size"
    merit = scoring.loss if not problem.classes else WEIGHTED_MISTAKE if weighted else MISTAKE
    return Method(
        scoring=scoring,
        rule=rule,
        step=learner.step_graph(),
        stop=learner.stop_graph(),
        threshold=threshold_of(rule, scoring.output) if problem.classes else None,
        order=learner.order,
        batched=batched,
        divisor=divisor if batched and learner.reduction == "mean" else "none",
        scheduled=learner.schedule.name != "constant" or learner.schedule.is_own,
        keep=keep,
        merit=merit if keep == "pocket" or learner.validates else None,
        pockets_each_update=learner.keep == "pocket" and learner.pocket_every == "update",
        budgeted=bool(learner.max_steps or learner.max_updates),
        records_steps=learner.history_every != "epoch",
        fresh=bool(problem.later_epochs),
        ridge="penalty.alpha"
        * (learner.stop == "loss_gap" and is_ridge(learner.penalty.name, learner.rule.options["loss"])),
    )


def merit_of(backend: Backend, method: Method, models: Models, units: Array, judged: Samples) -> Array:
    if method.merit == MISTAKE:  # which every measuring kernel gives, so no other need be compiled
        return backend.measure(method.scoring, models, units, judged).error
    return backend.measure(replace(method.scoring, loss=method.merit or MISTAKE), models, units, judged).loss


def prepare(problem: Problem, learner: Learner, rows: Numbers, start: Array, watched: np.ndarray) -> tuple[Job, State]:
    """`start` is [row, head, weight]. `watched` says of each row whether its history is kept."""
    backend, heads, dtype, method = problem.backend, problem.heads, learner.dtype, method_for(learner, problem)
    scoring, count, xp = method.scoring, len(watched) * heads, backend.xp

    def per_model(values: np.ndarray, dtype: str) -> Array:
        return backend.asarray(np.repeat(values, heads, axis=0) if heads > 1 else values, dtype)

    rate = per_model(rows["lr"], dtype)
    models = Models(
        unit=rate if method.is_plain else xp.ones_like(rate),
        rate=rate,
        draw=per_model(rows["draw"], "int64"),
        head=backend.asarray(np.tile(np.arange(heads), len(watched)), dtype),
        options=per_model(np.array([rows[key] for key in scoring.options]).reshape(-1, len(watched)).T, dtype),
    )
    start = backend.asarray(start, dtype).reshape(count, scoring.width)
    units = backend.asarray(to_units(xp, start, models.unit[:, None]) if start.any() else start * 0)
    judged = problem.validation if learner.validates else problem.train
    start_loss, record = np.zeros(count), np.zeros(count)
    if method.loss_can_grow and start.any():
        start_loss = backend.to_host(backend.measure(scoring, models, units, problem.train).loss)
    if method.merit:
        record = merit_of(backend, method, models, units, judged)

    ceiling, safe = _divergence_limits(problem, learner, method, rows, start_loss.reshape(-1, heads))
    watched = np.repeat(watched, heads)
    keys = seeding.stream_keys(rows["seed"], seeding.Purpose.ORDER) if learner.order != "fixed" else 0 * rows["seed"]
    job = Job(
        method=method,
        train=problem.train,
        loss_set=problem.loss_set(learner.loss) if method.stop_needs("loss") else problem.train,
        judged=judged,
        norms=problem.norms if "norm" in method.rule.inputs else problem.train.y,
        batch_size=learner.batch_of(problem.samples),
        max_epochs=learner.max_epochs,
        max_steps=learner.max_steps or NO_BUDGET,
        max_updates=learner.max_updates or NO_BUDGET,
        hold=learner.epochs_to_hold,
        models=models,
        key=per_model(keys, "int64"),
        goal=backend.asarray(_goals(problem, learner, method, rows).ravel(), "float64"),
        ceiling=backend.asarray(ceiling.ravel(), "float64"),
        safe=backend.asarray(safe.ravel(), "float64"),
        watch=backend.asarray(np.where(watched, np.cumsum(watched) - 1, -1), "int64"),
    )
    memory = units[:, :0] if method.keep == "last" else units * 1 if method.keep == "pocket" else xp.zeros_like(units)
    moments = xp.zeros((count, len(scoring.states), scoring.width), dtype=units.dtype, device=units.device)
    counters = (backend.asarray(np.zeros(count, dtype=np.int64)) for _ in State._fields[4:])
    return job, State(units, backend.asarray(memory), moments, backend.asarray(record, "float64"), *counters)


def _loss_unit(learner: Learner, rows: Numbers) -> np.ndarray | float:
    """A loss's landmarks are known for a margin of 1, and scale with the margin."""
    return np.reshape(rows.get("rule.margin", 1.0), (-1, 1)) if learner.loss.has_margin else 1.0


def _goals(problem: Problem, learner: Learner, method: Method, rows: Numbers) -> np.ndarray:
    """[row, head]."""
    tol, draws, loss = rows["tol"][:, None], rows["draw"], learner.loss
    if not method.stop_needs("loss"):
        return np.repeat(tol, problem.heads, axis=1)
    zero = problem.zero_loss(loss)[draws]
    baseline = problem.least_constant_loss(loss)[draws] if learner.fit_bias else zero
    if method.ridge:
        best = np.maximum(baseline - problem.gain_under_ridge(learner.fit_bias, draws, rows[method.ridge]), 0)
    else:
        best = problem.least_loss(loss, learner.fit_bias)[draws]
    scale = np.where(baseline - best > 1e-9 * baseline + 1e-24 * zero, baseline - best, zero)
    return (best + tol * scale) * _loss_unit(learner, rows)


def _divergence_limits(
    problem: Problem, learner: Learner, method: Method, rows: Numbers, start_loss: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """[row, head] twice: the job's `ceiling` and `safe`."""
    if not method.loss_can_grow:
        return np.full_like(start_loss, NO_LIMIT), np.full_like(start_loss, NO_LIMIT)
    unit, draws, factor = _loss_unit(learner, rows), rows["draw"], learner.divergence
    reference = np.maximum(start_loss, problem.zero_loss(learner.loss)[draws] * unit)
    ceiling = factor * np.minimum(np.where(reference > 0, reference, 1.0), NO_LIMIT / factor)
    # No loss exceeds (|z| + |t| + margin + 1)^2, and |z| <= |w| * radius. The half leaves room for rounding.
    largest_target = 1.0 if problem.classes else np.abs(problem.targets[0]).max(axis=1)[draws, None]
    heaviest = 1.0 if problem.train.weight is None else float(problem.train.weight.max())
    return ceiling, (np.sqrt(ceiling / heaviest) / 2 - largest_target - unit - 1) / problem.radius[draws, None]
