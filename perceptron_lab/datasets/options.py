"""The keys of real data, as records. configs/dataset/file.yaml explains them, and `keys` checks them."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

from perceptron_lab import keys
from perceptron_lab.errors import InputError

ColumnKey = str | int  # a name or a 0-based index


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


@dataclass(frozen=True)
class Options:
    path: str | None = None
    test_path: str | None = None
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
    layouts: tuple[FileLayout, ...] = (FileLayout(), FileLayout())  # of the training file, and of the test file
    is_settled: bool = False  # by an earlier reading, which leaves nothing to ask or to work out

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        """`layouts`, if it is given, holds what an earlier reading found for each file."""
        values = {key: keys.checked(f"dataset.{key}", each) for key, each in given.items() if each is not None}
        layout = {each.name: values.pop(each.name) for each in fields(FileLayout) if each.name in values}
        found = values.pop("layouts", [])
        layouts = tuple(FileLayout(**layout | (found[index] if found[index:] else {})) for index in range(2))
        options = cls(**values, layouts=layouts, is_settled=bool(found))

        if len(held_out := [key for key in keys.HELD_OUT_KEYS if values.get(key.removeprefix("dataset."))]) > 1:
            raise InputError(f"{' and '.join(held_out)} each say which rows to test on. Set all but one to null.")
        if options.task == "regression" and (options.classes or options.positive is not None):
            raise InputError("dataset.task=regression has no classes. Remove dataset.classes and dataset.positive.")
        if options.test_labels_path and not options.test_path:
            raise InputError("dataset.test_labels_path goes with dataset.test_path.")
        return options
