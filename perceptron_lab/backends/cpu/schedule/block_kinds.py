"""Which kinds of block suit models of a given width, and what their steps cost. Only speed depends on this."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from perceptron_lab.backends.algorithm import Algorithm, Scoring
from perceptron_lab.backends.cpu.codegen.compiler import cpu_features, is_ready
from perceptron_lab.backends.cpu.kernel.layouts import Lanes, Layout, SparseLanes, Strip, is_narrow
from perceptron_lab.backends.cpu.schedule.packing import Costs

MOST_BLOCKS = 8
COMPILE_CYCLES = 6e8  # what the kernels for wide blocks take to compile, roughly
SPARSE_WIDTH = 400  # a sparse step costs about as much as a dense one of this width
CACHE_BYTES = 24 * 1024  # of weights that the first-level cache holds beside the samples


@dataclass(frozen=True)
class BlockKind:
    """A layout, and when it is used."""

    layout: Layout
    fewest: int  # models with the same samples that make it worth using

    @property
    def blocks(self) -> int:
        """The blocks in one call. Wide ones overflow the cache anyway, and then more of them share each load of x."""
        if self.layout.scoring.is_sparse:  # one block's weights are more than the cache holds
            return 1
        if self.layout.readers == self.layout.models:  # each model has data of its own, which must fit too
            return MOST_BLOCKS // 2
        weight_bytes = self.layout.size * np.dtype(self.layout.scoring.dtype).itemsize
        return int(np.clip(CACHE_BYTES // weight_bytes, MOST_BLOCKS // 2, MOST_BLOCKS))


def register_lanes(scoring: Scoring) -> int:
    register_bytes = 64 if "+avx512f" in cpu_features() else 32
    return register_bytes // np.dtype(scoring.dtype).itemsize


def alone(scoring: Scoring) -> Layout:
    """The layout of a block of one model."""
    if scoring.is_sparse:
        return SparseLanes(scoring, 1)
    return Lanes(scoring, 1) if is_narrow(scoring) else Strip(scoring)


def block_kinds_for(scoring: Scoring) -> list[BlockKind]:
    """The kinds that suit such models, the widest first. The last takes any model, whatever its samples."""
    lanes = register_lanes(scoring)
    if scoring.is_sparse:
        return [
            BlockKind(SparseLanes(scoring, 2 * lanes), lanes + 1),
            BlockKind(SparseLanes(scoring, lanes), 2),
            BlockKind(alone(scoring), 1),
        ]
    shared = [
        BlockKind(Lanes(scoring, 2 * lanes), lanes + 1),
        BlockKind(Lanes(scoring, lanes), 2 if scoring.width <= 12 else 3),
    ]
    if not is_narrow(scoring):
        return [*shared, BlockKind(alone(scoring), 1)]
    return [*shared, BlockKind(Lanes(scoring, 4, readers=4), 1)]


_cycles_alone: dict[tuple[Any, ...], float] = defaultdict(float)  # by the wider kernel that would have saved them


def repays_compiling(kernel: tuple[Any, ...], scoring: Scoring, steps: float) -> bool:
    """Whether to use a wide kernel. Models go one by one, for the same bits, until that has cost as much as it."""
    _cycles_alone[kernel] += steps * _step_alone(scoring)
    return _cycles_alone[kernel] >= COMPILE_CYCLES or is_ready(*kernel)


def _step_alone(scoring: Scoring, passes: int = 1) -> float:
    """The cycles in a step of one model by itself."""
    width = SPARSE_WIDTH if scoring.is_sparse else scoring.width
    vectors = width * np.dtype(scoring.dtype).itemsize / 32
    return 12 + 3 * vectors * (passes + len(scoring.optimizer_state))


def costs_of(algorithm: Algorithm, samples: int) -> Costs:
    scoring = algorithm.scoring
    passes = 2 if algorithm.kept_after_step else 1
    vectors = scoring.width * np.dtype(scoring.dtype).itemsize / 32
    scoring_again = 60 + 3 * vectors if algorithm.threshold and algorithm.threshold.needs_score else 0
    return Costs(
        mistake=65.0 + samples / 7 + 1.5 * vectors * passes + scoring_again,
        refresh=10 + vectors,
        step_in_lanes=1 + 1.5 * passes * scoring.width / register_lanes(scoring),
        step_alone=_step_alone(scoring, passes),
    )
