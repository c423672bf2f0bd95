"""All that the views need from the data itself, kept in evidence.json so that they can be rebuilt without it.

theory     by group: see `_theory_of`
constants  by cell: how well the best constant answer fits, by `Criterion.of_fit`
planes     by group, for 2-D data: the first seed's points, and its weights at a few rates
fits       by group, for regression: the first seed's targets, and what its weights at the leading rate predict
confusion  by group, for several classes: the first seed's counts at the leading rate

It is commentary. Each kind is bounded in time and memory, and one that fails is left out.
"""

import itertools
import logging
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from perceptron_lab import optimum, rules
from perceptron_lab.analysis import theory
from perceptron_lab.analysis.ranking import Criterion
from perceptron_lab.analysis.tables import Group, Tables, spread_over
from perceptron_lab.backends import open_backend
from perceptron_lab.datasets.record import Outline, Samples, Streams
from perceptron_lab.errors import first_line
from perceptron_lab.sweeps.cells import Cell
from perceptron_lab.sweeps.materials import Materials
from perceptron_lab.sweeps.plan import HOST_BATCH_BYTES, draw_bytes
from perceptron_lab.sweeps.spec import length

MOST_DRAWS = 20
SOLVER_WORK = 3e8  # see `_solver_work`; over all datasets, it is about a second at most
SECONDS = 2.0  # for each kind, after which no more of it is begun
MOST_PICTURES = 16
MOST_POINTS = 400
MOST_CLASSES = 40


def gather(tables: Tables, materials: Materials) -> dict[str, Any]:
    evidence: dict[str, Any] = {}
    finders = {"constants": _constants, "theory": _theory, "planes": _planes, "fits": _fits, "confusion": _confusion}
    for kind, find in finders.items():
        found = evidence[kind] = {}
        try:
            found.update((str(number), each) for number, each in find(tables, materials))
        except Exception as error:
            logging.getLogger(__name__).warning(
                f"The results are whole, but the views lack {kind}: {first_line(error)}."
            )
    return evidence


def _draw(materials: Materials, cell: Cell, outline: Outline, seeds: range, fold: int = 0) -> tuple[Samples, Any]:
    """The training and test samples of the seeds at these places."""
    streams = Streams(open_backend("cpu", 1, threads=1), cell.seeds_at(np.array(seeds)))
    return materials.dataset(cell, outline).draw(streams, fold)


def _heads(y: np.ndarray, outline: Outline) -> Iterator[np.ndarray]:
    return (np.where(y == head, 1.0, -1.0) if outline.heads > 1 else y for head in range(outline.heads))


def _constants(tables: Tables, materials: Materials) -> Iterator[tuple[int, float]]:
    """Over the folds, and as many seeds as make one batch. The groups that are shown come first."""
    shown = tables.cell_numbers([group.leader["setting"] for group in tables.groups]).tolist()
    known, deadline = {}, time.monotonic() + SECONDS
    for number in dict.fromkeys([*shown, *range(len(tables.plan.cells))]):
        outline = tables.plan.outline(cell := tables.plan.cells[number])
        fit, loss = Criterion.of_fit(cell, outline), cell.loss_and_stop(outline)[0]
        if (key := (cell.data_key, fit, cell.config["fit_bias"])) not in known and time.monotonic() < deadline:
            affordable = HOST_BATCH_BYTES // len(tables.plan.outlines) // outline.folds // draw_bytes(outline)
            seeds = range(min(length(cell.seeds), max(1, affordable)))
            folds = (_draw(materials, cell, outline, seeds, fold) for fold in spread_over(range(outline.folds), 100))
            known[key] = np.mean(
                [_constant_fit(*each, outline, None if fit.is_error else loss, key[2]) for each in folds]
            )
        if key in known:
            yield number, float(known[key])


def _constant_fit(train: Samples, test: Samples | None, outline: Outline, loss: str | None, fit_bias: bool) -> float:
    """Its loss or, if none is named, its error. Without a bias, the only constant score is 0."""
    judged = (test or train).y
    if loss is None:
        commonest = [labels[counts.argmax()] for labels, counts in (np.unique(y, return_counts=True) for y in train.y)]
        return float(np.mean(judged != np.array(commonest)[:, None]))
    formula = getattr(rules, f"{loss}_loss")
    if fit_bias and not test:
        return float(np.mean([optimum.least_constant_loss(formula, each) for each in _heads(judged, outline)]))
    centre = (np.median if loss == "absolute" else np.mean)(train.y, axis=1, keepdims=True) * fit_bias
    return float(np.mean([formula(np, centre, each).mean() for each in _heads(judged, outline)]))


def _theory(tables: Tables, materials: Materials) -> Iterator[tuple[int, dict[str, Any]]]:
    def data_of(group: Group) -> tuple[str, bool]:
        return group.cell.data_key, group.cell.config["fit_bias"]

    distinct, known = {data_of(group): group for group in tables.groups}, {}
    for key, group in distinct.items():
        cell, outline = group.cell, group.outline
        count = min(MOST_DRAWS if outline.per_seed else 1, int(SOLVER_WORK / len(distinct) / _solver_work(outline)))
        places = itertools.islice(itertools.product(range(min(count, length(cell.seeds))), range(outline.folds)), count)
        draws = (_draw(materials, cell, outline, range(seed, seed + 1), fold)[0] for seed, fold in places)
        known[key] = _theory_of(draws, outline, key[1], time.monotonic() + SECONDS / len(distinct))
    return ((group.number, known[data_of(group)]) for group in tables.groups)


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
            found["least_squares_loss"] = optimum.least_loss(rules.squared_loss, design[None], targets).mean()
            if outline.classes and (margin := _least_margin(design, targets[:, 0], deadline)):
                found |= {"margin": margin, "novikoff_bound": theory.novikoff_bound(found["radius"], margin)}
            facts.append(found)
            if time.monotonic() > deadline:
                break
    except (TimeoutError, RuntimeError):  # the second is the solver's limit of iterations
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


def _pictured(tables: Tables) -> list[Group]:
    return spread_over(tables.groups, MOST_PICTURES) if tables.plan.spec.value("save_weights") else []


def _first_weights(tables: Tables, group: Group, settings: Any) -> np.ndarray:
    """[setting, head, feature + 1] of the first seed and fold; the bias is 0 if there is none."""
    heads, bias = group.outline.heads, "biases" if group.outline.heads > 1 else "bias"
    rows = tables.runs_of(np.asarray(settings), 1, ["weights", bias])[:: group.outline.folds]
    biases = np.stack(rows[bias]) if group.cell.config["fit_bias"] else np.zeros((len(rows), heads))
    weights = np.stack(rows["weights"]).reshape(len(rows), heads, -1)
    return np.nan_to_num(np.concatenate([weights, biases.reshape(len(rows), heads, 1)], axis=2))


def _planes(tables: Tables, materials: Materials) -> Iterator[tuple[int, dict[str, Any]]]:
    for group in _pictured(tables):
        if group.outline.classes and group.outline.features == 2:
            train = _draw(materials, group.cell, group.outline, range(1))[0]
            points = spread_over(range(train.y.shape[1]), MOST_POINTS)
            rates = group.rates.loc[[group.leader["setting"]]] if group.outline.heads > 1 else group.some_rates(5)
            weights = _first_weights(tables, group, rates["setting"]).tolist()
            lines = [{"lr": lr, "weights": each} for lr, each in zip(rates["lr"], weights, strict=True)]
            yield group.number, {"x": train.x[0, points].tolist(), "y": train.y[0, points].tolist(), "lines": lines}


def _fits(tables: Tables, materials: Materials) -> Iterator[tuple[int, dict[str, Any]]]:
    for group in _pictured(tables):
        if not group.outline.classes and not group.leader["share_diverged"]:
            train = _draw(materials, group.cell, group.outline, range(1))[0]
            points = spread_over(range(train.y.shape[1]), MOST_POINTS)
            x, weights = train.x[0, points], _first_weights(tables, group, [group.leader["setting"]])[0, 0]
            found = {"y": train.y[0, points].tolist(), "predicted": (x @ weights[:-1] + weights[-1]).tolist()}
            yield group.number, found | ({"x": x[:, 0].tolist()} if group.outline.features == 1 else {})


def _confusion(tables: Tables, materials: Materials) -> Iterator[tuple[int, dict[str, Any]]]:
    for group in _pictured(tables):
        if 2 < (classes := len(group.outline.classes)) <= MOST_CLASSES:
            train, test = _draw(materials, group.cell, group.outline, range(1))
            samples, (weights,) = test or train, _first_weights(tables, group, [group.leader["setting"]])
            with np.errstate(all="ignore"):
                predicted = (samples.x[0] @ weights[:, :-1].T + weights[:, -1]).argmax(axis=1)
            counts = np.bincount(samples.y[0].astype(int) * classes + predicted, minlength=classes**2)
            found = {"lr": group.leader["lr"], "held_out": bool(test), "counts": counts.reshape(classes, -1).tolist()}
            yield group.number, found
