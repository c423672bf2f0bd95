"""The measuring kernel: each model's mean loss and error on some samples."""

from typing import Any

from perceptron_lab import rules
from perceptron_lab.backends.cpu.block import Block
from perceptron_lab.backends.cpu.frame import JOB
from perceptron_lab.backends.cpu.layouts import Layout
from perceptron_lab.backends.cpu.vectors import Value, loop


def measure_blocks(layout: Layout, scratch: Any, frame: Value, members: Value, count: Value, *unused: Value) -> None:
    """The kernel behind `Backend.measure`."""
    data, scoring = JOB.unpack(frame, layout.scoring.dtype), layout.scoring
    with loop(0, count, rolled=True) as index:
        block = Block(layout, data, scratch, members, index)
        block.load()
        formulas = [scoring.loss, rules.zero_one_loss]
        loss, error = block.means(formulas, data.x, data.y, data.samples, keep_scores=scoring.one_vs_rest)
        with block.each_model(block.running, loss=loss, error=error) as own:
            data.loss[own.model], data.error[own.model] = own.loss, own.error
