"""Packs running models into blocks, again and again as they finish, and calls the kernels on them."""

import math
from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic, register_jitable

from perceptron_lab.backends.cpu.compiler import KERNEL_TYPE
from perceptron_lab.stopping import RUNNING

ROUND_SAMPLES = 2**14  # the most in a round of several epochs, so that its orders stay in the cache
STREAMS_AT_ONCE = 8  # the fewest whose orders there is room for
OVERREAD = 8  # entries past the end of an order that a screened epoch may read
MEMBERS = 2**10  # room for the lanes and viewers of one call's blocks

# A tier is a kind of block, as a row of numbers.
KERNEL, LANES, VIEWERS, FEWEST, BLOCKS = range(5)


class Kernels(NamedTuple):
    """Compiled kernels, by address. An address of 0 means that the kernel is not needed."""

    tiers: np.ndarray  # widest first. A tier is used for FEWEST models or more, and called with up to BLOCKS
    alone: int  # for one model, where the last tier has more lanes than that
    screened: int
    fill_orders: int
    frame: int


class Costs(NamedTuple):
    """In cycles, roughly. They choose between kernels that give the same bits."""

    mistake: float  # when screened
    refresh: float  # for each sample, when a model comes to be screened
    step_in_lanes: float
    step_alone: float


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


class Room(NamedTuple):
    """One thread's working memory."""

    scratch: np.ndarray
    orders: np.ndarray
    shelves: np.ndarray  # [model mod their number, place]: for screening
    members: np.ndarray  # [tier, MEMBERS]: the blocks that wait for a call
    filled: np.ndarray  # [tier]: how many of those blocks' viewers have their models

    @classmethod
    def of_size(cls, scratch_bytes: int, order_entries: int, shelves: int, shelf_size: int, tiers: int) -> "Room":
        orders = np.zeros(order_entries + OVERREAD, np.int32)
        members = np.empty((tiers + 1, MEMBERS), np.int64)
        kept = aligned_zeros((shelves, shelf_size), np.float32)
        return cls(aligned_zeros((scratch_bytes,), np.uint8), orders, kept, members, np.zeros(tiers, np.int64))


def aligned_zeros(shape: tuple[int, ...], dtype: type) -> np.ndarray:
    """Beginning on a cache line, so that no vector in it straddles two."""
    memory = np.zeros(math.prod(shape) * np.dtype(dtype).itemsize + 64, np.uint8)
    return memory[-memory.ctypes.data % 64 :][: memory.size - 64].view(dtype).reshape(shape)


@register_jitable
def longest_round(samples: int) -> int:
    return max(1, ROUND_SAMPLES // samples)


@register_jitable
def affordable_mistakes(costs: Costs, samples: int, sharing: int, epochs_run: int) -> float:
    """In an epoch, below which screening gains. A refresh is likely to serve as many epochs as have been run."""
    step = costs.step_in_lanes if sharing > 3 else costs.step_alone
    return samples * (step - costs.refresh / epochs_run) / costs.mistake


def _call_kernel(typing: Any, address: Any, scratch: Any, a: Any, b: Any, c: Any, d: Any, e: Any) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: list[ir.Value]) -> None:
        builder.call(builder.inttoptr(arguments[0], KERNEL_TYPE.as_pointer()), arguments[1:])

    return numba.void(*[numba.int64] * 7), generate


call_kernel: Any = intrinsic(_call_kernel)


@numba.njit(nogil=True, cache=True)
def run_models(kernels: Kernels, costs: Costs, work: Work, room: Room, live: np.ndarray) -> None:
    """Take the models through the work's epochs, in rounds. `live` is overwritten."""
    tiers, members, filled, samples = kernels.tiers, room.members, room.filled, work.samples
    count, first, longest = len(live), work.first, longest_round(samples)
    lone, scratch = members[len(tiers)], np.int64(room.scratch.ctypes.data)

    def flush(tier: int, last: int) -> None:
        lanes, viewers, kernel = tiers[tier, LANES], tiers[tier, VIEWERS], tiers[tier, KERNEL]
        if filled[tier] == 1 and viewers > 1:
            kernel, members[tier, 1] = kernels.alone, members[tier, lanes]
        if filled[tier] and not work.cancelled[0]:
            listed = np.int64(members.ctypes.data) + tier * members.strides[0]
            call_kernel(kernel, scratch, kernels.frame, listed, -(-filled[tier] // viewers), first, last)
        filled[tier] = 0

    while count and first < work.last and not work.cancelled[0]:
        # Rounds grow with the epochs run, so lanes idle for only a small share of a model's time.
        last = min(work.last, first + min(longest, max(work.shortest_round, first // 4)))
        begin, used, entries = 0, 0, (last - first) * samples * (kernels.fill_orders != 0)
        while begin < count:
            draw, key, end = work.draw[live[begin]], work.key[live[begin]], begin + 1
            while end < count and work.draw[live[end]] == draw and work.key[live[end]] == key:
                end += 1
            order = np.int64(room.orders.ctypes.data) + 4 * used
            if entries:
                call_kernel(kernels.fill_orders, 0, order, key, samples, first, last)

            if kernels.screened:
                affordable = affordable_mistakes(costs, samples, end - begin, first)
                for index in range(begin, end):
                    if work.recent[live[index]] < affordable and not work.cancelled[0]:
                        shelf = room.shelves[live[index] % len(room.shelves)]
                        lone[0], lone[1], lone[2] = live[index], order, shelf.ctypes.data
                        call_kernel(kernels.screened, scratch, kernels.frame, lone.ctypes.data, 1, first, last)
                        live[index], live[begin] = live[begin], live[index]
                        begin += 1

            for tier in range(len(tiers)):
                lanes, viewers = tiers[tier, LANES], tiers[tier, VIEWERS]
                while end - begin >= tiers[tier, FEWEST]:
                    block, viewer = divmod(filled[tier], viewers)
                    taken, at = min(lanes // viewers, end - begin), block * (lanes + viewers)
                    for lane in range(viewer, lanes):  # the last model fills the lanes that nobody else takes
                        members[tier, at + lane] = live[begin + min(lane - viewer, taken - 1)]
                    for later in range(viewer, viewers):
                        members[tier, at + lanes + later] = order
                    begin, filled[tier] = begin + taken, filled[tier] + 1
                    if filled[tier] == tiers[tier, BLOCKS] * viewers:
                        flush(tier, last)

            used += entries
            if begin == count or used + entries + OVERREAD > len(room.orders):
                for tier in range(len(tiers)):
                    flush(tier, last)
                used = 0

        still_running = 0
        for index in range(count):
            live[still_running] = live[index]
            still_running += work.status[live[index]] == RUNNING
        count, first = still_running, last
