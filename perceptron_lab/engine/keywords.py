"""A learner from keywords: a sweep's keys, with or without their group."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from perceptron_lab import catalog, keys
from perceptron_lab.engine.checks import check_rates
from perceptron_lab.errors import InputError, suggest
from perceptron_lab.learning.learner import Learner
from perceptron_lab.learning.parts import MODULES, Part

OWN_TO_A_MODEL = ("lr", "seed", "tol", "init.scale")


def from_keywords(given: Mapping[str, Any]) -> tuple[Learner, dict[str, Any], dict[str, np.ndarray]]:
    """The learner, the keys of its init, and the numbers of which each model has its own."""
    parts = {group: Part.of(group, given.get(group, catalog.default_option(group))) for group in MODULES}
    init = dict(catalog.defaults("init", given.get("init", catalog.default_option("init"))))
    config = {key: catalog.defaults("", "config")[key] for key in (*Learner.plain_keys(), "lr", "seed", "tol")}
    for group, options in {"init": init, **{group: part.options for group, part in parts.items()}}.items():
        config |= {f"{group}.{name}": value for name, value in options.items() if name != "name"}
    config |= {_full_key(word, config): value for word, value in given.items() if word not in keys.GROUPS}

    numbers = {
        key: _checked_array(key, value)
        for key, value in config.items()
        if key in OWN_TO_A_MODEL or keys.is_own_number(key, value)
    }
    if len({len(values) for values in numbers.values()} - {1}) > 1:
        counts = ", ".join(f"{key} has {len(values)}" for key, values in sorted(numbers.items()) if len(values) > 1)
        raise InputError(f"Give one value, or one for each model, but {counts}.")
    for key, value in config.items():
        config[key] = (
            numbers[key][0].item()
            if key in numbers
            else keys.checked(key, value.tolist() if hasattr(value, "tolist") else value)
        )
    for group, part in parts.items():
        parts[group] = replace(part, options={name: config[f"{group}.{name}"] for name in part.options})
    plain = {key: config[key] for key in Learner.plain_keys()}
    learner = Learner(parts["rule"], parts["optimizer"], parts["penalty"], parts["schedule"], **plain)
    for graph, part in ((learner.rule_graph, learner.rule), (learner.step_graph, learner.optimizer)):
        if part.function and learner.penalty.function:
            graph()  # which refuses a function that no kernel could run
    check_rates(numbers["lr"], learner.dtype)
    init = {name: config.get(f"init.{name}", value) for name, value in init.items() if name != "scale"}
    return learner, init, dict(zip(numbers, map(np.array, np.broadcast_arrays(*numbers.values())), strict=True))


def _full_key(word: str, known: Mapping[str, Any]) -> str:
    matches = [word] if word in known else [key for key in known if key.partition(".")[2] == word]
    if len(matches) > 1:
        raise InputError(f"{word} could be {' or '.join(matches)}. Give it in full, as **{{'{matches[0]}': ...}}.")
    if not matches:
        raise InputError(
            f"With these options there is no keyword {word}. {suggest(word, (k.rpartition('.')[2] for k in known))}"
        )
    return matches[0]


def _checked_array(key: str, value: Any) -> np.ndarray:
    values = np.ravel(value)
    if not values.size:
        raise InputError(f"{key} holds no values.")
    suspects = (
        values
        if values.dtype.kind not in "iuf"
        else [values.min(), values.max(), values[np.argmax(values != values.round())]]
    )
    for each in np.asarray(suspects).tolist():
        keys.checked(key, each)
    return values.astype(np.int64 if key == "seed" else float, copy=False)
