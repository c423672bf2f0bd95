"""What the label column asks for, classes or regression, and its values as targets."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from perceptron_lab.datasets import cells
from perceptron_lab.datasets.options import ClassName, Options
from perceptron_lab.datasets.roles import ENOUGH_ROWS, is_mostly_distinct
from perceptron_lab.datasets.sheet import Column, Sheet
from perceptron_lab.errors import InputError, suggest

FEW_CLASSES = 32  # whole numbers with more distinct values than this are taken as a quantity
TASK_CHOICE = "dataset.task=classes or dataset.task=regression"


@dataclass(frozen=True)
class Classes:
    values: list[Any]  # sorted
    positive: int | None  # the index of the one that stands against the others, if any does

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

    def targets(self, sheet: Sheet, label: int) -> np.ndarray:
        codes = sheet.columns[label].positions_in(self.values)
        if (codes < 0).any():
            row = int(codes.argmin())
            raise InputError(
                f"{sheet.place(row)}: the label '{sheet.columns[label].cell(row)}' is not among the training "
                f"classes ({_listed(self.values)}). Correct it, or choose classes with dataset.classes."
            )
        indices = np.arange(len(self.values), dtype=float)
        return (indices if self.positive is None else np.where(indices == self.positive, 1.0, -1.0))[codes]

    def describe(self) -> str:
        if self.positive is None:
            return f"{len(self.values)} classes ({_listed(self.values)}), each against the rest"
        negative, positive = self.names
        return f"2 classes, {negative} (-1) and {positive} (+1, positive)"


def holds_classes(sheet: Sheet, label: int, options: Options, wants_classes: bool, choice: str = TASK_CHOICE) -> bool:
    """Whether the task is classification. Refuses a column that cannot be the label of the task, or suits both."""
    column = sheet.columns[label]
    subject = f"{sheet.source}: the label, {sheet.title(label)},"
    if options.task == "regression":
        if wants_classes:
            raise InputError("This rule needs classes, but dataset.task=regression. Use rule=delta or rule=l1.")
        if not np.isfinite(column.numbers).all():
            raise InputError(f"{subject} holds text, so dataset.task=regression needs another dataset.label.")
        return False
    names_a_class = options.classes is not None or options.positive is not None
    is_open = options.task == "auto" and not (wants_classes or names_a_class or column.nominal)
    if is_open and _could_be_classes(column) and (count := len(column.levels.values)) > 2:
        raise InputError(
            f"{subject} holds {count} different whole numbers ({_listed(column.levels.values)}), and this rule can "
            f"learn them as classes or as a quantity. Say which, with {choice.format(classes=count)}."
        )
    if _could_be_classes(column) or (options.task == "classes" and (column.nominal or _is_whole(column))):
        return True
    if not (wants_classes or names_a_class or column.nominal or options.task == "classes"):
        return False

    remedies = []
    if (better := _likely_label(sheet, label)) is not None:
        values = _listed(sheet.columns[better].levels.values)
        remedies.append(f"Did you mean dataset.label={sheet.key(better)}, which holds {values}?")
    if column.nominal or _is_whole(column):
        remedies.append("If each value is a class, set dataset.task=classes.")
    if not column.nominal:
        remedies.append("To fit it as a number, use rule=delta or rule=l1.")
    kind = "words" if column.nominal else "continuous values"
    raise InputError(
        f"{subject} holds {len(column.levels.values):,} different {kind}, not classes. {' '.join(remedies)}"
    )


def named_classes(column: Column, options: Options) -> list[Any] | None:
    """The values that `dataset.classes` keeps, or None for all."""
    if options.classes is None or options.classes == ("all",):
        return None
    values = column.levels.values
    chosen = sorted({_find_class(name, values, "dataset.classes") for name in options.classes})
    if len(chosen) < 2:
        raise InputError(
            "dataset.classes needs at least two classes, as in 'dataset.classes=[a,b]'. "
            "Without brackets, a comma makes an axis. For one class against the rest, use dataset.positive."
        )
    return [values[index] for index in chosen]


def find_classes(sheet: Sheet, label: int, options: Options) -> Classes:
    values = sheet.columns[label].levels.values
    if len(values) < 2:
        raise InputError(
            f"{sheet.source}: the label, {sheet.title(label)}, is '{values[0]}' in every row used. "
            "Training needs two classes: add rows, or set dataset.label."
        )
    if options.positive is not None:
        return Classes(values, _find_class(options.positive, values, "dataset.positive"))
    return Classes(values, 1 if len(values) == 2 else None)


def refuse_stray_class(sheet: Sheet, label: int) -> None:
    """One row with a word of its own, among well-filled classes, is a typing error or a spreadsheet's total."""
    levels = sheet.columns[label].levels
    counts = np.bincount(levels.codes)
    if sheet.columns[label].nominal and len(counts) > 2 and counts.min() == 1 and np.sort(counts)[1] >= ENOUGH_ROWS:
        row = int(np.argmax(levels.codes == counts.argmin()))
        raise InputError(
            f"{sheet.place(row)}: no other row has the label {str(sheet.columns[label].cell(row))!r}. Correct or "
            "remove the row, or set dataset.task=classes if that is a class."
        )


def _find_class(name: ClassName, values: list[Any], option: str) -> int:
    identities = [cells.identity(value) for value in values]
    # YAML reads an unquoted yes or no as a boolean.
    spellings = [name, "yes" if name else "no", int(name)] if isinstance(name, bool) else [name]
    for spelling in map(cells.identity, spellings):
        if spelling in identities:
            return identities.index(spelling)
    raise InputError(f"{option}: there is no class '{name}'. {suggest(str(name), map(str, values))}")


def _is_whole(column: Column) -> bool:
    return bool(np.all(column.numbers == np.floor(column.numbers)))


def _could_be_classes(column: Column) -> bool:
    if column.nominal:
        return not is_mostly_distinct(column)
    distinct = len(np.unique(column.numbers))
    return distinct <= 2 or (distinct <= min(FEW_CLASSES, len(column.numbers) / 2) and _is_whole(column))


def _likely_label(sheet: Sheet, label: int) -> int | None:
    """The column that looks most like classes: words before numbers, then the fewest values."""
    if sheet.label is not None:
        return None if sheet.label == label else sheet.label
    candidates = [
        (not column.nominal, len(column.levels.values), index)
        for index, column in enumerate(sheet.columns)
        if index != label and _could_be_classes(column) and len(column.levels.values) > 1
    ]
    return min(candidates)[-1] if candidates else None


def _listed(values: list[Any]) -> str:
    return ", ".join(map(cells.tidy, values[:10])) + (", ..." if len(values) > 10 else "")
