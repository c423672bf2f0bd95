"""A sweep's settings, gathered into groups and ranked."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from perceptron_lab.analysis import ranking
from perceptron_lab.analysis.groups import Group, spread_over
from perceptron_lab.analysis.ranking import Criterion
from perceptron_lab.analysis.stored import StoredTables
from perceptron_lab.analysis.wording import shown
from perceptron_lab.engine.measures import MEASURES, UPDATES, Measure
from perceptron_lab.keys import PATH_KEYS
from perceptron_lab.learning import stopping
from perceptron_lab.sweeps.subgrids import Subgrid
from perceptron_lab.text import printable, shortest_endings

MOST_GROUPS = 50
GROUPS_OF_A_WIDE_GRID = 12
ENCODING_KEYS = ("standardize", "expand", "degree", "gamma", "ngrams", "binary")  # they leave the task as it is


class Tables(StoredTables):
    @property
    def rate_count(self) -> int:
        return len(self.plan.spec.blocks[0]["lr"])

    @cached_property
    def varying_keys(self) -> list[str]:
        """The keys that tell groups apart. One that only follows them adds nothing."""
        spec = self.plan.spec
        followers = [
            key
            for key in spec.links
            if "lr" not in spec.leading and not any(b[key][1:] for b in spec.blocks if key in b)
        ]
        return [key for key, values in spec.axes.items() if values[1:] and key not in ("lr", "seed", *followers)]

    @cached_property
    def numeric_keys(self) -> list[str]:
        """The swept numbers: the rate, and then those with the most values."""
        keys = [key for key in ("lr", *self.varying_keys) if self.settings[key].dtype.kind in "if"]
        sizes = {key: len(self.plan.spec.axes[key]) for key in keys} | {"lr": self.rate_count}
        return sorted((key for key in keys if sizes[key] > 1), key=lambda key: (key != "lr", -sizes[key]))

    @cached_property
    def mean_measures(self) -> list[Measure]:
        """The measures whose means the views offer. An older folder has fewer."""
        by_column = {measure.column: measure for measure in (*MEASURES.values(), UPDATES)}
        known = [by_column[name] for name in self.settings if name in by_column and self.settings[name].notna().any()]
        if any(outline.validation_samples for outline in self.plan.outlines.values()):
            return [measure for measure in known if measure.samples != "test"]  # test rows must not help to choose
        return known

    @cached_property
    def measures(self) -> list[str]:  # TEMPORARY
        return [measure.name for measure in self.mean_measures]

    @cached_property
    def leaders(self) -> pd.DataFrame:
        """Each group's first setting in the order of merit, by the group's number."""
        groups = self.settings["setting"].to_numpy() // self.rate_count
        places = self.first_places(self.settings, groups)
        return self.settings.iloc[places].set_index(groups[places])

    def first_places(self, settings: pd.DataFrame, field: np.ndarray) -> np.ndarray:
        """See `ranking.leaders`."""
        return ranking.leaders(settings, *self._values_and_edges(settings), field)

    def by_merit(self, settings: pd.DataFrame) -> pd.DataFrame:
        return settings.iloc[ranking.order(settings, *self._values_and_edges(settings))]

    def _values_and_edges(self, settings: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        columns = np.array([Criterion.of(subgrid, self.plan.outline(subgrid)).column for subgrid in self.plan.subgrids])
        values, subgrids = np.empty(len(settings)), self.subgrid_numbers(settings["setting"])
        for column in set(columns):
            np.copyto(values, settings[column].to_numpy(float), where=(columns == column)[subgrids])
        rates = self.plan.spec.axes["lr"]
        return values, np.isin(settings["lr"], (min(rates), max(rates)))

    @cached_property
    def contests(self) -> pd.Series:
        """For each group, a number that it shares with the groups that can be ranked against it."""

        def terms(subgrid: Subgrid) -> tuple[str, bool]:
            outline = self.plan.outline(subgrid)
            (loss, stop), criterion = subgrid.loss_and_stop(outline), Criterion.of(subgrid, outline)
            task = [subgrid.group("dataset") | dict.fromkeys(ENCODING_KEYS), len(outline.classes), criterion.name]
            if is_race := criterion.measure == "epochs":
                task += [stop, stopping.epochs_to_hold(stop, subgrid.config["hold"], subgrid.config["patience"])]
                task += [loss, subgrid.config["fit_bias"]] * (stop == "loss_gap")
            return repr(task), is_race and stop in stopping.WITH_TOLERANCE

        by_subgrid = pd.DataFrame(map(terms, self.plan.subgrids), columns=["task", "tol"])
        by_group = by_subgrid.iloc[self.subgrid_numbers(self.leaders["setting"])].set_index(self.leaders.index)
        return by_group.groupby(["task", by_group["tol"] * self.leaders.get("tol", 0)], sort=False).ngroup()

    def winning_groups(self, among: pd.DataFrame) -> list[int]:
        """Of some of the `leaders`, the first in each contest."""
        contests = self.contests[among.index].sort_values(kind="stable")
        return contests.index[self.first_places(among.loc[contests.index], contests.to_numpy())].tolist()

    @cached_property
    def groups(self) -> list[Group]:
        """Those that the views show: all of them or, if they are too many to read, some and the winners."""
        numbers = self.leaders.index.tolist()
        if len(numbers) > MOST_GROUPS:
            winners = spread_over(self.winning_groups(self.leaders), MOST_GROUPS - GROUPS_OF_A_WIDE_GRID)
            numbers = sorted({*spread_over(numbers, GROUPS_OF_A_WIDE_GRID), *winners})
        return [self.group(number) for number in numbers]

    def group(self, number: int) -> Group:
        begin, end = self.settings["setting"].searchsorted(np.array([number, number + 1]) * self.rate_count)
        rates, leader = self.settings.iloc[begin:end].sort_values("lr"), self.leaders.loc[number]
        subgrid = self.plan.subgrids[place := int(self.subgrid_numbers(leader["setting"]))]
        theory = self.evidence.get("theory", {}).get(str(number), {})
        label = self.label(leader, self.varying_keys)
        return Group(
            number, label, subgrid, self.plan.outline(subgrid), rates, leader, theory, self._constants.get(place)
        )

    @cached_property
    def _constants(self) -> dict[int, float]:
        """By subgrid. Format version 1 kept those of a few settings, as `baselines`."""
        by_setting = self.evidence.get("baselines", {})
        older = {int(self.subgrid_numbers(int(setting))): value for setting, value in by_setting.items()}
        return older | {int(subgrid): value for subgrid, value in self.evidence.get("constants", {}).items()}

    def label(self, row: pd.Series | Mapping[str, Any], keys: Sequence[str]) -> str:
        """Such as `perceptron, normal, init.scale=0.1`. An option's name needs no key to be understood."""
        named = {key: shown(np.asarray(row[key]).item()) for key in keys if pd.notna(row[key])}
        bare = ("dataset", "rule", "optimizer", "init", "schedule")
        named |= {key: printable(self._short_paths[row[key]]) for key in named if key in PATH_KEYS}
        words = [text if key in bare else f"{key}={text}" for key, text in named.items()]
        return ", ".join(words) or f"{row['dataset']}, {row['rule']}, {row['init']}"

    @cached_property
    def _short_paths(self) -> dict[str, str]:
        """By each path as the tables have it."""
        endings = shortest_endings(self.plan.spec.paths())
        return {path.encode(errors="backslashreplace").decode(): ending for path, ending in endings.items()}

    @cached_property
    def is_on_line(self) -> bool:
        return any(subgrid.config.get("dataset.fresh") for subgrid in self.plan.subgrids)

    def curve_rates(self, group: Group, count: int) -> pd.DataFrame:
        """A few of the group's rates, among those that have a history. The leader is one."""
        rates = group.rates[group.rates["setting"] % self.plan.history_stride == 0]
        places = spread_over(range(len(rates)), count if len(rates) <= count else count - 1)
        return rates.iloc[sorted({*places, *np.flatnonzero(rates["setting"] == group.leader["setting"])})]
