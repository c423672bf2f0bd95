"""One workload, trained by perceptron_lab and by its peers: how long each takes, and whether they agree."""

import time
from dataclasses import dataclass, fields, replace
from typing import NamedTuple

import numpy as np
import peer_streams
import peers
import torch
from workloads import Workload

from perceptron_lab import PerceptronBatch
from perceptron_lab.backends import open_backend
from perceptron_lab.datasets import open_dataset
from perceptron_lab.datasets.record import Streams

ENOUGH_SECONDS = 3  # of timings, after which no more are taken
IMAGE_CLASSES = 10
# The package's defaults, which the peers must be told.
MAX_EPOCHS = 1000
LOSS_GAP_TOLERANCE = 1e-3


class Timing(NamedTuple):
    """How long a training took, and what it gave."""

    seconds: float
    weights: np.ndarray  # [model, feature + 1]
    epochs: np.ndarray  # [model]


def best_time(action, repeats):
    """Return the least of some timings of the action, and its result. A first, untimed call compiles."""
    result = action()
    times = []
    while len(times) < repeats and sum(times) < ENOUGH_SECONDS:
        began = time.perf_counter()
        result = action()
        times.append(time.perf_counter() - began)
    return min(times), result


@dataclass
class Contest:
    """A workload with its data and its models' settings, ready for us or for a peer to train."""

    work: Workload
    dtype: str
    device: str = "cpu"
    threads: int = 1
    repeats: int = 3

    def __post_init__(self):
        work = self.work
        grid = np.meshgrid(np.arange(work.seeds), work.scales, np.logspace(*work.rates), indexing="ij")
        self.seed, self.scale, self.lr = (axis.ravel() for axis in grid)
        self.heads = IMAGE_CLASSES if work.data == "images" else 1
        if not work.draws_for_each_seed:
            x, self.y = work.arrays()
            self.x = x.astype(self.dtype, copy=False)

    def module(self):
        """Return our models, untrained."""
        return PerceptronBatch(
            self.work.features,
            self.lr,
            device=self.device,
            threads=self.threads,
            seed=self.seed,
            scale=self.scale,
            classes=max(2, self.heads),
            dtype=self.dtype,
            **self.work.keys,
        )

    def ours(self):
        """Return the timing of our `fit`. It includes drawing the data, if each seed has its own."""
        model = self.module()
        start_weight = model.weight.clone()
        start_bias = model.bias.clone()

        def fit():
            model.weight = start_weight.clone()
            model.bias = start_bias.clone()
            model.fit(*self._our_data())
            return model.epochs[0].item()  # which waits for a card

        seconds, _ = best_time(fit, self.repeats)
        epochs = np.repeat(model.epochs.cpu().numpy(), self.heads)
        return Timing(seconds, _flat_weights(model), epochs)

    def data_keys(self):
        """Return the keys of the dataset, for a workload that draws afresh for each seed."""
        keys = {"samples": self.work.samples, "test_samples": 0, "resample": True}
        if self.work.data == "line":
            return keys | {"noise": 0.0}
        return keys | {"features": self.work.features}

    def _our_data(self):
        if not self.work.draws_for_each_seed:
            return self.x, self.y
        streams = Streams(open_backend(self.device, self.work.features, self.threads), self.seed)
        dataset = open_dataset({"name": self.work.data, **self.data_keys()}, wants_classes=True)
        train = dataset.draw(streams).train
        return train.x, train.y

    def peer(self, train):
        """Return the timing of a peer. It includes drawing the data, if each seed has its own."""
        task = self._task_without_data()
        if self.work.draws_for_each_seed:
            seconds, answer = best_time(lambda: train(self._with_drawn_data(task)), self.repeats)
        else:
            task = self._with_shared_data(task)
            seconds, answer = best_time(lambda: train(task), self.repeats)
        weights, epochs = map(_on_host, answer)
        return Timing(seconds, weights.reshape(-1, self.work.features + 1), epochs.ravel())

    def _task_without_data(self):
        """Return the peers' task, in which each head is a model of its own."""
        option_names = {field.name for field in fields(peers.Options)}
        keys = {"max_epochs": MAX_EPOCHS, "dtype": self.dtype}
        keys |= {key: value for key, value in self.work.keys.items() if key in option_names}
        return peers.Task(
            peers.Options(**keys),
            x=None,
            targets=None,
            start=_flat_weights(self.module()),
            lr=np.repeat(self.lr.astype(self.dtype), self.heads),
            seed=np.repeat(self.seed, self.heads),
            goal=0.0,
            threads=self.threads,
        )

    def _with_drawn_data(self, task):
        work = self.work
        x, y = peer_streams.numba_data(self.seed, work.samples, work.features, work.data == "line")
        return replace(task, x=x.astype(self.dtype, copy=False), targets=y.astype(self.dtype, copy=False))

    def _with_shared_data(self, task):
        if self.heads > 1:
            is_of_class = self.y == np.arange(self.heads)[:, None]
            targets = np.where(is_of_class, 1, -1)
        else:
            targets = self.y[None]
        return replace(task, x=self.x[None], targets=targets.astype(self.dtype), goal=self._goal())

    def _goal(self):
        """Return the squared loss at which `stop=loss_gap` stops."""
        if self.work.keys["stop"] != "loss_gap":
            return 0.0
        design = np.column_stack([self.x, np.ones(len(self.x))])
        best_weights = np.linalg.lstsq(design, self.y)[0]
        least_loss = np.mean((design @ best_weights - self.y) ** 2)
        return least_loss + LOSS_GAP_TOLERANCE * (self.y.var() - least_loss)

    def speed(self, timing):
        """Return the speed in millions of steps a second."""
        return timing.epochs.sum() * self.work.samples / timing.seconds / 1e6

    def compare(self, available):
        """Return our seconds, our speed and each peer's, and the names of the peers whose answers differ."""
        ours = self.ours()
        speeds = {"ours": self.speed(ours)}
        differing = []
        for name, train in available.items():
            theirs = self.peer(train)
            speeds[name] = self.speed(theirs)
            if not self.agree(ours, theirs):
                differing.append(name)
        return ours.seconds, speeds, differing

    def agree(self, ours, theirs):
        """Return whether the answers match, but for rounding, which can flip a decision and so change a run."""
        models = len(theirs.epochs)  # a peer may train only the first
        epochs = ours.epochs[:models]
        distances = _relative_distances(ours.weights[:models], theirs.weights)
        if self.dtype == "float64":
            is_same = (distances < 1e-6) & (epochs == theirs.epochs)
            return np.mean(is_same) >= 0.98
        # In float32 such flips are common, so the runs need only be alike on the whole.
        epoch_ratio = epochs.sum() / theirs.epochs.sum()
        return np.median(distances) < 0.2 and abs(epoch_ratio - 1) < 0.1


@np.errstate(all="ignore")
def _relative_distances(weights, peer_weights):
    """Return how far each model's weights lie from the peer's, over their length; or 0 where they have diverged."""
    lengths = np.linalg.norm(weights.astype(float), axis=1)
    usual_length = np.median(np.nan_to_num(lengths))
    is_bounded = lengths < 1e4 * (1 + usual_length)
    distances = np.linalg.norm(weights - peer_weights, axis=1) / lengths
    return np.nan_to_num(np.where(is_bounded, distances, 0))


def _flat_weights(model):
    """Return the weights as [model and head, feature + 1], with the bias last."""
    weights = torch.cat([model.weight, model.bias[..., None]], -1)
    return weights.reshape(-1, model.features + 1).cpu().numpy()


def _on_host(array):
    return np.asarray(array.cpu() if torch.is_tensor(array) else array)
