"""Checks a sweep against the `study` section of its preset. docs/studies.md describes the keys."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from perceptron_lab.analysis.arithmetic import evaluate
from perceptron_lab.analysis.statistics import median_rank, true_stretches
from perceptron_lab.analysis.tables import Tables
from perceptron_lab.errors import InputError, suggest

STANDARD_ERRORS = 4  # a right implementation then misses about one check in 16,000
TAIL_OF_ONE_DEVIATION = 0.1587  # of the normal distribution
LONGEST_PERIOD = 64
TABLES = ("results", "history", "theory")
EXPECTATIONS = ("published", "reference", "formula", "at_most")


@dataclass(frozen=True)
class Check:
    """One figure of a study: how it is taken from the tables, and what it should be."""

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
        """Return the check that a preset describes, or raise an error that says what is wrong with it."""
        known = [known_field.name for known_field in fields(cls)]
        if unknown := config.keys() - set(known):
            raise InputError(f"A study's check has no key {min(unknown)}. {suggest(min(unknown), known)}")
        if "what" not in config or "column" not in config or config.keys().isdisjoint(EXPECTATIONS):
            raise InputError(f"A study's check needs `what`, `column`, and one of {', '.join(EXPECTATIONS)}.")
        check = cls(**config)
        for value, choices in ((check.take, TAKES), (check.table, TABLES)):
            if value not in choices:
                raise InputError(f"In the check `{check.what}`, {value} is not an option. {suggest(value, choices)}")
        for formula in filter(None, (check.column, check.formula)):
            evaluate(formula, lambda name: 1.0)  # so that a bad one is refused before any training
        return check


@dataclass(frozen=True)
class Judgement:
    """How a check came out."""

    check: Check
    measured: Any
    expected: Any
    tolerance: float
    passed: bool


def _common_value(rows: pd.DataFrame, column: str) -> Any:
    """Return the one value that all rows have; if they differ, all the distinct ones."""
    values = [np.asarray(value).tolist() for value in rows[column]]
    distinct = list({repr(value): value for value in values}.values())
    return distinct[0] if len(distinct) == 1 else distinct


def _stable_rates(rows: pd.DataFrame, column: str) -> list[float]:
    """Return the first and last rate of each stretch that did not diverge."""
    rows = rows.sort_values("lr")
    ends = true_stretches((rows["status"] != "diverged").to_numpy())
    return rows["lr"].to_numpy()[ends.ravel()].tolist()


def _last_stable_rate(rows: pd.DataFrame, column: str) -> float:
    return max(_stable_rates(rows, column), default=math.nan)


def _best_rate(rows: pd.DataFrame, column: str) -> float:
    """Return the rate at which a parabola through the least mean and its two neighbours is lowest."""
    means = rows.groupby("lr")[column].mean()
    least = int(means.argmin())
    if least in (0, len(means) - 1):
        return math.nan
    near = means.iloc[least - 1 : least + 2]
    curvature, slope, _ = np.polyfit(near.index, near, 2)
    return float(-slope / (2 * curvature))


def _cycle(rows: pd.DataFrame, column: str) -> list[float]:
    """Return the values among which a history ends up going round, by size; none if it does not."""
    values = rows[column].to_numpy()[rows["epoch"].diff() == 1]  # a long history is thinned
    for period in range(1, min(LONGEST_PERIOD, len(values) // 2) + 1):
        last_round = values[-period:]
        if np.allclose(last_round, values[-2 * period : -period], rtol=1e-7):
            return sorted(last_round.tolist())
    return []


TAKES: frozendict[str, Callable[[pd.DataFrame, str], Any]] = frozendict(
    each=_common_value,
    list=lambda rows, column: rows[column].tolist(),
    mean=lambda rows, column: float(rows[column].mean()),
    median=lambda rows, column: float(rows[column].median()),
    max=lambda rows, column: float(rows[column].max()),
    best_rate=_best_rate,
    cycle=_cycle,
    period=lambda rows, column: len(_cycle(rows, column)),
    stable_rates=_stable_rates,
    last_stable_rate=_last_stable_rate,
)


def judge(tables: Tables, check: Check) -> Judgement:
    """Return how a check comes out on a sweep's tables."""
    rows = _rows_where(tables, check.table, check.where)
    if check.by:
        return _judge_by_key(tables, check, rows, check.by)
    return _judge_rows(tables, check, rows)


def _judge_by_key(tables: Tables, check: Check, rows: pd.DataFrame, key: str) -> Judgement:
    """Return the judgements of each of the key's values, as one."""
    parts = [part for _, part in rows.groupby(key)] if key in rows else []
    references = check.reference if isinstance(check.reference, list) else [check.reference] * len(parts)
    wanted_values = check.where.get(key, parts)
    if not parts or len(references) != len(parts) or len(wanted_values) != len(parts):
        return Judgement(check, None, check.reference, 0.0, passed=False)
    judgements = [
        _judge_rows(tables, replace(check, reference=reference), part)
        for part, reference in zip(parts, references, strict=True)
    ]
    return Judgement(
        check,
        measured=[judgement.measured for judgement in judgements],
        expected=[judgement.expected for judgement in judgements],
        tolerance=max(judgement.tolerance for judgement in judgements),
        passed=all(judgement.passed for judgement in judgements),
    )


def _judge_rows(tables: Tables, check: Check, rows: pd.DataFrame) -> Judgement:
    rows = rows.assign(**{check.column: evaluate(check.column, partial(_value_of, tables, rows))})
    expected = check.published if check.reference is None else check.reference
    if rows[check.column].dropna().empty:
        return Judgement(check, None, expected, 0.0, passed=False)
    if check.formula:
        expected = float(np.mean(evaluate(check.formula, partial(_value_of, tables, rows))))
    measured = TAKES[check.take](rows, check.column)
    if check.at_most:
        theory = _rows_where(tables, "theory", check.where)
        bound = theory[check.at_most].min() if check.at_most in theory else math.nan
        return Judgement(check, measured, bound, 0.0, bool(measured <= bound))

    tolerance = _tolerance(check, rows[check.column], expected)
    try:
        scaled = np.asarray(measured, dtype=float) * check.times
    except ValueError:  # words, or lists of unequal length
        return Judgement(check, measured, expected, 0.0, measured == expected)
    passed = scaled.shape == np.shape(expected) and np.allclose(scaled, expected, rtol=0, atol=tolerance)
    return Judgement(check, scaled.tolist(), expected, tolerance, bool(passed))


def _value_of(tables: Tables, rows: pd.DataFrame, name: str) -> Any:
    """Return what a name in a formula stands for: a column, or else a key that was not swept."""
    if name in rows:
        return rows[name]
    for block in tables.plan.spec.blocks:
        if name in block:
            return block[name][0]
    return math.nan


def _tolerance(check: Check, values: pd.Series, expected: Any) -> float:
    tolerance = float(check.within)
    if check.relative:
        tolerance += check.relative * float(np.abs(expected).max())
    if check.reference_runs:
        error = _standard_error(values.to_numpy(float), check.take, expected)
        # The reference is a sample too, with the same spread.
        tolerance += STANDARD_ERRORS * error * math.sqrt(1 + len(values) / check.reference_runs)
    return tolerance


def _standard_error(values: np.ndarray, take: str, expected: float) -> float:
    if take == "median":  # from the order statistics one standard deviation to each side
        (rank,) = np.maximum(1, median_rank(np.array([len(values)]), TAIL_OF_ONE_DEVIATION))
        ordered = np.sort(values)
        return (ordered[-rank] - ordered[rank - 1]) / 2
    is_share = np.isin(values, (0, 1)).all() and 0 <= expected <= 1
    deviation = math.sqrt(expected * (1 - expected)) if is_share else values.std()
    return deviation / math.sqrt(len(values))


def _table(tables: Tables, name: str) -> pd.DataFrame:
    if name == "theory":
        return pd.DataFrame([{**group.leader, **group.theory} for group in tables.groups])
    if name == "history":
        return tables.history
    return tables.results.assign(converged=tables.results["status"] == "converged")


def _rows_where(tables: Tables, table: str, where: Mapping[str, Any]) -> pd.DataFrame:
    """Return the rows that have the wanted values. A key that was not swept has no column, and keeps all or none."""
    rows = _table(tables, table)
    for key, wanted in where.items():
        if key in rows:
            options = wanted if isinstance(wanted, list) else [wanted]
            rows = rows[np.logical_or.reduce([_equals(rows[key], option) for option in options])]
        elif not any(wanted in block.get(key, ()) for block in tables.plan.spec.blocks):
            return rows[:0]
    return rows


def _equals(column: pd.Series, value: Any) -> np.ndarray | pd.Series:
    if type(value) is float:
        return np.isclose(column, value, rtol=1e-9, atol=0)
    return column == value
