"""Arrays, tensors, lists and DataFrames as tables."""

__lazy_modules__ = ["pandas"]

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from perceptron_lab.datasets.sparse import SparseDraws, is_sparse_matrix, require_memory
from perceptron_lab.datasets.tabular.column import Column
from perceptron_lab.datasets.tabular.labels import from_one_hot
from perceptron_lab.datasets.tabular.table import Table
from perceptron_lab.errors import InputError

NUMBER_KINDS = "iuf"  # of NumPy's dtypes: signed, unsigned and floating


def labelled_table(source: str, data: Any) -> Table:
    """The table of a DataFrame that holds the label, or of a pair (X, y)."""
    if _is_frame(data):
        return plain_table(source, data)
    if not isinstance(data, tuple | list) or len(data) != 2:
        raise InputError(f"{source} must be a DataFrame or a pair (X, y), not {type(data).__name__}.")
    features, labels = data
    if hasattr(labels, "to_frame"):  # a Series, whose name is worth keeping
        labels = labels.to_frame(labels.name or "y")
    return with_labels(plain_table(source, features), plain_table("y", labels))


def with_labels(table: Table, labels: Table) -> Table:
    """The table with its label from another, which has one column, or one for each class."""
    if len(labels) != len(table):
        raise InputError(f"{table.source} has {len(table):,} rows, but {labels.source} has {len(labels):,} labels.")
    if labels.width > 1:
        return table.with_label(from_one_hot(labels, range(labels.width)), "y")
    name = labels.names[0] if labels.names else "y"
    return table.with_label(labels.column(0), name)


def plain_table(source: str, data: Any) -> Table:
    """The table of a DataFrame or an array. A vector is one column, and images are flattened."""
    if _is_frame(data):
        return _table_of_frame(source, data)
    if is_sparse_matrix(data):
        return Table(source, SparseDraws.of(data).matrix)
    return _table_of_array(source, _to_numpy(source, data))


def _is_frame(data: Any) -> bool:
    return hasattr(data, "iloc") and data.ndim == 2


def _table_of_frame(source: str, frame: Any) -> Table:
    is_only_numbered = list(frame.columns) == list(range(frame.shape[1]))
    names = [] if is_only_numbered else [str(name) for name in frame.columns]
    columns = [_column(source, series) for _, series in frame.items()]
    return Table.of_columns(source, columns, names)


def _table_of_array(source: str, array: np.ndarray) -> Table:
    if array.ndim == 0 or array.size == 0:
        raise InputError(f"{source} must hold rows of features, not an array of shape {array.shape}.")
    array = array.reshape(len(array), -1)
    are_binary_features = array.dtype.kind == "b" and array.shape[1] > 1  # a lone column may be labels
    if array.dtype.kind not in NUMBER_KINDS and not are_binary_features:
        return Table.of_columns(source, [_column(source, values) for values in array.T])
    if array.dtype != np.float64:
        require_memory(source, *array.shape)
    return Table(source, np.require(array, np.float64, ["C", "ALIGNED", "WRITEABLE"]))


def _to_numpy(source: str, data: Any) -> np.ndarray:
    if hasattr(data, "detach"):
        tensor = data.detach().cpu().to_dense()
        if tensor.is_floating_point():  # perhaps of a type that NumPy lacks
            tensor = tensor.double()
        return tensor.numpy()
    if np.ma.is_masked(data):
        return np.where(data.mask, np.array(None), data.data)
    try:
        return np.asarray(data)
    except (ValueError, TypeError, RuntimeError):
        raise InputError(f"{source} is not a table of values. Give rows that are all of one length.") from None


def _column(source: str, values: Any) -> Column:
    """The column of a Series or a vector."""
    if values.dtype.kind == "c":
        raise InputError(f"{source} holds complex numbers. Give real ones.")
    if values.dtype.kind not in NUMBER_KINDS:
        return _column_of_words(source, values)
    if hasattr(values, "iloc"):
        return Column(values.to_numpy(float, na_value=np.nan))
    return Column(values.astype(float))


def _column_of_words(source: str, values: Any) -> Column:
    try:
        codes, distinct = pd.factorize(values)
    except TypeError:
        raise InputError(f"{source} holds lists or the like. Give one value a cell.") from None
    words = [word.decode(errors="replace") if isinstance(word, bytes) else word for word in distinct.tolist()]
    column = Column.of_words(words, codes)
    if values.dtype.kind == "b":
        return replace(column, nominal=False)
    if isinstance(values.dtype, pd.CategoricalDtype):
        return replace(column, nominal=True)
    return column
