"""Sets the groups of one sweep against those of another, each at its leading rate, on the seeds that they share."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from perceptron_lab.analysis import comparison
from perceptron_lab.analysis.groups import Group
from perceptron_lab.analysis.outcome import Outcome
from perceptron_lab.analysis.wording import span
from perceptron_lab.configuration import MACHINE_KEYS
from perceptron_lab.engine.measures import EPOCHS, Measure
from perceptron_lab.sweeps.spec import Spec

LARGEST_EXPONENT = 700  # of e, in a float


@dataclass(frozen=True)
class Pair:
    """Two sweeps' groups that agree in every swept key, and how they compare."""

    first: Group
    second: Group
    runs: int  # that share a seed and fold
    difference: str  # the second against the first, or why there is none


def values_of(spec: Spec) -> dict[str, Sequence[Any]]:
    """Return the values of every key that shapes the results, swept or not."""
    fixed: dict[str, list[Any]] = {}
    for block in spec.blocks:
        for key, values in block.items():
            if key in spec.axes or key in MACHINE_KEYS or key.endswith(".name"):
                continue
            known = fixed.setdefault(key, [])
            known += [value for value in values if value not in known]
    return spec.axes | fixed


def differing_keys(specs: Sequence[Spec]) -> list[str]:
    """Return the keys that several of the sweeps have, with different values."""
    variants: dict[str, set[str]] = {}
    for spec in specs:
        for key, values in values_of(spec).items():
            variants.setdefault(key, set()).add(repr(values))
    return [key for key, texts in variants.items() if len(texts) > 1]


def matched_groups(outcomes: Sequence[Outcome]) -> list[dict[int, Group]]:
    """Return sets of groups, by their sweeps' places, that agree in each key that any of the sweeps varies."""
    varied = sorted({*outcome.varying_keys for outcome in outcomes})
    matches: dict[str, dict[int, Group]] = {}
    for place, outcome in enumerate(outcomes):
        for group in outcome.groups:
            values = [_value_of(group, key) for key in varied]
            matches.setdefault(repr(values), {})[place] = group
    return list(matches.values())


def _value_of(group: Group, key: str) -> Any:
    if key in group.subgrid.axes:
        return float(group.number_of(key))
    return group.subgrid.config.by_key.get(key)


def pairs(first: Outcome, second: Outcome) -> list[Pair]:
    """Return the comparison of each group of the second sweep with its match in the first."""
    matches = matched_groups([first, second])
    return [_compare(first, match[0], second, match[1]) for match in matches if len(match) == 2]


def _compare(first: Outcome, group: Group, second: Outcome, partner: Group) -> Pair:
    if group.criterion != partner.criterion or group.data_info.folds != partner.data_info.folds:
        return Pair(group, partner, 0, "judged differently")
    runs, partner_runs = _leading_runs(first, group).align(_leading_runs(second, partner), join="inner", axis=0)
    if runs.empty:
        return Pair(group, partner, 0, "no shared seed")
    cap = min(group.cap, partner.cap)  # beyond it, only one of them is known
    return Pair(group, partner, len(runs), _difference(group, runs, partner_runs, cap))


def _leading_runs(outcome: Outcome, group: Group) -> pd.DataFrame:
    """Return the criterion and status of the runs of the group's leader, by seed and any fold."""
    columns = [group.criterion.measure.name, "status"]
    runs = outcome.runs_with(group.leader["setting"], columns)
    return runs.set_index(runs.columns.drop(columns).tolist())


def _difference(group: Group, runs: pd.DataFrame, partner_runs: pd.DataFrame, cap: int) -> str:
    measure = group.criterion.measure
    if measure is EPOCHS and any(comparison.finished(side, cap).mean() < 0.5 for side in (runs, partner_runs)):
        return "most runs of one did not converge"
    base = comparison.comparable(runs, measure, cap)
    values = comparison.comparable(partner_runs, measure, cap)
    sampling = comparison.Sampling.of(group.subgrid, group.data_info, measure, len(runs))
    gap, reach = comparison.paired_gaps(values[None], base, sampling)[:, 0]
    if not math.isfinite(gap + reach):
        return "some runs diverged"
    text = _gap_text(measure, gap) + _gap_unit(measure)
    if len(runs) > 1 or sampling.one_test_set:
        text += f" ({span(_gap_text(measure, gap - reach), _gap_text(measure, gap + reach))})"
    return text


def _gap_text(measure: Measure, gap: float) -> str:
    if measure is EPOCHS:  # whose gap is the logarithm of a ratio
        return f"{math.exp(min(gap, LARGEST_EXPONENT)):.3g}"
    return f"{100 * gap:+.2f}" if measure.is_error else f"{gap:+.3g}"


def _gap_unit(measure: Measure) -> str:
    if measure is EPOCHS:
        return " times the epochs"
    return " points" if measure.is_error else ""
