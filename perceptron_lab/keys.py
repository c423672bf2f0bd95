"""`Key`, which holds all that is known of one key of a configuration, and the checks that a key can have.

A check returns the value in the key's own type. If the value will not do, it raises an `InputError` whose message
goes on from `key=value`.
"""

import functools
import math
import numbers
import re
from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from typing import Any

import numpy as np

from perceptron_lab.errors import InputError, suggest

type Check = Callable[[Any], Any]

SEPARATORS = {"tab": "\t", "semicolon": ";", "comma": ",", "pipe": "|", "space": " "}  # in the order of trying
FORMATS = ("text", "libsvm", "arff", "parquet", "xlsx", "npz", "mat", "idx")


@dataclass(frozen=True)
class Key:
    """A key's default, the check that gives its type and range, its help, and how a sweep treats it."""

    default: Any
    check: Check
    help: str
    _: KW_ONLY
    is_per_model: bool = False  # models that train side by side may each have their own value
    is_swept: bool = True  # if not, it describes the whole sweep and takes one value
    is_path: bool = False
    is_list: bool = False  # so that an axis of it is several lists
    is_text: bool = False  # the user's own text, such as a column's name, which Hydra's grammar may refuse
    is_after_reading: bool = False  # it applies to a table once that is read, so it cannot change how it is read
    decides: str | None = None  # keys that decide the same thing are rivals: the user's replaces a preset's

    def with_default(self, default: Any) -> "Key":
        return replace(self, default=default)

    def checked(self, name: str, value: Any) -> Any:
        """Return the value in this key's type, or raise one error that names the key and the value."""
        try:
            return self.check(value)
        except InputError as error:
            raise InputError(f"{name}={as_text(value)} {error}") from None

    @property
    def check_of_values(self) -> Check:
        """Its check of any value but null."""
        return self.check.check if isinstance(self.check, OrNone) else self.check

    @property
    def words(self) -> list[str]:
        """The values of this key that are words."""
        check = self.check_of_values
        if check is flag:
            return ["true", "false"]
        return [word for word in getattr(check, "words", ()) if word and word.isidentifier()]


def key(default: Any, check: Check, help: str, **traits: Any) -> Any:
    """Make a dataclass's field a key. The arguments are those of `Key`."""
    declared = Key(default, check, help, **traits)
    is_shared = not declared.is_per_model  # records are equal if they agree on what models side by side share
    return field(default=default, compare=is_shared, metadata={Key: declared})


@functools.cache
def keys_of(record: type) -> dict[str, Key]:
    """Return the keys among a dataclass's fields, by name."""
    return {member.name: member.metadata[Key] for member in fields(record) if Key in member.metadata}


def as_text(value: Any) -> str:
    """Return a value as it would be typed."""
    if isinstance(value, list):
        return f"[{','.join(map(as_text, value))}]"
    if value is None:
        return "null"
    if isinstance(value, bool):
        return str(value).lower()
    return str(value)


def is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


@dataclass(frozen=True)
class Number:
    """Allows a number in a range."""

    lowest: float = -1e150
    highest: float = 1e150
    whole: bool = False
    words: tuple[str | None, ...] = ()  # other values that are allowed

    def __call__(self, value: Any) -> Any:
        if isinstance(value, str | None) and value in self.words:
            return value
        if is_number(value) and self.lowest <= value <= self.highest:
            if not self.whole:
                return float(value)
            if value == int(value):
                return int(value)
        others = "".join(f", or {word}" for word in self.words if word)
        raise InputError(f"must be a {self._kind} from {self.lowest:g} to {self.highest:g}{others}.")

    @property
    def _kind(self) -> str:
        if self.whole:
            return "whole number"
        return "positive number" if self.lowest > 0 else "number"


def whole(lowest: float, highest: float, *words: str | None) -> Number:
    """Return a check that allows a whole number in a range, or one of these words."""
    return Number(lowest, highest, whole=True, words=words)


class OneOf:
    """Allows one of some words, in any case."""

    def __init__(self, *words: str):
        self.words = words

    def __call__(self, value: Any) -> str:
        if isinstance(value, str) and value.lower() in self.words:
            return value.lower()
        names = filter(str.isidentifier, self.words)
        raise InputError(f"is not an option. {suggest(str(value), names)}")


@dataclass(frozen=True)
class OrNone:
    """Allows what another check allows, or no value."""

    check: Check
    word: str | None = None  # that also stands for no value

    def __call__(self, value: Any) -> Any:
        if value is None or (isinstance(value, str) and value == self.word):
            return None
        return self.check(value)


@dataclass(frozen=True)
class ListOf:
    """Allows a list of what another check allows. One such value is a list of one."""

    check: Check

    def __call__(self, value: Any) -> list[Any]:
        is_listed = isinstance(value, list | tuple | range | np.ndarray)
        items: Iterable[Any] = value if is_listed else [value]
        return [self.check(item) for item in items]


def anything(value: Any) -> Any:
    return value


def flag(value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise InputError("must be true or false.")
    return bool(value)


def finite_numbers(value: Any) -> list[float]:
    items = value if isinstance(value, list | tuple) else [value]
    if not all(isinstance(item, numbers.Real) and math.isfinite(item) for item in items):
        raise InputError("must be a list of finite numbers, such as [0.5,-1].")
    return [float(item) for item in items]


def device_name(value: Any) -> str:
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", str(value)):
        raise InputError("must be auto, cpu, cuda or cuda:N.")
    return str(value)


def name_or_index(value: Any) -> str | int:
    if isinstance(value, str):
        return value
    if not is_number(value) or value % 1:
        raise InputError("must be a name or a 0-based index.")
    return int(float(value))


def class_name(value: Any) -> Any:
    if not isinstance(value, str | numbers.Real | np.bool_):
        raise InputError("must be the name of a class.")
    return value.item() if isinstance(value, np.generic) else value


def text_encoding(value: Any) -> str:
    try:
        "".encode(value)
    except (LookupError, TypeError, ValueError):
        raise InputError("is no encoding of text. Common ones are utf-8, cp1252 and utf-16.") from None
    return value
