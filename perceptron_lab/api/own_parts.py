"""Rules and optimizers of the user's own: functions, or `FILE.py:NAME`. A folder keeps only their names."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from perceptron_lab.config.request import Request
from perceptron_lab.errors import InputError
from perceptron_lab.learning.parts import MODULES
from perceptron_lab.registry import IN_A_FILE, Part


def own_parts(values: Mapping[str, Any]) -> dict[str, Part]:
    """For `Sources.parts`. Files that these keys name are run."""
    found: dict[str, Part] = {}
    for group in MODULES.keys() & values.keys():
        for part in (Part.of(group, each) for each in _listed(values[group]) if not _is_a_name(each)):
            if f"{group}={part.name}" in found or part.name in _listed(values[group]):
                raise InputError(
                    f"Two options of {group} are called {part.name}. Define each with `def` and its own name."
                )
            found |= {f"{group}={part.name}": part}
    return found


def with_own_parts(request: Request) -> tuple[Request, dict[str, Part]]:
    """The request with each function under its name, as one more option of its group."""
    parts, values, extra = own_parts(request.values), dict(request.values), dict(request.extra_options)
    for group in {key.partition("=")[0] for key in parts}:
        own = [part for key, part in parts.items() if key.startswith(f"{group}=")]
        extra[group], names = {part.name: part.to_config() for part in own if part.is_own}, (part.name for part in own)
        values[group] = [each if _is_a_name(each) else next(names) for each in _listed(values[group])]
    return replace(request, values=values, extra_options=extra), parts


def _listed(value: Any) -> list[Any]:
    if isinstance(value, str):
        return value.strip("[]").split(",")
    return list(value) if isinstance(value, list | tuple) else [] if value is None else [value]


def _is_a_name(value: Any) -> bool:
    return isinstance(value, str) and not IN_A_FILE.fullmatch(value)
