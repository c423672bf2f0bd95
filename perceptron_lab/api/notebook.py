"""`sweep`, `resume` and `load`, as Python functions."""

import dataclasses
import logging
import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from perceptron_lab.api import completion, planning
from perceptron_lab.api.own_parts import own_parts, with_own_parts
from perceptron_lab.api.placement import Machine
from perceptron_lab.api.results import OpenedSweep
from perceptron_lab.api.sweep_result import Sweep
from perceptron_lab.config.request import Request
from perceptron_lab.datasets import FROM_PYTHON
from perceptron_lab.errors import InputError
from perceptron_lab.learning.parts import Rule
from perceptron_lab.registry import name_of
from perceptron_lab.sweeps.sources import Sources
from perceptron_lab.sweeps.store import Store
from perceptron_lab.text import printable

type Folder = str | os.PathLike[str]
type Override = str | Mapping[str, Any]


def sweep(
    *overrides: Override,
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
    and the other groups may be, or include, functions of your own. With `views=False` only the tables are written.
    """
    command = _call_text(overrides, values, data=data, test_data=test_data, config_dir=config_dir)
    request = _request_for([*overrides, values], config_name, config_dir)
    if folder:
        request = dataclasses.replace(request, folder=os.fspath(folder))
    if data is not None:
        request = _with_data(request, has_test_data=test_data is not None)
    elif test_data is not None:
        raise InputError("test_data needs data. For a file's test set, use dataset.test_path.")
    request, parts = with_own_parts(request)

    sources = Sources(data, test_data, parts)
    store = planning.begin(request, sources, command)
    for line in store.manifest.plan.descriptions(only_users_data=True):
        logging.getLogger(__name__).warning(printable(line))  # the least level that a notebook shows
    return Sweep(completion.complete(store, sources, Machine(), figures=() if views else None))


def resume(
    folder: Folder, *, data: Any = None, test_data: Any = None, files: Sequence[Folder] = (), **functions: Any
) -> Sweep:
    """Finish an interrupted sweep. Pass again any data, any function of your own (as in `rule=`), and moved `files`."""
    store = Store(Path(folder))
    sources = _sources(data, test_data, files, functions)
    if store.is_done():
        return Sweep(OpenedSweep(store, sources))
    return Sweep(completion.complete(store, sources, Machine()))


def load(
    folder: Folder, *, data: Any = None, test_data: Any = None, files: Sequence[Folder] = (), **functions: Any
) -> Sweep:
    """Open a sweep's folder. The keywords are as for `resume`, and are needed only for `Sweep.model`."""
    opened = OpenedSweep(Store(Path(folder)), _sources(data, test_data, files, functions))
    if opened.partial:
        warnings.warn(f"{folder} is partial: {opened.finished_runs:,} of {opened.plan.runs:,} rows.", stacklevel=2)
    return Sweep(opened)


def _sources(data: Any, test_data: Any, files: Sequence[Folder], functions: Mapping[str, Any]) -> Sources:
    return Sources(data, test_data, own_parts(functions), [os.fspath(file) for file in files])


def _request_for(overrides: Sequence[Override], config_name: str, config_dir: Folder | None) -> Request:
    """Return the request for some keys, which are given as command-line text or by name. The latter prevail."""
    texts = []
    values: dict[str, Any] = {}
    for override in overrides:
        if isinstance(override, str):
            texts.append(override)
        else:
            values.update(override)
    for key in list(values):
        if key == "experiment" or key.startswith("hydra"):  # these are Hydra's to read
            value = values.pop(key) or "null"
            texts.append(f"{key}={value}")
    request = Request.parse(texts, name=config_name, user_dir=Path(config_dir) if config_dir else None)
    return dataclasses.replace(request, values={**request.values, **values})


def _with_data(request: Request, has_test_data: bool) -> Request:
    """Return the request with the data in memory as the dataset `arrays`."""
    values = dict(request.values)
    datasets = values.setdefault("dataset", FROM_PYTHON)
    if FROM_PYTHON not in str(datasets):
        raise InputError("Both data and dataset are given. To train on both, add `arrays` to the datasets.")
    return dataclasses.replace(request, values=values, has_data=True, has_test_data=has_test_data)


def _call_text(overrides: Sequence[Override], values: Mapping[str, Any], **objects: Any) -> str:
    """Return the call of `sweep` as Python, for the folder's record. The `objects` go by their names alone."""
    arguments = [_value_text(override) for override in overrides]
    arguments += [f"{name}={name}" for name, value in objects.items() if value is not None]
    for key, value in values.items():
        if key.isidentifier():
            arguments.append(f"{key}={_value_text(value)}")
        else:
            arguments.append(f"**{_value_text({key: value})}")
    return f"perceptron_lab.sweep({', '.join(arguments)})"


def _value_text(value: Any) -> str:
    if isinstance(value, dict):
        entries = ", ".join(f"{key!r}: {_value_text(item)}" for key, item in value.items())
        return f"{{{entries}}}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_value_text, value))}]"
    if isinstance(value, Rule) or callable(value):
        return name_of(value)
    if isinstance(value, Path):
        return repr(os.fspath(value))
    if hasattr(value, "tolist"):
        return repr(value.tolist())
    return repr(value)
