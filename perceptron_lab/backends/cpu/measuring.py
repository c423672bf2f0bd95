"""The measuring kernel: each model's mean loss and error on some samples."""

from typing import Any

from perceptron_lab import rules
from perceptron_lab.backends.cpu.block import Block
from perceptron_lab.backends.cpu.frame import unpack_frame
from perceptron_lab.backends.cpu.layouts import Layout
from perceptron_lab.backends.cpu.vectors import FLOAT64, Value, Variable, loop, value_of


def measure_blocks(layout: Layout, scratch: Any, frame: Value, members: Value, count: Value, *unused: Value) -> None:
    """The kernel behind `Backend.measure`."""
    data, scoring = unpack_frame(frame, layout.scoring.dtype), layout.scoring
    with loop(0, count, rolled=True) as index:
        block = Block(layout, data, scratch, members, index)
        block.load()
        sums = [Variable(value_of(0, FLOAT64).spread(block.lanes)) for _ in range(2)]
        with block.each_dot(data.x, data.samples) as (sample, rows, dot):
            quantities = block.quantities(dot, data.y, rows)
            for total, formula in zip(sums, (scoring.loss, rules.zero_one_loss), strict=True):
                total.value += block.evaluate(formula, quantities)
            for lane in range(block.lanes if scoring.one_vs_rest else 0):
                data.scores[block.members[lane] * data.samples + sample] = quantities["score"][lane]
        loss, error = (total.value / data.samples.to(FLOAT64) for total in sums)
        with block.each_model(block.running, loss=loss, error=error) as own:
            data.loss[own.model], data.error[own.model] = own.loss, own.error
