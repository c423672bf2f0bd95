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

from perceptron_lab import keys
from perceptron_lab.configuration import key_named
from perceptron_lab.errors import InputError

LONGEST_AXIS = 10**6  # except for seeds, whose range is never listed


def logspace(first: int | float, last: int | float, count: int | float) -> ChoiceSweep:
    """`count` powers of ten, with evenly spaced exponents from `first` to `last`."""
    if count != int(count) or not 0 <= count <= LONGEST_AXIS or max(abs(first), abs(last)) > 150:
        raise InputError(f"logspace takes two exponents from -150 to 150, and a count up to {LONGEST_AXIS:,}.")
    gaps = max(1, count - 1)
    # In this form a whole exponent comes out exactly, so that 0.01 here equals 0.01 typed.
    return ChoiceSweep(list=[10.0 ** ((first * (gaps - i) + last * i) / gaps) for i in range(int(count))])


@functools.cache
def _parser() -> OverridesParser:
    functions: Functions = create_functions()
    functions.register(name="logspace", func=logspace)
    return OverridesParser(functions)


def is_link(key: str, value: Any) -> bool:
    """Whether it follows other keys, by `${...}`. A file that exists is taken as it is named."""
    if not (isinstance(value, str) and "${" in value):
        return False
    return key not in keys.PATH_KEYS or not all(Path(expanduser(path)).exists() for path in _paths(value))


def as_typed(key: str, given: Any, options: Sequence[str] | None = None) -> Sequence[Any]:
    """The values that `given` stands for, unchecked. `options` are those of a group, among which `glob` chooses."""
    return _parse(key, given, options) if isinstance(given, str) else _from_python(key, given)


def axis(key: str, given: Any, options: Sequence[str] | None = None) -> Sequence[Any]:
    """The distinct, checked values that `given` stands for, in order."""
    values = as_typed(key, given, options)
    if not values:
        raise InputError(f"{key}={given} holds no values.")
    if isinstance(values, range):
        keys.checked(key, values[0]), keys.checked(key, values[-1])
        if key == "seed":
            return values if values[1:] else range(values[0], values[0] + 1)  # a step that is not taken may be huge
    if values[LONGEST_AXIS:]:
        raise InputError(f"{key} has more than {LONGEST_AXIS:,} values, which is the limit for one axis.")
    if key in keys.PATH_KEYS:
        values = [each if each is None else str(Path(expanduser(str(each))).absolute()) for each in values]
    distinct = list({repr(value): value for value in (keys.checked(key, each) for each in values)}.values())
    if len(distinct) > 1 and key in keys.MACHINE_KEYS:
        raise InputError(f"{key} describes the whole sweep, so it takes one value, not {len(distinct)}.")
    return distinct


def _from_python(key: str, given: Any) -> Sequence[Any]:
    given = given.tolist() if hasattr(given, "tolist") else given
    if not isinstance(given, list | tuple | range):
        return [given]
    if key_named(key).is_list and not (given and all(isinstance(each, list | tuple) for each in given)):
        return [list(given)]
    return given


def _paths(text: str) -> list[str]:
    return [text] if "," not in text or Path(expanduser(text)).exists() else text.split(",")


def _parse(key: str, text: str, options: Sequence[str] | None) -> Sequence[Any]:
    is_free_text = key_named(key).is_text
    if key in keys.PATH_KEYS and text != "null" and not text.startswith(("'", '"', "[")):
        return _paths(text)
    try:
        value = _parser().parse_override(f"key={text}").value()
    except HydraException as error:
        if is_free_text:  # names in users' files have accents and brackets, which Hydra's lexer refuses
            names = [name.strip(" '\"") for name in text.removeprefix("[").removesuffix("]").split(",")]
            return _from_python(key, names) if text.startswith("[") else [n.strip(" '\"") for n in text.split(",")]
        cause = str(error).splitlines()[0].rpartition("': ")[2] if "while evaluating" in str(error) else ""
        raise InputError(
            f"Cannot read {key}={text}. {cause.rstrip('.') + '. ' if cause else ''}Give a value, values with commas "
            "between, range(start,stop) or logspace(first exponent,last exponent,count)."
        ) from None
    if isinstance(value, Glob):
        if options is None:
            raise InputError(f"{key}={text}: glob chooses among the options of a group, such as rule or dataset.")
        return value.filter(list(options))
    if isinstance(value, IntervalSweep):
        raise InputError(f"{key}={text} is not a grid. Use range(...) or logspace(...).")
    if isinstance(value, RangeSweep):
        return _range(key, text, value)
    if isinstance(value, ChoiceSweep):
        return [_plain(each) for each in value.list]
    return _from_python(key, _plain(value))


def _range(key: str, text: str, sweep: RangeSweep) -> Sequence[Any]:
    bounds: tuple[Any, Any, Any] = sweep.start, sweep.stop, sweep.step
    start, stop, step = bounds
    if not step or not all(math.isfinite(each) for each in bounds):
        raise InputError(f"{key}={text} needs finite bounds and a step that is not 0.")
    if all(each == int(each) for each in bounds):
        return range(*map(int, bounds))
    if (stop - start) / step > LONGEST_AXIS:
        raise InputError(f"{key} has more than {LONGEST_AXIS:,} values, which is the limit for one axis.")
    # Counted here because Hydra's decimals carry binary rounding: range(0.1,0.4,0.1) would give four values.
    count = math.ceil((stop - start) / step - 1e-9)
    return [float(f"{start + index * step:.14g}") for index in range(count)]


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return [_plain(each) for each in value]
    return value.text if isinstance(value, QuotedString) else value
