"""Sums real data up in a `DataInfo`: its sizes, the line that tells the user what was read, and a digest."""

import hashlib
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from perceptron_lab.datasets.options import Options
from perceptron_lab.datasets.record import DataInfo, Draw
from perceptron_lab.datasets.row_choice import RowChoice
from perceptron_lab.datasets.sparse import SparseDraws
from perceptron_lab.datasets.tabular.examples import Examples
from perceptron_lab.text import counted

LOPSIDED = 4  # times as many rows in the largest class as in the smallest


def data_info_of(examples: Examples, options: Options, choice: RowChoice, file_hashes: Mapping[str, str]) -> DataInfo:
    """The `DataInfo` of some examples, whose rows each seed chooses so."""
    train = examples.sets.train
    table_rows = train.y.shape[1]
    folds = options.folds or 1
    first_fold = choice.sizes(0)
    last_fold = choice.sizes(folds - 1)
    sizes = {name: samples.y.shape[1] for name, samples in examples.sets.named().items()}
    for name in first_fold:
        sizes[name] = max(first_fold[name], last_fold[name])  # no fold between has more

    feature_names = examples.schema.feature_names()
    _, class_sizes = np.unique(choice.strata, return_counts=True)
    reading = examples.reading if file_hashes else {"task": examples.reading["task"]}
    return DataInfo(
        samples=sizes["train"],
        test_samples=sizes.get("test", 0),
        validation_samples=sizes.get("validation", 0),
        spare_samples=table_rows - sum(first_fold.values()),
        features=len(feature_names),
        classes=examples.classes.names if examples.classes else (),
        per_seed=choice.depends_on_seed,
        folds=folds,
        feature_names=feature_names,
        description=_describe(examples, options, len(feature_names), sizes),
        file_hashes=file_hashes,
        reading={**reading, "sparse": train.is_sparse},
        digest=_digest(examples.sets, _sums_of_bits),
        is_lopsided=bool(class_sizes.max() >= LOPSIDED * class_sizes.min()),
        balance=_balance(class_sizes),
        is_sparse=train.is_sparse,
        non_zeros=math.ceil(len(train.x.values) / table_rows) if train.is_sparse else 0,
        largest_values=_largest_values(examples.sets, options),
    )


def _balance(class_sizes: np.ndarray) -> float:
    """What a row is worth to a balanced error: 1 for even classes, and less the more uneven they are."""
    inverse_shares = class_sizes.sum() / class_sizes
    return float(len(class_sizes) ** 2 / inverse_shares.sum())


def _largest_values(sets: Draw, options: Options) -> tuple[float, float]:
    """The largest size of any feature, and of any target."""
    has_gaps = options.missing == "mean"
    all_samples = sets.named().values()
    largest_target = max(_largest_size(samples.y, has_gaps) for samples in all_samples)
    if options.standardize:
        return 1.0, largest_target
    largest_feature = max(_largest_size(samples.x, has_gaps) for samples in all_samples)
    return largest_feature, largest_target


def _largest_size(values: Any, has_gaps: bool) -> float:
    if isinstance(values, SparseDraws):
        values = values.values
    is_known = np.isfinite(values) if has_gaps else True
    highest = values.max(where=is_known, initial=0)
    lowest = values.min(where=is_known, initial=0)
    return float(max(highest, -lowest))


def _describe(examples: Examples, options: Options, features: int, sizes: Mapping[str, int]) -> str:
    """The line that tells the user what was read."""
    rows = examples.sets.train.y.shape[1]
    if options.has_one_test_set:  # which was set aside from the same table
        rows += sizes["test"]
    task = examples.classes.describe() if examples.classes else "a number to fit (regression)"
    clauses = [
        f"{counted(rows, 'row')}, {_describe_features(examples, options, features)}",
        f"label {examples.label_title}: {task}",
        *_describe_split(examples.sets, options, sizes),
        *examples.notes,
    ]
    return f"{examples.schema.source}: {'; '.join(clauses)}"


def _describe_features(examples: Examples, options: Options, features: int) -> str:
    schema = examples.schema
    origins = []
    if schema.levels:
        origins.append(f"{counted(len(schema.levels), 'nominal column')} one-hot")
    for index, words in schema.vocabulary.items():
        origins.append(f"{len(words):,} from the words of '{schema.name(index)}'")

    text = counted(features, "feature")
    if origins:
        text += f" ({', '.join(origins)})"
    if options.standardize:
        text += ", standardized"
    if examples.sets.train.is_sparse:
        text += ", sparse"
    return text


def _describe_split(sets: Draw, options: Options, sizes: Mapping[str, int]) -> list[str]:
    clauses = []
    if options.folds:
        clauses.append(f"{options.folds} folds")
    if options.test_fraction:
        clauses.append(f"{counted(sizes['test'], 'row')} held out")
    elif sets.test:
        clauses.append(f"{counted(sizes['test'], 'row')} more for testing")
    if options.validation_fraction:
        clauses.append(f"{counted(sizes['validation'], 'row')} held out for validation")
    elif sets.validation:
        clauses.append(f"{counted(sizes['validation'], 'row')} more for validation")
    if options.train_size:
        clauses.append(f"{counted(sizes['train'], 'row')} trained on")
    return clauses


def full_digest(sets: Draw) -> str:
    """The SHA-256 of every number in the sets, for data that has no file to hash."""
    return _digest(sets, lambda x: [x])


def _digest(sets: Draw, summarise: Callable[[np.ndarray], list[np.ndarray]]) -> str:
    """The SHA-256 of the sets, in which `summarise` gives the arrays that stand for dense features."""
    digest = hashlib.sha256()
    for samples in sets.named().values():
        x = samples.x
        arrays = [x.values, x.columns, x.starts] if samples.is_sparse else summarise(x)
        arrays.append(samples.y)
        if samples.weight is not None:
            arrays.append(samples.weight)
        for array in arrays:
            digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def _sums_of_bits(x: np.ndarray) -> list[np.ndarray]:
    """The sums of the columns' and of the rows' bits: exact, and far quicker to hash than all the numbers."""
    bits = x.view(np.uint64)
    return [bits.sum(axis=1), bits.sum(axis=2)]
