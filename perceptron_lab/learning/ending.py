"""How a run ends: by spending a budget, by diverging, or by passing its stop test often enough."""

from perceptron_lab.formulas import Array, Namespace
from perceptron_lab.learning.stopping import CONVERGED, DIVERGED, MAX_EPOCHS, RUNNING


def may_step(xp: Namespace, steps: Array, total_updates: Array, max_steps: Array, max_updates: Array) -> Array:
    """Whether the budgets leave room for one more step, after so many steps and updates."""
    allowed_updates = xp.where(steps < max_steps, max_updates, 0)  # so that each model needs just one comparison
    return total_updates < allowed_updates


def has_diverged(xp: Namespace, overflow: Array, loss: Array, ceiling: Array) -> Array:
    """Whether a weight is not finite, or the loss is not under its ceiling. A loss of NaN is under nothing."""
    return (overflow != 0) | ~(loss <= ceiling)


def last_failure(xp: Namespace, passed: Array, epoch: Array, failed_at: Array) -> Array:
    """The last epoch at whose end the stop test failed. The epochs since then are the perceptron's streak."""
    return xp.where(passed, failed_at, epoch)


def status(xp: Namespace, diverged: Array, streak: Array, hold: Array, is_spent: Array) -> Array:
    """The status after an epoch. Diverging overrules converging, which overrules a spent budget."""
    unless_converged = xp.where(is_spent, MAX_EPOCHS, RUNNING)
    unless_diverged = xp.where(streak >= hold, CONVERGED, unless_converged)
    return xp.where(diverged, DIVERGED, unless_diverged)
