"""Generated data and the textbooks' tables are what docs/data.md says they are."""

import itertools

import numpy as np
import pytest
from scipy import stats

from perceptron_lab import configuration
from perceptron_lab.backends import open_backend
from perceptron_lab.datasets import open_dataset
from perceptron_lab.datasets.record import Streams


def draw(name, **options):
    """The sets of seed 0."""
    dataset = open_dataset(configuration.defaults("dataset", name) | options, wants_classes=False)
    return dataset.draw(Streams(open_backend("cpu", 1), np.array([0])))


def training_set(name, **options):
    train = draw(name, **options).train
    return train.x[0], train.y[0]


@pytest.mark.parametrize(
    "name", ["teacher", "line", "mitchell", "random_labels", "double_moon", "regression", "blobs", "boolean"]
)
def test_training_validation_and_test_sets_share_no_sample(name):
    sets = draw(name, samples=30, validation_samples=20, test_samples=10)
    points = np.concatenate([sets.train.x[0], sets.validation.x[0], sets.test.x[0]])
    assert len(np.unique(points, axis=0)) == 60


def test_a_teachers_points_are_moved_the_whole_margin_away_from_its_plane():
    unmoved = draw("teacher", margin=0.0).train
    moved = draw("teacher", margin=0.5).train
    normal = unmoved.teacher[0] / np.linalg.norm(unmoved.teacher[0])
    np.testing.assert_allclose(moved.x[0] - unmoved.x[0], 0.5 * np.outer(unmoved.y[0], normal), atol=1e-12)


def test_mitchells_points_fill_his_square_and_follow_his_line():
    x, y = training_set("mitchell", samples=2000)
    assert stats.kstest(x.ravel(), stats.uniform(-4, 8).cdf).pvalue > 0.001
    np.testing.assert_array_equal(y > 0, -2 + x[:, 0] + 2 * x[:, 1] > 0)


@pytest.mark.parametrize(("label", "centre"), [(1, (0, 0)), (-1, (10, -2))])
def test_each_moon_has_radius_10_and_width_6(label, centre):
    x, y = training_set("double_moon", samples=4000, margin=2.0)
    radii = np.linalg.norm(x[y == label] - centre, axis=1)
    assert [radii.min(), radii.max()] == pytest.approx([7, 13], abs=0.05)


def test_a_blobs_spread_is_its_standard_deviation():
    x, y = training_set("blobs", samples=6000, centers=3, spread=0.5)
    for label in range(3):
        cloud = x[y == label]
        assert len(cloud) == pytest.approx(2000, rel=0.1)
        np.testing.assert_allclose(cloud.std(axis=0), 0.5, rtol=0.1)


@pytest.mark.parametrize(("bits", "least_ones"), [(3, 2), (4, 3)])
def test_a_majority_is_more_than_half_so_a_tie_is_negative(bits, least_ones):
    x, y = training_set("majority", bits=bits)
    assert x.tolist() == [list(row) for row in itertools.product((0, 1), repeat=bits)]
    np.testing.assert_array_equal(y > 0, x.sum(axis=1) >= least_ones)


@pytest.mark.parametrize(
    ("gate", "targets"),
    [("and", [-1, -1, -1, 1]), ("or", [-1, 1, 1, 1]), ("nand", [1, 1, 1, -1]), ("xor", [-1, 1, 1, -1])],
)
def test_the_gates_have_their_truth_tables(gate, targets):
    x, y = training_set(gate)
    assert x.tolist() == [[0, 0], [0, 1], [1, 0], [1, 1]]
    assert y.tolist() == targets
