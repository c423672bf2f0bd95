"""Sets the groups of one sweep against those of another, each at its leading rate, on the seeds that they share."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from perceptron_lab import keys
from perceptron_lab.analysis import comparison
from perceptron_lab.analysis.groups import Group
from perceptron_lab.analysis.outcome import Outcome
from perceptron_lab.analysis.wording import span
from perceptron_lab.sweeps.spec import Spec


@dataclass(frozen=True)
class Pair:
    first: Group
    second: Group
    runs: int  # that share a seed and fold
    difference: str  # the second against the first, or why there is none


def values_of(spec: Spec) -> dict[str, Sequence[Any]]:
    """Every key that shapes the results, swept or not."""
    fixed: dict[str, list[Any]] = {}
    for block in spec.blocks:
        for key in block:
            if key not in (*spec.axes, *keys.MACHINE_KEYS) and not key.endswith(".name"):
                fixed.setdefault(key, [])
                fixed[key] += [value for value in block[key] if value not in fixed[key]]
    return spec.axes | fixed


def differing_keys(specs: Sequence[Spec]) -> list[str]:
    """Among the keys that several of them have."""
    each = [*map(values_of, specs)]
    every = dict.fromkeys(key for values in each for key in values)
    return [key for key in every if len({repr(values[key]) for values in each if key in values}) > 1]


def matched_groups(outcomes: Sequence[Outcome]) -> list[dict[int, Group]]:
    """Sets of groups, by their sweeps' places, that agree in each key that any of the sweeps varies."""
    varied = sorted({*outcome.varying_keys for outcome in outcomes})
    found: dict[str, dict[int, Group]] = {}
    for place, outcome in enumerate(outcomes):
        for group in outcome.groups:
            values = [
                float(group.number_of(k)) if k in group.subgrid.axes else group.subgrid.config.get(k) for k in varied
            ]
            found.setdefault(repr(values), {})[place] = group
    return [*found.values()]


def pairs(first: Outcome, second: Outcome) -> list[Pair]:
    matches = (each for each in matched_groups([first, second]) if len(each) == 2)
    return [Pair(each[0], each[1], *_difference(first, each[0], second, each[1])) for each in matches]


def _difference(first: Outcome, group: Group, second: Outcome, partner: Group) -> tuple[int, str]:
    measure = group.criterion.measure
    if group.criterion != partner.criterion or group.outline.folds != partner.outline.folds:
        return 0, "judged differently"
    ours, theirs = (
        each.runs_with(own.leader["setting"], [measure, "status"]) for each, own in ((first, group), (second, partner))
    )
    run_keys = [key for key in ours if key not in (measure, "status")]
    ours, theirs = ours.set_index(run_keys).align(theirs.set_index(run_keys), join="inner", axis=0)
    if ours.empty:
        return 0, "no shared seed"
    cap = min(group.cap, partner.cap)  # beyond it, only one of them is known
    base, values = (comparison.comparable(each, measure, cap) for each in (ours, theirs))
    sampling = comparison.Sampling.of(group.subgrid, group.outline, measure, len(base))
    gap, reach = comparison.paired_gaps(values[None], base, sampling)[:, 0]
    if measure == "epochs" and not all(comparison.finished(each, cap).mean() >= 0.5 for each in (ours, theirs)):
        return len(base), "most runs of one did not converge"
    if not math.isfinite(gap + reach):
        return len(base), "some runs diverged"

    def text(value: float) -> str:
        if measure == "epochs":
            return f"{math.exp(min(value, 700)):.3g}"
        return f"{100 * value:+.2f}" if group.criterion.metric.is_error else f"{value:+.3g}"

    unit = " times the epochs" if measure == "epochs" else " points" * group.criterion.metric.is_error
    has_interval = len(base) > 1 or sampling.one_test_set
    return len(base), text(gap) + unit + f" ({span(text(gap - reach), text(gap + reach))})" * has_interval
