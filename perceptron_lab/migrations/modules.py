"""Migrations of a saved `PerceptronBatch`: its file, the extra state in its `state_dict`, and its pickle.

Format 1 had no file of its own. Users pickled the module with `torch.save`, so it is read from its objects' attributes.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from perceptron_lab.errors import InputError
from perceptron_lab.migrations import FORMAT_VERSION, MEANINGS_IN_FORMAT_1, RENAMED_STATE, TOKENS_BEFORE_FORMAT_3

type Contents = dict[str, Any]

NUMPY_GLOBALS = {  # all that unpickling an array needs
    "ndarray": np.ndarray,
    "dtype": np.dtype,
    "_reconstruct": np.ndarray(0).__reduce__()[0],
    "scalar": np.float64().__reduce__()[0],
}
NUMBERS_OUTSIDE_THE_RULE = {"tol": "tol", "scale": "init.scale"}  # from format 1's names to their keys


def upgrade_module(stored: Any, name: str | None, origin: object) -> Contents:
    """What `PerceptronBatch.save` would store now, from whatever a file holds. `origin` names the file in errors.

    `name` chooses among several modules that were pickled together.
    """
    is_pickled_whole = not (isinstance(stored, dict) and "format_version" in stored)
    if is_pickled_whole:
        stored = _module_from_1_to_2(_chosen_module(stored, name, origin))
    elif name is not None:
        raise InputError(f"{origin} holds only one module, so name={name!r} does not apply.")
    if stored["format_version"] > FORMAT_VERSION:
        raise InputError(f"{origin} has format version {stored['format_version']}. Update perceptron_lab.")
    if stored["format_version"] <= 2:
        _module_from_2_to_3(stored)
    stored["progress"] = upgrade_progress(stored["progress"])
    return stored


def upgrade_extra_state(state: Contents) -> Contents:
    """What `PerceptronBatch.get_extra_state` would give now. Format 1 kept neither columns nor progress."""
    state = {"columns": None, "kept_by": None, "progress": {}} | state
    return state | {"progress": upgrade_progress(state["progress"])}


def upgrade_pickled_module(attributes: Contents, progress: Contents) -> Contents | None:
    """What it takes to rebuild the learner and progress of a module that format 2 pickled whole; None for a newer one.

    That is the only way to store an estimator. The attributes that have no place now are removed.
    """
    if "_init" not in attributes:
        return None
    keywords = dict(vars(attributes.pop("learner")))
    keywords.pop("is_plain", None)  # a cached property
    parts = {group: vars(keywords.pop(group)) for group in ("rule", "optimizer", "penalty", "schedule")}
    functions = {group: part["function"] for group, part in parts.items() if part["is_own"]}
    start = attributes.pop("_init")
    parts["init"] = {"name": start.pop("name"), "options": start, "is_own": False}
    if attributes["encoder"]:
        vars(attributes["encoder"].schema).setdefault("tokens", TOKENS_BEFORE_FORMAT_3)
    return {"keywords": keywords, "parts": parts, "functions": functions, "progress": upgrade_progress(progress)}


def upgrade_progress(progress: Contents) -> Contents:
    """A module's training state, as `Run.progress` would give it now. Every saved one passes through here."""
    return {new_name: values for name, values in progress.items() for new_name in RENAMED_STATE.get(name, [name])}


def _module_from_2_to_3(stored: Contents) -> None:
    encoder = stored["encoder"]
    if encoder:
        encoder["schema"]["tokens"] = TOKENS_BEFORE_FORMAT_3
        encoder.setdefault("expansion", None)


class _StandIn:
    """Takes the place of any class or function that a pickle names. It keeps attributes, and runs no code."""


def safe_globals(pickled_names: Iterable[str]) -> list[Any]:
    """What `torch.load` may use for the dotted names in a pickle: NumPy's arrays, and a stand-in for all else."""
    stand_ins = [(_stand_in_for(name), name) for name in pickled_names]
    dtypes = [type(np.dtype(code)) for code in np.typecodes["All"]]
    return [*stand_ins, *dtypes]


def _stand_in_for(dotted_name: str) -> Any:
    module, _, name = dotted_name.rpartition(".")
    package = module.partition(".")[0]
    if package == "numpy" and name in NUMPY_GLOBALS:
        return NUMPY_GLOBALS[name]
    if dotted_name == "builtins.bytes":  # how the data of an empty array is pickled
        return lambda: b""
    return type(name, (_StandIn,), {"defined_in": module})


def _chosen_module(pickled: Any, name: str | None, origin: object) -> Any:
    modules = dict(_modules_in(pickled))
    if not modules:
        raise ValueError("it holds no module of format version 1")
    if name is None and len(modules) == 1:
        (name,) = modules
    if name not in modules:
        names = ", ".join(map(repr, modules))
        raise InputError(f"{origin} holds the modules {names}. Choose one, with name=...")
    return modules[name]


def _modules_in(value: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[str, Any]]:
    """Yields each of our modules, after its dotted name. It may be in a dict, a list or another torch module."""
    if isinstance(value, _StandIn) and "recipe" in vars(value):
        yield ".".join(path), value
    elif isinstance(value, _StandIn):
        yield from _modules_in(vars(value).get("_modules"), path)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _modules_in(item, (*path, str(key)))
    elif isinstance(value, list | tuple):
        yield from _modules_in(dict(enumerate(value)), path)


def _module_from_1_to_2(module: Any) -> Contents:
    attributes = {name: vars(module).get(name) for name in ("features", "classes", "labels", "columns")}
    return attributes | {
        "format_version": 2,
        "encoder": _encoder_of(module.encoder) if module.encoder else None,
        "parts": _parts_of(module),
        "keywords": _keywords_of(module),
        "buffers": dict(module._buffers),
        "progress": {},
    }


def _parts_of(module: Any) -> Contents:
    rule = module.recipe.rule
    rule_options = {"loss": rule.loss, "stop": rule.stop, "tie": rule.tie}
    for name in module._numbers:
        if name not in NUMBERS_OUTSIDE_THE_RULE:
            rule_options[name] = 0.0  # each model's value is among the keywords
    is_users_rule = rule.function.defined_in != "perceptron_lab.rules"
    schedule_options = dict(module.recipe.schedule)
    schedule_name = schedule_options.pop("name")
    return {
        "rule": {"name": rule.function.__name__, "options": rule_options, "is_own": is_users_rule},
        "schedule": {"name": schedule_name, "options": schedule_options, "is_own": False},
    }


def _keywords_of(module: Any) -> Contents:
    keywords = vars(module.recipe) | MEANINGS_IN_FORMAT_1
    del keywords["rule"], keywords["schedule"]
    for name, value in module._init.items():
        key = "init" if name == "name" else f"init.{name}"
        keywords[key] = value
    for name in ("lr", "seed"):
        keywords[name] = module._buffers[name]
    for name, values in module._numbers.items():
        key = NUMBERS_OUTSIDE_THE_RULE.get(name, f"rule.{name}")
        keywords[key] = values
    return keywords


def _encoder_of(encoder: Any) -> Contents:
    table = encoder.model
    features = list(encoder.roles.features)
    levels_by_column = zip(features, encoder.layout.levels, strict=True)
    schema = {
        "source": table.source,
        "width": len(table.columns),
        "labels": [encoder.roles.label],
        "features": features,
        "names": [column.name for column in table.columns] if table.named else [],
        "levels": {column: levels for column, levels in levels_by_column if levels is not None},
    }
    return {"schema": schema, "scaling": vars(encoder.fit)}
