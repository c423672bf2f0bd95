"""The least loss that any weights reach, which `stop=loss_gap` measures against.

Arrays here are NumPy's, in float64: x is [draw, sample, feature] and targets are [draw, sample].
"""

import functools
from contextlib import AbstractContextManager

import numpy as np
from threadpoolctl import ThreadpoolController

from perceptron_lab import rules
from perceptron_lab.formulas import Formula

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


def least_loss(loss: Formula, design: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """[head, draw]: the least mean loss, from targets [head, draw, sample]. The hinge loss's is for a margin of 1."""
    if loss is rules.zero_one_loss:
        return np.zeros(targets.shape[:2])  # exact for separable data; for other data the minimum is NP-hard
    with one_thread():
        basis = whiten(design)

        def residuals(t: np.ndarray) -> np.ndarray:
            """Of least squares. Any loss of z - t has the same least value on these, free of the targets' offset."""
            return t - (basis @ (basis.mT @ t[..., None]))[..., 0] / t.shape[-1]

        solve = {
            rules.squared_loss: lambda t: np.mean(residuals(t) ** 2, axis=1),
            rules.absolute_loss: lambda t: _least_piecewise_linear(basis, residuals(t), -1.0),
            rules.hinge_loss: lambda t: _least_piecewise_linear(basis * t[..., None], np.ones_like(t), 0.0),
            rules.log_loss: lambda t: _least_log_loss(basis * t[..., None]),
        }[loss]
        return np.stack([solve(each) for each in targets])


def least_constant_loss(loss: Formula, targets: np.ndarray) -> np.ndarray:
    """[draw]: the mean loss of the best constant score. The hinge loss's is for a margin of 1."""
    if loss is rules.squared_loss:
        return targets.var(axis=1)
    if loss is rules.absolute_loss:
        return np.abs(targets - np.median(targets, axis=1, keepdims=True)).mean(axis=1)
    minority = 0.5 - np.abs(targets.mean(axis=1)) / 2
    if loss is rules.log_loss:
        from scipy.special import entr

        return entr(minority) + entr(1 - minority)
    return 2 * minority if loss is rules.hinge_loss else minority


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


def _least_log_loss(signed: np.ndarray) -> np.ndarray:
    """Newton's method on t x, for all draws at once: a library's solver would take longer than the training."""
    margins, least = np.zeros(signed.shape[:2]), np.full(len(signed), np.log(2))
    ridge, open_draws = 1e-13 * np.eye(signed.shape[2]), np.arange(len(signed))
    with np.errstate(over="ignore"):
        for _ in range(MOST_ITERATIONS):
            rows, now, before = signed[open_draws], margins[open_draws], least[open_draws]
            pull = rules.logistic(np, now, 1.0)[..., None]
            step = (rows @ np.linalg.solve(rows.mT @ (rows * pull * (1 - pull)) + ridge, rows.mT @ pull))[..., 0]
            trying = np.arange(len(rows))
            for halvings in range(60):  # until the step is one that lowers the loss
                moved = now[trying] + step[trying] * 0.5**halvings
                loss = rules.log_loss(np, moved, 1.0).mean(axis=1)
                better = loss <= before[trying] + 1e-15
                margins[open_draws[trying[better]]], least[open_draws[trying[better]]] = moved[better], loss[better]
                if not len(trying := trying[~better]):
                    break
            if not len(open_draws := open_draws[before - least[open_draws] > 1e-11]):
                break
    return least
