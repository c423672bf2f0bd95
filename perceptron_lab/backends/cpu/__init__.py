"""The CPU back end: blocks of models in vector registers, on a pool of threads."""

import functools
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
import psutil

from perceptron_lab.backends import shapes
from perceptron_lab.backends.contract import Chunk, Job, Measures, Models, Scoring, State
from perceptron_lab.backends.cpu.codegen.compiler import compiled
from perceptron_lab.backends.cpu.codegen.structs import JOB
from perceptron_lab.backends.cpu.kernel import screening
from perceptron_lab.backends.cpu.kernel.block import block_bytes
from perceptron_lab.backends.cpu.kernel.epochs import train_blocks
from perceptron_lab.backends.cpu.kernel.layouts import Layout
from perceptron_lab.backends.cpu.kernel.measuring import measure_blocks
from perceptron_lab.backends.cpu.kernel.steps import Epoch
from perceptron_lab.backends.cpu.kernel.stepwise import StepwiseEpoch
from perceptron_lab.backends.cpu.kernel.streams import fill_orders, fill_random
from perceptron_lab.backends.cpu.schedule import packing, threads
from perceptron_lab.backends.cpu.schedule.block_kinds import (
    BlockKind,
    alone,
    block_kinds_for,
    costs_of,
    repays_compiling,
)
from perceptron_lab.backends.cpu.schedule.packing import PACKING, Costs, Work
from perceptron_lab.datasets.record import Samples
from perceptron_lab.formulas import Array, Formula

ROUND_STEPS = 150  # the fewest in a round, to pay for packing a block
UNSTOPPED_ROUND_STEPS = 4000  # where no model leaves early, packing again gains nothing
CACHED_MARGINS = 2**20  # for each thread
NO_SCREENING = Costs(0.0, 0.0, 0.0, 0.0)


class CpuBackend:
    xp: Any = np
    device = "cpu"
    takes_sparse = True
    out_of_memory: tuple[type[BaseException], ...] = (MemoryError,)

    def __init__(self, threads: int):
        self.threads = threads
        self.description = f"the CPU, {threads} thread{'s' * (threads > 1)}"
        self._gram: tuple[Samples, bool, dict[str, Any]] | None = None

    def free_bytes(self) -> int:
        return psutil.virtual_memory().available

    def asarray(self, values: Array, dtype: str | None = None) -> np.ndarray:
        with np.errstate(over="ignore"):
            return np.ascontiguousarray(values, dtype=dtype)

    def to_host(self, values: Array) -> np.ndarray:
        return np.asarray(values)

    def dot(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """NumPy cuts a sum longer than its buffer at places that depend on the other axes."""
        pieces = (np.s_[..., at : at + 8192] for at in range(0, a.shape[-1], 8192))
        return functools.reduce(np.add, (np.einsum("...i,...i->...", a[piece], b[piece]) for piece in pieces))

    def random(self, distribution: Formula, keys: np.ndarray, count: int, start: int = 0) -> np.ndarray:
        keys = self.asarray(keys, "int64")
        numbers = packing.aligned_zeros((len(keys), count), float)
        fill = compiled(fill_random, distribution).call
        tasks = int(np.clip(8 * numbers.size // threads.SMALLEST_TASK, 1, self.threads))
        cuts = [len(keys) * task // tasks for task in range(tasks + 1)]
        threads.run_all(functools.partial(fill, start, numbers, keys, count), cuts, self.threads)
        return numbers

    def visiting_order(self, order: str, key: int, samples: int, epoch: int) -> np.ndarray:
        visits = np.arange(samples, dtype=np.int32)
        if order != "fixed":
            compiled(fill_orders, order).call(0, visits, key, samples, epoch, epoch + 1)
        return visits

    def advance(self, job: Job, state: State, chunk: Chunk) -> None:
        shapes.check_training(job, state, chunk)
        method = job.method
        samples = job.train.y.shape[1]
        gram = self._gram_for(job, state, chunk)
        draws_each = chunk.epochs if method.fresh else 1
        entries = {
            **vars(job),
            **job.models._asdict(),
            **state._asdict(),
            **{f"trail_{name}": values for name, values in chunk.trail._asdict().items()},
            **_sample_entries("train", job.train, draws_each),
            **_sample_entries("loss_set", job.loss_set, draws_each),
            **_sample_entries("judged", job.judged),
            **gram,
            "factors": chunk.factors,
            "factors_per_epoch": chunk.factors.shape[1],
            "slots": chunk.slots,
            "marks": chunk.marks,
            "chunk_first": chunk.first,
            "extra_steps": chunk.extra_steps,
            "trail_slots": chunk.trail.units.shape[1],
        }
        round_steps = ROUND_STEPS if method.can_stop else UNSTOPPED_ROUND_STEPS
        shortest_round = 1 + (round_steps + 2 * method.scoring.width * method.scoring.is_sparse) // samples
        progress = state.status, state.recent, samples, chunk.first, chunk.last, shortest_round
        self._run_blocks(
            lambda layout: (train_blocks, method, layout, StepwiseEpoch if method.is_stepwise else Epoch),
            method.scoring,
            entries,
            Work(job.models.draw, job.key, *progress, _flag()),
            chunk.live,
            orders=0 if method.order == "fixed" else compiled(fill_orders, method.order).address,
            screened=compiled(train_blocks, method, alone(method.scoring), screening.ScreenedEpoch).address
            if gram
            else 0,
            costs=costs_of(method, samples),
        )

    def measure(self, scoring: Scoring, models: Models, units: np.ndarray, samples: Samples) -> Measures:
        units = self.asarray(units)
        shapes.check_measuring(scoring, models, units, samples)
        count, size = len(units), samples.y.shape[1]
        scores = np.empty((count, size * scoring.one_vs_rest), scoring.dtype)
        measures, zeros = Measures._make([*np.empty((4, count)), scores]), np.zeros(count, np.int64)
        entries = {
            **models._asdict(),
            **measures._asdict(),
            **_sample_entries("train", samples),
            "units": units,
        }
        work = Work(models.draw, zeros, zeros, zeros, size, 0, 1, 1, _flag())
        self._run_blocks(lambda layout: (measure_blocks, layout), scoring, entries, work, np.arange(count))
        return measures

    def _gram_for(self, job: Job, state: State, chunk: Chunk) -> dict[str, Any]:
        """The struct's entries for screening, once it is worth their making."""
        fit_bias = job.method.scoring.fit_bias
        if not chunk.first or not screening.can_screen(job.method, job.train):
            return {}
        if not (self._gram and self._gram[0] is job.train and self._gram[1] == fit_bias):
            if not screening.is_worth_a_gram(job.train, state, chunk, costs_of(job.method, job.train.y.shape[1])):
                return {}
            self._gram = job.train, fit_bias, screening.gram_entries(job.train, fit_bias)
        return self._gram[2]

    def _run_blocks(
        self,
        kernel_for: Callable[[Layout], tuple[Any, ...]],
        scoring: Scoring,
        entries: dict[str, Any],
        work: Work,
        live: np.ndarray,
        orders: int = 0,
        screened: int = 0,
        costs: Costs = NO_SCREENING,
    ) -> None:
        groups, params = threads.group_starts(work, live), JOB.pack(entries)
        block_kinds = [
            block_kind for block_kind in block_kinds_for(scoring) if block_kind.fewest <= np.diff(groups).max()
        ]
        steps = len(live) * work.samples * (work.last - work.first)
        if not repays_compiling(kernel_for(block_kinds[0].layout), scoring, steps / self.threads):
            block_kinds = [BlockKind(alone(scoring), 1)]
        rows = [
            (compiled(*kernel_for(t.layout)).address, t.layout.models, t.layout.readers, t.fewest, t.blocks)
            for t in block_kinds
        ]
        longest_round = packing.longest_round(work.samples, work.shortest_round if scoring.is_sparse else 1)
        shared = work._asdict() | {
            "block_kinds": np.array(rows),
            "block_kind_count": len(rows),
            "costs": np.array(costs),
            "params": params,
        }
        shared |= {"alone": compiled(*kernel_for(alone(scoring))).address, "screened": screened, "fill_orders": orders}
        shared["longest_round"], run_models = longest_round, compiled(packing.run_models).call
        scratch_bytes = max(block_kind.blocks * block_bytes(block_kind.layout) for block_kind in block_kinds)
        margin_cache_size = screening.margin_cache_size(work.samples)
        margin_caches = min(int(live[-1] - live[0]) + 1, CACHED_MARGINS // margin_cache_size) * bool(screened)
        order_entries = packing.STREAMS_AT_ONCE * longest_round * work.samples * bool(orders)

        @functools.cache
        def params_of(thread: int) -> tuple[np.ndarray, object]:
            own = packing.thread_memory(
                scratch_bytes, order_entries, margin_caches, margin_cache_size, len(block_kinds)
            )
            return PACKING.pack(shared | own), own

        def run(begin: int, end: int) -> None:
            models = live[begin:end].copy()
            run_models(0, params_of(threading.get_ident())[0], models, len(models), 0, 0)

        if steps * (scoring.width + 4) < threads.SMALLEST_TASK:
            run(0, len(live))
        else:
            threads.run_all(
                run, threads.cut(work, live, groups, block_kinds[0], self.threads), self.threads, work.cancelled
            )


def _flag() -> np.ndarray:
    return np.zeros(1, np.int64)


def _sample_entries(name: str, samples: Samples, draws_each: int = 1) -> dict[str, Any]:
    """The struct's entries for one set, of which each model has so many draws in a row."""
    size = samples.y.shape[1]
    fields = {"x": samples.x, "y": samples.y, "size": size, "stride": size * draws_each}
    if samples.is_sparse:
        fields |= {"x": samples.x.values, "starts": samples.x.starts, "columns": samples.x.columns}
    if samples.weight is not None:
        fields["weight"] = samples.weight
    return {f"{name}_{field}": values for field, values in fields.items()}
