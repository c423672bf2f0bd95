"""Finds in a rule's graph whether it rests once a sample is right by some margin. The CPU then looks at few samples."""

import functools
from typing import NamedTuple

from perceptron_lab.learning.graph import Graph, Node, as_node, input_node, node

OF_THE_SAMPLE = {"score", "target", "output", "norm", "rate", "sample_weight"}


class Threshold(NamedTuple):
    """The margin beyond which a rule makes no update."""

    margin: Graph  # of the rule's numbers: g is 0 wherever t z is above it
    needs_score: bool  # whether, below it, g depends on how far below


@functools.lru_cache
def threshold_of(rule: Graph, output: Graph) -> Threshold | None:
    """The rule's threshold, if it has one that is the same for targets of -1 and +1."""
    of_negatives = _threshold_for(-1.0, rule, output)
    of_positives = _threshold_for(1.0, rule, output)
    return of_positives if of_positives == of_negatives else None


def _threshold_for(target: float, rule: Graph, output: Graph) -> Threshold | None:
    its_output = output(node, {"score": input_node("score"), "target": as_node(target)})
    rule = rule.given(target=as_node(target), output=its_output)
    for part in rule.nodes():
        threshold = _threshold_at(part, rule, target) if part.op in ("lt", "le") else None
        if threshold:
            return threshold
    return None


def _threshold_at(comparison: Node, rule: Graph, target: float) -> Threshold | None:
    """The threshold, if this comparison is one of t z with a margin, and g is 0 on the upper side of it."""
    left, right = _sides(comparison)
    for side, bound in ((left, right), (right, left)):
        sign = _multiple_of_score(side) * target
        if not sign or not bound.inputs.isdisjoint(OF_THE_SAMPLE):
            continue
        holds_above = (side is left) == (sign < 0)
        above = rule.given({comparison.key: as_node(holds_above)})
        below = rule.given({comparison.key: as_node(not holds_above)})
        if above.value.is_constant(0):
            margin = bound if sign > 0 else -bound
            return Threshold(Graph.of(margin + 0.0), "score" in below.inputs)  # adding 0 turns -0 into 0
    return None


def _sides(comparison: Node) -> tuple[Node, ...]:
    """Its lesser and its greater side. `a - b < 0` is `a < b`, exactly."""
    left, right = comparison.operands
    if left.op == "sub" and right.is_constant(0):
        return left.operands
    if right.op == "sub" and left.is_constant(0):
        return right.operands[::-1]
    return left, right


def _multiple_of_score(value: Node) -> float:
    """1 or -1 if the value is the score times that; or else 0."""
    if value.op == "neg":
        return -_multiple_of_score(value.operands[0])
    if value.op == "mul":
        for factor, rest in (value.operands, value.operands[::-1]):
            if factor.is_constant(1) or factor.is_constant(-1):
                return factor.value * _multiple_of_score(rest)
    return float(value.is_input("score"))
