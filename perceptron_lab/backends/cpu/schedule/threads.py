"""Cuts a job's models into tasks, and runs those on threads."""

import itertools
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from perceptron_lab.backends.cpu.schedule.block_kinds import BlockKind
from perceptron_lab.backends.cpu.schedule.packing import Work

SMALLEST_TASK = 2**19  # multiply-adds that are worth waking a thread for
STEP_OVERHEAD = 4  # what a step costs beside its weights, in weights
TASKS_PER_THREAD = 6
TASK_BYTES = 2**21  # a task comes back to its models and their data each round, so they should stay in the cache


def group_starts(work: Work, live: np.ndarray) -> np.ndarray:
    """Where each run of live models with the same samples begins, and then the end."""
    draws = work.draw[live]
    keys = work.order_key[live]
    differs_from_last = (draws[1:] != draws[:-1]) | (keys[1:] != keys[:-1])
    return np.flatnonzero(np.r_[True, differs_from_last, True])


def cut(work: Work, live: np.ndarray, groups: np.ndarray, widest: BlockKind, threads: int) -> list[int]:
    """Where each of some near-equal tasks begins among the live models, and then the end.

    The models of a kernel's call stay together, and so do small groups, whose orders would be made twice.
    """
    count = len(live)
    together = _models_in_a_call(count, widest, threads)
    tasks = max(1, min(_tasks_wanted(work, live, groups, widest, threads), -(-count // together)))

    even_cuts = np.arange(tasks) * count // tasks
    group = np.searchsorted(groups, even_cuts, side="right") - 1
    group_begins = groups[group]
    group_sizes = np.diff(groups)[group]
    whole_calls = np.round((even_cuts - group_begins) / together).astype(int)
    within_group = np.minimum(whole_calls * together, group_sizes)
    is_larger_than_a_task = group_sizes * tasks > count
    cuts = group_begins + np.where(is_larger_than_a_task, within_group, 0)
    return sorted({*cuts.tolist(), count})


def _models_in_a_call(count: int, widest: BlockKind, threads: int) -> int:
    """As many as one call takes, unless a thread would then have none; in whole blocks."""
    lanes = widest.layout.models
    together = min(lanes * widest.blocks, -(-count // threads))
    return -(-together // lanes) * lanes if together > lanes else together


def _tasks_wanted(work: Work, live: np.ndarray, groups: np.ndarray, widest: BlockKind, threads: int) -> int:
    scoring = widest.layout.scoring
    step_size = scoring.width + STEP_OVERHEAD
    further_draws = int(np.count_nonzero(np.diff(work.draw[live[groups[:-1]]])))
    worth_making = len(live) * work.samples * step_size * (work.last - work.first) // SMALLEST_TASK
    numbers = (len(live) + further_draws * work.samples) * step_size
    to_fit_the_cache = numbers * np.dtype(scoring.dtype).itemsize // TASK_BYTES
    return min(worth_making, max(threads * TASKS_PER_THREAD, to_fit_the_cache))


def run_all(
    task: Callable[[int, int], object], cuts: Sequence[int], threads: int, cancelled: np.ndarray | None = None
) -> None:
    """Run the task between each pair of cuts. The main thread only waits, so that it can hear Ctrl-C."""
    longest_first = sorted(itertools.pairwise(cuts), key=lambda pair: pair[0] - pair[1])  # or one might finish alone
    with ThreadPoolExecutor(threads) as pool:
        try:
            list(pool.map(lambda pair: task(*pair), longest_first))
        finally:
            if cancelled is not None:
                cancelled[0] = True
