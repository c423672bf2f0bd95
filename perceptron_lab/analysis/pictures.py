"""What a group's first run looks like on its data: the kinds of `evidence` that need its weights."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from perceptron_lab.analysis.groups import Group, spread_over
from perceptron_lab.analysis.ranking import mostly_diverged
from perceptron_lab.analysis.tables import Tables
from perceptron_lab.backends import open_backend
from perceptron_lab.datasets.expansion import Expanded
from perceptron_lab.datasets.record import Dataset, Draw, Samples, Streams
from perceptron_lab.sweeps.sources import Sources
from perceptron_lab.sweeps.subgrids import Subgrid

MOST_PICTURES = 16
MOST_POINTS = 400
MOST_CLASSES = 40
MOST_CLASSIFIERS = 6
MOST_LINES = 5  # boundaries in one picture
LISTED_MISTAKES = 12
LISTED_WEIGHTS = 24
PIXELS = 120  # along each side of a curved boundary's picture
FEW_POINTS = 20  # so few get a wide border, or the boundary would often miss the picture

type ByGroup = Iterator[tuple[int, dict[str, Any]]]  # each after its group's number


def streams_of(subgrid: Subgrid, places: ArrayLike) -> Streams:
    """Return the random streams of the seeds at these places in a subgrid, on the CPU."""
    return Streams(open_backend("cpu", 1, threads=1), subgrid.seeds_at(np.array(places)))


def plain_of(dataset: Dataset) -> Dataset:
    """Return a dataset as it is before any expansion of its features."""
    return dataset.plain if isinstance(dataset, Expanded) else dataset


def plane_edges(x: np.ndarray, cells: int = 1) -> np.ndarray:
    """Return the edges of a picture of these points that has so many cells along each side, as [edge, feature]."""
    low = x.min(axis=0)
    high = x.max(axis=0)
    extent = np.where(high > low, high - low, 1)
    border = extent * (0.08 if len(x) > FEW_POINTS else 0.75)
    return np.linspace(low - border, high + border, cells + 1)


def planes(tables: Tables, sources: Sources) -> ByGroup:
    """Yield, for classes in the plane, the first seed's points and its boundaries."""
    for group in _pictured_groups(tables, MOST_PICTURES):
        if group.data_info.task.is_regression:
            continue
        dataset = sources.dataset(group.subgrid, group.data_info)
        plain = plain_of(dataset)
        if plain.data_info.features != 2:
            continue
        train = _first_draw(plain, group).train
        points = spread_over(range(train.y.shape[1]), MOST_POINTS)
        plane = {"x": train.x[0, points].tolist(), "y": train.y[0, points].tolist()}
        if isinstance(dataset, Expanded):
            plane["pixels"] = _pixel_classes(tables, group, dataset, train, points)
            plane["names"] = plain.data_info.feature_names
        else:
            plane["lines"] = _lines(tables, group)
        yield group.number, plane


def _lines(tables: Tables, group: Group) -> list[dict[str, Any]]:
    """Return the weights at a few rates; with several classes, at the leading rate alone."""
    if group.data_info.task.is_multiclass:
        rates = group.rates.loc[[group.leader["setting"]]]
    else:
        rates = group.some_rates(MOST_LINES)
    weights = _first_weights(tables, group, rates["setting"]).tolist()
    return [{"lr": lr, "weights": at_rate} for lr, at_rate in zip(rates["lr"], weights, strict=True)]


def _pixel_classes(tables: Tables, group: Group, dataset: Expanded, train: Samples, points: list[int]) -> list:
    """Return the class that the leader predicts at each pixel of a picture of these training points."""
    edges = plane_edges(train.x[0, points], PIXELS)
    midpoints = (edges[1:] + edges[:-1]) / 2
    centres = np.stack(np.meshgrid(*midpoints.T), axis=-1).reshape(-1, 2)
    weights = _leading_weights(tables, group)
    (expansion,) = dataset.expansions_of(train)
    scores = expansion.scores(centres, weights[:, :-1].T) + weights[:, -1]
    return _predicted_classes(scores, group).reshape(PIXELS, -1).tolist()


def fits(tables: Tables, sources: Sources) -> ByGroup:
    """Yield, for regression, the first seed's targets and what the leader predicts for them."""
    for group in _pictured_groups(tables, MOST_PICTURES):
        if group.data_info.task.is_classification or group.leader["share_diverged"]:
            continue
        train = _first_draw(sources.dataset(group.subgrid, group.data_info), group).train
        points = spread_over(range(train.y.shape[1]), MOST_POINTS)
        train = train.take(np.array([points]))
        predicted = _scores(train, _leading_weights(tables, group))[:, 0]
        fit = {"y": train.y[0].tolist(), "predicted": predicted.tolist()}
        if group.data_info.features == 1:
            fit["x"] = train.x[0, :, 0].tolist()
        yield group.number, fit


def confusion(tables: Tables, sources: Sources) -> ByGroup:
    """Yield, for classes, the leader's counts, worst mistakes and largest weights, on the rows that chose it."""
    for group in filter(_has_a_telling_confusion, _pictured_groups(tables, MOST_CLASSIFIERS)):
        dataset = sources.dataset(group.subgrid, group.data_info)
        yield group.number, _confusion_of(group, dataset, _leading_weights(tables, group))


def _has_a_telling_confusion(group: Group) -> bool:
    task = group.data_info.task
    if task.is_regression or task.classes > MOST_CLASSES or mostly_diverged(group.leader):
        return False
    is_the_users_data = bool(group.data_info.file_hashes)
    return task.is_multiclass or group.fit.measure.is_held_out or is_the_users_data


def _confusion_of(group: Group, dataset: Dataset, weights: np.ndarray) -> dict[str, Any]:
    task = group.data_info.task
    sets = _first_draw(dataset, group).named()
    set_name = next(name for name in ("validation", "test", "train") if name in sets)
    scores = _scores(sets[set_name], weights)
    predicted = _predicted_classes(scores, group)
    y = sets[set_name].y[0]
    if task.is_multiclass:
        actual = y.astype(int)
        leads = scores.max(axis=1) - scores[np.arange(len(actual)), actual]
    else:
        actual = (y > 0).astype(int)
        leads = abs(scores[:, 0])

    counts = np.bincount(actual * task.classes + predicted, minlength=task.classes**2)
    wrong = np.flatnonzero(predicted != actual)
    worst = wrong[np.argsort(-leads[wrong], kind="stable")[:LISTED_MISTAKES]]
    places = _places_in_the_data(dataset, group, set_name, worst)
    mistakes = zip(places, actual[worst].tolist(), predicted[worst].tolist(), leads[worst].tolist(), strict=True)
    return {
        "lr": group.leader["lr"],
        "held_out": set_name != "train",
        "part": set_name,
        "counts": counts.reshape(task.classes, -1).tolist(),
        "mistakes": list(mistakes),
        "weights": _largest_weights(weights[:, :-1], group),
    }


def _places_in_the_data(dataset: Dataset, group: Group, set_name: str, samples: np.ndarray) -> list[str]:
    """Return where the user can find these samples. Only real data can say more than their numbers."""
    places = getattr(plain_of(dataset), "places", None)
    if places:
        return places(streams_of(group.subgrid, [0]).seeds, set_name, samples)
    return [f"sample {sample}" for sample in samples]


def _largest_weights(weights: np.ndarray, group: Group) -> list[tuple[str, int, float]]:
    """Return for each the feature's name, the class that the weight speaks for, and the weight."""
    names = group.data_info.feature_names
    order = np.argsort(-abs(weights), axis=None, kind="stable")[:LISTED_WEIGHTS]
    largest = []
    for head, feature in zip(*np.unravel_index(order, weights.shape), strict=True):
        weight = weights[head, feature].item()
        if weight:
            name = names[feature] if names else f"x{feature + 1}"
            favoured_class = head if group.data_info.task.is_multiclass else weight > 0
            largest.append((name, int(favoured_class), weight))
    return largest


def _pictured_groups(tables: Tables, most: int) -> list[Group]:
    """Return some of the groups that are shown, with winners first."""
    if not tables.plan.spec.value("save_weights"):
        return []
    numbers = set(spread_over(tables.winning_groups(tables.leaders), most // 2))
    winners = [group for group in tables.groups if group.number in numbers]
    others = [group for group in tables.groups if group.number not in numbers]
    return winners + spread_over(others, most - len(winners))


def _first_draw(dataset: Dataset, group: Group) -> Draw:
    return dataset.draw(streams_of(group.subgrid, [0]))


def _first_weights(tables: Tables, group: Group, settings: ArrayLike) -> np.ndarray:
    """Return each setting's first run as [setting, head, feature + 1]. The bias is last, and 0 if there is none."""
    rows = np.array([tables.rows.first_of(setting) for setting in np.asarray(settings)])
    weights = tables.weights_of(rows, group.subgrid)
    if not group.subgrid.config.fit_bias:
        weights = np.pad(weights, [(0, 0), (0, 0), (0, 1)])
    return np.nan_to_num(weights)


def _leading_weights(tables: Tables, group: Group) -> np.ndarray:
    return _first_weights(tables, group, [group.leader["setting"]])[0]


def _scores(samples: Samples, weights: np.ndarray) -> np.ndarray:
    """Return the scores of the first draw's samples, as [sample, head]."""
    x = samples.x.matrix if samples.is_sparse else samples.x[0]
    with np.errstate(all="ignore"):
        return np.nan_to_num(x @ weights[:, :-1].T + weights[:, -1])


def _predicted_classes(scores: np.ndarray, group: Group) -> np.ndarray:
    if group.data_info.task.is_multiclass:
        return scores.argmax(axis=1)
    if group.subgrid.config.rule.tie == "positive":
        return (scores[:, 0] >= 0).astype(int)
    return (scores[:, 0] > 0).astype(int)
