"""Epochs whose weights are up to date after every step: for optimizers, budgets, curves by step and sparse rows."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

from perceptron_lab.backends.cpu.codegen.vectors import INT64, Value, Variable, call, fma, loop, value_of, when, where
from perceptron_lab.backends.cpu.kernel.block import Block
from perceptron_lab.backends.cpu.kernel.layouts import Place, Sample
from perceptron_lab.backends.cpu.kernel.steps import Blocks, Epoch
from perceptron_lab.learning.graph import lower

type Direction = Callable[[Place], Value]


class StepwiseEpoch(Epoch):
    def run(self, blocks: Blocks) -> None:
        params, method, steps = self.params, self.method, self.steps
        slot = Variable(params.slots[self.epoch - params.chunk_first])
        if method.budgeted:
            steps = call("smax", 0, call("smin", steps, params.max_steps - self.count_before(0)))
        with blocks() as block:
            block.set("idle", self.steps - steps, INT64)
            if self.scores_ahead:
                block.set("dot", block.dots([self.sample_at(block, value_of(0, INT64))])[0])
        with loop(0, steps, rolled=True) as step:
            with blocks() as block:
                self.take_step(block, step)
            if method.records_steps:
                with when(params.marks[slot.value] == self.count_before(step + 1)):
                    with blocks() as block:
                        self.write_trail(block, slot.value)
                    slot.value += 1

    @property
    def scores_ahead(self) -> bool:
        """Whether the pass that moves the weights also scores the next sample."""
        return not (self.method.batched or self.method.scoring.is_sparse)

    def sample_at(self, block: Block, position: Value) -> Sample:
        return block.sample(block.rows_at(position, self.order_offset))

    def take_step(self, block: Block, step: Value) -> None:
        method, active, before = self.method, None, block.get("recent", self.counter)
        if method.budgeted:
            active = block.get("updates", INT64) + before.to(INT64) < self.params.max_updates
            block.set("idle", block.get("idle", INT64) + (~active).to(INT64), INT64)
        (self.take_batch_step if method.batched else self.take_sample_step)(block, step, active)
        if method.pockets_each_update:
            with when((block.get("recent", self.counter) != before).any()) if method.is_plain else nullcontext():
                block.consider(self.merit(block), pockets=True)

    def g_at(self, block: Block, position: Value, step: Value, active: Value | None) -> Value:
        block.look_ahead(position, self.order_offset)
        rows = block.rows_at(position, self.order_offset)
        dot = block.get("dot") if self.scores_ahead else block.dots([block.sample(rows)])[0]
        g = self.g_from(block, dot, rows, self.factor(step))
        g = g if active is None else where(active, g, 0.0)
        block.set("recent", block.get("recent", self.counter) + (g != 0.0).to(self.counter), self.counter)
        return g

    def take_sample_step(self, block: Block, step: Value, active: Value | None) -> None:
        g, sample = self.g_at(block, step, step, active), self.sample_at(block, step)
        move = self.mover(block, step, active, lambda place: place.own(g) * place.feature(sample))
        if self.scores_ahead:
            following = self.sample_at(block, call("smin", step + 1, self.steps - 1))
            block.set("dot", block.layout.totals(lambda place: [(move(place), place.feature(following))])[0])
        else:  # sparse rows take plain steps only, which leave the other weights alone
            with when((g != 0.0).any()):
                block.layout.each_of(sample, move)

    def take_batch_step(self, block: Block, step: Value, active: Value | None) -> None:
        begin, sums = step * self.params.batch_size, block.batch_sum
        end = call("smin", begin + self.params.batch_size, self.params.train_size)
        with loop(begin, end, rolled=True) as position:
            g, sample = self.g_at(block, position, step, active), self.sample_at(block, position)
            block.layout.each_of(sample, lambda at: at.store(sums, fma(at.own(g), at.feature(sample), at.load(sums))))
        share = value_of(1, self.real) / self.divisor(end - begin)
        move = self.mover(block, step, active, lambda place: place.load(sums) * share)

        def move_and_clear(place: Place) -> None:
            move(place)
            place.store(sums, value_of(0, self.real))

        if block.scoring.is_sparse:  # a feature that several samples have is moved by the first, and then by 0
            with loop(begin, end, rolled=True) as position:
                block.layout.each_of(self.sample_at(block, position), move_and_clear)
        else:
            block.layout.each(move_and_clear)

    def mover(self, block: Block, step: Value, active: Value | None, direction: Direction) -> Direction:
        """A function that takes this step at one place, and gives the new weights there."""
        method, graph, states = self.method, self.method.step, block.scoring.states
        arrays = dict(zip(("weight", *states), (block.weights, *block.moments), strict=True))
        rate = self.factor(step).spread(block.lanes) if method.is_plain else block.get("rate") * self.factor(step)
        shared = block.options() | {"rate": rate, "step": self.steps_before(step + 1).spread(block.lanes)}
        graphs = {is_bias: graph.given(is_bias=is_bias) for is_bias in (False, True)}
        by_weight, known = {*arrays, "direction", "is_bias", *graph.sums}, dict[str, Value]()

        def share() -> None:
            """What is the same for all of a model's weights is worked out once."""
            for each in (graph, *graphs.values()):
                lower(each.without(by_weight), block.lowering, shared, known)

        def outputs(place: Place, names: list[str]) -> tuple[dict[str, Value], list[Value]]:
            own = {name: place.load(array) for name, array in arrays.items()}
            inputs = own | {"direction": direction(place), "is_bias": place.is_bias}
            chosen = graphs[place.is_bias] if isinstance(place.is_bias, bool) else graph
            memo = {key: place.own(each) if each.lanes else each for key, each in known.items()}
            values = lower([chosen.outputs[name] for name in names], block.lowering, inputs, memo, fuses=True)
            return own, [_unless_padding(place, each.spread(place.lanes)) for each in values]

        share()
        for name in graph.sums:
            (shared[name],) = block.layout.totals(lambda place, name=name: [(outputs(place, [name])[1][0], 1.0)])  # type: ignore[misc]
            by_weight.remove(name)
            share()

        def move(place: Place) -> Value:
            old, new = outputs(place, list(arrays))
            if active is not None and not method.is_plain:
                new = [where(place.own(active), value, old[name]) for name, value in zip(arrays, new, strict=True)]
            for array, value in zip(arrays.values(), new, strict=True):
                place.store(array, value)
            if method.keep == "average":
                place.store(
                    block.memory, fma(self.steps_before(step), new[0] - old["weight"], place.load(block.memory))
                )
            return new[0]

        return move


def _unless_padding(place: Place, values: Any) -> Value:
    return values if place.is_weight is True else where(place.is_weight, values, 0.0)
