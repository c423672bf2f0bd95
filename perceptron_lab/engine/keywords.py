"""Makes a learner from keywords, which are a sweep's keys with or without their group."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from perceptron_lab.engine import checks
from perceptron_lab.errors import InputError, suggest
from perceptron_lab.keys import Key, keys_of
from perceptron_lab.learning.learner import LEARNER_GROUPS, Learner
from perceptron_lab.learning.parts import TIE
from perceptron_lab.registry import Part

type Numbers = dict[str, np.ndarray]  # [model], by key


def from_keywords(given: Mapping[str, Any]) -> tuple[Learner, Numbers]:
    """Check the keywords. Return the learner, and the numbers of which each model has its own."""
    parts = _chosen_parts(given)
    keys, values = _keys_and_defaults(parts)
    for word, value in given.items():
        if word not in parts:
            values[_full_name(word, keys)] = value

    numbers = {name: _checked_array(name, key, values[name]) for name, key in keys.items() if key.is_per_model}
    numbers = _for_each_model(numbers)
    for name, key in keys.items():
        values[name] = numbers[name][0].item() if key.is_per_model else key.checked(name, _as_python(values[name]))

    members = {name: values[name] for name in keys_of(Learner)}
    for group, part in parts.items():
        members[group] = part.with_values({name: values[f"{group}.{name}"] for name in part.values})
    learner = Learner(**members)
    checks.check_formulas(learner)
    checks.check_rates(numbers["lr"], learner.dtype)
    return learner, numbers


def _chosen_parts(given: Mapping[str, Any]) -> dict[str, Part]:
    parts = {group: registry.part(given.get(group, registry.default)) for group, registry in LEARNER_GROUPS.items()}
    if "tie" not in parts["rule"].values:  # it matters to `predict` under any rule
        parts["rule"] = parts["rule"].with_values({"tie": TIE.default})
    return parts


def _keys_and_defaults(parts: Mapping[str, Part]) -> tuple[dict[str, Key], dict[str, Any]]:
    """Return each key that a learner with these parts has, and its value so far, by its dotted name."""
    keys = dict(keys_of(Learner))
    values = {name: key.default for name, key in keys.items()}
    for group, part in parts.items():
        for name, value in part.values.items():
            keys[f"{group}.{name}"] = part.key(name)
            values[f"{group}.{name}"] = value
    return keys, values


def _full_name(word: str, names: Collection[str]) -> str:
    if word in names:
        return word
    matches = [name for name in names if name.partition(".")[2] == word]
    if len(matches) > 1:
        raise InputError(f"{word} could be {' or '.join(matches)}. Give it in full, as **{{'{matches[0]}': ...}}.")
    if not matches:
        words = [name.rpartition(".")[2] for name in names]
        raise InputError(f"With these options there is no keyword {word}. {suggest(word, words)}")
    return matches[0]


def _as_python(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value


def _checked_array(name: str, key: Key, value: Any) -> np.ndarray:
    values = np.ravel(value)
    if not values.size:
        raise InputError(f"{name} holds no values.")
    suspects = values
    if values.dtype.kind in "iuf":  # there may be millions, and these three stand for them all
        first_fraction = values[np.argmax(values != values.round())]
        suspects = np.array([values.min(), values.max(), first_fraction])
    checked = [key.checked(name, suspect) for suspect in suspects.tolist()]
    return values.astype(np.int64 if isinstance(checked[0], int) else float, copy=False)


def _for_each_model(numbers: Numbers) -> Numbers:
    """Repeat each single value, so that every key has one for each model."""
    counts = {name: len(values) for name, values in sorted(numbers.items()) if len(values) > 1}
    if len(set(counts.values())) > 1:
        listed = ", ".join(f"{name} has {count}" for name, count in counts.items())
        raise InputError(f"Give one value, or one for each model, but {listed}.")
    models = max(counts.values(), default=1)
    return {name: np.broadcast_to(values, models).copy() for name, values in numbers.items()}
