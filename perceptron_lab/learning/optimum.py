"""The least loss that any weights reach, which `stop=loss_gap` measures against.

Arrays here are NumPy's, in float64: x is [draw, sample, feature] and targets are [draw, sample].
A `basis` is what `whiten` gives, and `weights` [draw, sample] say how much each sample counts.
"""

import functools
from contextlib import AbstractContextManager
from typing import NamedTuple

import numpy as np
from threadpoolctl import ThreadpoolController

MOST_ITERATIONS = 200  # ten times what is usual. Every iterate's loss is one that some weights reach
MOST_HALVINGS = 60  # of a Newton step
TOLERANCE = 1e-11  # of a least loss
NEGLIGIBLE = 1e-12  # a singular value this far below the largest is rounding
LOSS_ROUNDING = 1e-15
SHARE_OF_THE_WAY = 0.9995  # to the boundary, that an interior-point step may go

# What is added to a matrix's diagonal, so that it can be inverted.
NEWTON_RIDGE = 1e-13
INTERIOR_RIDGE = 1e-14  # times the matrix's largest entry, or times SMALLEST_ENTRY
SMALLEST_ENTRY = 1e-100


@functools.cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def one_thread() -> AbstractContextManager[object]:
    """A context in which BLAS has one thread. It rounds differently with each number, and a row must not."""
    return _thread_pools().limit(limits=1, user_api="blas")


def design_matrix(x: np.ndarray, fit_bias: bool) -> np.ndarray:
    """The features, with the bias as a last feature of 1."""
    if not fit_bias:
        return x
    return np.concatenate([x, np.ones_like(x[..., :1])], axis=-1)


def whiten(design: np.ndarray) -> np.ndarray:
    """Uncorrelated columns that reach the same scores. Each has a mean square of 1, or is zero if it adds nothing."""
    directions, singular_values, _ = np.linalg.svd(design / _column_lengths(design), full_matrices=False)
    is_significant = _are_significant(singular_values)
    samples = design.shape[-2]
    return directions * is_significant[..., None, :] * np.sqrt(samples)


def _are_significant(singular_values: np.ndarray) -> np.ndarray:
    return singular_values > NEGLIGIBLE * singular_values[..., :1]


def _column_lengths(design: np.ndarray) -> np.ndarray:
    """Each column's length, or 1 for 0. Dividing by it keeps a feature in small units from passing for rounding."""
    lengths = np.linalg.norm(design, axis=-2, keepdims=True)
    return np.where(lengths > 0, lengths, 1.0)


def least_squares(design: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The best weights [draw, weight, head] for targets [draw, sample, head]; of many, the shortest when scaled."""
    lengths = _column_lengths(design)
    with one_thread():
        scaled_weights = np.linalg.pinv(design / lengths, rtol=NEGLIGIBLE) @ targets
    return scaled_weights / lengths.mT


def condense(x: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`features + 2` samples on which all weights have the same mean squared loss as on these."""
    table = np.concatenate([np.ones_like(x[..., :1]), x, targets[..., None]], axis=-1)
    with one_thread():
        triangle = np.asarray(np.linalg.qr(table, mode="r"))
        # Rotating keeps sums of squares. This rotation makes the first column constant again, as the bias needs.
        rotation, _ = np.linalg.qr(np.ones((triangle.shape[1], 1)), mode="complete")
        rows = rotation @ triangle
    constant = rows[:, :1, :1].copy()
    rows /= constant
    return rows[..., 1:-1], rows[..., -1]


def ridge_spectrum(x: np.ndarray, targets: np.ndarray, weights: np.ndarray, fit_bias: bool) -> tuple[np.ndarray, ...]:
    """Variances [draw, direction], and the loss that each direction removes [head, draw, direction] at alpha = 0.

    The targets are [head, draw, sample]. With alpha |w|^2 added to the mean squared loss, a direction removes
    variance / (variance + alpha) of that.
    """
    if fit_bias:
        shares = weights / weights.sum(axis=1, keepdims=True)
        x = x - (shares[..., None] * x).sum(axis=1, keepdims=True)
        targets = targets - (shares * targets).sum(axis=2, keepdims=True)
    roots = np.sqrt(weights / weights.shape[1])
    x = x * roots[..., None]
    targets = targets * roots
    with one_thread():
        directions, singular_values, _ = np.linalg.svd(x, full_matrices=False)
        projections = _times(directions.mT, targets)
    is_significant = _are_significant(singular_values)
    variances = np.where(is_significant, singular_values**2, 1.0)
    return variances, projections**2 * is_significant


def least_squared_loss(basis: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each draw's least weighted mean of (z - t)^2."""
    if (weights != 1).any():
        roots = np.sqrt(weights)
        basis = whiten(basis * roots[..., None])
        targets = targets * roots
    return np.mean(_residuals(basis, targets) ** 2, axis=1)


def least_absolute_loss(basis: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each draw's least weighted mean of |z - t|."""
    return _least_piecewise_linear(basis * weights[..., None], _residuals(basis, targets) * weights, slope=-1.0)


def least_hinge_loss(basis: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each draw's least weighted mean of max(0, 1 - t z)."""
    return _least_piecewise_linear(basis * (targets * weights)[..., None], weights, slope=0.0)


def _times(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """The product of each matrix with its vector."""
    return (matrices @ vectors[..., None])[..., 0]


def _residuals(basis: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The residuals of least squares. Any loss of z - t has the same least value on them, and they have no offset."""
    samples = targets.shape[-1]
    return targets - _times(basis, _times(basis.mT, targets)) / samples


class _Point(NamedTuple):
    """A point of the interior-point method, or a change to one. Each field is [draw, sample].

    A residual is `over - under`. Its dual variable has the room `below` down to the slope, and `above` up to 1.
    All four stay positive, and at the optimum `below * under` and `above * over` are 0.
    """

    over: np.ndarray
    under: np.ndarray
    below: np.ndarray
    above: np.ndarray

    def duality_gap(self) -> np.ndarray:
        """How far each draw's loss can be above the least."""
        return (self.below * self.under + self.above * self.over).mean(axis=1)


def _least_piecewise_linear(basis: np.ndarray, targets: np.ndarray, slope: float) -> np.ndarray:
    """The least mean of max(r, slope r), where r = targets - basis w, for all draws at once.

    This is Mehrotra's interior-point method. A library's simplex takes twenty times as long on tall dense data.
    """
    scale = np.abs(targets).mean(axis=1) + np.finfo(float).tiny
    residuals = targets / scale[:, None]
    half_the_room = np.full_like(residuals, (1 - slope) / 2)
    point = _Point(np.maximum(residuals, 0) + 1, np.maximum(-residuals, 0) + 1, half_the_room, half_the_room)
    least = np.full(len(targets), np.inf)
    open_draws = np.arange(len(targets))
    for _ in range(MOST_ITERATIONS):
        residuals = point.over - point.under
        loss = np.maximum(residuals, slope * residuals).mean(axis=1)
        least[open_draws] = np.fmin(least[open_draws], loss)
        stays_open = (point.duality_gap() > TOLERANCE) & (loss > 0)
        if not stays_open.any():
            break
        if not stays_open.all():
            open_draws = open_draws[stays_open]
            basis = basis[stays_open]
            point = _Point(*(values[stays_open] for values in point))
        point = _predict_and_correct(basis, slope, point)
    return least * scale


def _predict_and_correct(basis: np.ndarray, slope: float, point: _Point) -> _Point:
    """The next point. A trial step straight for the optimum shows how far to aim, and what to correct for."""
    over, under, below, above = point
    stiffness = 1 / (over / above + under / below)
    scaled_basis = basis * np.sqrt(stiffness)[..., None]
    normal_matrix = scaled_basis.mT @ scaled_basis
    largest_entry = normal_matrix.max(axis=(1, 2), keepdims=True) + SMALLEST_ENTRY
    normal_matrix += INTERIOR_RIDGE * largest_entry * np.eye(basis.shape[2])

    def newton_step(low_aim: np.ndarray, high_aim: np.ndarray) -> _Point:
        """The change that brings `below * under` and `above * over` to these aims."""
        pull = (high_aim / above - over) - (low_aim / below - under)
        right_side = basis.mT @ (below + slope - stiffness * pull)[..., None]
        score_change = (basis @ np.linalg.solve(normal_matrix, right_side))[..., 0]
        dual_change = -stiffness * (score_change + pull)
        over_change = (high_aim + over * dual_change) / above - over
        return _Point(over_change, over_change + score_change, dual_change, -dual_change)

    trial = newton_step(0 * over, 0 * over)
    mean_product = point.duality_gap()[:, None] / 2
    trial_product = _move(point, trial).duality_gap()[:, None] / 2
    aim = mean_product * (trial_product / mean_product) ** 3
    corrected = newton_step(aim - trial.below * trial.under, aim - trial.above * trial.over)
    return _move(point, corrected)


def _move(point: _Point, change: _Point) -> _Point:
    """The point after as much of a change as keeps all positive. The primal and the dual each go their own way."""
    primal_fall = np.maximum(_steepest_fall(point.over, change.over), _steepest_fall(point.under, change.under))
    dual_fall = np.maximum(_steepest_fall(point.below, change.below), _steepest_fall(point.above, change.above))
    primal_step = SHARE_OF_THE_WAY / np.maximum(primal_fall, SHARE_OF_THE_WAY)
    dual_step = SHARE_OF_THE_WAY / np.maximum(dual_fall, SHARE_OF_THE_WAY)
    return _Point(
        over=point.over + primal_step * change.over,
        under=point.under + primal_step * change.under,
        below=point.below + dual_step * change.below,
        above=point.above + dual_step * change.above,
    )


def _steepest_fall(values: np.ndarray, changes: np.ndarray) -> np.ndarray:
    """The largest share of any value that its change takes away, as [draw, 1]."""
    return (-changes / values).max(axis=1, keepdims=True)


def least_log_loss(basis: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each draw's least weighted mean of log(1 + exp(-t z)).

    This is Newton's method for all draws at once. A library's solver would take longer than the training.
    """
    signed_basis = basis * targets[..., None]
    margins = np.zeros(signed_basis.shape[:2])
    least = np.log(2) * weights.mean(axis=1)
    open_draws = np.arange(len(signed_basis))
    with np.errstate(over="ignore"):
        for _ in range(MOST_ITERATIONS):
            open_margins = margins[open_draws]
            open_weights = weights[open_draws]
            before = least[open_draws]
            step = _newton_step_of_margins(signed_basis[open_draws], open_margins, open_weights)
            margins[open_draws], least[open_draws] = _backtrack(open_margins, step, open_weights, before)
            open_draws = open_draws[before - least[open_draws] > TOLERANCE]
            if not len(open_draws):
                break
    return least


def _newton_step_of_margins(signed_basis: np.ndarray, margins: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The change in each margin t z that one step of Newton's method on the log loss makes."""
    error_probability = 1.0 / (1.0 + np.exp(margins))[..., None]
    pull = error_probability * weights[..., None]
    hessian = signed_basis.mT @ (signed_basis * pull * (1 - error_probability))
    ridge = NEWTON_RIDGE * np.eye(signed_basis.shape[2])
    weight_change = np.linalg.solve(hessian + ridge, signed_basis.mT @ pull)
    return (signed_basis @ weight_change)[..., 0]


def _backtrack(
    margins: np.ndarray, step: np.ndarray, weights: np.ndarray, losses: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The margins and log losses after each draw's step, which is halved until it does not raise the loss."""
    new_margins = margins.copy()
    new_losses = losses.copy()
    trying = np.arange(len(margins))
    for halvings in range(MOST_HALVINGS):
        trial_margins = margins[trying] + step[trying] * 0.5**halvings
        trial_losses = (np.logaddexp(0, -trial_margins) * weights[trying]).mean(axis=1)
        is_accepted = trial_losses <= losses[trying] + LOSS_ROUNDING
        new_margins[trying[is_accepted]] = trial_margins[is_accepted]
        new_losses[trying[is_accepted]] = trial_losses[is_accepted]
        trying = trying[~is_accepted]
        if not len(trying):
            break
    return new_margins, new_losses
