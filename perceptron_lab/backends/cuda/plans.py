"""All that a kernel knows when it is compiled: how weights lie in threads, and its formulas."""

import functools
import math
from dataclasses import dataclass
from typing import Any

import triton
import triton.language as tl

from perceptron_lab import rules, stopping
from perceptron_lab.backends.contract import Method, Scoring
from perceptron_lab.backends.cuda.tracing import Symbol, trace
from perceptron_lab.formulas import Array, Formula, Namespace, apply, inputs

WARP = 32
LOAD_BYTES = 16  # the widest load
THREAD_BYTES = 128  # of weights. Registers must also hold a sample, an average and a batch's sum of this size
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
    vector: tl.constexpr
    lanes: tl.constexpr
    stride: tl.constexpr
    threads: tl.constexpr
    models: tl.constexpr
    real: tl.dtype
    loss: Any  # these two as `on_sample` gives them
    error: Any


@dataclass(frozen=True)
class Plan:
    """A `Method` in the training kernel's terms."""

    rule: Any
    would_update: Any
    last_failure: Any
    verdict: Any
    ordered: bool  # whether samples come in the order of a table
    batched: bool
    divisor: str
    scheduled: bool
    keep: str
    pocket_by: str
    needs_loss: bool
    needs_error: bool
    needs_movement: bool
    needs_unseen: bool  # the samples that would still cause an update
    loss_can_grow: bool


@functools.cache
def tile_for(scoring: Scoring) -> Tile:
    real = getattr(tl, scoring.dtype)
    lanes = triton.next_power_of_2(triton.cdiv(scoring.features * real.itemsize, THREAD_BYTES))
    vector = math.gcd(scoring.features, LOAD_BYTES // real.itemsize)  # every row of x is aligned to it
    threads = min(max(WARP, SHARERS * lanes), MOST_THREADS)
    return Tile(
        features=tl.constexpr(scoring.features),
        fit_bias=tl.constexpr(scoring.fit_bias),
        one_vs_rest=tl.constexpr(scoring.one_vs_rest),
        options=tl.constexpr(len(scoring.options)),
        vector=tl.constexpr(vector),
        lanes=tl.constexpr(lanes),
        stride=tl.constexpr(lanes * vector),
        threads=tl.constexpr(threads),
        models=tl.constexpr(threads // lanes),
        real=real,
        loss=on_sample(scoring, scoring.loss),
        error=on_sample(scoring, rules.zero_one_loss),
    )


@functools.cache
def plan_for(method: Method) -> Plan:
    def last_failure(xp: Namespace, epoch: Array, earlier: Array, *known: Symbol) -> Array:
        passed = apply(method.stop, xp, {symbol.name: symbol for symbol in known})
        return stopping.last_failure(xp, passed, epoch, earlier)

    def needs(quantity: str) -> bool:
        return method.stop_needs(quantity) or (method.keep == "pocket" and method.pocket_by == quantity)

    return Plan(
        rule=on_sample(method.scoring, method.rule),
        would_update=on_sample(method.scoring, method.rule, nonzero=True),
        last_failure=trace(last_failure, ("epoch", "earlier", "updates", "loss", "error", "movement", "goal")),
        verdict=trace(stopping.verdict, inputs(stopping.verdict)),
        ordered=method.order != "fixed",
        batched=method.batched,
        divisor=method.divisor,
        scheduled=method.scheduled,
        keep=method.keep,
        pocket_by=method.pocket_by,
        needs_loss=needs("loss"),
        needs_error=needs("error"),
        needs_movement=needs("movement"),
        needs_unseen=method.stop is stopping.clean_epoch and method.order == "random",
        loss_can_grow=method.scoring.loss is not rules.zero_one_loss,
    )


def on_sample(scoring: Scoring, formula: Formula, nonzero: bool = False) -> Any:
    """A rule or a loss as a Triton function of (score, target, rate, norm, options)."""

    def evaluate(xp: Namespace, *symbols: Symbol) -> Array:
        quantities = {symbol.name: symbol for symbol in symbols}
        quantities |= {name: Symbol(xp, f"options[{column}]") for column, name in enumerate(scoring.options)}
        quantities["output"] = apply(scoring.output, xp, quantities)
        value = xp.real(apply(formula, xp, quantities))
        return value != 0.0 if nonzero else value

    return trace(evaluate, ("score", "target", "rate", "norm", "options"), scoring.dtype)
