"""Carries out a `Review` on a block. It makes only those passes over the data that some running model needs."""

from collections.abc import Callable, Mapping

from perceptron_lab.backends.algorithm import Counters, Observation, Review, SampleMean, WeightSum
from perceptron_lab.backends.cpu.codegen import functions as xp
from perceptron_lab.backends.cpu.codegen.structs import samples_in
from perceptron_lab.backends.cpu.codegen.vectors import FLOAT64, Value, Variable, value_of, when, where
from perceptron_lab.backends.cpu.kernel.block import Block
from perceptron_lab.backends.cpu.kernel.epoch import Epoch
from perceptron_lab.backends.cpu.kernel.layouts import Place
from perceptron_lab.learning.graph import Graph

in_float64 = xp.lowering(FLOAT64)


def carry_out(review: Review, block: Block, epoch: Epoch) -> dict[str, Value]:
    """Make the observations, keep the new state, and return the whole outcome."""
    known = _inputs(block, epoch)
    for observation in review.observations:
        known[observation.name] = _observe(observation, block, epoch, known)
    outcome = {name: value.spread(block.lanes) for name, value in review.outcome.evaluate(in_float64, known).items()}
    for name in epoch.algorithm.review_state:
        if name in outcome:
            block.set(f"review {name}", outcome[name])
    if review.stores_weights:
        _store_weights(block, outcome["stores"] != 0.0)
    return outcome


def _inputs(block: Block, epoch: Epoch) -> dict[str, Value]:
    """The counters, limits, criteria and state. LLVM drops those that no formula asks for."""
    steps_taken = epoch.steps_taken(block)
    counters = Counters(
        epoch=epoch.number + 1,
        steps=epoch.steps_before(steps_taken),
        skipped_steps=epoch.steps - steps_taken,
        epoch_updates=block.get("epoch_updates"),
        total_updates=epoch.total_updates(block),
    )
    counts = counters._asdict() | epoch.limits
    known = {name: count.to(FLOAT64) for name, count in counts.items()}
    known |= block.get_all("criterion", epoch.algorithm.criteria)
    known |= block.get_all("review", epoch.algorithm.review_state)
    return known


def _observe(observation: Observation, block: Block, epoch: Epoch, known: Mapping[str, Value]) -> Value:
    is_needed = block.running
    if observation.is_needed:
        is_needed &= observation.is_needed(in_float64, known)

    def measured() -> Value:
        if isinstance(observation, WeightSum):
            return _weight_sum(observation, block)
        cap = observation.cap(in_float64, known) if observation.cap else None
        return _sample_mean(observation, block, epoch, is_needed, cap)

    return _where_any(is_needed, measured) if observation.is_needed else measured()


def _where_any(is_needed: Value, measured: Callable[[], Value]) -> Value:
    """The value in every lane if some lane needs it, and otherwise 0."""
    result = Variable(value_of(0, FLOAT64).spread(is_needed.lanes))
    with when(is_needed.any()):
        result.value = measured()
    return result.value


def _sample_mean(observation: SampleMean, block: Block, epoch: Epoch, is_needed: Value, cap: Value | None) -> Value:
    samples = block.train if observation.samples == "train" else samples_in(block.params, observation.samples)
    count = samples.size.to(FLOAT64)
    total = Variable(value_of(0, FLOAT64).spread(block.lanes))
    last_factor = epoch.factor(epoch.steps - 1)

    def is_undecided() -> Value:
        return (is_needed & (total.value / count <= cap)).any()

    with block.each_dot(samples, None if cap is None else is_undecided) as (_, rows, dot):
        total.value += block.evaluate(observation.term, epoch.quantities(block, dot, samples, rows, last_factor))
    return total.value / count


def _weight_sum(observation: WeightSum, block: Block) -> Value:
    by_model = block.options() | {"unit": block.get("unit")}

    def terms(place: Place) -> list[tuple[Value, Value]]:
        factors = _at_place(observation.factors, block, place, by_model)
        return [(factors["left"].spread(place.lanes), factors["right"].spread(place.lanes))]

    (total,) = block.layout.totals(terms)
    return block.evaluate(observation.result, by_model | {"total": total}).to(FLOAT64)


def _at_place(graph: Graph, block: Block, place: Place, by_model: Mapping[str, Value]) -> dict[str, Value]:
    """The outputs of a graph of the weights, at one place."""
    known = {name: place.of_model(by_model[name]) for name in by_model if name in graph.inputs}
    known["weight"] = place.load(block.weights)
    if "weight_before" in graph.inputs:
        known["weight_before"] = place.load(block.vector("weights_before"))
    if isinstance(place.is_bias, bool):
        graph = graph.given(is_bias=place.is_bias)
    return graph.evaluate(block.lowering, known | {"is_bias": place.is_bias})


def _store_weights(block: Block, chosen: Value) -> None:
    kept = block.vector("kept")

    def store(place: Place) -> None:
        place.store(kept, where(place.of_model(chosen), place.load(block.weights), place.load(kept)))

    with when(chosen.any()):
        block.layout.each(store)
