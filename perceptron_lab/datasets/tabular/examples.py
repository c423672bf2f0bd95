"""From tables to examples: the chosen rows and columns as numbers, before any split."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from perceptron_lab.datasets.conventions import Conventions
from perceptron_lab.datasets.options import Options
from perceptron_lab.datasets.record import Draw, Samples
from perceptron_lab.datasets.sparse import as_one_draw, is_mostly_zeros
from perceptron_lab.datasets.splits import one_test_set
from perceptron_lab.datasets.tabular import cells
from perceptron_lab.datasets.tabular.gaps import is_heading, settle_gaps
from perceptron_lab.datasets.tabular.interview import Interview
from perceptron_lab.datasets.tabular.labels import Classes, from_one_hot, holds_classes, named_classes, settle_spellings
from perceptron_lab.datasets.tabular.roles import Roles, assign_roles
from perceptron_lab.datasets.tabular.schema import Schema
from perceptron_lab.datasets.tabular.table import FEW_VALUES, Table
from perceptron_lab.errors import InputError
from perceptron_lab.text import counted

PROSE_WORDS = 4  # cells longer than this, on average, are text and not names


@dataclass(frozen=True, eq=False)
class Examples:
    schema: Schema
    classes: Classes | None  # None for regression
    sets: Draw  # the held-out ones that are the same for every seed, and all other rows as `train`
    origins: dict[str, tuple[Table, list[int]]]  # of each set: its table, and the features' columns in it
    weight: Sequence[int]  # the column of weights in the training table, if it has one
    label_title: str
    notes: tuple[str, ...]  # whatever was left out or changed
    reading: dict[str, Any]  # the keys that leave nothing to be worked out

    def validation_weights(self) -> np.ndarray | None:
        """The validation rows' weights [1, row], which count only once they are trained on. None without weights.

        A row that has no usable weight gets the mean of the training rows'.
        """
        if not self.weight:
            return None
        table, _ = self.origins["validation"]
        place = self.schema.place_of(table, self.weight[0])
        weights = np.full(len(table), np.nan) if place is None else table.column(place).numbers
        is_usable = np.isfinite(weights) & (weights >= 0)
        return np.where(is_usable, weights, self.sets.train.weight.mean())[None]


def choose_examples(
    tables: Mapping[str, Table], options: Options, conventions: Conventions, wants_classes: bool
) -> Examples:
    """`tables` has `train`, and may have `test` and `validation`."""
    for table in tables.values():
        if not len(table):
            raise InputError(f"{table.source} has no rows of data.")
    if conventions.refuses_doubtful_files:
        _refuse_copies(tables)
        _refuse_unasked_quotes(tables, options)
    with Interview(list(tables.values()), options) as interview:
        table = tables["train"]
        declared_nominal = table.find_all(options.nominal, "dataset.nominal")
        table = table.with_columns(declared_nominal, nominal=True)
        roles = assign_roles(table, interview, wants_classes)
        if conventions.drops_weightless_rows:
            table = _without_weightless_rows(table, roles)
        table, label = _labelled_rows(table, roles, interview)
        table = settle_spellings(table, [label], interview)
        is_classes = holds_classes(table, label, interview, wants_classes)
        kept = named_classes(table.column(label), options)
        table, roles = _settle_kinds(table, roles, interview)
        table = settle_spellings(table, [index for index in roles.plain_features if index in table.apart], interview)
        table = settle_gaps(_rows_of_classes(table, label, kept), roles.plain_features, interview)
        classes = Classes.of(table, label, options.positive) if is_classes else None

        def targets(table: Table, label: int) -> np.ndarray:
            return classes.targets(table, label) if classes else table.column(label).numbers.copy()

        held_out = {}
        if options.has_one_test_set:
            is_tested = one_test_set(targets(table, label) * is_classes, options.test_fraction or 0)
            table, tested = table.keep(~is_tested), table.keep(is_tested)
        if table.layout.get("format") == "libsvm" and conventions.features_from_training_rows:
            roles = _as_wide_as_its_rows(table, roles)
        if options.has_one_test_set:
            held_out["test"] = tested, roles.features, label
        notes = [*table.notes, *roles.notes]
        schema = Schema.of(table, roles, tables["train"].width, options)
        for name in tables.keys() - {"train"}:
            other, its_roles = schema.locate(tables[name], labelled=True)
            other = other.with_columns(its_roles.labels[: len(roles.labels) == 1], nominal=table.column(label).nominal)
            other, its_label = _labelled_rows(other, its_roles, interview)
            other = settle_gaps(_rows_of_classes(other, its_label, kept), its_roles.plain_features, interview)
            held_out[name] = other, its_roles.features, its_label
        notes += [f"{other.source}: {note}" for name in tables if name != "train" for note in held_out[name][0].notes]

        x, is_filled = schema.matrix(table, roles.features), options.standardize or options.missing == "mean"
        sparse = not is_filled and is_mostly_zeros(x) if options.sparse is None else options.sparse
        weights = _weights(table, roles.weight)
        sets = {"train": Samples(as_one_draw(x, sparse), targets(table, label)[None], weights)}
        for name, (other, features, its_label) in held_out.items():
            sets[name] = Samples(as_one_draw(schema.matrix(other, features), sparse), targets(other, its_label)[None])

    unused = np.setdiff1d(np.arange(schema.width), roles.features + roles.labels).tolist()
    reading: dict[str, Any] = {"label": roles.labels[0]} if len(roles.labels) == 1 else {"one_hot": roles.labels}
    nominal = sorted({*schema.levels, *declared_nominal})
    reading |= {"drop": unused, "nominal": nominal, "task": "classes" if classes else "regression"}
    reading |= {"spellings": options.spellings or "keep", "layouts": [dict(each.layout) for each in tables.values()]}
    reading |= {"tokens": options.tokens}
    origins = {"train": (table, roles.features)} | {name: each[:2] for name, each in held_out.items()}
    title = " to ".join(dict.fromkeys(table.title(roles.labels[end]) for end in (0, -1)))
    return Examples(schema, classes, Draw(**sets), origins, roles.weight, title, tuple(notes), reading)


def within_libsvm_width(are_written: np.ndarray, first_name: str) -> np.ndarray:
    """[..., feature]: those up to the last that is written, from feature 1 unless 0 is written too."""
    within = np.logical_or.accumulate(are_written[..., ::-1], axis=-1)[..., ::-1]
    if first_name == "feature_0":
        within[..., 0] = are_written[..., 0]
    return within


def _as_wide_as_its_rows(table: Table, roles: Roles) -> Roles:
    """A LIBSVM file states no width. Held-out rows must not set it, as starts and kernels depend on it."""
    are_written = np.bincount(table.numbers.indices, minlength=table.width) > 0
    within = within_libsvm_width(are_written, table.names[0])
    if not (features := [index for index in roles.features if within[index]]):
        raise InputError(f"No column of {table.source} is left as a feature.")
    beyond = len(roles.features) - len(features)
    notes = [f"{counted(beyond, 'feature')} that only held-out rows have left out"] * bool(beyond)
    return replace(roles, features=features, notes=roles.notes + notes)


def _refuse_copies(tables: Mapping[str, Table]) -> None:
    for (name, table), (other_name, other) in itertools.combinations(tables.items(), 2):
        if other.has_the_rows_of(table):
            raise InputError(
                f"The {other_name} rows, in {other.source}, are the same as the {name.replace('train', 'training')} "
                f"rows. Give other rows, or hold some out with dataset.{other_name}_fraction."
            )


def _refuse_unasked_quotes(tables: Mapping[str, Table], options: Options) -> None:
    """A new sweep may be read as an older one was, which settled every doubt but this."""
    for table in tables.values():
        for question in table.questions:
            if options.is_settled and "quotes" in question.keys:
                raise InputError(f"{question.doubt}. Set dataset.quotes=false, or else dataset.quotes=true.")


def _without_weightless_rows(table: Table, roles: Roles) -> Table:
    """A row of weight 0 teaches nothing, and must not keep a run from converging."""
    for index in roles.weight:
        counts = table.column(index).numbers != 0
        if counts.any() and not counts.all():
            return table.keep(counts).with_note(f"{counted(int((~counts).sum()), 'row')} of weight 0 left out")
    return table


def _weights(table: Table, columns: Sequence[int]) -> np.ndarray | None:
    for index in columns:
        weights = table.column(index).numbers
        if len(unfit := np.flatnonzero(~np.isfinite(weights) | (weights < 0) | ~weights.any())):
            raise InputError(
                f"{table.place(unfit[0])}, {table.title(index)}: the weights in dataset.weight must be numbers, "
                "none negative and not all 0."
            )
        return weights[None].copy()
    return None


def _labelled_rows(table: Table, roles: Roles, interview: Interview) -> tuple[Table, int]:
    """With the label in one column."""
    table = settle_gaps(table, roles.labels, interview, may_fill=False)
    if len(roles.labels) == 1:
        return table, roles.labels[0]
    return table.with_label(from_one_hot(table, roles.labels)), table.width


def _rows_of_classes(table: Table, label: int, kept: list[Any] | None) -> Table:
    if kept is not None:
        column = table.column(label)
        known = [*kept, *(each for each in column.levels if _is_another_class(each, kept, column.levels))]
        if not len(table := table.keep(np.isin(column.positions_in(known), range(len(kept))))):
            raise InputError(f"{table.source} has no rows of the classes in dataset.classes.")
    return table


def _is_another_class(value: Any, kept: list[Any], levels: list[Any]) -> bool:
    """Whether it stands beside a kept class that is spelt much like it."""
    return value not in kept and any(each in levels and cells.likeness(each) == cells.likeness(value) for each in kept)


def _settle_kinds(table: Table, roles: Roles, interview: Interview) -> tuple[Table, Roles]:
    """Columns that are empty, hold free text, or mix a few numbers with words."""
    declared, unfit = table.find_all(interview.options.nominal, "dataset.nominal"), []

    def with_key(option: str, index: int) -> dict[str, Any]:
        return {option: [*(getattr(interview.options, option) or ()), table.key(index)]}

    suspects = table.suspects() - {*declared, *roles.text}
    for index in (index for index in roles.features if index in suspects):
        column, title = table.column(index), "C" + table.title(index)[1:]
        strays = np.flatnonzero(column.unusable() & ~column.absent())
        if len(table) > 1 and column.absent().all():
            interview.ask(f"{title} is empty", **with_key("drop", index))
            unfit.append(index)
        elif column.is_free_text:
            doubt = f"{title} holds {len(column.levels):,} different words in {len(table):,} rows"
            is_prose = np.mean([str(each).count(" ") for each in column.levels]) > PROSE_WORDS and not roles.text
            otherwise = {"text": table.key(index)} if is_prose else with_key("nominal", index)
            interview.ask(doubt, otherwise, **with_key("drop", index))
            unfit.append(index)
        elif len(strays) and interview.options.missing == "error" and _could_be_categories(table, index, strays):
            doubt = f"{title} has a few numbers and '{column.cell(strays[0])}', which could be categories or a gap"
            interview.ask(doubt, {"missing": "mean"}, **with_key("nominal", index))
            table = table.with_columns([index], nominal=True)
    if not (features := [index for index in roles.features if index not in unfit]):
        raise InputError(f"No column of {table.source} is left as a feature.")
    return table, replace(roles, features=features)


def _could_be_categories(table: Table, index: int, strays: np.ndarray) -> bool:
    column = table.column(index)
    is_word = not cells.looks_numeric(column.cell(strays[0])) and not is_heading(table, strays[0])
    return is_word and column.is_whole and len(column.levels) <= min(FEW_VALUES, len(table) / 2)
