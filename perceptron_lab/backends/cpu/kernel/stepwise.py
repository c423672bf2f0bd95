"""Epochs whose weights are up to date after every step. They can do all that an algorithm may ask."""

from collections.abc import Callable
from contextlib import nullcontext

from perceptron_lab.backends.cpu.codegen.vectors import (
    BOOL,
    INT64,
    Value,
    Variable,
    loop,
    minimum,
    repeat_while,
    value_of,
    when,
    where,
)
from perceptron_lab.backends.cpu.kernel.block import Block
from perceptron_lab.backends.cpu.kernel.epoch import Blocks, Epoch
from perceptron_lab.backends.cpu.kernel.layouts import Place, Sample
from perceptron_lab.backends.cpu.kernel.reviewing import carry_out
from perceptron_lab.learning.graph import lower

STEPS_BETWEEN_CHECKS = 32  # of whether any model may still step; a step that none takes changes nothing

type Direction = Callable[[Place], Value]


class StepwiseEpoch(Epoch):
    """In its methods, `may_step` says which models take the step, or is None if all do."""

    def run(self, blocks: Blocks) -> None:
        with blocks() as block:
            block.set("epoch_steps", 0)
            if self.scores_ahead:
                (first_dot,) = block.dots([self.sample_at(block, value_of(0, INT64))])
                block.set("next_dot", first_dot)

        slot = Variable(self.params.snapshot_slots[self.in_chunk])
        if not self.algorithm.may_step:
            self.take_steps(blocks, value_of(0, INT64), self.steps, slot)
            return
        stretch = 1 if self.algorithm.is_batched else STEPS_BETWEEN_CHECKS
        begin = Variable(value_of(0, INT64))
        with repeat_while(lambda: (begin.value < self.steps) & self.anyone_may_step(blocks, begin.value)):
            self.take_steps(blocks, begin.value, minimum(begin.value + stretch, self.steps), slot)
            begin.value += stretch

    def take_steps(self, blocks: Blocks, begin: Value, end: Value, slot: Variable) -> None:
        with loop(begin, end, rolled=True) as step:
            with blocks() as block:
                self.take_step(block, step)
            self.take_due_snapshot(blocks, step, slot)

    def anyone_may_step(self, blocks: Blocks, step: Value) -> Value:
        anyone = Variable(value_of(False, BOOL))
        with blocks() as block:
            anyone.value |= (block.running & self.may_step(block, step)).any()
        return anyone.value

    def steps_taken(self, block: Block) -> Value:
        return block.get("epoch_steps") if self.algorithm.may_step else self.steps

    @property
    def scores_ahead(self) -> bool:
        """Whether the pass that moves the weights also scores the next sample."""
        return not (self.algorithm.is_batched or self.algorithm.scoring.is_sparse)

    def may_step(self, block: Block, step: Value) -> Value:
        assert self.algorithm.may_step
        counts = {"steps": self.steps_before(step), "total_updates": self.total_updates(block)}
        return block.evaluate(self.algorithm.may_step, self.limits | counts)

    def take_due_snapshot(self, blocks: Blocks, step: Value, slot: Variable) -> None:
        if not self.algorithm.snapshots_by_step:
            return
        with when(self.params.snapshot_steps[slot.value] == self.steps_before(step + 1)):
            with blocks() as block:
                self.take_snapshot(block, slot.value)
            slot.value += 1

    def take_step(self, block: Block, step: Value) -> None:
        may_step = None
        if self.algorithm.may_step:
            may_step = self.may_step(block, step)
            block.set("epoch_steps", block.get("epoch_steps") + may_step.to(INT64))
        updates_before = block.get("epoch_updates")
        if self.algorithm.is_batched:
            self.take_batch_step(block, step, may_step)
        else:
            self.take_sample_step(block, step, may_step)
        if self.algorithm.after_update:
            has_updated = block.get("epoch_updates") != updates_before
            with when(has_updated.any()) if self.algorithm.is_plain else nullcontext():
                carry_out(self.algorithm.after_update, block, self)

    def take_sample_step(self, block: Block, step: Value, may_step: Value | None) -> None:
        g = self.g_at(block, step, step, may_step)
        sample = self.sample_at(block, step)
        move = Move(self, block, step, may_step, lambda place: place.of_model(g) * place.feature(sample))
        if self.scores_ahead:
            next_sample = self.sample_at(block, minimum(step + 1, self.steps - 1))
            (next_dot,) = block.layout.totals(lambda place: [(move.at(place), place.feature(next_sample))])
            block.set("next_dot", next_dot)
        else:  # sparse rows take plain steps only, which leave the other weights alone
            with when((g != 0.0).any()):
                block.layout.each_of(sample, move.at)

    def take_batch_step(self, block: Block, step: Value, may_step: Value | None) -> None:
        batch_sum = block.vector("batch_sum")
        begin, end = self.batch_bounds(step)
        with loop(begin, end, rolled=True) as position:
            g = self.g_at(block, position, step, may_step)
            sample = self.sample_at(block, position)
            block.layout.each_of(sample, lambda place: place.add(batch_sum, place.of_model(g), place.feature(sample)))
        share = value_of(1, self.real) / self.divisor(end - begin)
        move = Move(self, block, step, may_step, lambda place: place.load(batch_sum) * share)

        def move_and_clear(place: Place) -> None:
            move.at(place)
            place.store(batch_sum, value_of(0, self.real))

        if block.scoring.is_sparse:  # a feature that several samples have is moved by the first, and then by 0
            with loop(begin, end, rolled=True) as position:
                block.layout.each_of(self.sample_at(block, position), move_and_clear)
        else:
            block.layout.each(move_and_clear)

    def sample_at(self, block: Block, position: Value) -> Sample:
        return block.sample(block.rows_at(position, self.order_offset))

    def g_at(self, block: Block, position: Value, step: Value, may_step: Value | None) -> Value:
        """The rule's g for the sample at a position of the order. It is counted if it is an update."""
        block.look_ahead(position, self.order_offset)
        rows = block.rows_at(position, self.order_offset)
        dot = block.get("next_dot") if self.scores_ahead else block.dots([block.sample(rows)])[0]
        g = self.g_from(block, dot, rows, self.factor(step))
        if may_step is not None:
            g = where(may_step, g, 0.0)
        self.count_updates(block, g)
        return g


class Move:
    """One step of a block along a direction, which is then taken place by place."""

    def __init__(self, epoch: Epoch, block: Block, step: Value, may_step: Value | None, direction: Direction):
        self.algorithm = epoch.algorithm
        self.block = block
        self.may_step = may_step
        self.direction = direction
        self.steps_before = epoch.steps_before(step).to(block.real)
        self.vectors = {"weight": block.weights}
        self.vectors |= {name: block.vector(f"optimizer {name}") for name in block.scoring.optimizer_state}
        graph = self.algorithm.step
        self.graphs = {is_bias: graph.given(is_bias=is_bias) for is_bias in (False, True)}

        factor = epoch.factor(step)
        self.by_model = block.options()
        self.by_model["rate"] = factor.spread(block.lanes) if self.algorithm.is_plain else block.get("rate") * factor
        self.by_model["step"] = epoch.steps_before(step + 1).to(block.real).spread(block.lanes)
        self.shared_nodes: dict[str, Value] = {}
        self._work_out_shared_nodes()
        for name in graph.sums:
            self.by_model[name] = self._sum(name)
            self._work_out_shared_nodes()

    def at(self, place: Place) -> Value:
        """Take the step at one place, and give the new weights there."""
        old = self._load(place)
        new = self._outputs(place, old, list(self.vectors))
        for name, vector in self.vectors.items():
            if not self.algorithm.is_plain:  # a plain step of g = 0 changes nothing
                new[name] = self._if_it_steps(place, new[name], old[name])
            place.store(vector, new[name])
        if self.algorithm.kept_after_step:
            self._keep(place, new["weight"], new["weight"] - old["weight"])
        return new["weight"]

    def _keep(self, place: Place, weight: Value, change: Value) -> None:
        assert self.algorithm.kept_after_step
        vector = self.block.vector("kept")
        old = place.load(vector)
        known = {"weight": weight, "change": change, "kept": old, "steps_before": self.steps_before}
        (new,) = lower([self.algorithm.kept_after_step.value], self.block.lowering, known, fuses=True)
        place.store(vector, self._if_it_steps(place, new, old))

    def _if_it_steps(self, place: Place, new: Value, old: Value) -> Value:
        return new if self.may_step is None else where(place.of_model(self.may_step), new, old)

    def _work_out_shared_nodes(self) -> None:
        """What is the same for all of a model's weights is worked out once."""
        for graph in (self.algorithm.step, *self.graphs.values()):
            by_weight = graph.inputs - self.by_model.keys()
            lower(graph.without(by_weight), self.block.lowering, self.by_model, self.shared_nodes)

    def _sum(self, name: str) -> Value:
        def terms(place: Place) -> list[tuple[Value, float]]:
            return [(self._outputs(place, self._load(place), [name])[name], 1.0)]

        (total,) = self.block.layout.totals(terms)
        return total

    def _load(self, place: Place) -> dict[str, Value]:
        return {name: place.load(vector) for name, vector in self.vectors.items()}

    def _outputs(self, place: Place, loaded: dict[str, Value], names: list[str]) -> dict[str, Value]:
        """Some outputs of the step's graph at one place. They are 0 in the padding."""
        graph = self.graphs[place.is_bias] if isinstance(place.is_bias, bool) else self.algorithm.step
        inputs = loaded | {"direction": self.direction(place), "is_bias": place.is_bias}
        known = {key: place.of_model(value) if value.lanes else value for key, value in self.shared_nodes.items()}
        values = lower([graph.outputs[name] for name in names], self.block.lowering, inputs, known, fuses=True)
        return {name: place.without_padding(value) for name, value in zip(names, values, strict=True)}
