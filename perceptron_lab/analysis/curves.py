"""Learning curves over seeds. A run that has stopped stays in them as it ended."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from perceptron_lab.analysis.tables import Tables


@dataclass(frozen=True)
class Curve:
    moments: np.ndarray  # epochs, or steps if the sweep records those
    runs: dict[str, np.ndarray]  # by measure: [run, moment]

    def mean(self, measure: str) -> np.ndarray:
        with np.errstate(all="ignore"):
            return self.runs[measure].mean(axis=0)

    def band(self, measure: str) -> np.ndarray:
        """[2, moment]: the least and the greatest of the runs."""
        return np.stack([self.runs[measure].min(axis=0), self.runs[measure].max(axis=0)])


def curves(tables: Tables, settings: Sequence[int]) -> dict[int, Curve]:
    """Of those settings that have a history."""
    found, columns = {}, {name: "total_updates" if name == "updates" else name for name in tables.measures}
    for setting, rows in tables.histories(settings, [*columns.values()], by_step=True).groupby("setting"):
        own = rows["step" if tables.records_steps else "epoch"].to_numpy()
        epochs, starts = np.unique(own), np.flatnonzero(np.diff(own, prepend=np.inf) <= 0)
        runs = zip(starts, np.split(own, starts[1:]), strict=True)
        places = np.array([start + np.searchsorted(run, epochs, side="right") - 1 for start, run in runs])
        found[setting] = Curve(epochs, {name: rows[each].to_numpy(float)[places] for name, each in columns.items()})
    return found


def converged_by_epoch(tables: Tables, settings: Sequence[int]) -> dict[int, tuple[np.ndarray, np.ndarray]]:
    """For each setting, the epochs at which runs converged, and how many had by then."""
    tallies = dict(iter(tables.tally(settings).groupby("setting")))
    return {
        setting: (own["epochs"].to_numpy(), own["count"].cumsum().to_numpy())
        if (own := tallies.get(setting)) is not None
        else (np.empty(0, int), np.empty(0, int))
        for setting in settings
    }
