"""The peers that are loops written by hand in Numba. `peers` says what a peer takes and gives."""

import functools

import numba
import numpy as np
from peer_streams import fill_order, normal, splitmix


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
            teacher[j] = normal(hidden, j)
        for n in range(steps):
            side = 0.0
            for j in range(features):
                x[j] = normal(points, n * features + j)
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
