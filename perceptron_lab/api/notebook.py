"""`sweep`, `resume` and `load`, as Python functions."""

import dataclasses
import logging
import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from perceptron_lab import catalog, keys
from perceptron_lab.api import completion, planning
from perceptron_lab.api.own_parts import own_parts, with_own_parts
from perceptron_lab.api.placement import Machine
from perceptron_lab.api.results import Sweep
from perceptron_lab.config.request import Request
from perceptron_lab.errors import InputError
from perceptron_lab.learning.parts import Part, Rule
from perceptron_lab.sweeps.sources import Sources
from perceptron_lab.sweeps.store import Store
from perceptron_lab.text import printable

type Folder = str | os.PathLike[str]


def sweep(
    *overrides: str | Mapping[str, Any],
    data: Any = None,
    test_data: Any = None,
    folder: Folder | None = None,
    views: bool = True,
    config_dir: Folder | None = None,
    config_name: str = "config",
    **values: Any,
) -> Sweep:
    """Run a sweep, as the command line does, and return its tables.

    Keys are given as keywords (`lr=[0.1, 1]`, `seed=range(100)`), as command-line text (`"init.scale=0.1,1"`)
    or in a dict (`{"init.scale": [0.1, 1]}`). `data` and `test_data` are DataFrames or `(X, y)` pairs. `rule`
    may be, or include, functions and `Rule`s. With `views=False` only the tables are written.
    """
    given = {key: value for each in (*overrides, values) if not isinstance(each, str) for key, value in each.items()}
    command = _as_call([*overrides], values, data=data, test_data=test_data, config_dir=config_dir)
    texts = [each for each in overrides if isinstance(each, str)]
    for key in [key for key in given if key == "experiment" or key.startswith("hydra")]:
        texts.append(f"{key}={given.pop(key) or 'null'}")
    request = Request.parse(texts, name=config_name, user_dir=Path(config_dir) if config_dir else None)

    extra_options = {}
    if data is not None:
        in_memory = {
            key: value
            for key, value in catalog.defaults("dataset", "file").items()
            if f"dataset.{key}" not in keys.PATH_KEYS
        }
        extra_options["dataset"] = {"arrays": in_memory | {"name": "arrays"}}
        if "arrays" not in str(given.setdefault("dataset", request.values.get("dataset", "arrays"))):
            raise InputError("Both data and dataset are given. To train on both, add `arrays` to the datasets.")
    elif test_data is not None:
        raise InputError("test_data needs data. For a file's test set, use dataset.test_path.")
    request = dataclasses.replace(
        request,
        values={**request.values, **given},
        folder=os.fspath(folder) if folder else request.folder,
        extra_options=extra_options,
        has_test_data=test_data is not None,
    )
    request, parts = with_own_parts(request)
    sources = Sources(data, test_data, parts)
    store = planning.begin(request, sources, command)
    for line in store.manifest.plan.descriptions(only_users_data=True):
        logging.getLogger(__name__).warning(printable(line))  # the least level that a notebook shows
    return completion.complete(store, sources, Machine(), figures=() if views else None)


def resume(
    folder: Folder, *, data: Any = None, test_data: Any = None, files: Sequence[Folder] = (), **own: Any
) -> Sweep:
    """Finish an interrupted sweep. Pass again any data, `rule` or `optimizer` of your own, and moved `files`."""
    store, sources = Store(Path(folder)), _sources(data, test_data, files, **own)
    return Sweep(store, sources) if store.is_done() else completion.complete(store, sources, Machine())


def load(folder: Folder, *, data: Any = None, test_data: Any = None, files: Sequence[Folder] = (), **own: Any) -> Sweep:
    """Open a sweep's folder. The keywords are as for `resume`, and are needed only for `Sweep.model`."""
    opened = Sweep(Store(Path(folder)), _sources(data, test_data, files, **own))
    if opened.partial:
        warnings.warn(f"{folder} is partial: {opened.finished_runs:,} of {opened.plan.runs:,} rows.", stacklevel=2)
    return opened


def _sources(data: Any, test_data: Any, files: Sequence[Folder], **own: Any) -> Sources:
    return Sources(data, test_data, own_parts(own), [os.fspath(each) for each in files])


def _as_call(overrides: list[Any], values: dict[str, Any], **objects: Any) -> str:
    def text(value: Any) -> str:
        if isinstance(value, dict):
            return "{" + ", ".join(f"{key!r}: {text(each)}" for key, each in value.items()) + "}"
        if isinstance(value, list | tuple):
            return f"[{', '.join(map(text, value))}]"
        if isinstance(value, Rule) or callable(value):
            return Part.of("rule", value).name
        return repr(
            value.tolist() if hasattr(value, "tolist") else os.fspath(value) if isinstance(value, Path) else value
        )

    words = [*map(text, overrides), *(f"{name}={name}" for name, value in objects.items() if value is not None)]
    words += [
        f"{key}={text(value)}" if key.isidentifier() else f"**{text({key: value})}" for key, value in values.items()
    ]
    return f"perceptron_lab.sweep({', '.join(words)})"
