"""When a learning curve gets a point."""

import functools

import numpy as np

MOST_STEPS = 2**62
UNTHINNED_POINTS = 1000  # the first, all of which are kept
THINNED_POINTS = 200  # for each factor of ten after those
LOG_POINTS = 20  # for each factor of ten, under history_every=log


@functools.lru_cache
def recorded_steps(
    history_every: int | str, steps_per_epoch: int, max_epochs: int, max_steps: int | None
) -> np.ndarray:
    """The counts of steps at which a point is due, in ascending order."""
    last_step = min(max_epochs * steps_per_epoch, max_steps or MOST_STEPS, MOST_STEPS)
    if history_every == "log":
        exponents = np.arange(18 * LOG_POINTS) / LOG_POINTS  # 10^18 steps still fit an int64
        steps = np.unique(np.round(10**exponents)).astype(np.int64)
        return steps[steps <= last_step]
    spacing = steps_per_epoch if isinstance(history_every, str) else history_every
    exponents = np.arange(1, 10 * THINNED_POINTS) / THINNED_POINTS
    thinned = np.round(UNTHINNED_POINTS * 10**exponents).astype(np.int64)
    multiples = np.concatenate([np.arange(1, UNTHINNED_POINTS + 1), thinned])
    return multiples[multiples <= last_step // spacing] * spacing
