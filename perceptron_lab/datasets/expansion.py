"""Features under a kernel. Nystroem's map makes any rule on them the same rule in the dual form."""

__lazy_modules__ = ["scipy.spatial.distance"]

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.spatial.distance import cdist
from threadpoolctl import threadpool_limits

from perceptron_lab.datasets.record import Dataset, Draw, Outline, Samples, Streams
from perceptron_lab.datasets.sparse import require_memory
from perceptron_lab.errors import InputError
from perceptron_lab.waiting import patiently

MOST_LANDMARKS = 2000
NEGLIGIBLE = 1e-13  # an eigenvalue this far below the largest is rounding


@dataclass(frozen=True, eq=False)
class Expansion:
    kernel: str
    degree: int
    gamma: float
    landmarks: np.ndarray  # [landmark, feature]
    whitening: np.ndarray  # [landmark, new feature]

    @classmethod
    def learn(cls, x: np.ndarray, width: int, kernel: str, degree: int, gamma: float) -> Self:
        """The landmarks are evenly spaced rows of x. Where it has too few, the last features are zero."""
        count = min(len(x), width)
        bare = cls(kernel, degree, gamma, x[np.arange(count) * len(x) // count], np.eye(0))
        with threadpool_limits(1):  # as more threads would round otherwise
            sizes, axes = np.linalg.eigh(bare._similarities(bare.landmarks))
            kept = sizes > NEGLIGIBLE * sizes[-1]
            whitening = (axes[:, kept] / np.sqrt(sizes[kept])) @ axes[:, kept].T
        return replace(bare, whitening=np.pad(whitening, [(0, 0), (0, width - count)]))

    def scores(self, x: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """`self(x) @ weights`, in little time and memory."""
        by_landmark = self.whitening @ weights
        return np.concatenate([self._similarities(part) @ by_landmark for part in np.array_split(x, 16) if len(part)])

    def __call__(self, x: np.ndarray) -> np.ndarray:
        require_memory("The expanded data", 2 * len(x), len(self.landmarks))
        with threadpool_limits(1):
            return self._similarities(x) @ self.whitening

    def _similarities(self, x: np.ndarray) -> np.ndarray:
        if self.kernel == "rbf":
            return np.exp(-self.gamma * cdist(x, self.landmarks, "sqeuclidean"))
        with np.errstate(over="ignore"):
            values = (self.gamma * (x @ self.landmarks.T) + 1) ** self.degree
        if not values.max() < 1e280:
            raise InputError("The polynomial kernel overflows. Lower dataset.degree or dataset.gamma.")
        return values


@dataclass(frozen=True, eq=False)
class Expanded:
    plain: Dataset
    kernel: str
    degree: int
    gamma: float | None

    @property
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

    def expansion_of(self, x: np.ndarray) -> Expansion:
        """From one draw's training rows."""
        return Expansion.learn(x, self.outline.features, self.kernel, self.degree, self.gamma or 1 / x.shape[1])

    def draw(self, streams: Streams, fold: int = 0) -> Draw:
        def on_host(samples: Samples) -> Any:
            x = samples.x
            return x.to_dense() if samples.is_sparse else x if isinstance(x, np.ndarray) else streams.arrays.to_host(x)

        def expanded(plain: Draw) -> Draw:
            sets = {name: on_host(each) for name, each in plain.named().items()}
            new = {name: np.empty((*x.shape[:2], self.outline.features)) for name, x in sets.items()}
            for draw, train in enumerate(sets["train"]):
                expansion = self.expansion_of(train)
                for name, x in sets.items():
                    new[name][draw] = expansion(x[draw])
            return Draw(**{name: replace(each, x=new[name], teacher=None) for name, each in plain.named().items()})

        plain = self.plain.draw(streams, fold)
        return patiently(lambda: expanded(plain), "Expanding the features.")
