"""Stratified splits of a table's rows, one for each seed."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from perceptron_lab.errors import InputError
from perceptron_lab.seeding import Purpose, bits, stream_keys


@dataclass(frozen=True, eq=False)
class Split:
    """Each seed lines the rows up, class after class and shuffled within each class.

    Evenly spaced places in that line are held out. They are the same places for every seed, so every
    seed holds out as many rows of each class, in proportion to the class's size.
    """

    strata: list[np.ndarray]  # the rows of each class
    held_out: np.ndarray  # [fold, place]

    @classmethod
    def by_fraction(cls, classes: np.ndarray, fraction: float) -> Self:
        rows = len(classes)
        tested = round(rows * fraction)
        if not 0 < tested < rows:
            empty = "training" if tested else "test"
            raise InputError(f"dataset.test_fraction={fraction:g} of {rows:,} rows leaves no {empty} rows.")
        held_out = np.zeros((1, rows), dtype=bool)
        held_out[0, (2 * np.arange(tested) + 1) * rows // (2 * tested)] = True
        return cls(_strata(classes), held_out)

    @classmethod
    def by_folds(cls, classes: np.ndarray, folds: int) -> Self:
        if folds > len(classes):
            raise InputError(f"dataset.folds={folds} is more than the {len(classes):,} rows. Use fewer folds.")
        return cls(_strata(classes), np.arange(len(classes)) % folds == np.arange(folds)[:, None])

    def rows(self, seeds: np.ndarray, fold: int) -> tuple[np.ndarray, np.ndarray]:
        """The training rows and the test rows, each [seed, row] in the order of the file."""
        keys = stream_keys(seeds, Purpose.SPLIT)[:, None]
        line = np.concatenate([rows[np.argsort(bits(keys, rows))] for rows in self.strata], axis=1)
        held_out = self.held_out[fold]
        return np.sort(line.compress(~held_out, axis=1)), np.sort(line.compress(held_out, axis=1))


def one_test_set(classes: np.ndarray, fraction: float) -> np.ndarray:
    """[row]: whether seed 0 tests on it."""
    return np.isin(np.arange(len(classes)), Split.by_fraction(classes, fraction).rows(np.zeros(1, int), 0)[1])


def carve(rows: np.ndarray, classes: np.ndarray, keys: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """`count` of each seed's rows [seed, row], stratified, and the others. A smaller count takes some of the same."""
    shuffled = np.take_along_axis(rows, np.lexsort((bits(keys[:, None], rows), classes[rows])), axis=1)
    sizes = np.unique(classes[rows[0]], return_counts=True)[1]  # every seed has as many of each class
    turns = np.concatenate([np.arange(size) / size for size in sizes]).argsort(kind="stable")
    return np.sort(shuffled[:, turns[:count]]), np.sort(shuffled[:, turns[count:]])


def _strata(classes: np.ndarray) -> list[np.ndarray]:
    return [np.flatnonzero(classes == value) for value in np.unique(classes)]
