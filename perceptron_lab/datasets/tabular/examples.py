"""From tables to examples: the chosen rows and columns as numbers, before any seed splits them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from perceptron_lab.datasets.conventions import Conventions
from perceptron_lab.datasets.options import Options
from perceptron_lab.datasets.record import Draw, Samples
from perceptron_lab.datasets.sparse import as_one_draw, is_mostly_zeros
from perceptron_lab.datasets.splits import one_test_set
from perceptron_lab.datasets.tabular.cleaning import CleanTable, clean_held_out_table, clean_training_table
from perceptron_lab.datasets.tabular.copies import refuse_copies
from perceptron_lab.datasets.tabular.labels import Classes
from perceptron_lab.datasets.tabular.questions import OpenQuestions
from perceptron_lab.datasets.tabular.schema import Schema
from perceptron_lab.datasets.tabular.table import Table
from perceptron_lab.errors import InputError
from perceptron_lab.text import counted


class Origin(NamedTuple):
    """The table that a set of samples came from, row for row, and the features' columns in it."""

    table: Table
    features: list[int]


@dataclass(frozen=True, eq=False)
class Examples:
    """A dataset's rows as numbers, with all that is known of where they came from."""

    schema: Schema
    classes: Classes | None  # None for regression
    sets: Draw  # the held-out ones that are the same for every seed, and all other rows as `train`
    origins: dict[str, Origin]  # of each set
    weight_column: int | None  # in the training table
    label_title: str
    notes: tuple[str, ...]  # whatever was left out or changed
    reading: dict[str, Any]  # the keys that leave nothing to be worked out

    def validation_weights(self) -> np.ndarray | None:
        """The validation rows' weights [1, row], which count only once they are trained on. None without weights.

        A row that has no usable weight gets the mean of the training rows'.
        """
        if self.weight_column is None:
            return None
        table = self.origins["validation"].table
        index = self.schema.place_of(table, self.weight_column)
        weights = np.full(len(table), np.nan) if index is None else table.column(index).numbers
        return np.where(_are_usable_weights(weights), weights, self.sets.train.weight.mean())[None]


def choose_examples(
    tables: Mapping[str, Table], options: Options, conventions: Conventions, wants_classes: bool
) -> Examples:
    """The examples in the table `train`, and in `test` and `validation` if there are such."""
    _check_tables(tables, options, conventions)
    with OpenQuestions(list(tables.values()), options) as questions:
        whole = clean_training_table(tables["train"], questions, conventions, wants_classes)
        parts = _set_test_rows_aside(whole, options)
        if whole.table.is_libsvm and conventions.features_from_training_rows:
            parts = _cut_to_training_width(parts)
        training = parts["train"]
        schema = Schema.of(training.table, training.roles, tables["train"].width, options)

        notes = [*training.table.notes, *training.roles.notes]
        for name, table in tables.items():
            if name != "train":
                parts[name] = clean_held_out_table(table, training, schema, questions)
                notes += [f"{table.source}: {note}" for note in parts[name].table.notes]
        sets = _as_samples(parts, schema, options)

    return Examples(
        schema=schema,
        classes=training.classes,
        sets=sets,
        origins={name: Origin(part.table, part.roles.features) for name, part in parts.items()},
        weight_column=training.roles.weight,
        label_title=_label_title(training),
        notes=tuple(notes),
        reading=_settled_keys(tables, training, schema, options),
    )


def within_libsvm_width(is_written: np.ndarray, first_name: str) -> np.ndarray:
    """Whether each feature [..., feature] is at or before the last that is written. Feature 0 must be so itself."""
    from_the_last = np.logical_or.accumulate(is_written[..., ::-1], axis=-1)
    is_within = from_the_last[..., ::-1]
    if first_name == "feature_0":  # most files count from 1
        is_within[..., 0] = is_written[..., 0]
    return is_within


def _check_tables(tables: Mapping[str, Table], options: Options, conventions: Conventions) -> None:
    for table in tables.values():
        if not len(table):
            raise InputError(f"{table.source} has no rows of data.")
    if conventions.refuses_doubtful_files:
        refuse_copies(tables)
        if options.is_settled:
            _refuse_unasked_quotes(tables)


def _refuse_unasked_quotes(tables: Mapping[str, Table]) -> None:
    """Raise an error for doubtful quotes. An earlier reading, which settles all else, may not have asked about them."""
    for table in tables.values():
        for question in table.questions:
            if "quotes" in question.likelier:
                raise InputError(f"{question.doubt}. Set dataset.quotes=false, or else dataset.quotes=true.")


def _set_test_rows_aside(whole: CleanTable, options: Options) -> dict[str, CleanTable]:
    """The rows as `train`, but for a `test` set that is drawn once for all seeds, if there is one."""
    if not options.has_one_test_set:
        return {"train": whole}
    assert options.test_fraction
    strata = whole.targets() if whole.classes else np.zeros(len(whole.table))
    is_tested = one_test_set(strata, options.test_fraction)
    return {"train": whole.keep(~is_tested), "test": whole.keep(is_tested)}


def _cut_to_training_width(parts: Mapping[str, CleanTable]) -> dict[str, CleanTable]:
    """The parts of a LIBSVM file, without features past the training rows' last.

    Such a file states no width. Held-out rows must not set it, as starts and kernels depend on it.
    """
    training = parts["train"]
    table = training.table
    is_written = np.bincount(table.numbers.indices, minlength=table.width) > 0
    is_within = within_libsvm_width(is_written, table.names[0])
    features = [index for index in training.roles.features if is_within[index]]
    roles = training.roles.with_features(features, table.source)
    left_out = len(training.roles.features) - len(features)
    if left_out:
        note = f"{counted(left_out, 'feature')} that only held-out rows have left out"
        roles = replace(roles, notes=[*roles.notes, note])
    return {name: replace(part, roles=roles) for name, part in parts.items()}


def _as_samples(parts: Mapping[str, CleanTable], schema: Schema, options: Options) -> Draw:
    """Each part as one draw of samples. The training rows decide whether all are held sparse."""
    training = parts["train"]
    x = schema.matrix(training.table, training.roles.features)
    sparse = options.sparse
    if sparse is None:
        fills_zeros = options.standardize or options.missing == "mean"
        sparse = not fills_zeros and is_mostly_zeros(x)
    weights = _training_weights(training)
    sets = {"train": Samples(as_one_draw(x, sparse), training.targets()[None], weights)}
    for name, part in parts.items():
        if name != "train":
            held_out_x = as_one_draw(schema.matrix(part.table, part.roles.features), sparse)
            sets[name] = Samples(held_out_x, part.targets()[None])
    return Draw(**sets)


def _are_usable_weights(weights: np.ndarray) -> np.ndarray:
    return np.isfinite(weights) & (weights >= 0)


def _training_weights(training: CleanTable) -> np.ndarray | None:
    """The rows' weights [1, row], if they have any."""
    index = training.roles.weight
    if index is None:
        return None
    weights = training.table.column(index).numbers
    is_usable = _are_usable_weights(weights)
    if not is_usable.all() or not weights.any():
        place = training.table.place(int(is_usable.argmin()), index)
        raise InputError(f"{place}: the weights in dataset.weight must be numbers, none negative and not all 0.")
    return weights[None].copy()


def _label_title(training: CleanTable) -> str:
    """What messages call the label's column, or the range of its columns."""
    first = training.table.title(training.roles.labels[0])
    last = training.table.title(training.roles.labels[-1])
    return first if first == last else f"{first} to {last}"


def _settled_keys(
    tables: Mapping[str, Table], training: CleanTable, schema: Schema, options: Options
) -> dict[str, Any]:
    """The keys that read the same tables again in the same way, with no guess and no question."""
    labels = training.roles.labels
    label_key = {"label": labels[0]} if len(labels) == 1 else {"one_hot": labels}
    unused = np.setdiff1d(np.arange(schema.width), schema.features + labels)
    declared_nominal = tables["train"].find_all(options.nominal, "dataset.nominal")
    return {
        **label_key,
        "drop": unused.tolist(),
        "nominal": sorted({*schema.levels, *declared_nominal}),
        "task": "classes" if training.classes else "regression",
        "spellings": options.spellings or "keep",
        "layouts": [dict(table.layout) for table in tables.values()],
        "tokens": options.tokens,
    }
