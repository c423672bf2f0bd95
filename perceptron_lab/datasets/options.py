"""The keys of real data, as records. A column is given by its name or its 0-based index."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from perceptron_lab.errors import InputError
from perceptron_lab.keys import (
    FORMATS,
    SEPARATORS,
    ListOf,
    Number,
    OneOf,
    OrNone,
    class_name,
    flag,
    key,
    keys_of,
    name_or_index,
    text_encoding,
    whole,
)

type ColumnKey = str | int  # a name or a 0-based index

NO_SEPARATOR = "\x1f"  # which no text holds, so each row is one cell
SETS = ("train", "test", "validation")  # each may have a file of its own


def _path(help: str, **traits: Any) -> Any:
    return key(None, OrNone(str), help, is_path=True, **traits)


def _column(help: str) -> Any:
    return key(None, OrNone(name_or_index), help, is_text=True)


def _columns(help: str) -> Any:
    return key(None, OrNone(ListOf(name_or_index)), help, is_text=True, is_list=True)


def _split(check: Any, help: str, **traits: Any) -> Any:
    return key(None, check, help, is_after_reading=True, **traits)


@dataclass(frozen=True)
class FileLayout:
    """How a file is laid out. What is None is worked out from the file."""

    format: str | None = key(None, OrNone(OneOf(*FORMATS)), "The file's format.")
    encoding: str = key("utf-8", text_encoding, "The encoding of text, such as cp1252 or utf-16.")
    header: bool | None = key(None, OrNone(flag), "Whether the first row names the columns.")
    skip_rows: int | None = key(None, OrNone(whole(0, 1e9)), "The rows above the header.")
    separator: str | None = key(
        None, OrNone(OneOf(*SEPARATORS, *SEPARATORS.values())), "What stands between cells.", is_text=True
    )
    decimal: str | None = key(None, OrNone(OneOf("point", "comma", ".", ",")), "The decimal mark.")
    quotes: bool | None = key(None, OrNone(flag), "Whether double quotes enclose values, or are plain text.")
    sheet: str | int | None = _column("The worksheet's name or 0-based index; null is the first with a table.")


@dataclass(frozen=True)
class Options:
    """Which of a table's rows and columns to use, and how to prepare them."""

    path: str | None = _path("The file of training data.")
    labels_path: str | None = _path("Its labels, if they are in a file of their own.")
    label: ColumnKey | None = _column("The column to predict; null is the last, unless another could be it.")
    one_hot: list[ColumnKey] | None = _columns("In place of a label, the columns that each mark one class.")
    columns: list[ColumnKey] | None = _columns("The feature columns; null is all others but ids.")
    drop: list[ColumnKey] | None = _columns("Columns to leave out.")
    nominal: list[ColumnKey] | None = _columns("Columns to one-hot encode although they hold numbers.")
    weight: ColumnKey | None = _column("A column of the training rows' weights.")
    text: ColumnKey | None = _column("A column to read as a bag of words; the only feature, unless columns lists more.")
    ngrams: int = key(1, whole(1, 5), "Of text: runs of up to this many words.", is_after_reading=True)
    binary: bool = key(False, flag, "Of text: whether a word occurs, not how often.", is_after_reading=True)
    classes: list[Any] | None = key(
        None, OrNone(ListOf(class_name)), "The classes whose rows to keep.", is_text=True, is_list=True
    )
    positive: Any = key(
        None, OrNone(class_name), "The class that is +1, against all the rest; null is the later of two.", is_text=True
    )
    task: str = key("auto", OneOf("auto", "classes", "regression"), "What the label is.")
    spellings: str | None = key(
        None, OrNone(OneOf("merge", "keep")), "What to do with values that differ only in case or a final full stop."
    )
    missing: str = key("error", OneOf("error", "drop", "mean"), "Refuse a gap, drop its row, or fill in the mean.")
    standardize: bool = key(
        False, flag, "Whether to scale to mean 0 and deviation 1 over the training rows.", is_after_reading=True
    )

    test_path: str | None = _path("A file of test rows, with the same columns.", decides="test rows")
    test_labels_path: str | None = _path("Their labels, if they are in a file of their own.")
    test_fraction: float | None = _split(
        OrNone(Number(0, 1)), "The share of each class that is held out for testing.", decides="test rows"
    )
    folds: int | None = _split(
        OrNone(whole(2, 1e8)), "Stratified cross-validation with this many folds.", decides="validation rows"
    )
    validation_path: str | None = _path("A file of validation rows.", decides="validation rows")
    validation_fraction: float | None = _split(
        OrNone(Number(0, 1)), "The share of the rows, but test rows, that validate.", decides="validation rows"
    )
    train_size: int | None = _split(OrNone(whole(1, 1e9), "all"), "Train on only this many of the remaining rows.")

    # No key sets the rest. An earlier reading of the same files may.
    tokens: str = "words"  # see `words`
    sparse: bool | None = None
    layouts: tuple[FileLayout, ...] = (FileLayout(),) * len(SETS)  # of each of `paths`
    is_settled: bool = False  # so that nothing is left to ask or to work out

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        """Check the keys and make the record. `layouts`, if given, is what an earlier reading found for each file."""
        values = {name: value for name, value in given.items() if value is not None}
        for name in [name for name in values if name in KEYS]:
            values[name] = KEYS[name].checked(f"dataset.{name}", values[name])
        layout = {name: values.pop(name) for name in keys_of(FileLayout) if name in values}
        earlier_layouts = values.pop("layouts", [])
        layouts = [FileLayout(**layout)] * len(SETS)
        for place, earlier in enumerate(earlier_layouts):
            layouts[place] = FileLayout(**layout | earlier)
        if "text" in values:
            values["columns"] = [values["text"], *values.get("columns", ())]
        options = cls(**values, layouts=tuple(layouts), is_settled=bool(earlier_layouts))
        options._refuse_conflicts()
        return options

    def _refuse_conflicts(self) -> None:
        if self.test_path and self.test_fraction:
            raise InputError("dataset.test_path and dataset.test_fraction each say which rows to test on. Keep one.")
        if self.validation_path and self.validation_fraction:
            raise InputError("dataset.validation_path and dataset.validation_fraction are alternatives. Keep one.")
        if self.task == "regression" and (self.classes or self.positive is not None):
            raise InputError("dataset.task=regression has no classes. Remove dataset.classes and dataset.positive.")
        if self.one_hot and self.label is not None and not self.is_settled:
            raise InputError("dataset.label and dataset.one_hot each say where the label is. Keep one.")
        if self.test_labels_path and not self.test_path:
            raise InputError("dataset.test_labels_path goes with dataset.test_path.")

    @property
    def paths(self) -> dict[str, str]:
        """The file of each set that has one."""
        paths = (self.path, self.test_path, self.validation_path)
        return {name: path for name, path in zip(SETS, paths, strict=True) if path}

    @property
    def has_one_test_set(self) -> bool:
        """Whether `test_fraction` is drawn once. Where other rows choose, no seed may choose by another's test rows."""
        return bool(self.test_fraction and (self.folds or self.validation_fraction or self.validation_path))


KEYS = keys_of(Options) | keys_of(FileLayout)  # those of dataset=file
IN_MEMORY_KEYS = {name: key for name, key in KEYS.items() if not key.is_path}
BUNDLED_KEYS = {
    name: KEYS[name]
    for name in (
        *("label", "columns", "drop", "classes", "positive", "task", "standardize"),
        *("test_fraction", "folds", "validation_fraction", "train_size"),
    )
}
