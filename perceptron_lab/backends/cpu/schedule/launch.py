"""Runs a kernel on some models: it chooses the kinds of block, compiles them, and shares the work among threads."""

import functools
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from perceptron_lab.backends.algorithm import Scoring
from perceptron_lab.backends.cpu.codegen.compiler import compiled
from perceptron_lab.backends.cpu.codegen.structs import JOB
from perceptron_lab.backends.cpu.kernel import screening
from perceptron_lab.backends.cpu.kernel.layouts import Layout
from perceptron_lab.backends.cpu.kernel.storage import Storage
from perceptron_lab.backends.cpu.schedule import packing, threads
from perceptron_lab.backends.cpu.schedule.block_kinds import BlockKind, alone, block_kinds_for, repays_compiling
from perceptron_lab.backends.cpu.schedule.packing import PACKING, Costs, Work

CACHED_MARGINS = 2**20  # for each thread
NO_SCREENING = Costs(0.0, 0.0, 0.0, 0.0)


@dataclass(frozen=True)
class Launch:
    """A kernel, for any layout, with the job that it is to work on."""

    kernel: tuple[Any, ...]  # its body and its settings, but for the layout, which comes last
    storage_for: Callable[[Layout], Storage]
    scoring: Scoring
    job_entries: dict[str, Any]
    work: Work
    fill_orders: int = 0  # the address of that kernel, if the order is drawn
    screened: int = 0  # the address of the kernel for screened epochs, if models may be screened
    costs: Costs = NO_SCREENING

    def run(self, live: np.ndarray, thread_count: int) -> None:
        work = self.work
        groups = threads.group_starts(work, live)
        steps = len(live) * work.samples * (work.last - work.first)
        block_kinds = self._block_kinds(np.diff(groups).max(), steps / thread_count)
        shared = self._shared_entries(block_kinds)
        run_models = compiled(packing.run_models).call

        @functools.cache
        def memory_of(thread: int) -> tuple[np.ndarray, object]:
            """Its packed struct, and the arrays that the struct points into, which must stay alive."""
            arrays = self._thread_memory(block_kinds, live)
            return PACKING.pack(shared | arrays), arrays

        def run_task(begin: int, end: int) -> None:
            models = live[begin:end].copy()
            struct, _ = memory_of(threading.get_ident())
            run_models(0, struct, models, len(models), 0, 0)

        if steps * (self.scoring.width + threads.STEP_OVERHEAD) < threads.SMALLEST_TASK:
            run_task(0, len(live))
        else:
            cuts = threads.cut(work, live, groups, block_kinds[0], thread_count)
            threads.run_all(run_task, cuts, thread_count, work.cancelled)

    def _block_kinds(self, largest_group: int, steps_per_thread: float) -> list[BlockKind]:
        usable = [kind for kind in block_kinds_for(self.scoring) if kind.fewest <= largest_group]
        if repays_compiling((*self.kernel, usable[0].layout), self.scoring, steps_per_thread):
            return usable
        return [BlockKind(alone(self.scoring), 1)]

    def _address(self, layout: Layout) -> int:
        return compiled(*self.kernel, layout).address

    def _longest_round(self) -> int:
        return packing.longest_round(self.work.samples, self.work.shortest_round if self.scoring.is_sparse else 1)

    def _shared_entries(self, block_kinds: list[BlockKind]) -> dict[str, Any]:
        """The entries of `PACKING` that are the same for every thread."""
        rows = []
        for kind in block_kinds:
            rows.append((self._address(kind.layout), kind.layout.models, kind.layout.readers, kind.fewest, kind.blocks))
        return self.work._asdict() | {
            "params": JOB.pack(self.job_entries),
            "block_kinds": np.array(rows),
            "block_kind_count": len(rows),
            "costs": np.array(self.costs),
            "alone": self._address(alone(self.scoring)),
            "screened": self.screened,
            "fill_orders": self.fill_orders,
            "longest_round": self._longest_round(),
        }

    def _thread_memory(self, block_kinds: list[BlockKind], live: np.ndarray) -> dict[str, Any]:
        scratch_bytes = max(kind.blocks * self.storage_for(kind.layout).bytes for kind in block_kinds)
        order_entries = 0
        if self.fill_orders:
            order_entries = packing.STREAMS_AT_ONCE * self._longest_round() * self.work.samples
        cache_size = screening.margin_cache_size(self.work.samples)
        caches = 0
        if self.screened:
            caches = min(int(live[-1] - live[0]) + 1, CACHED_MARGINS // cache_size)
        return packing.thread_memory(scratch_bytes, order_entries, caches, cache_size, len(block_kinds))
