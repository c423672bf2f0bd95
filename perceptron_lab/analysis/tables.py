"""A folder's tables, read when they are first needed, and its settings gathered into groups."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from perceptron_lab.analysis import ranking
from perceptron_lab.analysis.ranking import Criterion
from perceptron_lab.analysis.wording import measure_text, shown
from perceptron_lab.datasets.record import Outline
from perceptron_lab.errors import InputError
from perceptron_lab.learning import stopping
from perceptron_lab.sweeps.manifest import Manifest
from perceptron_lab.sweeps.merge import FOLD
from perceptron_lab.sweeps.plan import Batch
from perceptron_lab.sweeps.store import open_table, read_evidence
from perceptron_lab.sweeps.subgrids import Subgrid
from perceptron_lab.text import counted

MOST_GROUPS = 50
GROUPS_OF_A_WIDE_GRID = 12
CURVE_SEEDS = 32
MOST_RUNS = 10**6
LIMIT_KEYS = ("max_epochs", "max_steps", "max_updates")
ENCODING_KEYS = ("standardize", "expand", "degree", "gamma", "ngrams", "binary")  # they leave the task as it is

Item = TypeVar("Item")


def spread_over(items: Sequence[Item], count: int) -> list[Item]:
    """At most `count` of the items, evenly spaced, with the first and the last."""
    return [items[i] for i in np.linspace(0, len(items) - 1, min(count, len(items))).round().astype(int)]


@dataclass(frozen=True, eq=False)
class Group:
    """The settings that differ only in their rate."""

    number: int
    label: str
    subgrid: Subgrid
    outline: Outline
    rates: pd.DataFrame  # its rows of the summary, by rising rate
    leader: pd.Series  # the one of them that ranks first
    theory: Mapping[str, Any]  # see `analysis.evidence`
    constant: float | None  # the best constant answer's measure of `fit`, if it is known

    @property
    def cap(self) -> int:
        return self.subgrid.config["max_epochs"]

    @property
    def loss(self) -> str:
        return self.subgrid.loss_and_stop(self.outline)[0]

    @property
    def stop(self) -> str:
        return self.subgrid.loss_and_stop(self.outline)[1]

    @property
    def hold(self) -> int:
        return stopping.epochs_to_hold(self.stop, self.subgrid.config["hold"], self.subgrid.config["patience"])

    @property
    def criterion(self) -> Criterion:
        return Criterion.of(self.subgrid, self.outline)

    @property
    def fit(self) -> Criterion:
        return Criterion.of_fit(self.subgrid, self.outline)

    @property
    def limits(self) -> dict[str, int]:
        """What may end a run that has not converged."""
        return {key: self.subgrid.config[key] for key in LIMIT_KEYS if self.subgrid.config[key]}

    @property
    def limits_text(self) -> str:
        return " or ".join(counted(count, key[4:-1]) for key, count in self.limits.items())

    def measure_text(self, measure: str, value: float) -> str:
        is_cut_short = measure == "epochs" and np.isinf(value) and len(self.limits) > 1
        return "over budget" if is_cut_short else measure_text(measure, value, self.cap)

    @property
    def scaling_advice(self) -> str:
        is_open = self.subgrid.config.get("dataset.standardize") is False and not self.outline.is_sparse
        return ", or dataset.standardize=true" * is_open

    def some_rates(self, count: int) -> pd.DataFrame:
        return self.rates.iloc[spread_over(range(len(self.rates)), count)]

    def number_of(self, key: str) -> float:
        """Its value of a key such as `tol`, which may differ within a subgrid."""
        return self.leader.get(key, self.subgrid.axes[key][0])

    def rate_text(self, lr: float) -> str:
        """With enough digits to tell it from its neighbours."""
        return f"{lr:.{self._rate_digits}g}"

    @cached_property
    def _rate_digits(self) -> int:
        rates = np.sort(self.subgrid.axes["lr"])
        closest = np.min(np.diff(rates) / rates[1:], initial=1.0)
        return min(17, max(3, int(np.ceil(1 - np.log10(closest)))))


class Tables:
    def __init__(self, manifest: Manifest, folder: Path):
        self.manifest, self.plan, self._folder = manifest, manifest.plan, folder

    @cached_property
    def results(self) -> pd.DataFrame:
        """One row for each perceptron."""
        return self._read("results.parquet")

    @cached_property
    def settings(self) -> pd.DataFrame:
        """The summary. A quantile that falls among the unfinished runs is infinite."""
        return self._read("summary.parquet")

    @cached_property
    def history(self) -> pd.DataFrame:
        """One row for each epoch of the first seeds."""
        return self._read("history.parquet")

    @cached_property
    def evidence(self) -> dict[str, Any]:
        """See `analysis.evidence`. A sweep has none until it is finished."""
        return read_evidence(self._folder) or {}

    def _table(self, name: str) -> Path:
        return self._folder / name

    def _read(self, name: str) -> pd.DataFrame:
        with open_table(self._table(name)) as file:
            return file.read().to_pandas()

    @cached_property
    def finished_runs(self) -> int:
        return int(self.settings["runs"].sum())

    @property
    def partial(self) -> bool:
        return self.finished_runs < self.plan.runs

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
    def measures(self) -> list[str]:
        """The columns of the results whose means the views offer."""
        means = (name for name in self.settings if name.startswith("mean_") and self.settings[name].notna().any())
        is_choosing = any(each.validation_samples for each in self.plan.outlines.values())  # test rows must not help
        return [name.removeprefix("mean_") for name in means if not (is_choosing and name.startswith("mean_test_"))]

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

    def runs_of(self, settings: np.ndarray, seeds: int, columns: list[str]) -> pd.DataFrame:
        """The results of each setting's first seeds in all folds, one setting after another. The sweep is finished."""
        return self.result_rows(self.plan.rows_of(settings, seeds).ravel(), columns)

    def finished_batches(self) -> Iterable[Batch]:
        """In the order of the results."""
        return self.plan.batches()

    def locate(self, row: int) -> Batch:
        """A row of `results`, as a batch of its own."""
        remaining = row
        for batch in self.finished_batches():
            if 0 <= remaining < len(batch.rows):
                return replace(batch, rows=batch.rows[remaining : remaining + 1])
            remaining -= len(batch.rows)
        raise InputError(f"There is no row {row}: the results have rows 0 to {self.finished_runs - 1:,}.")

    def runs_with(self, setting: int, columns: list[str]) -> pd.DataFrame:
        """Up to `MOST_RUNS` of a setting's runs, with their seeds and any folds, by their rows in the results."""
        rows, first, found = [], 0, 0
        for batch in self.finished_batches():
            place, width = setting - batch.section.first_setting, len(batch.section.settings)
            if 0 <= place < width and found < MOST_RUNS:
                rows.append(np.arange(first + (place - batch.rows.start) % width, first + len(batch.rows), width))
                found += len(rows[-1])
            first += len(batch.rows)
        keys = ["seed", *[FOLD] * (self.plan.outline(self.subgrid_of(setting)).folds > 1)]
        return self.result_rows(own := np.concatenate(rows)[:MOST_RUNS], [*dict.fromkeys([*keys, *columns])]).set_index(
            own
        )

    def result_rows(self, rows: np.ndarray, columns: list[str] | None = None) -> pd.DataFrame:
        """Only the stretches of the file that hold them are read."""
        with open_table(self._table("results.parquet")) as file:
            starts = np.cumsum([0, *(file.metadata.row_group(index).num_rows for index in range(file.num_row_groups))])
            stretches = (np.searchsorted(starts, rows, side="right") - 1).astype(np.min_scalar_type(len(starts)))
            order = np.argsort(stretches, kind="stable")  # in linear time, as the type is small
            parts = [
                file.read_row_group(index, columns).take(own - starts[index])
                for index, own in enumerate(np.split(rows[order], np.cumsum(np.bincount(stretches))))
                if len(own)
            ]
        places = np.empty_like(order)
        places[order] = np.arange(len(order))
        return pa.concat_tables(parts).take(places).to_pandas()

    def label(self, row: pd.Series | Mapping[str, Any], keys: Sequence[str]) -> str:
        """Such as `perceptron, normal, init.scale=0.1`. An option's name needs no key to be understood."""
        named = {key: shown(np.asarray(row[key]).item()) for key in keys if pd.notna(row[key])}
        bare = ("dataset", "rule", "optimizer", "init", "schedule")
        paths = {key: Path(text).name for key, text in named.items() if key.endswith("path")}
        named |= {key: name for key, name in paths.items() if self._names_differ(key)}
        words = [text if key in bare else f"{key}={text}" for key, text in named.items()]
        return ", ".join(words) or f"{row['dataset']}, {row['rule']}, {row['init']}"

    def _names_differ(self, key: str) -> bool:
        paths = self.plan.spec.axes[key]
        return len({Path(str(path)).name for path in paths}) == len(paths)

    @cached_property
    def _subgrid_ends(self) -> list[int]:
        return list(itertools.accumulate(subgrid.settings for subgrid in self.plan.subgrids))

    def subgrid_numbers(self, settings: Any) -> np.ndarray:
        return np.searchsorted(self._subgrid_ends, settings, side="right")

    def subgrid_of(self, setting: int) -> Subgrid:
        return self.plan.subgrids[int(self.subgrid_numbers(setting))]

    def tally(self, settings: Sequence[int]) -> pd.DataFrame:
        """How many runs of these settings converged at each epoch."""
        return self._rows_of("epochs.parquet", ["setting", "epochs", "count"], setting=settings)

    def history_rows(self, settings: Sequence[int], seeds: Sequence[int]) -> pd.DataFrame:
        """With every column."""
        with open_table(self._table("history.parquet")) as file:
            columns = file.schema_arrow.names
        return self._rows_of("history.parquet", columns, setting=settings, seed=seeds)

    def histories(self, settings: Sequence[int], columns: list[str], by_step: bool = False) -> pd.DataFrame:
        """Of the first seeds: run after run, each by rising epoch. Without `by_step`, an epoch has its last point."""
        seeds, has_steps = self.plan.spec.axes["seed"][:CURVE_SEEDS], self.records_steps
        names = ["setting", "epoch", *["step"] * has_steps, *columns]
        rows = self._rows_of("history.parquet", names, setting=settings, seed=seeds)
        if by_step or not has_steps:
            return rows
        return rows[(rows["epoch"].diff(-1) != 0) | ~(rows["step"].diff(-1) < 0)].reset_index(drop=True)

    @cached_property
    def is_on_line(self) -> bool:
        return any(subgrid.config.get("dataset.fresh") for subgrid in self.plan.subgrids)

    @cached_property
    def records_steps(self) -> bool:
        return any(subgrid.config["history_every"] != "epoch" for subgrid in self.plan.subgrids)

    def curve_rates(self, group: Group, count: int) -> pd.DataFrame:
        """A few of the group's rates, among those that have a history. The leader is one."""
        rates = group.rates[group.rates["setting"] % self.plan.history_stride == 0]
        places = spread_over(range(len(rates)), count if len(rates) <= count else count - 1)
        return rates.iloc[sorted({*places, *np.flatnonzero(rates["setting"] == group.leader["setting"])})]

    def _rows_of(self, name: str, columns: list[str], **wanted: Sequence[int]) -> pd.DataFrame:
        """Those that have one of the wanted values in each such column."""
        if not self._table(name).exists():
            return pd.DataFrame(columns=columns)
        with open_table(self._table(name)) as file:
            parts = [file.schema_arrow.empty_table().select(columns)]
            for batch in file.iter_batches(2**18, columns=list({*columns, *wanted})):
                for column, values in wanted.items():
                    batch = batch.filter(pc.is_in(batch[column], pa.array(map(int, values), pa.int64())))
                parts.append(pa.table(batch.select(columns)))
        return pa.concat_tables(parts).to_pandas()
