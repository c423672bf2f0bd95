"""A learner's rule, optimizer, penalty and schedule: each a function, with the values of its own parameters."""

import inspect
import re
import runpy
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from perceptron_lab import catalog, keys
from perceptron_lab.errors import InputError, first_line, suggest
from perceptron_lab.formulas import Formula, inputs, parameters
from perceptron_lab.learning import optimizers, penalties, rules, schedules

MODULES = {"rule": rules, "optimizer": optimizers, "penalty": penalties, "schedule": schedules}
OF_A_STEP = ("weight", "direction", "rate", "step", "is_bias")
GIVEN = {  # what each kind of function may ask for, beside its own parameters
    "rule": ("score", "target", "output", "rate", "norm"),
    "optimizer": OF_A_STEP,
    "penalty": ("optimize", *OF_A_STEP),
    "schedule": ("epoch", "step"),
}
IN_A_FILE = re.compile(r"(.+\.py):(\w+)")


@dataclass(frozen=True)
class Rule:
    """A rule function, with the loss that reports on it and the stop test that suits it.

    `loss` is zero_one, squared, absolute, hinge or log; left out, it is zero_one for classes and squared for
    regression. `options` holds each number that the function or the loss asks for, such as `margin`.
    """

    function: Formula
    loss: str | None = None
    stop: str | None = None
    tie: str = "negative"
    options: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for key in ("loss", "stop", "tie"):
            keys.checked(f"rule.{key}", getattr(self, key))


@dataclass(frozen=True)
class Part:
    name: str
    function: Formula | None  # None for a user's own that was saved, until it is given again
    options: Mapping[str, Any]  # the keys of its file in configs/, but `name`
    _: KW_ONLY
    is_own: bool = False

    @classmethod
    def built_in(cls, group: str, name: str) -> "Part":
        """For a name that a folder or a saved module holds, which must never lead to a file."""
        catalog.defaults(group, name)  # which refuses any other
        return cls.of(group, name)

    @classmethod
    def of(cls, group: str, given: Any) -> "Part":
        """From a built-in's name or function; or from the user's function, `Rule`, or `FILE.py:NAME`."""
        if isinstance(given, Part):
            return given
        if isinstance(given, str):
            return (
                cls.of(group, _from_file(*found.groups()))
                if (found := IN_A_FILE.fullmatch(given))
                else _built_in(group, given)
            )
        named = (
            {key: getattr(given, key) for key in ("loss", "stop", "tie")} | dict(given.options)
            if isinstance(given, Rule)
            else {}
        )
        if not callable(function := given.function if isinstance(given, Rule) else given):
            raise InputError(f"{group}={given!r} is neither a name nor a function.")
        if not named and inspect.getmodule(function) is MODULES[group]:
            return _built_in(group, function.__name__)
        name = getattr(function, "__name__", "custom").replace("<lambda>", "custom")
        return cls(name, function, _options(group, function, named), is_own=True)

    def to_config(self) -> dict[str, Any]:
        return {"name": self.name} | {key: value for key, value in self.options.items() if value is not None}

    def formula(self, group: str) -> Formula:
        if not self.function:
            raise InputError(f"The {group} {self.name} was your own, and is not stored. Name it again, as {group}=...")
        return self.function


def _built_in(group: str, name: str) -> Part:
    function, known = getattr(MODULES[group], name, None), catalog.options_of(group)
    if name not in known and not inspect.isfunction(function):
        raise InputError(f"There is no {group} called {name}. {suggest(name, known)}")
    config = dict(catalog.defaults(group, name)) if name in known else {"name": name}
    function = getattr(MODULES[group], config.pop("name"))
    return Part(name, function, _options(group, function, config))


def _options(group: str, function: Formula, config: Mapping[str, Any]) -> dict[str, Any]:
    defaults = {each.name: each.default for each in parameters(function) if each.default is not each.empty}
    if group == "rule":
        has_margin = "margin" in inputs(function) or config.get("loss") == "hinge"
        defaults = {"loss": None, "stop": None, "tie": "negative"} | ({"margin": 1.0} if has_margin else {}) | defaults
    return {name: value for name, value in {**defaults, **config}.items() if name not in GIVEN[group]}


def _from_file(path: str, name: str) -> Any:
    try:
        found = runpy.run_path(path)
    except Exception as error:  # the user's own code may raise anything
        raise InputError(f"{path} cannot be run ({type(error).__name__}: {first_line(error)}).") from None
    if name not in found:
        raise InputError(f"{path} has no {name}. {suggest(name, (each for each in found if each[0] != '_'))}")
    return found[name]
