"""Builds a back end's reviews from a stop test, a keeper and the budgets. This is the one verdict on an epoch."""

import functools
import math
from dataclasses import dataclass

from perceptron_lab.backends.algorithm import MISTAKE, Observation, Review, SampleMean, WeightSum
from perceptron_lab.errors import InputError, first_line
from perceptron_lab.formulas import Formula, apply, inputs
from perceptron_lab.learning import ending
from perceptron_lab.learning.graph import COMPARISONS, Graph, Node, Tracer, as_node, as_number, graph_of, input_node
from perceptron_lab.learning.stopping import STOP_TESTS

COSTS = {"train_cost": "train", "validation_cost": "validation"}  # each with the samples that it is measured on
OBSERVED = frozenset({"pending", "loss", "error", "movement", *COSTS})

xp = Tracer()


class Inputs(dict[str, Node]):
    """The quantities of a review, by name. One that has not been defined is an input of the graph."""

    def __missing__(self, name: str) -> Node:
        return input_node(name)


def least_of(cost: str) -> str:
    """The name of the piece of state that holds the least that a cost has been."""
    return f"least_{cost}"


@dataclass(frozen=True)
class Reviewer:
    """All that decides what a review looks at, and what follows."""

    stop_test: Formula
    stores: Formula | None  # the keeper's
    loss: Graph  # of a sample, as are the next two
    cost: Graph  # what ranks weights: a mistake, or the loss for regression
    rule: Graph
    loss_can_grow: bool
    clean_epoch_may_hide_updates: bool  # as when it passed over samples, or the weights moved all the same
    ridge: str  # the option whose multiple of |w|^2, without the bias, is added to the stop test's loss; if any
    has_budgets: bool

    @functools.cached_property
    def test(self) -> Graph:
        """The stop test's graph. Its outputs are `passed`, and its state, under names that nothing else can have."""
        state = [name for name in inputs(self.stop_test) if name not in STOP_TESTS.given]
        try:
            outputs = dict(graph_of(self.stop_test).outputs)
            if "value" in outputs:
                outputs["passed"] = outputs.pop("value")
            if outputs.keys() != {"passed", *state}:
                raise TypeError(f"it must return a dict of {', '.join(['passed', *state])}")
        except Exception as error:  # a formula may raise anything
            raise InputError(
                f"The stop test {self.stop_test.__name__} cannot be compiled ({first_line(error)}). It takes xp first, "
                f"and may ask for {', '.join(STOP_TESTS.given)}. Any other parameter is state."
            ) from error
        stored_names = {name: f"{self.stop_test.__name__}.{name}" for name in state}
        renamed = Graph({stored_names.get(name, name): value for name, value in outputs.items()})
        return renamed.given(**{name: input_node(stored) for name, stored in stored_names.items()})

    @functools.cached_property
    def after_epoch(self) -> Review:
        outcome = self._ranking(self._costs) | self._verdict()
        observations = [*_divergence_checks(), *self._losses(), *self._asked_by_test()]
        observations += self._cost_means(self._costs, Graph(outcome))
        return Review(tuple(observations), Graph(outcome))

    @functools.cached_property
    def after_update(self) -> Review:
        """Only the keeper looks at the weights inside an epoch."""
        costs = _costs_among(self._keeper_inputs)
        outcome = Graph(self._ranking(costs))
        return Review(tuple(self._cost_means(costs, outcome)), outcome)

    @property
    def state(self) -> tuple[str, ...]:
        """The names of all that a model remembers from one review to the next."""
        return tuple(name for name in self.after_epoch.outcome.outputs if name not in ("status", "stores"))

    @property
    def _keeper_inputs(self) -> frozenset[str]:
        return frozenset(inputs(self.stores) if self.stores else ())

    @property
    def _costs(self) -> list[str]:
        return _costs_among(self.test.inputs | self._keeper_inputs)

    def _ranking(self, costs: list[str]) -> dict[str, Node]:
        """The least of each cost so far, and whether the keeper stores the weights."""
        outcome = {}
        for name in costs:
            cost = input_node(name)
            least = input_node(least_of(name))
            outcome[least_of(name)] = xp.where(cost < least, cost, least)
        if self.stores:
            outcome["stores"] = as_number(apply(self.stores, xp, Inputs()))
        return outcome

    def _verdict(self) -> dict[str, Node]:
        """The status, the last failure and the stop test's own state."""
        known = Inputs()
        outcome = dict(self._test_on_observations().outputs)
        passed = outcome.pop("passed")
        is_spent = known["epoch"] >= known["max_epochs"]
        if self.has_budgets:
            passed &= known["skipped_steps"] == 0  # a part of an epoch proves nothing
            is_spent |= ~apply(ending.may_step, xp, known)
        if not self._losses():
            known["loss"] = as_node(0.0)

        failed_at = apply(ending.last_failure, xp, Inputs(passed=passed))
        diverged = apply(ending.has_diverged, xp, known)
        status = ending.status(xp, diverged, known["epoch"] - failed_at, known["hold"], is_spent)
        return outcome | {"failed_at": failed_at, "status": status}

    def _test_on_observations(self) -> Graph:
        """The stop test, with what it asks for put in terms of what a back end observes."""
        known = Inputs()
        pending = as_node(0.0)
        if self.clean_epoch_may_hide_updates:
            pending = xp.where(known["epoch_updates"] == 0, known["pending"], 0.0)
        loss = known["loss"] + known["penalty"] if self.ridge else known["loss"]
        return self.test.given(pending=pending, loss=loss)

    def _losses(self) -> list[Observation]:
        """The loss, where the stop test asks for it or it could pass the ceiling; and its penalty."""
        if "loss" not in self.test.inputs:
            if not self.loss_can_grow:
                return []
            return [SampleMean("loss", self.loss, "loss_set", is_needed=Graph.of(~_is_safe()))]
        cap = _cap(self.test, "loss")
        if cap:  # the test for divergence needs the whole mean
            cap = Graph.of(xp.where(_is_safe(), cap.value, math.inf))
        losses: list[Observation] = [SampleMean("loss", self.loss, "loss_set", cap=cap)]
        if self.ridge:
            losses.append(_ridge_penalty(self.ridge))
        return losses

    def _asked_by_test(self) -> list[Observation]:
        observations: list[Observation] = []
        if "error" in self.test.inputs:
            observations.append(SampleMean("error", MISTAKE, "train", cap=_cap(self.test, "error")))
        if "movement" in self.test.inputs:
            observations.append(_length("movement", input_node("weight") - input_node("weight_before")))
        if "pending" in self.test.inputs and self.clean_epoch_may_hide_updates:
            would_update = Graph.of(as_number(self.rule.value != 0))
            was_clean = Graph.of(input_node("epoch_updates") == 0)
            observations.append(SampleMean("pending", would_update, "train", was_clean, _cap(self.test, "pending")))
        return observations

    def _cost_means(self, costs: list[str], outcome: Graph) -> list[Observation]:
        return [SampleMean(name, self.cost, COSTS[name], cap=_cap(outcome, name)) for name in costs]


def _costs_among(names: frozenset[str]) -> list[str]:
    return [cost for cost in COSTS if cost in names or least_of(cost) in names]


def _is_safe() -> Node:
    """Whether the weights are so short that they are finite, and the loss is under its ceiling."""
    return input_node("length") <= input_node("safe_length")


def _divergence_checks() -> list[Observation]:
    """The weights' length; and their `overflow`, which is NaN if any of them is not finite, and 0 otherwise."""
    weight = input_node("weight")
    factors = Graph({"left": weight * input_node("unit"), "right": as_node(0.0)})
    overflow = WeightSum("overflow", factors, Graph.of(input_node("total")), is_needed=Graph.of(~_is_safe()))
    return [_length("length", weight), overflow]


def _length(name: str, scaled_vector: Node) -> WeightSum:
    length = input_node("unit") * xp.sqrt(input_node("total"))
    return WeightSum(name, Graph({"left": scaled_vector, "right": scaled_vector}), Graph.of(length))


def _ridge_penalty(alpha: str) -> WeightSum:
    """A penalized step is not plain, so its weights have a unit of 1."""
    weight = xp.where(Node("input", value="is_bias", is_truth=True), 0.0, input_node("weight"))
    penalty = input_node(alpha) * input_node("total")
    return WeightSum("penalty", Graph({"left": weight, "right": weight}), Graph.of(penalty))


def _cap(graph: Graph, name: str) -> Graph | None:
    """A bound above which the graph's outputs no longer depend on this input, if there is one.

    Above a bound, every comparison with it has a known truth. If the input is gone once those are put in, it was
    used for nothing else.
    """
    bounds = {}
    truths_above = {}
    for part in graph.nodes():
        if part.op not in COMPARISONS:
            continue
        left, right = part.operands
        if left.is_input(name):  # the graph has only <, <=, == and !=
            bounds[right.key] = right
            truths_above[part.key] = as_node(part.op == "ne")
        elif right.is_input(name):
            bounds[left.key] = left
            truths_above[part.key] = as_node(part.op != "eq")
    is_used_otherwise = name in graph.given(truths_above).inputs
    if len(bounds) != 1 or is_used_otherwise:
        return None
    (bound,) = bounds.values()
    is_known_beforehand = bound.inputs.isdisjoint(OBSERVED)
    return Graph.of(bound) if is_known_beforehand else None
