"""Where each run is in a sweep's results: the one way from a row's number to its run, and from a setting to rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from perceptron_lab.errors import InputError
from perceptron_lab.sweeps.plan import Batch, Plan


class RowMap:
    """The rows of a table of results, which holds these batches end to end."""

    def __init__(self, batches: Sequence[Batch]):
        self._batches = batches
        self._first_settings = np.array([batch.section.first_setting for batch in batches], np.int64)
        self._widths = np.array([len(batch.section.settings) for batch in batches], np.int64)
        self._starts = np.array([batch.rows.start for batch in batches], np.int64)  # within the section's fold
        self._sizes = np.array([len(batch.rows) for batch in batches], np.int64)
        self._first_rows = np.cumsum(self._sizes) - self._sizes
        self.count = int(self._sizes.sum())

    @classmethod
    def of_finished(cls, plan: Plan) -> RowMap:
        """Return the map of a finished sweep. However it was cut into batches, its rows are in this order."""
        batches: list[Batch] = []
        for section in plan.sections():
            for fold in range(section.data_info.folds):
                batches.append(Batch(len(batches), section, fold, range(section.runs_per_fold)))
        return cls(batches)

    def locate(self, row: int) -> Batch:
        """Return a row as a batch of its own, which says its subgrid, setting, fold and seed."""
        if not 0 <= row < self.count:
            raise InputError(f"There is no row {row}: the results have rows 0 to {self.count - 1:,}.")
        index = int(self._first_rows.searchsorted(row, side="right")) - 1
        batch = self._batches[index]
        place = row - int(self._first_rows[index])
        return replace(batch, rows=batch.rows[place : place + 1])

    def of_settings(self, settings: ArrayLike, seeds: int | None = None) -> np.ndarray:
        """Return the numbers of these settings' rows: setting after setting, each by fold and then by seed.

        With `seeds`, each batch gives only its first so many. In a finished sweep, a fold is one batch.
        """
        settings = np.asarray(settings, np.int64)
        first_batches = (self._first_settings + self._widths).searchsorted(settings, side="right")
        batch_counts = self._first_settings.searchsorted(settings, side="right") - first_batches

        # From here on, there is an entry for each batch of each setting's section.
        batches = _progressions(first_batches, np.ones_like(batch_counts), batch_counts)
        places = np.repeat(settings, batch_counts) - self._first_settings[batches]
        widths = self._widths[batches]  # a batch's rows go through the section's settings, for one seed after another
        offsets = (places - self._starts[batches]) % widths
        counts = (self._sizes[batches] - offsets + widths - 1) // widths
        if seeds is not None:
            counts = np.minimum(counts, seeds)
        return _progressions(self._first_rows[batches] + offsets, widths, counts)

    def first_of(self, setting: int) -> int:
        """Return the number of a setting's first row."""
        return int(self.of_settings([setting], seeds=1)[0])


def _progressions(starts: np.ndarray, steps: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return arithmetic progressions, end to end."""
    places = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
    return np.repeat(starts, counts) + places * np.repeat(steps, counts)
