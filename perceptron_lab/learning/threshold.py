"""Finds in a rule's graph whether it rests once a sample is right by some margin. The CPU then looks at few samples."""

import functools
from typing import NamedTuple

from perceptron_lab.learning.graph import Graph, Node, as_node, node

OF_THE_SAMPLE = {"score", "target", "output", "norm", "rate", "sample_weight"}


class Threshold(NamedTuple):
    margin: Graph  # of the rule's numbers: g is 0 wherever t z is above it
    needs_score: bool  # whether, below it, g depends on how far below


@functools.lru_cache
def threshold_of(rule: Graph, output: Graph) -> Threshold | None:
    """For targets of -1 and +1."""
    found = set()
    for target in (-1.0, 1.0):
        score = Node("input", value="score")
        own = rule.given(target=as_node(target), output=output(node, {"score": score, "target": as_node(target)}))
        found.add(next(filter(None, (_at(own, each, target) for each in own.nodes() if each.op in ("lt", "le"))), None))
    return found.pop() if len(found) == 1 else None


def _at(rule: Graph, comparison: Node, target: float) -> Threshold | None:
    """If this comparison is one of t z with a margin, and g is 0 on the upper side of it."""
    left, right = comparison.operands
    for side, other in ((left, right), (right, left)):
        if side.op == "sub" and other.op == "constant" and not other.value:  # a - b < 0 is a < b, exactly
            left, right = side.operands if side is left else side.operands[::-1]
    for side, other, is_left in ((left, right, True), (right, left, False)):
        if (sign := _multiple_of_score(side) * target) and other.inputs.isdisjoint(OF_THE_SAMPLE):
            holds_above = is_left == (sign < 0)
            above, below = (rule.given({comparison.key: as_node(each)}) for each in (holds_above, not holds_above))
            if above.outputs["value"].op == "constant" and above.outputs["value"].value == 0:
                return Threshold(Graph({"value": (other if sign > 0 else -other) + 0.0}), "score" in below.inputs)
    return None


def _multiple_of_score(value: Node) -> float:
    """1 or -1 if it is the score times that; or else 0."""
    if value.op == "neg":
        return -_multiple_of_score(value.operands[0])
    for factor, rest in (value.operands, value.operands[::-1]) if value.op == "mul" else ():
        if factor.op == "constant" and abs(factor.value) == 1:
            return factor.value * _multiple_of_score(rest)
    return float(value.op == "input" and value.value == "score")
