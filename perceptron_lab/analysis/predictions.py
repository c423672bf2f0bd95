"""What theory expects of a setting's mean, where its assumptions are the sweep's. docs/studies.md lists them."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.integrate import solve_ivp

from perceptron_lab.analysis import theory
from perceptron_lab.configuration import Config
from perceptron_lab.datasets.record import DataInfo
from perceptron_lab.engine.measures import BEST_RATE, CONVERGED
from perceptron_lab.formulas import apply
from perceptron_lab.sweeps.subgrids import Subgrid

FEWEST_FEATURES = 20  # for the theory of many features
WHOLE_EPOCHS = 30  # later, a schedule's jumps are smoothed, or the solver would crawl over each
ROOT_2_PI = math.sqrt(2 * math.pi)


class Prediction(NamedTuple):
    """Some values that theory expects, and what a chart calls them."""

    source: str
    values: np.ndarray


@dataclass(frozen=True)
class _Setting:
    """One setting of a subgrid, as theory needs to know it."""

    subgrid: Subgrid
    data_info: DataInfo
    row: Mapping[str, Any]  # of the summary

    @property
    def config(self) -> Config:
        return self.subgrid.config

    @property
    def batch(self) -> int:
        return self.subgrid.batch_of(self.data_info)

    @property
    def lr(self) -> float:
        return self.row.get("lr", self.config.lr)

    @property
    def start_variance(self) -> float | None:
        """The variance of each weight at the start, if it is known."""
        init = self.config.init
        if init.is_built_in("zeros"):
            return 0.0
        if init.is_built_in("normal"):
            return self.row.get("init.scale", init.scale) ** 2
        return None


def by_step(
    subgrid: Subgrid, data_info: DataInfo, row: Mapping[str, Any], measure: str, steps: np.ndarray
) -> Prediction | None:
    """Return the named measure after so many steps, if a theory covers the setting in this row of the summary."""
    setting = _Setting(subgrid, data_info, row)
    if not _is_on_line(setting):
        return None
    if measure == "test_loss" and _is_lms(setting):
        return Prediction("theory", _lms_loss(setting, steps))
    if measure in ("teacher_error", "test_error") and (dynamics := _dynamics_of(setting)):
        return Prediction("theory for many features", _teacher_error(setting, dynamics, steps))
    return None


def at_the_end(subgrid: Subgrid, data_info: DataInfo, row: Mapping[str, Any], measure: str) -> Prediction | None:
    """Return the named measure at the end of training, if a theory covers the setting in this row of the summary."""
    config = subgrid.config
    if measure == CONVERGED.name:
        return _cover_share(config, data_info)
    if measure == BEST_RATE.name:
        return _best_lms_rate(_Setting(subgrid, data_info, row))
    steps = min(config.max_epochs * subgrid.steps_per_epoch(data_info), config.max_steps or math.inf)
    return by_step(subgrid, data_info, row, measure, np.array([steps]))


def _cover_share(config: Config, data_info: DataInfo) -> Prediction | None:
    dataset = config.dataset
    if not dataset.is_built_in("random_labels") or dataset.expand or dataset.fresh:
        return None
    share = theory.cover_share(data_info.samples, data_info.features + config.fit_bias)
    return Prediction("separable (Cover's theorem)", np.array([share]))


def _is_on_line(setting: _Setting) -> bool:
    """Return whether each step is on new samples, from a known start, with nothing else at work."""
    config = setting.config
    _, stop = setting.subgrid.loss_and_stop(setting.data_info)
    sees_each_sample_once = bool(config.dataset.fresh) and config.order != "random"
    runs_to_the_end = stop == "never" and config.max_updates is None
    is_plain = not config.fit_bias and config.keep == "last" and config.penalty.traits.is_none
    is_known = not setting.subgrid.own_parts and setting.start_variance is not None
    return sees_each_sample_once and runs_to_the_end and is_plain and is_known


def _is_lms(setting: _Setting) -> bool:
    """Return whether it is the least-mean-squares algorithm on Gaussian regression."""
    config = setting.config
    is_delta_rule = config.rule.is_built_in("delta") and config.rule.loss == "squared"
    has_equal_steps = config.optimizer.traits.is_plain and config.schedule.traits.is_constant
    has_equal_batches = setting.data_info.samples % setting.batch == 0
    return config.dataset.is_built_in("regression") and is_delta_rule and has_equal_steps and has_equal_batches


def _lms_loss(setting: _Setting, steps: np.ndarray) -> np.ndarray:
    """Return the expected test loss. Each step multiplies the mean of |w - w*|^2 by one number and adds another."""
    batch = setting.batch
    features = setting.data_info.features
    noise_variance = setting.config.dataset.noise**2
    rate = setting.lr * batch if setting.config.reduction == "sum" else setting.lr
    factor = 1 - 2 * rate + rate**2 * (batch + features + 1) / batch
    addend = rate**2 * features * noise_variance / batch
    at_the_start = 1 + features * (setting.start_variance or 0)
    with np.errstate(all="ignore"):
        decay = factor ** steps.astype(float)
        sum_of_decays = steps if factor == 1 else (1 - decay) / (1 - factor)
        loss = noise_variance + decay * at_the_start + addend * sum_of_decays
    return np.maximum(loss, np.finfo(float).tiny)  # a log axis has no place for 0


def _best_lms_rate(setting: _Setting) -> Prediction | None:
    """Return the rate at which the loss falls fastest, which is the best if there is no noise."""
    if not (_is_on_line(setting) and _is_lms(setting)) or setting.config.dataset.noise:
        return None
    divisor = setting.batch if setting.config.reduction == "mean" else 1
    return Prediction("theory", np.array([divisor / (setting.batch + setting.data_info.features + 1)]))


class _Student(NamedTuple):
    """Where w stands against the teacher."""

    overlap: float
    length: float
    cosine: float
    sine: float
    angle: float

    @classmethod
    def of(cls, overlap: float, squared_length: float) -> _Student:
        length = math.sqrt(abs(squared_length))
        cosine = min(1.0, max(-1.0, overlap / length))
        return cls(overlap, length, cosine, math.sqrt(1 - cosine**2), math.acos(cosine))


# Each gives the derivatives of w's overlap with the teacher and of its squared length, by steps per feature.


def _hebb(rate: float, w: _Student) -> tuple[float, float]:
    overlap = 2 * rate / ROOT_2_PI
    squared_length = 4 * rate * w.overlap / ROOT_2_PI + rate**2
    return overlap, squared_length


def _perceptron(rate: float, w: _Student) -> tuple[float, float]:
    overlap = rate * (1 - w.cosine) / ROOT_2_PI
    squared_length = 2 * rate * w.length * (w.cosine - 1) / ROOT_2_PI + rate**2 * w.angle / math.pi
    return overlap, squared_length


def _spherical_perceptron(rate: float, w: _Student) -> tuple[float, float]:
    overlap = rate * w.sine**2 / ROOT_2_PI - w.cosine * rate**2 * w.angle / (2 * math.pi)
    return overlap, 0.0


def _adatron(rate: float, w: _Student) -> tuple[float, float]:
    overlap = rate * w.sine**3 / math.pi - rate**2 * w.cosine * (w.angle - w.sine * w.cosine) / (2 * math.pi)
    return overlap, 0.0


class _Dynamics(NamedTuple):
    """How a rule learns from a teacher, in the limit of many features."""

    derivatives: Callable[[float, _Student], tuple[float, float]]
    size_of_g: int = 1  # the perceptron's t - o is 2 at a mistake
    has_unit_length: bool = False  # whether w's length has no effect and is held at 1, so that w cannot start at 0


DYNAMICS = frozendict(  # by rule and optimizer
    {
        ("hebb", "sgd"): _Dynamics(_hebb),
        ("perceptron", "sgd"): _Dynamics(_perceptron, size_of_g=2),
        ("perceptron", "spherical"): _Dynamics(_spherical_perceptron, size_of_g=2, has_unit_length=True),
        ("adatron", "sgd"): _Dynamics(_adatron, has_unit_length=True),
    }
)


def _dynamics_of(setting: _Setting) -> _Dynamics | None:
    config = setting.config
    dataset = config.dataset
    has_plain_teacher = dataset.is_built_in("teacher") and dataset.margin == 0 and dataset.noise == 0
    if not has_plain_teacher or setting.batch != 1 or setting.data_info.features < FEWEST_FEATURES:
        return None
    dynamics = DYNAMICS.get((config.rule.name, config.optimizer.name))
    if dynamics and dynamics.has_unit_length and not setting.start_variance:
        return None
    return dynamics


def _teacher_error(setting: _Setting, dynamics: _Dynamics, steps: np.ndarray) -> np.ndarray:
    """Return the expected angle to the teacher, over pi. It is NaN if the equations cannot be solved."""
    features = setting.data_info.features
    schedule = setting.config.schedule
    unscheduled_rate = setting.lr * features * dynamics.size_of_g

    def derivatives(steps_per_feature: float, state: np.ndarray) -> tuple[float, float]:
        step = steps_per_feature * features
        epochs = step / setting.data_info.samples
        epoch = epochs // 1 if epochs < WHOLE_EPOCHS else epochs - 0.5
        factor = apply(schedule.function, np, {**schedule.values, "step": step, "epoch": epoch})
        return dynamics.derivatives(unscheduled_rate * factor, _Student.of(*state))

    squared_length = 1.0
    if not dynamics.has_unit_length:  # a little is added, since a length of 0 has no angle
        squared_length = features * (setting.start_variance or 0) + 1e-9 * unscheduled_rate**2
    times = steps / features
    tolerances = 1e-9 * np.array([math.sqrt(squared_length), squared_length])
    solved = solve_ivp(derivatives, (0, times[-1]), (0, squared_length), "LSODA", times, rtol=1e-7, atol=tolerances)
    if not solved.success:
        return np.full(len(steps), np.nan)
    overlaps, squared_lengths = solved.y
    cosines = np.clip(overlaps / np.sqrt(squared_lengths), -1, 1)
    return np.arccos(cosines) / np.pi
