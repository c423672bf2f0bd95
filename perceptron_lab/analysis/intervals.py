"""The 95% interval of every figure in some rows of the summary."""

from dataclasses import astuple

import numpy as np
import pandas as pd

from perceptron_lab.analysis.comparison import Sampling, mean_interval
from perceptron_lab.analysis.statistics import share_interval
from perceptron_lab.analysis.tables import Tables


def with_intervals(tables: Tables, settings: pd.DataFrame) -> pd.DataFrame:
    """Adds `<column>_low` and `<column>_high`. Those of means are NaN in a folder that has no standard errors."""
    runs = settings["runs"].to_numpy()
    ends = {
        "epochs_median": (settings["median_low"], settings["median_high"]),
        "share_converged": (settings["converged_low"], settings["converged_high"]),
        "share_diverged": share_interval((settings["share_diverged"].to_numpy() * runs).round(), runs),
    }
    kinds, places = np.unique([tables.subgrid_numbers(settings["setting"]), runs], axis=1, return_inverse=True)
    subgrids = [(tables.plan.subgrids[number], count) for number, count in kinds.T]
    for measure in tables.measures:
        each = [
            astuple(Sampling.of(subgrid, tables.plan.outline(subgrid), measure, count)) for subgrid, count in subgrids
        ]
        sampling = Sampling(*np.array(each, float).reshape(-1, 3)[places.ravel()].T)
        mean, sem = settings.reindex(columns=[f"mean_{measure}", f"sem_{measure}"]).to_numpy(float).T
        low, high = mean_interval(mean, sem, runs, sampling)
        ends[f"mean_{measure}"] = np.maximum(low, 0 if measure.endswith(("error", "loss")) else -np.inf), high
    added = {f"{name}_{end}": pair[side] for name, pair in ends.items() for side, end in enumerate(("low", "high"))}
    return pd.concat([settings, pd.DataFrame(added, index=settings.index)], axis=1)
