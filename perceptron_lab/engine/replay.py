"""One model's training, a step at a time. The kernel itself takes each step, so every bit is the sweep's."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from perceptron_lab.backends.contract import Chunk, Models, State, Trail
from perceptron_lab.backends.cpu import CpuBackend
from perceptron_lab.datasets.record import Samples
from perceptron_lab.engine.run import Run
from perceptron_lab.formulas import Array
from perceptron_lab.learning.graph import on_arrays


@dataclass(frozen=True)
class Step:
    """A sample, or a batch of them. Weights end with the bias, if there is one."""

    epoch: int  # from 1
    samples: np.ndarray  # their rows in the training data
    x: np.ndarray
    target: np.ndarray
    weight: np.ndarray | float  # of each sample
    score: np.ndarray
    output: np.ndarray
    change: np.ndarray
    weights: np.ndarray  # after the change


def step_losses(run: Run, step: Step) -> np.ndarray:
    """Each sample's loss at a step of a run of one row, by the rule's own loss."""
    scoring = run.job.method.scoring
    option_values = run.backend.to_host(run.job.models.options)[0]
    options = dict(zip(scoring.options, option_values, strict=True))
    known = {"score": step.score, "target": step.target, "output": step.output, "sample_weight": step.weight}
    with np.errstate(all="ignore"):
        return scoring.loss(on_arrays(np), options | known)


def replay(run: Run, head: int, epochs: int) -> Iterator[Step]:
    """The steps of one head of a run of one row, which must not have begun."""
    backend, job, problem, learner = run.backend, run.job, run.problem, run.learner

    def own(values: Array) -> Array:
        return backend.asarray(backend.to_host(values)[head : head + 1].copy())

    def units() -> np.ndarray:
        return backend.to_host(state.units)[0].copy()

    def rows_of(values: Array, rows: np.ndarray) -> Array:
        return values if values is None else backend.asarray(values[:, backend.asarray(rows, "int64")])

    def samples_at(rows: np.ndarray) -> Samples:
        x = data.train.x.take(rows) if data.train.is_sparse else rows_of(data.train.x, rows)
        return Samples(x, rows_of(data.train.y, rows), rows_of(data.train.weight, rows))

    models, state = Models(*map(own, job.models)), State(*map(own, run.state))
    state = state._replace(memory=backend.asarray(state.memory[:, :0]))  # as only the last weights are kept
    # A step is an epoch of a job whose data is only that step's samples.
    never = learner.suited_to(problem.classes, stop="never").stop_graph()
    method = replace(job.method, order="fixed", stop=never, keep="last", merit=None, ridge="", fresh=False)
    method = replace(method, pockets_each_update=False, budgeted=job.method.is_stepwise)
    limits = {name: own(getattr(job, name)) for name in ("key", "goal", "ceiling", "safe")}
    one_step = replace(job, method=method, models=models, watch=backend.asarray(np.array([-1])), **limits)
    unit, taken, is_paired = backend.to_host(models.unit)[0], 0, not (method.batched or method.is_stepwise)

    def take(rows: np.ndarray, factors: np.ndarray) -> None:
        samples, trail = samples_at(rows), Trail.like(state, backend.xp, 0, 0)
        chunk = Chunk(
            backend.asarray(np.array([0])),
            0,
            1,
            backend.asarray(factors[None], problem.dtype),
            np.array([0 if method.records_steps else -1]),
            np.array([-1]),
            trail,
            taken,
        )
        backend.advance(
            replace(one_step, train=samples, loss_set=samples, norms=rows_of(data.norms, rows)), state, chunk
        )

    for epoch in range(epochs):
        visits = CpuBackend(1).visiting_order(job.method.order, int(job.key[head]), problem.samples, epoch)
        factors = np.resize(learner.factors(epoch, epoch + 1, problem.samples), problem.samples)
        before, data = units(), run.job_for(epoch, epoch + 1)
        for step, begin in enumerate(range(0, problem.samples, job.batch_size)):
            if taken == job.max_steps or (method.budgeted and int(state.updates[0]) >= job.max_updates):
                return
            rows, earlier, before = visits[begin : begin + job.batch_size], before, units()
            samples = samples_at(rows)
            measures = backend.measure(replace(method.scoring, one_vs_rest=True), models, state.units, samples)
            if step % 2 and is_paired:  # the CPU's kernel rounds a pair of samples as one, so both go again
                state.units[0] = backend.asarray(earlier)
                take(visits[step - 1 : step + 1], factors[step - 1 : step + 1])
            else:
                take(rows, factors[[step]])
            scores, labels, taken = (
                backend.to_host(measures.scores)[0],
                backend.to_host(samples.y)[0].astype(float),
                taken + 1,
            )
            targets = np.where(labels == head, 1.0, -1.0) if problem.heads > 1 else labels
            with np.errstate(all="ignore"):
                outputs = method.scoring.output(on_arrays(np), {"score": scores, "target": targets})
                change, weights = (units() - before) * unit, units() * unit + 0.0
            x = samples.x.to_dense() if samples.is_sparse else backend.to_host(samples.x)
            weight = 1.0 if samples.weight is None else backend.to_host(samples.weight)[0]
            x, change, weights = (problem.widen(each, models.draw)[0] for each in (x, change[None], weights[None]))
            yield Step(epoch + 1, rows, x, targets, weight, scores, outputs, change, weights)
