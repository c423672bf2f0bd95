"""Other ways to train the same perceptrons, each as fast as we can make it. They share no code with the package.

A peer takes a `Task` and gives (weights [model, feature + 1], epochs [model]). It may train only the first models.
"""

import functools
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numba
import numpy as np
import torch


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


@numba.njit(inline="always")
def splitmix(key, position):
    z = np.uint64(key) + np.uint64(position + 1) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@numba.njit(inline="always")
def fill_order(visits, seed, epoch, shuffled):
    key = splitmix(splitmix(splitmix(seed, 0), 2), epoch)
    u32, u64 = np.uint32, np.uint64
    for i in range(len(visits)):
        z = u32(u32(key) + u32(i) * u32(0x61C88647))
        z = u32(u32(z ^ (z >> u32(16))) * u32(0x21F0AAAD) ^ u32(key >> u64(32)))
        z = u32(u32(z ^ (z >> u32(15))) * u32(0x735A2D97))
        visits[i] = (u64(z) * u64(u32(i + 1 if shuffled else len(visits)))) >> u64(32)
    for i in range(len(visits) if shuffled else 0):
        j = visits[i]
        visits[i] = visits[j]
        visits[j] = i


@numba.njit(nogil=True)
def order_table(seeds, epochs, samples, shuffled):
    """[seed, epoch, position]."""
    table = np.empty((len(seeds), epochs, samples), np.uint32)
    for place in range(len(seeds)):
        for epoch in range(epochs):
            fill_order(table[place, epoch], seeds[place], epoch, shuffled)
    return table


@numba.njit(parallel=True, fastmath=True)
def numba_data(seeds, samples, features, is_line):
    """The `line` or `random_labels` data of each seed."""
    x, y = np.empty((len(seeds), samples, features)), np.empty((len(seeds), samples))
    for s in numba.prange(len(seeds)):
        root = splitmix(seeds[s], 0)
        hidden, train = splitmix(splitmix(root, 3), 0), splitmix(root, 4)
        points, coins = splitmix(train, 0), splitmix(train, 1)
        px, py = _uniform(hidden, 0), _uniform(hidden, 1)
        qx, qy = _uniform(hidden, 2), _uniform(hidden, 3)
        for n in range(samples):
            for j in range(features):
                x[s, n, j] = _uniform(points, n * features + j) if is_line else _normal(points, n * features + j)
            side = (qx - px) * (x[s, n, 1] - py) - (qy - py) * (x[s, n, 0] - px) if is_line else _uniform(coins, n)
            y[s, n] = 1.0 if side > 0 else -1.0
    return x, y


@numba.njit(inline="always")
def _uniform(key, position):
    return (np.int64(splitmix(key, position)) >> 11) * 2.0**-52


@numba.njit(inline="always")
def _normal(key, position):
    bits = np.int64(splitmix(key, position))
    height = ((bits >> 32) + (2.0**31 + 0.5)) * 2.0**-32
    return np.sqrt(-2 * np.log(height)) * np.cos((bits & 0x7FFFFFFF) * (np.pi * 2.0**-31))


def _numba_optimizer(options, real):
    """One step of all the weights, with the default numbers of each optimizer and penalty."""
    momentum, adagrad, rmsprop, adam, exponentiated, spherical = (
        options.optimizer == each for each in ("momentum", "adagrad", "rmsprop", "adam", "exponentiated", "spherical")
    )
    l2, l1 = options.penalty == "l2", options.penalty == "l1"
    zero, one, alpha, eps = real(0), real(1), real(1e-4), real(1e-10 if adagrad else 1e-8)
    beta1, beta2 = real(0.9), real(0.99 if rmsprop else 0.999)

    @numba.njit(fastmath=True, inline="always", error_model="numpy")
    def moved(w, first, second, j, direction, rate, correction):
        if momentum:
            first[j] = beta1 * first[j] + direction
            return w + rate * first[j]
        if adagrad or rmsprop or adam:
            square = direction * direction
            second[j] = second[j] + square if adagrad else beta2 * second[j] + (one - beta2) * square
            if adam:
                first[j] = direction = beta1 * first[j] + (one - beta1) * direction
            return w + rate * direction / (np.sqrt(second[j]) * correction + eps)
        return w * np.exp(rate * direction) if exponentiated else w + rate * direction

    @numba.njit(fastmath=True, inline="always", error_model="numpy")
    def optimize(w, first, second, g, rows, n, rate, step):
        features, correction = rows.shape[1], real(1 / np.sqrt(1 - 0.999**step)) if adam else one
        rate = rate / real(1 - 0.9**step) if adam else rate
        for j in range(features):
            new = moved(w[j], first, second, j, g * rows[n, j] - (alpha * w[j] if l2 else zero), rate, correction)
            w[j] = new - min(max(new, -rate * alpha), rate * alpha) if l1 else new
        if not exponentiated:
            w[features] = moved(w[features], first, second, features, g, rate, correction)
        if spherical:
            squares = zero
            for j in range(features + 1):
                squares += w[j] * w[j]
            shrink = one / np.sqrt(squares)
            for j in range(features + 1):
                w[j] *= shrink

    return optimize


@functools.cache
def _numba_kernel(options):
    """Compiled for these options alone: `prange` over models, `fastmath`, no work for an update of zero."""
    real, max_epochs, batch_size = np.dtype(options.dtype).type, options.max_epochs, options.batch_size
    zero, one, two = real(0), real(1), real(2)
    perceptron, delta, l1, hinge, logistic = (
        options.rule == r for r in ("perceptron", "delta", "l1", "hinge", "logistic")
    )
    fixed, shuffled, strict = options.order == "fixed", options.order == "shuffled", options.tie == "mistake"
    clean, gap = options.stop == "clean_epoch", options.stop == "loss_gap"
    average, pocket, batched = options.keep == "average", options.keep == "pocket", batch_size > 1
    by_epoch, by_step, decaying = (options.schedule == s for s in ("inverse_epoch", "inverse_scaling", "exponential"))
    aggressive, moves_all = (
        options.rule == "passive_aggressive",
        (options.optimizer, options.penalty) != ("sgd", "none"),
    )
    optimize = _numba_optimizer(options, real)

    @numba.njit(inline="always")
    def pull(z, t, rate, norm):
        if perceptron:
            return two * t if (t * z <= zero if strict else (z > zero) != (t > zero)) else zero
        if delta:
            return t - z
        if l1:
            return np.sign(t - z)
        if hinge:
            return t if t * z <= one else zero
        if logistic:
            return t / (one + np.exp(t * z))
        return t * min(one, (one - t * z) / (rate * norm)) if t * z < one else zero

    @numba.njit(fastmath=True, inline="always")
    def score(w, rows, n):
        z = w[rows.shape[1]]
        for j in range(rows.shape[1]):
            z += w[j] * rows[n, j]
        return z

    @numba.njit(fastmath=True, inline="always")
    def add(w, step, rows, n):
        for j in range(rows.shape[1]):
            w[j] += step * rows[n, j]
        w[rows.shape[1]] += step

    @numba.njit(fastmath=True)
    def count_errors(w, rows, t):
        errors = 0
        for n in range(len(rows)):
            errors += pull(score(w, rows, n), t[n], one, one) != zero
        return errors

    @numba.njit(fastmath=True)
    def squared_loss(w, rows, t):
        total = zero
        for n in range(len(rows)):
            total += (score(w, rows, n) - t[n]) ** 2
        return total / len(rows)

    @numba.njit(parallel=True, fastmath=True, error_model="numpy")
    def kernel(x, targets, weights, lr, seed, groups, goal, norms, roots, epochs):
        samples, width = x.shape[1], weights.shape[1]
        for group in numba.prange(len(groups) - 1):
            # The models of a group share a seed, so each order is made once, when the first of them needs it.
            is_alone = groups[group + 1] - groups[group] == 1
            orders, made = np.empty((1 if fixed or is_alone else max_epochs, samples), np.uint32), 0
            w, other, pending = np.empty(width, real), np.empty(width, real), np.zeros(width, real)
            for m in range(groups[group], groups[group + 1]):
                first, second = np.zeros(width * moves_all, real), np.zeros(width * moves_all, real)
                rows, t, rate = x[m % len(x)], targets[m % len(targets)], lr[m]
                for j in range(width):
                    w[j], other[j] = weights[m, j], weights[m, j] if pocket else zero
                fewest, epoch, streak = count_errors(w, rows, t) if pocket else 0, 0, 0
                ceiling = 1e12 * max(1.0, squared_loss(w, rows, t)) if gap else 0.0
                while epoch < max_epochs:
                    slot, updates = 0 if is_alone else epoch, 0
                    if not fixed and made == epoch:
                        fill_order(orders[slot], seed[m], epoch, shuffled)
                        made += 1
                    now = rate / real(1 + epoch) if by_epoch else rate * real(0.95**epoch) if decaying else rate
                    for i in range(samples):
                        n = np.uint64(i) if fixed else np.uint64(orders[slot, i])
                        g = pull(score(w, rows, n), t[n], now, norms[n] if aggressive else one)
                        if moves_all:
                            optimize(w, first, second, g, rows, n, now, epoch * samples + i + 1)
                        elif g != zero:
                            updates += 1
                            step = now * g * roots[epoch * samples + i] if by_step else now * g
                            add(pending if batched else w, step, rows, n)
                            if average:
                                add(other, step * real(epoch * samples + i), rows, n)
                        if batched and ((i + 1) % batch_size == 0 or i + 1 == samples):
                            share = one / real(batch_size)
                            for j in range(width):
                                w[j] += share * pending[j]
                                pending[j] = zero
                    epoch += 1
                    errors = count_errors(w, rows, t) if pocket else 0
                    if errors < fewest:
                        fewest = errors
                        for j in range(width):
                            other[j] = w[j]
                    if clean and updates == 0 and (fixed or shuffled or count_errors(w, rows, t) == 0):
                        break
                    if gap:
                        loss = squared_loss(w, rows, t)
                        streak = streak + 1 if loss <= goal else 0
                        # fastmath assumes that nothing is NaN, so the test for divergence reads the bits.
                        if np.float64(loss).view(np.uint64) > np.float64(ceiling).view(np.uint64) or streak == 5:
                            break
                epochs[m] = epoch
                for j in range(width):
                    weights[m, j] = other[j] if pocket else w[j] - other[j] / (epoch * samples) if average else w[j]

    return kernel


def numba_loop(task):
    options, count, (_, samples, _) = task.options, len(task.lr), task.x.shape
    numba.set_num_threads(task.threads)
    cuts = np.flatnonzero(np.diff(task.seed, prepend=-1))
    if len(cuts) < 4 * task.threads:  # too few seeds to keep every thread busy
        cuts = np.union1d(cuts, np.arange(0, count, max(1, count // (4 * task.threads))))
    norms = (task.x[0] ** 2).sum(1) if options.rule == "passive_aggressive" else task.lr
    roots = task.lr
    if options.schedule == "inverse_scaling":
        roots = (np.arange(1, options.max_epochs * samples + 1) ** -0.5).astype(options.dtype)
    weights, epochs = task.start.copy(), np.empty(count, np.int64)
    with numba.parallel_chunksize(max(1, len(cuts) // 256)):
        arrays = task.x, task.targets, weights, task.lr, task.seed, np.r_[cuts, count]
        _numba_kernel(options)(*arrays, task.goal, norms, roots, epochs)
    return weights, epochs


@numba.njit(parallel=True, fastmath=True)
def numba_online(seeds, rates, features, steps):
    """The perceptron rule from zero, without a bias, on fresh `teacher` samples that all of a seed's rates share."""
    weights = np.zeros((len(seeds), len(rates), features))
    for s in numba.prange(len(seeds)):
        root, x, teacher, w = splitmix(seeds[s], 0), np.empty(features), np.empty(features), weights[s]
        hidden, points = splitmix(splitmix(root, 3), 0), splitmix(splitmix(root, 4), 0)
        for j in range(features):
            teacher[j] = _normal(hidden, j)
        for n in range(steps):
            side = 0.0
            for j in range(features):
                x[j] = _normal(points, n * features + j)
                side += x[j] * teacher[j]
            for m in range(len(rates)):
                z = 0.0
                for j in range(features):
                    z += w[m, j] * x[j]
                if (z > 0) != (side > 0):
                    step = 2 * rates[m] if side > 0 else -2 * rates[m]
                    for j in range(features):
                        w[m, j] += step * x[j]
    return weights


@numba.njit(parallel=True, fastmath=True)
def numba_sparse(values, columns, starts, y, features, rates, epochs):
    """The hinge rule from zero, in a fixed order, on a CSR matrix."""
    weights = np.zeros((len(rates), features))
    for m in numba.prange(len(rates)):
        w, bias = weights[m], 0.0
        for _ in range(epochs):
            for n in range(len(y)):
                z = bias
                for k in range(np.uint64(starts[n]), np.uint64(starts[n + 1])):
                    z += w[np.uint32(columns[k])] * values[k]
                if y[n] * z <= 1:
                    bias += rates[m] * y[n]
                    for k in range(np.uint64(starts[n]), np.uint64(starts[n + 1])):
                        w[np.uint32(columns[k])] += rates[m] * y[n] * values[k]
    return weights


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
            visits.copy_(torch.from_numpy(_orders_of_epoch(seeds, count, len(rows))))
        if on_gpu and count == 1:  # the first epoch was the warm-up that capturing needs
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph):
                epoch()
            run_epoch = graph.replay
        run_epoch()
        if options.stop != "never" and not running.any():
            break
    return w.mT.reshape(task.start.shape).cpu().numpy(), epochs.ravel().cpu().numpy()


@numba.njit
def _orders_of_epoch(seeds, epoch, samples):
    orders = np.empty((len(seeds), samples), np.int64)
    for place in range(len(seeds)):
        fill_order(orders[place], seeds[place], epoch, True)
    return orders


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
