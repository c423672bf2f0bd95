"""Takes a folder from any state to a finished one: training, then tables, then views."""

import json
import logging
import tempfile
import threading
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from perceptron_lab.analysis import evidence
from perceptron_lab.analysis.outcome import Outcome
from perceptron_lab.analysis.summary import write_summary, write_summary_csv
from perceptron_lab.analysis.tables import Tables
from perceptron_lab.api.placement import Machine
from perceptron_lab.api.results import Sweep
from perceptron_lab.errors import InputError
from perceptron_lab.report import board, views
from perceptron_lab.sweeps.files import write_whole
from perceptron_lab.sweeps.materials import Materials
from perceptron_lab.sweeps.merge import merge_history, merge_results
from perceptron_lab.sweeps.runner import Trainer, train_missing
from perceptron_lab.sweeps.store import EVIDENCE, Store, read_evidence

LIVE_SECONDS = 10.0  # the least time between updates of TensorBoard
LIVE_SHARE = 0.03  # the most of a sweep's time that they may take


def shard_locks(shards: Sequence[int]) -> list[str]:
    return [f"shard {shard}" for shard in shards]


def train_shards(store: Store, trainer: Trainer, shards: Sequence[int], advance: Callable[[float], None]) -> None:
    with store.locked(shard_locks(shards)):
        _open_all_data(store, trainer.materials)
        train_missing(store, trainer, shards, advance)


def _open_all_data(store: Store, materials: Materials) -> None:
    """Any that is gone or has changed is an error before the work begins."""
    for cell in {cell.data_key: cell for cell in store.manifest.plan.cells}.values():
        materials.dataset(cell, store.manifest.plan.outline(cell))


def restore_commentary(store: Store, materials: Materials) -> None:
    """What can be made again from a finished sweep's tables and data."""
    if not (store.path / "summary.csv").exists():
        write_summary_csv(store.path)
    if read_evidence(store.path) is None:
        try:
            _open_all_data(store, materials)
        except InputError as error:
            logging.getLogger(__name__).warning(f"{EVIDENCE} is lost, so the views lack theory. {error}")
        else:
            write_whole(
                store.path / EVIDENCE, json.dumps(evidence.gather(Tables(store.manifest, store.path), materials))
            )


def complete(
    store: Store,
    materials: Materials,
    machine: Machine,
    show_progress: Callable[[float], None] = lambda done: None,
    launch: Callable[[list[int]], None] | None = None,
    figures: Collection[str] | None = views.FIGURES,
) -> Sweep:
    """`launch` has other processes train some shards. With `figures=None`, no views are written."""
    began = trained = time.monotonic()
    materials.folder = store.path
    with store.locked(["the whole"]):
        if store.missing_tables(reads_all=True):
            _train(store, materials, machine, show_progress, launch, is_live=figures is not None)
            trained, batches = time.monotonic(), store.parts.finished()
            write_summary(store, batches, store.path)
            merge_history(store, batches, store.path / "history.parquet")
            merge_results(store, batches, store.path / "results.parquet")
        restore_commentary(store, materials)
        sweep = Sweep(store, materials)
        if figures is not None:
            views.write_views(sweep, store.path, figures)
    store.discard_work()
    sweep.seconds = {"training": trained - began, "tables and views": time.monotonic() - trained}
    return sweep


def _train(
    store: Store,
    materials: Materials,
    machine: Machine,
    show_progress: Callable[[float], None],
    launch: Callable[[list[int]], None] | None,
    is_live: bool,
) -> None:
    plan, done = store.manifest.plan, 0.0

    def advance(rows: float) -> None:
        nonlocal done
        show_progress(done := done + rows)

    def unfinished_shards() -> list[int]:
        return sorted({batch.index % plan.shards for batch in store.parts.missing(range(plan.shards))})

    def rows_on_disk() -> int:
        return sum(len(batch.rows) for batch in store.parts.finished())

    advance(rows_on_disk())
    with _repeating(lambda: _update_board(store) if is_live else None, LIVE_SECONDS):
        if not launch:
            train_shards(store, machine.trainer(store, materials), range(plan.shards), advance)
        elif shards := unfinished_shards():
            with store.locked(shard_locks(shards)):
                _open_all_data(store, materials)
            with _repeating(lambda: show_progress(rows_on_disk()), 1.0):
                launch(shards)
            if lost := unfinished_shards():
                raise ChildProcessError(f"Shards {lost} did not finish. Their logs are under {store.path / 'launcher'}")


def _update_board(store: Store) -> None:
    # A full disk is for the training to report, when it next writes.
    with suppress(OSError), tempfile.TemporaryDirectory(dir=store.work) as folder:
        write_summary(store, store.parts.finished(), Path(folder))
        board.write_board(Outcome(store.manifest, Path(folder)), store.path / "tensorboard", {})


@contextmanager
def _repeating(action: Callable[[], None], seconds: float) -> Iterator[None]:
    stopped = threading.Event()

    def repeat() -> None:
        pause = seconds
        while not stopped.wait(pause):
            began = time.monotonic()
            action()
            pause = max(seconds, (time.monotonic() - began) / LIVE_SHARE)

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
    thread.join()  # but not after Ctrl-C, which must be answered at once
