"""Refuses held-out rows that are only a copy of other rows."""

import itertools
from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from perceptron_lab.datasets.sparse import is_sparse_matrix
from perceptron_lab.datasets.tabular.column import Column
from perceptron_lab.datasets.tabular.table import Table
from perceptron_lab.errors import InputError


def refuse_copies(tables: Mapping[str, Table]) -> None:
    """Raise an error if any two of the training, test and validation tables have the same rows."""
    for original, copy in itertools.combinations(tables, 2):
        if _have_the_same_rows(tables[copy], tables[original]):
            original_name = "training" if original == "train" else original
            raise InputError(
                f"The {copy} rows, in {tables[copy].source}, are the same as the {original_name} "
                f"rows. Give other rows, or hold some out with dataset.{copy}_fraction."
            )


def _have_the_same_rows(first: Table, second: Table) -> bool:
    """Whether both have just the same rows, in any order. Named columns may be in any order too."""
    if first.numbers.shape != second.numbers.shape or first.width != second.width:
        return False
    if is_sparse_matrix(first.numbers) and is_sparse_matrix(second.numbers):
        return _make_the_same_rows(_pair_sparse_columns(first, second))
    return _make_the_same_rows(_pair_columns(first, second))


def _pair_columns(first: Table, second: Table) -> Iterator[tuple[Column, Column]]:
    """Each column of the first table with its like in the second: by name if the names agree, or else by place."""
    places = list(range(first.width))
    if len(set(first.names)) == first.width and set(first.names) == set(second.names):
        place_of = {name: place for place, name in enumerate(second.names)}
        places = [place_of[name] for name in first.names]
    for index, place in enumerate(places):
        yield first.column(index), second.column(place)


def _pair_sparse_columns(first: Table, second: Table) -> Iterator[tuple[Column, Column]]:
    """As `_pair_columns`, but one weighted sum stands for all of a matrix's columns, which are too many to walk."""
    factors = np.sqrt(np.arange(first.numbers.shape[1]) + 2)  # so that rows that differ get different sums
    yield Column(first.numbers @ factors), Column(second.numbers @ factors)
    for index, column in first.separate_columns.items():
        yield column, second.column(index)


def _make_the_same_rows(pairs: Iterable[tuple[Column, Column]]) -> bool:
    """Whether the pairs' first columns make the same rows as their second. It stops at a pair that differs."""
    firsts = []
    seconds = []
    for first, second in pairs:
        if first.nominal:
            firsts.append(first.positions_in(first.levels))
            seconds.append(second.positions_in(first.levels))
        else:
            firsts.append(first.numbers)
            seconds.append(second.numbers)
        if not np.array_equal(np.sort(firsts[-1]), np.sort(seconds[-1]), equal_nan=True):
            return False
    return np.array_equal(_with_rows_sorted(firsts), _with_rows_sorted(seconds), equal_nan=True)


def _with_rows_sorted(columns: list[np.ndarray]) -> np.ndarray:
    return np.array(columns)[:, np.lexsort(columns)]
