"""The order in which each epoch visits the samples, made on the device. See `seeding.pick`."""

from collections.abc import Callable
from typing import Any

import triton
import triton.language as tl

from perceptron_lab import seeding
from perceptron_lab.backends.cuda.lowering import TritonFunction, in_triton
from perceptron_lab.learning.graph import trace

ORDERS_PER_PROGRAM = 128  # one for each thread


def _of_whole_numbers(function: Callable[..., Any], *names: str) -> TritonFunction:
    graph = trace(lambda xp, known: function(**known), names, whole=True)
    return in_triton(graph, names)


bits = _of_whole_numbers(seeding.bits, "key", "position")
pick = _of_whole_numbers(seeding.pick, "epoch_key", "position", "bound")


@triton.jit(do_not_specialize=["streams", "epochs", "samples"])
def order_kernel(
    IS_SHUFFLE: tl.constexpr,
    THREADS: tl.constexpr,
    table: tl.tensor,
    keys: tl.tensor,
    stream_positions: tl.tensor,
    streams: tl.tensor,
    epochs: tl.tensor,
    samples: tl.tensor,
) -> None:
    """Fill int32 [epoch, position, stream]. With streams last, threads share cache lines."""
    thread = tl.program_id(0).to(tl.int64) * THREADS + tl.arange(0, THREADS)
    epoch = thread // streams
    stream = thread % streams
    is_wanted = epoch < epochs
    order = table + epoch * samples * streams + stream
    epoch_key = bits(tl.load(keys + stream), tl.load(stream_positions + epoch, mask=is_wanted, other=0))
    for position in range(samples):
        i = tl.cast(position, tl.int64)
        at_i = order + i * streams
        if IS_SHUFFLE:
            at_j = order + pick(epoch_key, i, i + 1) * streams
            tl.store(at_i, tl.load(at_j, mask=is_wanted), mask=is_wanted)
            tl.store(at_j, position, mask=is_wanted)
        else:
            tl.store(at_i, pick(epoch_key, i, samples), mask=is_wanted)
