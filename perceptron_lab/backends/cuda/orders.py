"""The order in which each epoch visits the samples, made on the device. See `seeding.pick`."""

from typing import Any

import triton
import triton.language as tl

from perceptron_lab import seeding
from perceptron_lab.backends.cuda.lowering import in_triton
from perceptron_lab.learning.graph import trace

ORDERS_PER_PROGRAM = 128  # one for each thread


def _of_whole_numbers(function: Any, *names: str) -> Any:
    return in_triton(trace(lambda xp, known: function(**known), names, whole=True), names)


bits = _of_whole_numbers(seeding.bits, "key", "position")
pick = _of_whole_numbers(seeding.pick, "epoch_key", "position", "bound")


@triton.jit(do_not_specialize=["streams", "first", "last", "samples"])
def order_kernel(
    ORDER: tl.constexpr,
    THREADS: tl.constexpr,
    table: tl.tensor,
    keys: tl.tensor,
    streams: tl.tensor,
    first: tl.tensor,
    last: tl.tensor,
    samples: tl.tensor,
) -> None:
    """Fill int32 [epoch - first, position, stream]. With streams last, threads share cache lines."""
    task = tl.program_id(0).to(tl.int64) * THREADS + tl.arange(0, THREADS)
    epoch, stream = task // streams, task % streams
    wanted, order = first + epoch < last, table + epoch * samples * streams + stream
    epoch_key = bits(tl.load(keys + stream), (first + epoch) * (0 if ORDER == "shuffled_once" else 1))
    for position in range(samples):
        i = tl.cast(position, tl.int64)
        if ORDER != "random":
            other = order + pick(epoch_key, i, i + 1) * streams
            tl.store(order + i * streams, tl.load(other, mask=wanted), mask=wanted)
            tl.store(other, position, mask=wanted)
        else:
            tl.store(order + i * streams, pick(epoch_key, i, samples), mask=wanted)
