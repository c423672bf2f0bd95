"""All that the views need from the data itself, kept in evidence.json so that they can be rebuilt without it.

theory     by group: see `_theory_of`
constants  by subgrid: how well the best constant answer fits, by `Criterion.of_fit`
planes     by group, for 2-D data: the first seed's points, and its weights at a few rates or a picture of its classes
fits       by group, for regression: the first seed's targets, and what its weights at the leading rate predict
confusion  by group, for classes: the first seed's counts, worst mistakes and largest weights at the leading rate

It is commentary. Each kind is bounded in time and memory, and one that fails is left out.
"""

import itertools
import logging
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from perceptron_lab.analysis import pictures, theory
from perceptron_lab.analysis.groups import Group, spread_over
from perceptron_lab.analysis.pictures import streams_of
from perceptron_lab.analysis.ranking import Criterion
from perceptron_lab.analysis.tables import Tables
from perceptron_lab.datasets.record import DataInfo, Draw, Samples
from perceptron_lab.engine.measures import MEASURES
from perceptron_lab.errors import first_line
from perceptron_lab.learning import optimum
from perceptron_lab.learning.losses import LOSSES, Loss
from perceptron_lab.sweeps.memory import HOST_BATCH_BYTES, draw_bytes
from perceptron_lab.sweeps.plan import Plan
from perceptron_lab.sweeps.sources import Sources
from perceptron_lab.sweeps.spec import length
from perceptron_lab.sweeps.subgrids import Subgrid
from perceptron_lab.task import Task

MOST_DRAWS = 20
MOST_FOLDS = 100
SOLVER_WORK = 1.2e8  # see `_solver_work`; over all datasets, it is about half a second at most
SECONDS = 2.0  # for each kind, after which no more of it is begun


def gather(tables: Tables, sources: Sources) -> dict[str, Any]:
    """Return the contents of evidence.json for a finished sweep."""
    finders = {
        "constants": _constants,
        "theory": _theory,
        "planes": pictures.planes,
        "fits": pictures.fits,
        "confusion": pictures.confusion,
    }
    evidence: dict[str, Any] = {kind: {} for kind in finders}
    for kind, find in finders.items():
        try:
            for number, entry in find(tables, sources):
                evidence[kind][str(number)] = entry
        except Exception as error:
            message = f"The results are whole, but the views lack {kind}: {first_line(error)}."
            logging.getLogger(__name__).warning(message)
    return evidence


def _targets_by_head(y: np.ndarray, task: Task) -> list[np.ndarray]:
    if task.is_multiclass:
        return [np.where(y == head, 1.0, -1.0) for head in range(task.heads)]
    return [y]


def _constants(tables: Tables, sources: Sources) -> Iterator[tuple[int, float]]:
    """Yield subgrids' numbers, with the fit of the best constant answer. Those of the groups shown come first."""
    plan = tables.plan
    shown = tables.subgrid_numbers([group.leader["setting"] for group in tables.groups]).tolist()
    deadline = time.monotonic() + SECONDS
    known: dict[tuple, float] = {}
    for number in dict.fromkeys([*shown, *range(len(plan.subgrids))]):
        subgrid = plan.subgrids[number]
        data_info = plan.data_info(subgrid)
        fit = Criterion.of_fit(subgrid, data_info)
        if fit.measure.is_balanced or fit.measure is MEASURES["teacher_error"]:
            yield number, 1 - 1 / data_info.task.classes
            continue
        if fit.measure is MEASURES["train_loss"] and subgrid.weighs_samples:
            continue
        question = (subgrid.data_key, fit, subgrid.config.fit_bias)
        if question not in known and time.monotonic() < deadline:
            known[question] = _mean_constant_fit(plan, sources, subgrid, fit)
        if question in known:
            yield number, known[question]


def _mean_constant_fit(plan: Plan, sources: Sources, subgrid: Subgrid, fit: Criterion) -> float:
    """Return the best constant's fit over the folds, and over as many seeds as make one batch."""
    data_info = plan.data_info(subgrid)
    dataset = sources.dataset(subgrid, data_info)
    affordable = HOST_BATCH_BYTES // len(plan.data_infos) // data_info.folds // draw_bytes(data_info, dense=False)
    seeds = min(length(subgrid.seeds), max(1, affordable))
    fits = []
    for fold in spread_over(range(data_info.folds), MOST_FOLDS):
        draw = dataset.draw(streams_of(subgrid, range(seeds)), fold)
        if fit.loss:
            fits.append(_constant_loss(draw, data_info.task, LOSSES[fit.loss], subgrid.config.fit_bias))
        else:
            fits.append(_constant_error(draw))
    return float(np.mean(fits))


def _judged_targets(draw: Draw) -> np.ndarray:
    return (draw.validation or draw.test or draw.train).y


def _constant_error(draw: Draw) -> float:
    """Return the error of always answering the commonest class of the training rows."""
    commonest = []
    for y in draw.train.y:
        labels, counts = np.unique(y, return_counts=True)
        commonest.append(labels[counts.argmax()])
    return float(np.mean(_judged_targets(draw) != np.array(commonest)[:, None]))


def _constant_loss(draw: Draw, task: Task, loss: Loss, fit_bias: bool) -> float:
    """Return the loss of the constant score that is best on the training rows. Without a bias, that is 0."""
    train_by_head = _targets_by_head(draw.train.y, task)
    judged_by_head = _targets_by_head(_judged_targets(draw), task)
    losses = []
    for train, judged in zip(train_by_head, judged_by_head, strict=True):
        score = loss.best_score(train, np.ones_like(train))
        losses.append(loss.of_constant(score if fit_bias else np.zeros_like(score), judged))
    return float(np.mean(losses))


def _theory(tables: Tables, sources: Sources) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield groups' numbers, with what theory says of their data. The datasets share the time and the work."""
    groups = list(filter(_has_fixed_dense_data, tables.groups))
    examples = {_design_key(group): group for group in groups}
    known = {}
    for key, group in examples.items():
        draws = _training_draws(sources, group, SOLVER_WORK / len(examples))
        with optimum.one_thread():  # on matrices this small, more only wait for one another
            known[key] = _theory_of(draws, group, deadline=time.monotonic() + SECONDS / len(examples))
    for group in groups:
        yield group.number, known[_design_key(group)]


def _has_fixed_dense_data(group: Group) -> bool:
    return not (group.subgrid.config.dataset.fresh or group.data_info.is_sparse)


def _design_key(group: Group) -> tuple[str, bool]:
    """Return what groups with the same design matrices share."""
    return group.subgrid.data_key, group.subgrid.config.fit_bias


def _training_draws(sources: Sources, group: Group, work: float) -> Iterator[Samples]:
    """Yield the training samples of the first seeds and folds, as many as so much work can solve."""
    subgrid = group.subgrid
    data_info = group.data_info
    distinct = MOST_DRAWS if data_info.per_seed else 1
    count = min(distinct, int(work / _solver_work(data_info)))
    seeds = range(min(count, length(subgrid.seeds)))
    for seed, fold in itertools.islice(itertools.product(seeds, range(data_info.folds)), count):
        yield sources.dataset(subgrid, data_info).draw(streams_of(subgrid, [seed]), fold).train


def _solver_work(data_info: DataInfo) -> float:
    """Return roughly the multiply-adds that solving one draw takes."""
    width = data_info.features + 1
    return data_info.task.heads * data_info.samples * width * (min(width, data_info.samples) + 30)


def _theory_of(draws: Iterator[Samples], group: Group, deadline: float) -> dict[str, Any]:
    """Return the median of each fact over the draws that were solved in time, with its range under `ranges`."""
    task = group.data_info.task
    solved = []
    try:
        for samples in draws:
            solved.append(_facts_of(samples, task, group.subgrid.config.fit_bias, deadline))
            if time.monotonic() > deadline:
                break
    except TimeoutError, RuntimeError:  # the second is the solver's limit of iterations
        pass
    if not solved:
        return {"gave_up": "the data is too large or too hard to solve quickly"}

    table = pd.DataFrame(solved)
    summary = table.median().to_dict()
    summary["draws"] = len(solved)
    if task.is_classification:
        summary["separable"] = sum("margin" in facts for facts in solved)
    summary["ranges"] = {name: [values.min(), values.max()] for name, values in table.items()}
    return summary


def _facts_of(samples: Samples, task: Task, fit_bias: bool, deadline: float) -> dict[str, float]:
    """Return what theory says of one draw. It has a margin only if it is separable."""
    design = optimum.design_matrix(samples.x[0], fit_bias)
    targets = np.stack(_targets_by_head(samples.y, task))
    facts = {
        "radius": theory.radius(design),
        "largest_eigenvalue": theory.largest_eigenvalue(design),
        "least_squares_loss": LOSSES["squared"].least_of(design[None], targets).mean(),
    }
    margin = _least_margin(design, targets[:, 0], deadline) if task.is_classification else 0
    if margin:
        facts["margin"] = margin
        facts["novikoff_bound"] = theory.novikoff_bound(facts["radius"], margin)
    return facts


def _least_margin(design: np.ndarray, targets: np.ndarray, deadline: float) -> float:
    """Return the margin of the head that is hardest to separate."""
    least = np.inf
    for solved, margin in enumerate(theory.margins(design, targets), 1):
        least = min(least, margin)
        if least == 0:
            break
        if solved < len(targets) and time.monotonic() > deadline:
            raise TimeoutError
    return least
