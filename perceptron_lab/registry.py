"""The one door by which a function becomes an option of a group, as `hinge` is of `rule`.

A `Registry` holds a group's built-in options. An `Option` is a function, with its keys and its traits. A `Part` is an
option that has been chosen, with a value for each key. A user's function becomes an `Option` in the same way as ours,
but is not listed.
"""

import re
import runpy
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, NoReturn

import numpy as np

from perceptron_lab import formulas
from perceptron_lab.errors import InputError, first_line, suggest
from perceptron_lab.keys import Key, Number, flag, is_number, whole

type Function = Callable[..., Any]

IN_A_FILE = re.compile(r"(.+\.py):(\w+)")
REGISTRIES: dict[str, "Registry"] = {}  # by group; each adds itself
OWN_KEY_HELP = "A parameter of your own function."


@dataclass(frozen=True)
class NoTraits:
    """The traits of a group whose options have nothing to declare but their keys."""


@dataclass(frozen=True)
class Option:
    """One choice for a group: a function, and what was declared beside it."""

    group: str
    name: str
    function: Function | None  # None if a folder or a saved module only names it
    keys: Mapping[str, Key] = field(compare=False)
    traits: Any = field(compare=False)  # what other code must know of it, in its registry's record of traits
    is_own: bool = False  # whether it is the user's, which may bear a built-in's name

    @property
    def defaults(self) -> dict[str, Any]:
        return {name: key.default for name, key in self.keys.items()}


@dataclass(frozen=True)
class Part:
    """A chosen option, with the values of its keys.

    Those read as attributes, as in `rule.margin`. A key that only other options of the group have reads as None.
    """

    option: Option
    values: Mapping[str, Any]
    label: str  # what results call it: its name, or that of the user's YAML file that is a variant of it

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_"):  # pickle asks for such names before there are any values
            if name in self.values:
                return self.values[name]
            if name in self.registry.keys:
                return None
        raise AttributeError(name)

    @property
    def registry(self) -> "Registry":
        return REGISTRIES[self.option.group]

    @property
    def name(self) -> str:
        return self.option.name

    @property
    def traits(self) -> Any:
        return self.option.traits

    @property
    def is_own(self) -> bool:
        return self.option.is_own

    def is_built_in(self, name: str) -> bool:
        """Return whether this is our option of that name, and not a user's that is called the same."""
        return self.name == name and not self.is_own

    @property
    def has_function(self) -> bool:
        return self.option.function is not None

    @property
    def function(self) -> Function:
        """The option's function. It is an error if that was the user's, and has not been given again."""
        if self.option.function is None:
            group = self.option.group
            raise InputError(
                f"The {group} {self.name} was your own, and is not stored. "
                f"Name it again, as {group}=FILE.py:{self.name} or, in Python, as the function."
            )
        return self.option.function

    def key(self, name: str) -> Key:
        """Return the key of one of its values."""
        return self.option.keys.get(name) or self.registry.key_for(name, self.values[name])

    def with_values(self, values: Mapping[str, Any]) -> "Part":
        return Part(self.option, {**self.values, **values}, self.label)

    def to_config(self) -> dict[str, Any]:
        """Return it as Hydra holds an option: its name, and then its values."""
        return {"name": self.name, **self.values}


@dataclass(eq=False)
class Registry:
    """A group's built-in options, and what any function must be like to join them. Iterating gives their names."""

    group: str
    default: str
    given: tuple[str, ...] = ()  # the quantities that a function may ask for, beside its own keys
    traits: type = NoTraits  # a dataclass of what an option may declare, with a default for each field
    common_keys: Mapping[str, Key] = field(default_factory=dict)  # that every option has
    advice: str = ""  # for a user whose function has raised an error: a sentence, without its full stop
    has_numbers_per_model: bool = False  # whether its functions are compiled, with their numbers as inputs

    def __post_init__(self) -> None:
        self.options: dict[str, Option] = {}
        self.keys: dict[str, Key] = {}  # of all the options, each as it was first declared
        REGISTRIES[self.group] = self

    def __iter__(self) -> Iterator[str]:
        return iter(self.options)

    def __getitem__(self, name: str) -> Option:
        """Return a built-in option. This never runs a file, so it is safe for a name that a folder holds."""
        if name not in self.options:
            raise InputError(f"There is no {self.group} called {name}. {suggest(name, sorted(self))}")
        return self.options[name]

    def add[F: Function](self, name: str | None = None, /, **declared: Any) -> Callable[[F], F]:
        """Return a decorator that makes a function an option, under its own name unless another is given.

        A keyword is one of the function's keys as a `Key`, or a default for one of the common keys, or a trait.
        """

        def register(function: F) -> F:
            function.declarations = {self.group: declared}  # type: ignore[attr-defined]
            if function.__module__.startswith(f"{__package__}."):
                option = self._declare(name or function.__name__, function, declared)
                self.options[option.name] = option
                for key_name, key in option.keys.items():
                    self.keys.setdefault(key_name, key)
            return function

        return register

    def part(self, given: Any, values: Mapping[str, Any] | None = None) -> Part:
        """Choose an option by its name, its function or `FILE.py:NAME`. Keys with no value take their defaults."""
        if isinstance(given, Part):
            return given.with_values(values or {})
        option = self._option_for(given)
        return Part(option, {**option.defaults, **(values or {})}, option.name)

    def stored_part(self, name: str, values: Mapping[str, Any], is_own: bool, given_again: Any = None) -> Part:
        """Return a part that a folder or a saved module names. A user's has no function until it is given again."""
        if given_again is not None:
            option = self.part(given_again).option
            option = replace(option, name=name, is_own=is_own or option.is_own)
        elif is_own:
            option = self.absent_option(name, is_own=True)
        else:
            option = self[name]
        return self.part(option, values)

    def absent_option(self, name: str, is_own: bool) -> Option:
        """Return an option of which only the name is known. Results that used it can still be read."""
        return Option(self.group, name, None, self.common_keys, self.traits(), is_own)

    def key_for(self, name: str, value: Any) -> Key:
        """Return the key for a parameter of a user's function. Its type is that of this value, its default."""
        if isinstance(value, bool):
            return Key(value, flag, OWN_KEY_HELP)
        if self.has_numbers_per_model:
            return Key(value, Number(), OWN_KEY_HELP, is_per_model=True)
        if is_number(value):
            return Key(value, whole(-1e15, 1e15) if isinstance(value, int) else Number(), OWN_KEY_HELP)
        return Key(value, _plain_value, OWN_KEY_HELP)

    def own_option(self, function: Any) -> Option:
        """Make an option of a user's function. Each of its parameters that has a default is a key."""
        if not callable(function):
            raise InputError(f"{self.group}={function!r} is neither a name nor a function.")
        declared = getattr(function, "declarations", {}).get(self.group, {})
        return self._declare(name_of(function), function, self.own_keys(function) | declared, is_own=True)

    def own_keys(self, function: Function) -> dict[str, Key]:
        """Return the keys that a user's function has without declaring them."""
        try:
            defaults = formulas.defaults(function)
        except ValueError:  # as for a function that is written in C
            raise InputError(f"The {self.group} {name_of(function)} does not name its parameters.") from None
        if "name" in defaults:
            raise InputError(f"The {self.group} {name_of(function)} cannot have a parameter called `name`.")
        return {name: self.key_for(name, value) for name, value in defaults.items() if name not in self.given}

    def _option_for(self, given: Any) -> Option:
        if isinstance(given, Option):
            return given
        if isinstance(given, str):
            in_a_file = IN_A_FILE.fullmatch(given)
            return self._option_for(_from_file(*in_a_file.groups())) if in_a_file else self[given]
        for option in self.options.values():
            if option.function is given:
                return option
        return self.own_option(given)

    def _declare(self, name: str, function: Function, declared: Mapping[str, Any], is_own: bool = False) -> Option:
        trait_names = [trait.name for trait in fields(self.traits)]
        keys = {}
        traits = {}
        for word, value in declared.items():
            if isinstance(value, Key):
                keys[word] = value
            elif word in self.common_keys:
                keys[word] = self.common_keys[word].with_default(value)
            elif word in trait_names:
                traits[word] = value
            else:
                hint = suggest(word, [*trait_names, *self.common_keys])
                raise InputError(f"The {self.group} {name} declares {word}, which means nothing here. {hint}")
        keys |= {word: key for word, key in self.common_keys.items() if word not in keys}
        return Option(self.group, name, function, keys, self.traits(**traits), is_own)


def name_of(function: Any) -> str:
    """Return what results call a user's function, or a `Rule` that holds one."""
    function = getattr(function, "function", function)
    return getattr(function, "__name__", "custom").replace("<lambda>", "custom")


def _plain_value(value: Any) -> Any:
    if not isinstance(value, str | None) and not is_number(value):
        raise InputError("must be a number, a word or null.")
    return value


def _from_file(path: str, name: str) -> Any:
    try:
        namespace = runpy.run_path(path)
    except Exception as error:  # the user's own code may raise anything
        raise InputError(f"{path} cannot be run ({type(error).__name__}: {first_line(error)}).") from None
    if name not in namespace:
        public_names = [known for known in namespace if not known.startswith("_")]
        raise InputError(f"{path} has no {name}. {suggest(name, public_names)}")
    return namespace[name]


def call(part: Part, first: Any, quantities: Mapping[str, Any]) -> Any:
    """Call a part's function with `first`, and with those of its values and of these quantities that it asks for.

    Whatever goes wrong in a user's function becomes one error that names it.
    """
    function = part.function
    known = {**part.values, **quantities}
    if not part.is_own:
        return formulas.apply(function, first, known)
    for name in formulas.inputs(function):
        if name not in known:
            offered = "".join(f"{quantity}, " for quantity in part.registry.given)
            refuse(part, f"asks for `{name}`. After its first parameter it may have {offered}keys with a default")
    try:
        with np.errstate(all="ignore"):  # the caller checks the result
            return formulas.apply(function, first, known)
    except Exception as error:  # the user's own code may raise anything
        failure = f"failed ({type(error).__name__}: {first_line(error)})"
        refuse(part, f"{failure}. {part.registry.advice}" if part.registry.advice else failure)


def as_finite_array(part: Part, what: str, result: Any) -> np.ndarray:
    """Return what a user's function gave as an array of float64, or refuse it."""
    try:
        values = np.asarray(result)
    except (TypeError, ValueError):
        values = np.asarray(None)
    if values.dtype.kind not in "biuf":
        refuse(part, f"must give numbers as its {what}, not {type(result).__name__}")
    if not np.isfinite(values).all():
        refuse(part, f"gives NaN or infinite {what}")
    return values.astype(float, copy=False)


def refuse(part: Part, fault: str) -> NoReturn:
    """Raise the error for a function that cannot be used. `fault` goes on from its name."""
    raise InputError(f"The {part.option.group} {part.name} {fault}.")
