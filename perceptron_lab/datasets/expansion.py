"""Features under a kernel. Nystroem's map makes any rule on them the same rule in the dual form."""

__lazy_modules__ = ["scipy.spatial.distance"]

import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.spatial.distance import cdist
from threadpoolctl import threadpool_limits

from perceptron_lab.datasets.conventions import Conventions
from perceptron_lab.datasets.narrowing import are_mostly_zeros
from perceptron_lab.datasets.record import DataInfo, Dataset, Draw, Samples, Streams
from perceptron_lab.datasets.sparse import as_matrix, is_sparse_matrix, require_memory
from perceptron_lab.errors import InputError
from perceptron_lab.waiting import patiently

MOST_LANDMARKS = 2000
NEGLIGIBLE = 1e-13  # an eigenvalue this far below the largest is rounding
LARGEST_SIMILARITY = 1e280  # which leaves room for sums of them
SCORING_PIECES = 16


@dataclass(frozen=True, eq=False)
class Expansion:
    """The map from a row to its kernel features: its similarity to each landmark, whitened."""

    kernel: str
    degree: int
    gamma: float
    landmarks: Any  # [landmark, feature]: an array, or a sparse matrix
    whitening: np.ndarray  # [landmark, new feature]
    columns: np.ndarray | None = None  # the features of a row that count, unless all do

    @classmethod
    def learn(cls, x: Any, width: int, kernel: str, degree: int, gamma: float) -> Self:
        """The map whose landmarks are evenly spaced rows of x. Where x has too few, the last features are zero."""
        rows = x.shape[0]
        count = min(rows, width)
        landmarks = x[np.arange(count) * rows // count]
        unwhitened = cls(kernel, degree, gamma, landmarks, whitening=np.eye(0))
        with threadpool_limits(1):  # as more threads would round otherwise
            whitening = _inverse_square_root(*np.linalg.eigh(unwhitened._similarities(landmarks)))
        padded = np.pad(whitening, [(0, 0), (0, width - count)])
        return replace(unwhitened, whitening=padded)

    def __call__(self, x: Any) -> np.ndarray:
        """The kernel features [row, new feature] of rows x."""
        require_memory("The expanded data", 2 * x.shape[0], self.landmarks.shape[0])
        with threadpool_limits(1):
            return self._similarities(self._like_the_landmarks(x)) @ self.whitening

    def scores(self, x: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The same as `self(x) @ weights`, in little time and memory."""
        landmark_weights = self.whitening @ weights
        pieces = np.array_split(self._like_the_landmarks(x), SCORING_PIECES)
        scores = [self._similarities(piece) @ landmark_weights for piece in pieces if len(piece)]
        return np.concatenate(scores)

    def _like_the_landmarks(self, x: Any) -> Any:
        return _take_columns(x, self.columns, sparse=is_sparse_matrix(self.landmarks))

    def _similarities(self, x: Any) -> np.ndarray:
        """The kernel of each row with each landmark."""
        if self.kernel == "rbf":
            return np.exp(-self.gamma * self._squared_distances(x))
        with np.errstate(over="ignore"):
            values = (self.gamma * self._products(x) + 1) ** self.degree
        if not values.max() < LARGEST_SIMILARITY:  # or is NaN
            raise InputError("The polynomial kernel overflows. Lower dataset.degree or dataset.gamma.")
        return values

    def _products(self, x: Any) -> np.ndarray:
        products = x @ self.landmarks.T
        return products.toarray() if is_sparse_matrix(products) else products

    def _squared_distances(self, x: Any) -> np.ndarray:
        if not is_sparse_matrix(x):
            return cdist(x, self.landmarks, "sqeuclidean")
        squared_lengths = x.power(2).sum(axis=1)[:, None] + self.landmarks.power(2).sum(axis=1)
        return np.maximum(squared_lengths - 2 * self._products(x), 0)


def _inverse_square_root(eigenvalues: np.ndarray, eigenvectors: np.ndarray) -> np.ndarray:
    """The inverse square root of a symmetric matrix, in the directions that are more than rounding."""
    is_kept = eigenvalues > NEGLIGIBLE * eigenvalues[-1]
    scaled = eigenvectors[:, is_kept] / np.sqrt(eigenvalues[is_kept])
    return scaled @ eigenvectors[:, is_kept].T


def _take_columns(x: Any, columns: np.ndarray | None, sparse: bool) -> Any:
    """Those columns of the rows x, or all, as a sparse matrix or as an array."""
    if columns is not None:
        x = x[:, columns]
    return as_matrix(x, sparse)


def _rows_of(samples: Samples, draw: int) -> Any:
    """One draw's features, as a matrix."""
    return samples.x[[draw]].matrix if samples.is_sparse else samples.x[draw]


@dataclass(frozen=True, eq=False)
class Expanded:
    """A dataset whose features are another's under a kernel."""

    plain: Dataset
    kernel: str
    degree: int
    gamma: float | None  # None for one over the number of features
    conventions: Conventions

    @functools.cached_property
    def data_info(self) -> DataInfo:
        plain = self.plain.data_info
        width = min(plain.samples, MOST_LANDMARKS)
        landmarks = f"all {width:,}" if width == plain.samples else f"only {width:,} of the {plain.samples:,}"
        description = f"{self.kernel} features, with {landmarks} training rows as landmarks"
        if plain.description:
            description = f"{plain.description}; {description}"
        _, largest_target = plain.largest_values
        return replace(
            plain,
            features=width,
            feature_names=tuple(f"landmark {index}" for index in range(width)),
            description=description,
            is_sparse=False,
            largest_values=(1.0, largest_target),
        )

    def draw(self, streams: Streams, fold: int = 0) -> Draw:
        sets = self.plain.draw(streams, fold).named()
        for name, samples in sets.items():
            if not samples.is_sparse:
                sets[name] = replace(samples, x=streams.arrays.to_host(samples.x))
        return patiently(lambda: self._expand(sets), "Expanding the features.")

    def expansions_of(self, train: Samples) -> Iterator[Expansion]:
        """An expansion for each draw, learnt from its training rows alone."""
        for draw, sparse in enumerate(self._are_sparse(train)):
            columns = np.flatnonzero(train.seen.used[draw]) if train.seen else None
            x = _take_columns(_rows_of(train, draw), columns, sparse)
            gamma = self.gamma or 1 / max(1, x.shape[1])
            expansion = Expansion.learn(x, self.data_info.features, self.kernel, self.degree, gamma)
            yield replace(expansion, columns=columns)

    def _are_sparse(self, train: Samples) -> np.ndarray:
        """Whether each draw's kernel is computed from sparse rows."""
        if train.seen:
            return are_mostly_zeros(train)
        return np.full(len(train.y), train.is_sparse and self.conventions.keeps_kernel_rows_sparse)

    def _expand(self, sets: dict[str, Samples]) -> Draw:
        expanded = {}
        for name, samples in sets.items():
            x = np.empty((*samples.y.shape, self.data_info.features))
            expanded[name] = Samples(x, samples.y, samples.weight)
        for draw, expansion in enumerate(self.expansions_of(sets["train"])):
            for name, samples in sets.items():
                expanded[name].x[draw] = expansion(_rows_of(samples, draw))
        return Draw(**expanded)
