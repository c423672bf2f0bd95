"""A sweep's tables with what they show, worked out once for the terminal, the views and Python."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from perceptron_lab.analysis.best import Best
from perceptron_lab.analysis.groups import Group, spread_over
from perceptron_lab.analysis.judging import judge
from perceptron_lab.analysis.regimes import regimes
from perceptron_lab.analysis.tables import MOST_GROUPS, Tables
from perceptron_lab.analysis.wording import shown
from perceptron_lab.engine.measures import MEASURES
from perceptron_lab.errors import InputError, suggest
from perceptron_lab.keys import as_text
from perceptron_lab.sweeps.spec import Spec


class NotComparable(InputError):
    """One best setting was asked for, among settings that cannot be ranked together."""

    CAUSE = "These settings differ in their data, stop test or loss, so they cannot be ranked together."

    def __init__(self, example: dict[str, Any]):
        super().__init__(example)
        self.example = example  # keys that would narrow the field enough

    def __str__(self) -> str:
        return f"{self.CAUSE} Choose some, as in best({self.example})."


def choosable_keys(spec: Spec) -> list[str]:
    """Return the keys by which `Outcome.best` can narrow the field."""
    return [key for key in spec.axes if key not in ("lr", "seed")]


class Outcome(Tables):
    """A sweep's tables, with the best rate of each group and the best setting of each comparable set."""

    @cached_property
    def best_rates(self) -> dict[Group, Best]:
        """The best rate of each group that is shown."""
        return {group: judge(self, group, group.rates) for group in self.groups}

    @cached_property
    def regimes(self) -> dict[Group, pd.Series]:
        """The `Regime` of each rate of each group that is shown."""
        return regimes(self)

    @cached_property
    def announced_groups(self) -> list[int]:
        """The numbers of the winners on held-out data; and of the other winners too, if some groups are not shown."""
        if len(self.groups) < len(self.leaders):
            return self.winning_groups(self.leaders)
        held_out_columns = [measure.column for measure in MEASURES.values() if measure.is_held_out]
        has_held_out_data = self.leaders.filter(held_out_columns).notna().any(axis=1)
        return self.winning_groups(self.leaders[has_held_out_data])

    @cached_property
    def winners(self) -> list[Best]:
        """The best settings of the announced groups' comparable sets, or of as many as can be read."""
        numbers = spread_over(self.announced_groups, MOST_GROUPS)
        return [self.best_in_set(self.comparable_sets[number]) for number in numbers]

    def best_in_set(self, number: int) -> Best:
        """Return the best of all the settings in one of the `comparable_sets`."""
        if number not in self._best_by_set:
            self._best_by_set[number] = self._best_among(self.leaders[self.comparable_sets == number])
        return self._best_by_set[number]

    @cached_property
    def _best_by_set(self) -> dict[int, Best]:
        return {}

    def settings_of(self, groups: pd.Index) -> pd.DataFrame:
        """Return the rows of the summary that belong to the groups with these numbers."""
        return self.settings[(self.settings["setting"] // self.rate_count).isin(groups)]

    def best(self, where: Mapping[str, Any] | None = None, /, **more: Any) -> Best:
        """Return the best setting among those that have the given values of some keys."""
        leaders = self.leaders
        for key, value in {**(where or {}), **more}.items():
            leaders = self._narrowed(leaders, key, value)
        if leaders.empty:
            raise InputError("No setting is finished yet.")
        return self._best_among(leaders)

    def _narrowed(self, leaders: pd.DataFrame, key: str, value: Any) -> pd.DataFrame:
        choosable = choosable_keys(self.plan.spec)
        if key not in choosable:
            raise InputError(f"No groups of this sweep differ in {key}. {suggest(key, choosable)}")
        column = leaders[key]
        is_chosen = column.isna() if value is None else column.isin([value, as_text(value)])
        if len(leaders) and not is_chosen.any():
            present = map(shown, column.dropna().unique().tolist())
            raise InputError(f"No finished setting has {key}={as_text(value)}. {suggest(as_text(value), present)}")
        return leaders[is_chosen]

    def _best_among(self, leaders: pd.DataFrame) -> Best:
        winners = self.winning_groups(leaders)
        if len(winners) > 1:
            raise NotComparable(self._keys_that_single_out_the_first(leaders.loc[winners]))
        return judge(self, self.group(winners[0]), self.settings_of(leaders.index))

    def _keys_that_single_out_the_first(self, settings: pd.DataFrame) -> dict[str, Any]:
        values = {key: np.asarray(settings[key].iloc[0]).item() for key in self.keys_that_differ(settings)}
        return {key: value for key, value in values.items() if pd.notna(value)}
