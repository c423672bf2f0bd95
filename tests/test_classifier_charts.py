"""The charts that judge a classifier, against scikit-learn's metrics and sums worked by hand."""

import re

import numpy as np
import pandas as pd
import pytest
from drawn import layers, names_from_the_top
from sklearn.metrics import confusion_matrix, precision_recall_fscore_support

ANIMALS = ["cat", "dog", "eel"]
FROM_A_FILE = "dataset=file dataset.path=train.csv dataset.label=label"
BRIEFLY = "max_epochs=3 keep=average"  # the last weights alone may never predict the smallest class
UNTRAINED = "init=given lr=1e-100 max_epochs=1"  # the weights stay as they are given


def animals(seed):
    """Classes that overlap and differ in size, so that the confusions are not symmetric."""
    rng = np.random.default_rng(seed)
    kind = np.repeat([0, 1, 2], [40, 30, 20])
    x = rng.normal(size=(90, 3)) + np.eye(3)[kind]
    return pd.DataFrame(x, columns=["a", "b", "c"]).assign(label=np.take(ANIMALS, kind))


def scores_of(done, table):
    """The scores [row, class] of a table, from the weights in the results."""
    run = done.results.iloc[0]
    weights = np.reshape(run["weights"], (3, 3))
    return table[["a", "b", "c"]].to_numpy() @ weights.T + run["biases"]


def predictions_of(done, table):
    return np.take(ANIMALS, scores_of(done, table).argmax(axis=1))


def as_matrix(cells, field):
    """One field of the cells as a matrix [true class, predicted class]."""
    return cells.pivot(index="y", columns="x", values=field).loc[ANIMALS, ANIMALS].to_numpy()


def test_the_confusion_matrix_has_a_row_for_each_true_class_shaded_by_its_shares(sweep):
    test = animals(1)
    done = sweep(BRIEFLY, data=animals(0), test_data=test)
    predicted = predictions_of(done, test)
    counts = confusion_matrix(test["label"], predicted)
    shares = confusion_matrix(test["label"], predicted, normalize="true")
    assert (counts != counts.T).any()

    (cells,) = layers(done, "confusion_matrices", "rect")
    np.testing.assert_array_equal(as_matrix(cells, "count"), counts)
    np.testing.assert_allclose(as_matrix(cells, "share"), shares)


def test_the_confusion_matrix_is_of_the_validation_rows_and_not_of_the_test_rows(sweep):
    validation = animals(1)
    animals(0).to_csv("train.csv", index=False)
    validation.to_csv("validation.csv", index=False)
    animals(2)[::2].to_csv("test.csv", index=False)
    done = sweep(f"{FROM_A_FILE} dataset.validation_path=validation.csv dataset.test_path=test.csv {BRIEFLY}")
    expected = confusion_matrix(validation["label"], predictions_of(done, validation))

    (cells,) = layers(done, "confusion_matrices", "rect")
    np.testing.assert_array_equal(as_matrix(cells, "count"), expected)


def test_precision_recall_and_f1_are_scikit_learns(sweep):
    test = animals(1)
    done = sweep(BRIEFLY, data=animals(0), test_data=test)
    predicted = predictions_of(done, test)
    precision, recall, f1, _ = precision_recall_fscore_support(test["label"], predicted, average=None)
    assert not np.allclose(precision, recall)

    (bars,) = layers(done, "scores_by_class", "bar")
    drawn = bars.pivot(index="y", columns="score", values="x").loc[ANIMALS]
    np.testing.assert_allclose(drawn["precision"], precision)
    np.testing.assert_allclose(drawn["recall"], recall)
    np.testing.assert_allclose(drawn["F1"], f1)


def test_the_worst_mistakes_are_the_twelve_surest_with_the_surest_on_top(sweep):
    test = animals(1)
    done = sweep(BRIEFLY, data=animals(0), test_data=test)
    scores = scores_of(done, test)
    true_scores = scores[np.arange(len(test)), test["label"].map(ANIMALS.index)]
    judged = test.assign(taken_for=predictions_of(done, test), lead=scores.max(axis=1) - true_scores)
    mistakes = judged.query("taken_for != label")
    assert len(mistakes) > 12
    worst = mistakes.nlargest(12, "lead")

    (bars,) = layers(done, "worst_mistakes", "bar")
    from_the_top = bars.set_index("y").loc[names_from_the_top(done, "worst_mistakes")]
    np.testing.assert_allclose(from_the_top["x"], worst["lead"])
    assert from_the_top["class"].tolist() == worst["taken_for"].tolist()
    assert [name.partition(":")[0] for name in from_the_top.index] == worst["label"].tolist()


def test_a_held_out_mistake_is_named_by_its_row_in_the_users_file(sweep):
    # Each row's feature is its own number in the file, whose first row is the header. The score is that number.
    numbers = np.arange(2, 42)
    table = pd.DataFrame({"size": numbers, "label": ["no", "yes"] * 20})
    table.to_csv("train.csv", index=False)
    done = sweep(f"{FROM_A_FILE} dataset.test_fraction=0.25 {UNTRAINED} init.weights=[1]")

    (bars,) = layers(done, "worst_mistakes", "bar")
    named_rows = [int(re.search(r"row (\d+)", name)[1]) for name in bars["y"]]
    assert len(named_rows) == 5  # all are taken for yes, and a quarter of the 20 noes are held out
    assert named_rows == bars["x"].tolist()


@pytest.fixture
def thirty_weights(sweep):
    """A classifier in which the feature fN has the weight N if N is even, and -N if it is odd."""
    sizes = np.random.default_rng(0).permutation(np.arange(1, 31)).tolist()
    weights = [-size if size % 2 else size for size in sizes]
    x = np.random.default_rng(1).normal(size=(10, 30))
    table = pd.DataFrame(x, columns=[f"f{size}" for size in sizes]).assign(label=["no", "yes"] * 5)
    table.to_csv("train.csv", index=False)
    return sweep(f"{FROM_A_FILE} {UNTRAINED} init.weights=[{','.join(map(str, weights))}]")


def test_the_largest_weights_are_the_24_furthest_from_zero(thirty_weights):
    (bars,) = layers(thirty_weights, "largest_weights", "bar")
    drawn = dict(zip(bars["y"], bars["x"], strict=True))
    assert drawn == {f"f{size}": -size if size % 2 else size for size in range(7, 31)}


def test_the_largest_weights_run_from_the_most_positive_to_the_most_negative(thirty_weights):
    (bars,) = layers(thirty_weights, "largest_weights", "bar")
    names = names_from_the_top(thirty_weights, "largest_weights")
    weights = bars.set_index("y").loc[names, "x"].tolist()
    assert weights == sorted(weights, reverse=True)


def test_a_positive_weight_speaks_for_the_positive_class(thirty_weights):
    (bars,) = layers(thirty_weights, "largest_weights", "bar")
    assert set(bars.query("x > 0")["class"]) == {"yes"}
    assert set(bars.query("x < 0")["class"]) == {"no"}
