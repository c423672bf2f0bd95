"""The Triton back end's host side: it cuts a chunk into launches."""

import contextlib
from typing import Any

import torch
import triton
from torch import Tensor

from perceptron_lab.backends import shapes
from perceptron_lab.backends.contract import Chunk, Job, Measures, Models, Scoring, State
from perceptron_lab.backends.cuda.orders import ORDERS_PER_PROGRAM, order_kernel
from perceptron_lab.backends.cuda.plans import WARP, Tile, tile_for, traced_method
from perceptron_lab.backends.cuda.tiles import Data, measure_kernel
from perceptron_lab.backends.cuda.training import Lineup, Task, train_kernel
from perceptron_lab.backends.tensors import TorchArrays
from perceptron_lab.datasets.record import Samples
from perceptron_lab.learning import stopping

ORDER_ENTRIES = 2**26  # the most in a table of orders, unless one epoch of one stream has more
ROUND_STEPS = 2**24  # samples times models that are worth a launch and the wait for its outcome
ROUND_EPOCHS = 4  # so that weights are not fetched for a single epoch


class TritonBackend(TorchArrays):
    """On the device `cpu`, it needs Triton's interpreter."""

    def __init__(self, device: str):
        super().__init__(device)
        self.description = f"{self.device_name}, Triton kernel"

    def warm_up(self) -> None:
        self._orders("shuffled", 2, self.arange(2), 0, 1).tolist()

    def advance(self, job: Job, state: State, chunk: Chunk) -> None:
        shapes.check_training(job, state, chunk)
        tile, plan = tile_for(job.method.scoring), traced_method(job.method)
        task = _task(job, state, chunk, *(self.asarray(each, "int64") for each in (chunk.slots, chunk.marks)))
        most_streams = max(1, ORDER_ENTRIES // task.train.size)
        for live in _by_streams(chunk.live, job.key, most_streams):
            first = chunk.first
            # Between rounds, the models that still run close ranks, so finished ones stop costing time.
            while first < chunk.last and len(live):
                keys, stream = job.key[live].unique_consecutive(return_inverse=True)
                last = min(chunk.last, first + _round_length(job, first, len(live), len(keys)))
                lineup = Lineup(live, stream, self._orders(job.method.order, task.train.size, keys, first, last))
                numbers = len(live), len(keys), chunk.trail.units.shape[1], chunk.first, chunk.epochs, first, last
                self._launch_tiles(train_kernel, tile, len(live), plan, task, lineup, *numbers)
                first, live = last, live[state.status[live] == stopping.RUNNING]  # this waits for the kernel

    def measure(self, scoring: Scoring, models: Models, units: Tensor, samples: Samples) -> Measures:
        models = Models(*map(self.asarray, models))
        units = self.asarray(units)
        shapes.check_measuring(scoring, models, units, samples)
        tile, count = tile_for(scoring), len(units)
        loss, error, missed, agreement = (units.new_empty(count, dtype=torch.float64) for _ in range(4))
        measures = Measures(
            loss, error, missed, agreement, units.new_empty((count, samples.y.shape[1] * scoring.one_vs_rest))
        )
        self._launch_tiles(measure_kernel, tile, count, models, units, _data(samples, samples.y), measures, count)
        return measures

    def _orders(self, order: str, samples: int, keys: Tensor, first: int, last: int) -> Tensor:
        """The table for `Lineup.orders`."""
        if order == "fixed":
            return keys.new_empty(1, dtype=torch.int32)
        table = keys.new_empty(((last - first) * samples + 1, len(keys)), dtype=torch.int32)
        arguments = order, ORDERS_PER_PROGRAM, table, keys, len(keys), first, last, samples
        self._launch(order_kernel, (last - first) * len(keys), ORDERS_PER_PROGRAM, *arguments)
        return table

    def _launch_tiles(self, kernel: Any, tile: Tile, models: int, *arguments: Any) -> None:
        self._launch(kernel, models * int(tile.lanes), int(tile.threads), tile, *arguments)

    def _launch(self, kernel: Any, threads: int, threads_per_program: int, *arguments: Any) -> None:
        """Only the multiply-adds that are spelled out are fused, so every kernel gives the same scores."""
        # Triton launches on the current device, wherever the tensors are.
        with torch.cuda.device(self.device) if self.on_gpu else contextlib.nullcontext():
            kernel[(triton.cdiv(threads, threads_per_program),)](
                *arguments,
                num_warps=threads_per_program // WARP,
                num_stages=1,
                enable_fp_fusion=False,
                maxnreg=255,  # or the assembler spills a few, to fit more programs on a core
            )


def _task(job: Job, state: State, chunk: Chunk, slots: Tensor, marks: Tensor) -> Task:
    return Task(
        train=_data(job.train, job.norms),
        loss_set=_data(job.loss_set, job.loss_set.y),
        judged=_data(job.judged, job.judged.y),
        models=job.models,
        goal=job.goal,
        ceiling=job.ceiling,
        safe=job.safe,
        watch=job.watch,
        batch_size=int(job.batch_size),
        steps=triton.cdiv(job.train.y.shape[1], int(job.batch_size)),
        max_epochs=int(job.max_epochs),
        max_steps=int(job.max_steps),
        max_updates=int(job.max_updates),
        hold=int(job.hold),
        extra_steps=int(chunk.extra_steps),
        state=state,
        factors=chunk.factors,
        factors_per_epoch=chunk.factors.shape[1],
        slots=slots,
        marks=marks,
        trail=chunk.trail,
    )


def _data(samples: Samples, norms: Tensor) -> Data:
    return Data(
        samples.x, samples.y, norms, samples.y if samples.weight is None else samples.weight, samples.y.shape[1]
    )


def _by_streams(live: Tensor, keys: Tensor, most: int) -> tuple[Tensor, ...]:
    """The live models, in parts that have at most so many order streams."""
    ends = keys[live].unique_consecutive(return_counts=True)[1].cumsum(0)
    return live.tensor_split(ends[most - 1 : -1 : most].tolist())


def _round_length(job: Job, first: int, models: int, streams: int) -> int:
    """Epochs until the next regrouping. They grow with those already run, to bound the share wasted."""
    samples = job.train.y.shape[1]
    wanted = max(ROUND_EPOCHS, first // 2, ROUND_STEPS // (models * samples))
    if not job.method.can_stop:
        wanted = job.max_epochs
    return min(wanted, max(1, ORDER_ENTRIES // (streams * samples)))
