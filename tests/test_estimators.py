import warnings

import numpy as np
import pytest
from sklearn.datasets import load_diabetes, load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from perceptron_lab.estimators import PerceptronClassifier, PerceptronRegressor

# scikit-learn expects the same of its SGD estimators: a weight of 2 is one double step, not two steps.
WEIGHTS_ARE_NOT_REPEATS = dict.fromkeys(
    (f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")), "as for SGDClassifier"
)


@pytest.mark.parametrize("estimator", [PerceptronClassifier(), PerceptronRegressor()], ids=repr)
def test_scikit_learns_checks(estimator):
    results = check_estimator(estimator, expected_failed_checks=WEIGHTS_ARE_NOT_REPEATS, on_skip=None, on_fail=None)
    assert len(results) > 50
    assert {each["check_name"]: str(each["exception"])[:150] for each in results if each["status"] == "failed"} == {}


def test_they_work_in_pipelines_and_searches():
    pipeline = make_pipeline(StandardScaler(), PerceptronClassifier("hinge", options={"margin": 0.5}))
    search = GridSearchCV(pipeline, {"perceptronclassifier__lr": [0.01, 1.0]}).fit(*load_wine(return_X_y=True))
    assert search.best_score_ > 0.95
    pipeline = make_pipeline(StandardScaler(), PerceptronRegressor())
    assert cross_val_score(pipeline, *load_diabetes(return_X_y=True)).mean() > 0.45


def test_two_partial_fits_are_one_pass_over_both_parts():
    x, y = load_wine(return_X_y=True)
    options = {"lr": 0.01, "order": "fixed", "optimizer": "momentum", "schedule": "inverse_scaling", "max_epochs": 1}
    parts = PerceptronClassifier(**options).partial_fit(x[:50], y[:50], classes=[0, 1, 2]).partial_fit(x[50:], y[50:])
    np.testing.assert_allclose(parts.coef_, PerceptronClassifier(**options).fit(x, y).coef_, rtol=1e-12)


def test_the_automatic_rate_allows_for_later_rows_and_for_weights():
    x = np.random.default_rng(0).normal(size=(300, 3))
    x, streamed = x[np.argsort((x**2).sum(axis=1))], PerceptronRegressor()
    for row in x:
        streamed.partial_fit(row[None], [row @ [1, 2, 3]])
    np.testing.assert_allclose(streamed.coef_, [1, 2, 3], rtol=0.1)
    weighted = PerceptronRegressor().fit(x, x @ [1, 2, 3], np.full(300, 10))
    np.testing.assert_allclose(weighted.coef_, [1, 2, 3], rtol=0.02)


@pytest.mark.parametrize("outputs", [[0, 0, 0, 1], [0, 1, 1, 1], [1, 1, 1, 0], [1, 0, 0, 0]])
def test_the_default_classifier_learns_the_gates(outputs):
    inputs = [[0, 0], [0, 1], [1, 0], [1, 1]]
    for seed in range(10):
        assert PerceptronClassifier(random_state=seed).fit(inputs, outputs).predict(inputs).tolist() == outputs


def test_a_regressor_that_is_worse_than_the_mean_says_to_scale():
    wine = load_wine().data
    x = wine[:, 1:]
    y = wine[:, 0]
    with pytest.warns(ConvergenceWarning, match="Scale the features"):
        PerceptronRegressor().fit(x, y)
    with warnings.catch_warnings(action="error"):
        assert make_pipeline(StandardScaler(), PerceptronRegressor()).fit(x, y).score(x, y) > 0.5
