"""What theory expects of a setting's mean, where its assumptions are the sweep's. docs/studies.md lists them."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.integrate import solve_ivp

from perceptron_lab.analysis import theory
from perceptron_lab.datasets.record import Outline
from perceptron_lab.formulas import apply
from perceptron_lab.learning import schedules
from perceptron_lab.sweeps.subgrids import Subgrid

FEWEST_FEATURES = 20  # for the theory of many features
WHOLE_EPOCHS = 30  # later, a schedule's jumps are smoothed, or the solver would crawl over each
ROOT_2_PI = math.sqrt(2 * math.pi)
ON_LINE = frozendict(
    {"dataset.fresh": True, "fit_bias": False, "keep": "last", "penalty.name": "none", "max_updates": None}
)


class Prediction(NamedTuple):
    source: str
    values: np.ndarray


def by_step(
    subgrid: Subgrid, outline: Outline, row: Mapping[str, Any], measure: str, steps: np.ndarray
) -> Prediction | None:
    """`row` is the setting's, in the summary."""
    config = _config(subgrid, outline, row)
    if subgrid.own_parts or not _has(config, ON_LINE) or config["order"] == "random":
        return None
    if subgrid.loss_and_stop(outline)[1] != "never":
        return None
    if measure == "test_loss" and _is_lms(config, outline):
        return Prediction("theory", _lms_loss(config, outline, steps))
    if measure in ("teacher_error", "test_error") and _has_a_teacher(config, outline):
        return Prediction("theory for many features", _teacher_error(config, outline, steps))
    return None


def at_the_end(subgrid: Subgrid, outline: Outline, row: Mapping[str, Any], measure: str) -> Prediction | None:
    config = _config(subgrid, outline, row)
    is_one_plain_set = not (config.get("dataset.expand") or config.get("dataset.fresh"))
    if measure == "share_converged" and config["dataset.name"] == "random_labels" and is_one_plain_set:
        share = theory.cover_share(outline.samples, outline.features + config["fit_bias"])
        return Prediction("separable (Cover's theorem)", np.array([share]))
    batch = config["batch_size"]
    steps = np.array([min(config["max_epochs"] * subgrid.steps_per_epoch(outline), config["max_steps"] or math.inf)])
    if measure == "best_lr" and by_step(subgrid, outline, row, "test_loss", steps) and not config["dataset.noise"]:
        return Prediction(
            "theory", np.array([batch ** (config["reduction"] == "mean") / (batch + outline.features + 1)])
        )
    return by_step(subgrid, outline, row, measure, steps)


def _config(subgrid: Subgrid, outline: Outline, row: Mapping[str, Any]) -> dict[str, Any]:
    numbers = {key: row.get(key, values[0]) for key, values in subgrid.axes.items()}
    return {**subgrid.config, **numbers, "batch_size": subgrid.batch_of(outline)}


def _has(config: Mapping[str, Any], wanted: Mapping[str, Any]) -> bool:
    return all(config.get(key) == value for key, value in wanted.items())


def _start_variance(config: Mapping[str, Any]) -> float | None:
    """Of each weight."""
    return {"zeros": 0.0, "normal": config.get("init.scale", 0) ** 2}.get(config["init.name"])


def _is_lms(config: Mapping[str, Any], outline: Outline) -> bool:
    plain = {"dataset.name": "regression", "rule.name": "delta", "optimizer.name": "sgd", "schedule.name": "constant"}
    is_even = outline.samples % config["batch_size"] == 0
    return _has(config, plain | {"rule.loss": "squared"}) and is_even and _start_variance(config) is not None


def _lms_loss(config: Mapping[str, Any], outline: Outline, steps: np.ndarray) -> np.ndarray:
    """Each step multiplies the mean of |w - w*|^2 by one number and adds another."""
    batch, features, noise = config["batch_size"], outline.features, config["dataset.noise"] ** 2
    rate = config["lr"] * (batch if config["reduction"] == "sum" else 1)
    factor, addend = 1 - 2 * rate + rate**2 * (batch + features + 1) / batch, rate**2 * features * noise / batch
    with np.errstate(all="ignore"):
        decay = factor ** steps.astype(float)
        added = addend * (steps if factor == 1 else (1 - decay) / (1 - factor))
        loss = noise + decay * (1 + features * (_start_variance(config) or 0)) + added
    return np.maximum(loss, np.finfo(float).tiny)  # a log axis has no place for 0


def _has_a_teacher(config: Mapping[str, Any], outline: Outline) -> bool:
    plain = {"dataset.name": "teacher", "dataset.margin": 0, "dataset.noise": 0, "batch_size": 1}
    method, start = (config["rule.name"], config["optimizer.name"]), _start_variance(config)
    is_known = method in (("hebb", "sgd"), ("perceptron", "sgd")) and start is not None
    is_known |= method in (("adatron", "sgd"), ("perceptron", "spherical")) and bool(start)
    return is_known and _has(config, plain) and outline.features >= FEWEST_FEATURES


def _teacher_error(config: Mapping[str, Any], outline: Outline, steps: np.ndarray) -> np.ndarray:
    """The angle over pi, from the equations for w's overlap with the teacher and its squared length, by steps / N."""
    size, rule, is_spherical = outline.features, config["rule.name"], config["optimizer.name"] == "spherical"
    options = {key.removeprefix("schedule."): value for key, value in config.items() if key.startswith("schedule.")}
    usual_rate = config["lr"] * size * (2 if rule == "perceptron" else 1)

    def change(alpha: float, state: np.ndarray) -> tuple[float, float]:
        epochs = alpha * size / outline.samples
        now = {"step": alpha * size, "epoch": epochs // 1 if epochs < WHOLE_EPOCHS else epochs - 0.5}
        rate = usual_rate * apply(getattr(schedules, config["schedule.name"]), np, options | now)
        overlap, length = state[0], math.sqrt(abs(state[1]))
        cosine = min(1.0, max(-1.0, overlap / length))
        angle, sine = math.acos(cosine), math.sqrt(1 - cosine**2)
        if rule == "hebb":
            return 2 * rate / ROOT_2_PI, 4 * rate * overlap / ROOT_2_PI + rate**2
        if rule == "adatron":  # whose direction does not depend on its length, so that is held at 1
            return rate * sine**3 / math.pi - rate**2 * cosine * (angle - sine * cosine) / (2 * math.pi), 0.0
        if is_spherical:
            return rate * sine**2 / ROOT_2_PI - cosine * rate**2 * angle / (2 * math.pi), 0.0
        return rate * (1 - cosine) / ROOT_2_PI, 2 * rate * length * (cosine - 1) / ROOT_2_PI + rate**2 * angle / math.pi

    squared = 1.0 if is_spherical or rule == "adatron" else size * (_start_variance(config) or 0) + 1e-9 * usual_rate**2
    tolerance = 1e-9 * np.array([math.sqrt(squared), squared])
    solved = solve_ivp(change, (0, steps[-1] / size), (0, squared), "LSODA", steps / size, rtol=1e-7, atol=tolerance)
    if not solved.success:
        return np.full(len(steps), np.nan)
    return np.arccos(np.clip(solved.y[0] / np.sqrt(solved.y[1]), -1, 1)) / np.pi
