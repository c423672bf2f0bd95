"""The order in which settings rank. Whatever is called best anywhere came first in it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from perceptron_lab.datasets.record import DataInfo
from perceptron_lab.engine.measures import CONVERGED, DIVERGED, EPOCHS, MEASURES, SET_LABELS, Measure
from perceptron_lab.learning.losses import LOSSES
from perceptron_lab.sweeps.subgrids import Subgrid

LAST_TIE_BREAKERS = ("epochs_q75", "epochs_q90", "epochs_q25", "mean_train_loss")


@dataclass(frozen=True)
class Criterion:
    """The measure by which settings are ranked."""

    measure: Measure
    loss: str | None = None  # which loss it is, if it is one

    @classmethod
    def of(cls, subgrid: Subgrid, data_info: DataInfo) -> Criterion:
        """Return the fit on held-out data; without any, how soon runs stop; if they never do, the training fit."""
        _, stop = subgrid.loss_and_stop(data_info)
        if data_info.test_samples or data_info.validation_samples or stop == "never":
            return cls.of_fit(subgrid, data_info)
        return cls(EPOCHS)

    @classmethod
    def of_fit(cls, subgrid: Subgrid, data_info: DataInfo) -> Criterion:
        """Return the measure that best says how well a setting's weights fit the data."""
        loss, _ = subgrid.loss_and_stop(data_info)
        samples = _choosing_samples(data_info)
        on_training_set = samples == "train"
        if on_training_set and subgrid.has_teacher and subgrid.config.dataset.fresh:
            return cls(MEASURES["teacher_error"])
        # Under a loss that is descended, the training error drops at once, and so tells little.
        if data_info.task.is_regression or (on_training_set and LOSSES[loss].is_descended):
            return cls(MEASURES[f"{samples}_loss"], loss)
        if data_info.is_lopsided and not on_training_set:
            return cls(MEASURES[f"{samples}_balanced_error"])
        return cls(MEASURES[f"{samples}_error"])

    @property
    def quantity(self) -> str:
        """Its name without its set of samples, such as `squared loss`."""
        if self.loss:
            return f"{self.loss.replace('_', ' ')} {self.measure.quantity}"
        return self.measure.quantity

    @property
    def name(self) -> str:
        """What sentences call it, such as `held-out squared loss`."""
        if self.measure.samples:
            return f"{SET_LABELS[self.measure.samples]} {self.quantity}"
        return self.measure.title

    @property
    def column(self) -> str:
        """Its column of the summary."""
        return self.measure.column

    @property
    def is_race(self) -> bool:
        """Whether settings are ranked by how soon their runs converge."""
        return self.measure is EPOCHS


def _choosing_samples(data_info: DataInfo) -> str:
    if data_info.validation_samples:
        return "validation"
    return "test" if data_info.test_samples else "train"


def mostly_diverged(settings: pd.DataFrame | pd.Series) -> pd.Series:
    """Return, for each row of the summary, whether over half of its runs diverged."""
    return settings[DIVERGED.column] > 0.5


def sort_key(measure: Measure, settings: pd.DataFrame) -> np.ndarray:
    """Return each setting's value of a measure, with the sign that makes less better."""
    values = settings[measure.column].to_numpy(float)
    return values if measure.less_is_better else -values


def _sort_keys(settings: pd.DataFrame, values: np.ndarray, on_edge: np.ndarray) -> list[np.ndarray]:
    """Return keys in which less is better. Each decides only among settings that are equal in those before it."""
    keys = [mostly_diverged(settings), values, sort_key(CONVERGED, settings), sort_key(DIVERGED, settings), on_edge]
    keys += [settings[column] for column in LAST_TIE_BREAKERS]
    return [np.where(pd.notna(key), key, np.inf) for key in keys]


def order(settings: pd.DataFrame, values: np.ndarray, on_edge: np.ndarray) -> np.ndarray:
    """Return the places of the settings, from first in rank to last. `values` is their criterion's `sort_key`."""
    return np.lexsort(_sort_keys(settings, values, on_edge)[::-1])


def leaders(settings: pd.DataFrame, values: np.ndarray, on_edge: np.ndarray, field: np.ndarray) -> np.ndarray:
    """Return the place of the setting that ranks first in each field. A field's settings are next to each other."""
    starts = np.flatnonzero(np.diff(field, prepend=-1))
    sizes = np.diff(starts, append=len(field))
    in_the_running = np.ones(len(field), bool)
    for key in _sort_keys(settings, values, on_edge):  # far faster than sorting a million settings by nine keys
        remaining = np.where(in_the_running, key, np.inf)
        least = np.minimum.reduceat(remaining, starts)
        in_the_running &= remaining == np.repeat(least, sizes)
    places = np.flatnonzero(in_the_running)
    is_first_of_its_field = np.diff(field[places], prepend=-1) != 0
    return places[is_first_of_its_field]
