"""The datasets that come with scikit-learn, read from its files because importing it takes over a second."""

import functools
import importlib.util
from pathlib import Path

import numpy as np

from perceptron_lab.datasets.tabular.table import Column, Table

_NUCLEUS = [
    *("radius", "texture", "perimeter", "area", "smoothness"),
    *("compactness", "concavity", "concave points", "symmetry", "fractal dimension"),
]

# The file and the feature names of each.
BUNDLED = {
    "iris": ("iris.csv", ["sepal_length", "sepal_width", "petal_length", "petal_width"]),
    "wine": (
        "wine_data.csv",
        [
            *("alcohol", "malic_acid", "ash", "alcalinity_of_ash", "magnesium", "total_phenols", "flavanoids"),
            *("nonflavanoid_phenols", "proanthocyanins", "color_intensity", "hue", "od280_od315", "proline"),
        ],
    ),
    "breast_cancer": (
        "breast_cancer.csv",
        [form.format(of).replace(" ", "_") for form in ("mean {}", "{} error", "worst {}") for of in _NUCLEUS],
    ),
    "digits": ("digits.csv.gz", [f"pixel_{row}_{column}" for row in range(8) for column in range(8)]),
}


@functools.cache
def bundled_table(name: str) -> Table:
    file_name, feature_names = BUNDLED[name]
    spec = importlib.util.find_spec("sklearn")
    assert spec is not None
    assert spec.origin is not None
    path = Path(spec.origin).parent / "datasets" / "data" / file_name
    if name == "digits":
        rows = np.loadtxt(path, delimiter=",")
        label = Column(rows[:, -1], nominal=True), "digit"
    else:
        heading, *lines = path.read_text().splitlines()  # rows, features, then the classes' names
        rows = np.loadtxt(lines, delimiter=",")
        label = Column.of_words(heading.split(",")[2:], rows[:, -1].astype(int)), "class"
    return Table(name, rows[:, :-1].copy(), names=feature_names).with_label(*label)
