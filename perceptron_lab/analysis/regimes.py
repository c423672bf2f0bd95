"""Why a rate did not reach `loss_gap`'s goal. Too slow and too noisy call for opposite remedies."""

import enum
from collections import Counter

import numpy as np
import pandas as pd

from perceptron_lab.analysis.groups import Group, spread_over
from perceptron_lab.analysis.ranking import mostly_diverged
from perceptron_lab.analysis.tables import Tables
from perceptron_lab.engine.measures import EPOCHS

MOST_EXAMINED = 400  # settings, over all groups
FEWEST_EPOCHS = 20
GROWN = 100  # times the first epoch's loss: that is growth, however noisy
FALLEN = 1.001  # the first epoch's loss over the last ones', for a loss to have fallen at all
ROUNDING = 1e-9  # as a share of the loss
BOTH_WAYS = 0.25  # a hovering loss rises in more than this share of its epochs, and falls in as many


class Regime(enum.StrEnum):
    """What most of a rate's runs do."""

    CONVERGED = "converged"
    TOO_SLOW = "too slow"
    HOVERING = "hovering"
    LEVELLED = "levelled off"
    GROWING = "loss growing"
    UNKNOWN = "not converged"
    DIVERGED = "diverged"


def regimes(tables: Tables) -> dict[Group, pd.Series]:
    """Return the regime of each rate, for each group that is shown."""
    by_group = {group: _regimes_from_the_summary(group.rates) for group in tables.groups}
    examined = {}  # by setting: its group, and its index in the summary
    for group in filter(_history_can_tell, tables.groups):
        is_open = (by_group[group] == Regime.UNKNOWN) & tables.has_history(group.rates)
        settings = group.rates.loc[is_open, "setting"]
        places = spread_over(range(len(settings)), MOST_EXAMINED // len(tables.groups))
        for index, setting in settings.iloc[places].items():
            examined[setting] = (group, index)
    if not examined:
        return by_group
    for setting, history in tables.histories(list(examined), ["train_loss"]).groupby("setting"):
        group, index = examined[setting]
        by_group[group][index] = _regime(history["epoch"].to_numpy(), history["train_loss"].to_numpy(), group.cap)
    return by_group


def _regimes_from_the_summary(rates: pd.DataFrame) -> pd.Series:
    conditions = [mostly_diverged(rates), np.isfinite(rates[EPOCHS.column])]
    known = np.select(conditions, [Regime.DIVERGED, Regime.CONVERGED], Regime.UNKNOWN)
    return pd.Series(known, rates.index, object)


def _history_can_tell(group: Group) -> bool:
    return group.stop == "loss_gap" and group.subgrid.config.keep == "last" and group.cap >= FEWEST_EPOCHS


def _regime(epochs: np.ndarray, losses: np.ndarray, cap: int) -> Regime:
    """Return the trend of over half of the runs that reached the cap, from their histories end to end."""
    later_starts = np.flatnonzero(epochs == 1)[1:]
    votes = Counter[Regime]()
    for run_epochs, run_losses in zip(np.split(epochs, later_starts), np.split(losses, later_starts), strict=True):
        if run_epochs[-1] == cap:
            votes[_trend(run_losses[0], run_losses[run_epochs > cap / 2])] += 1
    for regime, count in votes.items():
        if count > votes.total() / 2:
            return regime
    return Regime.UNKNOWN


def _trend(first_loss: float, late_losses: np.ndarray) -> Regime:
    """Return what the loss does over the second half of a run."""
    if not np.isfinite(late_losses).all():
        return Regime.GROWING
    earlier, later = map(np.median, np.array_split(late_losses, 2))
    if later > GROWN * first_loss:
        return Regime.GROWING
    changes = np.diff(late_losses)
    noise = np.median(abs(changes))
    rounding = ROUNDING * later
    if abs(earlier - later) > max(noise, rounding):
        return Regime.TOO_SLOW if later < earlier else Regime.GROWING
    if min(np.mean(changes > 0), np.mean(changes < 0)) > BOTH_WAYS and noise > rounding:
        return Regime.HOVERING
    return Regime.LEVELLED if first_loss > FALLEN * later else Regime.UNKNOWN
