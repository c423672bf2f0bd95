"""The records that the training kernel is given, and the one that it passes around inside."""

from typing import NamedTuple

import triton.language as tl

from perceptron_lab.backends.contract import Models, Snapshots, TrainState
from perceptron_lab.backends.cuda.tiles import Data


class Work(NamedTuple):
    """What the kernel needs of a `Job`, its `TrainState` and a `Chunk`, under the same names."""

    train: Data
    loss_set: Data
    validation: Data
    models: Models
    limits: tl.tensor
    criteria: tl.tensor
    snapshot_row: tl.tensor
    batch_size: tl.tensor
    steps_per_epoch: tl.tensor
    state: TrainState
    factors: tl.tensor
    factors_per_epoch: tl.tensor
    snapshots: Snapshots
    snapshot_steps: tl.tensor
    snapshot_slots: tl.tensor


class Lineup(NamedTuple):
    """The models of one launch, and the order of their samples."""

    live: tl.tensor  # [place]: the model
    stream: tl.tensor  # [place]: its column of `orders`
    orders: tl.tensor  # [epoch - first, position, stream], and one spare position


class Epoch(NamedTuple):
    """Where one epoch stands, for each thread."""

    number: tl.tensor  # from 0
    steps_before: tl.tensor
    earlier_updates: tl.tensor  # each model's, before this epoch
    running: tl.tensor
    factors: tl.tensor  # the address of its first
    order: tl.tensor  # the address of each thread's first sample index
    streams: tl.tensor  # the distance from one index to the next
    slot: tl.tensor  # see `Chunk.snapshot_slots`
    slots_per_row: tl.tensor
    validation_draw: tl.tensor  # a thread's own draw is of the training samples, which may be fresh
