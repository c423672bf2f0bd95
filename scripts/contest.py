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


class Timing(NamedTuple):
    seconds: float
    weights: np.ndarray  # [model, feature + 1]
    epochs: np.ndarray  # [model]


def best_time(action, repeats):
    """The least of some timings after a first, untimed call that compiles; and what the action gives."""
    result, times = action(), []
    while len(times) < repeats and sum(times) < 3:
        began = time.perf_counter()
        result = action()
        times.append(time.perf_counter() - began)
    return min(times), result


@dataclass
class Contest:
    work: Workload
    dtype: str
    device: str = "cpu"
    threads: int = 1
    repeats: int = 3

    def __post_init__(self):
        work = self.work
        grid = np.meshgrid(np.arange(work.seeds), work.scales, np.logspace(*work.rates), indexing="ij")
        self.seed, self.scale, self.lr = (each.ravel() for each in grid)
        self.heads = 10 if work.data == "images" else 1
        if not work.draws_for_each_seed:
            x, self.y = work.arrays()
            self.x = x.astype(self.dtype, copy=False)

    def module(self):
        numbers = {"seed": self.seed, "scale": self.scale, "classes": max(2, self.heads), "dtype": self.dtype}
        return PerceptronBatch(
            self.work.features, self.lr, device=self.device, threads=self.threads, **numbers, **self.work.keys
        )

    def ours(self):
        """The timing of `fit`, and of drawing the data if each seed has its own."""
        model = self.module()
        start = model.weight.clone(), model.bias.clone()

        def fit():
            model.weight, model.bias = (each.clone() for each in start)
            model.fit(*(self._draw() if self.work.draws_for_each_seed else (self.x, self.y)))
            return model.epochs[0].item()  # which waits for a card

        seconds, _ = best_time(fit, self.repeats)
        return Timing(seconds, _flat_weights(model), np.repeat(model.epochs.cpu().numpy(), self.heads))

    def data_keys(self):
        keys = {"samples": self.work.samples, "test_samples": 0, "resample": True}
        return keys | ({"noise": 0.0} if self.work.data == "line" else {"features": self.work.features})

    def _draw(self):
        streams = Streams(open_backend(self.device, self.work.features, self.threads), self.seed)
        train = open_dataset({"name": self.work.data, **self.data_keys()}, True).draw(streams).train
        return train.x, train.y

    def peer(self, train):
        work, known = self.work, {each.name for each in fields(peers.Options)}
        options = peers.Options(
            **{"max_epochs": 1000, "dtype": self.dtype} | {k: v for k, v in work.keys.items() if k in known}
        )
        lr, seed = (np.repeat(each, self.heads) for each in (self.lr.astype(self.dtype), self.seed))
        task = peers.Task(options, None, None, _flat_weights(self.module()), lr, seed, 0.0, self.threads)
        if work.draws_for_each_seed:

            def draw_and_train():
                x, y = peer_streams.numba_data(self.seed, work.samples, work.features, work.data == "line")
                return train(
                    replace(task, x=x.astype(self.dtype, copy=False), targets=y.astype(self.dtype, copy=False))
                )

            seconds, answer = best_time(draw_and_train, self.repeats)
        else:
            targets = np.where(self.y == np.arange(10)[:, None], 1, -1) if self.heads > 1 else self.y[None]
            task = replace(task, x=self.x[None], targets=targets.astype(self.dtype), goal=self._goal())
            seconds, answer = best_time(lambda: train(task), self.repeats)
        weights, epochs = (np.asarray(each.cpu() if torch.is_tensor(each) else each) for each in answer)
        return Timing(seconds, weights.reshape(-1, work.features + 1), epochs.ravel())

    def _goal(self):
        if self.work.keys["stop"] != "loss_gap":
            return 0.0
        design = np.column_stack([self.x, np.ones(len(self.x))])
        best = np.mean((design @ np.linalg.lstsq(design, self.y)[0] - self.y) ** 2)
        return best + 1e-3 * (self.y.var() - best)

    def speed(self, timing):
        """In millions of steps a second."""
        return timing.epochs.sum() * self.work.samples / timing.seconds / 1e6

    def compare(self, available):
        """Our seconds; our speed and each peer's; and the peers whose answers differ."""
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
        """Whether the answers match. One rounding can flip a decision and change a run, as is common in float32."""
        models = len(theirs.epochs)  # a peer may train only the first
        weights = ours.weights[:models]
        epochs = ours.epochs[:models]
        with np.errstate(all="ignore"):
            size = np.linalg.norm(weights.astype(float), axis=1)
            distance = np.where(
                size < 1e4 * (1 + np.median(np.nan_to_num(size))),
                np.linalg.norm(weights - theirs.weights, axis=1) / size,
                0,
            )
        if self.dtype == "float64":
            return np.mean((np.nan_to_num(distance) < 1e-6) & (epochs == theirs.epochs)) >= 0.98
        return np.median(np.nan_to_num(distance)) < 0.2 and abs(epochs.sum() / theirs.epochs.sum() - 1) < 0.1


def _flat_weights(model):
    return torch.cat([model.weight, model.bias[..., None]], -1).reshape(-1, model.features + 1).cpu().numpy()
