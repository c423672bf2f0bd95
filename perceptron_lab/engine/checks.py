"""Refuses, before any work, a learner that makes no sense for its data."""

from typing import Any

import numpy as np

from perceptron_lab.errors import InputError
from perceptron_lab.formulas import Array
from perceptron_lab.learning.learner import Learner, is_ridge

MOST_SOLVER_WORK = 1e13  # samples x features x the lesser of the two, for each problem that is solved
LARGEST_DATA = {"float32": 1e15, "float64": 1e140}


def check_suits(
    learner: Learner, shape: tuple[int, int], classes: int, has_validation: bool, is_fresh: bool = False
) -> None:
    """`shape` is samples by features. `classes` is 0 for regression."""
    loss, stop, (samples, features) = learner.loss, learner.stop, shape
    solved = 0 if stop != "loss_gap" or not loss.least else 1 if loss.is_quadratic or classes < 3 else classes
    continuous = "needs class labels, but these targets are continuous."
    refusals = {
        f"rule={learner.rule.name} {continuous} Use rule=delta or rule=l1.": loss.needs_classes and not classes,
        f"stop=separated {continuous}": stop == "separated" and not classes,
        f"class_weight=balanced {continuous}": learner.class_weight and not classes,
        "keep=best_validation and stop=patience need validation rows. Set dataset.validation_fraction or "
        "dataset.validation_path, or give fit validation=(x, y).": learner.validates and not has_validation,
        "stop=patience goes by the validation rows, and keep=pocket by the training rows. Use keep=best_validation.": (
            stop == "patience" and learner.keep == "pocket"
        ),
        "dataset.fresh has no least loss and no class shares, so stop=loss_gap and class_weight do not apply.": (
            is_fresh and (stop == "loss_gap" or learner.class_weight)
        ),
        "keep=pocket compares weights on one training set, and fresh samples have none. Use keep=best_validation, "
        "with dataset.validation_samples.": is_fresh and learner.keep == "pocket",
        f"stop=loss_gap needs the least loss, and none is solved for under penalty={learner.penalty.name} with "
        f"rule={learner.rule.name}. Use stop=never or stop=small_step.": (
            stop == "loss_gap"
            and learner.penalty.name != "none"
            and not is_ridge(learner.penalty.name, learner.rule.options["loss"])
        ),
        f"stop=loss_gap needs the least loss, which would take hours to find on {samples:,} x {features:,} data. "
        "Use stop=never or stop=small_step.": solved * samples * features * min(samples, features) > MOST_SOLVER_WORK,
    }
    for message, applies in refusals.items():
        if applies:
            raise InputError(message)


def checked_weights(given: Any, shape: tuple[int, ...]) -> np.ndarray:
    weights = np.asarray(given, float)
    if weights.shape != shape or not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any(-1).all()):
        raise InputError(f"Sample weights must be of shape {shape}, finite, not negative, and not all zero.")
    return weights


def check_rates(rates: Array, dtype: str) -> None:
    """Weights are held in units of the rate, and those must not overflow."""
    if dtype == "float32" and not 1e-30 <= rates.min() <= rates.max() <= 1e30:
        raise InputError("With dtype=float32, lr must be from 1e-30 to 1e+30. Use dtype=float64 for other rates.")


def check_in_range(dtype: str, features: float, targets: float, start_in_units: float) -> None:
    """Given the largest size of each, refuse what would overflow or vanish, and so get a wrong status."""
    limit, remedy = LARGEST_DATA[dtype], ", or use dtype=float64" * (dtype == "float32")
    for name, size in (("features", features), ("targets", targets)):
        if size and not 1 / limit <= size <= limit:
            raise InputError(
                f"The {name} reach {size:.3g} in size, and with dtype={dtype} that must be from "
                f"{1 / limit:g} to {limit:g}, as their squares are needed. Rescale them{remedy}."
            )
    if start_in_units * max(features, 1) > float(np.finfo(dtype).max) / 1e4:
        raise InputError(
            f"The start is {start_in_units:.3g} times the rate, which overflows dtype={dtype} on this data. "
            f"Use a larger lr or a smaller start{remedy}."
        )
