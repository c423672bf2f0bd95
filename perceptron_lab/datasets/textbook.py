"""Small tables from the textbooks."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from perceptron_lab.datasets.kinds import DATASETS, Kind
from perceptron_lab.datasets.record import DataInfo, Draw, Samples, Streams
from perceptron_lab.formulas import Namespace
from perceptron_lab.keys import Key, whole


@dataclass(frozen=True)
class Textbook:
    """A dataset that is one fixed table of training samples."""

    x: np.ndarray
    y: np.ndarray
    classes: tuple[str, ...]

    @property
    def data_info(self) -> DataInfo:
        samples, features = self.x.shape
        return DataInfo(samples, test_samples=0, features=features, classes=self.classes, per_seed=False)

    def draw(self, streams: Streams, fold: int = 0) -> Draw:
        return Draw(Samples(self.x[None], self.y[None]))


def truth_table(bits: int, fires: Callable[[np.ndarray], np.ndarray]) -> Textbook:
    """Return all inputs of 0s and 1s, counting up from 00..0. `fires` is given each one's number of 1s."""
    x = np.array(list(itertools.product((0.0, 1.0), repeat=bits)))
    y = np.where(fires(x.sum(axis=1)), 1.0, -1.0)
    return Textbook(x, y, classes=("0", "1"))


@DATASETS.add("and", kind=Kind.TEXTBOOK)
def and_gate(xp: Namespace) -> Textbook:
    return truth_table(2, lambda ones: ones == 2)


@DATASETS.add("or", kind=Kind.TEXTBOOK)
def or_gate(xp: Namespace) -> Textbook:
    return truth_table(2, lambda ones: ones > 0)


@DATASETS.add(kind=Kind.TEXTBOOK)
def nand(xp: Namespace) -> Textbook:
    return truth_table(2, lambda ones: ones < 2)


@DATASETS.add(kind=Kind.TEXTBOOK)
def xor(xp: Namespace) -> Textbook:
    return truth_table(2, lambda ones: ones == 1)


@DATASETS.add(kind=Kind.TEXTBOOK, bits=Key(5, whole(1, 20), "The inputs, of which most must be 1."))
def majority(xp: Namespace, bits: int) -> Textbook:
    return truth_table(bits, lambda ones: ones > bits / 2)


@DATASETS.add(kind=Kind.TEXTBOOK)
def nine_in_ten(xp: Namespace) -> Textbook:
    """Ten samples at x = 1, of which nine are positive."""
    return Textbook(xp.ones((10, 1)), xp.array([1.0] * 9 + [-1.0]), classes=("-1", "1"))


@DATASETS.add(kind=Kind.TEXTBOOK)
def four_points(xp: Namespace) -> Textbook:
    """Four points near the line y = x, for regression with one weight."""
    return Textbook(xp.array([[10.1], [1.9], [3.4], [1.1]]), xp.array([10, 2, 3.5, 1]), classes=())
