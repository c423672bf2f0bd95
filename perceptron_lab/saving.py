"""A module's file: tensors and plain values only, so that opening one runs no code."""

__lazy_modules__ = ["scipy.sparse"]

import io
import os
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array

from perceptron_lab.datasets.expansion import Expansion
from perceptron_lab.datasets.sparse import SparseDraws, is_sparse_matrix
from perceptron_lab.datasets.tabular.encoding import Encoder, Scaling
from perceptron_lab.datasets.tabular.schema import Schema
from perceptron_lab.errors import InputError
from perceptron_lab.keys import VERSION_1_MEANINGS
from perceptron_lab.writing import write_whole

FORMAT_VERSION = 3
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
    content = io.BytesIO()  # torch would turn a full disk's error into one that does not say so
    torch.save(stored, content)
    write_whole(Path(path).resolve(), content.getvalue())


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [*map(_plain, value)]
    if isinstance(value, Encoder | Schema | Scaling | Expansion):
        return _plain(vars(value))
    if is_sparse_matrix(value):
        return _plain({"values": value.data, "columns": value.indices, "starts": value.indptr, "shape": value.shape})
    if isinstance(value, np.ndarray | np.generic):
        return torch.from_numpy(np.array(value)) if isinstance(value, np.ndarray) else _plain(value.item())
    if type(value) not in (*PLAIN, torch.Tensor):
        raise InputError(f"Only text and numbers can be saved as labels and names, and {value!r} is neither.")
    return value


def read(path: Location, name: str | None = None) -> dict[str, Any]:
    """What `write` was given, but with arrays as tensors. `name` chooses among several modules of format version 1."""
    try:
        content = Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    try:
        stored = _unpickled(_checked_archive(content))
        if not (isinstance(stored, dict) and "format_version" in stored):
            stored = _from_version_1(_chosen_module(stored, name, path))
        elif name is not None:
            raise InputError(f"{path} holds only one module, so name={name!r} does not apply.")
        if stored["format_version"] > FORMAT_VERSION:
            raise InputError(f"{path} has format version {stored['format_version']}. Update perceptron_lab.")
        if stored["encoder"]:
            stored["encoder"] = _encoder(stored["encoder"], stored["format_version"])
    except (InputError, MemoryError):
        raise
    except Exception:  # zipfile, pickle and torch raise errors of every type on a damaged file
        raise InputError(f"{path} is damaged, or is not from PerceptronBatch.save.") from None
    return stored


def _checked_archive(content: bytes) -> bytes:
    """torch writes a zip archive, but never reads its checksums. This copy has only what has passed them."""
    copy = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as archive, zipfile.ZipFile(copy, "w") as checked:
        for member in archive.infolist():
            checked.writestr(member.filename, archive.read(member))
    return copy.getvalue()


def _unpickled(archive: bytes) -> Any:
    names = torch.serialization.get_unsafe_globals_in_checkpoint(io.BytesIO(archive))
    dtypes = [type(np.dtype(code)) for code in np.typecodes["All"]]
    with torch.serialization.safe_globals([*map(_stand_in, names), *dtypes]):
        return torch.load(io.BytesIO(archive), map_location="cpu", weights_only=True)


def _encoder(stored: dict[str, Any], version: int) -> Encoder:
    words: dict[str, Any] = {"tokens": "two_letters"} if version <= 2 else {}
    expansion = _expansion(_as_arrays(stored["expansion"])) if stored.get("expansion") else None
    return Encoder(Schema(**stored["schema"], **words), Scaling(**_as_arrays(stored["scaling"])), expansion)


def _expansion(fields: dict[str, Any]) -> Expansion:
    if isinstance(fields["landmarks"], dict):
        sparse = _as_arrays(fields["landmarks"])
        matrix = csr_array((sparse["values"], sparse["columns"], sparse["starts"]), shape=tuple(sparse["shape"]))
        fields["landmarks"] = SparseDraws.of(matrix).matrix
    return Expansion(**fields)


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


def _modules_in(value: Any, place: tuple[str, ...] = ()) -> Iterator[tuple[str, Any]]:
    """Each module, after its dotted name. `torch.save` may have been given it in a dict, a list or another module."""
    if isinstance(value, _Record) and "recipe" in vars(value):
        yield ".".join(place), value
    elif isinstance(value, _Record):
        yield from _modules_in(vars(value).get("_modules"), place)
    elif isinstance(value, dict | list | tuple):
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _modules_in(each, (*place, str(key)))


def _chosen_module(stored: Any, name: str | None, path: Location) -> Any:
    modules = dict(_modules_in(stored))
    if not modules:
        raise ValueError("it holds no module of format version 1")
    if name is None and len(modules) == 1:
        return next(iter(modules.values()))
    if name not in modules:
        raise InputError(f"{path} holds the modules {', '.join(map(repr, modules))}. Choose one, with name=...")
    return modules[name]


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
