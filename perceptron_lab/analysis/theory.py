"""What can be known about one draw of the data without training. A design matrix has the bias as a feature."""

import math
from collections.abc import Iterable, Iterator

import numpy as np
from scipy.optimize import nnls
from scipy.special import bdtr

from perceptron_lab.learning import optimum

TOUCHING = 1e-9  # a margin this small, after whitening, is rounding


def margins(design: np.ndarray, targets: Iterable[np.ndarray]) -> Iterator[float]:
    """Yield for each labelling the widest margin of any hyperplane through the origin, or 0 if none separates it."""
    # Whitening keeps separability, and stops badly scaled features from passing for a margin of zero.
    whitened = optimum.whiten(design)
    for labelling in targets:
        signs = labelling[:, None]
        is_separable = _distance_to_hull(whitened * signs) > TOUCHING
        yield _distance_to_hull(design * signs) if is_separable else 0.0


def _distance_to_hull(points: np.ndarray) -> float:
    """Return the distance from the origin to the points' convex hull, by Lawson and Hanson's method."""
    size = radius(points) or 1.0
    system = np.vstack([points.T / size, np.ones(len(points))])
    goal = np.append(np.zeros(points.shape[1]), 1.0)
    mixture, _ = nnls(system, goal, maxiter=20 * max(system.shape))
    return float(np.linalg.norm(mixture @ points) / mixture.sum())


def radius(design: np.ndarray) -> float:
    """Return the length of the longest sample."""
    return float(np.linalg.norm(design, axis=1).max())


def novikoff_bound(radius: float, margin: float) -> float:
    """Return the most updates that the perceptron rule can make from zero weights."""
    return (radius / margin) ** 2 if margin else math.inf


def largest_eigenvalue(design: np.ndarray) -> float:
    """Return X'X's largest eigenvalue. The summed full-batch delta rule is stable only at rates below 2 over it."""
    return float(np.linalg.norm(design, 2) ** 2)


def cover_share(samples: int, dimensions: int) -> float:
    """Return Cover's count: the share of labellings of points in general position that are separable."""
    return float(bdtr(min(dimensions, samples) - 1, samples - 1, 0.5))
