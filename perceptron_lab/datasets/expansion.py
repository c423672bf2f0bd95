"""Features under a kernel. Nystroem's map makes any rule on them the same rule in the dual form."""

__lazy_modules__ = ["scipy.sparse", "scipy.spatial.distance"]

import functools
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from threadpoolctl import threadpool_limits

from perceptron_lab.datasets.conventions import Conventions
from perceptron_lab.datasets.narrowing import are_mostly_zeros
from perceptron_lab.datasets.record import Dataset, Draw, Outline, Samples, Streams
from perceptron_lab.datasets.sparse import SparseDraws, is_sparse_matrix, require_memory
from perceptron_lab.errors import InputError
from perceptron_lab.waiting import patiently

MOST_LANDMARKS = 2000
NEGLIGIBLE = 1e-13  # an eigenvalue this far below the largest is rounding


@dataclass(frozen=True, eq=False)
class Expansion:
    kernel: str
    degree: int
    gamma: float
    landmarks: Any  # [landmark, feature]: an array, or a sparse matrix
    whitening: np.ndarray  # [landmark, new feature]
    columns: np.ndarray | None = None  # the features of a row that count, unless all do

    @classmethod
    def learn(cls, x: Any, width: int, kernel: str, degree: int, gamma: float) -> Self:
        """The landmarks are evenly spaced rows of x. Where it has too few, the last features are zero."""
        rows = x.shape[0]
        count = min(rows, width)
        bare = cls(kernel, degree, gamma, x[np.arange(count) * rows // count], np.eye(0))
        with threadpool_limits(1):  # as more threads would round otherwise
            sizes, axes = np.linalg.eigh(bare._similarities(bare.landmarks))
            kept = sizes > NEGLIGIBLE * sizes[-1]
            whitening = (axes[:, kept] / np.sqrt(sizes[kept])) @ axes[:, kept].T
        return replace(bare, whitening=np.pad(whitening, [(0, 0), (0, width - count)]))

    def scores(self, x: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """`self(x) @ weights`, in little time and memory."""
        by_landmark = self.whitening @ weights
        parts = np.array_split(self._like_the_landmarks(x), 16)
        return np.concatenate([self._similarities(part) @ by_landmark for part in parts if len(part)])

    def __call__(self, x: Any) -> np.ndarray:
        require_memory("The expanded data", 2 * x.shape[0], self.landmarks.shape[0])
        with threadpool_limits(1):
            return self._similarities(self._like_the_landmarks(x)) @ self.whitening

    def _like_the_landmarks(self, x: Any) -> Any:
        return _stored(x, self.columns, is_sparse_matrix(self.landmarks))

    def _products(self, x: Any) -> np.ndarray:
        products = x @ self.landmarks.T
        return products.toarray() if is_sparse_matrix(products) else products

    def _squared_distances(self, x: Any) -> np.ndarray:
        if not is_sparse_matrix(x):
            return cdist(x, self.landmarks, "sqeuclidean")
        lengths = x.power(2).sum(axis=1)[:, None] + self.landmarks.power(2).sum(axis=1)
        return np.maximum(lengths - 2 * self._products(x), 0)

    def _similarities(self, x: Any) -> np.ndarray:
        if self.kernel == "rbf":
            return np.exp(-self.gamma * self._squared_distances(x))
        with np.errstate(over="ignore"):
            values = (self.gamma * self._products(x) + 1) ** self.degree
        if not values.max() < 1e280:
            raise InputError("The polynomial kernel overflows. Lower dataset.degree or dataset.gamma.")
        return values


def _stored(x: Any, columns: np.ndarray | None, sparse: bool) -> Any:
    """Those columns of the rows x, as a sparse matrix or as an array."""
    if columns is not None:
        x = x[:, columns]
    if sparse:
        return SparseDraws.of(x).matrix
    return SparseDraws(csr_array(x)).to_dense()[0] if is_sparse_matrix(x) else np.ascontiguousarray(x)


def _rows_of(samples: Samples, draw: int) -> Any:
    return samples.x[[draw]].matrix if samples.is_sparse else samples.x[draw]


@dataclass(frozen=True, eq=False)
class Expanded:
    plain: Dataset
    kernel: str
    degree: int
    gamma: float | None
    conventions: Conventions = field(default_factory=Conventions)
    is_legacy: bool = False  # TEMPORARY

    @functools.cached_property
    def outline(self) -> Outline:
        plain = self.plain.outline
        width = min(plain.samples, MOST_LANDMARKS)
        landmarks = f"all {width:,}" if width == plain.samples else f"only {width:,} of the {plain.samples:,}"
        said = [plain.description, f"{self.kernel} features, with {landmarks} training rows as landmarks"]
        return replace(
            plain,
            features=width,
            feature_names=tuple(f"landmark {index}" for index in range(width)),
            description="; ".join(filter(None, said)),
            is_sparse=False,
            largest_values=(1.0, plain.largest_values[1]),
        )

    def expansions_of(self, train: Samples) -> Iterator[Expansion]:
        """One for each draw, from its training rows alone."""
        conventions = getattr(self.plain, "conventions", self.conventions)  # TEMPORARY
        are_sparse = np.full(len(train.y), train.is_sparse and conventions.keeps_kernel_rows_sparse)
        if train.seen:
            are_sparse = are_mostly_zeros(train)
        for draw, sparse in enumerate(are_sparse):
            columns = np.flatnonzero(train.seen.used[draw]) if train.seen else None
            x = _stored(_rows_of(train, draw), columns, sparse)
            gamma = self.gamma or 1 / max(1, x.shape[1])
            expansion = Expansion.learn(x, self.outline.features, self.kernel, self.degree, gamma)
            yield replace(expansion, columns=columns)

    def draw(self, streams: Streams, fold: int = 0) -> Draw:
        sets = self.plain.draw(streams, fold).named()
        for name, samples in sets.items():
            if not samples.is_sparse:
                sets[name] = replace(samples, x=streams.arrays.to_host(samples.x))
        return patiently(lambda: self._expanded(sets), "Expanding the features.")

    def _expanded(self, sets: dict[str, Samples]) -> Draw:
        new = {name: np.empty((*samples.y.shape, self.outline.features)) for name, samples in sets.items()}
        for draw, expansion in enumerate(self.expansions_of(sets["train"])):
            for name, samples in sets.items():
                new[name][draw] = expansion(_rows_of(samples, draw))
        return Draw(**{name: Samples(new[name], samples.y, samples.weight) for name, samples in sets.items()})
