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

from perceptron_lab.analysis import portraits, theory
from perceptron_lab.analysis.groups import Group, spread_over
from perceptron_lab.analysis.ranking import Criterion
from perceptron_lab.analysis.tables import Tables
from perceptron_lab.backends import open_backend
from perceptron_lab.datasets.record import Draw, Outline, Samples, Streams
from perceptron_lab.errors import first_line
from perceptron_lab.learning import optimum
from perceptron_lab.learning.losses import LOSSES
from perceptron_lab.sweeps.plan import HOST_BATCH_BYTES, draw_bytes
from perceptron_lab.sweeps.sources import Sources
from perceptron_lab.sweeps.spec import length
from perceptron_lab.sweeps.subgrids import Subgrid

MOST_DRAWS = 20
SOLVER_WORK = 1.2e8  # see `_solver_work`; over all datasets, it is about half a second at most
SECONDS = 2.0  # for each kind, after which no more of it is begun


def gather(tables: Tables, sources: Sources) -> dict[str, Any]:
    evidence: dict[str, Any] = {}
    for find in (_constants, _theory, portraits.planes, portraits.fits, portraits.confusion):
        kind = find.__name__.lstrip("_")
        found = evidence[kind] = {}
        try:
            found.update((str(number), each) for number, each in find(tables, sources))
        except Exception as error:
            logging.getLogger(__name__).warning(
                f"The results are whole, but the views lack {kind}: {first_line(error)}."
            )
    return evidence


def _draw(sources: Sources, subgrid: Subgrid, outline: Outline, seeds: range, fold: int = 0) -> Draw:
    """Of the seeds at these places."""
    streams = Streams(open_backend("cpu", 1, threads=1), subgrid.seeds_at(np.array(seeds)))
    return sources.dataset(subgrid, outline).draw(streams, fold)


def _heads(y: np.ndarray, outline: Outline) -> Iterator[np.ndarray]:
    return (np.where(y == head, 1.0, -1.0) if outline.heads > 1 else y for head in range(outline.heads))


def _constants(tables: Tables, sources: Sources) -> Iterator[tuple[int, float]]:
    """Over the folds, and as many seeds as make one batch. The groups that are shown come first."""
    shown = tables.subgrid_numbers([group.leader["setting"] for group in tables.groups]).tolist()
    known, deadline = {}, time.monotonic() + SECONDS
    for number in dict.fromkeys([*shown, *range(len(tables.plan.subgrids))]):
        outline = tables.plan.outline(subgrid := tables.plan.subgrids[number])
        fit, loss = Criterion.of_fit(subgrid, outline), subgrid.loss_and_stop(outline)[0]
        if fit.measure == "teacher_error" or "balanced" in fit.measure:
            yield number, 1 - 1 / len(outline.classes)
            continue
        if fit.measure == "train_loss" and subgrid.weighs_samples:
            continue
        if (key := (subgrid.data_key, fit, subgrid.config["fit_bias"])) not in known and time.monotonic() < deadline:
            affordable = (
                HOST_BATCH_BYTES // len(tables.plan.outlines) // outline.folds // draw_bytes(outline, dense=False)
            )
            seeds = range(min(length(subgrid.seeds), max(1, affordable)))
            folds = (_draw(sources, subgrid, outline, seeds, fold) for fold in spread_over(range(outline.folds), 100))
            known[key] = np.mean(
                [_constant_fit(each, outline, None if fit.metric.is_error else loss, key[2]) for each in folds]
            )
        if key in known:
            yield number, float(known[key])


def _constant_fit(draw: Draw, outline: Outline, loss: str | None, fit_bias: bool) -> float:
    """Its loss or, if none is named, its error. Without a bias, the only constant score is 0."""
    train, judged = draw.train, (draw.validation or draw.test or draw.train).y
    if loss is None:
        commonest = [labels[counts.argmax()] for labels, counts in (np.unique(y, return_counts=True) for y in train.y)]
        return float(np.mean(judged != np.array(commonest)[:, None]))
    pairs = zip(_heads(train.y, outline), _heads(judged, outline), strict=True)
    fits = (LOSSES[loss].of_constant(LOSSES[loss].best_score(t, np.ones_like(t)) * fit_bias, own) for t, own in pairs)
    return float(np.mean([*fits]))


def _theory(tables: Tables, sources: Sources) -> Iterator[tuple[int, dict[str, Any]]]:
    def data_of(group: Group) -> tuple[str, bool]:
        return group.subgrid.data_key, group.subgrid.config["fit_bias"]

    groups = [
        each for each in tables.groups if not (each.subgrid.config.get("dataset.fresh") or each.outline.is_sparse)
    ]
    distinct, known = {data_of(group): group for group in groups}, {}
    for key, group in distinct.items():
        subgrid, outline = group.subgrid, group.outline
        count = min(MOST_DRAWS if outline.per_seed else 1, int(SOLVER_WORK / len(distinct) / _solver_work(outline)))
        places = itertools.islice(
            itertools.product(range(min(count, length(subgrid.seeds))), range(outline.folds)), count
        )
        draws = (_draw(sources, subgrid, outline, range(seed, seed + 1), fold)[0] for seed, fold in places)
        with optimum.one_thread():  # on matrices this small, more only wait for one another
            known[key] = _theory_of(draws, outline, key[1], time.monotonic() + SECONDS / len(distinct))
    return ((group.number, known[data_of(group)]) for group in groups)


def _solver_work(outline: Outline) -> float:
    width = outline.features + 1
    return outline.heads * outline.samples * width * (min(width, outline.samples) + 30)


def _theory_of(draws: Iterator[Samples], outline: Outline, fit_bias: bool, deadline: float) -> dict[str, Any]:
    """Medians over the draws, and their `ranges`. With several classes, the margin is the hardest one's."""
    facts = []
    try:
        for samples in draws:
            design = optimum.design_matrix(samples.x[0], fit_bias)
            found = {"radius": theory.radius(design), "largest_eigenvalue": theory.largest_eigenvalue(design)}
            targets = np.stack([*_heads(samples.y, outline)])
            found["least_squares_loss"] = LOSSES["squared"].least_of(design[None], targets).mean()
            if outline.classes and (margin := _least_margin(design, targets[:, 0], deadline)):
                found |= {"margin": margin, "novikoff_bound": theory.novikoff_bound(found["radius"], margin)}
            facts.append(found)
            if time.monotonic() > deadline:
                break
    except TimeoutError, RuntimeError:  # the second is the solver's limit of iterations
        pass
    if not facts:
        return {"gave_up": "the data is too large or too hard to solve quickly"}
    table = pd.DataFrame(facts)
    counts = {"draws": len(facts)} | ({"separable": sum("margin" in each for each in facts)} if outline.classes else {})
    return (
        table.median().to_dict() | counts | {"ranges": {name: [each.min(), each.max()] for name, each in table.items()}}
    )


def _least_margin(design: np.ndarray, targets: np.ndarray, deadline: float) -> float:
    least = np.inf
    for solved, margin in enumerate(theory.margins(design, targets), 1):
        if not (least := min(least, margin)):
            break
        if solved < len(targets) and time.monotonic() > deadline:
            raise TimeoutError
    return least
