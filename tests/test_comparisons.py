"""Intervals and paired differences, against the formulas that docs/outputs.md names."""

import math

import numpy as np
import pytest
from scipy import stats
from sklearn.datasets import make_regression

from perceptron_lab.analysis import pairing


def difference(first, second):
    """What `report FIRST SECOND` prints of the second sweep against the first."""
    (pair,) = pairing.pairs(first.outcome, second.outcome)
    return pair.difference


@pytest.mark.parametrize(
    ("split", "held_out_over_training"),
    [("dataset.folds=5 seed=range(4)", 20 / 80), ("dataset.test_fraction=0.4 seed=range(20)", 40 / 60)],
)
def test_splits_of_one_table_get_nadeau_and_bengios_interval(sweep, split, held_out_over_training):
    data = make_regression(n_samples=100, n_features=3, noise=5, random_state=0)
    done = sweep(f"rule=delta lr=0.01 stop=never max_epochs=10 {split}", data=data)
    losses = done.results["test_loss"]
    assert len(losses) == 20

    variance = (1 / 20 + held_out_over_training) * losses.var(ddof=1)
    expected = stats.t.interval(0.95, df=19, loc=losses.mean(), scale=math.sqrt(variance))
    assert done.best().interval == pytest.approx(expected)


def test_a_difference_of_errors_is_in_percentage_points(sweep):
    keys = "dataset=teacher dataset.test_samples=200 seed=range(10) stop=never"
    short = sweep(f"{keys} max_epochs=1")
    long = sweep(f"{keys} max_epochs=20")
    before = 100 * short.results["test_error"]
    after = 100 * long.results["test_error"]

    low, high = stats.ttest_rel(after, before).confidence_interval()
    assert difference(short, long) == f"{after.mean() - before.mean():+.2f} points ({low:+.2f} to {high:+.2f})"


def test_two_runs_on_one_test_set_differ_within_mcnemars_widest_interval(sweep):
    x = np.arange(100.0)[:, None]
    rows = x, x[:, 0] >= 50
    data = {"data": (x[::2], rows[1][::2]), "test_data": rows}
    untrained = "init=given init.weights=[1] lr=1e-100 max_epochs=1"
    wrong_on_ten = sweep(f"{untrained} init.bias=-39.5", **data)
    wrong_on_fifteen = sweep(f"{untrained} init.bias=-64.5", **data)

    # They disagree on 25 of the 100 rows, so chance reaches 1.96 * sqrt(25) = 9.8 rows to each side of 5.
    assert difference(wrong_on_ten, wrong_on_fifteen) == "+5.00 points (-4.80 to +14.80)"


def test_an_unfinished_run_counts_as_twice_the_cap(sweep):
    keys = "dataset=line seed=range(20) max_epochs=30"
    shuffled = sweep(keys)
    fixed = sweep(f"{keys} order=fixed")

    def epochs_of(done):
        is_finished = done.results["status"] == "converged"
        assert 0.5 <= is_finished.mean() < 1
        return done.results["epochs"].where(is_finished, 2 * 30)

    ratio = stats.gmean(epochs_of(fixed) / epochs_of(shuffled))
    paired = stats.ttest_rel(np.log(epochs_of(fixed)), np.log(epochs_of(shuffled)))
    low, high = np.exp(paired.confidence_interval())
    assert difference(shuffled, fixed) == f"{ratio:.3g} times the epochs ({low:.3g} to {high:.3g})"
