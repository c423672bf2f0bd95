"""Real data: bundled sets, the user's files, and arrays."""

import functools
import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from perceptron_lab.datasets.bundled import BUNDLED, bundled_table
from perceptron_lab.datasets.files import read_files
from perceptron_lab.datasets.options import Options
from perceptron_lab.datasets.record import Outline, Samples, Streams
from perceptron_lab.datasets.splits import Split
from perceptron_lab.datasets.tabular.encoding import Encoder, Scaling
from perceptron_lab.datasets.tabular.examples import Examples, choose_examples
from perceptron_lab.datasets.tabular.in_memory import labelled_table
from perceptron_lab.datasets.tabular.table import Table
from perceptron_lab.errors import InputError
from perceptron_lab.text import counted

FROM_PYTHON = "the data from Python"


@dataclass(frozen=True, eq=False)
class RealData:
    outline: Outline
    labels: np.ndarray  # the user's own value for each of `outline.classes`
    _examples: Examples
    _split: Split | None
    _options: Options

    def draw(self, streams: Streams, fold: int = 0) -> tuple[Samples, Samples | None]:
        """Without a split, each call gives the same arrays, perhaps the user's own: never change them."""
        train, test, _ = self._encoded(streams.seeds, fold)
        return train, test

    def encoder(self, seed: int = 0, fold: int = 0) -> Encoder:
        """Encodes new raw data as the training rows of this seed and fold were."""
        return Encoder(self._examples.schema, self._encoded(np.array([seed]), fold)[2])

    @functools.cached_property
    def largest_values(self) -> tuple[float, float]:
        """The size of the largest feature and of the largest target that training would be given, roughly."""

        def largest(values: np.ndarray) -> float:
            finite = np.isfinite(values) if self._options.missing == "mean" else True
            return float(max(values.max(where=finite, initial=0), -values.min(where=finite, initial=0)))

        sets = [each for each in (self._examples.train, self._examples.test) if each]
        return 1.0 if self._options.standardize else max(largest(each.x) for each in sets), max(
            largest(each.y) for each in sets
        )

    def _encoded(self, seeds: np.ndarray, fold: int) -> tuple[Samples, Samples | None, Scaling]:
        if self._split is None:
            return self._unsplit
        x, y = self._examples.train.x[0], self._examples.train.y[0]
        train, test = (Samples(x.take(rows, axis=0), y[rows]) for rows in self._split.rows(seeds, fold))
        return self._encode(train, test)

    @functools.cached_property
    def _unsplit(self) -> tuple[Samples, Samples | None, Scaling]:
        train, test = self._examples.train, self._examples.test
        if self._options.standardize or self._options.missing == "mean":
            train = replace(train, x=train.x.copy())
            test = test and replace(test, x=test.x.copy())
        return self._encode(train, test)

    def _encode(self, train: Samples, test: Samples | None) -> tuple[Samples, Samples | None, Scaling]:
        scaling = Scaling.learn(
            train.x,
            self._examples.schema.is_indicator(),
            fill=self._options.missing == "mean",
            standardize=self._options.standardize,
        )
        if test:
            scaling.apply(test.x)
        return train, test, scaling


def open_real(
    name: str, options: Mapping[str, Any], *, wants_classes: bool, data: Any = None, test_data: Any = None
) -> RealData:
    """Read and check a dataset. `options` are the keys of its YAML file; `data` is for the name `arrays`."""
    settings = Options.of(options)
    if name == "iris" and (settings.classes, settings.positive) == (None, None) and settings.label is None:
        settings = replace(settings, classes=["setosa", "versicolor"])
    tables, file_hashes = _read(name, settings, data, test_data)
    examples = choose_examples(tables, settings, wants_classes)
    split = _split(examples, settings)
    if name == "arrays":
        file_hashes = {FROM_PYTHON: _digest(examples, lambda values: [values])}

    rows = examples.train.y.shape[1]
    samples, test_samples = rows, examples.test.y.shape[1] if examples.test else 0
    if split:
        tested = split.held_out.sum(axis=1)
        samples, test_samples = rows - int(tested.min()), int(tested.max())
    outline = Outline(
        samples=samples,
        test_samples=test_samples,
        features=len(names := examples.schema.feature_names()),
        classes=examples.classes.names if examples.classes else (),
        per_seed=split is not None,
        folds=settings.folds or 1,
        feature_names=names,
        description=_describe(examples, settings, len(names), test_samples),
        file_hashes=file_hashes,
        reading=examples.reading if name not in BUNDLED else {"task": examples.reading["task"]},
        digest=_digest(examples, _margins),
    )
    labels = examples.classes.labels if examples.classes else np.empty(0)
    return RealData(outline, labels, examples, split, settings)


def _read(name: str, options: Options, data: Any, test_data: Any) -> tuple[list[Table], Mapping[str, str]]:
    """The training table, then the test table if there is one; and the hash of each file."""
    if name == "file":
        if options.path is None:
            raise InputError("dataset=file needs a file. Add dataset.path=FILE.")
        return read_files(options)
    if name in BUNDLED:
        return [bundled_table(name)], {}
    if test_data is None:
        return [labelled_table("data", data)], {}
    if options.folds or options.test_fraction:
        raise InputError("test_data is the test set, so dataset.folds and dataset.test_fraction do not apply.")
    return [labelled_table("data", data), labelled_table("test_data", test_data)], {}


def _digest(examples: Examples, parts: Callable[[np.ndarray], list[np.ndarray]]) -> str:
    digest = hashlib.sha256()
    for samples in filter(None, (examples.train, examples.test)):
        for part in (*parts(samples.x), samples.y):
            digest.update(np.ascontiguousarray(part).data)
    return digest.hexdigest()


def _margins(x: np.ndarray) -> list[np.ndarray]:
    """The sums of the rows' and of the columns' bits: exact, and far quicker to hash than all the numbers."""
    return [x.view(np.uint64).sum(axis=axis) for axis in (1, 2)]


def _split(examples: Examples, options: Options) -> Split | None:
    y = examples.train.y[0]
    strata = y if examples.classes else np.zeros(len(y))
    if options.folds:
        return Split.by_folds(strata, options.folds)
    return Split.by_fraction(strata, options.test_fraction) if options.test_fraction else None


def _describe(examples: Examples, options: Options, features: int, test_samples: int) -> str:
    size = f"{counted(examples.train.y.shape[1], 'row')}, {counted(features, 'feature')}"
    if nominal := len(examples.schema.levels):
        size += f" ({counted(nominal, 'nominal column')} one-hot)"
    task = examples.classes.describe() if examples.classes else "a number to fit (regression)"
    parts = [size + ", standardized" * options.standardize, f"label {examples.label_title}: {task}"]
    if options.folds:
        parts.append(f"{options.folds} folds")
    elif test_samples:
        parts.append(f"{counted(test_samples, 'row')} {'held out' if options.test_fraction else 'more for testing'}")
    return f"{examples.schema.source}: {'; '.join([*parts, *examples.notes])}"
