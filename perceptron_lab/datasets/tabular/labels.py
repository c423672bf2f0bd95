"""What the label column asks for, classes or regression, and its values as targets."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from perceptron_lab.datasets.options import Options
from perceptron_lab.datasets.tabular import cells
from perceptron_lab.datasets.tabular.cells import FEW_VALUES
from perceptron_lab.datasets.tabular.column import Column
from perceptron_lab.datasets.tabular.questions import OpenQuestions
from perceptron_lab.datasets.tabular.table import Table
from perceptron_lab.errors import InputError, suggest

FEW_CLASSES = 32  # whole numbers with more distinct values than this are taken as a quantity


@dataclass(frozen=True)
class Classes:
    """The values of a label that holds classes, and how they become targets."""

    values: list[Any]  # sorted
    positive: int | None  # the index of the one that stands against the others, if any does

    @classmethod
    def of(cls, table: Table, label: int, positive: Any = None) -> Self:
        """The classes in a table's label. `positive` names one that is to stand against all the others."""
        values = table.column(label).levels
        if len(values) < 2:
            raise InputError(
                f"{table.source}: the label, {table.title(label)}, is '{values[0]}' in every row used. "
                "Training needs two classes: add rows, or set dataset.label."
            )
        if positive is None:
            return cls.of_values(values)
        return cls(values, _find_class(positive, values, "dataset.positive"))

    @classmethod
    def of_values(cls, values: list[Any]) -> Self:
        """A class for each value. Of two, the second is the positive one."""
        return cls(values, 1 if len(values) == 2 else None)

    @property
    def labels(self) -> np.ndarray:
        """The user's label for each class that is trained; of two, the positive one is last."""
        labels = self.values
        if self.positive is not None:
            positive = self.values[self.positive]
            negative = self.values[1 - self.positive] if len(self.values) == 2 else f"not {positive}"
            labels = [negative, positive]
        are_words = [isinstance(label, str) for label in labels]
        if any(are_words) and not all(are_words):  # NumPy would turn the numbers into words
            return np.array(labels, dtype=object)
        return np.array(labels)

    @property
    def names(self) -> tuple[str, ...]:
        """The labels as text."""
        return tuple(cells.tidy(label) for label in self.labels)

    def targets(self, table: Table, label: int) -> np.ndarray:
        """Each row's target: -1 or +1 if a class is positive, or else the index of its class."""
        column = table.column(label)
        positions = column.positions_in(self.values)
        if (positions < 0).any():
            row = int(positions.argmin())
            raise InputError(
                f"{table.place(row)}: the label '{column.cell(row)}' is not among the training "
                f"classes ({cells.listed(self.values)}). Correct it, or choose classes with dataset.classes."
            )
        target_of_class = np.arange(len(self.values), dtype=float)
        if self.positive is not None:
            target_of_class = np.where(target_of_class == self.positive, 1.0, -1.0)
        return target_of_class[positions]

    def describe(self) -> str:
        if self.positive is None:
            return f"{len(self.values)} classes ({cells.listed(self.values)}), each against the rest"
        negative, positive = self.names
        return f"2 classes, {negative} (-1) and {positive} (+1, positive)"


def could_be_classes(column: Column) -> bool:
    """Whether a column has few enough values, and of the right kind, to pass for classes."""
    if column.nominal:
        return not column.is_free_text
    distinct = len(np.unique(column.numbers))
    if distinct <= 2:
        return True
    return distinct <= min(FEW_CLASSES, len(column.numbers) / 2) and column.is_whole


def holds_classes(table: Table, label: int, questions: OpenQuestions, wants_classes: bool) -> bool:
    """Whether the task is classification. `wants_classes` says whether the rule needs it to be."""
    column = table.column(label)
    options = questions.options
    if options.task == "regression":
        _check_regression(table, label, wants_classes)
        return False

    user_says_classes = options.task == "classes" or bool(options.classes) or options.positive is not None
    expects_classes = wants_classes or user_says_classes or column.nominal
    looks_like_classes = could_be_classes(column)
    if not expects_classes and not looks_like_classes:
        return False

    holding = f"The label, {table.title(label)}, holds {len(column.levels):,} different"
    if not (looks_like_classes or column.nominal or column.is_whole):
        if user_says_classes:
            raise InputError(f"{holding} continuous values, not classes. Set dataset.label.")
        doubt = f"{holding} continuous values, not classes, and so needs a rule that fits numbers"
        questions.ask(doubt, {"rule": "delta"})
        return False
    if options.task == "classes" or len(column.levels) <= 2:
        return True
    if column.is_free_text:
        raise InputError(
            f"{holding} words, not classes. Set dataset.label or, if each is a class, dataset.task=classes."
        )
    if column.nominal:
        if not options.classes:
            _refuse_a_stray_class(table, label)
    elif not (expects_classes and looks_like_classes):
        _ask_about_whole_numbers(holding, column, questions, expects_classes)
    return questions.options.task != "regression"


def _check_regression(table: Table, label: int, wants_classes: bool) -> None:
    if wants_classes:
        raise InputError("This rule needs classes, but dataset.task=regression. Use rule=delta or rule=l1.")
    if not np.isfinite(table.column(label).numbers).all():
        raise InputError(f"{table.source}: the label holds text, so dataset.task=regression needs another label.")


def _ask_about_whole_numbers(holding: str, column: Column, questions: OpenQuestions, expects_classes: bool) -> None:
    doubt = f"{holding} whole numbers, which could be classes or a quantity"
    as_classes = {"task": "classes"}
    as_quantity = {"task": "regression"}
    if expects_classes:
        as_quantity["rule"] = "delta"
    look_like_codes = column.numbers.min() >= 0 and column.numbers.max() <= FEW_VALUES
    if look_like_codes:
        questions.ask(doubt, as_classes, as_quantity)
    else:
        questions.ask(doubt, as_quantity, as_classes)


def _refuse_a_stray_class(table: Table, label: int) -> None:
    """Raise an error for a class of one row among well-filled ones: a typing error, or a spreadsheet's total."""
    column = table.column(label)
    positions = column.positions_in(column.levels)
    counts = np.bincount(positions)
    smallest, second_smallest = np.sort(counts)[:2]
    if smallest == 1 and second_smallest >= FEW_VALUES:
        row = int(np.argmax(positions == counts.argmin()))
        raise InputError(
            f"{table.place(row)}: no other row has the label '{column.cell(row)}'. Correct or remove the row or, "
            "if that is a class, set dataset.task=classes."
        )


def is_one_hot(table: Table, indices: Sequence[int]) -> bool:
    """Whether, in each row, one of these columns is 1 and the others are 0 or -1."""
    block = np.column_stack([table.column(index).numbers for index in indices])
    ones_in_row = (block == 1).sum(axis=1)
    return bool((ones_in_row == 1).all() and np.isin(block, (-1, 0, 1)).all())


def from_one_hot(table: Table, indices: Sequence[int]) -> Column:
    """One label from a column for each class. A class is called after its column, or else by its place among them."""
    if not is_one_hot(table, indices):
        raise InputError(
            f"{table.source}: in each row, one column of a one-hot label must be 1, and the others 0 or -1."
        )
    codes = np.argmax([table.column(index).numbers for index in indices], axis=0)
    words: list[Any] = list(range(len(indices)))
    if table.names:
        words = [table.name(index) for index in indices]
    return Column(codes.astype(float), nominal=True, words=words, codes=codes)


def named_classes(column: Column, options: Options) -> list[Any] | None:
    """The values that `dataset.classes` keeps, or None for all."""
    if options.classes is None or options.classes == ["all"]:
        return None
    chosen = {_find_class(name, column.levels, "dataset.classes") for name in options.classes}
    if len(chosen) < 2:
        raise InputError(
            "dataset.classes needs at least two classes, as in dataset.classes=[a,b]. "
            "Without brackets, a comma makes an axis. For one class against the rest, use dataset.positive."
        )
    return [column.levels[index] for index in sorted(chosen)]


def _find_class(name: Any, values: list[Any], option: str) -> int:
    """The index of the value that an option names."""
    spellings = [name]
    if isinstance(name, bool):  # as YAML reads an unquoted yes or no
        spellings.append("yes" if name else "no")
        spellings.append(int(name))
    for position in cells.positions_in(values, spellings):
        if position >= 0:
            return position
    raise InputError(f"{option}: there is no class '{name}'. {suggest(str(name), map(str, values))}")
