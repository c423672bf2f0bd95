"""Trains the batches that a folder still lacks."""

import time
from collections.abc import Callable, Container, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from perceptron_lab.engine.batch_run import BatchRun
from perceptron_lab.engine.measures import Columns
from perceptron_lab.errors import InputError
from perceptron_lab.sweeps.plan import Batch
from perceptron_lab.sweeps.store import Store
from perceptron_lab.sweeps.trainer import Trainer
from perceptron_lab.text import command_line

CHECKPOINT_SECONDS = 20.0

type Advance = Callable[[float], None]  # is given the rows that have finished since it was last called


class _TrainedBatch(NamedTuple):
    """What `Parts.write` takes."""

    batch: Batch
    results: Columns
    history: Columns
    fingerprint: np.ndarray


class _Progress:
    """Reports the share of one batch that is done, as the change in finished rows."""

    def __init__(self, rows: int, advance: Advance):
        self._rows = rows
        self._advance = advance
        self._rows_reported = 0.0

    def report(self, share_done: float) -> None:
        rows_done = share_done * self._rows
        self._advance(rows_done - self._rows_reported)
        self._rows_reported = rows_done


def train_missing(store: Store, trainer: Trainer, shards: Container[int], advance: Advance) -> None:
    """Trains and saves what these shards lack. The caller holds their locks."""
    writing = None
    with ThreadPoolExecutor(1) as writer:  # so that the device need not wait for the disk
        for number, batch in enumerate(store.parts.missing(shards)):
            if number == 0:
                _check_earlier_work(store, trainer)
            for trained in _train_within_memory(store, trainer, batch, advance):
                _wait_for(writing)
                writing = writer.submit(store.parts.write, *trained)
        _wait_for(writing)


def _wait_for(writing: Future | None) -> None:
    if writing:
        writing.result()


def _train_within_memory(store: Store, trainer: Trainer, batch: Batch, advance: Advance) -> Iterator[_TrainedBatch]:
    """Yields the batch, trained; or, if that runs out of memory, its halves."""
    progress = _Progress(len(batch.rows), advance)
    try:
        yield _train(store, trainer, batch, progress)
        return
    except trainer.backend(batch).out_of_memory:
        progress.report(0)
        if len(batch.rows) == 1:
            raise InputError(f"{trainer.device} ran out of memory, even for one perceptron at a time.") from None
    # Outside the handler, since the error holds on to the failed run's memory.
    middle = len(batch.rows) // 2
    for rows in (batch.rows[:middle], batch.rows[middle:]):
        yield from _train_within_memory(store, trainer, replace(batch, rows=rows), advance)


def _train(store: Store, trainer: Trainer, batch: Batch, progress: _Progress) -> _TrainedBatch:
    run = _start_or_restore(store, trainer, batch)
    saved_at = time.monotonic()
    for share_done in run.chunks():
        progress.report(share_done)
        if time.monotonic() - saved_at > CHECKPOINT_SECONDS:
            store.parts.write_checkpoint(batch, run.snapshot())
            saved_at = time.monotonic()
    results = run.results()
    history = run.history()
    progress.report(1)
    if not trainer.plan.spec.value("save_weights"):
        del results["weights"]
    return _TrainedBatch(batch, results, history, run.fingerprint)


def _start_or_restore(store: Store, trainer: Trainer, batch: Batch) -> BatchRun:
    run = trainer.start_all(batch)
    checkpoint = store.parts.read_checkpoint(batch)
    if checkpoint:
        _check_fingerprint(store, trainer, batch, checkpoint)
        run.restore(checkpoint)
    return run


def _check_earlier_work(store: Store, trainer: Trainer) -> None:
    """Raises an error if new rows would not match those that the folder has."""
    fault = store.manifest.fault
    if fault and store.parts.has_any():
        raise InputError(
            f"The release that began {store.path} {fault}, so new rows would not match. "
            f"Run it again: {command_line('sweep', '--from', str(store.path))}"
        )
    batches = store.parts.finished()
    if len(batches) > 2:
        batches = [batches[0], batches[-1]]
    for batch in batches:
        _check_fingerprint(store, trainer, batch, store.parts.read(batch, "fingerprint"))


def _check_fingerprint(store: Store, trainer: Trainer, batch: Batch, stored: Columns) -> None:
    """Trains a batch's first rows again for an epoch. Other streams, data or rounding would show in their bits."""
    expected = stored["fingerprint"]
    if len(expected) == 0:
        return
    first_rows = replace(batch, rows=batch.rows[: len(expected)])
    run = trainer.start_all(first_rows)
    next(run.chunks())
    if not np.array_equal(run.fingerprint, expected, equal_nan=True):
        raise InputError(
            f"The rows in {store.path} were made with other arithmetic than this release, rule and device give, so new "
            f"ones would not match. Finish it as it was begun, or run it again: {store.manifest.command}"
        )
