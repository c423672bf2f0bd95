"""Takes a folder from any state to a finished one: training, then tables, then views."""

import json
import tempfile
import threading
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from perceptron_lab.analysis import evidence
from perceptron_lab.analysis.outcome import Outcome
from perceptron_lab.analysis.summary import write_summary
from perceptron_lab.analysis.tables import Tables
from perceptron_lab.api.placement import Machine
from perceptron_lab.api.results import Sweep
from perceptron_lab.report import board, views
from perceptron_lab.sweeps.cells import Materials
from perceptron_lab.sweeps.merge import merge_history, merge_results
from perceptron_lab.sweeps.runner import Trainer, check_data_unchanged, train_missing
from perceptron_lab.sweeps.store import Store, written_whole

LIVE_SECONDS = 10.0  # the least time between updates of TensorBoard
LIVE_SHARE = 0.03  # the most of a sweep's time that they may take


def shard_locks(shards: Sequence[int]) -> list[str]:
    return [f"shard {shard}" for shard in shards]


def train_shards(store: Store, trainer: Trainer, shards: Sequence[int], advance: Callable[[float], None]) -> None:
    with store.locked(shard_locks(shards)):
        check_data_unchanged(trainer.plan, trainer.materials)
        train_missing(store, trainer, shards, advance)


def complete(
    store: Store,
    materials: Materials,
    machine: Machine,
    show_progress: Callable[[float], None] = lambda done: None,
    launch: Callable[[list[int]], None] | None = None,
    figures: Collection[str] | None = views.FIGURES,
) -> Sweep:
    """`launch` has other processes train some shards. With `figures=None`, no views are written."""
    plan, began = store.manifest.plan, time.monotonic()
    trained = began
    with store.locked(["the whole"]):
        if not store.is_finished():
            _train(store, materials, machine, show_progress, launch, is_live=figures is not None)
            trained = time.monotonic()
            write_summary(store, plan.batches(), store.path)
            merge_history(store, plan.batches(), store.path / "history.parquet")
            merge_results(store, plan.batches(), store.path / "results.parquet")
            found = evidence.gather(Tables(store.manifest, store.path), materials)
            with written_whole(store.path / "evidence.json") as draft:
                draft.write_text(json.dumps(found), encoding="utf-8")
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
        return sorted({batch.index % plan.shards for batch in plan.batches() if not store.has_part(batch)})

    def rows_on_disk() -> int:
        return sum(len(batch.rows) for batch in store.finished_batches())

    advance(rows_on_disk())
    with _repeating(lambda: _update_board(store) if is_live else None, LIVE_SECONDS):
        if not launch:
            train_shards(store, machine.trainer(store, materials), range(plan.shards), advance)
        elif shards := unfinished_shards():
            with store.locked(shard_locks(shards)):
                check_data_unchanged(plan, materials)
            with _repeating(lambda: show_progress(rows_on_disk()), 1.0):
                launch(shards)
            if lost := unfinished_shards():
                raise ChildProcessError(f"Shards {lost} did not finish. Their logs are under {store.path / 'launcher'}")


def _update_board(store: Store) -> None:
    # A full disk is for the training to report, when it next writes.
    with suppress(OSError), tempfile.TemporaryDirectory(dir=store.work) as folder:
        write_summary(store, store.finished_batches(), Path(folder))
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
