"""A block: the few models whose scores fill a register or two. It lives in scratch memory while a kernel runs."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace
from typing import Any

from perceptron_lab.backends.cpu.codegen import functions as xp
from perceptron_lab.backends.cpu.codegen.structs import SampleArrays, samples_in
from perceptron_lab.backends.cpu.codegen.vectors import (
    BITS,
    FLOAT64,
    INT32,
    INT64,
    KINDS,
    Memory,
    Value,
    Variable,
    call,
    loop,
    real_kind,
    value_of,
    when,
    where,
)
from perceptron_lab.backends.cpu.kernel.layouts import Layout, Sample, by_reader, is_narrow
from perceptron_lab.learning.graph import Graph

ARRAYS = 4  # weights, memory, batch_sum and before; the optimizer's state follows
FETCHED = ("watch", "record", "failed_at", "updates", "goal", "ceiling", "safe")  # from the arrays of these names
VECTORS = ("unit", "rate", "head", "first_row", "running", *FETCHED, "recent", "idle", "active", "dot")
OWED = ("owed_first", "owed_second")
SCORED_TOGETHER = 4  # samples, in a pass that only scores
LOOKING_AHEAD = 24  # positions of the order
FETCHED_LINES = 12  # of a row; the processor follows on from there
LINE_BYTES, CACHED_BYTES = 64, 2**20
BETWEEN_CHECKS = 16  # samples, in a pass that may end early


def _vector_names(layout: Layout) -> list[str]:
    return [*VECTORS, *OWED, *(f"option {name}" for name in layout.scoring.options)]


def block_bytes(layout: Layout) -> int:
    arrays = (ARRAYS + len(layout.scoring.states)) * layout.size * BITS[KINDS[layout.scoring.dtype]] // 8
    return -(-(arrays + len(_vector_names(layout)) * 8 * layout.models) // 64) * 64


class Block:
    def __init__(self, layout: Layout, params: SimpleNamespace, scratch: Any, members: Value, index: Value):
        """For each block, `members` lists a model for each lane, then the address of each reader's orders.

        A lane that repeats the one before it is only filling. A screened block lists its cache of margins last.
        """
        self.layout, self.scoring, self.lanes, self.params = layout, layout.scoring, layout.models, params
        self.real = KINDS[self.scoring.dtype]
        real_kind.set(self.real)
        self.members = Memory(members, INT64) + index * (self.lanes + layout.readers)
        arrays = Memory(scratch, self.real) + index * (block_bytes(layout) * 8 // BITS[self.real])
        self.weights, self.memory, self.batch_sum, self.before = (arrays + i * layout.size for i in range(ARRAYS))
        self.moments = [arrays + (ARRAYS + i) * layout.size for i in range(len(self.scoring.states))]
        self._vectors = (arrays + (ARRAYS + len(self.moments)) * layout.size).view(INT64)
        self.train, self.lowering = samples_in(params, "train"), xp.lowering(self.real)

    def field(self, name: str, kind: Any = None) -> Memory:
        """Where the block keeps a number for each model; in the job's dtype unless another kind is named."""
        return (self._vectors + _vector_names(self.layout).index(name) * self.lanes).view(kind or self.real)

    def get(self, name: str, kind: Any = None) -> Value:
        return self.field(name, kind).vector(0, self.lanes)

    def set(self, name: str, value: Any, kind: Any = None) -> None:
        self.field(name, kind)[0] = value_of(value, kind or self.real).spread(self.lanes)

    def load(self, **arrays: Memory) -> None:
        """Fetch the members' settings and weights, and the other per-model arrays that are named."""
        params, options = self.params, self.scoring.options
        self.fill(self.weights, params.units)
        with loop(0, self.lanes, rolled=True) as lane:
            model = self.members[lane]
            for name, by_model in {"unit": params.unit, "head": params.head, **arrays}.items():
                self.field(name, by_model.kind)[lane] = by_model[model]
            for column, name in enumerate(options):
                self.field(f"option {name}")[lane] = params.options[model * len(options) + column]
            self.field("first_row", INT64)[lane] = params.draw[model] * self.train.stride
            self.field("running", INT64)[lane] = (lane == 0) | (model != self.members[call("smax", lane - 1, 0)])

    def fill(self, array: Memory, source: Memory | None = None, rows_each: int = 1) -> None:
        """With zeros, or with the members' rows of `source`."""
        with loop(0, self.layout.size, self.layout.sums, rolled=True) as offset:
            array[offset] = value_of(0, self.real).spread(self.layout.sums)
        if source is not None:
            with loop(0, self.lanes, rolled=True) as lane:
                row = source + self.members[lane] * (rows_each * self.scoring.width)
                with loop(0, self.scoring.width, rolled=self.scoring.width > 8) as weight:
                    array[self.layout.offset(lane, weight)] = row[weight]

    def export(self, array: Memory, lane: Value, table: Memory, row: Value) -> None:
        with loop(0, self.scoring.width, rolled=self.scoring.width > 8) as weight:
            table[row * self.scoring.width + weight] = array[self.layout.offset(lane, weight)]

    def become(self, other: "Block") -> None:
        self.members.copy_from(other.members, 8 * (self.lanes + self.layout.readers))
        self.weights.copy_from(other.weights, block_bytes(self.layout))

    @property
    def running(self) -> Value:
        return self.get("running", INT64) != 0

    @contextmanager
    def each_model(self, chosen: Value, **values: Value) -> Iterator[SimpleNamespace]:
        """Run some code for each chosen lane, with its `lane`, its `model` and its own entry of each value."""
        stored = {}
        for name, value in {"chosen": chosen.to(INT64), **values}.items():
            stored[name] = Memory.on_stack(value.kind, self.lanes)
            stored[name][0] = value.spread(self.lanes)
        with loop(0, self.lanes, rolled=True) as lane, when(stored["chosen"][lane] != 0):
            yield SimpleNamespace(lane=lane, model=self.members[lane], **{n: m[lane] for n, m in stored.items()})

    def rows_at(self, position: Value, order_offset: Value | None) -> list[Value]:
        """Each reader's row of x at a position of its order; with no offset into the orders, of the data."""
        return [
            self.field("first_row", INT64)[reader]
            + (position if order_offset is None else self.order(reader)[order_offset + position])
            for reader in range(self.layout.readers)
        ]

    def look_ahead(self, position: Value, order_offset: Value | None) -> None:
        """The processor cannot foresee a shuffled order, so on data beyond its caches each step would wait."""
        if order_offset is None or self.scoring.is_sparse or self.layout.readers > 1:
            return
        features, train, per_line = self.scoring.features, self.train, LINE_BYTES * 8 // BITS[self.real]
        with when(train.size * features > CACHED_BYTES * 8 // BITS[self.real]):
            (row,) = self.rows_at(call("smin", position + LOOKING_AHEAD, train.size - 1), order_offset)
            train.y.prefetch(row)
            for feature in [*range(0, features - 1, per_line), features - 1][:FETCHED_LINES]:
                train.x.prefetch(row * features + feature)

    def order(self, reader: int) -> Memory:
        return Memory(self.members[self.lanes + reader], INT32)

    def sample(self, rows: list[Value], samples: SampleArrays | None = None) -> Sample:
        return [self.layout.sample(samples or self.train, row) for row in rows]

    def dots(self, samples: list[Sample]) -> list[Value]:
        return self.layout.dots(self.weights, samples)

    def options(self) -> dict[str, Value]:
        return {name: self.get(f"option {name}") for name in self.scoring.options}

    def quantities(self, dot: Value, samples: SampleArrays, rows: list[Value]) -> dict[str, Value]:
        """What a rule or a loss may ask for."""
        label = by_reader([samples.y[row] for row in rows])
        target = where(label == self.get("head"), 1.0, -1.0) if self.scoring.one_vs_rest else label
        known = self.options() | {"score": self.get("unit") * dot, "target": target}
        if "sample_weight" in self.scoring.loss.inputs:
            known["sample_weight"] = by_reader([samples.weight[row] for row in rows])
        return known | {"output": self.scoring.output(self.lowering, known | {"score": dot})}  # only its sign matters

    def evaluate(self, graph: Graph, quantities: Mapping[str, Value]) -> Value:
        return graph(self.lowering, quantities).spread(self.lanes)

    @contextmanager
    def each_dot(
        self, samples: SampleArrays, undecided: Callable[[], Value] | None = None
    ) -> Iterator[tuple[Value, list[Value], Value]]:
        """Run some code for each sample, with its index, rows and dot product, while a running model is `undecided`."""
        size = samples.size
        first_rows = [self.params.draw[self.members[reader]] * samples.stride for reader in range(self.layout.readers)]
        together = 1 if is_narrow(self.scoring) or self.scoring.is_sparse else SCORED_TOGETHER
        dots = Memory.on_stack(self.real, together * self.lanes)
        with (
            loop(0, size, BETWEEN_CHECKS, rolled=True) as begin,
            when((self.running & undecided()).any()) if undecided else nullcontext(),
            loop(begin, call("smin", begin + BETWEEN_CHECKS, size), together, rolled=True) as first,
        ):
            indices = [call("smin", first + ahead, size - 1) for ahead in range(together)]
            for ahead, dot in enumerate(
                self.dots([self.sample([row + i for row in first_rows], samples) for i in indices])
            ):
                dots[ahead * self.lanes] = dot
            with loop(0, indices[-1] + 1 - first if together > 1 else 1, rolled=True) as place:
                index = first + place
                yield index, [row + index for row in first_rows], dots.vector(place * self.lanes, self.lanes)

    def mean(self, graph: Graph, samples: SampleArrays, cap: Value | None = None) -> Value:
        """Over the samples, in float64. No term is negative, so the pass may end once the mean is above its `cap`."""
        total, count = Variable(value_of(0, FLOAT64).spread(self.lanes)), samples.size.to(FLOAT64)
        with self.each_dot(samples, None if cap is None else lambda: total.value / count <= cap) as (_, rows, dot):
            total.value += self.evaluate(graph, self.quantities(dot, samples, rows))
        return total.value / count

    def consider(self, merit: Value, pockets: bool) -> None:
        """Note a merit that beats the record, and perhaps the weights that have it."""
        better = merit < self.get("record", FLOAT64)
        with when(better.any()):
            self.set("record", where(better, merit, self.get("record", FLOAT64)), FLOAT64)
            if pockets:
                self.layout.each(
                    lambda at: at.store(self.memory, where(at.own(better), at.load(self.weights), at.load(self.memory)))
                )
