"""Why a rate did not reach `loss_gap`'s goal. Too slow and too noisy call for opposite remedies."""

import enum

import numpy as np
import pandas as pd

from perceptron_lab.analysis.groups import Group, spread_over
from perceptron_lab.analysis.ranking import mostly_diverged
from perceptron_lab.analysis.tables import Tables

MOST_EXAMINED = 400  # settings, over all groups
FEWEST_EPOCHS = 20
GROWN = 100  # times the first epoch's loss: that is growth, however noisy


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
    """For each group that is shown, the regime of each of its rates."""
    found: dict[Group, pd.Series] = {}
    examined: dict[int, tuple[Group, int]] = {}
    for group in tables.groups:
        rates = group.rates
        known = [mostly_diverged(rates), np.isfinite(rates["epochs_median"])]
        found[group] = pd.Series(
            np.select(known, [Regime.DIVERGED, Regime.CONVERGED], Regime.UNKNOWN), rates.index, object
        )
        if group.stop == "loss_gap" and group.subgrid.config["keep"] == "last" and group.cap >= FEWEST_EPOCHS:
            open_rates = rates[(found[group] == Regime.UNKNOWN) & (rates["setting"] % tables.plan.history_stride == 0)]
            chosen = spread_over(range(len(open_rates)), MOST_EXAMINED // len(tables.groups))
            examined |= {setting: (group, index) for index, setting in open_rates["setting"].iloc[chosen].items()}
    if examined:
        for setting, history in tables.histories(list(examined), ["train_loss"]).groupby("setting"):
            group, index = examined[setting]
            found[group][index] = _regime(history["epoch"].to_numpy(), history["train_loss"].to_numpy(), group.cap)
    return found


def _regime(epochs: np.ndarray, losses: np.ndarray, cap: int) -> Regime:
    """From the histories of some runs, end to end. Over half of those that reached the cap must agree."""
    starts = np.flatnonzero(epochs == 1)
    runs = zip(np.split(epochs, starts[1:]), np.split(losses, starts[1:]), strict=True)
    votes = [_trend(loss[0], loss[own > cap / 2]) for own, loss in runs if own[-1] == cap]
    return next((vote for vote in votes if votes.count(vote) > len(votes) / 2), Regime.UNKNOWN)


def _trend(first: float, late: np.ndarray) -> Regime:
    """Of the loss over the second half of a run."""
    if not np.isfinite(late).all():
        return Regime.GROWING
    earlier, later = (np.median(each) for each in np.array_split(late, 2))
    if later > GROWN * first:
        return Regime.GROWING
    steps = np.diff(late)
    noise, rounding = np.median(abs(steps)), 1e-9 * later
    if abs(earlier - later) > max(noise, rounding):
        return Regime.TOO_SLOW if later < earlier else Regime.GROWING
    goes_both_ways = min(np.mean(steps > 0), np.mean(steps < 0)) > 0.25 and noise > rounding
    return Regime.HOVERING if goes_both_ways else Regime.LEVELLED if first > 1.001 * later else Regime.UNKNOWN
