"""Refuses, before any work, a learner that cannot run or that makes no sense for its data."""

from dataclasses import replace
from typing import Any

import numpy as np

from perceptron_lab import registry
from perceptron_lab.errors import InputError
from perceptron_lab.formulas import Array
from perceptron_lab.learning import stopping
from perceptron_lab.learning.graph import on_arrays
from perceptron_lab.learning.learner import Learner
from perceptron_lab.learning.optimizers import OPTIMIZERS
from perceptron_lab.task import Task

MOST_SOLVER_WORK = 1e13  # samples x features x the lesser of the two, for each problem that is solved
LARGEST_DATA = {"float32": 1e15, "float64": 1e140}
FLOAT32_RATES = (1e-30, 1e30)
HEADROOM = 1e4  # between the first scores and overflow
TRIED_STEPS = 10**5  # at each end of a run, for a user's schedule


def check_formulas(learner: Learner) -> None:
    """Refuse a user's rule, optimizer or penalty that no kernel could run. One that is not at hand is not tried."""
    if learner.rule.is_own and learner.rule.has_function:
        learner.rule_graph()
    step_parts = (learner.optimizer, learner.penalty)
    if any(part.is_own for part in step_parts) and all(part.has_function for part in step_parts):
        learner.step_graph()
    if learner.penalty.is_own and learner.penalty.has_function:
        _try_penalty(learner)


def _try_penalty(learner: Learner) -> None:
    """Take a plain step from some ordinary weights, of which the last is the bias."""
    weight = np.array([-0.5, 0.0, 0.5, 0.5])
    known = {"weight": weight, "direction": weight[::-1], "rate": 0.1, "step": 1.0, "is_bias": np.arange(4) == 3}
    known |= {f"penalty.{name}": value for name, value in learner.penalty.values.items()}
    step = replace(learner, optimizer=OPTIMIZERS.part(OPTIMIZERS.default)).step_graph()
    with np.errstate(all="ignore"):
        for name in step.sums:
            known[name] = np.sum(step(on_arrays(np), known, name))
        moved = step(on_arrays(np), known, "weight")
    is_finite = np.isfinite(np.broadcast_to(moved, weight.shape))
    if not is_finite[:-1].all():
        registry.refuse(
            learner.penalty, f"gives NaN or an infinite weight from a weight of {weight[is_finite.argmin()]}"
        )
    if not is_finite[-1]:
        registry.refuse(learner.penalty, "gives NaN or an infinite bias. For the bias, each of its numbers is 0")


def check_suits(
    learner: Learner, shape: tuple[int, int], classes: int, has_validation: bool, is_fresh: bool = False
) -> None:
    """Refuse a learner that does not suit the data. `shape` is samples by features; `classes` is 0 for regression."""
    task = Task(classes)
    if task.is_regression:
        _check_suits_regression(learner)
    _check_validation(learner, has_validation)
    if is_fresh:
        _check_suits_fresh_samples(learner)
    if learner.has_goal:
        _check_least_loss_can_be_found(learner, shape, task)
    if learner.schedule.is_own:
        _try_schedule(learner, samples=shape[0])


def _check_suits_regression(learner: Learner) -> None:
    continuous = "needs class labels, but these targets are continuous."
    if learner.loss.needs_classes:
        raise InputError(f"rule={learner.rule.name} {continuous} Use rule=delta or rule=l1.")
    if stopping.asks_for(learner.stop, "error"):
        raise InputError(f"stop={learner.stop} {continuous}")
    if learner.class_weight:
        raise InputError(f"class_weight=balanced {continuous}")


def validating_keys(learner: Learner) -> str:
    """Return the values of `keep` and `stop` that look at validation rows, as a message names them."""
    keep = learner.keep if learner.keeper.asks_for("validation_cost") else "best_validation"
    stop = learner.stop if learner.stops_by_validation else "patience"
    return f"keep={keep} and stop={stop}"


def _check_validation(learner: Learner, has_validation: bool) -> None:
    if learner.validates and not has_validation:
        raise InputError(
            f"{validating_keys(learner)} need validation rows. Set dataset.validation_fraction or "
            "dataset.validation_path, or give fit validation=(x, y)."
        )
    if learner.stops_by_validation and learner.keeper.asks_for("train_cost"):
        raise InputError(
            f"stop={learner.stop} goes by the validation rows, and keep={learner.keep} by the training rows. "
            "Use keep=best_validation."
        )


def _check_suits_fresh_samples(learner: Learner) -> None:
    if learner.has_goal or learner.class_weight:
        stop = learner.stop if learner.has_goal else "loss_gap"
        raise InputError(
            f"dataset.fresh has no least loss and no class shares, so stop={stop} and class_weight do not apply."
        )
    if learner.keeper.asks_for("train_cost"):
        raise InputError(
            f"keep={learner.keep} compares weights on one training set, and fresh samples have none. "
            "Use keep=best_validation, with dataset.validation_samples."
        )


def _check_least_loss_can_be_found(learner: Learner, shape: tuple[int, int], task: Task) -> None:
    loss = learner.loss
    if not learner.knows_least(loss):
        raise InputError(
            f"stop={learner.stop} needs the least loss, and none is solved for under penalty={learner.penalty.name} "
            f"with rule={learner.rule.name}. Use stop=never or stop=small_step."
        )
    samples, features = shape
    problems = 1 if loss.is_quadratic else task.heads
    if loss.least and problems * samples * features * min(shape) > MOST_SOLVER_WORK:
        raise InputError(
            f"stop={learner.stop} needs the least loss, which would take hours to find on "
            f"{samples:,} x {features:,} data. Use stop=never or stop=small_step."
        )


def _try_schedule(learner: Learner, samples: int) -> None:
    """Work out the first and the last factors that a run could need, which refuses any that cannot be used."""
    steps = learner.steps_per_epoch(samples)
    epochs = learner.max_epochs
    if learner.max_steps:
        epochs = min(epochs, -(-learner.max_steps // steps))
    tried = min(epochs, TRIED_STEPS // steps + 1)
    learner.factors(0, tried, samples)
    learner.factors(epochs - tried, epochs, samples)


def checked_weights(given: Any, shape: tuple[int, ...]) -> np.ndarray:
    """Return sample weights as an array of this shape, or refuse them."""
    weights = np.asarray(given, float)
    are_usable = weights.shape == shape and np.isfinite(weights).all() and weights.min() >= 0
    if not are_usable or not weights.any(axis=-1).all():
        raise InputError(f"Sample weights must be of shape {shape}, finite, not negative, and not all zero.")
    return weights


def check_rates(rates: Array, dtype: str) -> None:
    """Refuse rates that would overflow the weights, which are held in units of the rate."""
    lowest, highest = FLOAT32_RATES
    if dtype == "float32" and not lowest <= rates.min() <= rates.max() <= highest:
        raise InputError(
            f"With dtype=float32, lr must be from {lowest:g} to {highest:g}. Use dtype=float64 for other rates."
        )


def check_in_range(dtype: str, features: float, targets: float, start_in_units: float) -> None:
    """Given the largest size of each, refuse what would overflow or vanish, and so get a wrong status."""
    limit = LARGEST_DATA[dtype]
    remedy = ", or use dtype=float64" if dtype == "float32" else ""
    for name, size in (("features", features), ("targets", targets)):
        if size and not 1 / limit <= size <= limit:
            raise InputError(
                f"The {name} reach {size:.3g} in size, and with dtype={dtype} that must be from "
                f"{1 / limit:g} to {limit:g}, as their squares are needed. Rescale them{remedy}."
            )
    if start_in_units * max(features, 1) > float(np.finfo(dtype).max) / HEADROOM:
        raise InputError(
            f"The start is {start_in_units:.3g} times the rate, which overflows dtype={dtype} on this data. "
            f"Use a larger lr or a smaller start{remedy}."
        )
