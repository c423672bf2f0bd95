"""scikit-learn as an oracle. Its SGD estimators do the same arithmetic when they keep to the file's order."""

import numpy as np
import pytest
from sklearn.datasets import load_wine
from sklearn.linear_model import Perceptron, SGDClassifier, SGDRegressor

from perceptron_lab import PerceptronBatch

RNG = np.random.default_rng(0)
X = RNG.normal(size=(37, 5))
CLASSES = np.where(X @ RNG.normal(size=5) + RNG.normal(size=37) > 0, "yes", "no")
NUMBERS = X @ RNG.normal(size=5) + 0.3
PLAIN = {"shuffle": False, "tol": None, "penalty": None, "max_iter": 7, "eta0": 0.03}
CONSTANT = PLAIN | {"learning_rate": "constant"}


@pytest.mark.parametrize("eager", [False, True], ids=["kernel", "eager"])
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({"rule": "perceptron", "tie": "mistake"}, Perceptron(**PLAIN | {"eta0": 0.06})),
        ({"rule": "delta"}, SGDRegressor(**CONSTANT)),
        ({"rule": "l1"}, SGDRegressor("epsilon_insensitive", epsilon=0, **CONSTANT)),
        ({"rule": "hinge"}, SGDClassifier("hinge", **CONSTANT)),
        ({"rule": "logistic"}, SGDClassifier("log_loss", **CONSTANT)),
        ({"rule": "passive_aggressive"}, SGDClassifier("hinge", learning_rate="pa1", **PLAIN)),
        ({"rule": "hinge", "keep": "average"}, SGDClassifier("hinge", average=True, **CONSTANT)),
        ({"rule": "delta", "penalty": "l2", "alpha": 0.3}, SGDRegressor(**CONSTANT | {"penalty": "l2", "alpha": 0.3})),
        ({"rule": "logistic", "penalty": "l2"}, SGDClassifier("log_loss", **CONSTANT | {"penalty": "l2"})),
        ({"rule": "hinge", "class_weight": "balanced"}, SGDClassifier("hinge", class_weight="balanced", **CONSTANT)),
        ({"rule": "delta", "fit_bias": False}, SGDRegressor(fit_intercept=False, **CONSTANT)),
        (
            {"rule": "delta", "schedule": "inverse_scaling", "power": 0.3},
            SGDRegressor(learning_rate="invscaling", power_t=0.3, **PLAIN),
        ),
    ],
    ids=lambda each: "-".join(map(str, each.values())) if isinstance(each, dict) else "",
)
def test_weights_agree(ours, theirs, eager):
    y = NUMBERS if isinstance(theirs, SGDRegressor) else CLASSES
    model = PerceptronBatch(5, 0.03, init="zeros", order="fixed", stop="never", max_epochs=7, eager=eager, **ours)
    model.fit(X, y)
    theirs.fit(X, y)
    np.testing.assert_allclose(model.weight.ravel(), theirs.coef_.ravel(), atol=1e-13, rtol=0)
    np.testing.assert_allclose(model.bias, theirs.intercept_, atol=1e-13, rtol=0)


def test_one_against_the_rest_agrees(sweep):
    x, y = load_wine(return_X_y=True)
    x = (x - x.mean(0)) / x.std(0)
    theirs = Perceptron(**PLAIN | {"eta0": 0.2, "max_iter": 2}).fit(x, y)
    ours = sweep("dataset=wine dataset.standardize=true rule.tie=mistake init=zeros order=fixed max_epochs=2")
    row = ours.results.iloc[0]
    np.testing.assert_allclose(row["weights"].reshape(3, 13), theirs.coef_, atol=1e-12)
    np.testing.assert_allclose(row["biases"], theirs.intercept_, atol=1e-12)
    assert row["train_error"] == pytest.approx(1 - theirs.score(x, y))
