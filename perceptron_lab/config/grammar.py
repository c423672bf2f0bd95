"""The values of an axis, from text in Hydra's override grammar plus `logspace`, or from Python."""

import functools
import math
from collections.abc import Sequence
from os.path import expanduser
from pathlib import Path
from typing import Any

from hydra._internal.grammar.functions import Functions
from hydra.core.override_parser.overrides_parser import OverridesParser, create_functions
from hydra.core.override_parser.types import ChoiceSweep, Glob, IntervalSweep, QuotedString, RangeSweep
from hydra.errors import HydraException

from perceptron_lab.configuration import key_named
from perceptron_lab.errors import InputError
from perceptron_lab.keys import Key
from perceptron_lab.sweeps.spec import distinct, length

LONGEST_AXIS = 10**6  # except for seeds, whose range is never listed
LARGEST_EXPONENT = 150


def logspace(first: int | float, last: int | float, count: int | float) -> ChoiceSweep:
    """Return `count` powers of ten, with evenly spaced exponents from `first` to `last`."""
    if count != int(count) or not 0 <= count <= LONGEST_AXIS or max(abs(first), abs(last)) > LARGEST_EXPONENT:
        raise InputError(
            f"logspace takes two exponents from -{LARGEST_EXPONENT} to {LARGEST_EXPONENT}, "
            f"and a count up to {LONGEST_AXIS:,}."
        )
    gaps = max(1, count - 1)
    # In this form a whole exponent comes out exactly, so that 0.01 here equals 0.01 typed.
    exponents = [(first * (gaps - place) + last * place) / gaps for place in range(int(count))]
    return ChoiceSweep(list=[10.0**exponent for exponent in exponents])


def is_link(name: str, value: Any) -> bool:
    """Return whether a key's value follows other keys, by `${...}`. A file that exists is taken as it is named."""
    if not (isinstance(value, str) and "${" in value):
        return False
    names_files = key_named(name).is_path and all(map(_exists, _paths(value)))
    return not names_files


def as_typed(name: str, given: Any, options: Sequence[str] | None = None, key: Key | None = None) -> Sequence[Any]:
    """Return the values that `given` stands for, unchecked.

    `options` are those of a group, among which `glob` chooses. `key` is the built-in of this name, unless it is given.
    """
    key = key or key_named(name)
    return _from_text(name, key, given, options) if isinstance(given, str) else _from_python(key, given)


def axis(name: str, given: Any, options: Sequence[str] | None = None, key: Key | None = None) -> Sequence[Any]:
    """Return the distinct, checked values that `given` stands for, in order. The arguments are as for `as_typed`."""
    key = key or key_named(name)
    values = as_typed(name, given, options, key)
    if not values:
        raise InputError(f"{name}={given} holds no values.")
    if isinstance(values, range):
        key.checked(name, values[0])
        key.checked(name, values[-1])
        if name == "seed":
            return values if length(values) > 1 else range(values[0], values[0] + 1)  # an unused step may be huge
    _check_length(name, length(values))
    if key.is_path:
        values = [_absolute(path) for path in values]
    values = distinct(key.checked(name, value) for value in values)
    if len(values) > 1 and not key.is_swept:
        raise InputError(f"{name} describes the whole sweep, so it takes one value, not {len(values)}.")
    return values


def _check_length(name: str, count: float) -> None:
    if count > LONGEST_AXIS:
        raise InputError(f"{name} has more than {LONGEST_AXIS:,} values, which is the limit for one axis.")


def _exists(path: str) -> bool:
    return Path(expanduser(path)).exists()


def _absolute(path: Any) -> str | None:
    return None if path is None else str(Path(expanduser(str(path))).absolute())


def _paths(text: str) -> list[str]:
    """Cut text at its commas, unless it names a file that has them in its name."""
    return [text] if "," not in text or _exists(text) else text.split(",")


def _from_python(key: Key, given: Any) -> Sequence[Any]:
    if hasattr(given, "tolist"):
        given = given.tolist()
    if not isinstance(given, list | tuple | range):
        return [given]
    if key.is_list:
        is_several_lists = bool(given) and all(isinstance(item, list | tuple) for item in given)
        return given if is_several_lists else [list(given)]
    return given


@functools.cache
def _parser() -> OverridesParser:
    functions: Functions = create_functions()
    functions.register(name="logspace", func=logspace)
    return OverridesParser(functions)


def _from_text(name: str, key: Key, text: str, options: Sequence[str] | None) -> Sequence[Any]:
    if key.is_path and text != "null" and not text.startswith(("'", '"', "[")):
        return _paths(text)
    try:
        value = _parser().parse_override(f"key={text}").value()
    except HydraException as error:
        if key.is_text:
            return _from_free_text(key, text)
        raise InputError(_why_unreadable(name, text, str(error))) from None
    match value:
        case Glob():
            if options is None:
                raise InputError(f"{name}={text}: glob chooses among the options of a group, such as rule or dataset.")
            return value.filter(list(options))
        case IntervalSweep():
            raise InputError(f"{name}={text} is not a grid. Use range(...) or logspace(...).")
        case RangeSweep():
            return _from_range(name, text, value.start, value.stop, value.step)
        case ChoiceSweep():
            return _unquoted(value.list)
    return _from_python(key, _unquoted(value))


def _from_free_text(key: Key, text: str) -> Sequence[Any]:
    """Read names that Hydra's lexer refuses, as those in users' files have accents and brackets."""
    is_list = text.startswith("[")
    if is_list:
        text = text.removeprefix("[").removesuffix("]")
    names = [name.strip(" '\"") for name in text.split(",")]
    return _from_python(key, names) if is_list else names


def _why_unreadable(name: str, text: str, hydras_message: str) -> str:
    message = f"Cannot read {name}={text}. "
    cause = hydras_message.splitlines()[0].rpartition("': ")[2]
    if cause and "while evaluating" in hydras_message:
        message += f"{cause.rstrip('.')}. "
    forms = "a value, values with commas between, range(start,stop) or logspace(first exponent,last exponent,count)"
    return f"{message}Give {forms}."


def _from_range(name: str, text: str, start: Any, stop: Any, step: Any) -> Sequence[Any]:
    bounds = (start, stop, step)
    if not step or not all(map(math.isfinite, bounds)):
        raise InputError(f"{name}={text} needs finite bounds and a step that is not 0.")
    if all(bound == int(bound) for bound in bounds):
        return range(*map(int, bounds))
    steps = (stop - start) / step
    _check_length(name, steps)
    # Counted here because Hydra's decimals carry binary rounding: range(0.1,0.4,0.1) would give four values.
    count = math.ceil(steps - 1e-9)
    return [float(f"{start + index * step:.14g}") for index in range(count)]


def _unquoted(value: Any) -> Any:
    if isinstance(value, list):
        return [_unquoted(item) for item in value]
    return value.text if isinstance(value, QuotedString) else value
