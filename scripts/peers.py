"""The same perceptrons in JAX, torch and scikit-learn, as fast as we can make them, with no code of the package.

A peer takes a `Task` and gives (weights [model, feature + 1], epochs [model]). It may train only the first models.
On a card, it keeps its inputs, orders and graph from an untimed first call, and leaves its answer there.
"""

import functools
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import jax
import numpy as np
import torch
from peer_streams import order_table, orders_of_epoch
from sklearn import config_context
from sklearn.linear_model import SGDClassifier

# The steps in one turn of JAX's scan.
_CPU_UNROLL = 2
CARD_UNROLL = 10


@dataclass(frozen=True)
class Options:
    """The keys that all the models of a task share."""

    rule: str
    stop: str
    order: str
    max_epochs: int
    dtype: str
    tie: str = "negative"
    schedule: str = "constant"
    batch_size: int = 1
    keep: str = "last"
    optimizer: str = "sgd"
    penalty: str = "none"


@dataclass(frozen=True, eq=False)
class Task:
    """What a peer is to train: the data, and each model's start, rate and seed."""

    options: Options
    x: np.ndarray  # [draw, sample, feature]: one draw, or one for each model
    targets: np.ndarray  # [draw or head, sample]
    start: np.ndarray  # [model, feature + 1]
    lr: np.ndarray
    seed: np.ndarray
    goal: float  # for loss_gap; peers are not charged for finding it
    threads: int


def scikit_learn_sparse(x, y, rates, epochs, threads):
    """Fit the hinge rule at each rate. scikit-learn damps the bias on sparse data, so its weights are not ours."""

    def fit(rate):
        keys = {"learning_rate": "constant", "eta0": rate, "penalty": None, "tol": None, "shuffle": False}
        return SGDClassifier(max_iter=epochs, **keys).fit(x, y).coef_[0]

    with ThreadPoolExecutor(threads) as pool:
        return np.array(list(pool.map(fit, rates)))


def _array_pull(xp, rule, z, t):
    """Return the g of the delta rule or of the perceptron rule, for scores z and targets t."""
    if rule == "delta":
        return t - z
    predicted = (xp.sign(z) * 2 - 1).clip(-1, 1)  # a tie is negative
    return t - predicted


@functools.cache
def _jax_kernel(options, unroll):
    jax.config.update("jax_enable_x64", True)

    def train(w, lr, rows, targets, orders):
        """Train one model, which vmap makes into all the models of a seed."""

        def step(carry, sample):
            w, updated = carry
            row, t = sample
            g = _array_pull(jax.numpy, options.rule, row @ w, t)
            return (w + lr * g * row, updated | (g != 0)), None

        def epoch(state):
            w, epochs, _ = state
            visited = (rows, targets) if orders is None else (rows[orders[epochs]], targets[orders[epochs]])
            (w, updated), _ = jax.lax.scan(step, (w, False), visited, unroll=unroll)
            return w, epochs + 1, updated

        def goes_on(state):
            _, epochs, updated = state
            return updated & (epochs < options.max_epochs)

        start = (w, 0, True)
        if options.stop == "never":
            w, epochs, _ = jax.lax.fori_loop(0, options.max_epochs, lambda _, state: epoch(state), start)
        else:
            w, epochs, _ = jax.lax.while_loop(goes_on, epoch, start)
        return w, epochs

    over_models = jax.vmap(train, (0, 0, None, None, None))
    if options.order == "fixed":
        return jax.jit(over_models)
    over_seeds = jax.vmap(over_models, (0, 0, None, None, 0))
    return jax.jit(over_seeds)


def _jax_inputs(task):
    """Return the kernel's arguments. Unless the order is fixed, the models are grouped by seed."""
    rows = _with_bias(task.x[0])
    if task.options.order == "fixed":
        return task.start, task.lr, rows, task.targets[0], None
    seeds = np.unique(task.seed)
    start = task.start.reshape(len(seeds), -1, rows.shape[1])
    lr = task.lr.reshape(len(seeds), -1)
    orders = order_table(seeds, task.options.max_epochs, len(rows), True)
    return start, lr, rows, task.targets[0], orders


def jax_scan(task):
    """Train by vmap over models and scan over samples. It takes the perceptron and delta rules, on one draw."""
    kernel = _jax_kernel(task.options, _CPU_UNROLL)
    start, lr, rows, targets, orders = _jax_inputs(task)
    width = rows.shape[1]

    def train(block):
        block_orders = None if orders is None else orders[block]
        weights, epochs = kernel(start[block], lr[block], rows, targets, block_orders)
        return np.asarray(weights).reshape(-1, width), np.asarray(epochs).ravel()

    # Blocks that fit the cache, a thread each, are faster than one large array.
    block_size = max(16, 2**14 >> width.bit_length())
    blocks = [slice(first, first + block_size) for first in range(0, len(lr), block_size)]
    with ThreadPoolExecutor(task.threads) as pool:
        answers = list(pool.map(train, blocks))
    weights, epochs = zip(*answers, strict=True)
    return np.concatenate(weights), np.concatenate(epochs)


@functools.lru_cache(1)
def _jax_on_card(task):
    kernel = _jax_kernel(task.options, CARD_UNROLL)
    inputs = jax.device_put(_jax_inputs(task))
    return functools.partial(kernel, *inputs)


def jax_on_card(task):
    weights, epochs = _jax_on_card(task)()
    return weights.block_until_ready(), epochs


class TorchBatch:
    """Models in torch, with a matrix product and a rank-one update a sample. On a card, an epoch is a CUDA graph."""

    def __init__(self, task, device):
        self.options = task.options
        torch.set_num_threads(task.threads)
        self.seeds = task.seed[:1] if self.options.order == "fixed" else np.unique(task.seed)
        seed_count = len(self.seeds)
        self.rows = torch.tensor(_with_bias(task.x[0]), device=device)
        self.targets = torch.tensor(task.targets[0], device=device)
        self.lr = torch.tensor(task.lr, device=device).reshape(seed_count, 1, -1)
        start = torch.tensor(task.start, device=device)
        self.start = start.reshape(seed_count, -1, start.shape[1]).mT  # [seed, weight, model]
        self.w = self.start.clone(memory_format=torch.contiguous_format)
        self.visits = torch.arange(len(self.rows), device=device).repeat(seed_count, 1)
        self.running = torch.ones_like(self.lr, dtype=torch.bool)
        self.epochs = torch.ones_like(self.lr, dtype=torch.int64)
        self.orders = None
        self.run_epoch = self.epoch
        if device != "cpu":
            self._capture_epoch(device)

    def _capture_epoch(self, device):
        """Put every order on the card, and record an epoch as a CUDA graph."""
        if self.options.order != "fixed":
            table = order_table(self.seeds, self.options.max_epochs, len(self.rows), True)
            self.orders = torch.tensor(table.view(np.int32), device=device)
        self.epoch()  # the warm-up that capturing needs
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            self.epoch()
        self.run_epoch = graph.replay

    def epoch(self):
        x = self.rows[self.visits]
        t = self.targets[self.visits]
        updated = torch.zeros_like(self.running)
        for i in range(len(self.rows)):
            g = _array_pull(torch, self.options.rule, x[:, i, None] @ self.w, t[:, i, None, None])
            if self.options.stop != "never":
                updated |= g != 0
            self.w.addcmul_(x[:, i, :, None], g.mul_(self.lr))
        self.epochs.add_(self.running)
        if self.options.stop != "never":
            self.running.logical_and_(updated)

    def train(self):
        self.w.copy_(self.start)
        self.running.fill_(True)
        self.epochs.zero_()
        for epoch in range(self.options.max_epochs):
            if self.orders is not None:
                self.visits.copy_(self.orders[:, epoch])
            elif self.options.order != "fixed":
                orders = orders_of_epoch(self.seeds, epoch, len(self.rows))
                self.visits.copy_(torch.from_numpy(orders))
            self.run_epoch()
            if not self.running.any():
                break
        return self.w.mT, self.epochs


def batched_torch(task):
    return TorchBatch(task, "cpu").train()


@functools.lru_cache(1)
def _torch_on_card(task):
    return TorchBatch(task, "cuda")


def torch_on_card(task):
    return _torch_on_card(task).train()


def scikit_learn(task, most_models=60):
    """Fit one estimator for each model, on the task's threads. It takes equal epochs in a fixed order."""
    options = task.options

    def fit(model):
        loss = "squared_error" if options.rule == "delta" else "perceptron"
        rate_factor = 1 if options.rule == "delta" else 2  # our perceptron rule steps by twice the target
        keys = {"learning_rate": "constant", "eta0": rate_factor * float(task.lr[model]), "penalty": None}
        estimator = SGDClassifier(loss, max_iter=options.max_epochs, tol=None, shuffle=False, **keys)
        start = task.start[model].copy()
        targets = task.targets[model % len(task.targets)]
        with config_context(assume_finite=True, skip_parameter_validation=True):
            estimator.fit(task.x[0], targets, coef_init=start[:-1], intercept_init=start[-1:])
        return np.r_[estimator.coef_[0], estimator.intercept_]

    models = range(min(most_models, len(task.lr)))
    with warnings.catch_warnings(action="ignore"), ThreadPoolExecutor(task.threads) as pool:
        weights = np.array(list(pool.map(fit, models)))
    return weights, np.full(len(weights), options.max_epochs)


def _with_bias(x):
    return np.column_stack([x, np.ones(len(x), x.dtype)])
