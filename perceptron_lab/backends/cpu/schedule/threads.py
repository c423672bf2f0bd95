"""Cuts a job's models into tasks, and runs those on threads."""

import itertools
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from perceptron_lab.backends.cpu.schedule.block_kinds import BlockKind
from perceptron_lab.backends.cpu.schedule.packing import Work

SMALLEST_TASK = 2**19  # multiply-adds that are worth waking a thread for
TASKS_PER_THREAD = 6
TASK_BYTES = 2**21  # a task comes back to its models and their data each round, so they should stay in the cache


def group_starts(work: Work, live: np.ndarray) -> np.ndarray:
    """Where each run of live models with the same samples begins, and then the end."""
    draws, keys = work.draw[live], work.key[live]
    return np.flatnonzero(np.r_[True, (draws[1:] != draws[:-1]) | (keys[1:] != keys[:-1]), True])


def cut(work: Work, live: np.ndarray, groups: np.ndarray, widest: BlockKind, threads: int) -> list[int]:
    """Near-equal tasks. A call's models stay together, and so do small groups, whose orders would be made twice."""
    count, scoring, lanes = len(live), widest.layout.scoring, widest.layout.models
    step_size, draws = scoring.width + 4, int(np.count_nonzero(np.diff(work.draw[live[groups[:-1]]])))
    worth_making = count * work.samples * step_size * (work.last - work.first) // SMALLEST_TASK
    to_fit_the_cache = (count + draws * work.samples) * step_size * np.dtype(scoring.dtype).itemsize // TASK_BYTES
    together = min(lanes * widest.blocks, -(-count // threads))
    together += -together % lanes if together > lanes else 0
    tasks = max(1, min(worth_making, max(threads * TASKS_PER_THREAD, to_fit_the_cache), -(-count // together)))

    wanted = np.arange(tasks) * count // tasks
    group = np.searchsorted(groups, wanted, side="right") - 1
    starts, sizes = groups[group], np.diff(groups)[group]
    within = np.minimum(np.round((wanted - starts) / together).astype(int) * together, sizes)
    return sorted({*(starts + within * (sizes * tasks > count)).tolist(), count})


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
