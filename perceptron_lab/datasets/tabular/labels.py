"""What the label column asks for, classes or regression, and its values as targets."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from perceptron_lab.datasets.options import Options
from perceptron_lab.datasets.tabular import cells
from perceptron_lab.datasets.tabular.interview import Interview
from perceptron_lab.datasets.tabular.table import FEW_VALUES, Column, Table, listed
from perceptron_lab.errors import InputError, suggest

FEW_CLASSES = 32  # whole numbers with more distinct values than this are taken as a quantity


@dataclass(frozen=True)
class Classes:
    values: list[Any]  # sorted
    positive: int | None  # the index of the one that stands against the others, if any does

    @classmethod
    def of(cls, table: Table, label: int, positive: Any = None) -> "Classes":
        if len(values := table.column(label).levels) < 2:
            raise InputError(
                f"{table.source}: the label, {table.title(label)}, is '{values[0]}' in every row used. "
                "Training needs two classes: add rows, or set dataset.label."
            )
        if positive is not None:
            return cls(values, _find_class(positive, values, "dataset.positive"))
        return cls(values, 1 if len(values) == 2 else None)

    @property
    def labels(self) -> np.ndarray:
        """The user's label for each class that is trained; of two, the positive one is last."""
        labels = self.values
        if self.positive is not None:
            chosen = labels[self.positive]
            labels = [labels[1 - self.positive] if len(labels) == 2 else f"not {chosen}", chosen]
        mixed = len({isinstance(label, str) for label in labels}) > 1
        return np.array(labels, dtype=object if mixed else None)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(cells.tidy(label) for label in self.labels)

    def targets(self, table: Table, label: int) -> np.ndarray:
        codes = table.column(label).positions_in(self.values)
        if (codes < 0).any():
            row = int(codes.argmin())
            raise InputError(
                f"{table.place(row)}: the label '{table.column(label).cell(row)}' is not among the training "
                f"classes ({listed(self.values)}). Correct it, or choose classes with dataset.classes."
            )
        indices = np.arange(len(self.values), dtype=float)
        return (indices if self.positive is None else np.where(indices == self.positive, 1.0, -1.0))[codes]

    def describe(self) -> str:
        if self.positive is None:
            return f"{len(self.values)} classes ({listed(self.values)}), each against the rest"
        negative, positive = self.names
        return f"2 classes, {negative} (-1) and {positive} (+1, positive)"


def could_be_classes(column: Column) -> bool:
    if column.nominal:
        return not column.is_free_text
    distinct = len(np.unique(column.numbers))
    return distinct <= 2 or (distinct <= min(FEW_CLASSES, len(column.numbers) / 2) and column.is_whole)


def holds_classes(table: Table, label: int, interview: Interview, wants_classes: bool) -> bool:
    """Whether the task is classification."""
    column, options = table.column(label), interview.options
    if options.task == "regression":
        if wants_classes:
            raise InputError("This rule needs classes, but dataset.task=regression. Use rule=delta or rule=l1.")
        if not np.isfinite(column.numbers).all():
            raise InputError(f"{table.source}: the label holds text, so dataset.task=regression needs another label.")
        return False
    wants_classes |= (
        column.nominal or options.task == "classes" or bool(options.classes) or options.positive is not None
    )
    if not wants_classes and not could_be_classes(column):
        return False
    values = column.levels
    holding = f"The label, {table.title(label)}, holds {len(values):,} different"
    if not (could_be_classes(column) or column.nominal or column.is_whole):
        if options.task == "classes" or options.classes or options.positive is not None:
            raise InputError(f"{holding} continuous values, not classes. Set dataset.label.")
        interview.ask(f"{holding} continuous values, not classes, and so needs a rule that fits numbers", rule="delta")
        return False
    if options.task == "classes" or len(values) <= 2:
        return True
    if column.is_free_text:
        raise InputError(
            f"{holding} words, not classes. Set dataset.label or, if each is a class, dataset.task=classes."
        )

    as_classes = {"task": "classes"}
    as_number = {"task": "regression"} | ({"rule": "delta"} if wants_classes else {})
    if column.nominal:
        _doubt_a_stray_class(table, label, interview)
    elif not (wants_classes and could_be_classes(column)):
        look_like_codes = values[0] >= 0 and values[-1] <= FEW_VALUES
        likelier, other = (as_classes, as_number) if look_like_codes else (as_number, as_classes)
        interview.ask(f"{holding} whole numbers, which could be classes or a quantity", other, **likelier)
    return interview.options.task != "regression"


def _doubt_a_stray_class(table: Table, label: int, interview: Interview) -> None:
    """One row with a word of its own, among well-filled classes, is a typing error or a spreadsheet's total."""
    column = table.column(label)
    counts = np.bincount(codes := column.positions_in(column.levels))
    if counts.min() == 1 and np.sort(counts)[1] >= FEW_VALUES and not interview.options.classes:
        row = int(np.argmax(codes == counts.argmin()))
        raise InputError(
            f"{table.place(row)}: no other row has the label '{column.cell(row)}'. Correct or remove the row or, "
            "if that is a class, set dataset.task=classes."
        )


def settle_spellings(table: Table, indices: Sequence[int], interview: Interview) -> Table:
    """`Yes` and `yes` are one value typed twice, but `AA` and `Aa` are two."""
    for index in indices:
        alike: dict[str, list[Any]] = {}
        for value in table.column(index).levels if table.column(index).nominal else ():
            alike.setdefault(cells.likeness(value), []).append(value)
        if not (spellings := max(alike.values(), key=len, default=[]))[1:]:
            continue
        if not interview.options.spellings:
            are_codes = len(alike) == 1 or (max(map(len, alike)) <= 2 and {*alike} not in ({"y", "n"}, {"m", "f"}))
            likelier, other = ("keep", "merge") if are_codes else ("merge", "keep")
            doubt = f"In {table.title(index)}, {listed(spellings, 3)} could be one value or several"
            interview.ask(doubt, {"spellings": other}, spellings=likelier)
        if interview.options.spellings == "merge":
            table = table.with_columns([index], merges_spellings=True)
            table = table.with_note(f"spellings of one value merged in {table.title(index)}")
    return table


def is_one_hot(table: Table, indices: Sequence[int]) -> bool:
    block = np.column_stack([table.column(index).numbers for index in indices])
    return bool(((block == 1).sum(axis=1) == 1).all() and np.isin(block, (-1, 0, 1)).all())


def from_one_hot(table: Table, indices: Sequence[int]) -> Column:
    """Each class is called after its column, or else by its place among them."""
    if not is_one_hot(table, indices):
        raise InputError(
            f"{table.source}: in each row, one column of a one-hot label must be 1, and the others 0 or -1."
        )
    codes = np.argmax([table.column(index).numbers for index in indices], axis=0)
    return Column(
        codes.astype(float), True, [table.name(i) if table.names else n for n, i in enumerate(indices)], codes
    )


def named_classes(column: Column, options: Options) -> list[Any] | None:
    """The values that `dataset.classes` keeps, or None for all."""
    if options.classes is None or options.classes == ["all"]:
        return None
    chosen = sorted({_find_class(name, column.levels, "dataset.classes") for name in options.classes})
    if len(chosen) < 2:
        raise InputError(
            "dataset.classes needs at least two classes, as in dataset.classes=[a,b]. "
            "Without brackets, a comma makes an axis. For one class against the rest, use dataset.positive."
        )
    return [column.levels[index] for index in chosen]


def _find_class(name: Any, values: list[Any], option: str) -> int:
    # YAML reads an unquoted yes or no as a boolean.
    spellings = [name, "yes" if name else "no", int(name)] if isinstance(name, bool) else [name]
    for place in Column(np.empty(0), True, spellings, np.arange(len(spellings))).positions_in(values):
        if place >= 0:
            return int(place)
    raise InputError(f"{option}: there is no class '{name}'. {suggest(str(name), map(str, values))}")
