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

CARD_UNROLL = 10  # steps in one turn of JAX's scan


@dataclass(frozen=True)
class Options:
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
    options: Options
    x: np.ndarray  # [draw, sample, feature]: one draw, or one for each model
    targets: np.ndarray  # [draw or head, sample]
    start: np.ndarray  # [model, feature + 1]
    lr: np.ndarray
    seed: np.ndarray
    goal: float  # for loss_gap; peers are not charged for finding it
    threads: int


def scikit_learn_sparse(x, y, rates, epochs, threads):
    """It damps the bias on sparse data, so its weights are not ours."""

    def fit(rate):
        keys = {"learning_rate": "constant", "eta0": rate, "penalty": None, "tol": None, "shuffle": False}
        return SGDClassifier(max_iter=epochs, **keys).fit(x, y).coef_[0]

    with ThreadPoolExecutor(threads) as pool:
        return np.array(list(pool.map(fit, rates)))


def _array_pull(xp, rule, z, t):
    return t - z if rule == "delta" else t - (xp.sign(z) * 2 - 1).clip(-1, 1)


@functools.cache
def _jax_kernel(options, unroll):
    jax.config.update("jax_enable_x64", True)

    def train(w, lr, rows, targets, orders):
        """One model, which vmap makes into all the models of a seed."""

        def step(carry, sample):
            (w, updates), (row, t) = carry, sample
            g = _array_pull(jax.numpy, options.rule, row @ w, t)
            return (w + lr * g * row, updates | (g != 0)), None

        def epoch(state):
            w, count, _ = state
            visited = (rows, targets) if orders is None else (rows[orders[count]], targets[orders[count]])
            (w, updated), _ = jax.lax.scan(step, (w, False), visited, unroll=unroll)
            return w, count + 1, updated

        if options.stop == "never":
            return jax.lax.fori_loop(0, options.max_epochs, lambda _, state: epoch(state), (w, 0, True))[:2]
        return jax.lax.while_loop(lambda state: state[2] & (state[1] < options.max_epochs), epoch, (w, 0, True))[:2]

    over_models = jax.vmap(train, (0, 0, None, None, None))
    return jax.jit(over_models if options.order == "fixed" else jax.vmap(over_models, (0, 0, None, None, 0)))


def _jax_inputs(task):
    rows = _with_bias(task.x[0])
    if task.options.order == "fixed":
        return task.start, task.lr, rows, task.targets[0], None
    seeds = np.unique(task.seed)
    by_seed = task.start.reshape(len(seeds), -1, rows.shape[1]), task.lr.reshape(len(seeds), -1)
    return *by_seed, rows, task.targets[0], order_table(seeds, task.options.max_epochs, len(rows), True)


def jax_scan(task):
    """vmap over models and scan over samples; for the perceptron and delta rules, on one draw."""
    kernel, (start, lr, rows, targets, orders) = _jax_kernel(task.options, 2), _jax_inputs(task)

    def train(part):
        answer = kernel(start[part], lr[part], rows, targets, orders if orders is None else orders[part])
        return np.asarray(answer[0]).reshape(-1, rows.shape[1]), np.asarray(answer[1]).ravel()

    # Blocks that fit the cache, a thread each, are faster than one large array.
    block = max(16, 2**14 >> rows.shape[1].bit_length())
    with ThreadPoolExecutor(task.threads) as pool:
        parts = list(pool.map(train, [slice(at, at + block) for at in range(0, len(lr), block)]))
    return tuple(np.concatenate(each) for each in zip(*parts, strict=True))


@functools.lru_cache(1)
def _jax_on_card(task):
    return functools.partial(_jax_kernel(task.options, CARD_UNROLL), *jax.device_put(_jax_inputs(task)))


def jax_on_card(task):
    weights, epochs = _jax_on_card(task)()
    return weights.block_until_ready(), epochs


class TorchBatch:
    """A matrix-vector product and a rank-one update for each sample; on a card, each epoch is one CUDA graph."""

    def __init__(self, task, device):
        self.options = options = task.options
        torch.set_num_threads(task.threads)
        self.seeds = np.unique(task.seed) if options.order != "fixed" else task.seed[:1]
        self.rows, self.targets, lr, start = (
            torch.tensor(each, device=device) for each in (_with_bias(task.x[0]), task.targets[0], task.lr, task.start)
        )
        self.lr, self.start = lr.reshape(len(self.seeds), 1, -1), start.reshape(len(self.seeds), -1, start.shape[1]).mT
        self.w = self.start.clone(memory_format=torch.contiguous_format)
        self.visits = torch.arange(len(self.rows), device=device).repeat(len(self.seeds), 1)
        self.running, self.epochs = (torch.ones_like(self.lr, dtype=kind) for kind in (torch.bool, torch.int64))
        self.orders, self.run_epoch = None, self.epoch
        if device != "cpu":
            if options.order != "fixed":
                table = order_table(self.seeds, options.max_epochs, len(self.rows), True)
                self.orders = torch.tensor(table.view(np.int32), device=device)
            self.epoch()  # the warm-up that capturing needs
            with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
                self.epoch()
            self.run_epoch = graph.replay

    def epoch(self):
        x, t, updated = self.rows[self.visits], self.targets[self.visits], torch.zeros_like(self.running)
        for i in range(len(self.rows)):
            g = _array_pull(torch, self.options.rule, x[:, i, None] @ self.w, t[:, i, None, None])
            if self.options.stop != "never":
                updated |= g != 0
            self.w.addcmul_(x[:, i, :, None], g.mul_(self.lr))
        self.epochs.add_(self.running)
        if self.options.stop != "never":
            self.running.logical_and_(updated)

    def train(self):
        self.w.copy_(self.start), self.running.fill_(True), self.epochs.zero_()
        for count in range(self.options.max_epochs):
            if self.orders is not None:
                self.visits.copy_(self.orders[:, count])
            elif self.options.order != "fixed":
                self.visits.copy_(torch.from_numpy(orders_of_epoch(self.seeds, count, len(self.rows))))
            self.run_epoch()
            if not self.running.any():
                break
        return self.w.mT, self.epochs


def batched_torch(task):
    return TorchBatch(task, "cpu").train()


_torch_on_card = functools.lru_cache(1)(functools.partial(TorchBatch, device="cuda"))


def torch_on_card(task):
    return _torch_on_card(task).train()


def scikit_learn(task, most_models=60):
    """A fit for each model, on as many threads; for equal epochs in a fixed order."""
    options = task.options

    def fit(model):
        loss, eta = ("squared_error", 1) if options.rule == "delta" else ("perceptron", 2)
        constant = {"learning_rate": "constant", "eta0": eta * float(task.lr[model]), "penalty": None}
        estimator = SGDClassifier(loss, max_iter=options.max_epochs, tol=None, shuffle=False, **constant)
        start = task.start[model].copy()
        with config_context(assume_finite=True, skip_parameter_validation=True):
            estimator.fit(task.x[0], task.targets[model % len(task.targets)], start[:-1], start[-1:])
        return np.r_[estimator.coef_[0], estimator.intercept_]

    with warnings.catch_warnings(action="ignore"), ThreadPoolExecutor(task.threads) as pool:
        weights = np.array(list(pool.map(fit, range(min(most_models, len(task.lr))))))
    return weights, np.full(len(weights), options.max_epochs)


def _with_bias(x):
    return np.column_stack([x, np.ones(len(x), x.dtype)])
