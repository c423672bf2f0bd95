"""Packs running models into blocks, again and again as they finish, and calls the other kernels on them."""

import math
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from perceptron_lab.backends.cpu.codegen import functions as xp
from perceptron_lab.backends.cpu.codegen.structs import Struct
from perceptron_lab.backends.cpu.codegen.vectors import (
    FLOAT64,
    INT64,
    LINE_BYTES,
    Memory,
    Value,
    Variable,
    call_kernel,
    loop,
    maximum,
    minimum,
    repeat_while,
    value_of,
    when,
    where,
)
from perceptron_lab.learning.stopping import RUNNING

ROUND_SAMPLES = 2**14  # the most in a round of several epochs, so that its orders stay in the cache
STREAMS_AT_ONCE = 8  # the fewest whose orders there is room for
OVERREAD = 8  # entries past the end of an order that a screened epoch may read
MEMBERS = 2**10  # room for the lanes and readers of one call's blocks

# A kind of block is a row of numbers. It is used for FEWEST models or more, and called with up to BLOCKS.
KERNEL, LANES, READERS, FEWEST, BLOCKS = BLOCK_KIND_FIELDS = range(5)

# `alone`, `screened` and `fill_orders` are kernels' addresses, or 0 where one is not needed.
PACKING = Struct(
    int64=["block_kinds", "draw", "order_key", "status", "epoch_updates", "cancelled", "members", "filled"],
    float64=["costs"],
    number=[
        *("block_kind_count", "alone", "screened", "fill_orders", "params"),
        *("samples", "first", "last", "shortest_round", "longest_round"),
        *("scratch", "orders", "order_room", "margin_caches", "margin_cache_count", "margin_cache_bytes"),
    ],
)


class Costs(NamedTuple):
    """What some things take, roughly, in cycles. They choose between kernels that give the same bits."""

    mistake: Any  # when screened
    refresh: Any  # for each sample, when a model comes to be screened
    step_in_lanes: Any
    step_alone: Any

    def affordable_mistakes(self, xp: Any, samples: Any, sharing: Any, epochs_run: Any) -> Any:
        """The mistakes an epoch below which screening gains. A refresh may serve as many epochs as have been run."""
        step = xp.where(sharing > 3, self.step_in_lanes, self.step_alone)
        return samples * (step - self.refresh / epochs_run) / self.mistake


class Work(NamedTuple):
    """What packing needs to know of a job and a chunk, under their names."""

    draw: np.ndarray
    order_key: np.ndarray
    status: np.ndarray
    epoch_updates: np.ndarray
    samples: int
    first: int
    last: int
    shortest_round: int  # in epochs
    cancelled: np.ndarray  # one flag, which the main thread sets when it stops waiting, as on Ctrl-C


def thread_memory(
    scratch_bytes: int, order_entries: int, margin_caches: int, margin_cache_size: int, block_kinds: int
) -> dict[str, Any]:
    """The entries of `PACKING` that each thread has of its own."""
    return {
        "scratch": aligned_zeros((scratch_bytes,), np.uint8),
        "orders": np.zeros(order_entries + OVERREAD, np.int32),
        "order_room": order_entries,
        "margin_caches": aligned_zeros((margin_caches, margin_cache_size), np.float32),  # by model, modulo their count
        "margin_cache_count": margin_caches,
        "margin_cache_bytes": 4 * margin_cache_size,
        "members": np.empty((block_kinds + 1, MEMBERS), np.int64),  # blocks that wait for a call, and a screened one
        "filled": np.zeros(block_kinds, np.int64),  # how many of those blocks' readers have their models
    }


def aligned_zeros(shape: tuple[int, ...], dtype: type) -> np.ndarray:
    """Zeros that begin on a cache line, so that no vector among them straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + LINE_BYTES, np.uint8)
    start = -memory.ctypes.data % LINE_BYTES
    return memory[start : start + size].view(dtype).reshape(shape)


def longest_round(samples: int, shortest: int) -> int:
    return max(shortest, ROUND_SAMPLES // samples)


def run_models(unused: Value, address: Value, models: Value, size: Value, *rest: Value) -> None:
    """The kernel that takes some models through the work's epochs, in rounds. Their list is overwritten."""
    work = PACKING.unpack(address, "float64")
    live = Memory(models, INT64)
    count = Variable(size)
    first = Variable(work.first)
    with repeat_while(lambda: (count.value > 0) & (first.value < work.last) & (work.cancelled[0] == 0)):
        # Rounds grow with the epochs run, so lanes idle for only a small share of a model's time.
        epochs = minimum(work.longest_round, maximum(work.shortest_round, first.value // 4))
        last = minimum(work.last, first.value + epochs)
        Round(work, live, first.value, last).run(count.value)
        still_running = Variable(value_of(0, INT64))
        with loop(0, count.value, rolled=True) as index:
            model = live[index]
            live[still_running.value] = model
            still_running.value += (work.status[model] == RUNNING).to(INT64)
        count.value = still_running.value
        first.value = last


class Round:
    """Some epochs of the live models. A group is those that see the same samples."""

    def __init__(self, work: SimpleNamespace, live: Memory, first: Value, last: Value):
        self.work = work
        self.live = live
        self.first = first
        self.last = last

    def run(self, count: Value) -> None:
        """Seat one group after another. Blocks train when a call's worth are full, or when the orders' room is."""
        work = self.work
        begin = Variable(value_of(0, INT64))
        used_entries = Variable(value_of(0, INT64))
        entries_per_group = where(work.fill_orders != 0, (self.last - self.first) * work.samples, 0)
        with repeat_while(lambda: begin.value < count):
            order_key = work.order_key[self.live[begin.value]]
            end = self.end_of_group(begin.value, count)
            order = work.orders + 4 * used_entries.value
            with when(entries_per_group != 0):
                call_kernel(work.fill_orders, 0, order, order_key, work.samples, self.first, self.last)
            with when(work.screened != 0):
                self.screen(begin, end, order)
            with loop(0, work.block_kind_count, rolled=True) as block_kind:
                self.seat(block_kind, begin, end, order)
            used_entries.value += entries_per_group
            with when((begin.value == count) | (used_entries.value + entries_per_group > work.order_room)):
                with loop(0, work.block_kind_count, rolled=True) as block_kind:
                    self.flush(block_kind)
                used_entries.value = 0

    def end_of_group(self, begin: Value, count: Value) -> Value:
        work = self.work
        leader = self.live[begin]
        end = Variable(begin + 1)

        def next_is_alike() -> Value:
            model = self.live[minimum(end.value, count - 1)]
            has_same_data = work.draw[model] == work.draw[leader]
            has_same_order = work.order_key[model] == work.order_key[leader]
            return (end.value < count) & has_same_data & has_same_order

        with repeat_while(next_is_alike):
            end.value += 1
        return end.value

    def screen(self, begin: Variable, end: Value, order: Value) -> None:
        """Train those of a group that make few mistakes, and move `begin` past them."""
        work = self.work
        live = self.live
        members = work.members + work.block_kind_count * MEMBERS
        costs = Costs(*(work.costs[index] for index in range(len(Costs._fields))))
        affordable = costs.affordable_mistakes(xp, work.samples, end - begin.value, self.first)
        with loop(begin.value, end, rolled=True) as index:
            model = live[index]
            with when((work.epoch_updates[model].to(FLOAT64) < affordable) & (work.cancelled[0] == 0)):
                members[0] = model
                members[1] = order
                members[2] = work.margin_caches + model % work.margin_cache_count * work.margin_cache_bytes
                call_kernel(work.screened, work.scratch, work.params, members.address, 1, self.first, self.last)
                live[index] = live[begin.value]
                live[begin.value] = model
                begin.value += 1

    def seat(self, block_kind: Value, begin: Variable, end: Value, order: Value) -> None:
        """Put a group's models into blocks of this kind, for as long as there are enough of them."""
        work = self.work
        fields = self.fields_of(block_kind)
        lanes = fields[LANES]
        readers = fields[READERS]
        with repeat_while(lambda: end - begin.value >= fields[FEWEST]):
            full_blocks = work.filled[block_kind] // readers
            reader = work.filled[block_kind] % readers
            seated = minimum(lanes // readers, end - begin.value)
            block = work.members + (block_kind * MEMBERS + full_blocks * (lanes + readers))
            with loop(reader, lanes, rolled=True) as lane:  # the last model fills the lanes that nobody else takes
                block[lane] = self.live[begin.value + minimum(lane - reader, seated - 1)]
            with loop(reader, readers, rolled=True) as later_reader:
                block[lanes + later_reader] = order
            begin.value += seated
            work.filled[block_kind] += 1
            with when(work.filled[block_kind] == fields[BLOCKS] * readers):
                self.flush(block_kind)

    def flush(self, block_kind: Value) -> None:
        """Train the blocks of this kind that are waiting."""
        work = self.work
        fields = self.fields_of(block_kind)
        members = work.members + block_kind * MEMBERS
        is_alone = (work.filled[block_kind] == 1) & (fields[READERS] > 1)
        with when(is_alone):
            members[1] = members[fields[LANES]]  # its order's address, where a block of one lane has it
        with when((work.filled[block_kind] > 0) & (work.cancelled[0] == 0)):
            kernel = where(is_alone, work.alone, fields[KERNEL])
            blocks = (work.filled[block_kind] + fields[READERS] - 1) // fields[READERS]
            call_kernel(kernel, work.scratch, work.params, members.address, blocks, self.first, self.last)
        work.filled[block_kind] = 0

    def fields_of(self, block_kind: Value) -> Memory:
        return self.work.block_kinds + block_kind * len(BLOCK_KIND_FIELDS)
