"""Each reading convention changes what some file gives, and so is needed for older folders."""

from pathlib import Path

import numpy as np
import pytest

from perceptron_lab.datasets.conventions import Conventions
from perceptron_lab.datasets.expansion import Expanded
from perceptron_lab.datasets.real import open_real
from perceptron_lab.datasets.record import Streams
from perceptron_lab.datasets.sparse import is_sparse_matrix
from perceptron_lab.errors import InputError


def written(name, text):
    Path(name).write_text(text)
    return name


def read(convention, holds, **keys):
    return open_real("file", keys | {"conventions": {convention: holds}}, wants_classes=True)


def draw(data):
    return data.draw(Streams(None, np.zeros(1, int)))


@pytest.mark.parametrize(("holds", "features"), [(True, 2), (False, 5)])
def test_features_from_training_rows(holds, features):
    path = written("train.svm", "1 1:1\n-1 2:1\n")
    test_path = written("test.svm", "1 5:1\n")
    assert read("features_from_training_rows", holds, path=path, test_path=test_path).data_info.features == features


@pytest.mark.parametrize(("holds", "samples"), [(True, 2), (False, 3)])
def test_drops_weightless_rows(holds, samples):
    path = written("train.csv", "x,w,label\n1,1,a\n2,0,b\n3,1,b\n")
    assert read("drops_weightless_rows", holds, path=path, weight="w").data_info.samples == samples


@pytest.mark.parametrize(("holds", "value"), [(True, 0), (False, 4)])
def test_zeroes_constant_columns(holds, value):
    path = written("train.csv", "x,label\n3,a\n3,b\n")
    test_path = written("test.csv", "x,label\n7,a\n")
    data = read("zeroes_constant_columns", holds, path=path, test_path=test_path, standardize=True)
    assert draw(data).test.x.item() == value


@pytest.mark.parametrize("holds", [True, False])
def test_keeps_kernel_rows_sparse(holds):
    data = read("keeps_kernel_rows_sparse", holds, path=written("train.svm", "1 1:1\n-1 2000:1\n"))
    expanded = Expanded(data, "rbf", 2, None, Conventions(keeps_kernel_rows_sparse=holds))
    (expansion,) = expanded.expansions_of(draw(data).train)
    assert is_sparse_matrix(expansion.landmarks) == holds


@pytest.mark.parametrize(("holds", "features"), [(True, 2), (False, 3)])
def test_labels_file_replaces_label(holds, features):
    np.savez("train.npz", X=np.eye(2), y=[5, 6])
    data = read("labels_file_replaces_label", holds, path="train.npz", labels_path=written("labels.txt", "a\nb\n"))
    assert data.data_info.features == features


@pytest.mark.parametrize(("holds", "samples"), [(True, 1), (False, 3)])
def test_knows_short_validation_names(holds, samples):
    np.savez("train.npz", X=np.eye(2), y=[0, 1])
    np.savez("more.npz", X=np.ones((3, 2)), y=[0, 1, 1], X_val=np.ones((1, 2)), y_val=[1])
    data = read("knows_short_validation_names", holds, path="train.npz", validation_path="more.npz")
    assert data.data_info.validation_samples == samples


def test_refuses_doubtful_files():
    path = written("train.csv", "x,label\n1,a\n2,b\n")
    assert read("refuses_doubtful_files", False, path=path, test_path=path).data_info.test_samples == 2
    with pytest.raises(InputError, match="same as the training rows"):
        read("refuses_doubtful_files", True, path=path, test_path=path)
