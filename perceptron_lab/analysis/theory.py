"""What can be known about one draw of the data without training. A design matrix has the bias as a feature."""

import math
from collections.abc import Iterable, Iterator

import numpy as np
from scipy.optimize import nnls
from scipy.special import bdtr

from perceptron_lab.learning import optimum

TOUCHING = 1e-9  # a margin this small, after whitening, is rounding


def margins(design: np.ndarray, targets: Iterable[np.ndarray]) -> Iterator[float]:
    """For each labelling, the widest margin of any hyperplane through the origin, or 0 if none separates it."""
    # Whitening keeps separability, and stops badly scaled features from passing for a margin of zero.
    whitened = optimum.whiten(design)
    for signs in (each[:, None] for each in targets):
        yield _distance_to_hull(design * signs) if _distance_to_hull(whitened * signs) > TOUCHING else 0.0


def _distance_to_hull(points: np.ndarray) -> float:
    """From the origin to the points' convex hull, by Lawson and Hanson's least-distance program."""
    size = radius(points) or 1.0
    system = np.vstack([points.T / size, np.ones(len(points))])
    mixture, _ = nnls(system, np.r_[np.zeros(points.shape[1]), 1.0], maxiter=20 * max(system.shape))
    return float(np.linalg.norm(mixture @ points) / mixture.sum())


def radius(design: np.ndarray) -> float:
    return float(np.linalg.norm(design, axis=1).max())


def novikoff_bound(radius: float, margin: float) -> float:
    """The most updates that the perceptron rule can make from zero weights."""
    return (radius / margin) ** 2 if margin else math.inf


def largest_eigenvalue(design: np.ndarray) -> float:
    """Of X'X. The delta rule on the summed full batch is stable at rates below 2 over this, and at no others."""
    return float(np.linalg.norm(design, 2) ** 2)


def cover_share(samples: int, dimensions: int) -> float:
    """Cover's count: the share of labellings of points in general position that are separable."""
    return float(bdtr(min(dimensions, samples) - 1, samples - 1, 0.5))
