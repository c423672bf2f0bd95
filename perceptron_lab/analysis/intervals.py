"""The 95% interval of every figure in some rows of the summary."""

from dataclasses import astuple

import numpy as np
import pandas as pd

from perceptron_lab.analysis.comparison import Sampling, mean_interval
from perceptron_lab.analysis.statistics import share_interval
from perceptron_lab.analysis.tables import Tables
from perceptron_lab.engine.measures import CONVERGED, DIVERGED, EPOCHS, Kind, Measure


def with_intervals(tables: Tables, settings: pd.DataFrame) -> pd.DataFrame:
    """Return the settings with `<column>_low` and `<column>_high` for each measure's column."""
    runs = settings["runs"].to_numpy()
    diverged = (settings[DIVERGED.column].to_numpy() * runs).round()
    intervals = {
        EPOCHS: (settings["median_low"], settings["median_high"]),
        CONVERGED: (settings["converged_low"], settings["converged_high"]),
        DIVERGED: share_interval(diverged, runs),
    }
    intervals |= _intervals_of_means(tables, settings)
    added = {}
    for measure, (low, high) in intervals.items():
        added[f"{measure.column}_low"] = low
        added[f"{measure.column}_high"] = high
    return pd.concat([settings, pd.DataFrame(added, index=settings.index)], axis=1)


def _intervals_of_means(tables: Tables, settings: pd.DataFrame) -> dict[Measure, tuple[np.ndarray, np.ndarray]]:
    """Return the ends for each measure. They are NaN in a folder that has no standard errors."""
    runs = settings["runs"].to_numpy()
    # Settings with the same subgrid and number of runs are sampled alike.
    cases, places = np.unique([tables.subgrid_numbers(settings["setting"]), runs], axis=1, return_inverse=True)
    intervals = {}
    for measure in tables.mean_measures:
        by_case = np.empty((cases.shape[1], 3))
        for case, (subgrid_number, run_count) in enumerate(cases.T):
            subgrid = tables.plan.subgrids[subgrid_number]
            by_case[case] = astuple(Sampling.of(subgrid, tables.plan.data_info(subgrid), measure, run_count))
        sampling = Sampling(*by_case[places.ravel()].T)
        mean, sem = settings.reindex(columns=[measure.column, measure.sem_column]).to_numpy(float).T
        low, high = mean_interval(mean, sem, runs, sampling)
        if measure.kind in (Kind.ERROR, Kind.LOSS):
            low = np.maximum(low, 0)
        intervals[measure] = (low, high)
    return intervals
