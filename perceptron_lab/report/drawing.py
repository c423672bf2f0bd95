"""What all figures share: panels, colours and axes. It never touches pyplot or matplotlib's global settings."""

import math
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from perceptron_lab.text import printable

# Okabe and Ito's colours, which colour-blind readers can tell apart. Marks differ too.
BLUE, ORANGE, GREEN, RED, PURPLE, SKY, GREY = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#D55E00",
    "#CC79A7",
    "#56B4E9",
    "#555555",
)
COLOURS = (BLUE, ORANGE, GREEN, RED, PURPLE, SKY, GREY, "#000000")
MARKERS = "os^vDP*X"
DASHES = ("-", "--", "-.", ":")
TEXT_SIZE = 9


def literal(text: str) -> str:
    """Between two dollar signs, matplotlib would read a user's name as a formula."""
    return printable(text).replace("$", r"\$")


def ordered_colour(place: int, count: int) -> Any:
    return colormaps["viridis"](0.85 * place / max(1, count - 1))


class Panels:
    """A grid of axes with margins set in inches, which is several times faster than automatic layout."""

    def __init__(self, title: str, labels: Sequence[str], height: float = 2.5, legend_rows: int = 1):
        count = len(labels)
        self.columns = count if count <= 2 else 2 if count == 4 else 3 if count <= 9 else 4 if count <= 20 else 5
        rows, grow = math.ceil(count / self.columns), 1.5 if count == 1 else 1.0
        width, height = 3.5 * grow, height * grow
        wrapped = [textwrap.wrap(label, int(48 * grow)) for label in labels]
        above, left, below = 0.2 + 0.16 * max(map(len, wrapped)), 0.85, 0.55
        total_width = self.columns * (left + width) + 0.25
        total_height = 0.4 + rows * (above + height + below) + 0.1 + 0.22 * legend_rows
        self.figure = Figure(figsize=(total_width, total_height), dpi=130)
        self.figure.suptitle(literal(title), y=1 - 0.12 / total_height, fontsize=TEXT_SIZE + 3)
        self.axes: list[Axes] = []
        for index, label in enumerate(wrapped):
            row, column = divmod(index, self.columns)
            x, y = (column * (left + width) + left, total_height - 0.4 - (row + 1) * (above + height) - row * below)
            axes = self.figure.add_axes((x / total_width, y / total_height, width / total_width, height / total_height))
            axes.set_title(literal("\n".join(label)), fontsize=TEXT_SIZE, y=1.0)
            style(axes)
            self.axes.append(axes)

    def with_legend(self, most_columns: int = 5) -> Figure:
        """One legend for the whole figure, with each label once."""
        entries: dict[str, Any] = {}
        for axes in self.figure.axes:
            handles, labels = axes.get_legend_handles_labels()
            entries |= dict(zip(map(literal, labels), handles, strict=True))
        if entries:
            columns = min(most_columns, 3 if self.columns == 1 else 5)
            self.figure.legend(
                [*entries.values()],
                [*entries],
                loc="lower center",
                ncols=columns,
                frameon=False,
                fontsize=TEXT_SIZE - 1,
            )
        return self.figure


def style(axes: Axes) -> None:
    axes.tick_params(labelsize=TEXT_SIZE - 1)
    axes.spines[["top", "right"]].set_visible(False)


def name_axes(axes: Axes, x: str, y: str) -> None:
    axes.set_xlabel(literal(x), fontsize=TEXT_SIZE)
    axes.set_ylabel(literal(y), fontsize=TEXT_SIZE)


def log_axis(axes: Axes, which: str, low: float, high: float) -> None:
    """With plain labels and few ticks: formulas and minor ticks take most of the time to draw one."""
    getattr(axes, f"set_{which}scale")("log")
    getattr(axes, f"set_{which}lim")(low, high)
    axis, decades = getattr(axes, f"{which}axis"), math.log10(high) - math.log10(low)
    between = [1.0] if decades > 2.2 else [1.0, 2.0, 5.0]
    axis.set_major_locator(
        ticker.LogLocator(subs=between, numticks=8) if decades > 0.7 else ticker.MaxNLocator(5, integer=low >= 0.5)
    )
    axis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
    axis.set_minor_locator(ticker.NullLocator())


def share_axis(axes: Axes, ticks: Sequence[float] = (0, 0.25, 0.5, 0.75, 1)) -> None:
    axes.set_ylim(-0.06, 1.06)
    axes.set_yticks(ticks, [f"{tick:.0%}" for tick in ticks])


def finite(values: Any) -> np.ndarray:
    """NaN in place of infinities, so that they leave a gap in a line."""
    values = np.asarray(values, dtype=float)
    return np.where(np.isfinite(values), values, np.nan)
