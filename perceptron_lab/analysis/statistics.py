"""Statistics, as pure functions of arrays. A run that did not converge counts as infinitely long, never as missing."""

from dataclasses import dataclass

import numpy as np
from scipy import special

CONFIDENCE = 0.95
TAIL = (1 - CONFIDENCE) / 2
EPOCH_CODES = 2**40  # more than any number of epochs, so that a setting and its epochs fit in one integer


def share_interval(successes: np.ndarray, runs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return Clopper and Pearson's interval, which covers at least as often as it says."""
    pairs, places = np.unique(successes + 1j * runs, return_inverse=True)  # a wide grid has few distinct ones
    k = pairs.real
    n = pairs.imag
    low = np.where(k > 0, special.betaincinv(np.maximum(k, 1), n - k + 1, TAIL), 0.0)
    high = np.where(k < n, special.betaincinv(k + 1, np.maximum(n - k, 1), 1 - TAIL), 1.0)
    return low[places], high[places]


def median_rank(runs: np.ndarray, tail: float = TAIL) -> np.ndarray:
    """Return the largest k for which the k-th shortest and k-th longest runs bracket the median; 0 if there is none."""
    sizes, places = np.unique(runs, return_inverse=True)
    # The normal approximation is within a rank or two; the binomial distribution then settles it.
    guess = np.round(sizes / 2 + special.ndtri(tail) * np.sqrt(sizes) / 2)
    ranks = np.clip(guess[:, None] + np.arange(-4, 5), 1, sizes[:, None])
    chance_to_miss = special.betainc(sizes[:, None] - ranks + 1, ranks, 0.5)  # of under k heads in n tosses
    largest = np.where(chance_to_miss <= tail, ranks, 0).max(axis=1)
    return largest.astype(np.int64)[places]


def true_stretches(flags: np.ndarray) -> np.ndarray:
    """Return the first and the last place of each stretch of true flags, as [stretch, 2]."""
    changes = np.flatnonzero(np.diff(flags, prepend=False, append=False))
    return changes.reshape(-1, 2) - [0, 1]


@dataclass(frozen=True)
class Moments:
    """The count, mean and spread of each setting's values."""

    count: np.ndarray
    mean: np.ndarray
    squares: np.ndarray  # about the mean

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, setting: np.ndarray, values: np.ndarray, settings: int) -> Moments:
        count = np.bincount(setting, minlength=settings)
        mean = np.bincount(setting, values, settings) / np.maximum(count, 1)
        squares = np.bincount(setting, (values - mean[setting]) ** 2, settings)
        return cls(count, mean, squares)

    @np.errstate(all="ignore")
    def __add__(self, other: Moments) -> Moments:
        """Join them by Chan's rule, since plain sums of squares lose a small spread to rounding."""
        count = self.count + other.count
        gap = other.mean - self.mean
        share = other.count / np.maximum(count, 1)
        squares = self.squares + other.squares + gap**2 * self.count * share
        return Moments(count, self.mean + gap * share, squares)

    @np.errstate(all="ignore")
    def standard_error(self) -> np.ndarray:
        """Return the standard error of each mean; NaN for a single run."""
        return np.sqrt(self.squares / (self.count - 1) / self.count)


@dataclass(frozen=True)
class Tally:
    """How many runs of each setting converged at each epoch, sorted by setting and then epoch."""

    setting: np.ndarray
    epochs: np.ndarray
    count: np.ndarray

    @classmethod
    def empty(cls) -> Tally:
        nothing = np.empty(0, np.int64)
        return cls(nothing, nothing, nothing)

    @classmethod
    def of(cls, setting: np.ndarray, epochs: np.ndarray) -> Tally:
        """Return the tally of runs that converged, given each one's setting and epochs."""
        codes, count = np.unique(setting * EPOCH_CODES + epochs, return_counts=True)
        return cls(*np.divmod(codes, EPOCH_CODES), count)

    def __add__(self, other: Tally) -> Tally:
        if not len(self.count):
            return other
        both = np.concatenate([tally.setting * EPOCH_CODES + tally.epochs for tally in (self, other)])
        codes, places = np.unique(both, return_inverse=True)
        count = np.bincount(places, np.concatenate([self.count, other.count]), len(codes))
        return Tally(*np.divmod(codes, EPOCH_CODES), count.astype(np.int64))

    def converged(self, settings: int) -> np.ndarray:
        """Return how many runs of each of so many settings converged."""
        return np.bincount(self.setting, self.count, settings).astype(np.int64)

    def shortest(self, rank: np.ndarray) -> np.ndarray:
        """Return for each setting the epochs of its rank-th shortest run, counting from 1."""
        converged = self.converged(len(rank))
        runs_before = np.cumsum(converged) - converged
        places = np.searchsorted(np.cumsum(self.count), runs_before + rank)
        padded = np.append(self.epochs, 0)  # so that a search past the end finds something
        return np.where(rank <= converged, padded[places], np.inf)

    def quantile(self, percent: int, runs: np.ndarray) -> np.ndarray:
        """Return the fewest epochs within which this share of each setting's runs had converged."""
        rank_rounded_up = (runs * percent + 99) // 100
        return self.shortest(rank_rounded_up)

    def median_interval(self, runs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return an interval that assumes no distribution. It is NaN with under six runs, which cannot give one."""
        rank = median_rank(runs)
        low = np.where(rank > 0, self.shortest(rank), np.nan)
        high = np.where(rank > 0, self.shortest(runs + 1 - rank), np.nan)
        return low, high
