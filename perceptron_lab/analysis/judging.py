"""The one meaning of "best": the setting that ranks first, unless to name it would mislead."""

import math

import numpy as np
import pandas as pd

from perceptron_lab.analysis import comparison
from perceptron_lab.analysis.best import Best, Verdict, fails_to_beat
from perceptron_lab.analysis.comparison import Sampling
from perceptron_lab.analysis.groups import Group
from perceptron_lab.analysis.ranking import mostly_diverged
from perceptron_lab.analysis.tables import Tables
from perceptron_lab.engine.measures import Kind

MOST_COMPARED = 4 * 10**6  # runs; beyond that, a comparison takes the first seeds
NAMED_TIES = 3

type Interval = tuple[float, float]


def judge(tables: Tables, group: Group, field: pd.DataFrame) -> Best:
    """Return the outcome among the settings in `field`, of which the group's leader ranks first."""
    rivals = len(field) - 1
    if tables.partial:
        return Best(Verdict.UNFINISHED, group, (math.nan, math.nan), field[:0], [], rivals)
    interval, ties = _interval_and_ties(tables, group, field)
    ties = ties.sort_values(group.criterion.column, kind="stable")
    keys = tables.keys_that_differ(field)
    names = [_setting_name(tables, group, setting, keys) for _, setting in ties[:NAMED_TIES].iterrows()]
    return Best(_verdict(group, field, interval), group, interval, ties, names, rivals)


def _interval_and_ties(tables: Tables, group: Group, field: pd.DataFrame) -> tuple[Interval, pd.DataFrame]:
    """Return the interval of the leader's value, and the settings that cannot be told from it."""
    leader = group.leader
    measure = group.criterion.measure
    median_interval = (leader["median_low"], leader["median_high"])
    candidates = field[~mostly_diverged(field) | (field["setting"] == leader["setting"])]
    if group.criterion.is_race and len(candidates) == 1:
        return median_interval, field[:0]

    values = _values_of_runs(tables, group, candidates)
    place = candidates["setting"].tolist().index(leader["setting"])
    sampling = Sampling.of(group.subgrid, group.data_info, measure, runs=values.shape[1])
    compared = values
    if measure.kind is Kind.LOSS:  # a few runs near divergence would make it vary so much that no gap could be told
        compared = np.log(np.maximum(values, np.finfo(float).tiny))
    is_tied = comparison.ties(compared, place, sampling)
    is_tied[place] = False
    if group.criterion.is_race:
        return median_interval, candidates[is_tied]
    return _mean_interval(leader[measure.column], values[place], sampling), candidates[is_tied]


def _values_of_runs(tables: Tables, group: Group, settings: pd.DataFrame) -> np.ndarray:
    """Return the criterion's comparable values, as [setting, run]."""
    measure = group.criterion.measure
    seeds = max(2, MOST_COMPARED // len(settings) // group.data_info.folds)
    rows = tables.rows.of_settings(settings["setting"], seeds)
    runs = tables.result_rows(rows, [measure.name, "status"])
    values = comparison.comparable(runs, measure, settings["max_epochs"].max())
    return values.reshape(len(settings), -1)


def _mean_interval(mean: float, values: np.ndarray, sampling: Sampling) -> Interval:
    sem = comparison.standard_error(values[None])
    low, high = comparison.mean_interval(np.array([mean]), sem, np.array([len(values)]), sampling)[:, 0]
    return float(np.maximum(0.0, low)), float(high)


def _setting_name(tables: Tables, group: Group, setting: pd.Series, keys: list[str]) -> str:
    rate = f"lr={group.rate_text(setting['lr'])}"
    return f"{tables.label(setting, keys)}, {rate}" if keys else rate


def _verdict(group: Group, field: pd.DataFrame, interval: Interval) -> Verdict:
    if mostly_diverged(field).all():
        return Verdict.DIVERGED
    if _is_no_better_than_a_constant(group, field, interval):
        return Verdict.CONSTANT
    if math.isinf(group.leader[group.criterion.column]):
        return Verdict.NOT_CONVERGED if group.criterion.is_race else Verdict.DIVERGED
    if _rates_are_all_alike(group):
        return Verdict.ANY
    if _leader_is_on_the_edge(group):
        return Verdict.EDGE
    return Verdict.BEST


def _is_no_better_than_a_constant(group: Group, field: pd.DataFrame, interval: Interval) -> bool:
    if not group.constant:
        return False
    measure = group.fit.measure
    best_fit = field[measure.column].min()
    if measure.is_held_out and measure.is_error:  # the whole interval must beat it
        best_fit = np.fmax(best_fit, interval[1])
    return fails_to_beat(best_fit, group.constant)


def _rates_are_all_alike(group: Group) -> bool:
    figures = group.rates.filter(regex=f"^(epochs_|share_|{group.fit.column})")
    return len(figures) > 1 and (figures.nunique(dropna=False) == 1).all()


def _leader_is_on_the_edge(group: Group) -> bool:
    rates = group.rates["lr"]
    rate_matters = group.rates[group.criterion.column].nunique() > 1
    return rate_matters and group.leader["lr"] in (rates.min(), rates.max())
