"""The learning curves of a run's watched rows, measured from the snapshots that a back end takes."""

import numpy as np

from perceptron_lab.backends.contract import NO_SLOT, NO_STEP, Chunk, Job, Snapshots, TrainState
from perceptron_lab.engine.measures import Columns, measure_rows
from perceptron_lab.engine.problem import Problem
from perceptron_lab.formulas import Array, apply
from perceptron_lab.learning.keeping import Keeper


def reported_weights(problem: Problem, keeper: Keeper, weights: Array, kept: Array, steps: Array) -> Array:
    """The scaled weights that the keeper reports for models in this state."""
    backend = problem.backend
    known = {"weight": weights, "kept": kept, "steps": backend.asarray(steps, problem.dtype)[:, None]}
    with np.errstate(all="ignore"):
        return apply(keeper.reported, backend.xp, known)


def joined(parts: list[Columns]) -> Columns:
    """The parts end to end, in the columns that all of them have."""
    if not parts:
        return {}
    names = [name for name in parts[0] if all(name in part for part in parts)]
    return {name: np.concatenate([part[name] for part in parts]) for name in names}


class Curves:
    """The points so far, and where the next ones are due."""

    def __init__(self, problem: Problem, job: Job, keeper: Keeper, rows: np.ndarray, due_steps: np.ndarray):
        """`rows` are the watched ones, in ascending order."""
        self.problem = problem
        self.backend = problem.backend
        self.job = job
        self.keeper = keeper
        self.rows = rows
        self.due_steps = due_steps if len(rows) else due_steps[:0]
        self.parts: list[Columns] = []

    @property
    def watched_models(self) -> int:
        return len(self.rows) * self.problem.heads

    def epochs_that_fit(self, steps_before: int, numbers: int) -> int | None:
        """The epochs from here whose snapshots hold no more than so many weights; or None if all that remain do."""
        room = max(1, numbers // max(1, self.watched_models * self.job.algorithm.scoring.width))
        ahead = self.due_steps[self.due_steps > steps_before]
        if len(ahead) <= room:
            return None
        return (int(ahead[room]) - 1 - steps_before) // self.job.steps_per_epoch

    def schedule(self, steps_before: int, epochs: int) -> tuple[np.ndarray, np.ndarray]:
        """A chunk's `snapshot_steps` and `snapshot_slots`."""
        epoch_starts = steps_before + np.arange(epochs) * self.job.steps_per_epoch
        epoch_ends = epoch_starts + self.job.steps_per_epoch
        steps = self.due_steps[(self.due_steps > steps_before) & (self.due_steps <= epoch_ends[-1])]
        slots = np.searchsorted(steps, epoch_starts, side="right")
        steps = np.append(steps, NO_STEP)  # so that a search past the end finds no step
        if not self.job.algorithm.snapshots_by_step:
            slots = np.where(steps[slots] == epoch_ends, slots, NO_SLOT)
        return steps, slots

    def note(self, chunk: Chunk, state: TrainState) -> None:
        """Add the points that the watched rows reached in this chunk."""
        steps = chunk.snapshot_steps[:-1]
        if not len(steps):
            return
        places, slots = np.nonzero(steps <= self._last_steps(state)[:, None])
        if not len(places):
            return
        cells = (self._models_of(places), self._for_each_head(slots))
        snapshots = Snapshots(*(values[cells] for values in chunk.snapshots))
        self.parts.append(self._points(self.rows[places], steps[slots], snapshots, state))

    def finished(self, state: TrainState) -> Columns:
        """All the points, with each row's end, sorted by `row` and step. It is empty if there are none."""
        algorithm = self.job.algorithm
        last_steps = self._last_steps(state)
        parts = list(self.parts)
        lacks_its_end = ~np.isin(last_steps, self.due_steps)
        if algorithm.snapshots_by_step and algorithm.after_epoch.stores_weights:
            # A step's point is taken before the epoch's review, which may still store other weights.
            parts = [self._before_the_end(part, last_steps) for part in parts]
            lacks_its_end[:] = True
        if lacks_its_end.any():
            rows = self.rows[lacks_its_end]
            parts.append(self._points(rows, last_steps[lacks_its_end], self._as_they_stand(rows, state), state))
        points = joined(parts)
        if not points:
            return {}
        order = np.lexsort((points.get("step", points["epoch"]), points["epoch"], points["row"]))
        return {name: values[order] for name, values in points.items()}

    def _points(self, rows: np.ndarray, steps: np.ndarray, snapshots: Snapshots, state: TrainState) -> Columns:
        """A point for each of these rows, from its models' snapshots after so many steps."""
        models = self._models_of(rows)
        steps_taken = self._for_each_head(steps)
        if self.problem.task.is_multiclass:  # a head that stopped before the others stands as it ended
            xp = self.backend.xp
            ended = self._as_they_stand(rows, state)
            has_ended = state.steps[models] < steps_taken
            steps_taken = xp.minimum(steps_taken, state.steps[models])
            snapshots = Snapshots(
                scaled_weights=xp.where(has_ended[:, None], ended.scaled_weights, snapshots.scaled_weights),
                kept=xp.where(has_ended[:, None], ended.kept, snapshots.kept),
                total_updates=xp.where(has_ended, ended.total_updates, snapshots.total_updates),
                epoch_updates=xp.where(has_ended, 0, snapshots.epoch_updates),
            )
        counts = {
            "row": rows,
            "epoch": -(-steps // self.job.steps_per_epoch),
            "step": steps,
            "updates": self._by_row(snapshots.epoch_updates).sum(1),
            "total_updates": self._by_row(snapshots.total_updates).sum(1),
        }
        weights = reported_weights(self.problem, self.keeper, snapshots.scaled_weights, snapshots.kept, steps_taken)
        return counts | measure_rows(self.problem, self.job.algorithm.scoring, self.job.models.select(models), weights)

    def _as_they_stand(self, rows: np.ndarray, state: TrainState) -> Snapshots:
        models = self._models_of(rows)
        return Snapshots(*(getattr(state, name)[models] for name in Snapshots._fields))

    def _before_the_end(self, points: Columns, last_steps: np.ndarray) -> Columns:
        is_earlier = points["step"] < last_steps[self.rows.searchsorted(points["row"])]
        return {name: values[is_earlier] for name, values in points.items()}

    def _last_steps(self, state: TrainState) -> np.ndarray:
        """The steps that each watched row's longest-running head has taken."""
        return self._by_row(state.steps[self._models_of(self.rows)]).max(1)

    def _by_row(self, values: Array) -> np.ndarray:
        """[row, head] on the host, from [model]."""
        return self.backend.to_host(values).reshape(-1, self.problem.heads)

    def _models_of(self, rows: np.ndarray) -> Array:
        heads = self.problem.heads
        return self.backend.asarray((rows[:, None] * heads + np.arange(heads)).ravel())

    def _for_each_head(self, by_row: np.ndarray) -> Array:
        return self.backend.asarray(np.repeat(by_row, self.problem.heads))
