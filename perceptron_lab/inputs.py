"""What users pass to a module, as arrays."""

from typing import Any

import numpy as np
import torch

from perceptron_lab.datasets.record import Samples
from perceptron_lab.datasets.sparse import SparseDraws, is_mostly_zeros, is_sparse_matrix
from perceptron_lab.errors import InputError


def as_features(x: Any, models: int, features: int, device: torch.device) -> torch.Tensor | SparseDraws:
    """Real numbers [sample, feature] or [model, sample, feature], held sparse if they are mostly zeros."""
    try:
        if isinstance(x, torch.Tensor):
            x = x.detach().to_dense()
        elif not is_sparse_matrix(x):
            x = torch.from_numpy(np.require(_floats(x), None, ["C", "W"]))
    except (ValueError, TypeError):
        raise InputError("x must hold only numbers. `perceptron_lab.sweep` can encode nominal columns.") from None
    if x.ndim < 2 or x.shape[-1] != features or x.shape[:-2] not in ((), (models,)):
        raise InputError(
            f"x must be [sample, {features}] or [{models}, sample, {features}], but has shape {tuple(x.shape)}."
        )
    if is_sparse_matrix(x):
        if is_mostly_zeros((draw := SparseDraws.of(x)).matrix) and device.type == "cpu":
            return draw
        x = torch.from_numpy(draw.to_dense()[0])
    x = x.to(device, None if x.dtype in (torch.float32, torch.float64) else torch.float64)
    return SparseDraws.of(x.numpy()) if x.ndim == 2 and not x.is_cuda and is_mostly_zeros(x.numpy()) else x


def in_order_of(columns: list[Any], x: Any) -> Any:
    """A DataFrame goes by its names, if it has any of these. Anything else goes by place."""
    names = list(getattr(x, "columns", ()))
    if names == columns or not (shared := {*names} & {*columns}):
        return x
    if missing := [name for name in columns if name not in shared]:
        raise InputError(f"x lacks the column {missing[0]!r}, which the module was fitted on.")
    return x[columns]


def with_weights(samples: Samples, weights: np.ndarray) -> Samples:
    """A sample of weight 0 is left out, unless it counts for some other model."""
    weights = np.broadcast_to(weights, samples.y.shape)
    if weights.all():
        return Samples(samples.x, samples.y, weights)
    kept = np.flatnonzero(weights.any(axis=0))
    x = samples.x.take(kept) if samples.is_sparse else samples.x[:, kept]
    return Samples(x, samples.y[:, kept], weights[:, kept]).with_idle_rows_replaced()


def largest_size(values: torch.Tensor | SparseDraws) -> float:
    """NaN if any value is."""
    if isinstance(values, SparseDraws):
        return float(np.abs(values.values).max(initial=0))
    return torch.stack(values.aminmax()).abs().max().item()


def name_of(dtype: str | torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def on_host(value: Any) -> Any:
    return value.detach().cpu().numpy() if isinstance(value, torch.Tensor) else value


def _floats(values: Any) -> np.ndarray:
    array = np.asarray(values)
    return array if array.dtype in (np.float32, np.float64) else array.astype(float)
