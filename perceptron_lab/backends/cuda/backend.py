"""The Triton back end's host side: it cuts a chunk into launches."""

import contextlib
from typing import Any

import torch
import triton
from torch import Tensor

from perceptron_lab.backends import shapes
from perceptron_lab.backends.algorithm import Scoring
from perceptron_lab.backends.contract import Chunk, Job, Measures, Models, TrainState
from perceptron_lab.backends.cuda.arguments import Lineup, Work
from perceptron_lab.backends.cuda.measuring import measure_kernel
from perceptron_lab.backends.cuda.orders import ORDERS_PER_PROGRAM, order_kernel
from perceptron_lab.backends.cuda.plans import WARP, Tile, plan_for, tile_for
from perceptron_lab.backends.cuda.tiles import Data
from perceptron_lab.backends.cuda.training import train_kernel
from perceptron_lab.backends.tensors import TorchArrays
from perceptron_lab.datasets.record import Samples
from perceptron_lab.learning import stopping
from perceptron_lab.learning.visiting import RandomOrder

ORDER_ENTRIES = 2**26  # the most in a table of orders, unless one epoch of one stream has more
ROUND_STEPS = 2**24  # samples times models that are worth a launch and the wait for its outcome
ROUND_EPOCHS = 4  # so that weights are not fetched for a single epoch


class TritonBackend(TorchArrays):
    """Trains with the Triton kernels. On the device `cpu`, it needs Triton's interpreter."""

    def __init__(self, device: str):
        super().__init__(device)
        self.description = f"{self.device_name}, Triton kernel"

    def warm_up(self) -> None:
        self.orders(RandomOrder(is_shuffle=True, is_renewed=True), 2, self.arange(2), 0, 1).tolist()

    def advance(self, job: Job, state: TrainState, chunk: Chunk) -> None:
        shapes.check_training(job, state, chunk)
        work = self._work(job, state, chunk)
        most_streams = max(1, ORDER_ENTRIES // job.samples)
        for live in _by_streams(chunk.live, job.order_key, most_streams):
            first = chunk.first
            # Between rounds, the models that still run close ranks, so finished ones stop costing time.
            while first < chunk.last and len(live):
                first = self._run_round(job, work, chunk, live, first)
                live = live[state.status[live] == stopping.RUNNING]  # this waits for the kernel

    def measure(self, scoring: Scoring, models: Models, scaled_weights: Tensor, samples: Samples) -> Measures:
        models = Models(*map(self.asarray, models))
        weights = self.asarray(scaled_weights)
        shapes.check_measuring(scoring, models, weights, samples)
        count = len(weights)
        loss, error, missed, agreement = (weights.new_empty(count, dtype=torch.float64) for _ in range(4))
        scores = weights.new_empty((count, samples.y.shape[1] if scoring.one_vs_rest else 0))
        measures = Measures(loss, error, missed, agreement, scores)
        self._launch_tiles(measure_kernel, tile_for(scoring), count, models, weights, _data(samples), measures, count)
        return measures

    def orders(self, order: RandomOrder | None, samples: int, keys: Tensor, first: int, last: int) -> Tensor:
        """The table for `Lineup.orders`."""
        if order is None:
            return keys.new_empty(1, dtype=torch.int32)
        epochs = last - first
        streams = len(keys)
        positions = order.stream_position(self.arange(epochs) + first)
        table = keys.new_empty((epochs * samples + 1, streams), dtype=torch.int32)
        arguments = (order.is_shuffle, ORDERS_PER_PROGRAM, table, keys, positions, streams, epochs, samples)
        self._launch(order_kernel, epochs * streams, ORDERS_PER_PROGRAM, *arguments)
        return table

    def _run_round(self, job: Job, work: Work, chunk: Chunk, live: Tensor, first: int) -> int:
        """Launch some epochs of these models, and return the epoch after the last."""
        algorithm = job.algorithm
        keys, stream = job.order_key[live].unique_consecutive(return_inverse=True)
        last = min(chunk.last, first + _round_length(job, chunk, first, len(live), len(keys)))
        lineup = Lineup(live, stream, self.orders(algorithm.order, job.samples, keys, first, last))
        sizes = (len(live), len(keys), chunk.snapshots.slots)
        bounds = (chunk.first, chunk.epochs, chunk.steps_before, first, last)
        tile = tile_for(algorithm.scoring)
        self._launch_tiles(train_kernel, tile, len(live), plan_for(algorithm), work, lineup, *sizes, *bounds)
        return last

    def _work(self, job: Job, state: TrainState, chunk: Chunk) -> Work:
        return Work(
            train=_data(job.train, job.norms),
            loss_set=_data(job.loss_set),
            validation=_data(job.validation),
            models=job.models,
            limits=self.asarray(job.limit_values),
            criteria=job.criteria,
            snapshot_row=job.snapshot_row,
            batch_size=int(job.batch_size),
            steps_per_epoch=int(job.steps_per_epoch),
            state=state,
            factors=chunk.factors,
            factors_per_epoch=chunk.factors.shape[1],
            snapshots=chunk.snapshots,
            snapshot_steps=self.asarray(chunk.snapshot_steps),
            snapshot_slots=self.asarray(chunk.snapshot_slots),
        )

    def _launch_tiles(self, kernel: Any, tile: Tile, models: int, *arguments: Any) -> None:
        self._launch(kernel, models * int(tile.lanes), int(tile.threads), tile, *arguments)

    def _launch(self, kernel: Any, threads: int, threads_per_program: int, *arguments: Any) -> None:
        programs = triton.cdiv(threads, threads_per_program)
        # Triton launches on the current device, wherever the tensors are.
        with torch.cuda.device(self.device) if self.on_gpu else contextlib.nullcontext():
            kernel[(programs,)](
                *arguments,
                num_warps=threads_per_program // WARP,
                num_stages=1,
                enable_fp_fusion=False,  # only multiply-adds that are spelled out, so all kernels give the same scores
                maxnreg=255,  # or the assembler spills a few, to fit more programs on a core
            )


def _data(samples: Samples, norms: Tensor | None = None) -> Data:
    """The labels stand in for norms or weights that there are not, as no formula then reads them."""
    return Data(
        x=samples.x,
        y=samples.y,
        norms=samples.y if norms is None else norms,
        weight=samples.y if samples.weight is None else samples.weight,
        size=samples.y.shape[1],
    )


def _by_streams(live: Tensor, keys: Tensor, most: int) -> tuple[Tensor, ...]:
    """The live models, in parts that have at most so many order streams."""
    _, models_by_stream = keys[live].unique_consecutive(return_counts=True)
    ends = models_by_stream.cumsum(0)
    return live.tensor_split(ends[most - 1 : -1 : most].tolist())


def _round_length(job: Job, chunk: Chunk, first: int, models: int, streams: int) -> int:
    """The epochs until the next regrouping. They grow with those already run, to bound the share wasted."""
    wanted = chunk.epochs
    if job.algorithm.can_converge:
        wanted = max(ROUND_EPOCHS, first // 2, ROUND_STEPS // (models * job.samples))
    with_room_for_orders = max(1, ORDER_ENTRIES // (streams * job.samples))
    return min(wanted, with_room_for_orders)
