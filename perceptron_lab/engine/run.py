"""One batch's training: chunk by chunk, so that it can be watched, saved and taken up again.

There is one way to carry on. `take_up` puts a stored state in place, whether it comes from a checkpoint or from a
module, and `advance` trains some models from wherever their state stands.
"""

import time
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from perceptron_lab.backends.contract import Chunk, Job, Snapshots
from perceptron_lab.datasets.record import Samples
from perceptron_lab.engine.criteria import Numbers
from perceptron_lab.engine.curves import Curves, joined, reported_weights
from perceptron_lab.engine.history import recorded_steps
from perceptron_lab.engine.job import prepare, set_least_costs, to_units
from perceptron_lab.engine.measures import Columns, measure_rows
from perceptron_lab.engine.problem import Problem
from perceptron_lab.formulas import Array, apply
from perceptron_lab.learning import stopping
from perceptron_lab.learning.learner import Learner

FINGERPRINTED_ROWS = 8
FINGERPRINTED_WEIGHTS = 64
CHUNK_SECONDS = 0.5  # the first chunk is one epoch; later ones are timed to last about this long
CHUNK_GROWTH = 32  # the most by which a chunk is longer than the last
CHUNK_NUMBERS = 2**22  # the most entries in a chunk's factors, its snapshots, or its fresh samples
NUMBERS_PER_FACTOR = 8  # that working one out may take
HISTORY = "history."  # begins the names of the learning curves' columns in a checkpoint


class Run:
    """Some rows of one learner on one problem, from their start to their end."""

    def __init__(self, problem: Problem, learner: Learner, rows: Numbers, start: Array, watched: np.ndarray):
        """See `prepare`. Training is fastest when the rows of one seed are together."""
        self.problem = problem
        self.learner = learner
        self.backend = problem.backend
        self.keeper = learner.keeper
        self.job, self.state = prepare(problem, learner, rows, start, watched)
        self.fingerprint = np.empty(0)  # of the arithmetic: some of the first rows' weights after one epoch
        steps_per_epoch = self.job.steps_per_epoch
        due_steps = recorded_steps(learner.history_every, steps_per_epoch, learner.max_epochs, learner.max_steps)
        self._curves = Curves(problem, self.job, self.keeper, np.flatnonzero(watched), due_steps)

    # Training

    def chunks(self) -> Iterator[float]:
        """Train to the end. After each chunk, yield the share of the models that are done."""
        live = self._live()
        epochs = 1
        while len(live):
            began = time.perf_counter()
            chunk = self.advance(live, epochs)
            if chunk.first == 0:
                self.fingerprint = self._fingerprint()
            live = self._live()
            growth = min(CHUNK_GROWTH, CHUNK_SECONDS / (time.perf_counter() - began))
            epochs = int(chunk.epochs * growth)
            yield 1 - len(live) / len(self.state.status)

    def finish(self) -> "Run":
        for _ in self.chunks():
            pass
        return self

    def advance(self, live: Array, epochs: int) -> Chunk:
        """Train these models, which have all come equally far, for at least one epoch and at most so many."""
        chunk = self._next_chunk(live, epochs)
        self.backend.advance(self.job_for(chunk.first, chunk.last), self.state, chunk)
        self._curves.note(chunk, self.state)
        return chunk

    def add_epoch(self, progress: Mapping[str, Array]) -> "Run":
        """Train each model, unless it diverged, for the epoch after its last. `progress` need not be whole."""
        self.take_up(self._state_from(progress))
        state = self.state
        state.status[state.status != stopping.DIVERGED] = stopping.RUNNING
        if self.keeper.stores:  # its least cost was on the earlier data
            set_least_costs(self.backend, self.job, state, state.kept)
        live = self._live()
        while len(live):
            epochs = state.epochs[live]
            steps = state.steps[live]
            self.job = replace(self.job, limits={**self.job.limits, "max_epochs": int(epochs[0]) + 1})
            self.advance(live[(epochs == epochs[0]) & (steps == steps[0])], 1)
            live = self._live()
        return self

    def job_for(self, first: int, last: int) -> Job:
        """The job, with the samples of those epochs if they are fresh."""
        problem = self.problem
        if not problem.later_epochs or last == 1:
            return self.job
        drawn = problem.on_device(problem.later_epochs(first, last))
        train = Samples(drawn.x.reshape(-1, problem.samples, problem.features), drawn.y.reshape(-1, problem.samples))
        norms = problem.norms_of(train) if "norm" in self.job.algorithm.rule.inputs else train.y
        return replace(self.job, train=train, loss_set=train, norms=norms)

    def _live(self) -> Array:
        return self.backend.xp.where(self.state.status == stopping.RUNNING)[0]

    def _next_chunk(self, live: Array, wanted_epochs: int) -> Chunk:
        first = int(self.state.epochs[live[0]])
        steps_before = int(self.state.steps[live[0]])
        epochs = max(1, min(wanted_epochs, self._most_epochs(first, steps_before)))
        extra_steps = steps_before - first * self.job.steps_per_epoch  # as earlier epochs may have had other data
        factors = self.learner.factors(first, first + epochs, self.problem.samples, extra_steps)
        snapshot_steps, snapshot_slots = self._curves.schedule(steps_before, epochs)
        return Chunk(
            live=live,
            first=first,
            last=first + epochs,
            steps_before=steps_before,
            factors=self.backend.asarray(factors, self.learner.dtype),
            snapshots=Snapshots.like(self.state, self.backend.xp, self._curves.watched_models, len(snapshot_steps) - 1),
            snapshot_steps=snapshot_steps,
            snapshot_slots=snapshot_slots,
        )

    def _most_epochs(self, first: int, steps_before: int) -> int:
        """The epochs from here that the budgets allow, and that one chunk has room for."""
        problem = self.problem
        limits = self.job.limits
        numbers_per_epoch = NUMBERS_PER_FACTOR * self.learner.factors(0, 1, problem.samples).size
        if problem.later_epochs:
            numbers_per_epoch += problem.draws * problem.samples * problem.features
        bounds = [
            limits["max_epochs"] - first,
            -(-(limits["max_steps"] - steps_before) // self.job.steps_per_epoch),
            CHUNK_NUMBERS // numbers_per_epoch,
            self._curves.epochs_that_fit(steps_before, CHUNK_NUMBERS),
        ]
        return min(bound for bound in bounds if bound is not None)

    def _fingerprint(self) -> np.ndarray:
        heads = self.problem.heads
        by_model = self.backend.to_host(self.state.scaled_weights[: FINGERPRINTED_ROWS * heads])
        weights = by_model.reshape(len(by_model) // heads, -1)[:, -FINGERPRINTED_WEIGHTS:]
        return np.where(np.isfinite(weights), weights, np.nan)

    # Storing a state, and taking one up

    def take_up(self, stored: Mapping[str, Array]) -> None:
        """Put a stored state in place. What it lacks stays as it is, and so is usually as at the start."""
        for name, values in self._named_state().items():
            if name in stored:
                values[:] = self.backend.asarray(stored[name])
        if "steps" not in stored:  # then its epochs were of this data, and whole but for any `skipped_steps`
            skipped_steps = self.backend.asarray(stored.get("skipped_steps", 0))
            self.state.steps[:] = self.state.epochs * self.job.steps_per_epoch - skipped_steps

    def snapshot(self) -> Columns:
        """A checkpoint: all that `restore` needs to go on from the end of the last chunk."""
        state = {name: self.backend.to_host(values) for name, values in self._named_state().items()}
        history = {HISTORY + name: values for name, values in joined(self._curves.parts).items()}
        return {"fingerprint": self.fingerprint, **state, **history}

    def restore(self, checkpoint: Mapping[str, np.ndarray]) -> None:
        self.take_up(checkpoint)
        self.fingerprint = checkpoint["fingerprint"]
        history = {name.removeprefix(HISTORY): checkpoint[name] for name in checkpoint if name.startswith(HISTORY)}
        self._curves.parts = [history] if history else []

    def progress(self) -> dict[str, Array]:
        """All that `add_epoch` needs, beside the reported weights, to go on with other data; as [row, head, ...]."""
        state = self.state
        progress = {name: getattr(state, name) for name in ("steps", "epochs", "total_updates", "status")}
        progress["optimizer_state"] = self.widen(state.optimizer_state)
        if self.keeper.start:  # the reported weights are then not those that train on
            progress["unit"] = self.job.models.unit * 1  # a copy, since the module's rates may be edited
            progress["scaled_weights"] = self.widen(state.scaled_weights)
            progress["kept"] = self.widen(state.kept)
        return {name: self._by_row(values) for name, values in progress.items()}

    def _named_state(self) -> dict[str, Array]:
        """The state's own arrays, with each piece of the reviews' state under its name."""
        arrays = self.state._asdict()
        review_state = arrays.pop("review_state")
        for column, name in enumerate(self.job.algorithm.review_state):
            arrays[name] = review_state[:, column]
        return arrays

    def _state_from(self, progress: Mapping[str, Array]) -> dict[str, Array]:
        """A module's progress, by model and in this run's units."""
        count = len(self.state.status)
        stored = {}
        for name, values in progress.items():
            stored[name] = self.backend.asarray(values).reshape(count, *values.shape[2:])
        if "kept" in stored:
            stored |= self._as_edited(stored)
        return stored

    def _as_edited(self, stored: Mapping[str, Array]) -> dict[str, Array]:
        """The stored vectors, changed as the module's rates and weights have been since. Usually not at all."""
        xp = self.backend.xp
        unit = self.job.models.unit[:, None]
        rescaling = stored["unit"][:, None] / unit
        weights = stored["scaled_weights"] * rescaling
        kept = stored["kept"] * rescaling
        reported = reported_weights(self.problem, self.keeper, weights, kept, stored["steps"])
        with np.errstate(all="ignore"):
            unedited = to_units(xp, reported * unit, unit)  # rounded as the module's weights were
            edit = self.state.scaled_weights - unedited
        assert self.keeper.start
        return {"scaled_weights": weights + edit, "kept": kept + apply(self.keeper.start, xp, {"weight": edit})}

    # What came of it

    def outcome(self) -> dict[str, Array]:
        """A value for each row, on the device. `weights` is [row, head, weight], with the bias last."""
        xp = self.backend.xp
        with np.errstate(all="ignore"):
            weights = self._reported_now() * self.job.models.unit[:, None]
        weights += 0.0  # this and replacing infinities remove the only traces of which kernel ran
        weights[xp.isinf(weights)] = np.nan
        status = self._by_row(self.state.status)
        has_diverged = (status == stopping.DIVERGED).any(1)
        return {
            "status": xp.where(has_diverged, stopping.DIVERGED, xp.amax(status, 1)),
            "epochs": xp.amax(self._by_row(self.state.epochs), 1),
            "updates": self._by_row(self.state.total_updates).sum(1),
            "weights": self._by_row(self.widen(weights)),
        }

    def results(self) -> Columns:
        """The `outcome` and its measures, on the host."""
        measures = measure_rows(self.problem, self.job.algorithm.scoring, self.job.models, self._reported_now())
        return {name: self.backend.to_host(values) for name, values in self.outcome().items()} | measures

    def history(self) -> Columns:
        """The watched rows' learning curves, sorted by `row` and step. It is empty if there are none."""
        return self._curves.finished(self.state)

    @property
    def batch_size(self) -> int:
        return self.job.batch_size

    def current_weights(self) -> np.ndarray:
        """[model, weight] on the host, whatever `keep` says. Before any training, they are the start."""
        weights = self.state.scaled_weights * self.job.models.unit[:, None]
        return self.backend.to_host(self.widen(weights))

    def epochs_by_model(self) -> np.ndarray:
        """The epochs that each model has run. A row's heads are models of their own."""
        return self.backend.to_host(self.state.epochs)

    def last_failed_epoch(self) -> int:
        """The last epoch, counted from 1, at whose end any model failed its stop test; or 0."""
        return int(self._named_state()["failed_at"].max())

    def samples_seen(self) -> int:
        """The samples that all the models have trained on. A budget may have cut their last epochs short."""
        whole_epochs, further_steps = np.divmod(self.backend.to_host(self.state.steps), self.job.steps_per_epoch)
        return int((whole_epochs * self.problem.samples + further_steps * self.batch_size).sum())

    def widen(self, weights: Array) -> Array:
        """From [model, ..., weight], the same with a weight for each of the dataset's features."""
        return self.problem.widen(weights, self.job.models.draw)

    def _by_row(self, values: Array) -> Array:
        """[row, head, ...], from [model, ...]."""
        heads = self.problem.heads
        return values.reshape(len(values) // heads, heads, *values.shape[1:])

    def _reported_now(self) -> Array:
        return reported_weights(self.problem, self.keeper, self.state.scaled_weights, self.state.kept, self.state.steps)
