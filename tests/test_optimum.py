import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, QuantileRegressor
from sklearn.svm import SVC

from perceptron_lab import optimum, rules

RNG = np.random.default_rng(1)
X = RNG.normal(size=(60, 3))
T = np.sign(X[:, 0] + RNG.normal(size=60) + 0.5)


def least(loss, x=X, targets=T):
    return optimum.least_loss(loss, optimum.design_matrix(x[None], True), targets[None, None])[0, 0]


def test_least_losses_are_those_of_other_solvers():
    median = QuantileRegressor(alpha=0).fit(X, T).predict(X)
    assert least(rules.absolute_loss) == pytest.approx(np.abs(median - T).mean())
    odds = LogisticRegression(C=np.inf, tol=1e-10).fit(X, T).decision_function(X)
    assert least(rules.log_loss) == pytest.approx(np.logaddexp(0, -T * odds).mean())
    machine = SVC(kernel="linear", C=1e3, tol=1e-6).fit(X, T).decision_function(X)
    assert least(rules.hinge_loss) == pytest.approx(np.maximum(0, 1 - T * machine).mean(), rel=1e-4)


@pytest.mark.parametrize("loss", [rules.squared_loss, rules.absolute_loss, rules.hinge_loss, rules.log_loss])
def test_units_and_repeated_columns_do_not_matter(loss):
    awkward = np.column_stack([X * [1e-8, 1, 1e8] + [0, 1e5, 0], X[:, 0], np.zeros(60)])
    assert least(loss, awkward) == pytest.approx(least(loss), rel=1e-6)
    assert optimum.least_constant_loss(loss, T[None])[0] == pytest.approx(least(loss, 0 * X), rel=1e-6)


def test_an_offset_in_the_targets_leaves_the_least_loss_alone():
    assert least(rules.absolute_loss, targets=T + 1e7) == pytest.approx(least(rules.absolute_loss), rel=1e-6)


def test_separable_data_has_no_loss_left():
    assert least(rules.log_loss, targets=np.sign(X[:, 0])) < 1e-6
    assert least(rules.hinge_loss, targets=np.sign(X[:, 0])) < 1e-9


@pytest.mark.parametrize("loss", [rules.squared_loss, rules.absolute_loss, rules.hinge_loss, rules.log_loss])
def test_a_draws_least_loss_does_not_depend_on_the_other_draws(loss):
    x = RNG.normal(size=(30, 12, 3))  # so few samples that some draws are separable
    design, targets = optimum.design_matrix(x, True), np.sign(x[..., 0] + RNG.normal(size=(30, 12)))
    alone = [optimum.least_loss(loss, design[[draw]], targets[None, [draw]])[0, 0] for draw in range(30)]
    assert optimum.least_loss(loss, design, targets[None])[0].tolist() == alone


def test_condensed_samples_give_every_weight_the_same_loss():
    (x,), (targets,) = optimum.condense(X[None], T[None])
    assert len(x) == 5
    for weights in RNG.normal(size=(5, 4)):
        losses = [np.mean((rows @ weights[:3] + weights[3] - t) ** 2) for rows, t in ((x, targets), (X, T))]
        assert losses[0] == pytest.approx(losses[1])
