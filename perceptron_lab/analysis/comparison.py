"""How sure a mean over runs is, and which settings cannot be told from a leader. docs/outputs.md has the method."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from perceptron_lab.analysis.statistics import CONFIDENCE, TAIL, share_interval
from perceptron_lab.datasets.record import DataInfo
from perceptron_lab.engine.measures import EPOCHS, Measure
from perceptron_lab.sweeps.subgrids import Subgrid


@dataclass(frozen=True)
class Sampling:
    """What a setting's runs have in common, which limits what more of them can tell. Fields may be arrays."""

    overlap: Any = 0.0  # held-out rows over the others, if all runs split one table
    tested_rows: Any = math.inf  # the distinct rows behind a held-out error
    one_test_set: Any = False

    @classmethod
    def of(cls, subgrid: Subgrid, data_info: DataInfo, measure: Measure, runs: int) -> Sampling:
        on_validation = measure.samples == "validation"
        held_out = data_info.validation_samples if on_validation else data_info.test_samples
        others = data_info.samples + data_info.spare_samples
        is_split = _splits_one_table(subgrid, data_info, on_validation)
        overlap = held_out / others if is_split else 0.0
        if not (held_out and measure.is_held_out and measure.is_error):
            return cls(overlap)

        is_redrawn = is_split or bool(subgrid.config.dataset.resample)
        tested_rows: float = held_out * runs if is_redrawn else held_out
        if is_split:
            tested_rows = min(tested_rows, others + held_out)
        if measure.is_balanced:
            tested_rows *= data_info.balance
        return cls(overlap, tested_rows, one_test_set=runs == 1 or not is_redrawn)

    def half_width(self, sem: Any, runs: Any, tail: float) -> np.ndarray:
        """Return half of a mean's interval, with Nadeau and Bengio's correction for splits that share rows."""
        degrees_of_freedom, places = np.unique(np.maximum(1, runs - 1), return_inverse=True)
        t = -special.stdtrit(degrees_of_freedom, tail)[places]
        return t * sem * np.sqrt(1 + self.overlap * runs)


def _splits_one_table(subgrid: Subgrid, data_info: DataInfo, on_validation: bool) -> bool:
    """Return whether the runs hold out different rows of one table, as validation rows or else as test rows."""
    dataset = subgrid.config.dataset
    if not dataset.traits.is_real:
        return False
    if on_validation:
        return bool(dataset.folds or dataset.validation_fraction)
    if data_info.validation_samples:
        return False
    return bool(dataset.folds or dataset.test_fraction)


def standard_error(values: np.ndarray) -> np.ndarray:
    """Return the standard error of the mean over the last axis; 0 for one run."""
    runs = values.shape[-1]
    with np.errstate(all="ignore"):
        return values.std(axis=-1, ddof=min(1, runs - 1)) / math.sqrt(runs)


def mean_interval(mean: np.ndarray, sem: np.ndarray, runs: np.ndarray, sampling: Sampling) -> np.ndarray:
    """Return the 95% intervals of some means, as [2, setting]. One is NaN where the runs cannot give it."""
    is_share = np.isfinite(sampling.tested_rows) & np.isfinite(mean)
    sem_of_one_run = np.where(is_share, 0.0, np.nan)
    with np.errstate(all="ignore"):
        half_width = sampling.half_width(np.where(runs > 1, sem, sem_of_one_run), runs, TAIL)
        ends = np.stack([mean - half_width, mean + half_width])
        rows = _effective_rows(mean, half_width, sampling)
    is_share &= np.isfinite(half_width)
    ends[:, is_share] = share_interval(mean[is_share] * rows[is_share], rows[is_share])
    return np.where(np.isfinite(ends).all(axis=0), ends, np.nan)


def _effective_rows(error: np.ndarray, half_width: np.ndarray, sampling: Sampling) -> np.ndarray:
    """Return how many independent rows would make an error vary this much, but no more than were tested."""
    variance = (half_width / special.ndtri(TAIL)) ** 2
    from_the_runs = variance / (error * (1 - error))
    from_the_test_set = sampling.one_test_set / sampling.tested_rows
    rows = np.where(variance > 0, 1 / (from_the_runs + from_the_test_set), np.inf)
    return np.minimum(rows, sampling.tested_rows)


def paired_gaps(values: np.ndarray, base: np.ndarray, sampling: Sampling, tail: float = TAIL) -> np.ndarray:
    """Return the mean of values [setting, run] less base [run], and how far chance could take it, as [2, setting]."""
    with np.errstate(all="ignore"):
        gaps = values - base
        squared_reach = sampling.half_width(standard_error(gaps), len(base), tail) ** 2
        if sampling.one_test_set:  # McNemar's variance is largest if the two never err on the same row
            both_errors = values.mean(axis=1) + base.mean()
            squared_reach += special.ndtri(tail) ** 2 * both_errors / sampling.tested_rows
        return np.stack([gaps.mean(axis=1), np.sqrt(squared_reach)])


def ties(values: np.ndarray, leader: int, sampling: Sampling) -> np.ndarray:
    """Return which rows of values [setting, run] a paired test does not put behind the leader's."""
    tail = (1 - CONFIDENCE) / max(1, len(values) - 1)  # by Bonferroni's rule
    gap, reach = paired_gaps(values, values[leader], sampling, tail)
    return np.isfinite(reach) & (gap <= reach)


def comparable(runs: pd.DataFrame, measure: Measure, cap: int) -> np.ndarray:
    """Return the runs' values of a measure. Epochs are given as logarithms, with twice the cap if unfinished."""
    values = runs[measure.name].to_numpy(float)
    if measure is EPOCHS:
        return np.log(np.where(finished(runs, cap), values, 2.0 * cap))
    return values


def finished(runs: pd.DataFrame, cap: int) -> pd.Series:
    """Return which runs converged within the cap."""
    return (runs["status"] == "converged") & (runs["epochs"] <= cap)
