"""Finds the user's own functions among a sweep's keys: given as such, or as `FILE.py:NAME`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from perceptron_lab.config.request import Request
from perceptron_lab.configuration import GROUPS
from perceptron_lab.errors import InputError
from perceptron_lab.registry import IN_A_FILE, Part


def own_parts(values: Mapping[str, Any]) -> dict[str, Part]:
    """Return the functions among these keys' values, for `Sources.parts`. The files that they name are run."""
    parts: dict[str, Part] = {}
    for group in GROUPS:
        choices = _listed(values.get(group))
        taken = [choice for choice in choices if _is_a_name(choice)]
        for choice in choices:
            if _is_a_name(choice):
                continue
            part = GROUPS[group].part(choice)
            if part.name in taken:
                raise InputError(
                    f"Two options of {group} are called {part.name}. Define each with `def` and its own name."
                )
            taken.append(part.name)
            parts[f"{group}={part.name}"] = part
    return parts


def with_own_parts(request: Request) -> tuple[Request, dict[str, Part]]:
    """Return the request with each function under its name, as one more option of its group; and `own_parts`."""
    parts = own_parts(request.values)
    values = dict(request.values)
    for group in {part.option.group for part in parts.values()}:
        names = (part.name for part in parts.values() if part.option.group == group)
        values[group] = [choice if _is_a_name(choice) else next(names) for choice in _listed(values[group])]
    own_options = [part.option for part in parts.values() if part.is_own]
    return replace(request, values=values, own_options=own_options), parts


def naming_keys(typed_keys: Mapping[str, Any]) -> list[str]:
    """Return the words that name the same functions again, in another command: each is `GROUP=FILE.py:NAME,...`."""
    words = []
    for group in GROUPS:
        functions = [choice for choice in _listed(typed_keys.get(group)) if not _is_a_name(choice)]
        if functions:
            words.append(f"{group}={','.join(functions)}")
    return words


def _listed(value: Any) -> list[Any]:
    if value is None:
        return []
    if isinstance(value, str):
        return value.strip("[]").split(",")
    if hasattr(value, "tolist"):
        return _listed(value.tolist())
    return list(value) if isinstance(value, list | tuple) else [value]


def _is_a_name(value: Any) -> bool:
    return isinstance(value, str) and not IN_A_FILE.fullmatch(value)
