"""The measuring kernel: each model's mean loss and error on some samples."""

import math
from typing import Any

from perceptron_lab.backends.algorithm import MISSED_POSITIVE, MISTAKE
from perceptron_lab.backends.cpu.codegen.structs import JOB
from perceptron_lab.backends.cpu.codegen.vectors import FLOAT64, Value, Variable, loop, value_of, where
from perceptron_lab.backends.cpu.kernel import storage
from perceptron_lab.backends.cpu.kernel.block import Block
from perceptron_lab.backends.cpu.kernel.layouts import Layout


def measure_blocks(layout: Layout, scratch: Any, address: Value, members: Value, count: Value, *unused: Value) -> None:
    """The kernel behind `Backend.measure`. The samples are the job's `train`."""
    params = JOB.unpack(address, layout.scoring.dtype)
    with loop(0, count, rolled=True) as index:
        block = Block(storage.for_measuring(layout), params, scratch, members, index)
        with block.loading():
            pass  # scoring needs nothing more
        measures = _measure(block)
        with block.each_model(block.running, **measures) as member:
            for name in measures:
                getattr(params, name)[member.model] = getattr(member, name)


def _measure(block: Block) -> dict[str, Value]:
    """The fields of `Measures`, but for the scores, which are written as they come."""
    samples = block.train
    terms = {"loss": block.scoring.loss, "error": MISTAKE, "missed": MISSED_POSITIVE}
    totals = {name: Variable(value_of(0, FLOAT64).spread(block.lanes)) for name in terms}
    least_agreement = Variable(value_of(math.inf, block.real).spread(block.lanes))
    with block.each_dot(samples) as (sample, rows, dot):
        known = block.quantities(dot, samples, rows)
        for name, term in terms.items():
            totals[name].value += block.evaluate(term, known)
        agreement = known["target"] * known["score"]
        least_agreement.value = where(least_agreement.value < agreement, least_agreement.value, agreement)
        if block.scoring.one_vs_rest:
            for lane in range(block.lanes):
                block.params.scores[block.members[lane] * samples.size + sample] = known["score"][lane]
    means = {name: total.value / samples.size.to(FLOAT64) for name, total in totals.items()}
    return means | {"agreement": least_agreement.value}
