"""Turns a learner and each row's numbers into a back end's job and its starting state.

Whatever has an entry for each model is worked out on the device, which on a card is far quicker than sending it.
"""

from dataclasses import replace

import numpy as np

from perceptron_lab import seeding
from perceptron_lab.backends.algorithm import MISTAKE, Algorithm, SampleMean
from perceptron_lab.backends.contract import NOT_WATCHED, Backend, Job, Models, TrainState
from perceptron_lab.engine.compose import algorithm_for, limits_of
from perceptron_lab.engine.criteria import Criteria, Numbers
from perceptron_lab.engine.problem import Problem
from perceptron_lab.engine.reviews import least_of
from perceptron_lab.formulas import Array, Namespace, apply
from perceptron_lab.learning import stopping
from perceptron_lab.learning.learner import Learner


def to_units(xp: Namespace, weights: Array, unit: Array) -> Array:
    """Gives weights / unit, and exactly the whole number where there was one, so that ties stay ties."""
    scaled = weights / unit
    whole = xp.round(scaled)
    return xp.where(whole * unit == weights, whole, scaled)


def prepare(
    problem: Problem, learner: Learner, rows: Numbers, start: Array, watched: np.ndarray
) -> tuple[Job, TrainState]:
    """The job and its state. `start` is [row, head, weight]. `watched` says of each row whether its history is kept."""
    preparation = _Preparation(problem, learner, rows)
    weights = preparation.scaled_start(start)
    job = preparation.job(weights, watched)
    state = preparation.state(weights)
    set_least_costs(problem.backend, job, state, weights)
    return job, state


def set_least_costs(backend: Backend, job: Job, state: TrainState, weights: Array) -> None:
    """Make the costs of these scaled weights the least so far, wherever the reviews remember a least cost."""
    algorithm = job.algorithm
    for observation in algorithm.after_epoch.observations:
        if isinstance(observation, SampleMean) and least_of(observation.name) in algorithm.review_state:
            column = algorithm.review_state.index(least_of(observation.name))
            state.review_state[:, column] = _mean_of(observation, backend, job, weights)


def _mean_of(observation: SampleMean, backend: Backend, job: Job, weights: Array) -> Array:
    scoring = job.algorithm.scoring
    samples = getattr(job, observation.samples)
    if observation.term == MISTAKE:  # which every measuring kernel gives, so no other need be compiled
        return backend.measure(scoring, job.models, weights, samples).error
    return backend.measure(replace(scoring, loss=observation.term), job.models, weights, samples).loss


class _Preparation:
    def __init__(self, problem: Problem, learner: Learner, rows: Numbers):
        self.problem = problem
        self.learner = learner
        self.backend = problem.backend
        self.rows = {key: self.backend.asarray(values) for key, values in rows.items()}
        self.shape = (len(self.rows["lr"]), problem.heads)
        self.count = len(self.rows["lr"]) * problem.heads
        self.algorithm: Algorithm = algorithm_for(learner, problem)
        self.scoring = self.algorithm.scoring
        self.models = self._models()

    def scaled_start(self, start: Array) -> Array:
        """[model, weight], from [row, head, weight]."""
        start = self.problem.narrow(start, self.rows["draw"])
        start = self.backend.asarray(start, self.learner.dtype).reshape(self.count, self.scoring.width)
        if not start.any():
            return self._zeros(self.learner.dtype, self.scoring.width)
        return self.backend.asarray(to_units(self.backend.xp, start, self.models.unit[:, None]))

    def job(self, weights: Array, watched: np.ndarray) -> Job:
        problem = self.problem
        learner = self.learner
        tests_the_loss = stopping.asks_for(learner.stop, "loss")
        is_watched = self._by_model(self.backend.asarray(watched)[:, None], "bool")
        return Job(
            algorithm=self.algorithm,
            train=problem.train,
            loss_set=problem.loss_set(learner.loss) if tests_the_loss else problem.train,
            validation=problem.validation if self.algorithm.observes("validation") else problem.train,
            norms=problem.norms if "norm" in self.algorithm.rule.inputs else problem.train.y,
            batch_size=learner.batch_of(problem.samples),
            models=self.models,
            order_key=self._by_model(self._order_keys()[:, None], "int64"),
            limits=limits_of(learner),
            criteria=self._criteria(weights),
            snapshot_row=self.backend.xp.where(is_watched, is_watched.cumsum(0) - 1, NOT_WATCHED),
        )

    def state(self, weights: Array) -> TrainState:
        dtype = self.learner.dtype
        keeper = self.learner.keeper
        kept = self._zeros(dtype, self.scoring.width if keeper.start else 0)
        if keeper.start:
            kept[:] = apply(keeper.start, self.backend.xp, {"weight": weights})
        return TrainState(
            scaled_weights=weights,
            kept=kept,
            optimizer_state=self._zeros(dtype, len(self.scoring.optimizer_state), self.scoring.width),
            review_state=self._zeros("float64", len(self.algorithm.review_state)),
            epochs=self._zeros("int64"),
            steps=self._zeros("int64"),
            total_updates=self._zeros("int64"),
            epoch_updates=self._zeros("int64"),
            status=self._zeros("int64"),
        )

    def _models(self) -> Models:
        dtype = self.learner.dtype
        rate = self._by_model(self.rows["lr"][:, None], dtype)
        options = [self.rows[key][:, None] for key in self.scoring.options]
        return Models(
            unit=rate if self.algorithm.is_plain else self.backend.xp.ones_like(rate),
            rate=rate,
            draw=self._by_model(self.rows["draw"][:, None], "int64"),
            head=self._by_model(self.backend.asarray(np.arange(self.problem.heads)), dtype),
            options=self._table(options, dtype),
        )

    def _order_keys(self) -> Array:
        seeds = self.rows["seed"]
        return seeding.stream_keys(seeds, seeding.Purpose.ORDER) if self.algorithm.order else 0 * seeds

    def _criteria(self, weights: Array) -> Array:
        start_loss = self._zeros("float64")
        if self.learner.loss.can_grow and weights.any():  # the loss of zero weights is known
            start_loss = self.backend.measure(self.scoring, self.models, weights, self.problem.train).loss
        criteria = Criteria(self.problem, self.learner, self.rows, start_loss.reshape(self.shape))
        return self._table([getattr(criteria, name) for name in self.algorithm.criteria], "float64")

    def _table(self, columns: list[Array], dtype: str) -> Array:
        """[model, column], from columns that broadcast to [row, head]."""
        table = self._zeros(dtype, len(columns))
        for place, values in enumerate(columns):
            table[:, place] = self._by_model(values, dtype)
        return table

    def _by_model(self, values: Array, dtype: str) -> Array:
        """[model], from what broadcasts to [row, head]."""
        return self.backend.asarray(self.backend.xp.broadcast_to(values, self.shape), dtype).reshape(self.count)

    def _zeros(self, dtype: str, *shape: int) -> Array:
        """[model, ...], on the device."""
        xp = self.backend.xp
        return xp.zeros((self.count, *shape), dtype=getattr(xp, dtype), device=self.rows["lr"].device)
