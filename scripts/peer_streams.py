"""The package's orders and random data, written again in Numba so that the peers see the same samples."""

import numba
import numpy as np


@numba.njit(inline="always")
def splitmix(key, position):
    """Return the 64 random bits at this position of the key's stream."""
    z = np.uint64(key) + np.uint64(position + 1) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@numba.njit(inline="always")
def fill_order(visits, seed, epoch, shuffled):
    """Fill `visits` with an epoch's samples: each of them once if shuffled, or else drawn with replacement."""
    key = splitmix(splitmix(splitmix(seed, 0), 2), epoch)
    u32 = np.uint32
    u64 = np.uint64
    for i in range(len(visits)):
        z = u32(u32(key) + u32(i) * u32(0x61C88647))
        z = u32(u32(z ^ (z >> u32(16))) * u32(0x21F0AAAD) ^ u32(key >> u64(32)))
        z = u32(u32(z ^ (z >> u32(15))) * u32(0x735A2D97))
        bound = i + 1 if shuffled else len(visits)
        visits[i] = (u64(z) * u64(u32(bound))) >> u64(32)
    for i in range(len(visits) if shuffled else 0):
        j = visits[i]
        visits[i] = visits[j]
        visits[j] = i


@numba.njit(nogil=True)
def order_table(seeds, epochs, samples, shuffled):
    """Return the order of every epoch, as [seed, epoch, position]."""
    table = np.empty((len(seeds), epochs, samples), np.uint32)
    for place in range(len(seeds)):
        for epoch in range(epochs):
            fill_order(table[place, epoch], seeds[place], epoch, shuffled)
    return table


@numba.njit(parallel=True, fastmath=True)
def numba_data(seeds, samples, features, is_line):
    """Return the `line` or `random_labels` data of each seed."""
    x = np.empty((len(seeds), samples, features))
    y = np.empty((len(seeds), samples))
    for draw in numba.prange(len(seeds)):
        root_key = splitmix(seeds[draw], 0)
        line_key = splitmix(splitmix(root_key, 3), 0)
        train_key = splitmix(root_key, 4)
        point_key = splitmix(train_key, 0)
        coin_key = splitmix(train_key, 1)
        # The line passes through the points p and q.
        px = _uniform(line_key, 0)
        py = _uniform(line_key, 1)
        qx = _uniform(line_key, 2)
        qy = _uniform(line_key, 3)
        for n in range(samples):
            for j in range(features):
                position = n * features + j
                x[draw, n, j] = _uniform(point_key, position) if is_line else normal(point_key, position)
            if is_line:
                side = (qx - px) * (x[draw, n, 1] - py) - (qy - py) * (x[draw, n, 0] - px)
            else:
                side = _uniform(coin_key, n)
            y[draw, n] = 1.0 if side > 0 else -1.0
    return x, y


@numba.njit(inline="always")
def _uniform(key, position):
    """Return a number between -1 and 1."""
    return (np.int64(splitmix(key, position)) >> 11) * 2.0**-52


@numba.njit(inline="always")
def normal(key, position):
    """Return a standard normal number, by the Box-Muller transform."""
    bits = np.int64(splitmix(key, position))
    height = ((bits >> 32) + (2.0**31 + 0.5)) * 2.0**-32
    radius = np.sqrt(-2 * np.log(height))
    angle = (bits & 0x7FFFFFFF) * (np.pi * 2.0**-31)
    return radius * np.cos(angle)


@numba.njit
def orders_of_epoch(seeds, epoch, samples):
    """Return the shuffled order of one epoch, as [seed, position]."""
    orders = np.empty((len(seeds), samples), np.int64)
    for place in range(len(seeds)):
        fill_order(orders[place], seeds[place], epoch, True)
    return orders
