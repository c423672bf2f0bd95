import math

import numpy as np
import pytest
from scipy import stats

from perceptron_lab.analysis import theory
from perceptron_lab.analysis.statistics import Tally, median_rank, share_interval


def test_quantiles_count_unfinished_runs():
    # Setting 0 has runs of 2, 2, 5 and two unfinished; setting 1 has none finished; setting 2 has 7, 9.
    tally = Tally.of(np.array([0, 2, 0]), np.array([5, 9, 2])) + Tally.of(np.array([0, 2]), np.array([2, 7]))
    runs = np.array([5, 3, 2])
    assert tally.quantile(25, runs).tolist() == [2, math.inf, 7]
    assert tally.quantile(50, runs).tolist() == [5, math.inf, 7]
    assert tally.quantile(75, runs).tolist() == [math.inf, math.inf, 9]


def test_intervals_are_the_textbooks():
    low, high = share_interval(np.array([0, 3, 10]), np.array([10, 10, 10]))
    expected = [stats.binomtest(k, 10).proportion_ci() for k in (0, 3, 10)]
    np.testing.assert_allclose(np.column_stack([low, high]), expected, atol=1e-9)
    sizes = np.r_[1:300, 10**6]
    assert median_rank(sizes).tolist() == stats.binom.ppf(0.025, sizes, 0.5).tolist()


@pytest.mark.parametrize(("runs", "cap"), [(8, 1000), (40, 60), (40, 45), (500, 100)])
def test_intervals_cover_as_often_as_they_say_with_capped_runs(runs, cap):
    trials = 4000
    law = stats.lognorm(1.2, scale=49.5)  # rounded up, its median is 50
    epochs = np.ceil(law.rvs((trials, runs), random_state=runs + cap)).astype(np.int64)
    settings = np.nonzero(epochs <= cap)[0]
    counts = np.full(trials, runs)
    tally = Tally.of(settings, epochs[epochs <= cap])

    low, high = tally.median_interval(counts)
    median = 50 if cap >= 50 else math.inf
    assert np.mean((low <= median) & (median <= high)) >= 0.945
    low, high = share_interval(tally.converged(trials), counts)
    assert np.mean((low <= law.cdf(cap)) & (law.cdf(cap) <= high)) >= 0.945


def test_margins_worked_by_hand():
    square = np.array([[0, 0, 1], [0, 1, 1], [1, 0, 1], [1, 1, 1.0]])
    and_and_xor = np.array([[-1, -1, -1, 1], [-1, 1, 1, -1]])
    assert list(theory.margins(square, and_and_xor)) == [pytest.approx(1 / math.sqrt(17)), 0]  # w = 2, 2; -3
    assert next(theory.margins(square * [1e-7, 1e4, 1], and_and_xor)) > 0
    assert [theory.cover_share(p, 20) for p in (20, 30, 40, 50)] == pytest.approx([1, 0.9693, 0.5, 0.0762], abs=1e-4)
