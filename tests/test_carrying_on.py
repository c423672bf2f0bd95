"""`partial_fit` in its corners, and samples of weight 0."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.utils.class_weight import compute_sample_weight

from perceptron_lab import PerceptronBatch
from perceptron_lab.estimators import PerceptronClassifier, PerceptronRegressor

X = np.random.default_rng(0).normal(size=(12, 2))
Y = np.where(X[:, 0] > X[:, 1] ** 2 - 0.5, 1, -1)
LOGISTIC = {"rule": "logistic", "stop": "never", "schedule": "inverse_scaling"}


@pytest.mark.parametrize("keys", [{"keep": "average"}, {"optimizer": "adam"}, {"keep": "pocket"}, {"max_steps": 30}])
def test_a_row_that_lacks_its_state_begins_a_new_run_from_its_weights(sweep, keys):
    model = sweep(data=(X, Y), max_epochs=3, **LOGISTIC, **keys).model(0)
    start = {"init": "given", "weights": model.weight[0].tolist(), "bias": model.bias.item()}
    new = PerceptronBatch(2, max_epochs=1, **start, **LOGISTIC, **keys).fit(X, Y)
    model.partial_fit(X, Y)
    np.testing.assert_allclose(model.weight, new.weight, rtol=1e-12)
    assert model.epochs.item() == 1


def test_a_row_that_needs_no_state_goes_on_unbroken(sweep):
    model = sweep(data=(X, Y), max_epochs=3, **LOGISTIC).model(0).partial_fit(X, Y)
    np.testing.assert_allclose(model.weight, PerceptronBatch(2, max_epochs=4, **LOGISTIC).fit(X, Y).weight, rtol=1e-12)


@pytest.mark.parametrize("budget", ["max_steps", "max_updates"])
def test_an_epoch_is_added_although_the_budget_is_spent(budget):
    spent = PerceptronBatch(2, **LOGISTIC, **{budget: 24}).fit(X, Y).partial_fit(X, Y)
    np.testing.assert_allclose(spent.weight, PerceptronBatch(2, max_epochs=3, **LOGISTIC).fit(X, Y).weight, rtol=1e-12)


def test_samples_that_all_weigh_nothing_change_nothing():
    keys = {"optimizer": "momentum", "keep": "average", **LOGISTIC}
    plain = PerceptronBatch(2, **keys).partial_fit(X, Y).partial_fit(X, Y)
    paused = PerceptronBatch(2, **keys)
    for weights in (np.zeros(12), None, np.zeros(12), None):
        paused.partial_fit(X, Y, sample_weight=weights)
    assert paused.weight.equal(plain.weight)
    assert paused.epochs.item() == 2
    for estimator in (PerceptronClassifier(), PerceptronRegressor()):
        assert not estimator.partial_fit(X, Y, sample_weight=np.zeros(12)).coef_.any()
        assert estimator.partial_fit(X, Y).coef_.any()


@pytest.mark.parametrize("stop", ["separated", "clean_epoch"])
def test_a_row_of_weight_0_is_as_if_it_were_not_there(sweep, stop):
    rows = pd.DataFrame({"x": [-2, 3, -1, 1, 2], "w": [1, 0, 2, 1, 1], "y": ["no", "no", "no", "yes", "yes"]})
    keys = f"dataset.weight=w stop={stop} seed=range(5) dataset.standardize=true keep=average"
    results = sweep(keys, data=rows).results
    assert (results["status"] == "converged").all()
    pd.testing.assert_frame_equal(results, sweep(keys, data=rows.drop(1)).results, check_exact=True)

    wide = scipy.sparse.hstack([rows[["x"]], scipy.sparse.csr_array((5, 1500))]).tocsr()
    for x in (rows[["x"]].to_numpy(), wide):
        kept = rows["w"].to_numpy() > 0
        weighted = PerceptronBatch(x.shape[1], stop=stop).fit(x, rows["y"], rows["w"])
        without = PerceptronBatch(x.shape[1], stop=stop).fit(x[kept], rows["y"][kept], rows["w"][kept])
        assert weighted.weight.equal(without.weight)


@pytest.mark.parametrize("eager", [False, True])
def test_a_weight_of_0_for_one_model_blocks_only_the_others(eager):
    x = np.tile([[-2.0], [3], [-1], [1], [2]], (2, 1, 1))
    y = np.tile([-1, -1, -1, 1, 1], (2, 1))
    models = PerceptronBatch(1, [1, 1], stop="separated", max_epochs=30, eager=eager)
    assert models.fit(x, y, [[1, 0, 1, 1, 1], [1, 1, 1, 1, 1]]).status.tolist() == ["converged", "max_epochs"]


def test_balanced_classes_are_scikit_learns_sample_weights_for_every_class():
    labels = np.array([0] * 7 + [1] * 3 + [2] * 2)
    balanced = PerceptronBatch(2, class_weight="balanced", max_epochs=3, **LOGISTIC).fit(X, labels)
    weighted = PerceptronBatch(2, max_epochs=3, **LOGISTIC).fit(X, labels, compute_sample_weight("balanced", labels))
    np.testing.assert_allclose(balanced.weight, weighted.weight, rtol=1e-12)


def test_under_tie_mistake_a_score_of_0_is_an_error_though_it_predicts_the_negative_class(sweep):
    data = [[1.0], [-1.0]], [1, 0]
    done = sweep("init=zeros fit_bias=false rule.tie=mistake", data=data, test_data=([[0.0], [2.0]], [0, 1]))
    assert done.results["test_error"][0] == 0.5
    assert done.model(0).predict([[0.0], [2.0]]).tolist() == [[0, 1]]
    assert "A score of 0" in done.outcome.views().view({"chart": "confusion_matrices"})


def test_a_class_and_the_rest_are_labels_to_go_on_with(sweep):
    model = sweep("dataset.positive=1 max_epochs=1", data=(X, np.arange(12) % 3)).model(0)
    assert model.partial_fit(X[:2], np.array([1, "not 1"], object)).epochs.item() == 2


@pytest.mark.parametrize("keep", ["pocket", "best_validation"])
def test_a_curve_by_step_ends_on_the_weights_that_were_kept(sweep, keep):
    keys = f"dataset=line dataset.samples=8 dataset.validation_samples=8 keep={keep} history_every=1 max_epochs=1"
    done = sweep(f"{keys} seed=range(8)")
    assert done.history.groupby("seed")["step"].agg(list).tolist() == [list(range(1, 9))] * 8
    assert done.history.groupby("seed")["weight_norm"].last().tolist() == done.results["weight_norm"].tolist()
