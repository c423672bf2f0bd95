"""Which column is the label, and which are features."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from perceptron_lab.datasets.tabular import cells
from perceptron_lab.datasets.tabular.interview import Interview
from perceptron_lab.datasets.tabular.labels import FEW_CLASSES, could_be_classes, is_one_hot
from perceptron_lab.datasets.tabular.table import FEW_VALUES, Column, Table
from perceptron_lab.errors import InputError

ID_NAME = re.compile(
    r"(?i:(.*[ _.-])?(id|uuid)|index|idx|row([ _.]?(no|num|number|names?))?|unnamed: \d+|\.\.\.1|#)|.*[a-z]I[dD]"
)
LABEL_NAMES = ("label", "target", "class", "y", "outcome")
LIKELY_NAMES = (*LABEL_NAMES, "labels", "species", "diagnosis", "category", "survived", "sentiment", "response")
ANSWERS = ({"yes", "no"}, {"y", "n"}, {"true", "false"}, {"positive", "negative"})


@dataclass(frozen=True)
class Roles:
    labels: list[int]  # one column, or one for each class
    features: list[int]
    notes: list[str]
    weight: Sequence[int] = ()  # one column, or none
    text: Sequence[int] = ()  # likewise; it is among the features

    @property
    def plain_features(self) -> list[int]:
        return [index for index in self.features if index not in self.text] if self.text else self.features


def assign_roles(table: Table, interview: Interview, wants_classes: bool) -> Roles:
    options = interview.options
    dropped = table.find_all(options.drop, "dataset.drop")
    weight, text = (table.find_all(getattr(options, key), f"dataset.{key}") for key in ("weight", "text"))
    dropped += weight
    chosen = table.find_all(options.columns, "dataset.columns")
    remaining = np.setdiff1d(np.arange(table.width), dropped, assume_unique=True).tolist()
    if len(remaining) < 2:
        remedy = "Drop fewer." if dropped else "If it is a text file, set dataset.separator."
        raise InputError(f"{table.source} needs a feature and a label, but has fewer than two columns. {remedy}")
    labels = table.find_all(options.one_hot, "dataset.one_hot")
    if not labels and (options.label is not None or table.label is not None):
        labels = [table.find(table.label if options.label is None else options.label, "dataset.label")]  # type: ignore[arg-type]

    seeks_ids = table.may_hold_ids and options.columns is None and options.drop != [] and len(remaining) > 2
    seeks_ids = seeks_ids and not options.is_settled
    ids = [index for index in remaining if seeks_ids and index not in labels and is_named_as_id(table, index)]
    has_serials = (
        seeks_ids and not table.names and remaining[0] == 0 and 0 not in labels and _are_serials(table.column(0))
    )
    candidates = [index for index in remaining[has_serials:] if index not in ids and index not in text]
    labels = labels or _find_labels(table, candidates or remaining, interview, wants_classes, set(chosen))
    if has_serials:
        ids.append(0)
        if labels != [1]:  # before the label, they can only be ids
            interview.ask(
                "Column 0 could be an id or a feature",
                drop=[0, *dropped],
                otherwise={"drop": []} if not dropped else None,
            )

    for label in {*labels} & {*dropped, *chosen}:
        named = {"weight": weight, "text": text, "drop": dropped, "columns": chosen}
        key = "dataset." + next(name for name, indices in named.items() if label in indices)
        raise InputError(
            f"{table.source}: {table.title(label)} is the label. Take it out of {key}, or set dataset.label."
        )
    if {*text} & {*dropped} and not options.is_settled:
        key = "dataset.weight" if text == weight else "dataset.drop"
        raise InputError(f"{table.source}: {table.title(text[0])} is both dataset.text and {key}. Keep one.")
    unwanted = {*labels, *ids, *dropped}
    features = [index for index in (remaining if options.columns is None else chosen) if index not in unwanted]
    if not features:
        raise InputError(f"No column of {table.source} is left as a feature. List some in dataset.columns.")
    notes = [f"{table.title(index)} left out as an id (dataset.columns can keep it)" for index in ids]
    if seeks_ids and table.names and features[0] == 0 and _counts_the_rows(table.column(0)):
        notes.append(f"{table.title(0)} counts the rows, and is a feature (dataset.drop=0 leaves it out)")
    return Roles(labels, features, notes, weight, text)


def _find_labels(
    table: Table, indices: Sequence[int], interview: Interview, wants_classes: bool, features: set[int]
) -> list[int]:
    """The last column, unless another has as good a claim."""
    last, others = indices[-1], [index for index in indices[:-1] if index not in features]
    names = {index: cells.likeness(table.name(index)) for index in (*others, last)}
    if not others or names[last] in LABEL_NAMES:
        return [last]
    if block := _one_hot_block(table, indices):
        keys = [table.key(index) for index in block]
        interview.ask(
            f"The last {len(block)} columns look like one label, with a column for each class",
            {"label": keys[-1]},
            one_hot=keys,
        )
        return block

    named = [index for index in others if names[index] in ("label", "target")]
    first = named[0] if named else others[0]
    theirs, ours = _claim(table, first, indices[1]), _claim(table, last, indices[-2])
    if len(table.column(last).levels) < 2 and table.column(first).is_whole:  # the last cannot be it, in few rows too
        theirs = theirs or 1
    if wants_classes and not ours and not theirs:  # a label may stand anywhere, then
        theirs, first = max((_claim(table, index, last), -index) for index in others[:200])
        first = -first
    is_weak = theirs <= 1 and bool(table.names) and not wants_classes  # such as bedrooms, before a price
    if not theirs or theirs < ours or is_weak or _is_truth_table(table, indices[:-1]):
        return [last]

    if theirs >= 4 or ours:
        stands_out = (
            _kind(table.column(last)) != _kind(table.column(indices[-2])) and not table.column(last).absent().any()
        )
        is_first = theirs >= 4 or (
            not stands_out and (theirs, -len(table.column(first).levels)) > (ours, -len(table.column(last).levels))
        )
    else:
        is_first = wants_classes or not table.names
    likelier, other = (first, last) if is_first else (last, first)
    doubt = f"The label could be {table.title(likelier)} or {table.title(other)}"
    interview.ask(doubt, {"label": table.key(other)}, label=table.key(likelier))
    return [likelier]


def _claim(table: Table, index: int, neighbour: int) -> float:
    """How much a column at one end of the table looks like a label: by its name, its values, and standing apart."""
    column = table.column(index)
    values = {
        cells.likeness(each)
        for each in (column.levels if column.nominal else np.unique(column.numbers[~column.absent()]))[
            : FEW_CLASSES + 1
        ]
    }
    if cells.likeness(table.name(index)) in LIKELY_NAMES and len(values) > 1:
        return 4
    if len(values) < 2 or column.is_free_text or not (column.nominal or len(values) == 2 or column.is_whole):
        return 0
    if column.nominal:
        claim = 3.5 if values in ANSWERS else 3.0
    elif len(values) == 2:
        claim = 2.25 if values == {"-1.0", "1.0"} else 2.0
    else:
        claim = float(could_be_classes(column))
    is_one_of_many = index != neighbour and table.column(neighbour).levels == column.levels
    return min(claim, 1.0) if is_one_of_many or column.absent().any() else claim


def _kind(column: Column) -> str:
    return "words" if column.nominal else "whole" if column.is_whole else "real"


def _one_hot_block(table: Table, indices: Sequence[int]) -> list[int]:
    block: list[int] = []
    for index in reversed(indices[1:]):
        if len(table.column(index).levels) != 2 or table.column(index).nominal or len(block) > FEW_CLASSES:
            break
        if len(block := [index, *block]) > 1 and is_one_hot(table, block):
            return block if not _is_truth_table(table, indices[:-1]) else []
    return []


def _is_truth_table(table: Table, inputs: Sequence[int]) -> bool:
    """Every combination of two-valued inputs, once each: then these columns cannot hold the label."""
    if len(inputs) > 20 or len(table) != 2 ** len(inputs) or any(len(table.column(i).levels) != 2 for i in inputs):
        return False
    bits = [table.column(index).positions_in(table.column(index).levels) for index in inputs]
    return len(np.unique(bits, axis=1).T) == len(table)


def is_named_as_id(table: Table, index: int) -> bool:
    has_the_name = bool(table.names) and (ID_NAME.fullmatch(table.names[index]) or (index == 0 and not table.names[0]))
    return bool(has_the_name) and (table.column(index).nominal or table.column(index).is_whole)


def _are_serials(column: Column) -> bool:
    """Whole numbers that count the rows, or are large and seldom repeat."""
    if len(column.numbers) < FEW_VALUES or not column.is_whole:
        return False
    return _counts_the_rows(column) or bool(
        column.numbers.min() >= 1000 and len(column.levels) >= 0.9 * len(column.numbers)
    )


def _counts_the_rows(column: Column) -> bool:
    """In any order, as the rows may have been shuffled."""
    rows = len(column.numbers)
    if column.nominal or rows < FEW_VALUES or column.numbers.min() not in (0, 1):
        return False
    return np.array_equal(np.sort(column.numbers), column.numbers.min() + np.arange(rows))
