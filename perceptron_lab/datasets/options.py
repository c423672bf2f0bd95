"""The options of real data, checked."""

import dataclasses
import numbers
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from perceptron_lab.errors import InputError, suggest
from perceptron_lab.keys import HELD_OUT_KEYS

ColumnKey = str | int  # a name or a 0-based index
ClassName = str | float

SEPARATORS = {"tab": "\t", "semicolon": ";", "comma": ",", "pipe": "|", "space": " "}
DECIMAL_MARKS = {"point": ".", "comma": ","}
FORMATS = ("text", "libsvm", "arff", "parquet", "xlsx", "npz")


@dataclass(frozen=True)
class Reading:
    """How a file is laid out. What is None is worked out from the file."""

    format: str | None = None
    header: bool | None = None
    skip_rows: int | None = None
    separator: str | None = None
    decimal: str | None = None
    sheet: str | int | None = None


@dataclass(frozen=True)
class Options:
    path: str | None = None
    test_path: str | None = None
    label: ColumnKey | None = None
    columns: tuple[ColumnKey, ...] | None = None
    drop: tuple[ColumnKey, ...] = ()
    nominal: tuple[ColumnKey, ...] = ()
    classes: tuple[ClassName, ...] | None = None
    positive: ClassName | None = None
    task: str = "auto"
    missing: str = "error"
    standardize: bool = False
    test_fraction: float | None = None
    folds: int | None = None
    reading: Reading = dataclasses.field(default_factory=Reading)


def parse_options(given: Mapping[str, Any]) -> Options:
    values = {}
    for key, value in given.items():
        if key not in CHECKS:
            raise InputError(f"dataset.{key} is not an option of real data. {suggest(key, CHECKS)}")
        if value is not None:
            values[key] = CHECKS[key](f"dataset.{key}", value)
    layout = {field.name: values.pop(field.name, None) for field in dataclasses.fields(Reading)}
    options = Options(**values, reading=Reading(**layout))

    held_out = [key for key in HELD_OUT_KEYS if values.get(key.removeprefix("dataset."))]
    if len(held_out) > 1:
        raise InputError(f"{' and '.join(held_out)} each say which rows to test on. Set all but one to null.")
    if options.task == "regression" and (options.classes or options.positive is not None):
        raise InputError("dataset.task=regression has no classes. Remove dataset.classes and dataset.positive.")
    return options


Check = Callable[[str, Any], Any]


def _such_that(accepts: Callable[[Any], bool], expected: str, convert: Callable[[Any], Any] | None = None) -> Check:
    def check(key: str, value: Any) -> Any:
        value = value.item() if isinstance(value, np.generic) else value
        if not accepts(value):
            raise InputError(f"{key} must be {expected}, not {value!r}.")
        return convert(value) if convert else value

    return check


def _one_of(choices: Iterable[str]) -> Check:
    """A check for one of some words. In a mapping, the word stands for its value, which is accepted too."""
    meanings = choices if isinstance(choices, dict) else {word: word for word in choices}

    def check(key: str, value: Any) -> str:
        for word, meaning in meanings.items():
            if str(value).lower() in (word, meaning):
                return meaning
        raise InputError(f"{key} cannot be {value!r}. {suggest(str(value), meanings)}")

    return check


def _list_of(check_item: Check) -> Check:
    def check(key: str, value: Any) -> tuple[Any, ...]:
        is_list = isinstance(value, Iterable) and not isinstance(value, str | Mapping)
        return tuple(dict.fromkeys(check_item(key, item) for item in (value if is_list else [value])))

    return check


def _is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


def _is_whole(value: Any) -> bool:
    return _is_number(value) and value % 1 == 0


_path = _such_that(lambda v: isinstance(v, str | os.PathLike | int) and v != "", "the path of a file", str)
_switch = _such_that(lambda v: isinstance(v, bool), "true or false")
_class = _such_that(lambda v: isinstance(v, str | numbers.Real), "the name of a class")
_column = _such_that(
    lambda v: isinstance(v, str) or _is_whole(v),
    "a name or a 0-based index",
    lambda v: v if isinstance(v, str) else int(v),
)

CHECKS: dict[str, Check] = {
    "path": _path,
    "test_path": _path,
    "label": _column,
    "columns": _list_of(_column),
    "drop": _list_of(_column),
    "nominal": _list_of(_column),
    "classes": _list_of(_class),
    "positive": _class,
    "task": _one_of(["auto", "classes", "regression"]),
    "missing": _one_of(["error", "drop", "mean"]),
    "standardize": _switch,
    "test_fraction": _such_that(lambda v: _is_number(v) and 0 <= v < 1, "at least 0 and below 1", float),
    "folds": _such_that(lambda v: _is_whole(v) and v >= 2, "a whole number, 2 or more", int),
    "format": _one_of(FORMATS),
    "header": _switch,
    "skip_rows": _such_that(lambda v: _is_whole(v) and 0 <= v <= 1e9, "a whole number from 0 to 1e9", int),
    "separator": _one_of(SEPARATORS),
    "decimal": _one_of(DECIMAL_MARKS),
    "sheet": _column,
}
