"""The least loss that any weights reach, which `stop=loss_gap` measures against.

Arrays here are NumPy's, in float64: x is [draw, sample, feature] and targets are [draw, sample].
"""

import functools
from contextlib import AbstractContextManager

import numpy as np
from threadpoolctl import ThreadpoolController

MOST_ITERATIONS = 200  # ten times what is usual. Every iterate's loss is one that some weights reach


@functools.cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def one_thread() -> AbstractContextManager[object]:
    """BLAS rounds differently with each number of threads, and a row must not depend on that."""
    return _thread_pools().limit(limits=1, user_api="blas")


def design_matrix(x: np.ndarray, fit_bias: bool) -> np.ndarray:
    """The features, with the bias as a last feature of 1."""
    return np.concatenate([x, np.ones_like(x[..., :1])], axis=-1) if fit_bias else x


def least_squares(design: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """[draw, weight, head] from targets [draw, sample, head]. Where many fit equally, the shortest scaled one."""
    lengths = _column_lengths(design)
    with one_thread():
        return np.linalg.pinv(design / lengths, rtol=1e-12) @ targets / lengths.mT


def condense(x: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`features + 2` samples on which all weights have the same mean squared loss as on these."""
    table = np.concatenate([np.ones_like(x[..., :1]), x, targets[..., None]], axis=-1)
    with one_thread():
        triangle = np.asarray(np.linalg.qr(table, mode="r"))
        # Rotating keeps sums of squares. This rotation makes the first column constant again, as the bias needs.
        rotation, _ = np.linalg.qr(np.ones((triangle.shape[1], 1)), mode="complete")
        rows = rotation @ triangle
    rows /= rows[:, :1, :1].copy()
    return rows[..., 1:-1], rows[..., -1]


def least_squared_loss(basis: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    if (weights != 1).any():
        basis, targets = whiten(basis * np.sqrt(weights)[..., None]), targets * np.sqrt(weights)
    return np.mean(_residuals(basis, targets) ** 2, axis=1)


def least_absolute_loss(basis: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return _least_piecewise_linear(basis * weights[..., None], _residuals(basis, targets) * weights, -1.0)


def least_hinge_loss(basis: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return _least_piecewise_linear(basis * (targets * weights)[..., None], weights, 0.0)


def _residuals(basis: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Of least squares. Any loss of z - t has the same least value on these, free of the targets' offset."""
    return targets - (basis @ (basis.mT @ targets[..., None]))[..., 0] / targets.shape[-1]


def ridge_spectrum(x: np.ndarray, targets: np.ndarray, weights: np.ndarray, fit_bias: bool) -> tuple[np.ndarray, ...]:
    """Variances [draw, direction], and the loss that each direction removes [head, draw, direction] at alpha = 0.

    With alpha |w|^2 added to the mean squared loss, a direction removes variance / (variance + alpha) of that.
    """
    shares = weights / weights.sum(axis=1, keepdims=True)
    roots = np.sqrt(weights / weights.shape[1])
    x = (x - fit_bias * (shares[..., None] * x).sum(axis=1, keepdims=True)) * roots[..., None]
    targets = (targets - fit_bias * (shares * targets).sum(axis=2, keepdims=True)) * roots
    with one_thread():
        left, singular, _ = np.linalg.svd(x, full_matrices=False)
        is_real = singular > 1e-12 * singular[:, :1]
        return np.where(is_real, singular**2, 1.0), (left.mT @ targets[..., None])[..., 0] ** 2 * is_real


def whiten(design: np.ndarray) -> np.ndarray:
    """Uncorrelated columns that reach the same scores. Each has a mean square of 1, or is zero if it adds nothing."""
    left, singular, _ = np.linalg.svd(design / _column_lengths(design), full_matrices=False)
    return left * (singular > 1e-12 * singular[..., :1])[..., None, :] * np.sqrt(design.shape[-2])


def _column_lengths(design: np.ndarray) -> np.ndarray:
    """Dividing by these keeps a feature in small units from being mistaken for rounding noise."""
    lengths = np.linalg.norm(design, axis=-2, keepdims=True)
    return np.where(lengths > 0, lengths, 1.0)


def _least_piecewise_linear(basis: np.ndarray, targets: np.ndarray, slope: float) -> np.ndarray:
    """The least mean of max(r, slope r), where r = targets - basis w, for all draws at once.

    This is Mehrotra's interior-point method. A library's simplex takes twenty times as long on tall dense data.
    Each r is `over - under`. Its dual variable has the room `below` down to the slope, and `above` up to 1.
    """
    unit = np.abs(targets).mean(axis=1, keepdims=True) + np.finfo(float).tiny
    over, under = np.maximum(targets / unit, 0) + 1, np.maximum(-targets / unit, 0) + 1
    below = above = np.full_like(over, (1 - slope) / 2)
    least, open_draws = np.full(len(over), np.inf), np.arange(len(over))
    for _ in range(MOST_ITERATIONS):
        loss, gap = np.maximum(over - under, slope * (over - under)).mean(1), (below * under + above * over).mean(1)
        least[open_draws] = np.fmin(least[open_draws], loss)
        if not (going := (gap > 1e-11) & (loss > 0)).all():
            if not going.any():
                break
            open_draws, basis, over, under, below, above = (
                each[going] for each in (open_draws, basis, over, under, below, above)
            )
        over, under, below, above = _predict_and_correct(basis, slope, over, under, below, above)
    return least * unit[:, 0]


def _predict_and_correct(
    basis: np.ndarray, slope: float, over: np.ndarray, under: np.ndarray, below: np.ndarray, above: np.ndarray
) -> tuple[np.ndarray, ...]:
    weight = 1 / (over / above + under / below)
    scaled = basis * np.sqrt(weight)[..., None]
    normal = scaled.mT @ scaled
    normal += 1e-14 * (normal.max(axis=(1, 2), keepdims=True) + 1e-100) * np.eye(basis.shape[2])

    def newton(low_aim: np.ndarray, high_aim: np.ndarray) -> tuple[np.ndarray, ...]:
        """The changes that bring `below under` and `above over` to these aims."""
        pull = (high_aim / above - over) - (low_aim / below - under)
        rise = (basis @ np.linalg.solve(normal, basis.mT @ (below + slope - weight * pull)[..., None]))[..., 0]
        shift = -weight * (rise + pull)
        more_over = (high_aim + over * shift) / above - over
        return more_over, more_over + rise, shift, -shift

    def moved(changes: tuple[np.ndarray, ...]) -> tuple[np.ndarray, ...]:
        """As far as all stay positive, in the primal and in the dual."""
        values = over, under, below, above
        falls = [(-change / value).max(axis=1, keepdims=True) for value, change in zip(values, changes, strict=True)]
        primal, dual = (0.9995 / np.maximum(np.maximum(*pair), 0.9995) for pair in (falls[:2], falls[2:]))
        return tuple(v + s * c for v, s, c in zip(values, (primal, primal, dual, dual), changes, strict=True))

    def mean_product(over: np.ndarray, under: np.ndarray, below: np.ndarray, above: np.ndarray) -> np.ndarray:
        return (below * under + above * over).mean(axis=1, keepdims=True) / 2

    ahead, now = newton(0 * over, 0 * over), mean_product(over, under, below, above)
    aim = now * (mean_product(*moved(ahead)) / now) ** 3
    return moved(newton(aim - ahead[2] * ahead[1], aim - ahead[3] * ahead[0]))


def least_log_loss(basis: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Newton's method on t x, for all draws at once: a library's solver would take longer than the training."""
    signed = basis * targets[..., None]
    margins, least = np.zeros(signed.shape[:2]), np.log(2) * weights.mean(axis=1)
    ridge, open_draws = 1e-13 * np.eye(signed.shape[2]), np.arange(len(signed))
    with np.errstate(over="ignore"):
        for _ in range(MOST_ITERATIONS):
            rows, now, before = signed[open_draws], margins[open_draws], least[open_draws]
            own, doubt = weights[open_draws], 1.0 / (1.0 + np.exp(now))[..., None]
            pull = doubt * own[..., None]
            step = (rows @ np.linalg.solve(rows.mT @ (rows * pull * (1 - doubt)) + ridge, rows.mT @ pull))[..., 0]
            trying = np.arange(len(rows))
            for halvings in range(60):  # until the step is one that lowers the loss
                moved = now[trying] + step[trying] * 0.5**halvings
                loss = (np.logaddexp(0, -moved) * own[trying]).mean(axis=1)
                better = loss <= before[trying] + 1e-15
                margins[open_draws[trying[better]]], least[open_draws[trying[better]]] = moved[better], loss[better]
                if not len(trying := trying[~better]):
                    break
            if not len(open_draws := open_draws[before - least[open_draws] > 1e-11]):
                break
    return least
