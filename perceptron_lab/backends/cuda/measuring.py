"""The measuring kernel: each model's mean loss and error on some samples."""

import triton
import triton.language as tl

from perceptron_lab.backends.contract import Measures, Models
from perceptron_lab.backends.cuda.tiles import Data, assign_threads, dot, find_places, load_sample, load_weights


@triton.jit(do_not_specialize=["count"])
def measure_kernel(
    TILE: tl.constexpr, models: Models, scaled_weights: tl.tensor, data: Data, measures: Measures, count: tl.tensor
) -> None:
    """The kernel behind `Backend.measure`."""
    model, is_seated = find_places(TILE, count)
    thread = assign_threads(TILE, models, model)
    weights = load_weights(TILE, thread, scaled_weights, model)
    writes = is_seated & (thread.lane == 0)
    loss = tl.zeros((TILE.threads,), tl.float64)
    errors = tl.zeros_like(loss)
    missed = tl.zeros_like(loss)
    least_agreement = tl.full((TILE.threads,), float("inf"), TILE.real)
    for index in range(data.size):
        x, target, extras = load_sample(TILE, thread, data, index)
        score = thread.unit * dot(TILE, weights, x)
        loss += TILE.loss(score, target, thread.rate, extras, thread.options).to(tl.float64)
        errors += TILE.error(score, target, thread.rate, extras, thread.options).to(tl.float64)
        missed += TILE.missed(score, target, thread.rate, extras, thread.options).to(tl.float64)
        agreement = target * score
        least_agreement = tl.where(least_agreement < agreement, least_agreement, agreement)
        if TILE.one_vs_rest:
            tl.store(measures.scores + model * data.size + index, score, mask=writes)
    tl.store(measures.loss + model, loss / data.size, mask=writes)
    tl.store(measures.error + model, errors / data.size, mask=writes)
    tl.store(measures.missed + model, missed / data.size, mask=writes)
    tl.store(measures.agreement + model, least_agreement, mask=writes)
