"""Turns a batch of a plan into a module, and into runs that are ready to train."""

__lazy_modules__ = ["perceptron_lab.model"]

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from perceptron_lab.backends import open_backend
from perceptron_lab.backends.contract import Backend
from perceptron_lab.datasets.narrowing import group_alike
from perceptron_lab.datasets.record import Dataset, Streams
from perceptron_lab.engine.batch_run import BatchRun
from perceptron_lab.engine.problem import Problem
from perceptron_lab.engine.run import Run
from perceptron_lab.model import PerceptronBatch
from perceptron_lab.sweeps.plan import Batch, Plan
from perceptron_lab.sweeps.sources import Sources
from perceptron_lab.sweeps.subgrids import Subgrid

ALL_ROWS = slice(None)

type Problems = list[tuple[np.ndarray, Problem]]  # each after the numbers of its draws


@dataclass
class Trainer:
    """Sets up the training of any batch of a plan."""

    plan: Plan
    sources: Sources
    device: str = "cpu"
    threads: int | None = None
    _problems_key: object = None  # what the cached problems were made for
    _cached_problems: Problems | None = None

    def backend(self, batch: Batch) -> Backend:
        return open_backend(self.device, batch.section.data_info.features, self.threads)

    def module(
        self, batch: Batch, features: int | None = None, places: Any = ALL_ROWS, **changes: Any
    ) -> PerceptronBatch:
        """Returns the rows at these places in the batch as an untrained module. `changes` replace its keywords."""
        section = batch.section
        subgrid = section.subgrid
        seed_places, setting_places = batch.places()
        keywords = self.sources.keywords(subgrid)
        numbers_by_setting = subgrid.numbers(np.arange(section.settings.start, section.settings.stop))
        for key, numbers in numbers_by_setting.items():
            keywords[key] = numbers[setting_places[places]]
        keywords["seed"] = subgrid.seeds_at(seed_places[places])
        keywords |= {"classes": section.data_info.task.classes, "device": self.device, "threads": self.threads}
        return PerceptronBatch(features or section.data_info.features, **keywords | changes)

    def start(self, batch: Batch, watch_all: bool = False, **changes: Any) -> Run:
        """Returns the training of a batch that has only one seed, not yet begun."""
        (run,) = self.start_all(batch, watch_all, **changes).runs
        return run

    def start_all(self, batch: Batch, watch_all: bool = False, **changes: Any) -> BatchRun:
        """Returns the training of any batch, not yet begun. With `watch_all`, every row's history is kept."""
        seed_places, setting_places = batch.places()
        seeds = batch.section.subgrid.seeds_at(np.arange(seed_places[0], seed_places[-1] + 1))
        problems = self._problems(batch, seeds)
        watched = self._keeps_history(batch.section.first_setting + setting_places, seed_places) | watch_all
        draws = seed_places - seed_places[0] if batch.section.data_info.per_seed else np.zeros_like(seed_places)

        runs = []
        places_by_run = []
        for problem_draws, problem in problems:
            places = np.flatnonzero(np.isin(draws, problem_draws)) if len(problems) > 1 else ALL_ROWS
            module = self.module(batch, places=places, **changes)
            draws_within_problem = problem_draws.searchsorted(draws[places])
            runs.append(module.begin(problem, draws_within_problem, watched[places]))
            places_by_run.append(np.arange(len(batch.rows))[places])
        return BatchRun(runs, places_by_run)

    def _keeps_history(self, settings: np.ndarray, seed_places: np.ndarray) -> np.ndarray:
        """Whether the sweep keeps the history of each row."""
        is_early_seed = seed_places < self.plan.spec.value("history_seeds")
        is_kept_setting = settings % self.plan.history_stride == 0
        return is_early_seed & is_kept_setting

    def _problems(self, batch: Batch, seeds: np.ndarray) -> Problems:
        """The batch's data. The last is cached: the next batch often shares it, and its least loss is dear to find."""
        subgrid = batch.section.subgrid
        data_info = batch.section.data_info
        drawn_seeds = seeds.tobytes() if data_info.per_seed else None
        key = (subgrid.data_key, subgrid.config.dtype, subgrid.config.class_weight, batch.fold, drawn_seeds)
        if self._cached_problems is None or key != self._problems_key:
            self._cached_problems = None  # frees their memory first
            dataset = self.sources.dataset(subgrid, data_info)
            backend = self.backend(batch)
            self._cached_problems = problems_of(subgrid, dataset, backend, Streams(backend, seeds), batch.fold)
            self._problems_key = key
        return self._cached_problems


def problems_of(subgrid: Subgrid, dataset: Dataset, backend: Backend, streams: Streams, fold: int) -> Problems:
    """Returns the seeds' data on the device. It is one problem, unless their training rows differ in their features."""
    config = subgrid.config
    later_epochs = None
    if config.dataset.fresh:
        later_epochs = functools.partial(dataset.epochs, streams)  # type: ignore[attr-defined]
    classes = dataset.data_info.task.classes
    balances = bool(config.class_weight)
    problems = []
    for draws, sets, narrowing in group_alike(dataset.draw(streams, fold)):
        held_out = sets.named()
        train = held_out.pop("train")
        problem = Problem(backend, train, classes, config.dtype, held_out, balances, later_epochs, narrowing)
        problems.append((draws, problem))
    return problems
