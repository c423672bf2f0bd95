"""A replayed perceptron as a table of steps, and as an animation."""

import csv
import io
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from perceptron_lab.analysis.groups import spread_over
from perceptron_lab.analysis.retraining import Frame, update_frames
from perceptron_lab.analysis.summary import spreadsheet_text
from perceptron_lab.datasets.record import DataInfo
from perceptron_lab.engine.replay import Step
from perceptron_lab.report.charts.planes import Plane
from perceptron_lab.report.renderer import render
from perceptron_lab.writing import text_written_whole, written_whole

MOST_LISTED_FEATURES = 6  # a longer vector is cut short
FEATURES_BEFORE_THE_CUT = 3

MOST_FRAMES = 40
ANIMATION_MS = 9000
SHORTEST_FRAME_MS = 150
LONGEST_FRAME_MS = 700
LAST_FRAME_MS = 2500

type StepRow = dict[str, Any]


def step_rows(
    steps: Sequence[Step], data_info: DataInfo, head: int, loss: Callable[[Step], np.ndarray]
) -> list[StepRow]:
    """A row for each sample, with its loss before the change. In a batch, only the last has the change."""
    rows = []
    for step in steps:
        losses = loss(step)
        for index in range(len(step.samples)):
            rows.append(_sample_row(step, index, losses[index], data_info, head))
    return rows


def _sample_row(step: Step, index: int, loss: float, data_info: DataInfo, head: int) -> StepRow:
    row: StepRow = {}
    if data_info.task.is_multiclass:
        row["class"] = data_info.classes[head]
    row["epoch"] = step.epoch
    row["sample"] = step.samples[index]
    row["x"] = step.x[index]
    row["t"] = step.target[index]
    row["score"] = step.score[index]
    if data_info.task.is_classification:
        row["output"] = step.output[index]
    row["loss"] = loss
    ends_the_batch = index == len(step.samples) - 1
    row["change"] = step.change if ends_the_batch else None
    row["weights"] = step.weights if ends_the_batch else None
    return row


def vector_text(values: np.ndarray, features: int, digits: int = 5) -> str:
    """A vector as text, such as `2, 1; -2`, with any bias after the semicolon."""
    numbers = [_number_text(value, digits) for value in values]
    listed = numbers[:features]
    if features > MOST_LISTED_FEATURES:
        listed = [*listed[:FEATURES_BEFORE_THE_CUT], "..."]
    bias = numbers[features:]
    return "; ".join([", ".join(listed), *bias])


def _number_text(value: float | np.floating, digits: int) -> str:
    return f"{value + 0.0:.{digits}g}"  # adding 0.0 turns -0 into 0


def for_terminal(row: StepRow, features: int) -> dict[str, str]:
    """The row's cells as text, by their headings."""
    cells = {}
    for name, value in row.items():
        heading = "new weights" if name == "weights" else name
        cells[heading] = _cell_text(name, value, features)
    return cells


def _cell_text(name: str, value: Any, features: int) -> str:
    if value is None or (name == "change" and not value.any()):
        return ""
    if isinstance(value, np.ndarray):
        return vector_text(value, features, digits=6 if features == 1 else 4)
    if isinstance(value, float | np.floating):
        return _number_text(value, digits=5)
    return str(value)


def write_csv(rows: Sequence[StepRow], path: Path, features: int, fit_bias: bool) -> None:
    """Write the rows with all their digits, and with a column for each element of a vector."""
    vector_columns = _vector_columns(features, fit_bias)
    header = []
    for name in rows[0]:
        header += vector_columns.get(name, [name])
    with text_written_whole(path) as file:
        writer = csv.writer(file)
        writer.writerow(header)
        for row in rows:
            writer.writerow(_csv_cells(row, vector_columns))


def _vector_columns(features: int, fit_bias: bool) -> dict[str, list[str]]:
    """The headings of each vector's elements."""
    numbers = range(1, features + 1)
    weights = [f"w{number}" for number in numbers]
    if fit_bias:
        weights.append("b")
    return {
        "x": [f"x{number}" for number in numbers],
        "change": [f"change_{weight}" for weight in weights],
        "weights": weights,
    }


def _csv_cells(row: StepRow, vector_columns: Mapping[str, list[str]]) -> list[Any]:
    cells: list[Any] = []
    for name, value in row.items():
        if name in vector_columns:
            cells += [""] * len(vector_columns[name]) if value is None else value.tolist()
        elif isinstance(value, str):
            cells.append(spreadsheet_text(value))
        else:
            cells.append(np.asarray(value).item())
    return cells


def write_animation(steps: Sequence[Step], plane: Plane, path: Path) -> None:
    """Write a GIF of the boundary after each update, with a ring around the samples that moved it."""
    frames = update_frames(steps)
    if not frames:
        frames = [Frame("no update", steps[-1].weights[None], np.empty((0, 2)))]
    images = [_draw_frame(frame, plane) for frame in spread_over(frames, MOST_FRAMES)]
    frame_ms = int(np.clip(ANIMATION_MS / len(images), SHORTEST_FRAME_MS, LONGEST_FRAME_MS))
    first, *later = images
    durations = [frame_ms] * len(later) + [LAST_FRAME_MS]
    with written_whole(path) as file:
        first.save(file, "GIF", save_all=True, append_images=later, duration=durations, loop=0)


def _draw_frame(frame: Frame, plane: Plane) -> Image.Image:
    weights = vector_text(frame.weights[0], features=2, digits=3)
    chart = plane.still(replace(frame, caption=f"weights {weights}"), title=frame.caption)
    (png,) = render(chart, ["png"], scale=1.3)
    return Image.open(io.BytesIO(png)).convert("RGB")
