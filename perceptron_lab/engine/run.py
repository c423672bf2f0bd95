"""One batch's training: chunk by chunk, so that it can be watched, saved and taken up again."""

import time
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from perceptron_lab.backends.contract import Chunk, Job, Models, State, Trail
from perceptron_lab.datasets.record import Samples
from perceptron_lab.engine.history import recorded_steps
from perceptron_lab.engine.job import Numbers, merit_of, prepare, to_units
from perceptron_lab.engine.measures import Columns, measure_rows
from perceptron_lab.engine.problem import Problem
from perceptron_lab.formulas import Array
from perceptron_lab.learning import stopping
from perceptron_lab.learning.keeping import KEEPERS, Keeper
from perceptron_lab.learning.learner import Learner

FINGERPRINTED_ROWS = 8
CHUNK_SECONDS = 0.5  # the first chunk is one epoch; later ones are timed to last about this long
CHUNK_NUMBERS = 2**22  # the most entries in a chunk's factors, its trail, or its fresh samples


class Run:
    def __init__(self, problem: Problem, learner: Learner, rows: Numbers, start: Array, watched: np.ndarray):
        """See `prepare`. Training is fastest when the rows of one seed are together."""
        self.problem, self.learner, self.backend = problem, learner, problem.backend
        self.job, self.state = prepare(problem, learner, rows, start, watched)
        self.epoch = 0
        self.fingerprint = np.empty(0)  # of the arithmetic: some of the first rows' weights after one epoch
        self._extra_steps: Array = 0  # see `Chunk`; for each model, once they differ
        self._watched_rows, self._epoch_steps = np.flatnonzero(watched), learner.steps_per_epoch(problem.samples)
        self._marks = recorded_steps(learner.history_every, self._epoch_steps, learner.max_epochs, learner.max_steps)
        self._history: list[Columns] = []

    def chunks(self) -> Iterator[float]:
        """Train to the end. After each chunk, yield the share of the models that are done."""
        live, length = self._live(), 1.0
        while len(live):
            began, chunk = time.perf_counter(), self._next_chunk(live, int(length))
            self.backend.advance(self.job_for(chunk.first, chunk.last), self.state, chunk)
            self._note_history(chunk)
            if not chunk.first:
                first_rows = self.backend.to_host(self.state.units[: FINGERPRINTED_ROWS * self.problem.heads])
                self.fingerprint = first_rows.reshape(len(first_rows) // self.problem.heads, -1)[:, -64:].copy()
                self.fingerprint[~np.isfinite(self.fingerprint)] = np.nan
            self.epoch, live = chunk.last, self._live()
            length = chunk.epochs * min(32, CHUNK_SECONDS / (time.perf_counter() - began))
            yield 1 - len(live) / len(self.state.status)

    def job_for(self, first: int, last: int) -> Job:
        """With the samples of those epochs, if they are fresh."""
        job, problem = self.job, self.problem
        if not problem.later_epochs or last == 1:
            return job
        drawn = problem.on_device(problem.later_epochs(first, last))
        train = Samples(drawn.x.reshape(-1, *problem.train.x.shape[1:]), drawn.y.reshape(-1, problem.samples))
        norms = problem.norms_of(train) if "norm" in job.method.rule.inputs else train.y
        return replace(job, train=train, loss_set=train, norms=norms)

    def finish(self) -> "Run":
        for _ in self.chunks():
            pass
        return self

    @property
    def batch_size(self) -> int:
        return self.job.batch_size

    @property
    def keeper(self) -> Keeper:
        return KEEPERS[self.learner.keep]

    def current_weights(self) -> np.ndarray:
        """[model, weight] on the host, whatever `keep` says. Before any training, they are the start."""
        weights = self.state.units * self.job.models.unit[:, None]
        return self.backend.to_host(self.widen(weights))

    def epochs_by_model(self) -> np.ndarray:
        """The epochs that each model has run. A row's heads are models of their own."""
        return self.backend.to_host(self.state.epochs)

    def last_failed_epoch(self) -> int:
        """The last epoch, counted from 1, at whose end any model failed its stop test; or 0."""
        return int(self.state.failed_at.max())

    def samples_seen(self) -> int:
        """The samples that all the models have trained on. A budget may have cut their last epochs short."""
        whole_epochs, further_steps = np.divmod(self.backend.to_host(self._steps()), self._epoch_steps)
        return int((whole_epochs * self.problem.samples + further_steps * self.batch_size).sum())

    def progress(self) -> dict[str, Array]:
        """All that `add_epoch` needs to go on with other data, as [row, head, ...] on the device."""
        state = self.state._asdict() | {"steps": self._steps(), "unit": self.job.models.unit * 1}
        names = ["steps", "epochs", "updates", "status", "moments"]
        names += ["unit", "units", "memory"] * (self.learner.keep != "last")
        rows = len(self.state.status) // self.problem.heads, self.problem.heads
        for name in {"units", "memory", "moments"} & {*names}:
            state[name] = self.widen(state[name])
        return {name: state[name].reshape(*rows, *state[name].shape[1:]) for name in names}

    def widen(self, weights: Array) -> Array:
        """From [model, ..., weight], the same with a weight for each of the dataset's features."""
        return self.problem.widen(weights, self.job.models.draw)

    def add_epoch(self, progress: Mapping[str, Array]) -> "Run":
        """Train each model, unless it diverged, for the epoch after its last. `progress` need not be whole."""
        backend, method, xp, count = self.backend, self.job.method, self.backend.xp, len(self.state.status)
        earlier = {name: backend.asarray(each).reshape(count, *each.shape[2:]) for name, each in progress.items()}
        epochs, waiting = earlier["epochs"], earlier["status"] != stopping.DIVERGED
        usual_steps = epochs * self._epoch_steps
        self._extra_steps = earlier.pop("steps", usual_steps) - usual_steps
        if "units" in earlier:
            steps, unit = usual_steps + self._extra_steps, earlier.pop("unit", self.job.models.unit)
            earlier["units"], earlier["memory"] = self._as_edited(earlier["units"], earlier["memory"], unit, steps)
        for name, values in earlier.items():
            getattr(self.state, name)[:] = values
        self.state.status[waiting] = stopping.RUNNING
        if method.keep == "pocket":  # its merit was on the earlier data
            self.state.record[:] = merit_of(backend, method, self.job.models, self.state.memory, self.job.judged)
        while len(places := xp.where(waiting)[0]):
            self.epoch, extra = int(epochs[places[0]]), int(self._extra_steps[places[0]])
            live = places[(epochs[places] == self.epoch) & (self._extra_steps[places] == extra)]
            self.job, waiting[live] = replace(self.job, max_epochs=self.epoch + 1), False
            backend.advance(self.job, self.state, self._next_chunk(live, 1, extra))
        return self

    def _as_edited(self, units: Array, memory: Array, earlier_unit: Array, steps: Array) -> tuple[Array, Array]:
        """Earlier units and memory, changed as the rate and the kept weights have been since. Usually not at all."""
        unit = self.job.models.unit[:, None]
        units, memory = (each * (earlier_unit[:, None] / unit) for each in (units, memory))
        with np.errstate(all="ignore"):
            edit = self.state.units - to_units(self.backend.xp, self._kept(units, memory, steps) * unit, unit)
        return units + edit, memory + edit * (self.job.method.keep == "pocket")

    def snapshot(self) -> Columns:
        """All that `restore` needs to go on from the end of the last chunk."""
        state = {name: self.backend.to_host(values) for name, values in self.state._asdict().items()}
        history = {f"history.{name}": values for name, values in joined(self._history).items()}
        return {"epoch": np.array(self.epoch), "fingerprint": self.fingerprint, **state, **history}

    def restore(self, saved: Mapping[str, np.ndarray]) -> None:
        """What format version 1 did not keep is as at the start."""
        self.epoch, self.fingerprint = int(saved["epoch"]), saved.get("fingerprint", self.fingerprint)
        self.state = self.state._replace(
            **{name: self.backend.asarray(saved[name]) for name in State._fields if name in saved}
        )
        history = {name.removeprefix("history."): saved[name] for name in saved if name.startswith("history.")}
        self._history = [history] if history else []

    def outcome(self) -> dict[str, Array]:
        """A value for each row, on the device. `weights` is [row, head, weight], with the bias last."""
        state, xp = self.state, self.backend.xp
        with np.errstate(all="ignore"):
            weights = self._final_units() * self.job.models.unit[:, None]
        weights += 0.0  # this and replacing infinities remove the only traces of which kernel ran
        weights[xp.isinf(weights)] = np.nan
        status = self._by_row(state.status)
        return {
            "status": xp.where((status == stopping.DIVERGED).any(1), stopping.DIVERGED, xp.amax(status, 1)),
            "epochs": xp.amax(self._by_row(state.epochs), 1),
            "updates": self._by_row(state.updates).sum(1),
            "weights": self.widen(weights).reshape(len(status), self.problem.heads, -1),
        }

    def results(self) -> Columns:
        """The `outcome` and its measures, on the host."""
        measures = measure_rows(self.problem, self.job.method.scoring, self.job.models, self._final_units())
        return {name: self.backend.to_host(values) for name, values in self.outcome().items()} | measures

    def history(self) -> Columns:
        """The watched rows' recorded moments and their ends, sorted by `row` and step; empty if none."""
        last_steps = self._watched_steps()
        recorded = self._history
        lacks_its_end = ~np.isin(last_steps, self._marks)
        if self.job.method.records_steps and self.job.method.keep == "pocket":
            # A step's point is taken before the epoch's end, at which the pocket may still change.
            recorded = [self._before_the_end(part, last_steps) for part in recorded]
            lacks_its_end[:] = True
        endings = []
        if len(rows := self._watched_rows[lacks_its_end]):
            models = self._models_of(rows)
            at_the_end = Trail(*(getattr(self.state, name)[models] for name in Trail._fields))
            endings.append(self._entries(rows, last_steps[lacks_its_end], at_the_end))
        history = joined(recorded + endings)
        if not history:
            return {}
        order = np.lexsort((history.get("step", history["epoch"]), history["epoch"], history["row"]))
        return {name: values[order] for name, values in history.items()}

    def _before_the_end(self, entries: Columns, last_steps: np.ndarray) -> Columns:
        is_earlier = entries["step"] < last_steps[self._watched_rows.searchsorted(entries["row"])]
        return {name: values[is_earlier] for name, values in entries.items()}

    def _live(self) -> Array:
        return self.backend.xp.where(self.state.status == stopping.RUNNING)[0]

    def _by_row(self, values: Array) -> Array:
        return values.reshape(-1, self.problem.heads)

    def _watched_steps(self) -> np.ndarray:
        return self._by_row(self.backend.to_host(self._steps()[self._models_of(self._watched_rows)])).max(1)

    def _models_of(self, rows: np.ndarray) -> Array:
        heads = self.problem.heads
        return self.backend.asarray((rows[:, None] * heads + np.arange(heads)).ravel())

    def _steps(self) -> Array:
        return self.state.epochs * self._epoch_steps + self._extra_steps - self.state.idle

    def _next_chunk(self, live: Array, length: int, extra_steps: int = 0) -> Chunk:
        learner, problem, first, each = self.learner, self.problem, self.epoch, self._epoch_steps
        numbers_an_epoch = 8 * learner.factors(0, 1, problem.samples).size
        numbers_an_epoch += problem.draws * problem.samples * problem.features * bool(problem.later_epochs)
        last = min(
            self.job.max_epochs, -(-self.job.max_steps // each), first + min(length, CHUNK_NUMBERS // numbers_an_epoch)
        )

        watched = len(self._watched_rows) * problem.heads
        marks = self._marks[self._marks > first * each] if watched else self._marks[:0]
        room = max(1, CHUNK_NUMBERS // max(1, watched * self.job.method.scoring.width))
        last = max(first + 1, min(last, int(marks[room] - 1) // each) if len(marks) > room else last)
        marks, starts = np.append(marks[marks <= last * each], -1), np.arange(first, last) * each
        slots = np.searchsorted(marks[:-1], starts, side="right")
        if not self.job.method.records_steps:
            slots = np.where(marks[slots] == starts + each, slots, -1)
        factors = self.backend.asarray(learner.factors(first, last, problem.samples, extra_steps), learner.dtype)
        return Chunk(
            live,
            first,
            last,
            factors,
            slots,
            marks,
            Trail.like(self.state, self.backend.xp, watched, len(marks) - 1),
            extra_steps,
        )

    def _note_history(self, chunk: Chunk) -> None:
        if len(marks := chunk.marks[:-1]):
            places, slots = np.nonzero(marks <= self._watched_steps()[:, None])
            if len(places):
                where = self._models_of(places), self.backend.asarray(np.repeat(slots, self.problem.heads))
                trail = Trail(*(values[where] for values in chunk.trail))
                self._history.append(self._entries(self._watched_rows[places], marks[slots], trail))

    def _entries(self, rows: np.ndarray, steps: np.ndarray, then: Trail) -> Columns:
        """History entries, from the models' state after those steps."""
        models, xp, at = (
            self._models_of(rows),
            self.backend.xp,
            self.backend.asarray(np.repeat(steps, self.problem.heads)),
        )
        if self.problem.heads > 1:  # a head that stopped before the others stands as it ended
            ends = self._steps()[models]
            stopped, at = ends < at, xp.minimum(at, ends)
            units, memory = (
                xp.where(stopped[:, None], getattr(self.state, name)[models], getattr(then, name))
                for name in ("units", "memory")
            )
            then = Trail(
                units,
                memory,
                xp.where(stopped, 0, then.recent),
                xp.where(stopped, self.state.updates[models], then.updates),
            )
        own = Models(*(each[models] for each in self.job.models))
        counts = {"row": rows, "epoch": -(-steps // self._epoch_steps), "step": steps}
        for name, values in (("updates", then.recent), ("total_updates", then.updates)):
            counts[name] = self.backend.to_host(self._by_row(values).sum(1))
        return counts | measure_rows(
            self.problem, self.job.method.scoring, own, self._kept(then.units, then.memory, at)
        )

    def _final_units(self) -> Array:
        return self._kept(self.state.units, self.state.memory, self._steps())

    def _kept(self, units: Array, memory: Array, steps: Array) -> Array:
        if self.job.method.keep != "average":
            return memory if self.job.method.keep == "pocket" else units
        with np.errstate(all="ignore"):
            return units - memory / self.backend.asarray(steps, self.learner.dtype)[:, None]


def joined(parts: list[Columns]) -> Columns:
    """In the columns that all have."""
    names = [name for name in parts[0] if all(name in part for part in parts)] if parts else []
    return {name: np.concatenate([part[name] for part in parts]) for name in names}
