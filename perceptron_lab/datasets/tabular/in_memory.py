"""Arrays, tensors, lists and DataFrames as tables."""

__lazy_modules__ = ["pandas"]

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from perceptron_lab.datasets.sparse import SparseDraws, is_sparse_matrix, require_memory
from perceptron_lab.datasets.tabular.labels import from_one_hot
from perceptron_lab.datasets.tabular.table import Column, Table
from perceptron_lab.errors import InputError


def labelled_table(source: str, data: Any) -> Table:
    """From a DataFrame that holds the label, or from a pair (X, y)."""
    if _is_frame(data):
        return plain_table(source, data)
    if not isinstance(data, tuple | list) or len(data) != 2:
        raise InputError(f"{source} must be a DataFrame or a pair (X, y), not {type(data).__name__}.")
    labels = data[1].to_frame(data[1].name or "y") if hasattr(data[1], "to_frame") else data[1]
    return with_labels(plain_table(source, data[0]), plain_table("y", labels))


def with_labels(table: Table, labels: Table) -> Table:
    """`labels` has one column, or one for each class."""
    if len(labels) != len(table):
        raise InputError(f"{table.source} has {len(table):,} rows, but {labels.source} has {len(labels):,} labels.")
    if labels.width > 1:
        return table.with_label(from_one_hot(labels, range(labels.width)), "y")
    return table.with_label(labels.column(0), labels.names[0] if labels.names else "y")


def plain_table(source: str, data: Any) -> Table:
    """From a DataFrame or an array. A vector is one column, and images are flattened."""
    if _is_frame(data):
        names = [*map(str, data.columns)] if list(data.columns) != list(range(data.shape[1])) else []
        return Table.of_columns(source, [_column(source, series) for _, series in data.items()], names)
    if is_sparse_matrix(data):
        return Table(source, SparseDraws.of(data).matrix)
    array = _to_numpy(source, data)
    if array.ndim == 0 or array.size == 0:
        raise InputError(f"{source} must hold rows of features, not an array of shape {array.shape}.")
    array = array.reshape(len(array), -1)
    if array.dtype.kind in "iuf" or (array.dtype.kind == "b" and array.shape[1] > 1):
        if array.dtype != np.float64:
            require_memory(source, *array.shape)
        return Table(source, np.require(array, np.float64, ["C", "ALIGNED", "WRITEABLE"]))
    return Table.of_columns(source, [_column(source, values) for values in array.T])


def _is_frame(data: Any) -> bool:
    return hasattr(data, "iloc") and data.ndim == 2


def _to_numpy(source: str, data: Any) -> np.ndarray:
    if hasattr(data, "detach"):  # a tensor, which may be of a type that NumPy lacks
        data = data.detach().cpu().to_dense()
        return (data.double() if data.is_floating_point() else data).numpy()
    if np.ma.is_masked(data):
        return np.where(data.mask, np.array(None), data.data)
    try:
        return np.asarray(data)
    except (ValueError, TypeError, RuntimeError):
        raise InputError(f"{source} is not a table of values. Give rows that are all of one length.") from None


def _column(source: str, values: Any) -> Column:
    """From a Series or a vector."""
    if values.dtype.kind in "iuf":
        return Column(values.to_numpy(float, na_value=np.nan) if hasattr(values, "iloc") else values.astype(float))
    if values.dtype.kind == "c":
        raise InputError(f"{source} holds complex numbers. Give real ones.")
    try:
        codes, distinct = pd.factorize(values)
    except TypeError:
        raise InputError(f"{source} holds lists or the like. Give one value a cell.") from None
    column = Column.of_words(
        [w.decode(errors="replace") if isinstance(w, bytes) else w for w in distinct.tolist()], codes
    )
    if values.dtype.kind == "b":
        return replace(column, nominal=False)
    return replace(column, nominal=True) if isinstance(values.dtype, pd.CategoricalDtype) else column
