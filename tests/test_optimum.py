import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, QuantileRegressor
from sklearn.svm import SVC

from perceptron_lab.learning import optimum
from perceptron_lab.learning.losses import LOSSES

RNG = np.random.default_rng(1)
X = RNG.normal(size=(60, 3))
T = np.sign(X[:, 0] + RNG.normal(size=60) + 0.5)


def least(loss, x=X, targets=T):
    return loss.least_of(optimum.design_matrix(x[None], True), targets[None, None])[0, 0]


def test_least_losses_are_those_of_other_solvers():
    median = QuantileRegressor(alpha=0).fit(X, T).predict(X)
    assert least(LOSSES["absolute"]) == pytest.approx(np.abs(median - T).mean())
    odds = LogisticRegression(alpha=0, tol=1e-10).fit(X, T).decision_function(X)
    assert least(LOSSES["log"]) == pytest.approx(np.logaddexp(0, -T * odds).mean())
    machine = SVC(kernel="linear", C=1e3, tol=1e-6).fit(X, T).decision_function(X)
    assert least(LOSSES["hinge"]) == pytest.approx(np.maximum(0, 1 - T * machine).mean(), rel=1e-4)


@pytest.mark.parametrize("loss", [LOSSES["squared"], LOSSES["absolute"], LOSSES["hinge"], LOSSES["log"]])
def test_units_and_repeated_columns_do_not_matter(loss):
    awkward = np.column_stack([X * [1e-8, 1, 1e8] + [0, 1e5, 0], X[:, 0], np.zeros(60)])
    assert least(loss, awkward) == pytest.approx(least(loss), rel=1e-6)
    assert loss.of_constant(loss.best_score(T[None], np.ones((1, 60))), T[None])[0] == pytest.approx(
        least(loss, 0 * X), rel=1e-6
    )


def test_an_offset_in_the_targets_leaves_the_least_loss_alone():
    assert least(LOSSES["absolute"], targets=T + 1e7) == pytest.approx(least(LOSSES["absolute"]), rel=1e-6)


def test_separable_data_has_no_loss_left():
    assert least(LOSSES["log"], targets=np.sign(X[:, 0])) < 1e-6
    assert least(LOSSES["hinge"], targets=np.sign(X[:, 0])) < 1e-9


@pytest.mark.parametrize("loss", [LOSSES["squared"], LOSSES["absolute"], LOSSES["hinge"], LOSSES["log"]])
def test_a_draws_least_loss_does_not_depend_on_the_other_draws(loss):
    x = RNG.normal(size=(30, 12, 3))  # so few samples that some draws are separable
    design = optimum.design_matrix(x, True)
    targets = np.sign(x[..., 0] + RNG.normal(size=(30, 12)))
    alone = [loss.least_of(design[[draw]], targets[None, [draw]])[0, 0] for draw in range(30)]
    assert loss.least_of(design, targets[None])[0].tolist() == alone


def test_condensed_samples_give_every_weight_the_same_loss():
    (x,), (targets,) = optimum.condense(X[None], T[None])
    assert len(x) == 5
    for weights in RNG.normal(size=(5, 4)):
        losses = [np.mean((rows @ weights[:3] + weights[3] - t) ** 2) for rows, t in ((x, targets), (X, T))]
        assert losses[0] == pytest.approx(losses[1])


@pytest.mark.parametrize("name", ["squared", "absolute", "hinge", "log"])
def test_a_weight_of_two_is_a_sample_given_twice(name):
    counts = np.arange(60) % 3
    design = optimum.design_matrix(X[None], True)
    weighted = LOSSES[name].least_of(design, T[None, None], counts[None].astype(float))[0, 0]
    assert weighted == pytest.approx(least(LOSSES[name], X.repeat(counts, axis=0), T.repeat(counts)))
