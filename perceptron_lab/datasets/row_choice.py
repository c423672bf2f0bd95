"""Which rows of the training table each seed trains, validates and tests on."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from perceptron_lab.datasets.options import Options
from perceptron_lab.datasets.splits import Split, take_stratified
from perceptron_lab.datasets.tabular.examples import Examples
from perceptron_lab.errors import InputError
from perceptron_lab.seeding import Purpose, stream_keys


@dataclass(frozen=True, eq=False)
class RowChoice:
    """The steps by which a seed divides the rows: a split, then a share for validation, then a subset to train on."""

    strata: np.ndarray  # [row]: its class, or 0 in regression
    split: Split | None
    held_out_as: str  # the set that the split's held-out rows make
    validation_fraction: float | None
    train_size: int | None

    @classmethod
    def of(cls, examples: Examples, options: Options) -> Self:
        """The steps that the options ask for, beside the sets that the examples have already."""
        train, test, validation = examples.sets
        if test and options.folds and (validation or options.validation_fraction):
            raise InputError(
                "Beside a test set, the folds are the validation rows. Leave out dataset.folds, or else "
                "dataset.validation_fraction or dataset.validation_path."
            )
        strata = train.y[0] if examples.classes else np.zeros(train.y.shape[1])
        split = None
        if options.folds:
            split = Split.by_folds(strata, options.folds)
        elif options.test_fraction and not test:
            split = Split.by_fraction(strata, options.test_fraction)
        held_out_as = "validation" if test else "test"
        return cls(strata, split, held_out_as, options.validation_fraction, options.train_size)

    @property
    def depends_on_seed(self) -> bool:
        return bool(self.split or self.validation_fraction or self.train_size)

    def rows(self, seeds: np.ndarray, fold: int) -> dict[str, np.ndarray]:
        """The rows [seed, row] of each set that comes from the training table."""
        rows = {}
        if self.split:
            rows["train"], rows[self.held_out_as] = self.split.rows(seeds, fold)
        else:
            rows["train"] = np.tile(np.arange(len(self.strata)), (len(seeds), 1))
        if self.validation_fraction:
            rows["validation"], rows["train"] = self._hold_out(rows["train"], seeds, self.validation_fraction)
        if self.train_size:
            rows["train"] = self._take_subset(rows["train"], seeds, self.train_size)
        return rows

    def sizes(self, fold: int) -> dict[str, int]:
        """The number of rows in each of those sets, which is the same for every seed."""
        any_seed = np.zeros(1, int)
        return {name: rows.shape[1] for name, rows in self.rows(any_seed, fold).items()}

    def _hold_out(self, rows: np.ndarray, seeds: np.ndarray, fraction: float) -> tuple[np.ndarray, np.ndarray]:
        """The validation rows among these, and the others."""
        available = rows.shape[1]
        count = round(fraction * available)
        if not 0 < count < available:
            empty = "training" if count else "validation"
            raise InputError(f"dataset.validation_fraction={fraction:g} of {available:,} rows leaves no {empty} rows.")
        return take_stratified(rows, self.strata, stream_keys(seeds, Purpose.VALIDATION), count)

    def _take_subset(self, rows: np.ndarray, seeds: np.ndarray, count: int) -> np.ndarray:
        available = rows.shape[1]
        if count > available:
            raise InputError(f"dataset.train_size={count} is more than the {available:,} training rows.")
        subset, _ = take_stratified(rows, self.strata, stream_keys(seeds, Purpose.SUBSET), count)
        return subset
