"""Writes and reads a module's file. It holds only tensors and plain values, so that opening one runs no code."""

__lazy_modules__ = ["scipy.sparse"]

import io
import os
import zipfile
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
from perceptron_lab.migrations import FORMAT_VERSION
from perceptron_lab.migrations.modules import safe_globals, upgrade_module
from perceptron_lab.writing import write_whole

PLAIN = (str, int, float, bool, type(None))

type Location = str | os.PathLike[str]


def write(path: Location, contents: dict[str, Any]) -> None:
    """Saves the contents, which may hold plain values, arrays, tensors and an `Encoder`."""
    stored = _storable({"format_version": FORMAT_VERSION, **contents})
    archive = io.BytesIO()  # torch would turn a full disk's error into one that does not say so
    torch.save(stored, archive)
    write_whole(Path(path).resolve(), archive.getvalue())


def _storable(value: Any) -> Any:
    """The value as dicts, lists, tensors and plain values."""
    if isinstance(value, dict):
        return {key: _storable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_storable(item) for item in value]
    if isinstance(value, Encoder | Schema | Scaling | Expansion):
        return _storable(vars(value))
    if is_sparse_matrix(value):
        return _storable({"values": value.data, "columns": value.indices, "starts": value.indptr, "shape": value.shape})
    if isinstance(value, np.ndarray):
        return torch.from_numpy(np.array(value))
    if isinstance(value, np.generic):
        return _storable(value.item())
    if type(value) not in (*PLAIN, torch.Tensor):
        raise InputError(f"Only text and numbers can be saved as labels and names, and {value!r} is neither.")
    return value


def read(path: Location, name: str | None = None) -> dict[str, Any]:
    """Returns what `write` was given, but with arrays as tensors. `name` chooses in a file of several modules."""
    try:
        archive = Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    try:
        stored = _unpickled(_checked_copy(archive))
        contents = upgrade_module(stored, name, path)
        if contents["encoder"]:
            contents["encoder"] = _encoder_from(contents["encoder"])
    except (InputError, MemoryError):
        raise
    except Exception:  # zipfile, pickle and torch raise errors of every type on a damaged file
        raise InputError(f"{path} is damaged, or is not from PerceptronBatch.save.") from None
    return contents


def _checked_copy(archive: bytes) -> bytes:
    """A copy of a zip archive, made of members that have passed their checksums. torch never checks them."""
    copy = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(archive)) as original, zipfile.ZipFile(copy, "w") as checked:
        for member in original.infolist():
            checked.writestr(member.filename, original.read(member))
    return copy.getvalue()


def _unpickled(archive: bytes) -> Any:
    pickled_names = torch.serialization.get_unsafe_globals_in_checkpoint(io.BytesIO(archive))
    with torch.serialization.safe_globals(safe_globals(pickled_names)):
        return torch.load(io.BytesIO(archive), map_location="cpu", weights_only=True)


def _encoder_from(stored: dict[str, Any]) -> Encoder:
    schema = Schema(**stored["schema"])
    scaling = Scaling(**_with_arrays(stored["scaling"]))
    expansion = _expansion_from(stored["expansion"]) if stored["expansion"] else None
    return Encoder(schema, scaling, expansion)


def _expansion_from(stored: dict[str, Any]) -> Expansion:
    fields = _with_arrays(stored)
    if isinstance(fields["landmarks"], dict):
        fields["landmarks"] = _sparse_matrix_from(fields["landmarks"])
    return Expansion(**fields)


def _sparse_matrix_from(stored: dict[str, Any]) -> Any:
    arrays = _with_arrays(stored)
    matrix = csr_array((arrays["values"], arrays["columns"], arrays["starts"]), shape=tuple(arrays["shape"]))
    return SparseDraws.of(matrix).matrix


def _with_arrays(fields: dict[str, Any]) -> dict[str, Any]:
    """The fields, with each tensor as a NumPy array."""
    return {name: value.numpy() if isinstance(value, torch.Tensor) else value for name, value in fields.items()}
