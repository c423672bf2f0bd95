"""The measuring kernel: each model's mean loss and error on some samples."""

import math
from typing import Any

from perceptron_lab.backends.contract import MISSED_POSITIVE, MISTAKE
from perceptron_lab.backends.cpu.codegen.structs import JOB
from perceptron_lab.backends.cpu.codegen.vectors import FLOAT64, Value, Variable, loop, value_of, where
from perceptron_lab.backends.cpu.kernel.block import Block
from perceptron_lab.backends.cpu.kernel.layouts import Layout


def measure_blocks(layout: Layout, scratch: Any, address: Value, members: Value, count: Value, *unused: Value) -> None:
    """The kernel behind `Backend.measure`."""
    params, scoring = JOB.unpack(address, layout.scoring.dtype), layout.scoring
    graphs = {"loss": scoring.loss, "error": MISTAKE, "missed": MISSED_POSITIVE}
    with loop(0, count, rolled=True) as index:
        block = Block(layout, params, scratch, members, index)
        block.load()
        sums = {name: Variable(value_of(0, FLOAT64).spread(block.lanes)) for name in graphs}
        least, samples = Variable(value_of(math.inf, block.real).spread(block.lanes)), block.train
        with block.each_dot(samples) as (sample, rows, dot):
            known = block.quantities(dot, samples, rows)
            for name, graph in graphs.items():
                sums[name].value += block.evaluate(graph, known)
            agreement = known["target"] * known["score"]
            least.value = where(least.value < agreement, least.value, agreement)
            for lane in range(block.lanes * scoring.one_vs_rest):
                params.scores[block.members[lane] * samples.size + sample] = known["score"][lane]
        means = {name: total.value / samples.size.to(FLOAT64) for name, total in sums.items()}
        with block.each_model(block.running, agreement=least.value, **means) as own:
            for name in ("agreement", *means):
                getattr(params, name)[own.model] = getattr(own, name)
