"""One model's training, a step at a time. The kernel itself takes each step, so every bit is the sweep's."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from perceptron_lab import stopping
from perceptron_lab.backends.contract import Leg, Models, State, Trail
from perceptron_lab.backends.cpu import CpuBackend
from perceptron_lab.datasets.record import Samples
from perceptron_lab.formulas import Array, apply
from perceptron_lab.training.run import Run


@dataclass(frozen=True)
class Step:
    """A sample, or a batch of them. Weights end with the bias, if there is one."""

    epoch: int  # from 1
    samples: np.ndarray  # their rows in the training data
    x: np.ndarray
    target: np.ndarray
    score: np.ndarray
    output: np.ndarray
    change: np.ndarray
    weights: np.ndarray  # after the change


def replay(run: Run, head: int, epochs: int) -> Iterator[Step]:
    """The steps of one head of a run of one row, which must not have begun."""
    backend, job, problem = run.backend, run.job, run.problem

    def own(values: Array) -> Array:
        return backend.asarray(backend.to_host(values)[head : head + 1].copy())

    def units() -> np.ndarray:
        return backend.to_host(state.units)[0].copy()

    def rows_of(values: Array, rows: np.ndarray) -> Array:
        return backend.asarray(values[:, backend.asarray(rows, "int64")])

    models, state = Models(*map(own, job.models)), State(*map(own, run.state))
    # A step is an epoch of a job whose data is only that step's samples.
    method = replace(job.method, order="fixed", stop=stopping.never, keep="last")
    limits = {name: own(getattr(job, name)) for name in ("key", "goal", "ceiling", "safe")}
    one_step = replace(job, method=method, models=models, watch=backend.asarray(np.array([-1])), **limits)
    no_trail, rate = (
        Trail(*(each[:0, None] for each in (state.units, state.memory, state.recent))),
        backend.to_host(models.rate)[0],
    )

    def take(rows: np.ndarray, factors: np.ndarray) -> None:
        x, y, norms = (rows_of(each, rows) for each in (job.train.x, job.train.y, job.norms))
        leg = Leg(np.array([0]), 0, 1, backend.asarray(factors[None], problem.dtype), np.array([-1]), no_trail)
        backend.advance(replace(one_step, train=Samples(x, y), gauge=Samples(x, y), norms=norms), state, leg)

    for epoch in range(epochs):
        visits = CpuBackend(1).visiting_order(job.method.order, int(job.key[head]), problem.samples, epoch)
        factors = np.resize(run.recipe.factors(epoch, epoch + 1, problem.samples), problem.samples)
        before = units()
        for step, begin in enumerate(range(0, problem.samples, job.batch_size)):
            rows, earlier, before = visits[begin : begin + job.batch_size], before, units()
            samples = Samples(rows_of(job.train.x, rows), rows_of(job.train.y, rows))
            measures = backend.measure(replace(method.scoring, one_vs_rest=True), models, state.units, samples)
            if step % 2 and not method.batched:  # the CPU's kernel rounds a pair of samples as one, so both go again
                state.units[0] = backend.asarray(earlier)
                take(visits[step - 1 : step + 1], factors[step - 1 : step + 1])
            else:
                take(rows, factors[[step]])
            scores, targets = backend.to_host(measures.scores)[0], problem.targets[head, 0, rows]
            with np.errstate(all="ignore"):
                outputs = apply(method.scoring.output, np, {"score": scores, "target": targets})
                change, weights = (units() - before) * rate, units() * rate + 0.0
            yield Step(epoch + 1, rows, backend.to_host(samples.x)[0], targets, scores, outputs, change, weights)
