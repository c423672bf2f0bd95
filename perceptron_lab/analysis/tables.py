"""A folder's tables, read when they are first needed, and its settings gathered into groups."""

import itertools
import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from perceptron_lab.datasets.record import Outline
from perceptron_lab.keys import as_text
from perceptron_lab.sweeps.cells import Cell
from perceptron_lab.sweeps.manifest import Manifest
from perceptron_lab.sweeps.merge import MEASURES

MOST_GROUPS = 50
GROUPS_OF_A_WIDE_GRID = 12
MOST_RATES = 10_000

Item = TypeVar("Item")


def spread_over(items: Sequence[Item], count: int) -> list[Item]:
    """At most `count` of the items, evenly spaced, with the first and the last."""
    return [items[i] for i in np.linspace(0, len(items) - 1, min(count, len(items))).round().astype(int)]


def shown(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) and value != int(value) else as_text(value).removesuffix(".0")


@dataclass(frozen=True, eq=False)
class Group:
    """The settings that differ only in their rate."""

    number: int
    label: str
    cell: Cell
    outline: Outline
    rates: pd.DataFrame  # its rows of the summary, by rising rate
    best: pd.Series

    @property
    def cap(self) -> int:
        return self.cell.config["max_epochs"]

    @property
    def loss(self) -> str:
        return self.cell.loss_and_stop(self.outline)[0]

    @property
    def stop(self) -> str:
        return self.cell.loss_and_stop(self.outline)[1]

    @property
    def measure(self) -> str:
        return "error" if self.outline.classes else "loss"

    @property
    def plotted_measure(self) -> str:
        """A gradient rule's training error drops at once; its loss is what tells rates apart."""
        descends = self.loss in ("squared", "absolute", "log")
        return "loss" if descends and not self.outline.test_samples else self.measure

    @property
    def ignores_rate(self) -> bool:
        outcomes = self.rates.filter(regex="^(epochs_|share_|mean_train)")
        return len(self.rates) > 1 and bool((outcomes.nunique(dropna=False) == 1).all())


class Tables:
    def __init__(self, manifest: Manifest, folder: Path):
        self.manifest, self.plan, self._folder = manifest, manifest.plan, folder

    @cached_property
    def results(self) -> pd.DataFrame:
        """One row for each perceptron."""
        return pd.read_parquet(self._folder / "results.parquet")

    @cached_property
    def summary(self) -> pd.DataFrame:
        """One row for each setting. A quantile that falls among the unfinished runs is infinite."""
        return pd.read_parquet(self._folder / "summary.parquet")

    @cached_property
    def history(self) -> pd.DataFrame:
        """One row for each epoch of the first seeds."""
        return pd.read_parquet(self._folder / "history.parquet")

    @cached_property
    def evidence(self) -> dict[str, Any]:
        """See `analysis.evidence`. A sweep has none until it is finished."""
        path = self._folder / "evidence.json"
        return json.loads(path.read_text(encoding="utf-8")) if path.exists() else {}

    @cached_property
    def finished_runs(self) -> int:
        return int(self.summary["runs"].sum())

    @property
    def partial(self) -> bool:
        return self.finished_runs < self.plan.runs

    @property
    def rate_count(self) -> int:
        return len(self.plan.spec.axes["lr"])

    @cached_property
    def varying_keys(self) -> list[str]:
        """The keys that tell groups apart."""
        return [key for key, values in self.plan.spec.axes.items() if values[1:] and key not in ("lr", "seed")]

    @cached_property
    def best_rates(self) -> pd.DataFrame:
        """Each group's best row: the least median of epochs, then the most converged, then the best fit."""
        rows = self.summary
        merits = [rows["epochs_median"], -rows["share_converged"], rows["epochs_q75"], rows["epochs_q25"]]
        merits += [rows["share_diverged"], rows["mean_test_error"].fillna(rows["mean_test_loss"])]
        merits += [rows["mean_train_error"], rows["mean_train_loss"]]
        group = rows["setting"].to_numpy() // self.rate_count
        starts, in_the_running = np.flatnonzero(np.diff(group, prepend=-1)), np.ones(len(rows), bool)
        for merit in merits:  # far faster than sorting a million settings by seven keys
            values = np.where(in_the_running, merit.fillna(np.inf), np.inf)
            in_the_running &= values == np.repeat(
                np.minimum.reduceat(values, starts), np.diff(starts, append=len(rows))
            )
        return rows[in_the_running].set_index(group[in_the_running]).loc[lambda best: ~best.index.duplicated()]

    @cached_property
    def groups(self) -> list[Group]:
        """Those that the views show: all of them, unless there are too many to read."""
        numbers = self.best_rates.index.tolist()
        return [
            self.group(n)
            for n in (numbers if len(numbers) <= MOST_GROUPS else spread_over(numbers, GROUPS_OF_A_WIDE_GRID))
        ]

    def group(self, number: int) -> Group:
        begin, end = self.summary["setting"].searchsorted(np.array([number, number + 1]) * self.rate_count)
        rates, best = self.summary.iloc[begin:end].sort_values("lr"), self.best_rates.loc[number]
        cell = self.cell_of(best["setting"])
        thinned = rates.iloc[spread_over(range(len(rates)), MOST_RATES)]
        return Group(number, self.label(best, self.varying_keys), cell, self.plan.outline(cell), thinned, best)

    def label(self, row: pd.Series, keys: Sequence[str]) -> str:
        """Such as `perceptron, normal, init.scale=0.1`. An option's name needs no key to be understood."""
        named = {key: shown(np.asarray(row[key]).item()) for key in keys if pd.notna(row[key])}
        bare = ("dataset", "rule", "init", "schedule")
        paths = {key: Path(text).name for key, text in named.items() if key.endswith("path")}
        named |= {key: name for key, name in paths.items() if self._names_differ(key)}
        words = [text if key in bare else f"{key}={text}" for key, text in named.items()]
        return ", ".join(words) or f"{row['dataset']}, {row['rule']}, {row['init']}"

    def _names_differ(self, key: str) -> bool:
        paths = self.plan.spec.axes[key]
        return len({Path(str(path)).name for path in paths}) == len(paths)

    @cached_property
    def _cell_ends(self) -> list[int]:
        return list(itertools.accumulate(cell.settings for cell in self.plan.cells))

    def cell_numbers(self, settings: Any) -> np.ndarray:
        return np.searchsorted(self._cell_ends, settings, side="right")

    def cell_of(self, setting: int) -> Cell:
        return self.plan.cells[int(self.cell_numbers(setting))]

    def tally(self, settings: Sequence[int]) -> pd.DataFrame:
        """How many runs of these settings converged at each epoch."""
        return self._rows_of("epochs.parquet", settings, None)

    def curves(self, settings: Sequence[int]) -> dict[int, pd.DataFrame]:
        """Each setting's mean history, by epoch. A run that has stopped stays in the mean as it ended."""
        run_keys = ["seed", *(["dataset.fold"] if any(o.folds > 1 for o in self.plan.outlines.values()) else [])]
        history = self._rows_of("history.parquet", settings, ["setting", *run_keys, "epoch", "updates", *MEASURES])
        curves = {}
        for setting, rows in history.groupby("setting"):
            epochs, total = np.unique(rows["epoch"]), 0.0
            runs = [
                run.to_numpy(float) for _, run in rows.groupby(run_keys, dropna=False)[["epoch", "updates", *MEASURES]]
            ]
            for run in runs:
                held = run[np.searchsorted(run[:, 0], epochs, side="right") - 1, 1:]
                held[epochs > run[-1, 0], 0] = 0
                total = total + held
            curves[setting] = pd.DataFrame(total / len(runs), epochs, ["updates", *MEASURES])
        return curves

    def curve_rates(self, group: Group, count: int) -> pd.DataFrame:
        """A few of the group's rates, among those that have a history."""
        rates = group.rates[group.rates["setting"] % self.plan.history_stride == 0]
        return rates.iloc[spread_over(range(len(rates)), count)]

    def _rows_of(self, name: str, settings: Sequence[int], columns: list[str] | None) -> pd.DataFrame:
        if not (self._folder / name).exists():
            return pd.DataFrame(columns=columns)
        wanted = [("setting", "in", [-1, *map(int, settings)])]
        return pd.read_parquet(self._folder / name, columns=columns, filters=wanted)
