"""One model's training, a step at a time. The kernel itself takes each step, so every bit is the sweep's."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from perceptron_lab.backends.contract import NO_SLOT, NO_STEP, NOT_WATCHED, Chunk, Job, Snapshots, TrainState
from perceptron_lab.backends.cpu import visiting_order
from perceptron_lab.datasets.record import Samples
from perceptron_lab.engine.compose import algorithm_for
from perceptron_lab.engine.run import Run
from perceptron_lab.formulas import Array
from perceptron_lab.learning import ending
from perceptron_lab.learning.graph import graph_of, on_arrays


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


def replay(run: Run, head: int, epochs: int) -> Iterator[Step]:
    """The steps of one head of a run of one row, which must not have begun."""
    stepper = _Stepper(run, head)
    for epoch in range(epochs):
        yield from stepper.steps_of(epoch)


def step_losses(run: Run, step: Step) -> np.ndarray:
    """Each sample's loss at a step of a run of one row, by the rule's own loss."""
    scoring = run.job.algorithm.scoring
    option_values = run.backend.to_host(run.job.models.options)[0]
    options = dict(zip(scoring.options, option_values, strict=True))
    known = {"score": step.score, "target": step.target, "output": step.output, "sample_weight": step.weight}
    with np.errstate(all="ignore"):
        return scoring.loss(on_arrays(np), options | known)


class _Stepper:
    """Takes each step of one model as a whole epoch, of a job whose data is only that step's samples."""

    def __init__(self, run: Run, head: int):
        self.run = run
        self.backend = run.backend
        self.head = head
        self.steps_taken = 0
        chosen = self.backend.asarray(np.array([head]))
        self.job = self._job_of(chosen)
        self.state = self._state_of(chosen)
        self.unit = self.backend.to_host(self.job.models.unit)[0]
        algorithm = self.job.algorithm
        self.is_paired = not (algorithm.is_batched or algorithm.is_stepwise)  # see cpu/kernel/paired.py

    def steps_of(self, epoch: int) -> Iterator[Step]:
        run = self.run
        samples = run.problem.samples
        data = run.job_for(epoch, epoch + 1)
        visits = visiting_order(run.job.algorithm.order, int(self.job.order_key[0]), samples, epoch)
        factors = np.resize(run.learner.factors(epoch, epoch + 1, samples), samples)
        before_last_step = self._weights()
        for step, begin in enumerate(range(0, samples, run.batch_size)):
            if not self._may_step():
                return
            rows = visits[begin : begin + run.batch_size]
            batch = self._samples_at(data, rows)
            before = self._weights()
            scores = self._scores(batch)
            if self.is_paired and step % 2:  # the CPU's kernel rounds a pair of samples as one, so both go again
                self.state.scaled_weights[0] = self.backend.asarray(before_last_step)
                self._take(data, visits[step - 1 : step + 1], factors[step - 1 : step + 1])
            else:
                self._take(data, rows, factors[step : step + 1])
            self.steps_taken += 1
            before_last_step = before
            yield self._described(epoch, rows, batch, scores, before)

    def _job_of(self, chosen: Array) -> Job:
        """The model's job, with no stop test or keeper. It takes its steps in the same kind of kernel as the run."""
        run = self.run
        learner = replace(run.learner, order="fixed", stop="never", keep="last", history_every="epoch")
        algorithm = replace(
            algorithm_for(learner, run.problem),
            has_fresh_samples=False,
            may_step=graph_of(ending.may_step, whole=True) if run.job.algorithm.is_stepwise else None,
        )
        columns = [run.job.algorithm.criteria.index(name) for name in algorithm.criteria]
        return replace(
            run.job,
            algorithm=algorithm,
            models=run.job.models.select(chosen),
            order_key=run.job.order_key[chosen],
            criteria=self.backend.asarray(run.job.criteria[chosen][:, columns]),
            snapshot_row=self.backend.asarray(np.array([NOT_WATCHED])),
        )

    def _state_of(self, chosen: Array) -> TrainState:
        state = self.run.state.select(chosen)
        review_state = np.zeros((1, len(self.job.algorithm.review_state)))
        return state._replace(
            kept=self.backend.asarray(state.kept[:, :0]), review_state=self.backend.asarray(review_state)
        )

    def _may_step(self) -> bool:
        may_step = self.run.job.algorithm.may_step
        if not may_step:
            return True
        counts = {"steps": self.steps_taken, "total_updates": int(self.state.total_updates[0])}
        return may_step(on_arrays(np), {**self.job.limits, **counts})

    def _take(self, data: Job, rows: np.ndarray, factors: np.ndarray) -> None:
        backend = self.backend
        samples = self._samples_at(data, rows)
        chunk = Chunk(
            live=backend.asarray(np.array([0])),
            first=0,
            last=1,
            steps_before=self.steps_taken,
            factors=backend.asarray(factors[None], self.run.problem.dtype),
            snapshots=Snapshots.like(self.state, backend.xp, 0, 0),
            snapshot_steps=np.array([NO_STEP]),
            snapshot_slots=np.array([NO_SLOT]),
        )
        job = replace(self.job, train=samples, loss_set=samples, norms=self._rows_of(data.norms, rows))
        backend.advance(job, self.state, chunk)

    def _scores(self, samples: Samples) -> np.ndarray:
        scoring = replace(self.job.algorithm.scoring, one_vs_rest=True)  # under which measuring keeps the scores
        measures = self.backend.measure(scoring, self.job.models, self.state.scaled_weights, samples)
        return self.backend.to_host(measures.scores)[0]

    def _described(self, epoch: int, rows: np.ndarray, batch: Samples, scores: np.ndarray, before: np.ndarray) -> Step:
        to_host = self.backend.to_host
        targets = to_host(batch.y)[0].astype(float)
        if self.run.problem.task.is_multiclass:
            targets = np.where(targets == self.head, 1.0, -1.0)
        x = batch.x.to_dense() if batch.is_sparse else to_host(batch.x)
        with np.errstate(all="ignore"):
            outputs = self.job.algorithm.scoring.output(on_arrays(np), {"score": scores, "target": targets})
            change = (self._weights() - before) * self.unit
            weights = self._weights() * self.unit + 0.0  # adding 0 turns -0 into 0
        return Step(
            epoch=epoch + 1,
            samples=rows,
            x=self._widened(x[0]),
            target=targets,
            weight=1.0 if batch.weight is None else to_host(batch.weight)[0],
            score=scores,
            output=outputs,
            change=self._widened(change),
            weights=self._widened(weights),
        )

    def _weights(self) -> np.ndarray:
        return self.backend.to_host(self.state.scaled_weights)[0].copy()

    def _widened(self, values: np.ndarray) -> np.ndarray:
        return self.run.problem.widen(values[None], self.job.models.draw)[0]

    def _samples_at(self, data: Job, rows: np.ndarray) -> Samples:
        train = data.train
        x = train.x.take(rows) if train.is_sparse else self._rows_of(train.x, rows)
        weight = None if train.weight is None else self._rows_of(train.weight, rows)
        return Samples(x, self._rows_of(train.y, rows), weight)

    def _rows_of(self, values: Array, rows: np.ndarray) -> Array:
        return self.backend.asarray(values[:, self.backend.asarray(rows, "int64")])
