"""The rows of the benchmark. Each is a sweep, given by the same keys to the command line and to the module."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import scipy.sparse


@dataclass(frozen=True)
class Workload:
    family: str
    name: str
    floor: float  # over the fastest peer, unless we reach 70% of the product rate
    samples: int
    features: int
    rates: tuple[float, float, int]  # as for logspace
    keys: dict = field(default_factory=dict)
    scales: tuple[float, ...] = (0.1,)
    seeds: int = 1
    data: str = "teacher"  # or small_margin, images, or a generator that draws afresh for each seed
    peers: tuple[str, ...] = ("numba",)

    @property
    def draws_for_each_seed(self):
        return self.data in ("line", "random_labels")

    def arrays(self):
        """x and y, for data that all seeds share."""
        rng = np.random.default_rng(self.samples + self.features)
        x = rng.standard_normal((self.samples, self.features))
        if self.data == "images":  # sparse pixels around ten prototypes; about 3% of steps are mistakes
            y = rng.integers(10, size=self.samples)
            x += 0.17 * rng.standard_normal((10, self.features))[y] - 0.8
            return x.clip(0, 1, out=x), y
        direction = rng.standard_normal(self.features)
        side = x @ direction / np.linalg.norm(direction)
        if self.data == "small_margin":  # like sonar: positive, strongly correlated features, sorted by class
            rotation = np.linalg.qr(rng.standard_normal((self.features, self.features)))[0]
            by_class = np.argsort(side > 0, kind="stable")
            return 0.3 + (x[by_class] * np.geomspace(0.5, 0.0014, self.features)) @ rotation, np.sign(side[by_class])
        x += 0.1 * np.sign(side)[:, None] * direction / np.linalg.norm(direction)
        # Runs of a fixed length get data that is not separable, or they would soon have nothing left to do.
        is_flipped = (rng.random(self.samples) < 0.1) & (self.keys["stop"] == "never")
        return x, np.sign(side) * np.where(is_flipped, -1, 1)


ARRAY_PEERS = ("numba", "jax", "torch", "sklearn")


def equal_epochs(rule, features, models, samples=1000, epochs=20):
    keys = {"rule": rule, "order": "fixed", "stop": "never", "max_epochs": epochs}
    rates = (-4.5, float(np.log10(0.5 / (features + 1))), models)
    return Workload("equal", f"{rule}, {samples:,} x {features}", 2, samples, features, rates, keys, peers=ARRAY_PEERS)


def ragged(rule, features, seeds, samples=200, rates=32, name=""):
    keys = {"rule": rule, "order": "shuffled", "stop": "clean_epoch" if rule == "perceptron" else "loss_gap"}
    name, samples = name or f"{rule}, {features} features", max(samples, 2 * features)
    return Workload("ragged", name, 2, samples, features, (-4, 0, rates), keys, (0.01, 0.1, 1), seeds)


def unshared(name, data, samples, features, **keys):
    keys = {"rule": "perceptron", "stop": "clean_epoch", "tie": "mistake", **keys}
    return Workload("unshared", name, 2, samples, features, (0, 0, 1), keys, (0,), 100_000, data)


def option(name, floor=2, rates=(-4, -2, 32), **keys):
    keys = {"rule": "delta", "order": "shuffled", "stop": "never", "max_epochs": 30, **keys}
    return Workload("options", name, floor, 500, 20, rates, keys, (0.01, 0.1, 1), 32)


def random_shapes(rng, count):
    """Sizes that nobody tuned for."""
    for _ in range(count):
        rule, features = str(rng.choice(["perceptron", "delta"])), int(2 ** rng.uniform(0.5, 8)) | 1
        samples, rates = int(rng.choice([150, 1000, 20_000])), int(rng.choice([5, 33]))
        seeds = max(2, int(3e7 / (samples * (features + 10) * rates)))
        shape = ragged(rule, features, seeds, samples, rates, f"{rule}, {samples} x {features}, {rates} rates")
        yield Workload(**vars(shape) | {"family": "random", "keys": shape.keys | {"max_epochs": 100}})


def bag_of_words(rows, words, length):
    """Words that occur as often as one over their rank, and labels from a noisy linear rule."""
    rng, chances = np.random.default_rng(rows), 1 / np.arange(10, words + 10)
    used = rng.permutation(words)[rng.choice(words, rows * length, p=chances / chances.sum())]
    x = scipy.sparse.csr_matrix((np.ones(len(used)), (np.arange(rows).repeat(length), used)), (rows, words))
    side = x @ rng.standard_normal(words)
    return x, np.sign(side - np.median(side) + rng.standard_normal(rows) * side.std() / 2)


def large_tables():
    """Each is about 100 MB as a CSV."""
    rng = np.random.default_rng(0)
    pixels = rng.integers(256, size=(55_000, 784)) * (rng.random((55_000, 784)) < 0.2)
    for name, x, labels in (
        ("pixels", pixels, range(10)),
        ("numbers with 6 decimals", rng.normal(size=(520_000, 20)).round(6), ["yes", "no"]),
        ("numbers with 17 digits", rng.normal(size=(100_000, 50)), [0, 1]),
    ):
        yield f"{len(x):,} x {x.shape[1]} {name}", pd.DataFrame(x).assign(label=rng.choice(labels, len(x)))


FIXED = {"rule": "perceptron", "order": "fixed"}
WORKLOADS = [
    *(ragged("perceptron", features, seeds) for features, seeds in ((4, 400), (10, 200), (60, 50), (200, 8))),
    *(ragged("delta", features, seeds) for features, seeds in ((4, 100), (10, 50), (60, 6), (200, 2))),
    *(
        equal_epochs(rule, *shape)
        for rule in ("perceptron", "delta")
        for shape in ((2, 32768), (60, 4096), (784, 256), (784, 128, 10_000, 4))
    ),
    unshared("Caltech, 100 x 2", "line", 100, 2, order="random"),
    unshared("Cover, 40 x 20", "random_labels", 40, 20, order="shuffled", max_epochs=100),
    Workload(
        "long", "one run, 208 x 60", 2, 208, 60, (0, 0, 1),
        FIXED | {"tie": "mistake", "stop": "clean_epoch", "max_epochs": 10**6}, (0,), data="small_margin",
    ),
    Workload(
        "images", "60,000 x 784, ten classes", 2, 60_000, 784, (-3, -1, 3),
        FIXED | {"stop": "never", "max_epochs": 5}, data="images", peers=("numba", "sklearn"),
    ),
    *(option(rule, rule=rule) for rule in ("l1", "hinge", "logistic", "passive_aggressive")),
    *(option(name, schedule=name) for name in ("inverse_epoch", "inverse_scaling", "exponential")),
    option("batch of 16", batch_size=16),
    option("full batch", batch_size=500),
    option("average", rule="perceptron", keep="average"),
    option("pocket", rule="perceptron", keep="pocket"),
    option("momentum", rates=(-5, -3, 32), optimizer="momentum"),
    *(option(f"{name} penalty", penalty=name) for name in ("l2", "l1")),
    *(option(name, 1, (-5, -3, 32), optimizer=name) for name in ("adagrad", "rmsprop", "adam", "spherical")),
    option("exponentiated", 1, (-5, -3, 32), optimizer="exponentiated", rule="perceptron"),
]  # fmt: skip
