"""The datasets that come with scikit-learn, read from its files because importing it takes over a second."""

import functools
import importlib.util
from pathlib import Path
from typing import NamedTuple

import numpy as np

from perceptron_lab.datasets.tabular.column import Column
from perceptron_lab.datasets.tabular.table import Table


class BundledFile(NamedTuple):
    """One of scikit-learn's files, which does not name its features."""

    name: str
    feature_names: list[str]


WINE_FEATURES = [
    *("alcohol", "malic_acid", "ash", "alcalinity_of_ash", "magnesium", "total_phenols", "flavanoids"),
    *("nonflavanoid_phenols", "proanthocyanins", "color_intensity", "hue", "od280_od315", "proline"),
]
NUCLEUS_MEASURES = [
    *("radius", "texture", "perimeter", "area", "smoothness"),
    *("compactness", "concavity", "concave_points", "symmetry", "fractal_dimension"),
]
BREAST_CANCER_FEATURES = [
    *(f"mean_{measure}" for measure in NUCLEUS_MEASURES),
    *(f"{measure}_error" for measure in NUCLEUS_MEASURES),
    *(f"worst_{measure}" for measure in NUCLEUS_MEASURES),
]
BUNDLED = {
    "iris": BundledFile("iris.csv", ["sepal_length", "sepal_width", "petal_length", "petal_width"]),
    "wine": BundledFile("wine_data.csv", WINE_FEATURES),
    "breast_cancer": BundledFile("breast_cancer.csv", BREAST_CANCER_FEATURES),
    "digits": BundledFile("digits.csv.gz", [f"pixel_{row}_{column}" for row in range(8) for column in range(8)]),
}


@functools.cache
def bundled_table(name: str) -> Table:
    """The table of a bundled dataset, with its label."""
    file = BUNDLED[name]
    path = _data_folder() / file.name
    if name == "digits":
        rows = np.loadtxt(path, delimiter=",")
        label = Column(rows[:, -1], nominal=True)
        label_name = "digit"
    else:
        heading, *lines = path.read_text().splitlines()
        _rows, _features, *class_names = heading.split(",")
        rows = np.loadtxt(lines, delimiter=",")
        label = Column.of_words(class_names, rows[:, -1].astype(int))
        label_name = "class"
    features = Table(name, rows[:, :-1].copy(), names=file.feature_names)
    return features.with_label(label, label_name)


def _data_folder() -> Path:
    spec = importlib.util.find_spec("sklearn")
    assert spec is not None
    assert spec.origin is not None
    return Path(spec.origin).parent / "datasets" / "data"
