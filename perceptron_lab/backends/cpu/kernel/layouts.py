"""Two ways to lay a block of models over vector registers, with one and the same order of summation.

A sum over weights is always `Layout.sums` running sums, weight j going to sum j mod that count, which are then
added by halves. So a model gets the same bits in either layout, in a block of any size, on any width of CPU.
"""

import functools
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from perceptron_lab.backends.algorithm import Scoring
from perceptron_lab.backends.cpu.codegen.structs import SampleArrays
from perceptron_lab.backends.cpu.codegen.vectors import (
    BITS,
    BOOL,
    INT64,
    KINDS,
    Memory,
    Value,
    Variable,
    fence,
    fma,
    loop,
    value_of,
    vector_of,
    where,
)

UNROLLED = 16  # more rows of weights than this become a loop
SPARSE_SUMS = 4  # the running sums of a sparse dot product
NARROW_WIDTH = 4

type Sample = Sequence[Any]  # the row of x that each reader is looking at: its Memory, or its features as a list


def is_narrow(scoring: Scoring) -> bool:
    """Whether the weights are so few that they need only one running sum, and no pairing of samples."""
    return scoring.width <= NARROW_WIDTH and not scoring.is_sparse


@dataclass(frozen=True)
class Place:
    """One vector's worth of a block's weights."""

    offset: Any
    lanes: int
    feature: Callable[[Sample], Any]  # the features that go with these weights
    of_model: Callable[[Value], Value]  # from a value for each model, the one that goes with each weight
    is_bias: Any = False  # known while compiling, or else a truth for each lane
    is_weight: Any = True  # likewise: the rest is padding

    def load(self, vector: Memory) -> Value:
        return vector.vector(self.offset, self.lanes)

    def store(self, vector: Memory, value: Value) -> None:
        vector[self.offset] = value.spread(self.lanes)

    def add(self, vector: Memory, multiple: Any, values: Any) -> None:
        self.store(vector, fma(multiple, values, self.load(vector)))

    def without_padding(self, value: Value) -> Value:
        """The value in every lane, but for 0 where there is no weight."""
        value = value.spread(self.lanes)
        return value if self.is_weight is True else where(self.is_weight, value, 0.0)


type Terms = Callable[[Place], Sequence[tuple[Any, Any]]]  # for each of some sums, the two factors of its term


@dataclass(frozen=True)
class Layout(ABC):
    """Where each weight of each model lies in a block's vectors, and how a pass goes over them."""

    scoring: Scoring
    models: int = 1
    readers: int = 1  # 1 if all the models see the same sample, or else as many as they are
    spacing: int = 256  # the bits of one row of running sums

    @property
    def sums(self) -> int:
        """The number of running sums in a sum over the weights."""
        return 1 if is_narrow(self.scoring) else self.spacing // BITS[KINDS[self.scoring.dtype]]

    @property
    def rows(self) -> int:
        """The number of terms in each running sum."""
        return -(-self.scoring.width // self.sums)

    @property
    def size(self) -> int:
        """The numbers in one array of the block's weights."""
        return self.models * self.rows * self.sums

    @abstractmethod
    def offset(self, model: Any, weight: Any) -> Any:
        """Where in a vector this weight of this lane's model lies."""

    @abstractmethod
    def each(self, act: Callable[[Place], object]) -> None:
        """Act at every place."""

    @abstractmethod
    def totals(self, terms: Terms) -> list[Value]:
        """Some sums over the weights, made in one pass. Each has a lane for each model."""

    def sample(self, samples: SampleArrays, row: Value) -> Any:
        return samples.x + row * self.scoring.features

    def dots(self, weights: Memory, samples: Sequence[Sample]) -> list[Value]:
        def terms(place: Place) -> list[tuple[Value, Value]]:
            values = place.load(weights)
            return [(values, place.feature(sample)) for sample in samples]

        return self.totals(terms)

    def each_of(self, sample: Sample, act: Callable[[Place], object]) -> None:
        """Act at each place where the sample may have a feature that is not 0."""
        self.each(act)

    def _each_row(self) -> Iterator[tuple[Any, int]]:
        """Each row of weights, and how many of its features are in x. A short row is the last, and has the bias."""
        if not is_narrow(self.scoring):
            fence()
        full_rows, rest = divmod(self.scoring.features, self.sums)
        if full_rows <= UNROLLED:
            for unrolled_row in range(full_rows):
                yield unrolled_row, self.sums
        else:
            yield 0, self.sums  # it starts each sum
            with loop(1, full_rows) as row:
                yield row, self.sums
        if self.rows > full_rows:
            yield full_rows, rest


class RunningSums:
    """Several sums of products, each of which begins with its first term."""

    def __init__(self) -> None:
        self._sums: list[Variable] = []

    def add(self, terms: Sequence[tuple[Any, Any]]) -> None:
        if not self._sums:
            self._sums = [Variable(a * b) for a, b in terms]
            return
        for total, (a, b) in zip(self._sums, terms, strict=True):
            total.value = fma(a, b, total.value)

    @property
    def values(self) -> list[Value]:
        return [total.value for total in self._sums]


class Lanes(Layout):
    """A model in each lane, as [weight, model]. No sum crosses lanes."""

    def offset(self, model: Any, weight: Any) -> Any:
        """Weights lie in the order in which they are visited: a running sum at a time."""
        column = weight & (self.sums - 1)
        row = weight // self.sums
        return (column * self.rows + row) * self.models + model

    def each(self, act: Callable[[Place], object]) -> None:
        for column in range(self.sums):
            for place in self._places(column):
                act(place)

    def totals(self, terms: Terms) -> list[Value]:
        return self._totals(terms, 0, 1)

    def _totals(self, terms: Terms, first: int, stride: int) -> list[Value]:
        """The sums over weights first, first + stride, ... It goes depth first, so that few sums wait in registers."""
        if stride < self.sums and first + stride < self.scoring.width:
            halves = [self._totals(terms, begin, 2 * stride) for begin in (first, first + stride)]
            return [a + b for a, b in zip(*halves, strict=True)]
        running = RunningSums()
        for place in self._places(first):
            running.add(terms(place))
        return running.values

    def _places(self, column: int) -> Iterator[Place]:
        for row, stored in self._each_row():
            if column < stored or (column == stored and self.scoring.fit_bias):
                yield self._place(row, column, is_bias=column == stored)

    def _place(self, row: Any, column: int, is_bias: bool) -> Place:
        def feature(sample: Sample) -> Any:
            return 1.0 if is_bias else by_reader([x[row * self.sums + column] for x in sample])

        offset = self.offset(0, column) + row * self.models
        return Place(offset, self.models, feature, _in_its_lane, is_bias)


class Strip(Layout):
    """One model, with its weights along the lanes."""

    def offset(self, model: Any, weight: Any) -> Any:
        return weight

    def each(self, act: Callable[[Place], object]) -> None:
        for row, stored in self._each_row():
            act(self._place(row, stored))

    def totals(self, terms: Terms) -> list[Value]:
        running = RunningSums()
        self.each(lambda place: running.add(terms(place)))
        return [_add_by_halves(by_lane) for by_lane in running.values]

    def _place(self, row: Any, stored: int) -> Place:
        """After the features that are in x, the bias's 1 and then zeros fill the vector."""
        lanes = range(self.sums)
        is_bias = [lane == stored and self.scoring.fit_bias for lane in lanes]
        is_weight = [lane < stored + self.scoring.fit_bias for lane in lanes]

        def feature(sample: Sample) -> Value:
            filling = value_of(is_bias, KINDS[self.scoring.dtype])
            if not stored:
                return filling
            features = sample[0].vector(row * self.sums, stored)
            widened = features.shuffle([min(lane, stored - 1) for lane in lanes])
            return widened.shuffle([lane if lane < stored else self.sums + lane for lane in lanes], filling)

        if stored == self.sums:
            return Place(row * self.sums, self.sums, feature, _of_only_model)
        masks = (value_of(is_bias, BOOL), value_of(is_weight, BOOL))
        return Place(row * self.sums, self.sums, feature, _of_only_model, *masks)


class SparseLanes(Layout):
    """A model in each lane, as [weight, model], for samples that list their features."""

    @property
    def sums(self) -> int:
        return 1

    def offset(self, model: Any, weight: Any) -> Any:
        return weight * self.models + model

    def each(self, act: Callable[[Place], object]) -> None:
        with loop(0, self.scoring.features, rolled=True) as column:
            act(self._place(column, None))
        self._at_bias(act)

    def each_of(self, sample: Sample, act: Callable[[Place], object]) -> None:
        ((samples, row),) = sample
        with loop(samples.starts[row], samples.starts[row + 1], rolled=True) as entry:
            act(self._entry(samples, entry))
        self._at_bias(act)

    def sample(self, samples: SampleArrays, row: Value) -> Any:
        return samples, row

    def totals(self, terms: Terms) -> list[Value]:
        """Only dot products come several at a time, and those have a pass of their own."""
        total = self._zero()

        def add(place: Place) -> None:
            ((left, right),) = terms(place)
            total.value = fma(left, right, total.value)

        self.each(add)
        return [total.value]

    def dots(self, weights: Memory, samples: Sequence[Sample]) -> list[Value]:
        return [self._dot(weights, *sample[0]) for sample in samples]

    def _dot(self, weights: Memory, samples: SampleArrays, row: Value) -> Value:
        """It adds to several sums by turns, as each multiply-add of a single one would wait for the last."""
        sums = [self._zero() for _ in range(SPARSE_SUMS)]
        begin = samples.starts[row]
        end = samples.starts[row + 1]

        def add(total: Variable, place: Place) -> None:
            total.value = fma(place.load(weights), place.feature(()), total.value)

        rest = end - ((end - begin) & (SPARSE_SUMS - 1))
        with loop(begin, rest, SPARSE_SUMS, rolled=True) as entry:
            for turn, total in enumerate(sums):
                add(total, self._entry(samples, entry + turn))
        with loop(rest, end, rolled=True) as entry:
            add(sums[0], self._entry(samples, entry))
        self._at_bias(functools.partial(add, sums[1]))
        return functools.reduce(operator.add, (total.value for total in reversed(sums)))

    def _zero(self) -> Variable:
        return Variable(value_of(0, KINDS[self.scoring.dtype]).spread(self.models))

    def _entry(self, samples: SampleArrays, entry: Value) -> Place:
        return self._place(samples.columns[entry].to(INT64), samples.x[entry])

    def _at_bias(self, act: Callable[[Place], object]) -> None:
        if self.scoring.fit_bias:
            act(self._place(self.scoring.features, 1.0, is_bias=True))

    def _place(self, column: Any, feature: Any, is_bias: bool = False) -> Place:
        return Place(column * self.models, self.models, lambda sample: feature, _in_its_lane, is_bias)


def _in_its_lane(by_model: Value) -> Value:
    return by_model


def _of_only_model(by_model: Value) -> Value:
    return by_model[0]


def _add_by_halves(vector: Value) -> Value:
    while vector.lanes > 1:
        half = vector.lanes // 2
        vector = vector.shuffle(range(half)) + vector.shuffle(range(half, 2 * half))
    return vector


def by_reader(numbers: Sequence[Value]) -> Value:
    """From a number for each reader, a value that has each model's own."""
    return numbers[0] if len(numbers) == 1 else vector_of(numbers)
