"""Gives a new sweep the rows that an earlier one already has. A row depends on its own settings alone."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from perceptron_lab import keys
from perceptron_lab.analysis.retraining import as_run_results
from perceptron_lab.api.results import Sweep
from perceptron_lab.engine.measures import Columns
from perceptron_lab.engine.run import joined
from perceptron_lab.errors import InputError
from perceptron_lab.sweeps.merge import FOLD
from perceptron_lab.sweeps.plan import Batch, Plan
from perceptron_lab.sweeps.runner import Trainer
from perceptron_lab.sweeps.store import Store
from perceptron_lab.sweeps.subgrids import Subgrid


class NotReusable(InputError):
    """The message is a clause that says why."""


def reuse_rows(earlier: Sweep, store: Store, trainer: Trainer, show_progress: Callable[[float], None]) -> int:
    """Finishes each batch of which some rows are known, and returns how many were. The caller holds the locks."""
    plan, reused, done = store.manifest.plan, 0, 0
    if earlier.partial:
        raise NotReusable("it is unfinished")
    if earlier.manifest.device != store.manifest.device:
        raise NotReusable(f"it ran on {earlier.manifest.device}, where rounding differs")
    if plan.spec.value("save_weights") and not earlier.plan.spec.value("save_weights"):
        raise NotReusable("it saved no weights")
    subgrids, first = {}, 0
    for subgrid in earlier.plan.subgrids:
        subgrids[_identity(earlier.plan, subgrid)], first = (subgrid, first), first + subgrid.settings
    for batch in store.parts.missing(range(plan.shards)):
        if batch.section.subgrid.own_parts or not (twin := subgrids.get(_identity(plan, batch.section.subgrid))):
            continue  # a function of the user's may have been edited since
        if len((known := _Known(earlier, *twin, plan, batch)).places):
            results, history = known.results(), known.history()
            if not reused:
                _check_arithmetic(trainer, batch, known.places, results)
            store.parts.write(batch, *_completed(trainer, batch, known.places, results, history), np.empty(0))
            reused += len(known.places)
            show_progress(done := done + len(batch.rows))
    return reused


def _identity(plan: Plan, subgrid: Subgrid) -> str:
    outline, config = (
        plan.outline(subgrid),
        sorted(it for it in subgrid.config.items() if it[0] not in keys.MACHINE_KEYS),
    )
    data = [outline.samples, outline.features, outline.classes, sorted(outline.file_hashes.values())]
    return repr([config, sorted(subgrid.axes), subgrid.own_parts, data])


def _is_watched(plan: Plan, settings: np.ndarray, seed_places: np.ndarray) -> np.ndarray:
    return (seed_places < plan.spec.value("history_seeds")) & (settings % plan.history_stride == 0)


@dataclass
class _Known:
    """The rows of a batch that a subgrid of the earlier sweep has, with their history if they need one."""

    earlier: Sweep
    subgrid: Subgrid
    first_setting: int  # of that subgrid
    plan: Plan
    batch: Batch

    @cached_property
    def _rows(self) -> pd.DataFrame:
        """By their places in the batch: their setting and their seed's place in the earlier sweep."""
        section, (seed_places, settings) = self.batch.section, self.batch.places()
        numbers, seeds = (
            section.subgrid.numbers(settings + section.settings.start),
            section.subgrid.seeds_at(seed_places),
        )
        places = [pd.Index(values).get_indexer(numbers[key]) for key, values in self.subgrid.axes.items()]
        own = self.first_setting + np.ravel_multi_index(places, [*map(len, self.subgrid.axes.values())], mode="clip")
        own_seeds = pd.Index(self.subgrid.seeds).get_indexer(seeds)
        watched = _is_watched(self.plan, settings + section.first_setting, seed_places)
        has_all = (np.min([*places, own_seeds], axis=0) >= 0) & (
            ~watched | _is_watched(self.earlier.plan, own, own_seeds)
        )
        return pd.DataFrame({"setting": own, "seed": seeds, "seed_place": own_seeds, "watched": watched})[has_all]

    @property
    def places(self) -> np.ndarray:
        return self._rows.index.to_numpy()

    def results(self) -> Columns:
        settings, seed_places = self._rows["setting"].to_numpy(), self._rows["seed_place"].to_numpy()
        sections = [section for section in self.earlier.plan.sections() if section.subgrid is self.subgrid]
        section_of = np.searchsorted([section.first_setting for section in sections], settings, side="right") - 1
        width, per_fold = np.array([(len(section.settings), section.runs_per_fold) for section in sections])[
            section_of
        ].T
        rows = self.earlier.plan.rows_of(settings, 1)[:, 0] + self.batch.fold * per_fold + seed_places * width
        results = as_run_results(self.earlier.result_rows(rows), self.batch)
        return {
            name: each for name, each in results.items() if name != "weights" or self.plan.spec.value("save_weights")
        }

    def history(self) -> Columns:
        watched = self._rows.loc[self._rows["watched"], ["setting", "seed"]].reset_index(names="row")
        if watched.empty:
            return {}
        rows = self.earlier.history_rows(watched["setting"].unique(), watched["seed"].unique())
        rows = rows[rows[FOLD] == self.batch.fold] if self.batch.section.outline.folds > 1 else rows
        own = rows[["seed", *rows.loc[:, "setting":]]].merge(watched).drop(columns=["seed", "setting"])
        return {name: values.to_numpy() for name, values in own.dropna(axis=1, how="all").items()}


def _check_arithmetic(trainer: Trainer, batch: Batch, places: np.ndarray, results: Columns) -> None:
    """Train the shortest row again. Another release's streams, data or rounding would show in its bits."""
    shortest = int(results["epochs"].argmin())
    again = trainer.start(replace(batch, rows=batch.rows[places[shortest] :][:1])).finish().results()
    is_whole = again.keys() - {"weights"} == results.keys() - {"weights"}
    if not is_whole or not all(np.array_equal(again[k][0], results[k][shortest], equal_nan=True) for k in results):
        raise NotReusable("a row that was trained again as a check came out otherwise")


def _completed(
    trainer: Trainer, batch: Batch, known: np.ndarray, results: Columns, history: Columns
) -> tuple[Columns, Columns]:
    """With the batch's other rows, newly trained, in their places."""
    others = np.setdiff1d(np.arange(len(batch.rows)), known)
    if len(others):
        run = trainer.start(batch, others).finish()
        order, more = np.argsort(np.concatenate([known, others])), run.history()
        results = {name: values[order] for name, values in joined([results, run.results()]).items()}
        history = joined([each for each in (history, more and more | {"row": others[more["row"]]}) if each])
    by_row = np.argsort(history["row"], kind="stable") if history else None
    return results, {name: values[by_row] for name, values in history.items()}
