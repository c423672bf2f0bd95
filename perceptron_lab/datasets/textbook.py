"""Small tables from the textbooks."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from perceptron_lab.datasets.record import Draw, Outline, Samples, Streams


@dataclass(frozen=True)
class Textbook:
    x: np.ndarray
    y: np.ndarray
    classes: tuple[str, ...]

    @property
    def outline(self) -> Outline:
        return Outline(len(self.x), 0, self.x.shape[1], self.classes, per_seed=False)

    def draw(self, streams: Streams, fold: int = 0) -> Draw:
        return Draw(Samples(self.x[None], self.y[None]))


def truth_table(bits: int, fires: Callable[[np.ndarray], np.ndarray]) -> Textbook:
    """All inputs of 0s and 1s, counting up from 00..0. `fires` is given each one's number of 1s."""
    x = np.array(list(itertools.product((0.0, 1.0), repeat=bits)))
    return Textbook(x, np.where(fires(x.sum(axis=1)), 1.0, -1.0), ("0", "1"))


TABLES: dict[str, Callable[..., Textbook]] = {
    "and": lambda: truth_table(2, lambda ones: ones == 2),
    "or": lambda: truth_table(2, lambda ones: ones > 0),
    "nand": lambda: truth_table(2, lambda ones: ones < 2),
    "xor": lambda: truth_table(2, lambda ones: ones == 1),
    "majority": lambda bits: truth_table(bits, lambda ones: ones > bits / 2),
    "nine_in_ten": lambda: Textbook(np.ones((10, 1)), np.array([1.0] * 9 + [-1.0]), ("-1", "1")),
    "four_points": lambda: Textbook(np.array([[10.1], [1.9], [3.4], [1.1]]), np.array([10, 2, 3.5, 1]), ()),
}
