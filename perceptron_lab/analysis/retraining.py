"""Trains rows again, which gives the same bits. All that the views need of the engine is here."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from perceptron_lab.analysis.groups import spread_over
from perceptron_lab.analysis.portraits import MOST_POINTS
from perceptron_lab.engine.replay import Step, replay
from perceptron_lab.engine.run import Columns, Run
from perceptron_lab.learning.graph import on_arrays
from perceptron_lab.learning.stopping import STATUS_NAMES
from perceptron_lab.sweeps.plan import Batch
from perceptron_lab.sweeps.runner import Trainer
from perceptron_lab.text import counted

EARLY_STEPS = 200  # are replayed one by one, which is slow
LATER_FRAMES = 10
FIRST_COLUMNS = (
    *("epoch", "step", "updates", "total_updates", "weight_norm", "train_loss", "train_error", "margin"),
    *("test_loss", "test_error", "test_balanced_error", "validation_loss"),
)


@dataclass(frozen=True)
class Frame:
    caption: str
    weights: np.ndarray  # [head, weight], with any bias last
    moved_by: np.ndarray  # [sample, feature]


@dataclass(frozen=True)
class Replayed:
    results: Columns
    history: pd.DataFrame
    x: np.ndarray  # some of the training samples, if there are frames
    y: np.ndarray
    frames: list[Frame]  # for classes in the plane
    feature_names: tuple[str, ...] = ()  # of its two axes


def replayed(trainer: Trainer, batch: Batch, early_steps: int) -> Replayed:
    """A batch of one row. Its boundary is given at each update of the early steps, and then after some epochs."""
    outline, run = batch.section.outline, trainer.start(batch, watch_all=True).finish()
    results, history = run.results(), _history_of(run)
    if outline.features != 2 or not outline.classes or batch.section.subgrid.config.get("dataset.expand"):
        return Replayed(results, history, np.empty((0, 2)), np.empty(0), [])
    last = int(results["epochs"][0])
    steps = list(itertools.islice(replay(trainer.start(batch), 0, last), early_steps)) if outline.heads == 1 else []
    frames = update_frames(steps)
    for epoch in np.unique(np.geomspace(steps[-1].epoch if steps else 1, last, LATER_FRAMES).round().astype(int)):
        ended = results if epoch == last else trainer.start(batch, max_epochs=int(epoch)).finish().results()
        frames.append(Frame(f"after {counted(int(epoch), 'epoch')}", ended["weights"][0], np.empty((0, 2))))
    return Replayed(results, history, *shown_samples(run), frames, outline.feature_names)


def _history_of(run: Run) -> pd.DataFrame:
    """Return a lone run's history, with its columns in the order in which its curves are drawn."""
    history = pd.DataFrame(run.history()).drop(columns="row")
    first = [name for name in FIRST_COLUMNS if name in history]
    return history[[*first, *history.columns.drop(first)]]


def shown_samples(run: Run) -> tuple[np.ndarray, np.ndarray]:
    problem = run.problem
    x = run.backend.to_host(problem.widen(problem.train.x, np.arange(1)))[0]
    y = run.backend.to_host(problem.train.y)[0]
    points = spread_over(range(len(y)), MOST_POINTS)
    return x[points], y[points]


def step_losses(run: Run, step: Step) -> np.ndarray:
    """Each sample's, by the rule's own loss."""
    scoring = run.job.method.scoring
    numbers = dict(zip(scoring.options, run.backend.to_host(run.job.models.options)[0], strict=True))
    with np.errstate(all="ignore"):
        known = {"score": step.score, "target": step.target, "output": step.output, "sample_weight": step.weight}
        return scoring.loss(on_arrays(np), numbers | known)


def update_frames(steps: Sequence[Step]) -> list[Frame]:
    updates = [step for step in steps if step.change.any()]
    return [
        Frame(f"epoch {step.epoch}, update {number}", step.weights[None], step.x if len(step.x) < 10 else step.x[:0])
        for number, step in enumerate(updates, 1)
    ]


def as_run_results(rows: pd.DataFrame, batch: Batch) -> Columns:
    """Rows of results.parquet from this batch's subgrid, as `Run.results` gave them."""
    outline, own = batch.section.outline, rows.loc[:, "status":]
    own = own.drop(columns=[name for name in own if name != "margin" and own[name].isna().all()])
    own = own if outline.classes else own.drop(columns="margin", errors="ignore")
    results = {name: own[name].to_numpy(copy=True) for name in own if name not in ("weights", "bias", "biases")}
    results["status"] = pd.Index(STATUS_NAMES).get_indexer(own["status"])
    if "weights" in own:
        names = ["weights", *["biases" if outline.heads > 1 else "bias"] * batch.section.subgrid.config["fit_bias"]]
        parts = [np.array(rows[name].tolist(), float).reshape(len(rows), outline.heads, -1) for name in names]
        results["weights"] = np.concatenate(parts, axis=2)
    return results
