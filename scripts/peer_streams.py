"""The package's orders and random data, written again in Numba so that the peers see the same samples."""

import numba
import numpy as np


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
                x[s, n, j] = _uniform(points, n * features + j) if is_line else normal(points, n * features + j)
            side = (qx - px) * (x[s, n, 1] - py) - (qy - py) * (x[s, n, 0] - px) if is_line else _uniform(coins, n)
            y[s, n] = 1.0 if side > 0 else -1.0
    return x, y


@numba.njit(inline="always")
def _uniform(key, position):
    return (np.int64(splitmix(key, position)) >> 11) * 2.0**-52


@numba.njit(inline="always")
def normal(key, position):
    bits = np.int64(splitmix(key, position))
    height = ((bits >> 32) + (2.0**31 + 0.5)) * 2.0**-32
    return np.sqrt(-2 * np.log(height)) * np.cos((bits & 0x7FFFFFFF) * (np.pi * 2.0**-31))


@numba.njit
def orders_of_epoch(seeds, epoch, samples):
    orders = np.empty((len(seeds), samples), np.int64)
    for place in range(len(seeds)):
        fill_order(orders[place], seeds[place], epoch, True)
    return orders
