"""All that a kernel knows when it is compiled: how weights lie in threads, and its formulas as Triton functions."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import triton
import triton.language as tl

from perceptron_lab.backends.algorithm import (
    MISSED_POSITIVE,
    MISTAKE,
    Algorithm,
    Counters,
    Observation,
    Review,
    SampleMean,
    Scoring,
)
from perceptron_lab.backends.cuda.lowering import TritonFunction, in_triton
from perceptron_lab.learning.graph import Graph, as_node, input_node

WARP = 32
LOAD_BYTES = 16  # the widest load
THREAD_BYTES = 128  # of weights. Registers must also hold a sample, an average and a batch's sum of this size
THREAD_BYTES_BESIDE_STATE = 32  # where each weight has an optimizer's state too
SHARERS = 4  # the fewest models in a program, if threads allow: they find one another's samples in the cache
MOST_THREADS = 256  # so that each may have all 255 registers


@dataclass(frozen=True)
class Tile:
    """A program's threads. It follows from the scoring alone, so no sum's order depends on the batch.

    Each model has `lanes` threads. Lane l holds `vector` neighbouring features from `l * vector + offset`,
    for each offset in `range(0, features, stride)`. Lane 0 also holds the bias.
    """

    features: tl.constexpr
    fit_bias: tl.constexpr
    one_vs_rest: tl.constexpr
    options: tl.constexpr
    optimizer_pieces: tl.constexpr
    vector: tl.constexpr
    lanes: tl.constexpr
    stride: tl.constexpr
    threads: tl.constexpr
    models: tl.constexpr
    real: tl.dtype
    loss: TritonFunction  # these three as `_of_a_sample` gives them
    error: TritonFunction
    missed: TritonFunction


@dataclass(frozen=True)
class ObservationPlan:
    """A `SampleMean`, or else a `WeightSum`, in the training kernel's terms."""

    is_needed: TritonFunction | None  # of the tuple of all that the review knows so far
    samples: str | None = None
    term: TritonFunction | None = None
    factors: TritonFunction | None = None
    result: TritonFunction | None = None


@dataclass(frozen=True)
class ReviewPlan:
    """A `Review` in the training kernel's terms."""

    observations: tuple[ObservationPlan, ...]
    outcome: TritonFunction  # gives `status`, `stores`, and then every piece of the state
    stores_weights: bool


@dataclass(frozen=True)
class Plan:
    """An `Algorithm` in the training kernel's terms."""

    rule: TritonFunction
    step: TritonFunction  # gives the new weight and the optimizer's new state
    terms: TritonFunction  # of the step's sums
    sums: int
    divisor: TritonFunction
    may_step: TritonFunction | None
    kept_after_step: TritonFunction | None
    kept_multiple: TritonFunction | None  # only for plain steps, whose change is a multiple of the direction
    after_update: ReviewPlan | None
    after_epoch: ReviewPlan
    limits: int
    criteria: int
    review_pieces: int
    has_order: bool
    is_plain: bool
    is_batched: bool
    has_factors: bool
    has_fresh_samples: bool
    has_kept: bool
    snapshots_by_step: bool
    needs_weights_before: bool


@functools.cache
def tile_for(scoring: Scoring) -> Tile:
    real = getattr(tl, scoring.dtype)
    thread_bytes = THREAD_BYTES_BESIDE_STATE if scoring.optimizer_state else THREAD_BYTES
    lanes_needed = triton.cdiv(scoring.features * real.itemsize, thread_bytes)
    lanes = min(MOST_THREADS, triton.next_power_of_2(lanes_needed))
    vector = math.gcd(scoring.features, LOAD_BYTES // real.itemsize)  # every row of x is aligned to it
    threads = min(max(WARP, SHARERS * lanes), MOST_THREADS)
    return Tile(
        features=tl.constexpr(scoring.features),
        fit_bias=tl.constexpr(scoring.fit_bias),
        one_vs_rest=tl.constexpr(scoring.one_vs_rest),
        options=tl.constexpr(len(scoring.options)),
        optimizer_pieces=tl.constexpr(len(scoring.optimizer_state)),
        vector=tl.constexpr(vector),
        lanes=tl.constexpr(lanes),
        stride=tl.constexpr(lanes * vector),
        threads=tl.constexpr(threads),
        models=tl.constexpr(threads // lanes),
        real=real,
        loss=_of_a_sample(scoring.loss, scoring),
        error=_of_a_sample(MISTAKE, scoring),
        missed=_of_a_sample(MISSED_POSITIVE, scoring),
    )


@functools.cache
def plan_for(algorithm: Algorithm) -> Plan:
    scoring = algorithm.scoring
    may_step = None
    if algorithm.may_step:
        may_step = in_triton(algorithm.may_step, ("steps", "total_updates"), tuples={"limits": algorithm.limits})
    kept_after_step = None
    if algorithm.kept_after_step:
        parameters = ("kept", "weight", "change", "steps_before")
        kept_after_step = in_triton(algorithm.kept_after_step, parameters, scoring.dtype, fuses=True)
    kept_multiple = None
    if algorithm.kept_multiple and algorithm.is_plain:
        kept_multiple = in_triton(algorithm.kept_multiple, ("steps_before",), scoring.dtype)
    return Plan(
        rule=_of_a_sample(algorithm.rule, scoring),
        step=_of_a_step(algorithm, ["weight", *scoring.optimizer_state]),
        terms=_of_a_step(algorithm, algorithm.step.sums or ["weight"]),
        sums=len(algorithm.step.sums),
        divisor=in_triton(algorithm.divisor, ("batch_size", "samples_in_batch")),
        may_step=may_step,
        kept_after_step=kept_after_step,
        kept_multiple=kept_multiple,
        after_update=_review_plan(algorithm.after_update, algorithm) if algorithm.after_update else None,
        after_epoch=_review_plan(algorithm.after_epoch, algorithm),
        limits=len(algorithm.limits),
        criteria=len(algorithm.criteria),
        review_pieces=len(algorithm.review_state),
        has_order=algorithm.order is not None,
        is_plain=algorithm.is_plain,
        is_batched=algorithm.is_batched,
        has_factors=algorithm.has_factors,
        has_fresh_samples=algorithm.has_fresh_samples,
        has_kept=algorithm.has_kept,
        snapshots_by_step=algorithm.snapshots_by_step,
        needs_weights_before=algorithm.needs_weights_before,
    )


def _of_a_sample(graph: Graph, scoring: Scoring) -> TritonFunction:
    """A rule or a loss as a function of the score, the target, the rate, (norm, sample_weight) and the options."""
    tuples = {"extras": ("norm", "sample_weight"), "options": scoring.options}
    return in_triton(graph.given(output=scoring.output.value), ("score", "target", "rate"), scoring.dtype, tuples)


def _of_a_step(algorithm: Algorithm, outputs: Sequence[str]) -> TritonFunction:
    """Some outputs of the step's graph, for one weight."""
    scoring = algorithm.scoring
    parameters = ("weight", "direction", "is_bias", "rate", "step")
    tuples = {"state": scoring.optimizer_state, "options": scoring.options, "totals": algorithm.step.sums}
    return in_triton(algorithm.step, parameters, scoring.dtype, tuples, outputs)


def _review_plan(review: Review, algorithm: Algorithm) -> ReviewPlan:
    known = [*Counters._fields, *algorithm.limits, *algorithm.criteria, *algorithm.review_state]
    observations = []
    for observation in review.observations:
        observations.append(_observation_plan(observation, algorithm.scoring, known))
        known.append(observation.name)
    unchanged = {"status": as_node(0.0), "stores": as_node(0.0)}
    unchanged |= {name: input_node(name) for name in algorithm.review_state}
    outcome = Graph({**unchanged, **review.outcome.outputs})
    function = in_triton(outcome, (), tuples={"known": known}, outputs=list(unchanged))
    return ReviewPlan(tuple(observations), function, review.stores_weights)


def _observation_plan(observation: Observation, scoring: Scoring, known: Sequence[str]) -> ObservationPlan:
    is_needed = in_triton(observation.is_needed, (), tuples={"known": known}) if observation.is_needed else None
    if isinstance(observation, SampleMean):
        return ObservationPlan(is_needed, samples=observation.samples, term=_of_a_sample(observation.term, scoring))
    options = {"options": scoring.options}
    parameters = ("weight", "weight_before", "is_bias", "unit")
    return ObservationPlan(
        is_needed,
        factors=in_triton(observation.factors, parameters, scoring.dtype, options, ("left", "right")),
        result=in_triton(observation.result, ("total", "unit"), scoring.dtype, options),
    )
