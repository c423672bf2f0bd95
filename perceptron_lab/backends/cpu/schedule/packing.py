"""Packs running models into blocks, again and again as they finish, and calls the other kernels on them."""

import math
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from perceptron_lab.backends.cpu.codegen.structs import Struct
from perceptron_lab.backends.cpu.codegen.vectors import (
    FLOAT64,
    INT64,
    Memory,
    Value,
    Variable,
    call,
    call_kernel,
    loop,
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
    int64="block_kinds draw key status recent cancelled members filled",
    float64="costs",
    size="block_kind_count alone screened fill_orders params samples first last shortest_round longest_round "
    "scratch orders order_room margin_caches margin_cache_count margin_cache_bytes",
)


class Costs(NamedTuple):
    """In cycles, roughly. They choose between kernels that give the same bits."""

    mistake: Any  # when screened
    refresh: Any  # for each sample, when a model comes to be screened
    step_in_lanes: Any
    step_alone: Any

    def affordable_mistakes(self, xp: Any, samples: Any, sharing: Any, epochs_run: Any) -> Any:
        """In an epoch, below which screening gains. A refresh is likely to serve as many epochs as have been run."""
        step = xp.where(sharing > 3, self.step_in_lanes, self.step_alone)
        return samples * (step - self.refresh / epochs_run) / self.mistake


class Work(NamedTuple):
    draw: np.ndarray
    key: np.ndarray
    status: np.ndarray
    recent: np.ndarray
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
    """Beginning on a cache line, so that no vector in it straddles two."""
    memory = np.zeros(math.prod(shape) * np.dtype(dtype).itemsize + 64, np.uint8)
    return memory[-memory.ctypes.data % 64 :][: memory.size - 64].view(dtype).reshape(shape)


def longest_round(samples: int, shortest: int) -> int:
    return max(shortest, ROUND_SAMPLES // samples)


def run_models(unused: Value, address: Value, models: Value, size: Value, *rest: Value) -> None:
    """The kernel that takes some models through the work's epochs, in rounds. Their list is overwritten."""
    work, live = PACKING.unpack(address, "float64"), Memory(models, INT64)
    count, first = Variable(size), Variable(work.first)
    with repeat_while(lambda: (count.value > 0) & (first.value < work.last) & (work.cancelled[0] == 0)):
        # Rounds grow with the epochs run, so lanes idle for only a small share of a model's time.
        epochs = call("smin", work.longest_round, call("smax", work.shortest_round, first.value // 4))
        last = call("smin", work.last, first.value + epochs)
        Round(work, live, first.value, last).run(count.value)
        still_running = Variable(value_of(0, INT64))
        with loop(0, count.value, rolled=True) as index:
            live[still_running.value] = model = live[index]
            still_running.value += (work.status[model] == RUNNING).to(INT64)
        count.value, first.value = still_running.value, last


class Round:
    def __init__(self, work: SimpleNamespace, live: Memory, first: Value, last: Value):
        self.work, self.live, self.first, self.last = work, live, first, last

    def run(self, count: Value) -> None:
        """A group at a time: the models that see the same samples."""
        work, live = self.work, self.live
        begin, used = Variable(value_of(0, INT64)), Variable(value_of(0, INT64))
        entries = where(work.fill_orders != 0, (self.last - self.first) * work.samples, 0)
        with repeat_while(lambda: begin.value < count):
            leader, end, order = live[begin.value], Variable(begin.value + 1), work.orders + 4 * used.value

            def is_alike() -> Value:
                model = live[call("smin", end.value, count - 1)]
                return (
                    (end.value < count)
                    & (work.draw[model] == work.draw[leader])
                    & (work.key[model] == work.key[leader])
                )

            with repeat_while(is_alike):
                end.value += 1
            with when(entries != 0):
                call_kernel(work.fill_orders, 0, order, work.key[leader], work.samples, self.first, self.last)
            with when(work.screened != 0):
                self.screen(begin, end.value, order)
            with loop(0, work.block_kind_count, rolled=True) as block_kind:
                self.seat(block_kind, begin, end.value, order)
            used.value += entries
            with when((begin.value == count) | (used.value + entries > work.order_room)):
                with loop(0, work.block_kind_count, rolled=True) as block_kind:
                    self.flush(block_kind)
                used.value = 0

    def screen(self, begin: Variable, end: Value, order: Value) -> None:
        """Train those of a group that make few mistakes, and move `begin` past them."""
        work, live, lone = self.work, self.live, self.work.members + self.work.block_kind_count * MEMBERS
        costs = Costs(*(work.costs[index] for index in range(len(Costs._fields))))
        affordable = costs.affordable_mistakes(
            SimpleNamespace(where=where), work.samples, end - begin.value, self.first
        )
        with loop(begin.value, end, rolled=True) as index:
            model = live[index]
            with when((work.recent[model].to(FLOAT64) < affordable) & (work.cancelled[0] == 0)):
                lone[0], lone[1], lone[2] = (
                    model,
                    order,
                    work.margin_caches + model % work.margin_cache_count * work.margin_cache_bytes,
                )
                call_kernel(work.screened, work.scratch, work.params, lone.address, 1, self.first, self.last)
                live[index], live[begin.value] = live[begin.value], model
                begin.value += 1

    def seat(self, block_kind: Value, begin: Variable, end: Value, order: Value) -> None:
        """Put a group's models into this kind of block's blocks, for as long as there are enough of them."""
        work, fields = self.work, self.work.block_kinds + block_kind * len(BLOCK_KIND_FIELDS)
        lanes, readers = fields[LANES], fields[READERS]
        with repeat_while(lambda: end - begin.value >= fields[FEWEST]):
            reader, taken = work.filled[block_kind] % readers, call("smin", lanes // readers, end - begin.value)
            block = work.members + (block_kind * MEMBERS + work.filled[block_kind] // readers * (lanes + readers))
            with loop(reader, lanes, rolled=True) as lane:  # the last model fills the lanes that nobody else takes
                block[lane] = self.live[begin.value + call("smin", lane - reader, taken - 1)]
            with loop(reader, readers, rolled=True) as later:
                block[lanes + later] = order
            begin.value += taken
            work.filled[block_kind] += 1
            with when(work.filled[block_kind] == fields[BLOCKS] * readers):
                self.flush(block_kind)

    def flush(self, block_kind: Value) -> None:
        work, fields, members = (
            self.work,
            self.work.block_kinds + block_kind * len(BLOCK_KIND_FIELDS),
            self.work.members + block_kind * MEMBERS,
        )
        is_alone = (work.filled[block_kind] == 1) & (fields[READERS] > 1)
        with when(is_alone):
            members[1] = members[fields[LANES]]
        with when((work.filled[block_kind] > 0) & (work.cancelled[0] == 0)):
            kernel = where(is_alone, work.alone, fields[KERNEL])
            blocks = (work.filled[block_kind] + fields[READERS] - 1) // fields[READERS]
            call_kernel(kernel, work.scratch, work.params, members.address, blocks, self.first, self.last)
        work.filled[block_kind] = 0
