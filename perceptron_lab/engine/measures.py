"""What is reported of a row's weights: its losses and errors on each set of samples, and its geometry."""

import numpy as np

from perceptron_lab.backends.contract import Models, Scoring
from perceptron_lab.datasets.record import Samples
from perceptron_lab.engine.problem import Problem
from perceptron_lab.formulas import Array, Namespace

type Columns = dict[str, np.ndarray]

SCORES_AT_ONCE = 2**22


def measure_rows(problem: Problem, scoring: Scoring, models: Models, units: Array) -> Columns:
    """A value for each row, of each measure that applies. A row's models are its heads."""
    backend, columns = problem.backend, {}
    with np.errstate(all="ignore"):
        by_row = (units * models.unit[:, None]).reshape(-1, problem.heads * scoring.width)
        weights, scale = _scaled_down(backend.xp, by_row)
        features, scale = weights.reshape(units.shape)[:, : problem.features], problem.on_host(scale)
        lengths = np.sqrt(problem.on_host(backend.dot(features, features))).reshape(-1, problem.heads)
        columns["weight_norm"] = np.sqrt(sum(each**2 for each in lengths.T)) * scale[:, 0]
        for name, samples in {"train": problem.train, **problem.held_out}.items():
            loss, agreement, errors = _on_samples(problem, scoring, models, units, samples, by_class=name != "train")
            columns[f"{name}_loss"] = np.where(np.isfinite(loss), loss, np.inf)
            columns |= {f"{name}_{kind}": values for kind, values in errors.items() if problem.classes}
            if name == "train" and problem.classes:
                columns["margin"] = (agreement / (lengths * scale)).min(axis=1)
        if problem.train.teacher is not None:  # whose plane has no bias, so a bias is part of the angle
            direction, _ = _scaled_down(backend.xp, units)  # not the weights, which each rate rounds in its own way
            normal = backend.asarray(direction[:, : problem.features], "float64")
            along = backend.dot(normal, problem.train.teacher[models.draw])
            cosines = backend.to_host(along) / np.sqrt(problem.on_host(backend.dot(direction, direction)))
            columns["teacher_error"] = np.where(np.isnan(cosines), 0.5, np.arccos(np.clip(cosines, -1, 1)) / np.pi)
    columns["weight_norm"][np.isnan(columns["weight_norm"])] = np.inf
    return columns


def _scaled_down(xp: Namespace, rows: Array) -> tuple[Array, Array]:
    """Each over a power of two, so that no bit changes and no square overflows; and that power, as [row, 1]."""
    largest = xp.amax(abs(rows), 1)[:, None]
    scale = xp.where(largest > 0, largest / (2 * xp.frexp(largest)[0]), 1.0)
    return rows / scale, scale


def _on_samples(
    problem: Problem, scoring: Scoring, models: Models, units: Array, samples: Samples, by_class: bool
) -> tuple[np.ndarray, np.ndarray, Columns]:
    """The loss [row], the least t z [row, head], and the errors."""
    backend, heads, size = problem.backend, problem.heads, samples.y.shape[1]
    draws, classes = backend.to_host(models.draw)[::heads], problem.class_indices(samples) if by_class else None
    step, parts = heads * max(1, SCORES_AT_ONCE // (heads * size)) if heads > 1 else len(units), []
    for begin in range(0, len(units), step):
        part = Models(*(each[begin : begin + step] for each in models))
        measures = backend.measure(scoring, part, units[begin : begin + step], samples)
        loss, error, missed, agreement = (backend.to_host(each).reshape(-1, heads) for each in measures[:4])
        misses = np.column_stack([error - missed, missed])[:, :2]  # by class, as shares of all the samples
        if heads > 1:
            wrong = measures.scores.reshape(-1, heads, size).argmax(1) != samples.y[part.draw[::heads]]
            error = backend.to_host(wrong.sum(1))[:, None] / size
            if classes is not None:
                rows, places = np.nonzero(backend.to_host(wrong))
                cells = rows * heads + classes[draws[begin // heads + rows], places]
                misses = np.bincount(cells, minlength=len(loss) * heads).reshape(-1, heads) / size
        parts.append((loss.mean(1), agreement, error[:, 0], misses))
    loss, agreement, error, misses = map(np.concatenate, zip(*parts, strict=True))
    errors = {"error": error}
    if classes is not None and problem.classes:
        shares = np.stack([np.bincount(each, minlength=problem.classes) for each in classes])[draws] / size
        errors["balanced_error"] = np.nanmean(np.round(misses * size) / np.round(shares * size), axis=1)
    return loss, agreement, errors
