"""A sweep's tables with what they show, worked out once for the terminal, the views and Python."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from perceptron_lab.analysis.best import Best, judge
from perceptron_lab.analysis.groups import Group, spread_over
from perceptron_lab.analysis.regimes import regimes
from perceptron_lab.analysis.tables import MOST_GROUPS, Tables
from perceptron_lab.analysis.wording import shown
from perceptron_lab.errors import InputError, suggest
from perceptron_lab.keys import as_text
from perceptron_lab.sweeps.spec import Spec


class NotComparable(InputError):
    CAUSE = "These settings differ in their data, stop test or loss, so they cannot be ranked together."

    def __init__(self, example: dict[str, Any]):
        """`example` has keys that would narrow the field enough."""
        super().__init__(example)
        self.example = example

    def __str__(self) -> str:
        return f"{self.CAUSE} Choose some, as in best({self.example})."


def choosable_keys(spec: Spec) -> list[str]:
    """Return the keys by which `Outcome.best` can narrow the field."""
    return [key for key in spec.axes if key not in ("lr", "seed")]


class Outcome(Tables):
    @cached_property
    def best_rates(self) -> dict[Group, Best]:
        """For each group that is shown."""
        return {group: judge(self, group, group.rates) for group in self.groups}

    @cached_property
    def regimes(self) -> dict[Group, pd.Series]:
        return regimes(self)

    @cached_property
    def announced_groups(self) -> list[int]:
        """The winners on held-out data; and the others too, if the table leaves groups out."""
        is_whole = len(self.groups) == len(self.leaders)
        is_held_out = self.leaders.filter(["mean_test_loss", "mean_validation_loss"]).notna().any(axis=1)
        return self.winning_groups(self.leaders[is_held_out | (not is_whole)])

    @cached_property
    def winners(self) -> list[Best]:
        return [self.contest(self.contests[n]) for n in spread_over(self.announced_groups, MOST_GROUPS)]

    @cached_property
    def _judged_contests(self) -> dict[int, Best]:
        return {}

    def contest(self, number: int) -> Best:
        """The outcome among all the settings of one of the `contests`."""
        if number not in self._judged_contests:
            among = self.leaders[self.contests == number]
            self._judged_contests[number] = self._winner(self.winning_groups(among)[0], among.index)
        return self._judged_contests[number]

    def settings_of(self, groups: pd.Index) -> pd.DataFrame:
        return self.settings[(self.settings["setting"] // self.rate_count).isin(groups)]

    def best(self, where: Mapping[str, Any] | None = None, /, **more: Any) -> Best:
        """The best setting, with its interval and ties. Keys narrow the field: `best(rule="delta", init="zeros")`."""
        among = self.leaders
        for key, value in {**(where or {}), **more}.items():
            if key not in (known := choosable_keys(self.plan.spec)):
                raise InputError(f"No groups of this sweep differ in {key}. {suggest(key, known)}")
            is_chosen = among[key].isna() if value is None else among[key].isin([value, as_text(value)])
            if len(among) and not is_chosen.any():
                hint = suggest(as_text(value), map(shown, among[key].dropna().unique().tolist()))
                raise InputError(f"No finished setting has {key}={as_text(value)}. {hint}")
            among = among[is_chosen]
        if among.empty:
            raise InputError("No setting is finished yet.")
        if len(winners := self.winning_groups(among)) > 1:
            keys = [key for key in self.varying_keys if among.loc[winners, key].nunique(dropna=False) > 1]
            example = {key: np.asarray(among.loc[winners[0], key]).item() for key in keys}
            raise NotComparable({key: value for key, value in example.items() if pd.notna(value)})
        return self._winner(winners[0], among.index)

    def _winner(self, number: int, groups: pd.Index) -> Best:
        return judge(self, self.group(number), self.settings_of(groups))
