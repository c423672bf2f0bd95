"""Real data: bundled sets, the user's files, and arrays."""

__lazy_modules__ = ["scipy.sparse"]

import functools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.sparse import vstack

from perceptron_lab.datasets.bundled import BUNDLED, bundled_table
from perceptron_lab.datasets.conventions import CONVENTIONS_KEY, Conventions
from perceptron_lab.datasets.describing import data_info_of, full_digest
from perceptron_lab.datasets.files import read_files
from perceptron_lab.datasets.options import Options
from perceptron_lab.datasets.record import DataInfo, Draw, Samples, SeenFeatures, Streams
from perceptron_lab.datasets.row_choice import RowChoice
from perceptron_lab.datasets.sparse import SparseDraws
from perceptron_lab.datasets.tabular.encoding import Encoder, Scaling, unseen_indicators
from perceptron_lab.datasets.tabular.examples import Examples, choose_examples, within_libsvm_width
from perceptron_lab.datasets.tabular.in_memory import labelled_table
from perceptron_lab.datasets.tabular.table import Table
from perceptron_lab.errors import InputError

FROM_PYTHON = "the data from Python"  # which stands for a path among the files' hashes
USUAL_IRIS_CLASSES = ("setosa", "versicolor")
SHOWN_TEXT_LENGTH = 80


@dataclass(frozen=True, eq=False)
class RealData:
    """A dataset of fixed examples. Each seed chooses its rows, and encodes them as its training rows decide."""

    examples: Examples
    options: Options
    conventions: Conventions
    file_hashes: Mapping[str, str]

    @functools.cached_property
    def data_info(self) -> DataInfo:
        return data_info_of(self.examples, self.options, self._choice, self.file_hashes)

    @property
    def labels(self) -> list[Any]:
        """The user's own value for each of `data_info.classes`."""
        return self.examples.classes.labels.tolist() if self.examples.classes else []

    def rows(self, seeds: np.ndarray, fold: int) -> dict[str, np.ndarray]:
        """The rows [seed, row] of each set that comes from the training table."""
        return self._choice.rows(seeds, fold)

    def draw(self, streams: Streams, fold: int = 0) -> Draw:
        """The seeds' samples. Without a split, each call gives the same arrays, perhaps the user's: never edit them."""
        sets, _ = self._encoded(streams.seeds, fold)
        return sets

    def encoder(self, seed: int = 0, fold: int = 0) -> Encoder:
        """What encodes new raw data as the training rows of this seed and fold were."""
        _, scaling = self._encoded(np.array([seed]), fold)
        return Encoder(self.examples.schema, scaling)

    def places(self, seeds: np.ndarray, part: str, samples: np.ndarray) -> list[str]:
        """Where some samples of a seed's first fold stand in the user's table, with how any text of theirs begins."""
        chosen_rows = self.rows(seeds, 0)
        if part in chosen_rows:
            table, features = self.examples.origins["train"]
            rows = chosen_rows[part][0, samples]
        else:
            table, features = self.examples.origins[part]
            rows = samples
        schema = self.examples.schema
        text_columns = [features[schema.features.index(index)] for index in schema.vocabulary]
        return [_describe_row(table, row, text_columns) for row in rows]

    def with_nothing_to_choose(self) -> Self:
        """The same data for a refit, in which all rows but the test rows are training rows."""
        train, test, validation = self.examples.sets
        if validation:
            validation = replace(validation, weight=self.examples.validation_weights())
            train = _concatenate(train, validation)
            if self.options.train_size and train.weight is not None:  # rows of weight 0 must not use up that size
                train = _without_weightless_rows(train)
            train = train.with_idle_rows_replaced()
        options = replace(self.options, folds=None, validation_fraction=None, validation_path=None)
        if test:
            options = replace(options, test_fraction=None)
        examples = replace(self.examples, sets=Draw(train, test))
        return replace(self, examples=examples, options=options)

    @functools.cached_property
    def _choice(self) -> RowChoice:
        return RowChoice.of(self.examples, self.options)

    @functools.cached_property
    def _is_indicator(self) -> np.ndarray:
        return self.examples.schema.is_indicator()

    def _encoded(self, seeds: np.ndarray, fold: int) -> tuple[Draw, Scaling]:
        """The seeds' samples, and the scaling that they were given."""
        if not self._choice.depends_on_seed:
            return self._encoded_for_all_seeds
        sets = self._choose_rows(seeds, fold)
        train = sets["train"]
        unseen = unseen_indicators(train.x, self._is_indicator)
        if self.conventions.features_from_training_rows:
            seen = SeenFeatures(self._used_features(train.x, unseen), self._is_indicator)
            sets["train"] = replace(train, seen=seen)
        return self._encode(sets, unseen)

    @functools.cached_property
    def _encoded_for_all_seeds(self) -> tuple[Draw, Scaling]:
        sets = self.examples.sets.named()
        if self.options.standardize or self.options.missing == "mean":  # which work in place
            sets = {name: replace(samples, x=samples.x.copy()) for name, samples in sets.items()}
        return self._encode(sets, unseen_indicators(sets["train"].x, self._is_indicator))

    def _choose_rows(self, seeds: np.ndarray, fold: int) -> dict[str, Samples]:
        """A draw of each set for each seed. A held-out set that all seeds share is copied for each."""
        whole_sets = self.examples.sets.named()
        sets = {name: whole_sets["train"].take(rows) for name, rows in self.rows(seeds, fold).items()}
        for name, samples in whole_sets.items():
            if name not in sets:
                all_rows = np.arange(samples.y.shape[1])
                sets[name] = samples.take(np.tile(all_rows, (len(seeds), 1)))
        return sets

    def _used_features(self, x: Any, unseen: np.ndarray | None) -> np.ndarray:
        """Whether each draw's training rows x, not yet encoded, have each feature [draw, feature]."""
        if self.examples.origins["train"].table.is_libsvm:
            schema = self.examples.schema
            return within_libsvm_width(_has_non_zeros(x), schema.name(schema.features[0]))
        if unseen is None:
            draws, _, features = x.shape
            return np.ones((draws, features), bool)
        return ~unseen[:, 0]

    def _encode(self, sets: Mapping[str, Samples], unseen: np.ndarray | None) -> tuple[Draw, Scaling]:
        """Encode the sets in place as their training rows decide, which lack the `unseen` indicators."""
        train = sets["train"]
        has_weightless_rows = train.weight is not None and not train.weight.all()  # as a refit's may
        if has_weightless_rows and self.conventions.drops_weightless_rows:
            x = _without_weightless_rows(train).x
            scaling = self._learn_scaling(x, unseen_indicators(x, self._is_indicator))
            scaling.apply(train.x)
        else:
            scaling = self._learn_scaling(train.x, unseen)
        held_out = {}
        for name, samples in sets.items():
            if name != "train":
                held_out[name] = Samples(scaling.apply(samples.x), samples.y)
        return Draw(train, **held_out), scaling

    def _learn_scaling(self, x: Any, unseen: np.ndarray | None) -> Scaling:
        return Scaling.learn(
            x,
            unseen,
            fill=self.options.missing == "mean",
            standardize=self.options.standardize,
            zero_constants=self.conventions.zeroes_constant_columns,
        )


def open_real(
    name: str, dataset_keys: Mapping[str, Any], *, wants_classes: bool, data: Any = None, test_data: Any = None
) -> RealData:
    """Read and check a dataset. `dataset_keys` are those of its option; `data` is for the name `arrays`."""
    conventions = Conventions.of(dataset_keys)
    options = Options.of({key: value for key, value in dataset_keys.items() if key != CONVENTIONS_KEY})
    if name == "iris" and options.classes is None and options.positive is None and options.label is None:
        options = replace(options, classes=list(USUAL_IRIS_CLASSES))

    file_hashes: Mapping[str, str] = {}
    if name == "file":
        if options.path is None:
            raise InputError("dataset=file needs a file. Add dataset.path=FILE.")
        tables, file_hashes = read_files(options, conventions)
    elif name in BUNDLED:
        tables = {"train": bundled_table(name)}
    else:
        tables = _tables_from_python(data, test_data, options)

    examples = choose_examples(tables, options, conventions, wants_classes)
    if name == "arrays":
        file_hashes = {FROM_PYTHON: full_digest(examples.sets)}
    dataset = RealData(examples, options, conventions, file_hashes)
    dataset.rows(np.zeros(1, int), 0)  # which refuses a split that cannot be made
    return dataset


def _tables_from_python(data: Any, test_data: Any, options: Options) -> dict[str, Table]:
    if test_data is None:
        return {"train": labelled_table("data", data)}
    if options.test_fraction:
        raise InputError("test_data is the test set, so dataset.test_fraction does not apply.")
    return {"train": labelled_table("data", data), "test": labelled_table("test_data", test_data)}


def _describe_row(table: Table, row: int, text_columns: list[int]) -> str:
    """A row's number, and the start of its text if it has any."""
    parts = [table.row_name(row)]
    for column in map(table.column, text_columns):
        if not column.absent()[row]:
            parts.append(str(column.cell(row))[:SHOWN_TEXT_LENGTH])
    return ", ".join(parts)


def _has_non_zeros(x: Any) -> np.ndarray:
    """Whether some row has a number other than 0 there, as [draw, feature]. A missing value is no number."""
    if isinstance(x, SparseDraws):
        return x.has_values()
    return ((x > 0) | (x < 0)).any(axis=1)


def _without_weightless_rows(samples: Samples) -> Samples:
    """One draw of samples, without those of weight 0."""
    return samples.take(np.flatnonzero(samples.weight)[None])


def _concatenate(first: Samples, second: Samples) -> Samples:
    """One draw of the rows of both."""
    if first.is_sparse:
        x: Any = SparseDraws.of(vstack([first.x.matrix, second.x.matrix]))
    else:
        x = np.hstack([first.x, second.x])
    weight = None if first.weight is None else np.hstack([first.weight, second.weight])
    return Samples(x, np.hstack([first.y, second.y]), weight)
