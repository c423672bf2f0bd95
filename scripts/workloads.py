"""The rows of the benchmark. Each is a sweep, given by the same keys to the command line and to the module."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import scipy.sparse


@dataclass(frozen=True)
class Workload:
    """One row of the benchmark: its data, its grid of models, and the peers that also train it."""

    family: str
    name: str
    floor: float  # the least speed-up over the fastest peer, unless we reach 70% of the product rate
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
        """Return x and y, for data that all seeds share."""
        rng = np.random.default_rng(self.samples + self.features)
        x = rng.standard_normal((self.samples, self.features))
        if self.data == "images":  # sparse pixels around ten prototypes; about 3% of steps are mistakes
            y = rng.integers(10, size=self.samples)
            prototypes = rng.standard_normal((10, self.features))
            x += 0.17 * prototypes[y] - 0.8
            return x.clip(0, 1, out=x), y
        direction = rng.standard_normal(self.features)
        side = x @ direction / np.linalg.norm(direction)
        if self.data == "small_margin":  # like sonar: positive, strongly correlated features, sorted by class
            rotation = np.linalg.qr(rng.standard_normal((self.features, self.features)))[0]
            by_class = np.argsort(side > 0, kind="stable")
            squashed = x[by_class] * np.geomspace(0.5, 0.0014, self.features)
            return 0.3 + squashed @ rotation, np.sign(side[by_class])
        x += 0.1 * np.sign(side)[:, None] * direction / np.linalg.norm(direction)  # opens a margin
        # Runs of a fixed length get data that is not separable, or they would soon have nothing left to do.
        is_flipped = (rng.random(self.samples) < 0.1) & (self.keys["stop"] == "never")
        return x, np.sign(side) * np.where(is_flipped, -1, 1)


ARRAY_PEERS = ("numba", "jax", "torch", "sklearn")


def equal_epochs(rule, features, models, samples=1000, epochs=20):
    """Return a workload in which every model trains for the same number of epochs."""
    keys = {"rule": rule, "order": "fixed", "stop": "never", "max_epochs": epochs}
    rates = (-4.5, float(np.log10(0.5 / (features + 1))), models)
    name = f"{rule}, {samples:,} x {features}"
    return Workload("equal", name, 2, samples, features, rates, keys, peers=ARRAY_PEERS)


def ragged(rule, features, seeds, samples=200, rates=32, name=""):
    """Return a workload in which each model stops when it has converged."""
    stop = "clean_epoch" if rule == "perceptron" else "loss_gap"
    keys = {"rule": rule, "order": "shuffled", "stop": stop}
    name = name or f"{rule}, {features} features"
    samples = max(samples, 2 * features)
    return Workload("ragged", name, 2, samples, features, (-4, 0, rates), keys, scales=(0.01, 0.1, 1), seeds=seeds)


def unshared(name, data, samples, features, **keys):
    """Return a workload in which every model draws its own data."""
    keys = {"rule": "perceptron", "stop": "clean_epoch", "tie": "mistake", **keys}
    return Workload("unshared", name, 2, samples, features, (0, 0, 1), keys, scales=(0,), seeds=100_000, data=data)


def option(name, floor=2, rates=(-4, -2, 32), **keys):
    """Return a workload that times one option of training."""
    keys = {"rule": "delta", "order": "shuffled", "stop": "never", "max_epochs": 30, **keys}
    return Workload("options", name, floor, 500, 20, rates, keys, scales=(0.01, 0.1, 1), seeds=32)


def random_shapes(rng, count):
    """Yield workloads of sizes that nobody tuned for."""
    for _ in range(count):
        rule = str(rng.choice(["perceptron", "delta"]))
        features = int(2 ** rng.uniform(0.5, 8)) | 1  # odd, so that it fills no vector evenly
        samples = int(rng.choice([150, 1000, 20_000]))
        rates = int(rng.choice([5, 33]))
        cost_of_a_seed = samples * (features + 10) * rates
        seeds = max(2, int(3e7 / cost_of_a_seed))
        work = ragged(rule, features, seeds, samples, rates, f"{rule}, {samples} x {features}, {rates} rates")
        yield replace(work, family="random", keys=work.keys | {"max_epochs": 100})


def bag_of_words(rows, words, length):
    """Return counts of words that occur as often as one over their rank, and labels from a noisy linear rule."""
    rng = np.random.default_rng(rows)
    frequencies = 1 / np.arange(10, words + 10)
    column_of_rank = rng.permutation(words)
    ranks = rng.choice(words, rows * length, p=frequencies / frequencies.sum())
    positions = (np.arange(rows).repeat(length), column_of_rank[ranks])
    x = scipy.sparse.csr_matrix((np.ones(len(ranks)), positions), (rows, words))
    side = x @ rng.standard_normal(words)
    noise = rng.standard_normal(rows) * side.std() / 2
    return x, np.sign(side - np.median(side) + noise)


def large_tables():
    """Yield the names and contents of tables that are each about 100 MB as a CSV."""
    rng = np.random.default_rng(0)
    shades = rng.integers(256, size=(55_000, 784))
    is_inked = rng.random(shades.shape) < 0.2
    for name, x, labels in (
        ("pixels", np.where(is_inked, shades, 0), range(10)),
        ("numbers with 6 decimals", rng.normal(size=(520_000, 20)).round(6), ["yes", "no"]),
        ("numbers with 17 digits", rng.normal(size=(100_000, 50)), [0, 1]),
    ):
        table = pd.DataFrame(x).assign(label=rng.choice(labels, len(x)))
        yield f"{len(x):,} x {x.shape[1]} {name}", table


FIXED = {"rule": "perceptron", "order": "fixed"}
SMALL_RATES = (-5, -3, 32)
WORKLOADS = [
    ragged("perceptron", features=4, seeds=400),
    ragged("perceptron", features=10, seeds=200),
    ragged("perceptron", features=60, seeds=50),
    ragged("perceptron", features=200, seeds=8),
    ragged("delta", features=4, seeds=100),
    ragged("delta", features=10, seeds=50),
    ragged("delta", features=60, seeds=6),
    ragged("delta", features=200, seeds=2),
    equal_epochs("perceptron", features=2, models=32768),
    equal_epochs("perceptron", features=60, models=4096),
    equal_epochs("perceptron", features=784, models=256),
    equal_epochs("perceptron", features=784, models=128, samples=10_000, epochs=4),
    equal_epochs("delta", features=2, models=32768),
    equal_epochs("delta", features=60, models=4096),
    equal_epochs("delta", features=784, models=256),
    equal_epochs("delta", features=784, models=128, samples=10_000, epochs=4),
    unshared("Caltech, 100 x 2", "line", 100, 2, order="random"),
    unshared("Cover, 40 x 20", "random_labels", 40, 20, order="shuffled", max_epochs=100),
    Workload(
        "long",
        "one run, 208 x 60",
        floor=2,
        samples=208,
        features=60,
        rates=(0, 0, 1),
        keys=FIXED | {"tie": "mistake", "stop": "clean_epoch", "max_epochs": 10**6},
        scales=(0,),
        data="small_margin",
    ),
    Workload(
        "images",
        "60,000 x 784, ten classes",
        floor=2,
        samples=60_000,
        features=784,
        rates=(-3, -1, 3),
        keys=FIXED | {"stop": "never", "max_epochs": 5},
        data="images",
        peers=("numba", "sklearn"),
    ),
    *(option(rule, rule=rule) for rule in ("l1", "hinge", "logistic", "passive_aggressive")),
    *(option(name, schedule=name) for name in ("inverse_epoch", "inverse_scaling", "exponential")),
    option("batch of 16", batch_size=16),
    option("full batch", batch_size=500),
    option("average", rule="perceptron", keep="average"),
    option("pocket", rule="perceptron", keep="pocket"),
    option("momentum", rates=SMALL_RATES, optimizer="momentum"),
    *(option(f"{name} penalty", penalty=name) for name in ("l2", "l1")),
    *(option(name, floor=1, rates=SMALL_RATES, optimizer=name) for name in ("adagrad", "rmsprop", "adam", "spherical")),
    option("exponentiated", floor=1, rates=SMALL_RATES, optimizer="exponentiated", rule="perceptron"),
]
