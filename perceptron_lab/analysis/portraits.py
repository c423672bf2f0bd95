"""What a group's first run looks like on its data: the kinds of `evidence` that need its weights."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from perceptron_lab.analysis.groups import Group, spread_over
from perceptron_lab.analysis.tables import Tables
from perceptron_lab.backends import open_backend
from perceptron_lab.datasets.expansion import Expanded
from perceptron_lab.datasets.record import Draw, Samples, Streams
from perceptron_lab.sweeps.sources import Sources

MOST_PICTURES = 16
MOST_POINTS = 400
MOST_CLASSES = 40
MOST_CLASSIFIERS = 6
LISTED = 12  # weights, or mistakes
PIXELS = 120  # along each side of a curved boundary's picture

type Found = Iterator[tuple[int, dict[str, Any]]]


def plane_edges(x: np.ndarray, cells: int = 1) -> np.ndarray:
    """[edge, feature], of a picture of these points with so many cells along each side."""
    low, high = x.min(axis=0), x.max(axis=0)
    room = np.where(high > low, high - low, 1) * (0.08 if len(x) > 20 else 0.75)
    return np.linspace(low - room, high + room, cells + 1)


def _pictured(tables: Tables, most: int = MOST_PICTURES) -> list[Group]:
    """Winners come first."""
    winners = set(spread_over(tables.winning_groups(tables.leaders), most // 2))
    first = [group for group in tables.groups if group.number in winners]
    others = spread_over([group for group in tables.groups if group not in first], most - len(first))
    return first + others if tables.plan.spec.value("save_weights") else []


def _streams(group: Group) -> Streams:
    return Streams(open_backend("cpu", 1, threads=1), group.subgrid.seeds_at(np.array([0])))


def _first_draw(sources: Sources, group: Group) -> Draw:
    return sources.dataset(group.subgrid, group.outline).draw(_streams(group))


def _first_weights(tables: Tables, group: Group, settings: Any) -> np.ndarray:
    """[setting, head, feature + 1] of the first seed and fold; the bias is 0 if there is none."""
    heads, bias = group.outline.heads, "biases" if group.outline.heads > 1 else "bias"
    rows = tables.result_rows(tables.plan.rows_of(np.asarray(settings), 1)[:, 0], ["weights", bias])
    biases = np.stack(rows[bias]) if group.subgrid.config["fit_bias"] else np.zeros((len(rows), heads))
    weights = np.stack(rows["weights"]).reshape(len(rows), heads, -1)
    return np.nan_to_num(np.concatenate([weights, biases.reshape(len(rows), heads, 1)], axis=2))


def _scores(samples: Samples, weights: np.ndarray) -> np.ndarray:
    """[sample, head]."""
    with np.errstate(all="ignore"):
        return np.nan_to_num(
            (samples.x.matrix if samples.is_sparse else samples.x[0]) @ weights[:, :-1].T + weights[:, -1]
        )


def _classes(scores: np.ndarray, group: Group) -> np.ndarray:
    if scores.shape[1] > 1:
        return scores.argmax(axis=1)
    return (scores[:, 0] >= 0 if group.subgrid.config.get("rule.tie") == "positive" else scores[:, 0] > 0).astype(int)


def planes(tables: Tables, sources: Sources) -> Found:
    for group in (each for each in _pictured(tables) if each.outline.classes):
        dataset = sources.dataset(group.subgrid, group.outline)
        plain = dataset.plain if isinstance(dataset, Expanded) else dataset
        if plain.outline.features != 2:
            continue
        train, is_one = plain.draw(_streams(group)).train, group.outline.heads > 1 or plain is not dataset
        points = spread_over(range(train.y.shape[1]), MOST_POINTS)
        found = {"x": train.x[0, points].tolist(), "y": train.y[0, points].tolist()}
        rates = group.rates.loc[[group.leader["setting"]]] if is_one else group.some_rates(5)
        weights = _first_weights(tables, group, rates["setting"])
        if isinstance(dataset, Expanded):
            edges = plane_edges(train.x[0, points], PIXELS)
            centres = np.stack(np.meshgrid(*((edges[1:] + edges[:-1]) / 2).T), axis=-1).reshape(-1, 2)
            (expansion,) = dataset.expansions_of(train)
            scores = expansion.scores(centres, weights[0, :, :-1].T) + weights[0, :, -1]
            found |= {
                "pixels": _classes(scores, group).reshape(PIXELS, -1).tolist(),
                "names": plain.outline.feature_names,
            }
        else:
            found["lines"] = [{"lr": lr, "weights": w} for lr, w in zip(rates["lr"], weights.tolist(), strict=True)]
        yield group.number, found


def fits(tables: Tables, sources: Sources) -> Found:
    for group in _pictured(tables):
        if not group.outline.classes and not group.leader["share_diverged"]:
            train = _first_draw(sources, group).train
            train = train.take(np.array([spread_over(range(train.y.shape[1]), MOST_POINTS)]))
            predicted = _scores(train, _first_weights(tables, group, [group.leader["setting"]])[0])[:, 0]
            found = {"y": train.y[0].tolist(), "predicted": predicted.tolist()}
            yield group.number, found | ({"x": train.x[0, :, 0].tolist()} if group.outline.features == 1 else {})


def confusion(tables: Tables, sources: Sources) -> Found:
    """On the rows that chose the setting. Two classes are shown where they are held out, or the user's own."""
    for group in _pictured(tables, MOST_CLASSIFIERS):
        outline, classes = group.outline, len(group.outline.classes)
        is_worth_it = classes > 2 or group.fit.metric.is_held_out or outline.file_hashes
        if not (is_worth_it and 0 < classes <= MOST_CLASSES) or group.leader["share_diverged"] > 0.5:
            continue
        sets = _first_draw(sources, group).named()
        part = next(name for name in ("validation", "test", "train") if name in sets)
        (weights,), y = _first_weights(tables, group, [group.leader["setting"]]), sets[part].y[0]
        scores, true = _scores(sets[part], weights), (y if classes > 2 else y > 0).astype(int)
        predicted = _classes(scores, group)
        counts = np.bincount(true * classes + predicted, minlength=classes**2).reshape(classes, -1)
        lead = scores.max(axis=1) - scores[np.arange(len(true)), true] if classes > 2 else abs(scores[:, 0])
        wrong = np.flatnonzero(predicted != true)
        worst = wrong[np.argsort(-lead[wrong], kind="stable")[:LISTED]]
        mistakes = zip(
            _places(sources, group, part, worst), *(a[worst].tolist() for a in (true, predicted, lead)), strict=True
        )
        found = {"lr": group.leader["lr"], "held_out": part != "train", "part": part, "counts": counts.tolist()}
        yield group.number, found | {"mistakes": [*mistakes], "weights": _largest(weights[:, :-1], group)}


def _places(sources: Sources, group: Group, part: str, samples: np.ndarray) -> list[str]:
    dataset = sources.dataset(group.subgrid, group.outline)
    if places := getattr(getattr(dataset, "plain", dataset), "places", None):
        return places(_streams(group).seeds, part, samples)
    return [f"sample {each}" for each in samples]


def _largest(weights: np.ndarray, group: Group) -> list[tuple[str, int, float]]:
    """The feature's name, the class that the weight speaks for, and the weight."""
    names, order = group.outline.feature_names, np.argsort(-abs(weights), axis=None, kind="stable")[: 2 * LISTED]
    return [
        (
            names[j] if names else f"x{j + 1}",
            int(head if len(weights) > 1 else weights[0, j] > 0),
            weights[head, j].item(),
        )
        for head, j in zip(*np.unravel_index(order, weights.shape), strict=True)
        if weights[head, j]
    ]
