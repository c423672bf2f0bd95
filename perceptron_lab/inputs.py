"""What users pass to a module, as arrays."""

import math
from typing import Any

import numpy as np
import torch

from perceptron_lab.datasets.record import Samples
from perceptron_lab.datasets.sparse import SparseDraws, is_mostly_zeros, is_sparse_matrix
from perceptron_lab.errors import InputError


def as_features(x: Any, models: int, features: int, device: torch.device) -> torch.Tensor | SparseDraws:
    """The input as real numbers [sample, feature] or [model, sample, feature], held sparse if mostly zeros."""
    if not is_sparse_matrix(x):
        x = _as_tensor(x)
    if x.ndim < 2 or x.shape[-1] != features or x.shape[:-2] not in ((), (models,)):
        raise InputError(
            f"x must be [sample, {features}] or [{models}, sample, {features}], but has shape {tuple(x.shape)}."
        )
    if is_sparse_matrix(x):
        draw = SparseDraws.of(x)
        if device.type == "cpu" and is_mostly_zeros(draw.matrix):
            return draw
        x = torch.from_numpy(draw.to_dense()[0])

    dtype = x.dtype if x.dtype in (torch.float32, torch.float64) else torch.float64
    x = x.to(device, dtype)
    if x.ndim == 2 and not x.is_cuda and is_mostly_zeros(x.numpy()):
        return SparseDraws.of(x.numpy())
    return x


def _as_tensor(x: Any) -> torch.Tensor:
    """A dense tensor of the values, which shares their memory if it can."""
    try:
        if isinstance(x, torch.Tensor):
            return x.detach().to_dense()
        array = np.asarray(x)
        if array.dtype not in (np.float32, np.float64):
            array = array.astype(float)
        return torch.from_numpy(np.require(array, requirements=["C", "WRITEABLE"]))
    except (ValueError, TypeError):
        raise InputError("x must hold only numbers. `perceptron_lab.sweep` can encode nominal columns.") from None


def as_samples(x: torch.Tensor | SparseDraws, targets: np.ndarray, stays_a_tensor: bool) -> Samples:
    """The features with their targets, as one draw or as a draw for each model. On a card they stay a tensor anyway."""
    shape = x.matrix.shape if isinstance(x, SparseDraws) else tuple(x.shape)
    if targets.shape not in (shape[:-1], shape[-2:-1]) or not targets.size:
        raise InputError(f"x has shape {shape}, so y needs a label for each row, not shape {targets.shape}.")
    draws: Any = x
    if isinstance(x, torch.Tensor):
        draws = x if stays_a_tensor or x.is_cuda else x.numpy()
        draws = draws.reshape(-1, *shape[-2:])
    return Samples(draws, np.broadcast_to(targets, draws.shape[:2]))


def columns_of(x: Any) -> list[Any]:
    """The names of a DataFrame's columns. Other input has none."""
    return list(getattr(x, "columns", ()))


def in_order_of(columns: list[Any], x: Any) -> Any:
    """The input with these columns in this order, if it is a DataFrame with any of them. Other input goes by place."""
    names = columns_of(x)
    if names == columns:
        return x
    shared = set(names) & set(columns)
    if not shared:
        return x
    for name in columns:
        if name not in shared:
            raise InputError(f"x lacks the column {name!r}, which the module was fitted on.")
    return x[columns]


def with_weights(samples: Samples, weights: np.ndarray) -> Samples:
    """The samples with these weights. One of weight 0 is left out, unless it counts for some other model."""
    weights = np.broadcast_to(weights, samples.y.shape)
    if weights.all():
        return Samples(samples.x, samples.y, weights)
    kept = np.flatnonzero(weights.any(axis=0))
    x = samples.x.take(kept) if samples.is_sparse else samples.x[:, kept]
    return Samples(x, samples.y[:, kept], weights[:, kept]).with_idle_rows_replaced()


def largest_size(values: torch.Tensor | SparseDraws) -> float:
    """The largest absolute value, or NaN if any value is NaN."""
    if isinstance(values, SparseDraws):
        return float(np.abs(values.values).max(initial=0))
    extremes = torch.stack(values.aminmax())
    return extremes.abs().max().item()


def checked_size(x: torch.Tensor | SparseDraws) -> float:
    """The largest absolute value among features, which must all be finite."""
    largest = largest_size(x)
    if not math.isfinite(largest):
        raise InputError("x holds NaN or infinite values. Fill them in, or drop their rows.")
    return largest


def name_of(dtype: str | torch.dtype) -> str:
    """A dtype's name as NumPy spells it, such as `float32`."""
    return str(dtype).removeprefix("torch.")


def on_host(value: Any) -> Any:
    """A tensor as a NumPy array, and anything else as it is."""
    return value.detach().cpu().numpy() if isinstance(value, torch.Tensor) else value
