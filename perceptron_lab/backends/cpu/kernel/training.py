"""The training kernel: some blocks run whole epochs, and each model leaves when it is done."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

from perceptron_lab.backends.algorithm import Algorithm
from perceptron_lab.backends.contract import NO_SLOT
from perceptron_lab.backends.cpu.codegen.structs import JOB
from perceptron_lab.backends.cpu.codegen.vectors import Value, Variable, leave, loop, when
from perceptron_lab.backends.cpu.kernel import storage
from perceptron_lab.backends.cpu.kernel.block import Block
from perceptron_lab.backends.cpu.kernel.epoch import Epoch
from perceptron_lab.backends.cpu.kernel.layouts import Layout
from perceptron_lab.backends.cpu.kernel.reviewing import carry_out
from perceptron_lab.learning import stopping


def train_blocks(
    algorithm: Algorithm,
    kind_of_epoch: type[Epoch],
    layout: Layout,
    scratch: Any,
    address: Value,
    members: Value,
    count: Value,
    first: Value,
    last: Value,
) -> None:
    """The kernel behind `Backend.advance`, for epochs first to last."""
    chunk_params = JOB.unpack(address, algorithm.scoring.dtype)
    training = Variable(count)  # the number of blocks that are still training, which come first

    def block_at(params: SimpleNamespace, index: Value) -> Block:
        return Block(storage.for_training(algorithm, layout), params, scratch, members, index)

    @contextmanager
    def each_block(params: SimpleNamespace) -> Iterator[Block]:
        with loop(0, training.value, rolled=True) as index:
            yield block_at(params, index)

    with each_block(chunk_params) as block:
        _load(block, algorithm)
    with loop(first, last, rolled=True) as number:
        params = _params_of_epoch(chunk_params, algorithm, number)
        epoch = kind_of_epoch(algorithm, params, number, first)
        epoch.run(functools.partial(each_block, params))

        is_last = number + 1 == last
        reviewed = training.value
        with loop(0, reviewed, rolled=True) as from_the_end:
            block = block_at(params, reviewed - 1 - from_the_end)
            _end_epoch(block, epoch, is_last)
            with when(~block.running.any() & ~is_last):
                training.value -= 1
                block.become(block_at(params, training.value))
        with when(training.value == 0):
            leave()


def _params_of_epoch(params: SimpleNamespace, algorithm: Algorithm, number: Value) -> SimpleNamespace:
    """The job as one epoch sees it: with that epoch's samples first, if they are fresh."""
    if not algorithm.has_fresh_samples:
        return params
    earlier_rows = (number - params.chunk_first) * params.train_size
    moved = SimpleNamespace(**vars(params))
    moved.norms = params.norms + earlier_rows
    moved.train_x = moved.loss_set_x = params.train_x + earlier_rows * algorithm.scoring.features
    moved.train_y = moved.loss_set_y = params.train_y + earlier_rows
    return moved


def _load(block: Block, algorithm: Algorithm) -> None:
    """Fetch the members' settings and state."""
    params = block.params
    with block.loading() as (lane, model):
        block.number("rate")[lane] = params.rate[model]
        block.number("snapshot_row")[lane] = params.snapshot_row[model]
        block.number("earlier_updates")[lane] = params.total_updates[model]
        block.load_row("criterion", algorithm.criteria, params.criteria, lane, model)
        block.load_row("review", algorithm.review_state, params.review_state, lane, model)
    for name in ("epoch_updates", *storage.OWED):
        block.set(name, 0)

    pieces = block.scoring.optimizer_state
    for piece, name in enumerate(pieces):
        block.fill(block.vector(f"optimizer {name}"), params.optimizer_state + piece * block.scoring.width, len(pieces))
    if algorithm.has_kept:
        block.fill(block.vector("kept"), params.kept)
    if algorithm.is_batched:
        block.clear(block.vector("batch_sum"))
    _note_weights_before(block, algorithm)


def _note_weights_before(block: Block, algorithm: Algorithm) -> None:
    if algorithm.needs_weights_before:
        block.layout.each(lambda place: place.store(block.vector("weights_before"), place.load(block.weights)))


def _end_epoch(block: Block, epoch: Epoch, is_last_of_call: Value) -> None:
    algorithm = epoch.algorithm
    status = carry_out(algorithm.after_epoch, block, epoch)["status"]
    if not algorithm.snapshots_by_step:
        slot = block.params.snapshot_slots[epoch.in_chunk]
        with when(slot != NO_SLOT):
            epoch.take_snapshot(block, slot)
    block.set("earlier_updates", epoch.total_updates(block))

    # A model that has left may go on training in its lane, but nobody looks at it again.
    running = block.running
    leaving = running & ((status != stopping.RUNNING) | is_last_of_call)
    with when(leaving.any()):
        block.set("running", running & ~leaving)
        _export(block, epoch, leaving, status)
    block.set("epoch_updates", 0)
    _note_weights_before(block, algorithm)


def _export(block: Block, epoch: Epoch, leaving: Value, status: Value) -> None:
    """Write back the state of the models that leave."""
    params = block.params
    algorithm = epoch.algorithm
    steps = epoch.steps_before(epoch.steps_taken(block))
    with block.each_model(leaving, status=status, steps=steps) as member:
        lane = member.lane
        model = member.model
        block.export(block.weights, lane, params.scaled_weights, model)
        if algorithm.has_kept:
            block.export(block.vector("kept"), lane, params.kept, model)
        pieces = block.scoring.optimizer_state
        for piece, name in enumerate(pieces):
            block.export(block.vector(f"optimizer {name}"), lane, params.optimizer_state, model * len(pieces) + piece)
        for column, name in enumerate(algorithm.review_state):
            params.review_state[model * len(algorithm.review_state) + column] = block.number(f"review {name}")[lane]
        params.epochs[model] = epoch.number + 1
        params.steps[model] = member.steps
        params.total_updates[model] = block.number("earlier_updates")[lane]
        params.epoch_updates[model] = block.number("epoch_updates")[lane]
        params.status[model] = member.status
