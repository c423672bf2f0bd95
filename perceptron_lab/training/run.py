"""One batch's training: leg by leg, so that it can be watched, saved and taken up again."""

import functools
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from perceptron_lab import stopping
from perceptron_lab.backends.contract import Leg, Models, State, Trail
from perceptron_lab.datasets.record import Samples
from perceptron_lab.formulas import Array
from perceptron_lab.training.job import Rows, prepare
from perceptron_lab.training.problem import Problem
from perceptron_lab.training.recipe import Recipe

Columns = dict[str, np.ndarray]

FINGERPRINTED_ROWS = 8
LEG_SECONDS = 0.5  # the first leg is one epoch; later ones are timed to last about this long
LEG_NUMBERS = 2**22  # the most entries in a leg's factors, its trail, or one call's scores
UNTHINNED_EPOCHS = 1000


@functools.lru_cache
def recorded_epochs(max_epochs: int) -> np.ndarray:
    """The epochs in a history, counted from 1: each of the first thousand, then 200 for each factor of ten."""
    thinned = np.round(UNTHINNED_EPOCHS * 10 ** (np.arange(1, 2000) / 200)).astype(np.int64)
    epochs = np.concatenate([np.arange(1, UNTHINNED_EPOCHS + 1), thinned])
    return epochs[epochs <= max_epochs]


class Run:
    def __init__(self, problem: Problem, recipe: Recipe, rows: Rows):
        self.problem, self.recipe, self.backend = problem, recipe, problem.backend
        self.job, self.state = prepare(problem, recipe, rows)
        self.epoch = 0
        self.fingerprint = np.empty(0)  # of the arithmetic: some of the first rows' weights after one epoch
        self._extra_steps: Array = 0  # see `Leg`; for each model, once they differ
        self._watched_rows = np.flatnonzero(rows.watched)
        self._recorded = recorded_epochs(recipe.max_epochs)
        self._history: list[Columns] = []

    def legs(self) -> Iterator[float]:
        """Train to the end. After each leg, yield the share of the models that are done."""
        live, length = self._live(), 1.0
        while len(live):
            began, leg = time.perf_counter(), self._next_leg(live, int(length))
            self.backend.advance(self.job, self.state, leg)
            self._note_history(leg)
            if not leg.first:
                first_rows = self.backend.to_host(self.state.units[: FINGERPRINTED_ROWS * self.problem.heads])
                self.fingerprint = first_rows.reshape(len(first_rows) // self.problem.heads, -1)[:, -64:].copy()
                self.fingerprint[~np.isfinite(self.fingerprint)] = np.nan
            self.epoch, live = leg.last, self._live()
            length = (leg.last - leg.first) * min(32, LEG_SECONDS / (time.perf_counter() - began))
            yield 1 - len(live) / len(self.state.status)

    def finish(self) -> "Run":
        for _ in self.legs():
            pass
        return self

    def progress(self) -> Columns:
        """All that `add_epoch` needs to go on with other data, as [row, head, ...]."""
        state = self.state._asdict() | {"steps": self._steps(self.state.epochs)}
        names = ["steps", "epochs", "updates", "status", *["units", "memory"] * (self.recipe.keep != "last")]
        rows = len(self.state.status) // self.problem.heads, self.problem.heads
        return {name: self.backend.to_host(state[name]).reshape(*rows, *state[name].shape[1:]) for name in names}

    def add_epoch(self, progress: Mapping[str, np.ndarray]) -> "Run":
        """Train each model, unless it diverged, for the epoch after its last. `progress` need not be whole."""
        earlier = {
            name: each.reshape(len(self.state.status), *each.shape[2:]).copy() for name, each in progress.items()
        }
        epochs = earlier["epochs"].copy()
        usual_steps = epochs * self.recipe.steps_per_epoch(self.problem.samples)
        extra_steps, goes_on = earlier.pop("steps", usual_steps) - usual_steps, earlier["status"] != stopping.DIVERGED
        earlier["status"] = np.where(goes_on, stopping.RUNNING, stopping.DIVERGED)
        placed = {name: self.backend.asarray(each) for name, each in earlier.items()}
        self.state, self._extra_steps = self.state._replace(**placed), self.backend.asarray(extra_steps)
        if self.recipe.keep == "pocket":  # its merit was on the earlier data
            pocket = self.backend.measure(self.job.method.scoring, self.job.models, self.state.memory, self.job.train)
            self.state.record[:] = getattr(pocket, self.job.method.pocket_by)
        for self.epoch, extra in np.unique(np.column_stack([epochs, extra_steps])[goes_on], axis=0).tolist():
            live = np.flatnonzero(goes_on & (epochs == self.epoch) & (extra_steps == extra))
            self.job = replace(self.job, max_epochs=self.epoch + 1)
            self.backend.advance(self.job, self.state, self._next_leg(live, 1, extra))
        return self

    def snapshot(self) -> Columns:
        """All that `restore` needs to go on from the end of the last leg."""
        state = {name: self.backend.to_host(values) for name, values in self.state._asdict().items()}
        history = {f"history.{name}": values for name, values in joined(self._history).items()}
        return {"epoch": np.array(self.epoch), "fingerprint": self.fingerprint, **state, **history}

    def restore(self, saved: Mapping[str, np.ndarray]) -> None:
        self.epoch, self.fingerprint = int(saved["epoch"]), saved.get("fingerprint", self.fingerprint)
        saved = {"failed_at": np.zeros_like(saved["status"]), **saved}  # format version 1 kept none, and needs none
        self.state = State(*(self.backend.asarray(saved[name]) for name in State._fields))
        history = {name.removeprefix("history."): saved[name] for name in saved if name.startswith("history.")}
        self._history = [history] if history else []

    def results(self, measured: bool = True) -> Columns:
        """A value for each row. `weights` is [row, head, weight], with the bias last."""
        state, heads = self.state, self.problem.heads
        units = self._kept(state.units, state.memory, state.epochs)
        with np.errstate(all="ignore"):
            # Adding 0 and replacing infinities removes the only traces of which kernel ran.
            weights = self.backend.to_host(units * self.job.models.rate[:, None] + 0.0)
        weights[np.isinf(weights)] = np.nan
        status = self._by_row(state.status)
        return {
            "status": np.where((status == stopping.DIVERGED).any(1), stopping.DIVERGED, status.max(1)),
            "epochs": self._by_row(state.epochs).max(1),
            "updates": self._by_row(state.updates).sum(1),
            **(self._judge(self.job.models, units) if measured else {}),
            "weights": weights.reshape(len(status), heads, -1),
        }

    def history(self) -> Columns:
        """The watched rows' recorded epochs and last epochs, sorted by `row` and `epoch`; empty if none."""
        last_epochs = self._by_row(self.state.epochs)[self._watched_rows].max(1)
        rows = self._watched_rows[~np.isin(last_epochs, self._recorded)]
        endings = []
        if len(rows):
            models = self._models_of(rows)
            ends = (values[models] for values in (self.state.units, self.state.memory, self.state.recent))
            endings = [self._entries(rows, self._by_row(self.state.epochs)[rows].max(1), *ends)]
        history = joined(self._history + endings)
        order = np.lexsort((history["epoch"], history["row"])) if history else None
        return {name: values[order] for name, values in history.items()}

    def _live(self) -> np.ndarray:
        return np.flatnonzero(self.backend.to_host(self.state.status) == stopping.RUNNING)

    def _by_row(self, values: Array) -> np.ndarray:
        return self.backend.to_host(values).reshape(-1, self.problem.heads)

    def _models_of(self, rows: np.ndarray) -> Array:
        heads = self.problem.heads
        return self.backend.asarray((rows[:, None] * heads + np.arange(heads)).ravel())

    def _next_leg(self, live: np.ndarray, length: int, extra_steps: int = 0) -> Leg:
        recipe, first, xp = self.recipe, self.epoch, self.backend.xp
        factors_per_epoch = recipe.factors(0, 1, self.problem.samples).size
        last = min(self.job.max_epochs, first + max(1, min(length, LEG_NUMBERS // 8 // factors_per_epoch)))

        watched = len(self._watched_rows) * self.problem.heads
        recorded = self._recorded[(self._recorded > first) & (self._recorded <= last) & (watched > 0)]
        room = max(1, LEG_NUMBERS // max(1, watched * self.job.method.scoring.width))
        if len(recorded) > room:
            recorded, last = recorded[:room], int(recorded[room - 1])
        slots = np.full(last - first, -1)
        slots[recorded - 1 - first] = np.arange(len(recorded))
        trail = Trail(
            *(
                xp.empty((watched, len(recorded), *like.shape[1:]), dtype=like.dtype, device=like.device)
                for like in (self.state.units, self.state.memory, self.state.recent)
            )
        )
        factors = self.backend.asarray(recipe.factors(first, last, self.problem.samples, extra_steps), recipe.dtype)
        return Leg(live, first, last, factors, slots, trail, extra_steps)

    def _note_history(self, leg: Leg) -> None:
        epochs = leg.first + 1 + np.flatnonzero(leg.slots >= 0)
        if not len(epochs):
            return
        last_epochs = self._by_row(self.state.epochs)[self._watched_rows].max(1)
        places, slots = np.nonzero(epochs <= last_epochs[:, None])
        if len(places):
            where = self._models_of(places), self.backend.asarray(np.repeat(slots, self.problem.heads))
            states = (values[where] for values in leg.trail)
            self._history.append(self._entries(self._watched_rows[places], epochs[slots], *states))

    def _entries(self, rows: np.ndarray, epochs: np.ndarray, units: Array, memory: Array, recent: Array) -> Columns:
        """History entries from the models' state at those epochs."""
        models, state, xp = self._models_of(rows), self.state, self.backend.xp
        at = self.backend.asarray(np.repeat(epochs, self.problem.heads))
        if self.problem.heads > 1:  # a head that stopped before the others stands as it ended
            stopped = state.epochs[models] < at
            units = xp.where(stopped[:, None], state.units[models], units)
            memory = xp.where(stopped[:, None], state.memory[models], memory)
            recent, at = xp.where(stopped, 0, recent), xp.minimum(at, state.epochs[models])
        judged = self._judge(Models(*(each[models] for each in self.job.models)), self._kept(units, memory, at))
        return {"row": rows, "epoch": epochs, "updates": self._by_row(recent).sum(1), **judged}

    def _kept(self, units: Array, memory: Array, epochs: Array) -> Array:
        if self.recipe.keep != "average":
            return memory if self.recipe.keep == "pocket" else units
        with np.errstate(all="ignore"):
            return units - memory / self.backend.asarray(self._steps(epochs), self.recipe.dtype)[:, None]

    def _steps(self, epochs: Array) -> Array:
        return epochs * self.recipe.steps_per_epoch(self.problem.samples) + self._extra_steps

    def _judge(self, models: Models, units: Array) -> Columns:
        """Each row's losses and errors, as far as they apply."""
        columns = {}
        for name, samples in (("train", self.problem.train), ("test", self.problem.test)):
            if samples:
                loss, error = self._measure(models, units, samples)
                columns[f"{name}_loss"] = np.where(np.isfinite(loss), loss, np.inf)
                if self.problem.classes:
                    columns[f"{name}_error"] = error
        return columns

    def _measure(self, models: Models, units: Array, samples: Samples) -> tuple[np.ndarray, np.ndarray]:
        scoring, heads, backend = self.job.method.scoring, self.problem.heads, self.backend
        if heads == 1:
            measures = backend.measure(scoring, models, units, samples)
            return backend.to_host(measures.loss), backend.to_host(measures.error)
        losses, errors, size = [], [], samples.y.shape[1]
        step = heads * max(1, LEG_NUMBERS // (heads * size))
        for begin in range(0, len(units), step):
            part = Models(*(each[begin : begin + step] for each in models))
            measures = backend.measure(scoring, part, units[begin : begin + step], samples)
            winners = measures.scores.reshape(-1, heads, size).argmax(1)
            errors.append(backend.to_host((winners != samples.y[part.draw[::heads]]).sum(1)) / size)
            losses.append(self._by_row(measures.loss).mean(1))
        return np.concatenate(losses), np.concatenate(errors)


def joined(parts: list[Columns]) -> Columns:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]} if parts else {}
