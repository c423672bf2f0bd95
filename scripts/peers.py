"""The same perceptrons in JAX, torch and scikit-learn, as fast as we can make them, with no code of the package.

A peer takes a `Task` and gives (weights [model, feature + 1], epochs [model]). It may train only the first models.
"""

import functools
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import torch
from peer_streams import order_table, orders_of_epoch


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


@dataclass(frozen=True)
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
    from sklearn.linear_model import SGDClassifier

    def fit(rate):
        keys = {"learning_rate": "constant", "eta0": rate, "penalty": None, "tol": None, "shuffle": False}
        return SGDClassifier(max_iter=epochs, **keys).fit(x, y).coef_[0]

    with ThreadPoolExecutor(threads) as pool:
        return np.array(list(pool.map(fit, rates)))


def _array_pull(xp, rule, z, t):
    return t - z if rule == "delta" else t - (xp.sign(z) * 2 - 1).clip(-1, 1)


@functools.cache
def _jax_kernel(options):
    import jax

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
            (w, updated), _ = jax.lax.scan(step, (w, False), visited, unroll=2)
            return w, count + 1, updated

        if options.stop == "never":
            return jax.lax.fori_loop(0, options.max_epochs, lambda _, state: epoch(state), (w, 0, True))[:2]
        return jax.lax.while_loop(lambda state: state[2] & (state[1] < options.max_epochs), epoch, (w, 0, True))[:2]

    over_models = jax.vmap(train, (0, 0, None, None, None))
    return jax.jit(over_models if options.order == "fixed" else jax.vmap(over_models, (0, 0, None, None, 0)))


def jax_scan(task, on_gpu=False):
    """vmap over models and scan over samples; for the perceptron and delta rules, on one draw."""
    options, kernel, rows = task.options, _jax_kernel(task.options), _with_bias(task.x[0])
    if options.order != "fixed":
        seeds = np.unique(task.seed)
        orders = order_table(seeds, options.max_epochs, len(rows), True)
        by_seed = task.start.reshape(len(seeds), -1, rows.shape[1]), task.lr.reshape(len(seeds), -1)
        weights, epochs = kernel(*by_seed, rows, task.targets[0], orders)
        return np.asarray(weights).reshape(task.start.shape), np.asarray(epochs).ravel()

    def train(models):
        return [np.asarray(each) for each in kernel(task.start[models], task.lr[models], rows, task.targets[0], None)]

    # On a CPU, blocks that fit the cache, a thread each, are faster than one large array.
    block = len(task.lr) if on_gpu else max(16, 2**14 >> rows.shape[1].bit_length())
    with ThreadPoolExecutor(task.threads) as pool:
        parts = list(pool.map(train, [slice(at, at + block) for at in range(0, len(task.lr), block)]))
    return tuple(np.concatenate(each) for each in zip(*parts, strict=True))


def batched_torch(task, on_gpu=False):
    """A matrix-vector product and a rank-one update for each sample; on a GPU, each epoch is one CUDA graph."""
    options, device = task.options, "cuda" if on_gpu else "cpu"
    torch.set_num_threads(task.threads)
    seeds = np.unique(task.seed) if options.order != "fixed" else task.seed[:1]
    rows, targets = (torch.tensor(_with_bias(task.x[0]), device=device), torch.tensor(task.targets[0], device=device))
    lr = torch.tensor(task.lr, device=device).reshape(len(seeds), 1, -1)
    w = torch.tensor(task.start, device=device).reshape(len(seeds), -1, rows.shape[1]).mT.contiguous()
    visits = torch.arange(len(rows), device=device).repeat(len(seeds), 1)
    running, epochs = torch.ones_like(lr, dtype=torch.bool), torch.zeros_like(lr, dtype=torch.int64)

    def epoch():
        x, t, updated = rows[visits], targets[visits], torch.zeros_like(running)
        for i in range(len(rows)):
            g = _array_pull(torch, options.rule, x[:, i, None] @ w, t[:, i, None, None])
            if options.stop != "never":
                updated |= g != 0
            w.addcmul_(x[:, i, :, None], g.mul_(lr))
        epochs.add_(running)
        if options.stop != "never":
            running.logical_and_(updated)

    run_epoch = epoch
    for count in range(options.max_epochs):
        if options.order != "fixed":
            visits.copy_(torch.from_numpy(orders_of_epoch(seeds, count, len(rows))))
        if on_gpu and count == 1:  # the first epoch was the warm-up that capturing needs
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph):
                epoch()
            run_epoch = graph.replay
        run_epoch()
        if options.stop != "never" and not running.any():
            break
    return w.mT.reshape(task.start.shape).cpu().numpy(), epochs.ravel().cpu().numpy()


def scikit_learn(task, most_models=60):
    """A fit for each model, on as many threads; for equal epochs in a fixed order."""
    from sklearn import config_context
    from sklearn.linear_model import SGDClassifier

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
