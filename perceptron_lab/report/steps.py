"""A replayed perceptron as a table of steps, and as an animation."""

import csv
import io
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from perceptron_lab.analysis.groups import spread_over
from perceptron_lab.analysis.retraining import Frame, update_frames
from perceptron_lab.analysis.summary import spreadsheet_text
from perceptron_lab.datasets.record import Outline
from perceptron_lab.engine.replay import Step
from perceptron_lab.report.charts.planes import Plane
from perceptron_lab.report.renderer import render
from perceptron_lab.writing import text_written_whole, written_whole

MOST_FRAMES = 40


def step_rows(
    steps: Sequence[Step], outline: Outline, head: int, loss: Callable[[Step], np.ndarray]
) -> list[dict[str, Any]]:
    """A row for each sample, with its loss before the change. In a batch, only the last has the change."""
    rows = []
    for step in steps:
        losses = loss(step)
        for place, sample in enumerate(step.samples):
            row: dict[str, Any] = {"class": outline.classes[head]} if outline.heads > 1 else {}
            row |= {"epoch": step.epoch, "sample": sample, "x": step.x[place], "t": step.target[place]}
            row |= {"score": step.score[place]} | ({"output": step.output[place]} if outline.classes else {})
            row["loss"] = losses[place]
            is_last = place == len(step.samples) - 1
            rows.append(
                row | {"change": step.change if is_last else None, "weights": step.weights if is_last else None}
            )
    return rows


def vector_text(values: np.ndarray, features: int, digits: int = 5) -> str:
    """Such as `2, 1; -2`, with the bias after the semicolon."""
    numbers = [f"{value + 0.0:.{digits}g}" for value in values]
    listed = numbers[:features] if features <= 6 else [*numbers[:3], "..."]
    return "; ".join([", ".join(listed), *numbers[features:]])


def for_terminal(row: dict[str, Any], features: int) -> dict[str, str]:
    def text(name: str, value: Any) -> str:
        if value is None or (name == "change" and not value.any()):
            return ""
        if isinstance(value, np.ndarray):
            return vector_text(value, features, digits=6 if features == 1 else 4)
        return f"{value + 0.0:.5g}" if isinstance(value, float | np.floating) else str(value)

    return {{"weights": "new weights"}.get(name, name): text(name, value) for name, value in row.items()}


def write_csv(rows: Sequence[dict[str, Any]], path: Path, features: int, fit_bias: bool) -> None:
    numbered = range(1, features + 1)
    weights = [*(f"w{each}" for each in numbered), *["b"] * fit_bias]
    spread = {"x": [f"x{each}" for each in numbered], "change": [f"change_{w}" for w in weights], "weights": weights}
    with text_written_whole(path) as file:
        writer = csv.writer(file)
        header = [*spread.get(name, [name]) for name in rows[0]]
        writer.writerow(header)
        for row in rows:
            cells: list[Any] = []
            for name, value in row.items():
                if name in spread:
                    cells += [""] * len(spread[name]) if value is None else value.tolist()
                else:
                    cells.append(spreadsheet_text(value) if isinstance(value, str) else np.asarray(value).item())
            writer.writerow(cells)


def write_animation(steps: Sequence[Step], plane: Plane, path: Path) -> None:
    """The boundary after each update, with a ring around the samples that moved it."""
    updates, frames = update_frames(steps) or [Frame("no update", steps[-1].weights[None], np.empty((0, 2)))], []
    for frame in spread_over(updates, MOST_FRAMES):
        chart = plane.still(replace(frame, caption=f"weights {vector_text(frame.weights[0], 2, 3)}"), frame.caption)
        frames.append(Image.open(io.BytesIO(*render(chart, ["png"], scale=1.3))).convert("RGB"))
    durations = [int(np.clip(9000 / len(frames), 150, 700))] * (len(frames) - 1) + [2500]
    with written_whole(path) as file:
        frames[0].save(file, "GIF", save_all=True, append_images=frames[1:], duration=durations, loop=0)
