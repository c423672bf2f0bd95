"""A sweep's settings, gathered into groups and ranked."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from perceptron_lab.analysis import ranking
from perceptron_lab.analysis.groups import Group, epochs_to_hold, spread_over
from perceptron_lab.analysis.ranking import Criterion
from perceptron_lab.analysis.stored import StoredTables
from perceptron_lab.analysis.wording import shown
from perceptron_lab.configuration import PATH_KEYS
from perceptron_lab.datasets.record import DataInfo
from perceptron_lab.engine.measures import MEASURES, UPDATES, Measure
from perceptron_lab.learning import stopping
from perceptron_lab.sweeps.merge import as_stored
from perceptron_lab.sweeps.subgrids import Subgrid
from perceptron_lab.text import printable, shortest_endings

MOST_GROUPS = 50
GROUPS_OF_A_WIDE_GRID = 12
ENCODING_KEYS = ("standardize", "expand", "degree", "gamma", "ngrams", "binary")  # they leave the task as it is
SELF_EVIDENT_KEYS = ("dataset", "rule", "optimizer", "init", "schedule")  # whose values need no key in a label


class Tables(StoredTables):
    """A sweep's tables, with the groups that its settings fall into. A group's settings differ only in their rate."""

    @property
    def rate_count(self) -> int:
        """The number of settings in a group."""
        return len(self.plan.spec.blocks[0]["lr"])

    @cached_property
    def varying_keys(self) -> list[str]:
        """The keys that tell groups apart."""
        swept = [key for key, values in self.plan.spec.axes.items() if key not in ("lr", "seed") and len(values) > 1]
        return [key for key in swept if not self._only_follows(key)]

    def _only_follows(self, key: str) -> bool:
        """Whether a key is linked to others that tell the groups apart already."""
        spec = self.plan.spec
        if key not in spec.links or "lr" in spec.leading:
            return False
        return all(len(block[key]) <= 1 for block in spec.blocks if key in block)

    def keys_that_differ(self, settings: pd.DataFrame) -> list[str]:
        """Return those of the `varying_keys` in which these rows of the summary differ."""
        return [key for key in self.varying_keys if settings[key].nunique(dropna=False) > 1]

    @cached_property
    def numeric_keys(self) -> list[str]:
        """The swept numbers: the rate, and then those with the most values."""
        keys = [key for key in self.varying_keys if self.settings[key].dtype.kind in "if"]
        keys.sort(key=lambda key: len(self.plan.spec.axes[key]), reverse=True)
        return ["lr", *keys] if self.rate_count > 1 else keys

    @cached_property
    def mean_measures(self) -> list[Measure]:
        """The measures whose means the views offer. An older folder has fewer."""
        by_column = {measure.column: measure for measure in (*MEASURES.values(), UPDATES)}
        known = [by_column[name] for name in self.settings if name in by_column and self.settings[name].notna().any()]
        if any(data_info.validation_samples for data_info in self.plan.data_infos.values()):
            return [measure for measure in known if measure.samples != "test"]  # test rows must not help to choose
        return known

    @cached_property
    def is_on_line(self) -> bool:
        """Whether any run draws fresh samples for each epoch."""
        return any(subgrid.config.dataset.fresh for subgrid in self.plan.subgrids)

    @cached_property
    def leaders(self) -> pd.DataFrame:
        """The setting that ranks first in each group, by the group's number."""
        groups = self.settings["setting"].to_numpy() // self.rate_count
        places = self._first_places(self.settings, groups)
        return self.settings.iloc[places].set_index(groups[places])

    def ranked(self, settings: pd.DataFrame) -> pd.DataFrame:
        """Return some rows of the summary, from the first in rank to the last."""
        return settings.iloc[ranking.order(settings, self._criterion_values(settings), self._on_edge(settings))]

    def _first_places(self, settings: pd.DataFrame, field: np.ndarray) -> np.ndarray:
        return ranking.leaders(settings, self._criterion_values(settings), self._on_edge(settings), field)

    @cached_property
    def _ranking_measures(self) -> list[Measure]:
        """The measure that ranks each subgrid's settings."""
        return [Criterion.of(subgrid, self.plan.data_info(subgrid)).measure for subgrid in self.plan.subgrids]

    def _criterion_values(self, settings: pd.DataFrame) -> np.ndarray:
        values = np.empty(len(settings))
        subgrids = self.subgrid_numbers(settings["setting"])
        for measure in set(self._ranking_measures):
            ranks_subgrid = np.array([other is measure for other in self._ranking_measures])
            np.copyto(values, ranking.sort_key(measure, settings), where=ranks_subgrid[subgrids])
        return values

    def _on_edge(self, settings: pd.DataFrame) -> np.ndarray:
        rates = self.plan.spec.axes["lr"]
        return np.isin(settings["lr"], (min(rates), max(rates)))

    @cached_property
    def comparable_sets(self) -> pd.Series:
        """For each group, a number that it shares with the groups that can be ranked against it."""
        terms = [_terms_of_comparison(subgrid, self.plan.data_info(subgrid)) for subgrid in self.plan.subgrids]
        by_subgrid = pd.DataFrame(terms, columns=["task", "tol_matters"])
        by_group = by_subgrid.iloc[self.subgrid_numbers(self.leaders["setting"])].set_index(self.leaders.index)
        tolerances = np.where(by_group["tol_matters"], self.leaders.get("tol", 0), 0)
        return by_group.groupby(["task", tolerances], sort=False).ngroup()

    def winning_groups(self, among: pd.DataFrame) -> list[int]:
        """Return the numbers of the groups that rank first in their comparable sets, among some of the `leaders`."""
        sets = self.comparable_sets[among.index].sort_values(kind="stable")
        places = self._first_places(among.loc[sets.index], sets.to_numpy())
        return sets.index[places].tolist()

    @cached_property
    def groups(self) -> list[Group]:
        """The groups that the views show: all of them or, if they are too many to read, some and the winners."""
        numbers = self.leaders.index.tolist()
        if len(numbers) > MOST_GROUPS:
            winners = spread_over(self.winning_groups(self.leaders), MOST_GROUPS - GROUPS_OF_A_WIDE_GRID)
            numbers = sorted({*spread_over(numbers, GROUPS_OF_A_WIDE_GRID), *winners})
        return [self.group(number) for number in numbers]

    def group(self, number: int) -> Group:
        first_setting = number * self.rate_count
        begin, end = self.settings["setting"].searchsorted([first_setting, first_setting + self.rate_count])
        leader = self.leaders.loc[number]
        subgrid_number = int(self.subgrid_numbers(leader["setting"]))
        subgrid = self.plan.subgrids[subgrid_number]
        return Group(
            number=number,
            label=self.label(leader, self.varying_keys),
            subgrid=subgrid,
            data_info=self.plan.data_info(subgrid),
            rates=self.settings.iloc[begin:end].sort_values("lr"),
            leader=leader,
            theory=self.evidence.get("theory", {}).get(str(number), {}),
            constant=self.evidence.get("constants", {}).get(str(subgrid_number)),
        )

    def label(self, row: pd.Series | Mapping[str, Any], keys: Sequence[str]) -> str:
        """Return a row's values of these keys in words, such as `perceptron, normal, init.scale=0.1`."""
        words = [self._key_text(key, row[key]) for key in keys if pd.notna(row[key])]
        return ", ".join(words) or f"{row['dataset']}, {row['rule']}, {row['init']}"

    def _key_text(self, key: str, value: Any) -> str:
        if key in PATH_KEYS:
            return f"{key}={printable(self._short_paths[value])}"
        text = shown(np.asarray(value).item())
        return text if key in SELF_EVIDENT_KEYS else f"{key}={text}"

    @cached_property
    def _short_paths(self) -> dict[str, str]:
        """The ending that tells each path from the others, by the path as the tables hold it."""
        endings = shortest_endings(self.plan.spec.paths())
        return {as_stored(path): ending for path, ending in endings.items()}

    def has_history(self, settings: pd.DataFrame) -> pd.Series:
        """Return whether a history was kept, for each of some rows of the summary."""
        return settings["setting"] % self.plan.history_stride == 0

    def curve_rates(self, group: Group, count: int) -> pd.DataFrame:
        """Return a few of the group's rates, among those that have a history. The leader is one, if it has."""
        rates = group.rates[self.has_history(group.rates)]
        beside_the_leader = count if len(rates) <= count else count - 1
        places = set(spread_over(range(len(rates)), beside_the_leader))
        places.update(np.flatnonzero(rates["setting"] == group.leader["setting"]))
        return rates.iloc[sorted(places)]


def _terms_of_comparison(subgrid: Subgrid, data_info: DataInfo) -> tuple[str, bool]:
    """Return what subgrids must share to be ranked together, and whether they must share `tol` as well."""
    criterion = Criterion.of(subgrid, data_info)
    data = subgrid.config.dataset.to_config() | dict.fromkeys(ENCODING_KEYS)
    terms = [data, data_info.task, criterion.name]
    if not criterion.is_race:
        return repr(terms), False
    loss, stop = subgrid.loss_and_stop(data_info)
    terms += [stop, epochs_to_hold(subgrid, data_info)]
    if stopping.asks_for(stop, "loss", "goal"):  # a goal depends on both
        terms += [loss, subgrid.config.fit_bias]
    return repr(terms), stopping.has_tolerance(stop)
