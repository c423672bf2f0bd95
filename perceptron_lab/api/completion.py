"""Takes a folder from any state to a finished one: training, then tables, then views."""

import logging
import threading
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager

from perceptron_lab.analysis import evidence
from perceptron_lab.analysis.summary import write_summary, write_summary_csv
from perceptron_lab.analysis.tables import Tables
from perceptron_lab.api.placement import Machine
from perceptron_lab.api.results import Sweep
from perceptron_lab.errors import InputError
from perceptron_lab.report import renderer, views
from perceptron_lab.sweeps.merge import merge_history, merge_results
from perceptron_lab.sweeps.runner import Trainer, train_missing
from perceptron_lab.sweeps.sources import Sources
from perceptron_lab.sweeps.store import EVIDENCE, Store, read_evidence, write_evidence

WATCHING_SHARE = 0.03  # the most of a sweep's time that looking at its progress may take


def shard_locks(shards: Sequence[int]) -> list[str]:
    return [f"shard {shard}" for shard in shards]


def train_shards(store: Store, trainer: Trainer, shards: Sequence[int], advance: Callable[[float], None]) -> None:
    with store.locked(shard_locks(shards)):
        _open_all_data(store, trainer.sources)
        train_missing(store, trainer, shards, advance)


def _open_all_data(store: Store, sources: Sources) -> None:
    """Any that is gone or has changed is an error before the work begins."""
    for subgrid in {subgrid.data_key: subgrid for subgrid in store.manifest.plan.subgrids}.values():
        sources.dataset(subgrid, store.manifest.plan.outline(subgrid))


def restore_commentary(store: Store, sources: Sources) -> None:
    """What can be made again from a finished sweep's tables and data."""
    if not (store.path / "summary.csv").exists():
        write_summary_csv(store.path)
    if read_evidence(store.path) is None:
        try:
            _open_all_data(store, sources)
        except InputError as error:
            logging.getLogger(__name__).warning(f"{EVIDENCE} is lost, so the views lack theory. {error}")
        else:
            write_evidence(store.path, evidence.gather(Tables(store.manifest, store.path), sources))


def complete(
    store: Store,
    sources: Sources,
    machine: Machine,
    show_progress: Callable[[float], None] = lambda done: None,
    launch: Callable[[list[int]], None] | None = None,
    figures: Collection[str] | None = (),
    announce: Callable[[Sweep], None] = lambda sweep: None,
) -> Sweep:
    """`launch` has other processes train some shards. With `figures=None`, no views are written.

    `announce` gets the tables before any view is made.
    """
    if figures is not None:
        renderer.start_early()
    began = trained = time.monotonic()
    sources.folder = store.path
    with store.locked(["the whole"]):
        if store.missing_tables(reads_all=True):
            _train(store, sources, machine, show_progress, launch)
            trained, batches = time.monotonic(), store.parts.finished()
            write_summary(store, batches, store.path)
            merge_history(store, batches, store.path / "history.parquet")
            merge_results(store, batches, store.path / "results.parquet")
        restore_commentary(store, sources)
        sweep = Sweep(store, sources)
        sweep.seconds = {"training": trained - began, "tables": time.monotonic() - trained}
        announce(sweep)
        if figures is not None:
            sweep.failed_views = views.write_views(sweep.views(), figures)
    store.discard_work()
    return sweep


def _train(
    store: Store,
    sources: Sources,
    machine: Machine,
    show_progress: Callable[[float], None],
    launch: Callable[[list[int]], None] | None,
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
    if not launch:
        train_shards(store, machine.trainer(store, sources), range(plan.shards), advance)
    elif shards := unfinished_shards():
        with store.locked(shard_locks(shards)):
            _open_all_data(store, sources)
        with _repeating(lambda: show_progress(rows_on_disk()), 1.0):
            launch(shards)
        if lost := unfinished_shards():
            raise ChildProcessError(f"Shards {lost} did not finish. Their logs are under {store.path / 'launcher'}")


@contextmanager
def _repeating(action: Callable[[], None], seconds: float) -> Iterator[None]:
    stopped = threading.Event()

    def repeat() -> None:
        pause = seconds
        while not stopped.wait(pause):
            began = time.monotonic()
            action()
            pause = max(seconds, (time.monotonic() - began) / WATCHING_SHARE)

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
    thread.join()  # but not after Ctrl-C, which must be answered at once
