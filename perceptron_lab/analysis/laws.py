"""Scaling laws: where a measure or the best rate follows a power of a swept key. docs/outputs.md has the test."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from perceptron_lab.analysis.best import Best, Verdict
from perceptron_lab.analysis.outcome import Outcome
from perceptron_lab.analysis.statistics import TAIL
from perceptron_lab.analysis.wording import shown

FEWEST_POINTS = 4
LEAST_RANGE = 4.0  # the key's largest value over its smallest
STRAY = 0.15  # the most that a point's logarithm may lie off the line
BEND = 0.25  # the most that the slopes of the two halves may differ, as a share of the whole slope


class PowerLaw(NamedTuple):
    exponent: float
    reach: float  # half of its 95% interval


def power_law(x: Sequence[float], y: Sequence[float], coarseness: float = 0.0) -> PowerLaw | None:
    """None unless it holds. `coarseness` is the logarithm of the ratio of neighbours on a grid that y lies on."""
    with np.errstate(all="ignore"):
        u, v = np.log(np.array([x, y], float)[:, np.argsort(x)])
    if len(u) < FEWEST_POINTS or not np.isfinite([u, v]).all() or np.ptp(u) < np.log(LEAST_RANGE):
        return None
    slope, offset = np.polyfit(u, v, 1)
    strays, half = v - slope * u - offset, (len(u) + 1) // 2
    early, late = (np.polyfit(u[part], v[part], 1)[0] for part in (np.s_[:half], np.s_[-half:]))
    spread = max(strays @ strays / (len(u) - 2), coarseness**2 / 12)
    reach = -special.stdtrit(len(u) - 2, TAIL) * np.sqrt(spread / (len(u) * u.var()))
    is_straight = abs(strays).max() <= STRAY + coarseness / 2 and abs(early - late) <= BEND * abs(slope)
    return PowerLaw(float(slope), float(reach)) if is_straight and abs(slope) > max(2 * reach, 0.02) else None


def scaling_laws(outcome: Outcome) -> list[str]:
    return [] if outcome.partial else [*_by_other_keys(outcome), *_by_rate(outcome)]


def _by_other_keys(outcome: Outcome) -> Iterator[str]:
    for key in (key for key in outcome.numeric_keys if key != "lr"):
        others, series = [each for each in outcome.varying_keys if each != key], dict[tuple[str, str], list[Best]]()
        for best in outcome.best_rates.values():
            label = outcome.label(best.leader, others) if others else ""
            series.setdefault((label, best.criterion), []).append(best)
        for (label, criterion), bests in series.items():
            x = [best.leader[key] for best in bests]
            if len(set(x)) < len(x) or any(best.leader["share_diverged"] > 0.5 for best in bests):
                continue
            if law := power_law(x, [best.value for best in bests]):
                yield _sentence(label, criterion + " at the leading rate" * (outcome.rate_count > 1), key, x, law)
            if all(best.verdict is Verdict.BEST and best.rivals for best in bests):
                coarseness = max(np.diff(np.log(best.group.rates["lr"])).max() for best in bests)
                if law := power_law(x, [best.leader["lr"] for best in bests], coarseness):
                    yield _sentence(label, "best rate", key, x, law)


def _by_rate(outcome: Outcome) -> Iterator[str]:
    for group in outcome.groups:
        rates = group.rates["lr"].tolist()
        if not group.rates["share_diverged"].any() and (law := power_law(rates, group.rates[group.criterion.column])):
            yield _sentence(group.label, group.criterion.name, "lr", rates, law)


def _sentence(label: str, what: str, key: str, x: Sequence[float], law: PowerLaw) -> str:
    ends = " to ".join(shown(float(each)) for each in (min(x), max(x)))
    interval = f"{law.exponent - law.reach:.2f} to {law.exponent + law.reach:.2f}"
    claim = f"{what} goes as {key} to the power {law.exponent:.2f} (95% interval {interval}), from {ends}."
    return f"{label}: the {claim}" if label else f"The {claim}"
