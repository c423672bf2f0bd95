"""All that a kernel knows when it is compiled: how weights lie in threads, and its formulas."""

import functools
import math
from dataclasses import dataclass, fields
from typing import Any

import triton
import triton.language as tl

from perceptron_lab.backends.contract import MISSED_POSITIVE, MISTAKE, Method, Scoring
from perceptron_lab.backends.cuda.lowering import in_triton
from perceptron_lab.formulas import apply, inputs
from perceptron_lab.learning import stopping
from perceptron_lab.learning.graph import Graph, Node, node, trace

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
    states: tl.constexpr
    vector: tl.constexpr
    lanes: tl.constexpr
    stride: tl.constexpr
    threads: tl.constexpr
    models: tl.constexpr
    real: tl.dtype
    loss: Any  # these three as `on_sample` gives them
    error: Any
    missed: Any


@dataclass(frozen=True)
class TracedMethod:
    """A `Method` in the training kernel's terms."""

    rule: Any
    would_update: Any
    merit: Any
    step: Any  # the new weight and state
    terms: Any  # of the step's sums
    last_failure: Any
    verdict: Any
    sums: int
    ordered: bool  # whether samples come in the order of a table
    ridge: int  # the option's column, or -1
    needs_loss: bool
    needs_error: bool
    needs_movement: bool
    needs_merit: bool
    # The rest are the method's own.
    is_plain: bool
    batched: bool
    divisor: str
    scheduled: bool
    keep: str
    pockets_each_update: bool
    budgeted: bool
    records_steps: bool
    fresh: bool
    checks_unseen: bool
    loss_can_grow: bool


@functools.cache
def tile_for(scoring: Scoring) -> Tile:
    real = getattr(tl, scoring.dtype)
    thread_bytes = THREAD_BYTES // 4 if scoring.states else THREAD_BYTES
    lanes = min(MOST_THREADS, triton.next_power_of_2(triton.cdiv(scoring.features * real.itemsize, thread_bytes)))
    vector = math.gcd(scoring.features, LOAD_BYTES // real.itemsize)  # every row of x is aligned to it
    threads = min(max(WARP, SHARERS * lanes), MOST_THREADS)
    return Tile(
        features=tl.constexpr(scoring.features),
        fit_bias=tl.constexpr(scoring.fit_bias),
        one_vs_rest=tl.constexpr(scoring.one_vs_rest),
        options=tl.constexpr(len(scoring.options)),
        states=tl.constexpr(len(scoring.states)),
        vector=tl.constexpr(vector),
        lanes=tl.constexpr(lanes),
        stride=tl.constexpr(lanes * vector),
        threads=tl.constexpr(threads),
        models=tl.constexpr(threads // lanes),
        real=real,
        loss=on_sample(scoring, scoring.loss),
        error=on_sample(scoring, MISTAKE),
        missed=on_sample(scoring, MISSED_POSITIVE),
    )


@functools.cache
def traced_method(method: Method) -> TracedMethod:
    scoring, step = method.scoring, method.step
    known = ("epoch", "earlier", "is_whole", "updates", "loss", "error", "movement", "goal", "merit", "record")

    def last_failure(xp: Any, own: dict[str, Node]) -> Node:
        return stopping.last_failure(xp, method.stop(node, own) & own["is_whole"], own["epoch"], own["earlier"])

    def of_a_weight(outputs: list[str]) -> Any:
        held = {"state": scoring.states, "options": scoring.options, "totals": step.sums}
        return in_triton(step, ("weight", "direction", "is_bias", "rate", "step"), scoring.dtype, held, outputs)

    verdict = trace(
        lambda xp, own: apply(stopping.verdict, xp, own), inputs(stopping.verdict), ("finite", "last"), whole=True
    )
    formulas = {
        "rule": on_sample(scoring, method.rule),
        "would_update": on_sample(scoring, Graph({"value": node("number", method.rule.outputs["value"] != 0)})),
        "merit": on_sample(scoring, method.merit or MISTAKE),
        "step": of_a_weight(["weight", *scoring.states]),
        "terms": of_a_weight(step.sums or ["weight"]),
        "last_failure": in_triton(trace(last_failure, known, ["is_whole"], whole=True), known),
        "verdict": in_triton(verdict, inputs(stopping.verdict)),
    }
    needs: dict[str, Any] = {f"needs_{name}": method.stop_needs(name) for name in ("loss", "error", "movement")}
    needs["needs_merit"] = bool(method.merit)
    own = {each.name: getattr(method, each.name) for each in fields(TracedMethod)[len(formulas) + len(needs) + 3 :]}
    ridge = scoring.options.index(method.ridge) if method.ridge else -1
    return TracedMethod(**formulas, **needs, **own, sums=len(step.sums), ordered=method.order != "fixed", ridge=ridge)


def on_sample(scoring: Scoring, graph: Graph) -> Any:
    """A rule or a loss as a Triton function of (score, target, rate, the sample's norm and weight, options)."""
    held = {"extras": ("norm", "sample_weight"), "options": scoring.options}
    return in_triton(
        graph.given(output=scoring.output.outputs["value"]), ("score", "target", "rate"), scoring.dtype, held
    )
