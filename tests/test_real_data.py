"""Bundled sets, arrays, labels, splits and encoding."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import sklearn.datasets
import torch
from sklearn.preprocessing import StandardScaler

from perceptron_lab import configuration
from perceptron_lab.datasets.kinds import KERNEL_KEYS
from perceptron_lab.datasets.options import FileLayout, Options
from perceptron_lab.datasets.real import open_real
from perceptron_lab.datasets.record import Streams
from perceptron_lab.errors import InputError

pytestmark = pytest.mark.filterwarnings("error")


def reading_defaults(name):
    defaults = configuration.defaults("dataset", name)
    return {key: value for key, value in defaults.items() if key not in KERNEL_KEYS}


def bundled(name, **options):
    return open_real(name, options, wants_classes=True)


def arrays(data, test_data=None, wants_classes=True, **options):
    return open_real("arrays", options, wants_classes=wants_classes, data=data, test_data=test_data)


def draw(data, seeds=(0,), fold=0):
    return data.draw(Streams(None, np.array(seeds)), fold)[:2]


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "digits"])
def test_bundled_sets_are_scikit_learns(name):
    options = reading_defaults(name)
    data = bundled(options.pop("name"), **options | {"classes": "all"})
    expected = getattr(sklearn.datasets, f"load_{name}")()
    train, test = draw(data)
    assert test is None
    np.testing.assert_array_equal(train.x[0], expected.data)
    index = train.y[0] > 0 if name == "breast_cancer" else train.y[0]
    np.testing.assert_array_equal(np.array(data.labels)[index.astype(int)], expected.target_names[expected.target])


def test_the_file_config_lists_every_option():
    assert set(reading_defaults("file")) == {
        "name",
        *FileLayout.__annotations__,
        *Options.__annotations__,
    } - {"layouts", "is_settled", "sparse", "tokens"}


def test_iris_needs_no_heavy_import():
    script = (
        "import sys; from perceptron_lab.datasets.real import open_real; before = set(sys.modules);"
        "open_real('iris', {}, wants_classes=True);"
        "assert not {'sklearn', 'scipy', 'torch', 'pandas', 'pyarrow'} & set(sys.modules) - before;"
        "assert 'sklearn' not in before"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_choosing_classes_and_columns():
    data = bundled("iris", columns=[0, "petal_length"])
    train, _ = draw(data)
    assert data.data_info.classes == ("setosa", "versicolor")
    assert train.x[0, [0, 99]].tolist() == [[5.1, 1.4], [5.7, 4.1]]
    assert train.y[0].tolist() == [-1] * 50 + [1] * 50

    data = bundled("iris", positive="Versicolor")
    assert data.data_info.classes == ("not versicolor", "versicolor")
    assert draw(data)[0].y[0].tolist() == [-1] * 50 + [1] * 50 + [-1] * 50

    data = bundled("digits", classes=["8", 3], positive="3")
    assert data.labels == [8, 3]
    assert np.bincount(draw(data)[0].y[0] > 0).tolist() == [174, 183]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": 1}, "whole number from 2"),
        ({"folds": 101}, "more than the 100 rows"),
        ({"folds": 5, "test_fraction": 0.2, "validation_fraction": 0.2}, "Leave out dataset.folds"),
        ({"test_fraction": 20}, "from 0 to 1"),
        ({"test_fraction": float("nan")}, "from 0 to 1"),
        ({"test_fraction": 0.001}, "leaves no test rows"),
        ({"standardize": "maybe"}, "true or false"),
        ({"task": "regresion"}, "Did you mean regression"),
        ({"positive": "virginca"}, "Did you mean virginica"),
        ({"classes": "setosa"}, "at least two classes"),
        ({"classes": ["setosa", "versicolor"], "positive": "virginica"}, "no class 'virginica'"),
        ({"columns": "petal_lenght"}, "Did you mean petal_length"),
        ({"columns": [0, 4]}, "is the label"),
        ({"columns": []}, "No column"),
        ({"drop": 9}, "only 0 to 4"),
        ({"label": 1.5}, "a name or a 0-based index"),
        ({"label": 0}, "continuous values, not classes"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(InputError, match=message):
        bundled("iris", **options)


def test_classes_or_regression():
    x = np.arange(6.0)
    assert arrays((x, [10, 9, 100, 9, 10, 100])).data_info.classes == ("9", "10", "100")
    assert arrays((x, [0.5, 0.25] * 3)).labels == [0.25, 0.5]
    assert arrays((x, x > 2)).labels == [False, True]
    assert arrays((x, 2 * x), task="classes").data_info.task.heads == 6
    data = arrays((x, 2 * x), wants_classes=False)
    assert (data.data_info.classes, data.labels) == ((), [])
    assert "regression" in data.data_info.description
    assert draw(data)[0].y.tolist() == [[0, 2, 4, 6, 8, 10]]
    assert draw(arrays((x, x % 2), wants_classes=False, task="regression"))[0].y.tolist() == [[0, 1] * 3]
    with pytest.raises(InputError, match=r"continuous values, not classes.*rule=delta"):
        arrays((x, x / 7))


def test_an_array_is_neither_copied_nor_changed():
    x = np.random.default_rng(0).normal(size=(8, 3))
    original = x.copy()
    y = np.arange(8) % 2
    assert np.shares_memory(draw(arrays((x, y)))[0].x, x)
    data = arrays((x, y), (x[1:], y[1:]), standardize=True)
    np.testing.assert_array_equal(data.encoder(0, 0).transform(x[1:]), draw(data)[1].x[0])
    np.testing.assert_array_equal(x, original)


@pytest.mark.parametrize(
    "convert",
    [
        list,
        np.asfortranarray,
        pd.DataFrame,
        lambda rows: pd.DataFrame(rows, dtype="Int64"),
        lambda rows: torch.tensor(rows, dtype=torch.bfloat16, requires_grad=True),
    ],
)
def test_kinds_of_array(convert):
    train, _ = draw(arrays((convert([[1, 2], [3, 4]]), pd.Series(["b", "a"]))))
    assert (train.x.tolist(), train.y.tolist()) == ([[[1, 2], [3, 4]]], [[1, -1]])
    assert train.x.dtype == np.float64
    assert train.x.flags.c_contiguous


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (np.ones((3, 2)), "a DataFrame or a pair"),
        (([[1], [2]], [0, 1, 0]), "has 2 rows, but y has 3"),
        (([[1], [2, 3]], [0, 1]), "all of one length"),
        (([[1, 2], [3, np.nan]], [0, 1]), "row index 1, column 1: the value is missing"),
        (([[1, 2], [3, None]], [0, 1]), "row index 1, column 1: the value is missing"),
        (([[1j], [2]], [0, 1]), "complex"),
    ],
)
def test_bad_arrays(data, message):
    with pytest.raises(InputError, match=message):
        arrays(data)


def numbered_rows(**options):
    """Row i has the feature i. The classes have 30, 12 and 5 rows."""
    y = np.random.default_rng(0).permutation(np.repeat([0, 1, 2], [30, 12, 5]))
    return arrays((np.arange(47), y), **options)


def test_a_test_fraction_is_stratified_ordered_and_uniform():
    data = numbered_rows(test_fraction=0.2)
    train, test = draw(data, range(4000))
    assert (data.data_info.samples, data.data_info.test_samples, data.data_info.per_seed) == (38, 9, True)
    assert (np.sort(test.y) == [0] * 6 + [1] * 2 + [2]).all()
    assert (np.diff(train.x[..., 0]) > 0).all()
    assert (np.sort(np.hstack([train.x, test.x])[..., 0]) == np.arange(47)).all()
    times_tested = np.unique(test.x[test.y == 0], return_counts=True)[1]
    np.testing.assert_allclose(times_tested, np.full(30, 800), atol=100)


def test_folds_test_each_row_once():
    data = numbered_rows(folds=5)
    tests = [draw(data, [3, 4], fold)[1] for fold in range(5)]
    assert (data.data_info.samples, data.data_info.test_samples, data.data_info.folds) == (38, 10, 5)
    assert (np.sort(np.hstack([test.x for test in tests])[..., 0]) == np.arange(47)).all()
    assert all((np.sum(test.y == 0, axis=1) == 6).all() for test in tests)


@pytest.mark.parametrize("columns", [0, [0, 1, 5]])
def test_a_seeds_draw_does_not_depend_on_the_others(columns):
    data = bundled("breast_cancer", folds=3, standardize=True, missing="mean", columns=columns)
    for alone, together in zip(draw(data, [77], 1), draw(data, range(200), 1), strict=True):
        np.testing.assert_array_equal(alone.x[0], together.x[77])
        np.testing.assert_array_equal(alone.y[0], together.y[77])


def test_standardizing_is_fitted_on_training_rows_and_survives_a_constant():
    x = np.column_stack([np.random.default_rng(0).normal(5, 3, size=30), np.full(30, 0.1)])
    pair = (x, np.arange(30) % 2)
    raw_train, raw_test = draw(arrays(pair, test_fraction=0.3), [5])
    data = arrays(pair, test_fraction=0.3, standardize=True)
    train, test = draw(data, [5])
    scaler = StandardScaler().fit(raw_train.x[0])
    np.testing.assert_allclose(train.x[0], scaler.transform(raw_train.x[0]), atol=1e-14)
    np.testing.assert_allclose(test.x[0], scaler.transform(raw_test.x[0]), atol=1e-14)
    assert not train.x[..., 1].any()
    np.testing.assert_array_equal(data.encoder(5, 0).transform(raw_test.x[0]), test.x[0])


@pytest.mark.parametrize("standardize", [False, True])
def test_a_level_that_training_never_saw_has_no_effect(standardize):
    frame = pd.DataFrame({"colour": ["red"] * 5 + ["teal"], "kind": list("ababab")})
    train, test = draw(arrays(frame, label="kind", folds=3, standardize=standardize), range(30))
    unseen = ~train.x[..., 1].any(axis=1)
    assert 0 < unseen.sum() < 30
    assert not test.x[unseen, :, 1].any()


def test_the_encoder_takes_new_raw_data():
    frame = pd.DataFrame(
        {"kind": list("abab"), "id": [5, 6, 7, 8], "size": [1, None, 2, 6], "colour": ["red", "blue"] * 2}
    )
    encoder = arrays(frame, label="kind", missing="mean").encoder(0, 0)
    new = pd.DataFrame({"colour": ["Red", "green", None], "size": [None, 9, 1]})
    assert encoder.transform(new).tolist() == [[3, 0, 1], [9, 0, 0], [1, 0.5, 0.5]]
    for row in (["a", 1, 4, "blue"], [1, 4, "blue"], [4, "blue"]):
        assert encoder.transform([row]).tolist() == encoder.transform(row).tolist() == [[4, 1, 0]]
    with pytest.raises(InputError, match="column 'colour' is missing"):
        encoder.transform(new[["size"]])
    with pytest.raises(InputError, match="has 5 columns, where 2 or 3 or 4 would match"):
        encoder.transform(np.ones((1, 5)))
