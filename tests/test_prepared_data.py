"""Real data on its way to training: the names of its features, its splits, its balance and its kernels."""

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.metrics.pairwise import polynomial_kernel, rbf_kernel

from perceptron_lab import configuration
from perceptron_lab.backends import open_backend
from perceptron_lab.datasets import open_dataset
from perceptron_lab.datasets.record import Streams


def two_classes(usual, rare):
    y = np.repeat([0, 1], [usual, rare])
    x = np.random.default_rng(0).normal(size=(len(y), 3)) + y[:, None]
    return x, y


def expanded(data, kernel, **options):
    """The training rows' features under a kernel."""
    config = {"name": "arrays", "expand": kernel, "degree": 2} | options
    dataset = open_dataset(config, wants_classes=True, data=data)
    return dataset.draw(Streams(open_backend("cpu", 1), np.array([0]))).train.x[0]


@pytest.mark.parametrize(("name", "load"), [("breast_cancer", load_breast_cancer), ("digits", load_digits)])
def test_bundled_features_have_scikit_learns_names(name, load):
    dataset = open_dataset(configuration.defaults("dataset", name), wants_classes=True)
    expected = [each.replace(" ", "_") for each in load().feature_names]
    assert list(dataset.data_info.feature_names) == expected


def test_validation_rows_are_a_fraction_of_those_that_the_folds_leave(sweep):
    done = sweep("dataset.folds=5 dataset.validation_fraction=0.25 max_epochs=1", data=two_classes(50, 50))
    data_info = done.outcome.groups[0].data_info
    assert (data_info.test_samples, data_info.validation_samples, data_info.samples) == (20, 20, 60)


@pytest.mark.parametrize(("usual", "criterion"), [(39, "held-out error"), (40, "held-out balanced error")])
def test_classes_are_lopsided_from_four_to_one(sweep, usual, criterion):
    done = sweep("dataset.folds=2 max_epochs=1", data=two_classes(usual, 10))
    assert done.best().criterion == criterion


def test_gamma_is_one_over_the_features_unless_it_is_given():
    x, y = two_classes(10, 10)
    radial = expanded((x, y), "rbf")
    quadratic = expanded((x, y), "polynomial")
    np.testing.assert_allclose(radial @ radial.T, rbf_kernel(x, gamma=1 / 3), atol=1e-8)
    np.testing.assert_allclose(quadratic @ quadratic.T, polynomial_kernel(x, degree=2, gamma=1 / 3), atol=1e-8)


def test_too_few_landmarks_are_spread_over_the_whole_table(monkeypatch):
    monkeypatch.setattr("perceptron_lab.datasets.expansion.MOST_LANDMARKS", 10)
    x, y = two_classes(20, 20)  # sorted by class, so the first ten rows would miss one
    features = expanded((x, y), "rbf", gamma=0.5)

    # Nystroem's map gives the exact kernel between any row and a landmark.
    np.testing.assert_allclose(features @ features[::4].T, rbf_kernel(x, x[::4], gamma=0.5), atol=1e-8)
