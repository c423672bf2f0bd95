"""How sure a mean over runs is, and which settings cannot be told from a leader. docs/outputs.md has the method."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from perceptron_lab.analysis.statistics import CONFIDENCE, TAIL, share_interval
from perceptron_lab.datasets.record import Outline
from perceptron_lab.sweeps.subgrids import Subgrid


@dataclass(frozen=True)
class Sampling:
    """What a setting's runs have in common, which limits what more of them can tell. Fields may be arrays."""

    overlap: Any = 0.0  # held-out rows over the others, if all runs split one table
    tested_rows: Any = math.inf  # the distinct rows behind a held-out error
    one_test_set: Any = False

    @classmethod
    def of(cls, subgrid: Subgrid, outline: Outline, measure: str, runs: int) -> Sampling:
        config, on_validation = subgrid.config, measure.startswith("validation")
        folds_are_its_rows = config.get("dataset.folds") and (on_validation or not outline.validation_samples)
        fraction = config.get("dataset.validation_fraction" if on_validation else "dataset.test_fraction")
        is_split = bool(folds_are_its_rows or (fraction and (on_validation or not outline.validation_samples)))
        held_out = outline.validation_samples if on_validation else outline.test_samples
        others = outline.samples + outline.spare_samples
        overlap = held_out / others if is_split else 0.0
        if not (held_out and measure.startswith(("test", "validation")) and measure.endswith("error")):
            return cls(overlap)
        is_redrawn = is_split or bool(config.get("dataset.resample"))
        tested = held_out * (runs if is_redrawn else 1)
        rows = min(tested, others + held_out) if is_split else tested
        return cls(overlap, rows * (outline.balance if "balanced" in measure else 1), runs == 1 or not is_redrawn)

    def reach(self, sem: Any, runs: Any, tail: float) -> np.ndarray:
        """Of a mean's interval, with Nadeau and Bengio's correction for splits that share rows."""
        sizes, places = np.unique(np.maximum(1, runs - 1), return_inverse=True)
        return -special.stdtrit(sizes, tail)[places] * sem * np.sqrt(1 + self.overlap * runs)


def standard_error(values: np.ndarray) -> np.ndarray:
    """Of the mean over the last axis; 0 for one run."""
    runs = values.shape[-1]
    with np.errstate(all="ignore"):
        return values.std(axis=-1, ddof=min(1, runs - 1)) / math.sqrt(runs)


def mean_interval(mean: np.ndarray, sem: np.ndarray, runs: np.ndarray, sampling: Sampling) -> np.ndarray:
    """[2, setting], for means of errors or losses. It is NaN where the runs cannot give one."""
    is_share = np.isfinite(sampling.tested_rows) & np.isfinite(mean)
    with np.errstate(all="ignore"):
        reach = sampling.reach(np.where(runs > 1, sem, np.where(is_share, 0.0, np.nan)), runs, TAIL)
        ends = np.stack([mean - reach, mean + reach])
        # An error is a share of so many independent rows as would vary this much, and of no more than there are.
        spread = (reach / special.ndtri(TAIL)) ** 2
        rows = 1 / (spread / (mean * (1 - mean)) + sampling.one_test_set / sampling.tested_rows)
        rows = np.minimum(np.where(spread > 0, rows, np.inf), sampling.tested_rows)
    is_share &= np.isfinite(reach)
    ends[:, is_share] = share_interval(mean[is_share] * rows[is_share], rows[is_share])
    return np.where(np.isfinite(ends).all(axis=0), ends, np.nan)


def paired_gaps(values: np.ndarray, base: np.ndarray, sampling: Sampling, tail: float = TAIL) -> np.ndarray:
    """[2, setting]: the mean of values [setting, run] less base [run], and how far chance could take it."""
    with np.errstate(all="ignore"):
        gaps = values - base
        allowed = sampling.reach(standard_error(gaps), len(base), tail) ** 2
        if sampling.one_test_set:  # McNemar's variance is largest if the two never err on the same row
            allowed += special.ndtri(tail) ** 2 * (values.mean(axis=1) + base.mean()) / sampling.tested_rows
        return np.stack([gaps.mean(axis=1), np.sqrt(allowed)])


def ties(values: np.ndarray, leader: int, sampling: Sampling) -> np.ndarray:
    """Which rows of values [setting, run] a paired test does not put behind the leader's, with Bonferroni's rule."""
    gap, allowed = paired_gaps(values, values[leader], sampling, (1 - CONFIDENCE) / max(1, len(values) - 1))
    return np.isfinite(allowed) & (gap <= allowed)


def comparable(runs: pd.DataFrame, measure: str, cap: int) -> np.ndarray:
    """Epochs are compared by their logarithms, and an unfinished run counts as twice the cap."""
    values = runs[measure].to_numpy(float)
    return np.log(np.where(finished(runs, cap), values, 2.0 * cap)) if measure == "epochs" else values


def finished(runs: pd.DataFrame, cap: int) -> pd.Series:
    return (runs["status"] == "converged") & (runs["epochs"] <= cap)
