"""Scaling laws, and the curves that theory draws."""

import numpy as np
import pytest

from perceptron_lab.analysis import laws, predictions
from perceptron_lab.analysis.arithmetic import evaluate
from perceptron_lab.errors import InputError

X = np.array([10, 20, 40, 80, 160])
ON_LINE = "dataset.fresh=true fit_bias=false"


def test_a_power_law_is_given_with_an_interval_that_holds_it():
    rng = np.random.default_rng(0)
    found = [laws.power_law(X, X**-0.5 * np.exp(rng.normal(0, 0.01, 5))) for _ in range(300)]
    assert 0.9 < np.mean([abs(law.exponent + 0.5) <= law.reach for law in found]) < 0.99


@pytest.mark.parametrize("y", [np.log(X - 5), X / (X + 30), 0.1 + 1 / X, X**0, np.exp(X / 50), [1, 2, 4, 8, np.inf]])
def test_other_curves_are_no_power_law(y):
    assert laws.power_law(X, y) is None


def test_a_sweep_says_its_law(lab):
    keys = "dataset=teacher dataset.margin=0 dataset.samples=100,200,400,800 dataset.test_samples=2000 seed=range(60)"
    assert "goes as dataset.samples to the power -" in lab(f"sweep experiment=null {keys}").out


@pytest.mark.parametrize(
    ("keys", "errors"),
    [
        ("rule=hebb init=zeros", [0.2856, 0.1626, 0.0870, 0.0397]),
        ("init=zeros", [0.3192, 0.1822, 0.1060, 0.0605]),
        ("rule=adatron lr=0.0075", [0.3809, 0.1857, 0.0607, 0.0131]),
        ("optimizer=spherical lr=0.0005", [0.4748, 0.3788, 0.1441, 0.0256]),
        ("dataset.noise=0.1", None),
        ("keep=average", None),
    ],
)
def test_the_theory_of_on_line_learning_and_where_it_ends(sweep, keys, errors):
    (group,) = sweep(
        f"{ON_LINE} dataset=teacher dataset.features=200 dataset.margin=0 max_epochs=1 {keys}"
    ).outcome.groups
    steps = 200 * np.array([1, 5, 20, 100])
    found = predictions.by_step(group.subgrid, group.data_info, group.leader, "teacher_error", steps)
    assert (found and found.values.tolist()) == (errors and pytest.approx(errors, abs=2e-4))


def test_the_theory_of_lms_is_what_is_measured(sweep):
    keys = "dataset=regression dataset.samples=8 dataset.test_samples=50 rule=delta batch_size=4 init.scale=0.3"
    (group,) = sweep(f"{ON_LINE} {keys} max_epochs=5 seed=range(3000)").outcome.groups
    (expected,) = predictions.at_the_end(group.subgrid, group.data_info, group.leader, "test_loss").values
    assert group.leader["mean_test_loss"] == pytest.approx(expected, abs=4 * group.leader["sem_test_loss"])


def test_a_checks_formula_is_arithmetic_and_no_more():
    assert evaluate("-sqrt(lr) + 2 ** dataset.features", {"lr": 9, "dataset.features": 3}.get) == 5
    with pytest.raises(InputError, match="Cannot read the formula"):
        evaluate("open('file')", {}.get)


def test_a_budget_is_named_as_what_ended_the_runs(lab):
    printed = lab("sweep experiment=null dataset=xor max_updates=5").out
    assert "within 1,000 epochs or 5 updates" in printed
    assert ">1,000" not in printed
