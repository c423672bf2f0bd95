"""Learning curves over seeds. A run that has stopped stays in them as it ended."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from perceptron_lab.analysis.tables import Tables
from perceptron_lab.engine.measures import UPDATES


@dataclass(frozen=True)
class Curve:
    """The histories of one setting's first runs, at the same moments."""

    moments: np.ndarray  # epochs, or steps if the sweep records those
    runs: dict[str, np.ndarray]  # by the measure's name: [run, moment]

    def mean(self, measure: str) -> np.ndarray:
        with np.errstate(all="ignore"):
            return self.runs[measure].mean(axis=0)

    def band(self, measure: str) -> np.ndarray:
        """Return the least and the greatest of the runs, as [2, moment]."""
        return np.stack([self.runs[measure].min(axis=0), self.runs[measure].max(axis=0)])


def curves(tables: Tables, settings: Sequence[int]) -> dict[int, Curve]:
    """Return the curve of each of these settings that has a history."""
    columns = {measure.name: measure.name for measure in tables.mean_measures}
    if UPDATES.name in columns:
        columns[UPDATES.name] = "total_updates"  # the history's `updates` are those of one epoch
    histories = tables.histories(settings, list(columns.values()), by_step=True)
    by_setting = {}
    for setting, points in histories.groupby("setting"):
        recorded = points["step" if tables.records_steps else "epoch"].to_numpy()
        moments = np.unique(recorded)
        places = _latest_points(recorded, moments)
        runs = {name: points[column].to_numpy(float)[places] for name, column in columns.items()}
        by_setting[setting] = Curve(moments, runs)
    return by_setting


def _latest_points(recorded: np.ndarray, moments: np.ndarray) -> np.ndarray:
    """Return the place of each run's latest point at each moment, as [run, moment]. The runs lie end to end."""
    starts = np.flatnonzero(np.diff(recorded, prepend=np.inf) <= 0)
    places = []
    for start, run in zip(starts, np.split(recorded, starts[1:]), strict=True):
        places.append(start + np.searchsorted(run, moments, side="right") - 1)
    return np.array(places)


def converged_by_epoch(tables: Tables, settings: Sequence[int]) -> dict[int, tuple[np.ndarray, np.ndarray]]:
    """Return for each setting the epochs at which runs converged, and how many had by then."""
    nothing = np.empty(0, int)
    by_setting = dict.fromkeys(settings, (nothing, nothing))
    for setting, tally in tables.tally(settings).groupby("setting"):
        by_setting[setting] = (tally["epochs"].to_numpy(), tally["count"].cumsum().to_numpy())
    return by_setting
