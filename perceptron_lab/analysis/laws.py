"""Scaling laws: where a measure or the best rate follows a power of a swept key. docs/outputs.md has the test."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from perceptron_lab.analysis.best import Best, Verdict
from perceptron_lab.analysis.outcome import Outcome
from perceptron_lab.analysis.ranking import mostly_diverged
from perceptron_lab.analysis.statistics import TAIL
from perceptron_lab.analysis.wording import shown
from perceptron_lab.engine.measures import BEST_RATE

FEWEST_POINTS = 4
LEAST_RANGE = 4.0  # the key's largest value over its smallest
LEAST_EXPONENT = 0.02  # in size
STRAY = 0.15  # the most that a point's logarithm may lie off the line
BEND = 0.25  # the most that the slopes of the two halves may differ, as a share of the whole slope


class PowerLaw(NamedTuple):
    """The finding that y goes as x to some power."""

    exponent: float
    reach: float  # half of its 95% interval


def power_law(x: Sequence[float], y: Sequence[float], coarseness: float = 0.0) -> PowerLaw | None:
    """Return the law, if one holds. `coarseness` is the logarithm of the ratio of neighbours on y's grid, if any."""
    with np.errstate(all="ignore"):
        logs = np.log(np.array([x, y], float)[:, np.argsort(x)])
    log_x, log_y = logs
    points = len(log_x)
    if points < FEWEST_POINTS or not np.isfinite(logs).all() or np.ptp(log_x) < np.log(LEAST_RANGE):
        return None

    slope, offset = np.polyfit(log_x, log_y, 1)
    residuals = log_y - slope * log_x - offset
    if abs(residuals).max() > STRAY + coarseness / 2 or _bend(log_x, log_y) > BEND * abs(slope):
        return None

    variance_of_rounding = coarseness**2 / 12
    variance = max(residuals @ residuals / (points - 2), variance_of_rounding)
    reach = -special.stdtrit(points - 2, TAIL) * np.sqrt(variance / (points * log_x.var()))
    return PowerLaw(float(slope), float(reach)) if abs(slope) > max(2 * reach, LEAST_EXPONENT) else None


def _bend(x: np.ndarray, y: np.ndarray) -> float:
    """Return how much the slopes of the first and the last half of the points differ."""
    half = (len(x) + 1) // 2
    early_slope, _ = np.polyfit(x[:half], y[:half], 1)
    late_slope, _ = np.polyfit(x[-half:], y[-half:], 1)
    return abs(early_slope - late_slope)


def scaling_laws(outcome: Outcome) -> list[str]:
    """Return a sentence for each law that holds in a finished sweep."""
    if outcome.partial:
        return []
    sentences: list[str] = []
    for key in outcome.numeric_keys:
        if key != "lr":
            for label, bests in _series_along(outcome, key):
                sentences += _laws_of_series(label, bests, key, has_rates=outcome.rate_count > 1)
    sentences += _laws_of_the_rate(outcome)
    return sentences


def _series_along(outcome: Outcome, key: str) -> list[tuple[str, list[Best]]]:
    """Return the best rates of the groups that differ only in this key, each series after its label."""
    others = [other for other in outcome.varying_keys if other != key]
    series: dict[tuple[str, str], list[Best]] = {}
    for best in outcome.best_rates.values():
        label = outcome.label(best.leader, others) if others else ""
        series.setdefault((label, best.criterion), []).append(best)
    return [(label, bests) for (label, _), bests in series.items()]


def _laws_of_series(label: str, bests: list[Best], key: str, has_rates: bool) -> Iterator[str]:
    x = [best.leader[key] for best in bests]
    if len(set(x)) < len(x) or any(mostly_diverged(best.leader) for best in bests):
        return
    if law := power_law(x, [best.value for best in bests]):
        criterion = bests[0].criterion
        yield _sentence(label, f"{criterion} at the leading rate" if has_rates else criterion, key, x, law)
    if all(best.verdict is Verdict.BEST and best.rivals for best in bests):
        coarseness = max(np.diff(np.log(best.group.rates["lr"])).max() for best in bests)
        if law := power_law(x, [best.leader["lr"] for best in bests], coarseness):
            yield _sentence(label, BEST_RATE.title, key, x, law)


def _laws_of_the_rate(outcome: Outcome) -> Iterator[str]:
    for group in outcome.groups:
        if group.rates["share_diverged"].any():
            continue
        rates = group.rates["lr"].tolist()
        if law := power_law(rates, group.rates[group.criterion.column]):
            yield _sentence(group.label, group.criterion.name, "lr", rates, law)


def _sentence(label: str, what: str, key: str, x: Sequence[float], law: PowerLaw) -> str:
    ends = f"{shown(float(min(x)))} to {shown(float(max(x)))}"
    interval = f"{law.exponent - law.reach:.2f} to {law.exponent + law.reach:.2f}"
    claim = f"{what} goes as {key} to the power {law.exponent:.2f} (95% interval {interval}), from {ends}."
    return f"{label}: the {claim}" if label else f"The {claim}"
