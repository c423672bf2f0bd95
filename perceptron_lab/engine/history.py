"""When a learning curve gets a point."""

import functools

import numpy as np

UNTHINNED = 1000
LOG_POINTS = 20  # for each factor of ten


@functools.lru_cache
def recorded_steps(
    history_every: int | str, steps_per_epoch: int, max_epochs: int, max_steps: int | None
) -> np.ndarray:
    """The counts of steps at which one is due: each of the first thousand, then 200 for each factor of ten."""
    total = min(max_epochs * steps_per_epoch, max_steps or 2**62, 2**62)
    if history_every == "log":
        steps = np.unique(np.round(10 ** (np.arange(18 * LOG_POINTS) / LOG_POINTS))).astype(np.int64)
        return steps[steps <= total]
    spacing = steps_per_epoch if isinstance(history_every, str) else history_every
    thinned = np.round(UNTHINNED * 10 ** (np.arange(1, 2000) / 200)).astype(np.int64)
    counts = np.concatenate([np.arange(1, UNTHINNED + 1), thinned])
    return counts[counts <= total // spacing] * spacing
