"""The keys of real data, as records. configs/dataset/file.yaml explains them, and `keys` checks them."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

from perceptron_lab import keys
from perceptron_lab.errors import InputError

type ColumnKey = str | int  # a name or a 0-based index
NO_SEPARATOR = "\x1f"  # which no text holds, so each row is one cell


@dataclass(frozen=True)
class FileLayout:
    """What is None is worked out from the file."""

    format: str | None = None
    encoding: str = "utf-8"
    header: bool | None = None
    skip_rows: int | None = None
    separator: str | None = None
    decimal: str | None = None
    sheet: str | int | None = None
    quotes: bool | None = None


@dataclass(frozen=True)
class Options:
    path: str | None = None
    test_path: str | None = None
    validation_path: str | None = None
    labels_path: str | None = None
    test_labels_path: str | None = None
    label: ColumnKey | None = None
    one_hot: list[ColumnKey] | None = None
    columns: list[ColumnKey] | None = None
    drop: list[ColumnKey] | None = None
    nominal: list[ColumnKey] | None = None
    classes: list[Any] | None = None
    positive: Any = None
    task: str = "auto"
    spellings: str | None = None
    missing: str = "error"
    standardize: bool = False
    test_fraction: float | None = None
    folds: int | None = None
    validation_fraction: float | None = None
    train_size: int | None = None
    weight: ColumnKey | None = None
    text: ColumnKey | None = None
    ngrams: int = 1
    binary: bool = False
    tokens: str = "words"  # see `words`
    sparse: bool | None = None  # as an earlier reading found it
    layouts: tuple[FileLayout, ...] = (FileLayout(),) * 3  # of each of `paths`
    is_settled: bool = False  # by an earlier reading, which leaves nothing to ask or to work out
    # For a folder of format version 1 or 2. Its held-out rows could widen the model, or be the training rows; a column
    # that was constant in training was not 0 in them; rows of weight 0 counted; and kernels were found from dense rows.
    is_legacy: bool = False

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        """`layouts`, if it is given, holds what an earlier reading found for each file."""
        values = {key: keys.checked(f"dataset.{key}", each) for key, each in given.items() if each is not None}
        layout = {each.name: values.pop(each.name) for each in fields(FileLayout) if each.name in values}
        found = values.pop("layouts", [])
        layouts = tuple(FileLayout(**layout | (found[index] if found[index:] else {})) for index in range(3))
        if "text" in values:
            values["columns"] = [values["text"], *values.get("columns", ())]
        options = cls(**values, layouts=layouts, is_settled=bool(found))

        if options.test_path and options.test_fraction:
            raise InputError("dataset.test_path and dataset.test_fraction each say which rows to test on. Keep one.")
        if options.validation_path and options.validation_fraction:
            raise InputError("dataset.validation_path and dataset.validation_fraction are alternatives. Keep one.")
        if options.task == "regression" and (options.classes or options.positive is not None):
            raise InputError("dataset.task=regression has no classes. Remove dataset.classes and dataset.positive.")
        if options.one_hot and options.label is not None and not options.is_settled:
            raise InputError("dataset.label and dataset.one_hot each say where the label is. Keep one.")
        if options.test_labels_path and not options.test_path:
            raise InputError("dataset.test_labels_path goes with dataset.test_path.")
        return options

    @property
    def paths(self) -> dict[str, str]:
        given = {"train": self.path, "test": self.test_path, "validation": self.validation_path}
        return {name: path for name, path in given.items() if path}

    @property
    def has_one_test_set(self) -> bool:
        """Whether `test_fraction` is drawn once. Where other rows choose, no seed may choose by another's test rows."""
        return bool(self.test_fraction and (self.folds or self.validation_fraction or self.validation_path))
