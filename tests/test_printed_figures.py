"""The numbers in tables and sentences are those of the runs, or those worked by hand."""

import re

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.metrics import balanced_accuracy_score

from perceptron_lab.analysis.wording import percent


def cell(printed, heading):
    """Of the first row of a printed table. Columns are two spaces or more apart, and a rule follows the headings."""
    lines = printed.splitlines()
    place = next(number for number, line in enumerate(lines) if line.startswith("─"))
    headings = re.split(r" {2,}", lines[place - 1].strip())
    cells = re.split(r" {2,}", lines[place + 1].strip())
    return dict(zip(headings, cells, strict=True))[heading]


@pytest.fixture
def printed_by(lab, monkeypatch):
    """What a sweep prints, without the time that its views take."""
    monkeypatch.setattr("perceptron_lab.report.views.write_views", lambda *arguments: {})
    return lambda keys: lab(f"sweep experiment=null {keys} hydra.run.dir=run").out


@pytest.mark.parametrize(
    ("share", "text"),
    [(0, "0%"), (0.001, "<1%"), (0.005, "<1%"), (0.01, "1%"), (0.99, "99%"), (0.996, ">99%"), (1, "100%")],
)
def test_a_share_is_never_rounded_to_all_or_none(share, text):
    assert percent(share) == text


def test_the_table_has_the_share_of_runs_that_converged(printed_by):
    printed = printed_by("dataset=line seed=range(20) max_epochs=15")
    converged = (pd.read_parquet("run/results.parquet")["status"] == "converged").sum()
    assert 0 < converged < 20
    assert cell(printed, "converged") == f"{5 * converged}%"


def test_the_summarys_quantiles_are_those_of_the_runs(sweep):
    done = sweep("dataset=line seed=range(101) max_epochs=5000")
    epochs = done.results["epochs"].where(done.results["status"] == "converged", np.inf)
    expected = np.quantile(epochs, [0.1, 0.25, 0.5, 0.75, 0.9], method="inverted_cdf")
    summary = pd.read_csv(done.path / "summary.csv").iloc[0]
    columns = ["epochs_q10", "epochs_q25", "epochs_median", "epochs_q75", "epochs_q90"]
    assert summary[columns].tolist() == expected.tolist()


def test_a_winner_on_validation_rows_is_given_with_its_own_test_error(sweep):
    sets = "dataset.validation_samples=50 dataset.test_samples=30"
    done = sweep(f"dataset=teacher {sets} lr=0.001,0.1,10 seed=range(4) max_epochs=2")
    means = done.results.groupby("lr")[["validation_error", "test_error"]].mean()
    winner = means.loc[done.best().leader["lr"]]
    assert abs(winner["test_error"] - winner["validation_error"]) > 0.001
    assert f"Its test error is {winner['test_error']:.2%};" in str(done.best())


def test_a_constant_has_a_balanced_error_of_two_thirds_among_three_classes(sweep):
    y = np.repeat([0, 1, 2], [80, 20, 10])
    x = np.random.default_rng(0).normal(size=(110, 3)) + 5 * np.eye(3)[y]
    error = 1 - balanced_accuracy_score(y, DummyClassifier().fit(x, y).predict(x))
    done = sweep("dataset.folds=2 max_epochs=20", data=(x, y))
    assert f"against {error:.2%} for a constant" in str(done.best())


def test_novikoffs_bound_for_the_and_gate(printed_by):
    # With the bias, the furthest point is (1, 1, 1). The widest plane is (2, 2, -3), with margin 1 / sqrt(17).
    printed = printed_by("dataset=and")
    assert "margin 0.2425, radius 1.732" in printed
    assert "Novikoff's bound from zero weights 51 updates" in printed


def test_single_samples_are_stable_below_two_over_the_longest_ones_square(printed_by):
    printed = printed_by("dataset=four_points rule=delta fit_bias=false lr=0.001,10")
    assert f"promises stability below {2 / 10.1**2:.4g}." in printed


def test_sweeps_side_by_side_each_show_their_own_leader(sweep, lab):
    keys = "dataset=line seed=range(5)"  # too few runs for an interval, so each cell fits on one line
    first = sweep(f"{keys} lr=0.001", folder="first")
    second = sweep(f"{keys} lr=0.5", folder="second")
    printed = lab("report first second").out

    assert cell(printed, "in A") == f"{first.results['epochs'].median():.0f} at lr=0.001"
    assert cell(printed, "in the other") == f"B: {second.results['epochs'].median():.0f} at lr=0.5"
