"""A block: the few models whose scores fill a register or two. It lives in scratch memory while a kernel runs."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace
from typing import Any

from perceptron_lab.backends.cpu.codegen import functions as xp
from perceptron_lab.backends.cpu.codegen.structs import SampleArrays, samples_in
from perceptron_lab.backends.cpu.codegen.vectors import (
    BITS,
    INT32,
    INT64,
    KINDS,
    LINE_BYTES,
    Memory,
    Value,
    loop,
    maximum,
    minimum,
    real_kind,
    value_of,
    when,
    where,
)
from perceptron_lab.backends.cpu.kernel.layouts import Sample, by_reader, is_narrow
from perceptron_lab.backends.cpu.kernel.storage import Storage
from perceptron_lab.learning.graph import Graph

SCORED_TOGETHER = 4  # samples, in a pass that only scores
BETWEEN_CHECKS = 16  # samples, in a pass that may end early
LOOKING_AHEAD = 24  # positions of the order
FETCHED_LINES = 12  # of a row; the processor follows on from there
CACHED_BYTES = 2**20  # of samples, up to which there is no need to look ahead
UNROLLED_WEIGHTS = 8  # the most that are copied without a loop


class Block:
    """One block of a kernel's call. A model is in a lane, and a reader is the lanes that see the same sample."""

    def __init__(self, storage: Storage, params: SimpleNamespace, scratch: Any, members: Value, index: Value):
        """For each block, `members` lists a model for each lane, then the address of each reader's orders.

        A lane that repeats the one before it is only filling. A screened block lists its cache of margins last.
        """
        self.storage = storage
        self.layout = storage.layout
        self.scoring = storage.layout.scoring
        self.lanes = storage.layout.models
        self.params = params
        self.real = KINDS[self.scoring.dtype]
        real_kind.set(self.real)
        self.lowering = xp.lowering(self.real)
        self.train = samples_in(params, "train")
        self.members = Memory(members, INT64) + index * (self.lanes + self.layout.readers)
        self.weights = Memory(scratch, self.real) + index * (storage.bytes * 8 // BITS[self.real])

    # What it holds

    def vector(self, name: str) -> Memory:
        """One of the storage's vectors, which are laid out like the weights."""
        return self.weights + self.storage.vectors.index(name) * self.layout.size

    def number(self, name: str) -> Memory:
        """One of the storage's numbers, by lane."""
        numbers = (self.weights + len(self.storage.vectors) * self.layout.size).view(INT64)
        place = list(self.storage.numbers).index(name)
        return (numbers + place * self.lanes).view(self.storage.numbers[name])

    def get(self, name: str) -> Value:
        return self.number(name).vector(0, self.lanes)

    def set(self, name: str, value: Any) -> None:
        self.number(name)[0] = value_of(value, self.storage.numbers[name]).spread(self.lanes)

    def get_all(self, prefix: str, names: Sequence[str]) -> dict[str, Value]:
        return {name: self.get(f"{prefix} {name}") for name in names}

    def options(self) -> dict[str, Value]:
        return self.get_all("option", self.scoring.options)

    @property
    def running(self) -> Value:
        return self.get("running") != 0

    # Moving models in and out

    @contextmanager
    def loading(self) -> Iterator[tuple[Value, Value]]:
        """Fetch what scoring needs. The code inside runs for each lane and its model, and may fetch more."""
        params = self.params
        self.fill(self.weights, params.scaled_weights)
        with loop(0, self.lanes, rolled=True) as lane:
            model = self.members[lane]
            self.number("unit")[lane] = params.unit[model]
            self.number("head")[lane] = params.head[model]
            self.number("first_row")[lane] = params.draw[model] * self.train.stride
            self.number("running")[lane] = (lane == 0) | (model != self.members[maximum(lane - 1, 0)])
            self.load_row("option", self.scoring.options, params.options, lane, model)
            yield lane, model

    def load_row(self, prefix: str, names: Sequence[str], table: Memory, lane: Value, model: Value) -> None:
        """Fetch a model's row of a table whose columns have these names."""
        for column, name in enumerate(names):
            self.number(f"{prefix} {name}")[lane] = table[model * len(names) + column]

    def clear(self, vector: Memory) -> None:
        with loop(0, self.layout.size, self.layout.sums, rolled=True) as offset:
            vector[offset] = value_of(0, self.real).spread(self.layout.sums)

    def fill(self, vector: Memory, table: Memory, rows_per_model: int = 1) -> None:
        """Fill a vector with the members' rows of a table, and its padding with zeros."""
        self.clear(vector)
        with loop(0, self.lanes, rolled=True) as lane:
            row = table + self.members[lane] * (rows_per_model * self.scoring.width)
            with self._each_weight() as weight:
                vector[self.layout.offset(lane, weight)] = row[weight]

    def export(self, vector: Memory, lane: Value, table: Memory, row: Value) -> None:
        """Write one lane of a vector to a row of a table."""
        with self._each_weight() as weight:
            table[row * self.scoring.width + weight] = vector[self.layout.offset(lane, weight)]

    def _each_weight(self) -> Any:
        return loop(0, self.scoring.width, rolled=self.scoring.width > UNROLLED_WEIGHTS)

    def become(self, other: "Block") -> None:
        self.members.copy_from(other.members, 8 * (self.lanes + self.layout.readers))
        self.weights.copy_from(other.weights, self.storage.bytes)

    @contextmanager
    def each_model(self, chosen: Value, **values: Value) -> Iterator[SimpleNamespace]:
        """Run some code for each chosen lane, with its `lane`, its `model` and its own entry of each value."""
        by_lane = {}
        for name, value in {"chosen": chosen.to(INT64), **values}.items():
            by_lane[name] = Memory.on_stack(value.kind, self.lanes)
            by_lane[name][0] = value.spread(self.lanes)
        with loop(0, self.lanes, rolled=True) as lane, when(by_lane["chosen"][lane] != 0):
            entries = {name: memory[lane] for name, memory in by_lane.items()}
            yield SimpleNamespace(lane=lane, model=self.members[lane], **entries)

    # Looking at samples

    def order(self, reader: int) -> Memory:
        return Memory(self.members[self.lanes + reader], INT32)

    def rows_at(self, position: Value, order_offset: Value | None) -> list[Value]:
        """Each reader's row of x at a position of its order; with no offset into the orders, of the data."""
        rows = []
        for reader in range(self.layout.readers):
            sample = position if order_offset is None else self.order(reader)[order_offset + position]
            rows.append(self.number("first_row")[reader] + sample)
        return rows

    def look_ahead(self, position: Value, order_offset: Value | None) -> None:
        """Prefetch a later sample. The processor cannot foresee a shuffled order, so each step would wait."""
        if order_offset is None or self.scoring.is_sparse or self.layout.readers > 1:
            return
        features = self.scoring.features
        number_bytes = BITS[self.real] // 8
        first_of_each_line = [*range(0, features - 1, LINE_BYTES // number_bytes), features - 1]
        with when(self.train.size * features > CACHED_BYTES // number_bytes):
            (row,) = self.rows_at(minimum(position + LOOKING_AHEAD, self.train.size - 1), order_offset)
            self.train.y.prefetch(row)
            for feature in first_of_each_line[:FETCHED_LINES]:
                self.train.x.prefetch(row * features + feature)

    def sample(self, rows: list[Value], samples: SampleArrays | None = None) -> Sample:
        return [self.layout.sample(samples or self.train, row) for row in rows]

    def dots(self, samples: list[Sample]) -> list[Value]:
        return self.layout.dots(self.weights, samples)

    def quantities(self, dot: Value, samples: SampleArrays, rows: list[Value]) -> dict[str, Value]:
        """What a loss may ask for, given the dot product of the scaled weights with these rows."""
        label = by_reader([samples.y[row] for row in rows])
        known = self.options()
        known["target"] = where(label == self.get("head"), 1.0, -1.0) if self.scoring.one_vs_rest else label
        known["output"] = self.scoring.output(self.lowering, known | {"score": dot})  # only its sign matters
        known["score"] = self.get("unit") * dot
        if "sample_weight" in self.scoring.loss.inputs:
            known["sample_weight"] = by_reader([samples.weight[row] for row in rows])
        return known

    def evaluate(self, graph: Graph, quantities: Mapping[str, Value]) -> Value:
        return graph(self.lowering, quantities).spread(self.lanes)

    @contextmanager
    def each_dot(
        self, samples: SampleArrays, goes_on: Callable[[], Value] | None = None
    ) -> Iterator[tuple[Value, list[Value], Value]]:
        """Run some code for each sample, with its index, its rows and its dot product; for as long as `goes_on`."""
        readers = range(self.layout.readers)
        first_rows = [self.params.draw[self.members[reader]] * samples.stride for reader in readers]
        together = 1 if is_narrow(self.scoring) or self.scoring.is_sparse else SCORED_TOGETHER
        dots = Memory.on_stack(self.real, together * self.lanes)

        def rows_of(index: Value) -> list[Value]:
            return [first_row + index for first_row in first_rows]

        with (
            loop(0, samples.size, BETWEEN_CHECKS, rolled=True) as begin,
            when(goes_on()) if goes_on else nullcontext(),
            loop(begin, minimum(begin + BETWEEN_CHECKS, samples.size), together, rolled=True) as first,
        ):
            indices = [minimum(first + ahead, samples.size - 1) for ahead in range(together)]
            for ahead, dot in enumerate(self.dots([self.sample(rows_of(index), samples) for index in indices])):
                dots[ahead * self.lanes] = dot
            scored = indices[-1] + 1 - first if together > 1 else 1
            with loop(0, scored, rolled=True) as ahead_of_first:
                index = first + ahead_of_first
                yield index, rows_of(index), dots.vector(ahead_of_first * self.lanes, self.lanes)
