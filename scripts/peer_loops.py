"""The peers that are loops written by hand in Numba. `peers` says what a peer takes and gives."""

import functools

import numba
import numpy as np
from peer_streams import fill_order, normal, splitmix


def _numba_optimizer(options, real):
    """Return the function that takes one step of all the weights, with each optimizer's and penalty's defaults."""
    momentum = options.optimizer == "momentum"
    adagrad = options.optimizer == "adagrad"
    rmsprop = options.optimizer == "rmsprop"
    adam = options.optimizer == "adam"
    exponentiated = options.optimizer == "exponentiated"
    spherical = options.optimizer == "spherical"
    l2 = options.penalty == "l2"
    l1 = options.penalty == "l1"
    zero = real(0)
    one = real(1)
    alpha = real(1e-4)
    eps = real(1e-10 if adagrad else 1e-8)
    beta1 = real(0.9)
    beta2 = real(0.99 if rmsprop else 0.999)

    @numba.njit(fastmath=True, inline="always", error_model="numpy")
    def moved(w, moment1, moment2, j, direction, rate, correction):
        if momentum:
            moment1[j] = beta1 * moment1[j] + direction
            return w + rate * moment1[j]
        if adagrad or rmsprop or adam:
            square = direction * direction
            moment2[j] = moment2[j] + square if adagrad else beta2 * moment2[j] + (one - beta2) * square
            if adam:
                direction = beta1 * moment1[j] + (one - beta1) * direction
                moment1[j] = direction
            return w + rate * direction / (np.sqrt(moment2[j]) * correction + eps)
        return w * np.exp(rate * direction) if exponentiated else w + rate * direction

    @numba.njit(fastmath=True, inline="always", error_model="numpy")
    def optimize(w, moment1, moment2, g, rows, n, rate, step):
        features = rows.shape[1]
        correction = real(1 / np.sqrt(1 - 0.999**step)) if adam else one
        rate = rate / real(1 - 0.9**step) if adam else rate
        for j in range(features):
            decay = alpha * w[j] if l2 else zero
            new = moved(w[j], moment1, moment2, j, g * rows[n, j] - decay, rate, correction)
            w[j] = new - min(max(new, -rate * alpha), rate * alpha) if l1 else new
        if not exponentiated:
            w[features] = moved(w[features], moment1, moment2, features, g, rate, correction)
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
    """Return a loop compiled for these options alone: `prange` over models, `fastmath`, no work for a zero update."""
    # Numba takes these as constants, and drops every branch that they rule out.
    real = np.dtype(options.dtype).type
    max_epochs = options.max_epochs
    batch_size = options.batch_size
    zero = real(0)
    one = real(1)
    two = real(2)
    perceptron = options.rule == "perceptron"
    delta = options.rule == "delta"
    l1 = options.rule == "l1"
    hinge = options.rule == "hinge"
    logistic = options.rule == "logistic"
    aggressive = options.rule == "passive_aggressive"
    fixed = options.order == "fixed"
    shuffled = options.order == "shuffled"
    tie_is_mistake = options.tie == "mistake"
    clean_epoch = options.stop == "clean_epoch"
    loss_gap = options.stop == "loss_gap"
    average = options.keep == "average"
    pocket = options.keep == "pocket"
    batched = batch_size > 1
    inverse_epoch = options.schedule == "inverse_epoch"
    inverse_scaling = options.schedule == "inverse_scaling"
    exponential = options.schedule == "exponential"
    moves_all = options.optimizer != "sgd" or options.penalty != "none"
    state_per_weight = 1 if moves_all else 0
    optimize = _numba_optimizer(options, real)

    @numba.njit(inline="always")
    def pull(z, t, rate, norm):
        if perceptron:
            is_mistake = t * z <= zero if tie_is_mistake else (z > zero) != (t > zero)
            return two * t if is_mistake else zero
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
    def kernel(x, targets, weights, lr, seed, groups, goal, norms, step_factors, epochs):
        samples = x.shape[1]
        width = weights.shape[1]
        for group in numba.prange(len(groups) - 1):
            # The models of a group share a seed, so each order is made once, when the first of them needs it.
            is_alone = groups[group + 1] - groups[group] == 1
            orders = np.empty((1 if fixed or is_alone else max_epochs, samples), np.uint32)
            orders_made = 0
            w = np.empty(width, real)
            kept = np.empty(width, real)  # the pocket's weights, or the sum from which the average is found
            pending = np.zeros(width, real)  # the updates of the batch so far
            for m in range(groups[group], groups[group + 1]):
                moment1 = np.zeros(width * state_per_weight, real)
                moment2 = np.zeros(width * state_per_weight, real)
                rows = x[m % len(x)]
                t = targets[m % len(targets)]
                base_rate = lr[m]
                for j in range(width):
                    start = weights[m, j]
                    w[j] = start
                    kept[j] = start if pocket else zero
                fewest_errors = count_errors(w, rows, t) if pocket else 0
                epoch = 0
                streak = 0
                ceiling = 1e12 * max(1.0, squared_loss(w, rows, t)) if loss_gap else 0.0
                while epoch < max_epochs:
                    slot = 0 if is_alone else epoch
                    updates = 0
                    if not fixed and orders_made == epoch:
                        fill_order(orders[slot], seed[m], epoch, shuffled)
                        orders_made += 1
                    if inverse_epoch:
                        rate = base_rate / real(1 + epoch)
                    elif exponential:
                        rate = base_rate * real(0.95**epoch)
                    else:
                        rate = base_rate
                    for i in range(samples):
                        n = np.uint64(i) if fixed else np.uint64(orders[slot, i])
                        g = pull(score(w, rows, n), t[n], rate, norms[n] if aggressive else one)
                        if moves_all:
                            optimize(w, moment1, moment2, g, rows, n, rate, epoch * samples + i + 1)
                        elif g != zero:
                            updates += 1
                            step = rate * g * step_factors[epoch * samples + i] if inverse_scaling else rate * g
                            add(pending if batched else w, step, rows, n)
                            if average:
                                add(kept, step * real(epoch * samples + i), rows, n)
                        if batched and ((i + 1) % batch_size == 0 or i + 1 == samples):
                            share = one / real(batch_size)
                            for j in range(width):
                                w[j] += share * pending[j]
                                pending[j] = zero
                    epoch += 1
                    errors = count_errors(w, rows, t) if pocket else 0
                    if errors < fewest_errors:
                        fewest_errors = errors
                        for j in range(width):
                            kept[j] = w[j]
                    if clean_epoch and updates == 0 and (fixed or shuffled or count_errors(w, rows, t) == 0):
                        break
                    if loss_gap:
                        loss = squared_loss(w, rows, t)
                        streak = streak + 1 if loss <= goal else 0
                        # fastmath assumes that nothing is NaN, so the test for divergence reads the bits.
                        if np.float64(loss).view(np.uint64) > np.float64(ceiling).view(np.uint64) or streak == 5:
                            break
                epochs[m] = epoch
                for j in range(width):
                    if pocket:
                        weights[m, j] = kept[j]
                    elif average:
                        weights[m, j] = w[j] - kept[j] / (epoch * samples)
                    else:
                        weights[m, j] = w[j]

    return kernel


def numba_loop(task):
    """Train each model by a loop of its own, with the seeds shared among the threads."""
    options = task.options
    models = len(task.lr)
    samples = task.x.shape[1]
    numba.set_num_threads(task.threads)
    group_starts = np.flatnonzero(np.diff(task.seed, prepend=-1))
    if len(group_starts) < 4 * task.threads:  # too few seeds to keep every thread busy
        group_size = max(1, models // (4 * task.threads))
        group_starts = np.union1d(group_starts, np.arange(0, models, group_size))
    # Where the kernel reads no norms or factors, `lr` stands in as an array of the right type.
    norms = (task.x[0] ** 2).sum(1) if options.rule == "passive_aggressive" else task.lr
    step_factors = task.lr
    if options.schedule == "inverse_scaling":
        step_factors = (np.arange(1, options.max_epochs * samples + 1) ** -0.5).astype(options.dtype)
    weights = task.start.copy()
    epochs = np.empty(models, np.int64)
    with numba.parallel_chunksize(max(1, len(group_starts) // 256)):
        groups = np.r_[group_starts, models]
        kernel = _numba_kernel(options)
        kernel(task.x, task.targets, weights, task.lr, task.seed, groups, task.goal, norms, step_factors, epochs)
    return weights, epochs


@numba.njit(parallel=True, fastmath=True)
def numba_online(seeds, rates, features, steps):
    """Train the perceptron rule from zero, without a bias, on fresh `teacher` samples that a seed's rates share."""
    weights = np.zeros((len(seeds), len(rates), features))
    for draw in numba.prange(len(seeds)):
        root_key = splitmix(seeds[draw], 0)
        x = np.empty(features)
        teacher = np.empty(features)
        w = weights[draw]
        teacher_key = splitmix(splitmix(root_key, 3), 0)
        point_key = splitmix(splitmix(root_key, 4), 0)
        for j in range(features):
            teacher[j] = normal(teacher_key, j)
        for n in range(steps):
            side = 0.0
            for j in range(features):
                x[j] = normal(point_key, n * features + j)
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
    """Train the hinge rule from zero, in a fixed order, on a CSR matrix."""
    weights = np.zeros((len(rates), features))
    for m in numba.prange(len(rates)):
        w = weights[m]
        bias = 0.0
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
