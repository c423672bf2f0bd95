"""Stratified splits of a table's rows, one for each seed."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from perceptron_lab.errors import InputError
from perceptron_lab.seeding import Purpose, bits, stream_keys


@dataclass(frozen=True, eq=False)
class Split:
    """A way for each seed to hold out rows, as many of each class as is in proportion to its size.

    Each seed lines the rows up, class after class and shuffled within each class. Evenly spaced places
    in that line are held out, the same places for every seed.
    """

    strata: list[np.ndarray]  # the rows of each class
    held_out: np.ndarray  # [fold, place]

    @classmethod
    def by_fraction(cls, classes: np.ndarray, fraction: float) -> Self:
        """The split that holds out a share of the rows. `classes` has each row's."""
        rows = len(classes)
        tested = round(rows * fraction)
        if not 0 < tested < rows:
            empty = "training" if tested else "test"
            raise InputError(f"dataset.test_fraction={fraction:g} of {rows:,} rows leaves no {empty} rows.")
        held_out = np.zeros((1, rows), dtype=bool)
        midpoints = (2 * np.arange(tested) + 1) * rows // (2 * tested)  # of so many equal stretches of the line
        held_out[0, midpoints] = True
        return cls(_strata(classes), held_out)

    @classmethod
    def by_folds(cls, classes: np.ndarray, folds: int) -> Self:
        """The split that holds out each row in one of so many folds."""
        if folds > len(classes):
            raise InputError(f"dataset.folds={folds} is more than the {len(classes):,} rows. Use fewer folds.")
        fold_of_place = np.arange(len(classes)) % folds
        return cls(_strata(classes), fold_of_place == np.arange(folds)[:, None])

    def rows(self, seeds: np.ndarray, fold: int) -> tuple[np.ndarray, np.ndarray]:
        """The training rows and the test rows, each [seed, row] in the order of the file."""
        keys = stream_keys(seeds, Purpose.SPLIT)[:, None]
        shuffled = [rows[np.argsort(bits(keys, rows))] for rows in self.strata]
        line = np.concatenate(shuffled, axis=1)
        training_rows = line.compress(~self.held_out[fold], axis=1)
        test_rows = line.compress(self.held_out[fold], axis=1)
        return np.sort(training_rows), np.sort(test_rows)


def one_test_set(classes: np.ndarray, fraction: float) -> np.ndarray:
    """Whether each row is in the test set that all seeds share, which is the one that seed 0 draws."""
    _, test_rows = Split.by_fraction(classes, fraction).rows(np.zeros(1, int), 0)
    return np.isin(np.arange(len(classes)), test_rows)


def take_stratified(
    rows: np.ndarray, classes: np.ndarray, keys: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """`count` of each seed's rows [seed, row], and the others. A smaller count takes some of the same."""
    order = np.lexsort((bits(keys[:, None], rows), classes[rows]))  # by class, and at random within each
    line = np.take_along_axis(rows, order, axis=1)
    _, class_sizes = np.unique(classes[rows[0]], return_counts=True)  # every seed has as many of each class
    share_of_class_before = np.concatenate([np.arange(size) / size for size in class_sizes])
    turns = share_of_class_before.argsort(kind="stable")
    return np.sort(line[:, turns[:count]]), np.sort(line[:, turns[count:]])


def _strata(classes: np.ndarray) -> list[np.ndarray]:
    """The rows of each class."""
    return [np.flatnonzero(classes == value) for value in np.unique(classes)]
