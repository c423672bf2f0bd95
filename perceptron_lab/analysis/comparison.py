"""How sure a mean over runs is, and which settings cannot be told from a leader. docs/outputs.md has the method."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from perceptron_lab.analysis.statistics import CONFIDENCE, TAIL, share_interval


@dataclass(frozen=True)
class Sampling:
    """What a setting's runs have in common, which limits what more of them can tell."""

    overlap: float = 0.0  # held-out rows over training rows, if all runs split one table
    tested_rows: float = math.inf  # the distinct rows behind a held-out error
    one_test_set: bool = False

    def variance(self, values: np.ndarray) -> np.ndarray:
        """Of the mean over the last axis, with Nadeau and Bengio's correction for splits that share rows."""
        runs = values.shape[-1]
        return values.var(axis=-1, ddof=min(1, runs - 1)) * (1 / runs + self.overlap)


def mean_interval(values: np.ndarray, mean: float, sampling: Sampling) -> tuple[float, float]:
    """For a mean of errors or losses. It is NaN where the runs cannot give one."""
    if not np.isfinite(values).all() or (len(values) == 1 and math.isinf(sampling.tested_rows)):
        return math.nan, math.nan
    reach = _student(len(values), TAIL) * math.sqrt(sampling.variance(values))
    if math.isinf(sampling.tested_rows):
        return max(0.0, mean - reach), mean + reach
    # An error is a share of so many independent rows as would vary this much, and of no more than there are.
    spread = (reach / special.ndtri(TAIL)) ** 2
    rows = 1 / (spread / (mean * (1 - mean)) + sampling.one_test_set / sampling.tested_rows) if spread else math.inf
    rows = min(rows, sampling.tested_rows)
    low, high = share_interval(np.array([mean * rows]), np.array([rows]))
    return float(low[0]), float(high[0])


def ties(values: np.ndarray, leader: int, sampling: Sampling) -> np.ndarray:
    """Which rows of values [setting, run] a paired test does not put behind the leader's, with Bonferroni's rule."""
    tail = (1 - CONFIDENCE) / max(1, len(values) - 1)
    with np.errstate(all="ignore"):
        gaps = values - values[leader]
        allowed = _student(values.shape[1], tail) ** 2 * sampling.variance(gaps)
        if sampling.one_test_set:  # McNemar's variance is largest if the two never err on the same row
            errors = values.mean(axis=1)
            allowed += special.ndtri(tail) ** 2 * (errors + errors[leader]) / sampling.tested_rows
        return np.isfinite(allowed) & (gaps.mean(axis=1) <= np.sqrt(allowed))


def _student(runs: int, tail: float) -> float:
    return float(-special.stdtrit(max(1, runs - 1), tail))
