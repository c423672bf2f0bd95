"""Trains rows again, which gives the same bits. All that the views need of the engine is here."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from perceptron_lab.analysis.groups import spread_over
from perceptron_lab.analysis.pictures import MOST_POINTS
from perceptron_lab.engine.measures import Columns
from perceptron_lab.engine.replay import Step, replay
from perceptron_lab.engine.run import Run
from perceptron_lab.sweeps.plan import Batch
from perceptron_lab.sweeps.trainer import Trainer
from perceptron_lab.text import counted

EARLY_STEPS = 200  # are replayed one by one, which is slow
LATER_FRAMES = 10
MOST_MARKED = 9  # samples of one step; those of a larger batch would hide the picture
NO_POINTS = np.empty((0, 2))
# The order in which a run's curves are drawn. Any other measure follows.
FIRST_COLUMNS = (
    *("epoch", "step", "updates", "total_updates", "weight_norm", "train_loss", "train_error", "margin"),
    *("test_loss", "test_error", "test_balanced_error", "validation_loss"),
)


@dataclass(frozen=True)
class Frame:
    """One picture of a boundary as it moves."""

    caption: str
    weights: np.ndarray  # [head, weight], with any bias last
    moved_by: np.ndarray  # [sample, feature]


@dataclass(frozen=True)
class Replayed:
    """One row, trained again and watched."""

    results: Columns
    history: pd.DataFrame
    x: np.ndarray  # some of the training samples, if there are frames
    y: np.ndarray
    frames: list[Frame]  # for classes in the plane
    feature_names: tuple[str, ...] = ()  # of its two axes


def replayed(trainer: Trainer, batch: Batch, early_steps: int) -> Replayed:
    """Train a batch of one row again. `early_steps` of its steps are taken one by one, for their frames."""
    data_info = batch.section.data_info
    run = trainer.start(batch, watch_all=True).finish()
    results = run.results()
    history = _history_of(run)
    is_in_the_plane = data_info.features == 2 and not batch.section.subgrid.config.dataset.expand
    if not (is_in_the_plane and data_info.task.is_classification):
        return Replayed(results, history, NO_POINTS, np.empty(0), [])
    x, y = shown_samples(run)
    return Replayed(results, history, x, y, _frames(trainer, batch, results, early_steps), data_info.feature_names)


def _history_of(run: Run) -> pd.DataFrame:
    history = pd.DataFrame(run.history()).drop(columns="row")
    first = [name for name in FIRST_COLUMNS if name in history]
    return history[[*first, *history.columns.drop(first)]]


def _frames(trainer: Trainer, batch: Batch, results: Columns, early_steps: int) -> list[Frame]:
    """Return the boundary at each update of the early steps, and then after some epochs."""
    last_epoch = int(results["epochs"][0])
    steps = []
    if batch.section.data_info.task.is_binary:
        steps = list(itertools.islice(replay(trainer.start(batch), 0, last_epoch), early_steps))
    frames = update_frames(steps)

    first_epoch = steps[-1].epoch if steps else 1
    epochs = np.geomspace(first_epoch, last_epoch, LATER_FRAMES).round().astype(int)
    for epoch in np.unique(epochs).tolist():
        ending = results if epoch == last_epoch else trainer.start(batch, max_epochs=epoch).finish().results()
        frames.append(Frame(f"after {counted(epoch, 'epoch')}", ending["weights"][0], NO_POINTS))
    return frames


def update_frames(steps: Sequence[Step]) -> list[Frame]:
    """Return a frame for each step that changed the weights."""
    updates = [step for step in steps if step.change.any()]
    frames = []
    for number, step in enumerate(updates, 1):
        moved_by = step.x if len(step.x) <= MOST_MARKED else step.x[:0]
        frames.append(Frame(f"epoch {step.epoch}, update {number}", step.weights[None], moved_by))
    return frames


def shown_samples(run: Run) -> tuple[np.ndarray, np.ndarray]:
    """Return x and y of as many of a lone run's training samples as a picture can show."""
    problem = run.problem
    x = run.backend.to_host(problem.widen(problem.train.x, np.arange(1)))[0]
    y = run.backend.to_host(problem.train.y)[0]
    points = spread_over(range(len(y)), MOST_POINTS)
    return x[points], y[points]
