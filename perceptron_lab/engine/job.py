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

type Numbers = Mapping[str, Array]  # [row], by key: `seed`, `draw`, `lr`, `tol`, and `Learner.numbers`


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
    """`start` is [row, head, weight]. `watched` says of each row whether its history is kept.

    Whatever has an entry for each model is worked out on the device, which on a card is far quicker than sending it.
    """
    backend, heads, dtype, method = problem.backend, problem.heads, learner.dtype, method_for(learner, problem)
    scoring, count, xp = method.scoring, len(watched) * heads, backend.xp
    rows = {key: backend.asarray(values) for key, values in rows.items()}

    def per_model(values: Array, dtype: str) -> Array:
        """From what broadcasts to [row, head]."""
        return backend.asarray(xp.broadcast_to(values, (len(watched), heads)), dtype).reshape(count)

    def zeros(*shape: int, dtype: str = dtype) -> Array:
        return xp.zeros((count, *shape), dtype=getattr(xp, dtype), device=rate.device)

    rate = per_model(rows["lr"][:, None], dtype)
    options = zeros(len(scoring.options))
    for column, key in enumerate(scoring.options):
        options[:, column] = per_model(rows[key][:, None], dtype)
    models = Models(
        unit=rate if method.is_plain else xp.ones_like(rate),
        rate=rate,
        draw=per_model(rows["draw"][:, None], "int64"),
        head=per_model(backend.asarray(np.arange(heads)), dtype),
        options=options,
    )
    start = backend.asarray(problem.narrow(start, rows["draw"]), dtype).reshape(count, scoring.width)
    is_zero = not start.any()
    units = zeros(scoring.width) if is_zero else backend.asarray(to_units(xp, start, models.unit[:, None]))
    judged = problem.validation if learner.validates else problem.train
    start_loss = zeros(dtype="float64")
    if method.loss_can_grow and not is_zero:
        start_loss = backend.measure(scoring, models, units, problem.train).loss

    ceiling, safe = _divergence_limits(problem, learner, method, rows, start_loss.reshape(-1, heads))
    is_watched = per_model(backend.asarray(watched)[:, None], "bool")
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
        key=per_model(keys[:, None], "int64"),
        goal=per_model(_goals(problem, learner, method, rows), "float64"),
        ceiling=per_model(ceiling, "float64"),
        safe=per_model(safe, "float64"),
        watch=is_watched.cumsum(0) * is_watched - 1,
    )
    memory = units * 1 if method.keep == "pocket" else zeros(scoring.width * (method.keep == "average"))
    record = merit_of(backend, method, models, units, judged) if method.merit else zeros(dtype="float64")
    counters = (zeros(dtype="int64") for _ in State._fields[4:])
    return job, State(units, memory, zeros(len(scoring.states), scoring.width), record, *counters)


def _loss_unit(learner: Learner, rows: Numbers) -> Array:
    """A loss's landmarks are known for a margin of 1, and scale with the margin."""
    return rows["rule.margin"][:, None] if learner.loss.has_margin and "rule.margin" in rows else 1.0


def _for_rows(problem: Problem, rows: Numbers, by_draw: np.ndarray) -> Array:
    return problem.backend.asarray(by_draw)[rows["draw"]]


def _goals(problem: Problem, learner: Learner, method: Method, rows: Numbers) -> Array:
    """[row, head], or [row, 1]."""
    backend, tol, loss = problem.backend, rows["tol"][:, None], learner.loss
    if not method.stop_needs("loss"):
        return tol
    zero = _for_rows(problem, rows, problem.zero_loss(loss))
    baseline = _for_rows(problem, rows, problem.least_constant_loss(loss)) if learner.fit_bias else zero
    if method.ridge:
        draws, alphas = (backend.to_host(rows[key]) for key in ("draw", method.ridge))
        best = (baseline - backend.asarray(problem.gain_under_ridge(learner.fit_bias, draws, alphas))).clip(min=0)
    else:
        best = _for_rows(problem, rows, problem.least_loss(loss, learner.fit_bias))
    scale = backend.xp.where(baseline - best > 1e-9 * baseline + 1e-24 * zero, baseline - best, zero)
    return (best + tol * scale) * _loss_unit(learner, rows)


def _divergence_limits(
    problem: Problem, learner: Learner, method: Method, rows: Numbers, start_loss: Array
) -> tuple[Array, Array]:
    """[row, head] twice: the job's `ceiling` and `safe`."""
    xp, unit, factor = problem.backend.xp, _loss_unit(learner, rows), learner.divergence
    if not method.loss_can_grow:
        return (xp.full_like(start_loss, NO_LIMIT),) * 2
    reference = xp.maximum(start_loss, _for_rows(problem, rows, problem.zero_loss(learner.loss)) * unit)
    ceiling = factor * xp.where(reference > 0, reference, 1.0).clip(max=NO_LIMIT / factor)
    # No loss exceeds (|z| + |t| + margin + 1)^2, and |z| <= |w| * radius. The half leaves room for rounding.
    largest_target = 1.0 if problem.classes else _for_rows(problem, rows, np.abs(problem.targets[0]).max(1)[:, None])
    heaviest = 1.0 if problem.train.weight is None else float(problem.train.weight.max())
    radius = _for_rows(problem, rows, problem.radius[:, None])
    return ceiling, (xp.sqrt(ceiling / heaviest) / 2 - largest_target - unit - 1) / radius
