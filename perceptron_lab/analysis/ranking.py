"""The order of merit among settings. Whatever is called best anywhere came first in it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from perceptron_lab.analysis.wording import measure_name
from perceptron_lab.datasets.record import Outline
from perceptron_lab.learning.losses import LOSSES
from perceptron_lab.sweeps.subgrids import Subgrid


@dataclass(frozen=True)
class Criterion:
    """What settings are ranked by. Less is better."""

    measure: str  # a column of the results
    name: str

    @classmethod
    def of(cls, subgrid: Subgrid, outline: Outline) -> Criterion:
        """How well it does on held-out data; without any, how soon it stops; if it never does, how well it fits."""
        if outline.test_samples or outline.validation_samples or subgrid.loss_and_stop(outline)[1] == "never":
            return cls.of_fit(subgrid, outline)
        return cls("epochs", "median epochs")

    @classmethod
    def of_fit(cls, subgrid: Subgrid, outline: Outline) -> Criterion:
        loss = subgrid.loss_and_stop(outline)[0]
        part = "validation" if outline.validation_samples else "test" if outline.test_samples else "train"
        if part == "train" and subgrid.has_teacher and subgrid.config.get("dataset.fresh"):
            return cls("teacher_error", "teacher error")
        if not outline.classes or (part == "train" and LOSSES[loss].is_descended):  # whose error drops at once
            return cls(f"{part}_loss", measure_name(f"{part}_{loss}_loss"))
        measure = f"{part}_{'balanced_' * (outline.is_lopsided and part != 'train')}error"
        return cls(measure, measure_name(measure))

    @property
    def column(self) -> str:
        """Of the summary."""
        return "epochs_median" if self.measure == "epochs" else f"mean_{self.measure}"

    @property
    def is_held_out(self) -> bool:
        return self.measure.startswith(("test", "validation"))

    @property
    def is_error(self) -> bool:
        return self.measure.endswith("error")


def mostly_diverged(settings: pd.DataFrame) -> pd.Series:
    return settings["share_diverged"] > 0.5


def _merits(settings: pd.DataFrame, values: np.ndarray, on_edge: np.ndarray) -> list[np.ndarray]:
    """Less is better, and each decides only among those that are equal in the ones before."""
    merits = [mostly_diverged(settings), values, -settings["share_converged"], settings["share_diverged"], on_edge]
    merits += [settings[name] for name in ("epochs_q75", "epochs_q90", "epochs_q25", "mean_train_loss")]
    return [np.where(pd.notna(merit), merit, np.inf) for merit in merits]


def order(settings: pd.DataFrame, values: np.ndarray, on_edge: np.ndarray) -> np.ndarray:
    """The places of the settings, from the first in merit to the last."""
    return np.lexsort(_merits(settings, values, on_edge)[::-1])


def leaders(settings: pd.DataFrame, values: np.ndarray, on_edge: np.ndarray, field: np.ndarray) -> np.ndarray:
    """The place of the first setting in each field, by their criterion's values. A field's settings are together."""
    starts, in_the_running = np.flatnonzero(np.diff(field, prepend=-1)), np.ones(len(field), bool)
    for merit in _merits(settings, values, on_edge):  # far faster than sorting a million settings by nine keys
        own = np.where(in_the_running, merit, np.inf)
        in_the_running &= own == np.repeat(np.minimum.reduceat(own, starts), np.diff(starts, append=len(field)))
    places = np.flatnonzero(in_the_running)
    return places[np.diff(field[places], prepend=-1) != 0]
