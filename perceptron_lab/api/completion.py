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
from perceptron_lab.api.results import OpenedSweep
from perceptron_lab.errors import InputError
from perceptron_lab.report import renderer, views
from perceptron_lab.sweeps.merge import merge_history, merge_results
from perceptron_lab.sweeps.runner import Advance, train_missing
from perceptron_lab.sweeps.sources import Sources
from perceptron_lab.sweeps.store import (
    EVIDENCE,
    LAUNCHER_LOGS,
    SUMMARY_CSV,
    WHOLE_SWEEP,
    Store,
    read_evidence,
    write_evidence,
)
from perceptron_lab.sweeps.trainer import Trainer

POLLING_SECONDS = 1.0  # between looks at other processes' progress
POLLING_SHARE = 0.03  # the most of a sweep's time that those looks may take

type ShowProgress = Callable[[float], None]  # is given the rows that are done so far
type Launch = Callable[[list[int]], None]  # has other processes train these shards, and waits for them


def complete(
    store: Store,
    sources: Sources,
    machine: Machine,
    show_progress: ShowProgress = lambda rows: None,
    launch: Launch | None = None,
    figures: Collection[str] | None = (),
    announce: Callable[[OpenedSweep], None] = lambda sweep: None,
) -> OpenedSweep:
    """Does whatever the folder still lacks, and returns the finished sweep.

    With `figures=None`, no views are written. `announce` gets the tables before any view is made.
    """
    if figures is not None:
        renderer.start_early()
    began = time.monotonic()
    trained = began
    sources.folder = store.path
    with store.locked([WHOLE_SWEEP]):
        if store.missing_tables(reads_all=True):
            if launch:
                _train_elsewhere(store, sources, launch, show_progress)
            else:
                _train_here(store, sources, machine, show_progress)
            trained = time.monotonic()
            _write_tables(store)
        write_derived_files(store, sources)
        sweep = OpenedSweep(store, sources)
        sweep.seconds = {"training": trained - began, "tables": time.monotonic() - trained}
        announce(sweep)
        if figures is not None:
            sweep.failed_views = views.write_views(sweep.views(), figures)
    store.discard_work()
    return sweep


def train_shards(store: Store, trainer: Trainer, shards: Sequence[int], advance: Advance) -> None:
    """Trains what these shards lack, in this process."""
    with store.shards_locked(shards):
        _check_all_data(store, trainer.sources)
        train_missing(store, trainer, shards, advance)


def write_derived_files(store: Store, sources: Sources) -> None:
    """Writes summary.csv and evidence.json, if they are missing, from a finished sweep's tables and data."""
    if not (store.path / SUMMARY_CSV).exists():
        write_summary_csv(store.path)
    if read_evidence(store.path) is not None:
        return
    try:
        _check_all_data(store, sources)
    except InputError as error:
        logging.getLogger(__name__).warning(f"{EVIDENCE} is lost, so the views lack theory. {error}")
        return
    tables = Tables(store.manifest, store.path)
    write_evidence(store.path, evidence.gather(tables, sources))


def _check_all_data(store: Store, sources: Sources) -> None:
    """Opens each dataset, so that one that is gone or has changed is an error before the work begins."""
    plan = store.manifest.plan
    subgrid_by_data = {subgrid.data_key: subgrid for subgrid in plan.subgrids}
    for subgrid in subgrid_by_data.values():
        sources.dataset(subgrid, plan.data_info(subgrid))


def _write_tables(store: Store) -> None:
    batches = store.parts.finished()
    write_summary(store, batches, store.path)
    merge_history(store, batches, store.path / "history.parquet")
    merge_results(store, batches, store.path / "results.parquet")


def _train_here(store: Store, sources: Sources, machine: Machine, show_progress: ShowProgress) -> None:
    rows_done: float = _rows_on_disk(store)
    show_progress(rows_done)

    def advance(rows: float) -> None:
        nonlocal rows_done
        rows_done += rows
        show_progress(rows_done)

    all_shards = range(store.manifest.plan.shards)
    train_shards(store, machine.trainer(store, sources), all_shards, advance)


def _train_elsewhere(store: Store, sources: Sources, launch: Launch, show_progress: ShowProgress) -> None:
    def show_rows_on_disk() -> None:
        show_progress(_rows_on_disk(store))

    show_rows_on_disk()
    shards = _unfinished_shards(store)
    if not shards:
        return
    with store.shards_locked(shards):
        _check_all_data(store, sources)
    with _polling(show_rows_on_disk):
        launch(shards)
    lost = _unfinished_shards(store)
    if lost:
        raise ChildProcessError(f"Shards {lost} did not finish. Their logs are under {store.path / LAUNCHER_LOGS}")


def _rows_on_disk(store: Store) -> int:
    return sum(len(batch.rows) for batch in store.parts.finished())


def _unfinished_shards(store: Store) -> list[int]:
    plan = store.manifest.plan
    missing = store.parts.missing(range(plan.shards))
    return sorted({plan.shard_of(batch) for batch in missing})


@contextmanager
def _polling(action: Callable[[], None]) -> Iterator[None]:
    """Calls the action again and again, on another thread. The slower it is, the longer the pauses."""
    stopped = threading.Event()

    def poll() -> None:
        pause = POLLING_SECONDS
        while not stopped.wait(pause):
            began = time.monotonic()
            action()
            seconds_taken = time.monotonic() - began
            pause = max(POLLING_SECONDS, seconds_taken / POLLING_SHARE)

    thread = threading.Thread(target=poll, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
    thread.join()  # but not after Ctrl-C, which must be answered at once
