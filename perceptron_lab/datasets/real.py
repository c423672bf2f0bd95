"""Real data: bundled sets, the user's files, and arrays."""

__lazy_modules__ = ["scipy.sparse"]

import functools
import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.sparse import vstack

from perceptron_lab.datasets.bundled import BUNDLED, bundled_table
from perceptron_lab.datasets.conventions import CONVENTIONS_KEY, Conventions
from perceptron_lab.datasets.files import read_files
from perceptron_lab.datasets.options import Options
from perceptron_lab.datasets.record import Draw, Outline, Samples, Seen, Streams
from perceptron_lab.datasets.sparse import SparseDraws
from perceptron_lab.datasets.splits import Split, carve
from perceptron_lab.datasets.tabular.encoding import Encoder, Scaling
from perceptron_lab.datasets.tabular.examples import Examples, choose_examples, within_libsvm_width
from perceptron_lab.datasets.tabular.in_memory import labelled_table
from perceptron_lab.datasets.tabular.table import Table
from perceptron_lab.errors import InputError
from perceptron_lab.seeding import Purpose, stream_keys
from perceptron_lab.text import counted

FROM_PYTHON = "the data from Python"
LOPSIDED = 4  # times as many rows in the largest class as in the smallest


@dataclass(frozen=True, eq=False)
class RealData:
    examples: Examples
    options: Options
    conventions: Conventions
    file_hashes: Mapping[str, str]

    @functools.cached_property
    def outline(self) -> Outline:
        examples, sets = self.examples, self.examples.sets.named()
        sizes = {name: each.y.shape[1] for name, each in sets.items()}
        ends = [self.rows(np.zeros(1, int), fold) for fold in (0, (self.options.folds or 1) - 1)]  # the extremes
        sizes |= {name: max(rows[name].shape[1] for rows in ends) for name in ends[0]}
        names, train = examples.schema.feature_names(), sets["train"]
        class_sizes = np.unique(self._strata, return_counts=True)[1]
        reading = examples.reading if self.file_hashes else {"task": examples.reading["task"]}
        return Outline(
            samples=sizes["train"],
            test_samples=sizes.get("test", 0),
            validation_samples=sizes.get("validation", 0),
            spare_samples=len(self._strata) - sum(each.shape[1] for each in ends[0].values()),
            features=len(names),
            classes=examples.classes.names if examples.classes else (),
            per_seed=self._is_split,
            folds=self.options.folds or 1,
            feature_names=names,
            description=self._describe(len(names), sizes),
            file_hashes=self.file_hashes,
            reading={**reading, "sparse": train.is_sparse},
            digest=_digest(examples, _margins),
            is_lopsided=bool(class_sizes.max() >= LOPSIDED * class_sizes.min()),
            balance=float(len(class_sizes) ** 2 / (class_sizes.sum() / class_sizes).sum()),
            is_sparse=train.is_sparse,
            non_zeros=-(-len(train.x.values) // train.y.shape[1]) if train.is_sparse else 0,
            largest_values=(
                1.0 if self.options.standardize else max(self._largest(each.x) for each in sets.values()),
                max(self._largest(each.y) for each in sets.values()),
            ),
        )

    @property
    def labels(self) -> list[Any]:
        """The user's own value for each of `outline.classes`."""
        return self.examples.classes.labels.tolist() if self.examples.classes else []

    def draw(self, streams: Streams, fold: int = 0) -> Draw:
        """Without a split, each call gives the same arrays, perhaps the user's own: never change them."""
        return self._encoded(streams.seeds, fold)[0]

    def encoder(self, seed: int = 0, fold: int = 0) -> Encoder:
        """Encodes new raw data as the training rows of this seed and fold were."""
        return Encoder(self.examples.schema, self._encoded(np.array([seed]), fold)[1])

    def places(self, seeds: np.ndarray, part: str, samples: np.ndarray) -> list[str]:
        """Where some samples of a seed's first fold stand in the user's table, with how any text of theirs begins."""
        schema, rows = self.examples.schema, self.rows(seeds, 0).get(part)
        table, columns = self.examples.origins[part if rows is None else "train"]
        texts = [table.column(columns[schema.features.index(index)]) for index in schema.vocabulary]
        return [
            ", ".join([table.row_name(row), *(str(each.cell(row))[:80] for each in texts if not each.absent()[row])])
            for row in (samples if rows is None else rows[0, samples])
        ]

    def with_nothing_to_choose(self) -> "RealData":
        """All rows but the test rows are training rows."""
        train, test, validation = self.examples.sets
        if validation:
            train = _joined(train, replace(validation, weight=self.examples.validation_weights()))
            if self.options.train_size and train.weight is not None:  # rows of weight 0 must not use up that size
                train = train.take(np.flatnonzero(train.weight)[None])
            train = train.with_idle_rows_replaced()
        sets = Draw(train, test)
        options = replace(self.options, folds=None, validation_fraction=None, validation_path=None)
        options = replace(options, test_fraction=None) if test else options
        return replace(self, examples=replace(self.examples, sets=sets), options=options)

    def rows(self, seeds: np.ndarray, fold: int) -> dict[str, np.ndarray]:
        """[seed, row], of each set that comes from the training table."""
        options, (_, test, validation) = self.options, self.examples.sets
        rows = {"train": np.tile(np.arange(len(self._strata)), (len(seeds), 1))}
        if test and options.folds and (validation or options.validation_fraction):
            raise InputError(
                "Beside a test set, the folds are the validation rows. Leave out dataset.folds, or else "
                "dataset.validation_fraction or dataset.validation_path."
            )
        if self._split:
            rows["train"], rows["validation" if test else "test"] = self._split.rows(seeds, fold)
        if options.validation_fraction:
            available = rows["train"].shape[1]
            if not 0 < (count := round(options.validation_fraction * available)) < available:
                raise InputError(
                    f"dataset.validation_fraction={options.validation_fraction:g} of {available:,} rows leaves no "
                    f"{'training' if count else 'validation'} rows."
                )
            keys = stream_keys(seeds, Purpose.VALIDATION)
            rows["validation"], rows["train"] = carve(rows["train"], self._strata, keys, count)
        if options.train_size:
            if options.train_size > (available := rows["train"].shape[1]):
                raise InputError(
                    f"dataset.train_size={options.train_size} is more than the {available:,} training rows."
                )
            keys = stream_keys(seeds, Purpose.SUBSET)
            rows["train"] = carve(rows["train"], self._strata, keys, options.train_size)[0]
        return rows

    @functools.cached_property
    def _strata(self) -> np.ndarray:
        y = self.examples.sets.train.y[0]
        return y if self.examples.classes else np.zeros(len(y))

    @functools.cached_property
    def _split(self) -> Split | None:
        if self.options.folds:
            return Split.by_folds(self._strata, self.options.folds)
        fraction = None if self.examples.sets.test else self.options.test_fraction
        return Split.by_fraction(self._strata, fraction) if fraction else None

    @property
    def _is_split(self) -> bool:
        return bool(self._split or self.options.validation_fraction or self.options.train_size)

    def _encoded(self, seeds: np.ndarray, fold: int) -> tuple[Draw, Scaling]:
        if not self._is_split:
            return self._unsplit
        whole = self.examples.sets.named()
        sets = {name: whole["train"].take(rows) for name, rows in self.rows(seeds, fold).items()}
        for name in whole.keys() - sets.keys():
            sets[name] = whole[name].take(np.tile(np.arange(whole[name].y.shape[1]), (len(seeds), 1)))
        if self.conventions.features_from_training_rows:
            sets["train"] = replace(sets["train"], seen=self._seen_in(sets["train"].x))
        return self._encode(sets)

    def _seen_in(self, x: Any) -> Seen:
        """Of training rows [draw, row, feature], before they are encoded."""
        schema = self.examples.schema
        is_indicator = schema.is_indicator()
        if self.examples.origins["train"][0].layout.get("format") == "libsvm":
            return Seen(within_libsvm_width(_are_written(x), schema.name(schema.features[0])), is_indicator)
        if not is_indicator.any():
            return Seen(np.ones((x.shape[0], x.shape[2]), bool), is_indicator)
        return Seen(_are_written(x) | ~is_indicator, is_indicator)

    @functools.cached_property
    def _unsplit(self) -> tuple[Draw, Scaling]:
        changes = self.options.standardize or self.options.missing == "mean"
        sets = self.examples.sets.named()
        return self._encode({name: replace(each, x=each.x.copy()) if changes else each for name, each in sets.items()})

    def _encode(self, sets: dict[str, Samples]) -> tuple[Draw, Scaling]:
        train = sets.pop("train")
        if train.weight is None or train.weight.all() or not self.conventions.drops_weightless_rows:
            scaling = self._learn_scaling(train.x)
        else:  # a refit, whose validation rows may weigh 0
            scaling = self._learn_scaling(train.take(np.flatnonzero(train.weight)[None]).x)
            scaling.apply(train.x)
        return Draw(train, **{name: Samples(scaling.apply(each.x), each.y) for name, each in sets.items()}), scaling

    def _learn_scaling(self, x: Any) -> Scaling:
        options = self.options
        is_indicator = self.examples.schema.is_indicator()
        fills = options.missing == "mean"
        return Scaling.learn(
            x,
            is_indicator,
            fill=fills,
            standardize=options.standardize,
            zero_constants=self.conventions.zeroes_constant_columns,
        )

    def _largest(self, values: Any) -> float:
        values = values.values if isinstance(values, SparseDraws) else values
        finite = np.isfinite(values) if self.options.missing == "mean" else True
        return float(max(values.max(where=finite, initial=0), -values.min(where=finite, initial=0)))

    def _describe(self, features: int, sizes: Mapping[str, int]) -> str:
        examples, options, schema = self.examples, self.options, self.examples.schema
        rows = len(self._strata) + sizes["test"] if options.has_one_test_set else len(self._strata)
        kinds = [f"{counted(len(schema.levels), 'nominal column')} one-hot"] * bool(schema.levels)
        kinds += [f"{len(words):,} from the words of '{schema.name(i)}'" for i, words in schema.vocabulary.items()]
        size = f"{counted(rows, 'row')}, {counted(features, 'feature')}" + f" ({', '.join(kinds)})" * bool(kinds)
        size += ", standardized" * options.standardize + ", sparse" * examples.sets.train.is_sparse
        task = examples.classes.describe() if examples.classes else "a number to fit (regression)"
        parts = [size, f"label {examples.label_title}: {task}", *[f"{options.folds} folds"] * bool(options.folds)]
        if options.test_fraction or examples.sets.test:
            parts += [f"{counted(sizes['test'], 'row')} {'held out' if options.test_fraction else 'more for testing'}"]
        if options.validation_fraction or examples.sets.validation:
            how = "held out" if options.validation_fraction else "more"
            parts += [f"{counted(sizes['validation'], 'row')} {how} for validation"]
        parts += [f"{counted(sizes['train'], 'row')} trained on"] * bool(options.train_size)
        return f"{schema.source}: {'; '.join([*parts, *examples.notes])}"


def open_real(
    name: str, options: Mapping[str, Any], *, wants_classes: bool, data: Any = None, test_data: Any = None
) -> RealData:
    """Read and check a dataset. `options` are the keys of its YAML file; `data` is for the name `arrays`."""
    conventions = Conventions.of(options)
    options = {key: value for key, value in options.items() if key != "is_legacy"}  # TEMPORARY
    settings = Options.of({key: value for key, value in options.items() if key != CONVENTIONS_KEY})
    if name == "iris" and (settings.classes, settings.positive) == (None, None) and settings.label is None:
        settings = replace(settings, classes=["setosa", "versicolor"])
    tables, file_hashes = _read(name, settings, conventions, data, test_data)
    examples = choose_examples(tables, settings, conventions, wants_classes)
    if name == "arrays":
        file_hashes = {FROM_PYTHON: _digest(examples, lambda values: [values])}
    opened = RealData(examples, settings, conventions, file_hashes)
    opened.rows(np.zeros(1, int), 0)  # which refuses a split that cannot be made
    return opened


def _read(
    name: str, options: Options, conventions: Conventions, data: Any, test_data: Any
) -> tuple[dict[str, Table], Mapping[str, str]]:
    """With the hash of each file."""
    if name == "file":
        if options.path is None:
            raise InputError("dataset=file needs a file. Add dataset.path=FILE.")
        return read_files(options, conventions)
    if name in BUNDLED:
        return {"train": bundled_table(name)}, {}
    if test_data is None:
        return {"train": labelled_table("data", data)}, {}
    if options.test_fraction:
        raise InputError("test_data is the test set, so dataset.test_fraction does not apply.")
    return {"train": labelled_table("data", data), "test": labelled_table("test_data", test_data)}, {}


def _are_written(x: Any) -> np.ndarray:
    """[draw, feature]: whether some row has a number other than 0 there. A missing value is none."""
    if not isinstance(x, SparseDraws):
        return ((x > 0) | (x < 0)).any(axis=1)
    are_written = np.zeros((x.draws, x.shape[2]), bool)
    are_written[x.places()] = True
    return are_written


def _joined(first: Samples, second: Samples) -> Samples:
    weight = None if first.weight is None else np.hstack([first.weight, second.weight])
    if not first.is_sparse:
        return Samples(np.hstack([first.x, second.x]), np.hstack([first.y, second.y]), weight)
    return Samples(SparseDraws.of(vstack([first.x.matrix, second.x.matrix])), np.hstack([first.y, second.y]), weight)


def _digest(examples: Examples, parts: Callable[[np.ndarray], list[np.ndarray]]) -> str:
    digest = hashlib.sha256()
    for samples in examples.sets.named().values():
        x = [samples.x.values, samples.x.columns, samples.x.starts] if samples.is_sparse else parts(samples.x)
        for part in (*x, samples.y, *[samples.weight] * (samples.weight is not None)):
            digest.update(np.ascontiguousarray(part).data)
    return digest.hexdigest()


def _margins(x: np.ndarray) -> list[np.ndarray]:
    """The sums of the rows' and of the columns' bits: exact, and far quicker to hash than all the numbers."""
    return [x.view(np.uint64).sum(axis=axis) for axis in (1, 2)]
