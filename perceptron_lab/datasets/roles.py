"""Which column is the label, and which are features."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from perceptron_lab.datasets import cells
from perceptron_lab.datasets.options import Options
from perceptron_lab.datasets.sheet import Column, Sheet, default_name
from perceptron_lab.errors import InputError

ID_NAME = re.compile(
    r"(?i:(.*[ _.-])?(id|uuid)|index|idx|row([ _.]?(no|num|number|names?))?|unnamed: \d+|\.\.\.1|#)|.*[a-z]I[dD]"
)
LABEL_NAMES = ("label", "target", "class", "y", "outcome")
ENOUGH_ROWS = 10  # to tell anything from the values of a column


@dataclass(frozen=True)
class Roles:
    label: int
    features: tuple[int, ...]
    ids: tuple[int, ...]  # left out unasked, so the user must be told


def assign_roles(sheet: Sheet, options: Options) -> Roles:
    dropped = {sheet.find(key, "dataset.drop") for key in options.drop}
    remaining = [index for index in range(len(sheet.columns)) if index not in dropped]
    if len(remaining) < 2:
        remedy = "Drop fewer." if dropped else "If it is a text file, set dataset.separator."
        raise InputError(f"{sheet.source} needs a feature and a label, but has fewer than two columns. {remedy}")
    if options.label is not None:
        label = sheet.find(options.label, "dataset.label")
    else:
        label = _last_as_label(sheet, remaining) if sheet.label is None else sheet.label
    if label in dropped:
        raise InputError(f"{sheet.source}: {sheet.title(label)} is the label. Take it out of dataset.drop.")

    if options.columns is not None:
        chosen = dict.fromkeys(sheet.find(key, "dataset.columns") for key in options.columns)
        if label in chosen:
            raise InputError(
                f"{sheet.source}: {sheet.title(label)} is the label, so it cannot be a feature. "
                "Take it out of dataset.columns, or set dataset.label."
            )
        features, ids = [index for index in chosen if index not in dropped], []
    else:
        others = [index for index in remaining if index != label]
        has_choice = sheet.may_hold_ids and len(others) > 1
        ids = [index for index in others if has_choice and _is_id(sheet, index)]
        features = [index for index in others if index not in ids]
    if not features:
        raise InputError(f"No column of {sheet.source} is left as a feature. List some in dataset.columns.")
    return Roles(label, tuple(features), tuple(ids))


def _last_as_label(sheet: Sheet, indices: Sequence[int]) -> int:
    """Unless the names speak for another column. In the middle of a table, a `class` is often a feature."""
    *others, last = indices
    names = [cells.identity(column.name) for column in sheet.columns]
    for index in others if names[last] not in LABEL_NAMES else ():
        if names[index] in ("label", "target") or (names[index] == "class" and index == others[0]):
            raise InputError(
                f"{sheet.source}: the label is the last column unless you say otherwise, but {sheet.title(index)} "
                f"has a label's name. Set dataset.label={sheet.key(index)} or dataset.label={sheet.key(last)}."
            )
    return last


def is_mostly_distinct(column: Column) -> bool:
    """Whether a nominal column is more like names or dates than like categories."""
    return len(column.levels.values) > max(ENOUGH_ROWS, len(column.numbers) / 2)


def as_nominal(sheet: Sheet, indices: Iterable[int]) -> Sheet:
    columns = list(sheet.columns)
    for index in indices:
        columns[index] = replace(columns[index], nominal=True)
    return replace(sheet, columns=tuple(columns))


def arrange_like(model: Sheet, roles: Roles, other: Sheet, *, labelled: bool) -> tuple[Sheet, Roles]:
    """Find the columns that have a role in `model` among those of test or new data, and type them alike."""
    wanted = [*roles.features, roles.label] if labelled else list(roles.features)
    found = _find_by_name(model, wanted, roles.label, other) if model.named and other.named else None
    if found is None:
        everything = list(range(len(model.columns)))
        layouts = [everything]
        if not labelled or other.label is not None:
            unlabelled = [index for index in everything if index != roles.label]
            layouts = [[*unlabelled, roles.label], wanted] if labelled else [everything, unlabelled, wanted]
        layout = next((layout for layout in layouts if len(layout) == len(other.columns)), None)
        if layout is None:
            widths = " or ".join(str(width) for width in sorted({len(layout) for layout in layouts}))
            raise InputError(
                f"{other.source} has {len(other.columns)} columns, where {widths} would match "
                f"{model.source}. Give the same columns in the same order."
            )
        found = [layout.index(index) for index in wanted]
    columns = list(other.columns)
    for ours, theirs in zip(wanted, found, strict=True):
        columns[theirs] = replace(columns[theirs], nominal=model.columns[ours].nominal)
    features = tuple(found[: len(roles.features)])
    return replace(other, columns=tuple(columns)), Roles(found[-1] if labelled else -1, features, ())


def _find_by_name(model: Sheet, wanted: Sequence[int], label: int, other: Sheet) -> list[int]:
    ours, theirs = ([cells.identity(column.name) for column in sheet.columns] for sheet in (model, other))
    if ours == theirs:
        return list(wanted)
    found = []
    for index in wanted:
        if index == model.label and other.label is not None:
            found.append(other.label)
        elif ours.count(ours[index]) == theirs.count(ours[index]) == 1:
            found.append(theirs.index(ours[index]))
        else:
            problem = "is not the only one of its name" if ours[index] in theirs else "is missing"
            remedy = (
                "Test rows need labels" if index == label else "Give both the same columns, or train with dataset.drop"
            )
            raise InputError(
                f"{other.source} must have the columns of {model.source}, but {model.title(index)} {problem}. {remedy}."
            )
    return found


def _is_id(sheet: Sheet, index: int) -> bool:
    column, rows = sheet.columns[index], len(sheet)
    unnamed = column.name == default_name(index)
    if ID_NAME.fullmatch(column.name) or (unnamed and sheet.named and index == 0):
        return column.nominal or not np.any(column.numbers[np.isfinite(column.numbers)] % 1)
    if column.nominal or rows < ENOUGH_ROWS or not column.numbers[0].is_integer():
        return False
    serials = np.sort(column.numbers) if index == 0 else column.numbers  # the rows may have been shuffled
    if _counts_up(serials) and serials[0] in (0, 1):
        return True
    # With no name to go by: a leading column of large whole numbers that seldom repeat.
    if not (unnamed and index == 0 and np.all((serials >= 1000) & (serials == np.floor(serials)))):
        return False
    if len(np.unique(serials)) < 0.9 * rows:
        return False
    if not (_counts_up(serials) or np.median(serials) >= 100_000):
        raise InputError(
            f"{sheet.source}: {sheet.title(index)} could be an id or a feature, and has no name to tell which. Leave "
            "it out with dataset.drop=0, or list the features, as in 'dataset.columns=[0,1]', or add a header."
        )
    return True


def _counts_up(numbers: np.ndarray) -> bool:
    return numbers[-1] == numbers[0] + len(numbers) - 1 and bool((np.diff(numbers) == 1).all())
