"""All that the views need from the data itself, kept in evidence.json so that they can be rebuilt without it.

theory     by group: see `_theory`
baselines  by setting: the held-out error of always answering with the most common training class
planes     by group, for 2-D data: the first seed's points, and its weights at a few rates
confusion  by group, for several classes: the first seed's counts at one rate
"""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from perceptron_lab import optimum, rules
from perceptron_lab.analysis import theory
from perceptron_lab.analysis.findings import best_held_out
from perceptron_lab.analysis.tables import Group, Tables, spread_over
from perceptron_lab.backends import open_backend
from perceptron_lab.backends.contract import Backend
from perceptron_lab.datasets.record import Dataset, Samples, Streams
from perceptron_lab.sweeps.cells import Materials
from perceptron_lab.sweeps.plan import HOST_BATCH_BYTES, draw_bytes
from perceptron_lab.sweeps.spec import length
from perceptron_lab.sweeps.store import Store

MOST_DRAWS = 20
SOLVER_WORK = 3e8  # samples x weights x the lesser of the two, over all datasets: about a second at most
MOST_PICTURES = 16
MOST_POINTS = 400
MOST_CLASSES = 40


def gather(store: Store, tables: Tables, materials: Materials) -> dict[str, Any]:
    backend = open_backend("cpu", 1, threads=1)

    def draws(group: Group, count: int = 1) -> Iterator[tuple[Samples, Samples | None]]:
        """Through the folds of one seed after another."""
        places = itertools.product(range(min(count, length(group.cell.seeds))), range(group.outline.folds))
        for place, fold in itertools.islice(places, count if group.outline.per_seed else 1):
            streams = Streams(backend, group.cell.seeds_at(np.array([place])))
            yield materials.dataset(group.cell).draw(streams, fold)

    def data_of(group: Group) -> tuple[str, bool]:
        return group.cell.data_key, group.cell.config["fit_bias"]

    distinct = {data_of(group): group for group in tables.groups}
    theories = {}
    for key, group in distinct.items():
        outline, width = group.outline, group.outline.features + 1
        affordable = (
            SOLVER_WORK / len(distinct) / (outline.heads * outline.samples * width * min(width, outline.samples))
        )
        sampled = [train for train, _ in draws(group, min(MOST_DRAWS, int(affordable)))] if affordable >= 1 else []
        theories[key] = _theory(sampled, len(outline.classes), key[1])

    evidence: dict[str, Any] = {"planes": {}, "confusion": {}, "baselines": {}}
    evidence["theory"] = {str(group.number): theories[data_of(group)] for group in tables.groups}
    for row in best_held_out(tables):
        group = tables.group(row["setting"] // tables.rate_count)
        if group.outline.classes:
            evidence["baselines"][str(row["setting"])] = _majority_error(materials.dataset(group.cell), group, backend)
    for group in spread_over(tables.groups, MOST_PICTURES) if tables.plan.spec.value("save_weights") else []:
        if group.outline.classes and group.outline.features == 2:
            evidence["planes"][str(group.number)] = _plane(store, group, next(draws(group))[0])
        if 2 < len(group.outline.classes) <= MOST_CLASSES:
            evidence["confusion"][str(group.number)] = _confusion(store, group, *next(draws(group)))
    return evidence


def _theory(draws: list[Samples], classes: int, fit_bias: bool) -> dict[str, Any]:
    """Medians over the draws. With several classes, the margin is that of the hardest against the rest."""
    facts, margins = [], []
    for samples in draws:
        design, y = optimum.design_matrix(samples.x, fit_bias), samples.y
        heads = [np.where(y == head, 1.0, -1.0) for head in range(classes)] if classes > 2 else [y]
        try:
            margins.append(min(theory.margin(design[0], targets[0]) for targets in heads) if classes else 0.0)
        except RuntimeError:
            return {"gave_up": "the solver reached its limit of iterations"}
        least = np.mean([optimum.least_loss(rules.squared_loss, design, targets[None]) for targets in heads])
        facts.append((theory.radius(design[0]), theory.largest_eigenvalue(design[0]), least))
    if not facts:
        return {"gave_up": "the data is too large to solve quickly"}
    found = dict(zip(("radius", "largest_eigenvalue", "least_squares_loss"), np.median(facts, axis=0), strict=True))
    found |= {"draws": len(draws)} | ({"separable": int(np.count_nonzero(margins))} if classes else {})
    if any(margins):
        found["margin"] = np.median([each for each in margins if each])
        found["novikoff_bound"] = theory.novikoff_bound(found["radius"], found["margin"])
    return found


def _majority_error(dataset: Dataset, group: Group, backend: Backend) -> float:
    """Over the folds and as many seeds as make one batch."""
    outline, errors = group.outline, []
    count = min(length(group.cell.seeds), max(1, HOST_BATCH_BYTES // outline.folds // draw_bytes(outline)))
    for fold in range(outline.folds):
        train, test = dataset.draw(Streams(backend, group.cell.seeds_at(np.arange(count))), fold)
        assert test
        labels = np.unique(train.y)
        commonest = labels[np.argmax([(train.y == label).sum(axis=1) for label in labels], axis=0)]
        errors.append(np.mean(test.y != commonest[:, None]))
    return float(np.mean(errors))


def _first_weights(store: Store, group: Group, setting: int) -> np.ndarray:
    """[head, feature + 1] of the setting's first seed and fold; the bias is 0 if there is none."""
    batch = next(each for each in store.manifest.plan.batches() if each.first_run_of(setting) is not None)
    weights = store.read_part(batch, "results")["weights"][batch.first_run_of(setting)].reshape(group.outline.heads, -1)
    return np.nan_to_num(np.pad(weights, [(0, 0), (0, not group.cell.config["fit_bias"])]).astype(float))


def _plane(store: Store, group: Group, train: Samples) -> dict[str, Any]:
    points = spread_over(range(train.y.shape[1]), MOST_POINTS)
    rates = group.rates.iloc[spread_over(range(len(group.rates)), 5)]
    settings = [group.best["setting"]] if group.outline.heads > 1 else rates["setting"]
    lines = group.rates.set_index("setting")["lr"].reindex(settings).fillna(group.best["lr"])
    weights = [{"lr": lr, "weights": _first_weights(store, group, setting).tolist()} for setting, lr in lines.items()]
    return {"x": train.x[0, points].tolist(), "y": train.y[0, points].tolist(), "lines": weights}


def _confusion(store: Store, group: Group, train: Samples, test: Samples | None) -> dict[str, Any]:
    row = group.rates.loc[group.rates["mean_test_error"].idxmin()] if test else group.best
    samples, weights, classes = (test or train, _first_weights(store, group, row["setting"]), group.outline.heads)
    with np.errstate(all="ignore"):
        predicted = (samples.x[0] @ weights[:, :-1].T + weights[:, -1]).argmax(axis=1)
    counts = np.bincount(samples.y[0].astype(int) * classes + predicted, minlength=classes**2)
    return {"lr": row["lr"], "held_out": bool(test), "counts": counts.reshape(classes, classes).tolist()}
