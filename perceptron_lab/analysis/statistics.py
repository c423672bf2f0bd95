"""Statistics of convergence. A run that did not converge counts as infinitely long; it is never left out."""

from dataclasses import dataclass

import numpy as np
from scipy import special

CONFIDENCE = 0.95
TAIL = (1 - CONFIDENCE) / 2
_SETTING = 2**40  # more than any number of epochs


def share_interval(successes: np.ndarray, runs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Clopper and Pearson's interval, which covers at least as often as it says."""
    pairs, places = np.unique(successes + 1j * runs, return_inverse=True)  # a wide grid has few distinct ones
    k, n = pairs.real, pairs.imag
    low = np.where(k > 0, special.betaincinv(np.maximum(k, 1), n - k + 1, TAIL), 0.0)
    high = np.where(k < n, special.betaincinv(k + 1, np.maximum(n - k, 1), 1 - TAIL), 1.0)
    return low[places], high[places]


def median_rank(runs: np.ndarray, tail: float = TAIL) -> np.ndarray:
    """The largest k for which the k-th shortest and k-th longest runs bracket the median; 0 if there is none."""
    sizes, places = np.unique(runs, return_inverse=True)
    # The normal approximation is within a rank or two; the binomial distribution then settles it.
    guess = np.round(sizes / 2 + special.ndtri(tail) * np.sqrt(sizes) / 2)
    ranks = np.clip(guess[:, None] + np.arange(-4, 5), 1, sizes[:, None])
    too_high = special.betainc(sizes[:, None] - ranks + 1, ranks, 0.5)  # the chance of under k heads in n tosses
    return np.where(too_high <= tail, ranks, 0).max(axis=1).astype(np.int64)[places]


@dataclass(frozen=True)
class Moments:
    """For each setting. They are added by Chan's rule, since plain sums of squares lose a small spread to rounding."""

    count: np.ndarray
    mean: np.ndarray
    squares: np.ndarray  # about the mean

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, setting: np.ndarray, values: np.ndarray, settings: int) -> Moments:
        count = np.bincount(setting, minlength=settings)
        mean = np.bincount(setting, values, settings) / np.maximum(count, 1)
        return cls(count, mean, np.bincount(setting, (values - mean[setting]) ** 2, settings))

    @np.errstate(all="ignore")
    def __add__(self, other: Moments) -> Moments:
        count, gap = self.count + other.count, other.mean - self.mean
        share = other.count / np.maximum(count, 1)
        return Moments(count, self.mean + gap * share, self.squares + other.squares + gap**2 * self.count * share)

    @np.errstate(all="ignore")
    def standard_error(self) -> np.ndarray:
        """NaN for a single run."""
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
        pairs, count = np.unique(setting * _SETTING + epochs, return_counts=True)
        return cls(*np.divmod(pairs, _SETTING), count)

    def __add__(self, other: Tally) -> Tally:
        both = np.concatenate([each.setting * _SETTING + each.epochs for each in (self, other)])
        pairs, places = np.unique(both, return_inverse=True)
        count = np.bincount(places, np.concatenate([self.count, other.count]), len(pairs))
        return Tally(*np.divmod(pairs, _SETTING), count.astype(np.int64))

    def converged(self, settings: int) -> np.ndarray:
        return np.bincount(self.setting, self.count, settings).astype(np.int64)

    def shortest(self, rank: np.ndarray) -> np.ndarray:
        """For each setting, the epochs of its rank-th shortest run, counting from 1."""
        converged = self.converged(len(rank))
        place = np.searchsorted(np.cumsum(self.count), np.cumsum(converged) - converged + rank)
        return np.where(rank <= converged, np.append(self.epochs, 0)[np.minimum(place, len(self.epochs))], np.inf)

    def quantile(self, percent: int, runs: np.ndarray) -> np.ndarray:
        """The fewest epochs within which this share of each setting's runs had converged."""
        return self.shortest(-(-runs * percent // 100))

    def median_interval(self, runs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Free of any assumption about the distribution. NaN with under six runs, which cannot give one."""
        rank = median_rank(runs)
        low, high = self.shortest(rank), self.shortest(runs + 1 - rank)
        return np.where(rank > 0, low, np.nan), np.where(rank > 0, high, np.nan)
