"""Trains the batches that a folder still lacks."""

__lazy_modules__ = ["perceptron_lab.model"]

import functools
import time
from collections.abc import Callable, Container, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from perceptron_lab.backends import open_backend
from perceptron_lab.backends.contract import Backend
from perceptron_lab.datasets.narrowing import group_alike
from perceptron_lab.datasets.record import Dataset, Streams
from perceptron_lab.engine.batch_run import BatchRun
from perceptron_lab.engine.measures import Columns
from perceptron_lab.engine.problem import Problem
from perceptron_lab.engine.run import Run
from perceptron_lab.errors import InputError
from perceptron_lab.model import PerceptronBatch
from perceptron_lab.sweeps.plan import Batch, Plan
from perceptron_lab.sweeps.sources import Sources
from perceptron_lab.sweeps.store import Store
from perceptron_lab.sweeps.subgrids import Subgrid
from perceptron_lab.text import pasteable

CHECKPOINT_SECONDS = 20.0

type Problems = list[tuple[np.ndarray, Problem]]  # each after the places of its draws


@dataclass
class Trainer:
    """Sets up the training of any batch of a plan."""

    plan: Plan
    sources: Sources
    device: str = "cpu"
    threads: int | None = None
    _last_problems: tuple[object, Problems] | None = None

    def backend(self, batch: Batch) -> Backend:
        return open_backend(self.device, batch.section.outline.features, self.threads)

    def module(
        self, batch: Batch, features: int | None = None, places: Any = np.s_[:], **changes: Any
    ) -> PerceptronBatch:
        """The rows at these places in the batch, untrained."""
        section = batch.section
        seed_places, settings = (each[places] for each in batch.places())
        by_setting = section.subgrid.numbers(np.arange(section.settings.start, section.settings.stop))
        keywords = self.sources.keywords(section.subgrid) | {
            key: values[settings] for key, values in by_setting.items()
        }
        keywords |= {"seed": section.subgrid.seeds_at(seed_places), "classes": len(section.outline.classes)}
        keywords |= {"device": self.device, "threads": self.threads, **changes}
        return PerceptronBatch(features or section.outline.features, **keywords)

    def start(self, batch: Batch, watch_all: bool = False, **changes: Any) -> Run:
        """The training of a batch that has only one seed."""
        (run,) = self.start_all(batch, watch_all, **changes).runs
        return run

    def start_all(self, batch: Batch, watch_all: bool = False, **changes: Any) -> BatchRun:
        section = batch.section
        seed_places, settings = batch.places()
        backend = self.backend(batch)
        streams = Streams(backend, section.subgrid.seeds_at(np.arange(seed_places[0], seed_places[-1] + 1)))
        watched = seed_places < self.plan.spec.value("history_seeds")
        watched &= (section.first_setting + settings) % self.plan.history_stride == 0
        watched |= watch_all
        draws = (seed_places - seed_places[0]) * section.outline.per_seed
        problems = self._problems(batch, backend, streams)
        runs = []
        places = []
        for own_draws, problem in problems:
            own_places = np.flatnonzero(np.isin(draws, own_draws)) if problems[1:] else np.s_[:]
            module = self.module(batch, places=own_places, **changes)
            runs.append(module.begin(problem, own_draws.searchsorted(draws[own_places]), watched[own_places]))
            places.append(np.arange(len(draws))[own_places])
        return BatchRun(runs, places)

    def _problems(self, batch: Batch, backend: Backend, streams: Streams) -> Problems:
        """Consecutive batches often have the same data, and its least loss can be dear to find."""
        subgrid, outline = batch.section.subgrid, batch.section.outline
        identity = (
            subgrid.data_key,
            subgrid.config["dtype"],
            subgrid.config["class_weight"],
            batch.fold,
            outline.per_seed and streams.seeds.tobytes(),
        )
        if not self._last_problems or self._last_problems[0] != identity:
            self._last_problems = None  # frees their memory first
            dataset = self.sources.dataset(subgrid, outline)
            self._last_problems = identity, problems_of(subgrid, dataset, backend, streams, batch.fold)
        return self._last_problems[1]


def problems_of(subgrid: Subgrid, dataset: Dataset, backend: Backend, streams: Streams, fold: int) -> Problems:
    """The seeds' data on the device. It is one problem, unless their training rows differ in their features."""
    config = subgrid.config
    later_epochs = functools.partial(dataset.epochs, streams) if config.get("dataset.fresh") else None  # type: ignore[attr-defined]
    classes = len(dataset.outline.classes)
    balances = bool(config["class_weight"])
    problems = []
    for draws, sets, narrowing in group_alike(dataset.draw(streams, fold)):
        held_out = sets.named()
        train = held_out.pop("train")
        problem = Problem(backend, train, classes, config["dtype"], held_out, balances, later_epochs, narrowing)
        problems.append((draws, problem))
    return problems


def train_missing(store: Store, trainer: Trainer, shards: Container[int], advance: Callable[[float], None]) -> None:
    """`advance` hears of the rows that have finished since it was last called. The caller holds the locks."""
    writing = None
    with ThreadPoolExecutor(1) as writer:  # so that the device need not wait for the disk
        for count, batch in enumerate(store.parts.missing(shards)):
            if not count:
                _check_arithmetic(store, trainer)
            for trained in _train(store, trainer, batch, advance):
                _wait_for(writing)
                writing = writer.submit(store.parts.write, *trained)
        _wait_for(writing)


def _wait_for(writing: Future | None) -> None:
    if writing:
        writing.result()


def _train(
    store: Store, trainer: Trainer, batch: Batch, advance: Callable[[float], None]
) -> Iterator[tuple[Batch, Columns, Columns, np.ndarray]]:
    """What `Parts.write` takes: for the batch or, if that runs out of memory, for its halves."""
    reported = 0.0
    try:
        run, saved_at = trainer.start_all(batch), time.monotonic()
        if saved := store.parts.read_checkpoint(batch):
            _check_fingerprint(store, trainer, batch, saved)
            run.restore(saved)
        for share_done in run.chunks():
            advance(share_done * len(batch.rows) - reported)
            reported = share_done * len(batch.rows)
            if time.monotonic() - saved_at > CHECKPOINT_SECONDS:
                store.parts.write_checkpoint(batch, run.snapshot())
                saved_at = time.monotonic()
        results, history = run.results(), run.history()
        advance(len(batch.rows) - reported)
        if not trainer.plan.spec.value("save_weights"):
            del results["weights"]
        yield batch, results, history, run.fingerprint
        return
    except trainer.backend(batch).out_of_memory:
        advance(-reported)
        if len(batch.rows) == 1:
            raise InputError(f"{trainer.device} ran out of memory, even for one perceptron at a time.") from None
    run = None  # type: ignore[assignment]  # its memory is needed for the halves
    middle = len(batch.rows) // 2
    for rows in (batch.rows[:middle], batch.rows[middle:]):
        yield from _train(store, trainer, replace(batch, rows=rows), advance)


def _check_arithmetic(store: Store, trainer: Trainer) -> None:
    if store.manifest.fault and any(store.work.glob("*.npz")):
        raise InputError(
            f"The release that began {store.path} {store.manifest.fault}, so new rows would not match. "
            f"Run it again: {pasteable(['python', '-m', 'perceptron_lab', 'sweep', '--from', str(store.path)])}"
        )
    finished = store.parts.finished()
    for batch in finished[:1] + finished[1:][-1:]:
        _check_fingerprint(store, trainer, batch, store.parts.read(batch, "fingerprint"))


def _check_fingerprint(store: Store, trainer: Trainer, batch: Batch, stored: Columns) -> None:
    """Train a batch's first rows again for an epoch. Other streams, data or rounding would show in their bits."""
    if not len(expected := stored.get("fingerprint", ())):
        return
    run = trainer.start_all(replace(batch, rows=batch.rows[: len(expected)]))
    next(run.chunks())
    if not np.array_equal(run.fingerprint, expected, equal_nan=True):
        raise InputError(
            f"The rows in {store.path} were made with other arithmetic than this release, rule and device give, so new "
            f"ones would not match. Finish it as it was begun, or run it again: {store.manifest.command}"
        )
