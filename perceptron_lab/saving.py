"""A module's file: tensors and plain values only, so that opening one runs no code."""

import os
import pickle
from typing import Any

import numpy as np
import torch

from perceptron_lab.datasets.expansion import Expansion
from perceptron_lab.datasets.tabular.encoding import Encoder, Scaling
from perceptron_lab.datasets.tabular.schema import Schema
from perceptron_lab.errors import InputError
from perceptron_lab.keys import VERSION_1_MEANINGS

FORMAT_VERSION = 2
PLAIN = (str, int, float, bool, type(None))
NUMPY_NAMES = {
    "ndarray": np.ndarray,
    "dtype": np.dtype,
    "_reconstruct": np.ndarray(0).__reduce__()[0],
    "scalar": np.float64().__reduce__()[0],
}

type Location = str | os.PathLike[str]


def write(path: Location, contents: dict[str, Any]) -> None:
    stored = _plain({"format_version": FORMAT_VERSION, **contents})
    torch.save(stored, path)


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [*map(_plain, value)]
    if isinstance(value, Encoder | Schema | Scaling | Expansion):
        return _plain(vars(value))
    if isinstance(value, np.ndarray | np.generic):
        return torch.from_numpy(np.array(value)) if isinstance(value, np.ndarray) else _plain(value.item())
    if type(value) not in (*PLAIN, torch.Tensor):
        raise InputError(f"Only text and numbers can be saved as labels and names, and {value!r} is neither.")
    return value


def read(path: Location) -> dict[str, Any]:
    """What `write` was given, but with arrays as tensors."""
    try:
        names = torch.serialization.get_unsafe_globals_in_checkpoint(path)
        with torch.serialization.safe_globals([*map(_stand_in, names), *map(type, map(np.dtype, np.typecodes["All"]))]):
            stored = torch.load(path, map_location="cpu", weights_only=True)
        stored = _from_version_1(stored) if isinstance(stored, _Record) else stored
        if stored["format_version"] > FORMAT_VERSION:
            raise InputError(f"{path} has format version {stored['format_version']}. Update perceptron_lab.")
        if encoder := stored["encoder"]:
            expansion = Expansion(**_as_arrays(encoder["expansion"])) if encoder.get("expansion") else None
            stored["encoder"] = Encoder(
                Schema(**encoder["schema"]), Scaling(**_as_arrays(encoder["scaling"])), expansion
            )
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except (pickle.UnpicklingError, RuntimeError, KeyError, TypeError, AttributeError, ValueError, IndexError) as error:
        raise (
            error
            if isinstance(error, InputError)
            else InputError(f"{path} is damaged, or is not from PerceptronBatch.save.")
        ) from None
    return stored


def _as_arrays(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: each.numpy() if isinstance(each, torch.Tensor) else each for name, each in fields.items()}


class _Record:
    """Stands for any class or function that a pickle names, and does nothing."""


def _stand_in(name: str) -> tuple[Any, str]:
    module, _, own = name.rpartition(".")
    if module.partition(".")[0] == "numpy" and own in NUMPY_NAMES:
        return NUMPY_NAMES[own], name
    if name == "builtins.bytes":  # how the data of an empty array is pickled
        return lambda: b"", name
    return type(own, (_Record,), {"home": module}), name


def _from_version_1(module: Any) -> dict[str, Any]:
    """That release kept a module by `torch.save`, as its objects' attributes."""
    keywords, buffers = vars(module.recipe) | VERSION_1_MEANINGS, dict(module._buffers)
    rule, schedule = keywords.pop("rule"), dict(keywords.pop("schedule"))
    parts = {"rule": {"name": rule.function.__name__, "is_own": rule.function.home != "perceptron_lab.rules"}}
    parts["rule"]["options"] = {"loss": rule.loss, "stop": rule.stop, "tie": rule.tie}
    parts["rule"]["options"] |= {name: 0.0 for name in module._numbers if name not in ("tol", "scale")}
    parts["schedule"] = {"name": schedule.pop("name"), "options": schedule, "is_own": False}
    keywords |= {"init": module._init["name"]} | {
        f"init.{key}": value for key, value in module._init.items() if key != "name"
    }
    keywords |= {"lr": buffers["lr"], "seed": buffers["seed"]}
    keywords |= {
        {"tol": "tol", "scale": "init.scale"}.get(name, f"rule.{name}"): each for name, each in module._numbers.items()
    }
    stored = {name: vars(module).get(name) for name in ("features", "classes", "labels", "columns", "encoder")}
    if encoder := module.encoder:
        table, roles, levels = encoder.model, encoder.roles, encoder.layout.levels
        schema = {
            "source": table.source,
            "width": len(table.columns),
            "labels": [roles.label],
            "features": [*roles.features],
        }
        schema["names"] = [column.name for column in table.columns] * table.named
        schema["levels"] = {index: own for index, own in zip(roles.features, levels, strict=True) if own is not None}
        stored["encoder"] = {"schema": schema, "scaling": vars(encoder.fit)}
    return stored | {"format_version": 1, "parts": parts, "keywords": keywords, "buffers": buffers, "progress": {}}
