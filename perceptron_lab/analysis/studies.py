"""Checks a sweep against the `study` section of its preset. docs/studies.md describes the keys."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np
import pandas as pd

from perceptron_lab.analysis.arithmetic import evaluate
from perceptron_lab.analysis.statistics import median_rank
from perceptron_lab.analysis.tables import Tables
from perceptron_lab.errors import InputError, suggest

STANDARD_ERRORS = 4  # a right implementation then misses about one check in 16,000
LONGEST_PERIOD = 64


@dataclass(frozen=True)
class Check:
    what: str
    column: str
    table: str = "results"
    where: Mapping[str, Any] = field(default_factory=dict)
    take: str = "each"
    times: float = 1.0
    published: Any = None
    reference: Any = None
    reference_runs: float | None = None  # marks a statistic, whose tolerance is then its sampling error
    formula: str | None = None  # for the reference
    by: str | None = None  # a key, each of whose values is checked by itself
    within: float = 0.0
    relative: float = 0.0
    at_most: str | None = None  # a quantity of the theory

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Check:
        known = [each.name for each in fields(cls)]
        if unknown := config.keys() - set(known):
            raise InputError(f"A study's check has no key {min(unknown)}. {suggest(min(unknown), known)}")
        if (
            not {"what", "column"} <= config.keys()
            or not {"published", "reference", "formula", "at_most"} & config.keys()
        ):
            raise InputError(
                "A study's check needs `what`, `column`, and one of published, reference, formula, at_most."
            )
        check = cls(**config)
        for value, choices in ((check.take, TAKES), (check.table, ("results", "history", "theory"))):
            if value not in choices:
                raise InputError(f"In the check `{check.what}`, {value} is not an option. {suggest(value, choices)}")
        for formula in filter(None, (check.column, check.formula)):
            evaluate(formula, lambda name: 1.0)
        return check


@dataclass(frozen=True)
class Judgement:
    check: Check
    measured: Any
    expected: Any
    tolerance: float
    passed: bool


def _each(values: pd.Series) -> Any:
    """The one value that all rows have; if they differ, all the distinct ones."""
    distinct = list({repr(each): each for each in (np.asarray(value).tolist() for value in values)}.values())
    return distinct[0] if len(distinct) == 1 else distinct


def _stable_rates(rows: pd.DataFrame) -> list[float]:
    """The first and last rate of each stretch that did not diverge."""
    rows = rows.sort_values("lr")
    edges = np.flatnonzero(np.diff(rows["status"] != "diverged", prepend=False, append=False))
    return rows["lr"].to_numpy()[edges - np.arange(len(edges)) % 2].tolist()


def _best_rate(rows: pd.DataFrame, column: str) -> float:
    """Where a parabola through the least mean and its two neighbours is lowest."""
    means = rows.groupby("lr")[column].mean()
    if not 0 < (least := int(means.argmin())) < len(means) - 1:
        return math.nan
    curvature, slope, _ = np.polyfit((near := means.iloc[least - 1 : least + 2]).index, near, 2)
    return float(-slope / (2 * curvature))


def _cycle(rows: pd.DataFrame, column: str) -> list[float]:
    """The values among which a history ends up going round, by size; none if it does not."""
    values = rows[column].to_numpy()[rows["epoch"].diff() == 1]  # a long history is thinned
    for period in range(1, min(LONGEST_PERIOD, len(values) // 2) + 1):
        if np.allclose(values[-period:], values[-2 * period : -period], rtol=1e-7):
            return sorted(values[-period:].tolist())
    return []


TAKES: frozendict[str, Callable[[pd.DataFrame, str], Any]] = frozendict(
    each=lambda rows, column: _each(rows[column]),
    list=lambda rows, column: rows[column].tolist(),
    mean=lambda rows, column: float(rows[column].mean()),
    median=lambda rows, column: float(rows[column].median()),
    max=lambda rows, column: float(rows[column].max()),
    best_rate=_best_rate,
    cycle=_cycle,
    period=lambda rows, column: len(_cycle(rows, column)),
    stable_rates=lambda rows, column: _stable_rates(rows),
    last_stable_rate=lambda rows, column: (_stable_rates(rows) or [math.nan])[-1],
)


def judge(tables: Tables, check: Check) -> Judgement:
    rows = _rows(tables, check.table, check.where)
    if not check.by:
        return _judge_rows(tables, check, rows)
    parts = [part for _, part in rows.groupby(check.by)] if check.by in rows else []
    references = check.reference if isinstance(check.reference, list) else [check.reference] * len(parts)
    if not parts or not len(parts) == len(references) == len(check.where.get(check.by, parts)):
        return Judgement(check, None, check.reference, 0.0, passed=False)
    each = [_judge_rows(tables, replace(check, reference=r), part) for part, r in zip(parts, references, strict=True)]
    measured, expected = [one.measured for one in each], [one.expected for one in each]
    return Judgement(check, measured, expected, max(one.tolerance for one in each), all(one.passed for one in each))


def _judge_rows(tables: Tables, check: Check, rows: pd.DataFrame) -> Judgement:
    def value_of(name: str) -> Any:
        unswept = (block[name][0] for block in tables.plan.spec.blocks if name in block)
        return rows[name] if name in rows else next(unswept, math.nan)

    rows = rows.assign(**{check.column: evaluate(check.column, value_of)})
    expected = check.published if check.reference is None else check.reference
    if rows[check.column].dropna().empty:
        return Judgement(check, None, expected, 0.0, passed=False)
    if check.formula:
        expected = float(np.mean(evaluate(check.formula, value_of)))
    measured = TAKES[check.take](rows, check.column)
    tolerance = check.within + (check.relative and check.relative * float(np.abs(expected).max()))
    if check.at_most:
        bound = _rows(tables, "theory", check.where).get(check.at_most, pd.Series([math.nan])).min()
        return Judgement(check, measured, bound, 0.0, bool(measured <= bound))
    if check.reference_runs:
        # The reference is a sample too, with the same spread.
        error = _standard_error(rows[check.column].to_numpy(float), check.take, expected)
        tolerance += STANDARD_ERRORS * error * math.sqrt(1 + len(rows) / check.reference_runs)
    try:
        scaled = np.asarray(measured, dtype=float) * check.times
    except ValueError:  # words, or lists of unequal length
        return Judgement(check, measured, expected, 0.0, measured == expected)
    passed = scaled.shape == np.shape(expected) and np.allclose(scaled, expected, rtol=0, atol=tolerance)
    return Judgement(check, scaled.tolist(), expected, tolerance, bool(passed))


def _standard_error(values: np.ndarray, take: str, expected: float) -> float:
    if take == "median":  # from the order statistics one standard deviation to each side
        ordered, rank = np.sort(values), max(1, int(median_rank(np.array([len(values)]), tail=0.1587)[0]))
        return (ordered[-rank] - ordered[rank - 1]) / 2
    is_share = np.isin(values, (0, 1)).all() and 0 <= expected <= 1
    return (math.sqrt(expected * (1 - expected)) if is_share else values.std()) / math.sqrt(len(values))


def _rows(tables: Tables, table: str, where: Mapping[str, Any]) -> pd.DataFrame:
    if table == "theory":
        rows = pd.DataFrame([{**group.leader, **group.theory} for group in tables.groups])
    else:
        rows = getattr(tables, table)
    if table == "results":
        rows = rows.assign(converged=rows["status"] == "converged")
    for key, wanted in where.items():
        if key in rows:
            options = wanted if isinstance(wanted, list) else [wanted]
            matches = (
                np.isclose(rows[key], v, rtol=1e-9, atol=0) if type(v) is float else rows[key] == v for v in options
            )
            rows = rows[np.logical_or.reduce([*matches])]
        elif not any(wanted in block.get(key, ()) for block in tables.plan.spec.blocks):
            return rows[:0]
    return rows
