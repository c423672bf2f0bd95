"""The `predict` command."""

import csv
import io
import os
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from perceptron_lab.analysis.summary import spreadsheet_text
from perceptron_lab.api.choosing import for_raw_data
from perceptron_lab.api.own_parts import own_parts
from perceptron_lab.api.results import Sweep
from perceptron_lab.cli.arguments import Parser
from perceptron_lab.config.grammar import axis
from perceptron_lab.datasets.files.new_rows import read_to_predict
from perceptron_lab.datasets.options import FileLayout
from perceptron_lab.datasets.tabular import cells
from perceptron_lab.datasets.tabular.encoding import Encoder, Scaling
from perceptron_lab.datasets.tabular.schema import Schema
from perceptron_lab.errors import InputError
from perceptron_lab.keys import PATH_KEYS
from perceptron_lab.report import terminal
from perceptron_lab.sweeps.files import numbered_names, written_whole
from perceptron_lab.sweeps.runner import Trainer
from perceptron_lab.sweeps.sources import Sources
from perceptron_lab.sweeps.store import Store
from perceptron_lab.text import counted

LAYOUT_KEYS = tuple(f"dataset.{each.name}" for each in fields(FileLayout))


def predict(arguments: Sequence[str]) -> int:
    parser = Parser("predict", "Write a CSV of predictions and scores for a file's rows, which need no labels.")
    parser.add_argument("folder", metavar="DIR", type=Path, help="a sweep's folder")
    parser.add_argument("file", metavar="FILE", help="rows with the columns that were trained on")
    parser.add_argument("keys", metavar="KEY=VALUE", nargs="*", help="FILE's layout, moved data, or your own rule")
    parser.add_argument("--row", type=int, help="a row of the results, in place of the best setting refitted")
    parser.add_argument("--output", type=Path, help="a new file (default: DIR/predictions/NAME.csv)")
    options = parser.parse_intermixed_args(arguments)
    given = dict(word.partition("=")[::2] for word in options.keys)
    if unknown := given.keys() - {*LAYOUT_KEYS, *PATH_KEYS, "rule", "optimizer"}:
        raise InputError(f"predict takes no {min(unknown)}. For the layout of FILE it takes {', '.join(LAYOUT_KEYS)}.")

    moved = [given[key] for key in PATH_KEYS if key in given]
    sweep = Sweep(Store(options.folder), sources := Sources(parts=own_parts(given), moved_files=moved))
    best = sweep.best() if options.row is None else None
    run = best.first_run if best else sweep.locate(options.row)
    output = _output(options.output, sweep.path, Path(options.file))
    untrained = Trainer(sweep.plan, sources).module(run)
    encoder = for_raw_data(untrained, sources.dataset(run.section.subgrid, run.section.outline), run.fold).encoder
    plain = Encoder(Schema.of_numbers(untrained.features), Scaling())
    layout = {"encoding": run.section.subgrid.config.get("dataset.encoding", "utf-8")}
    layout |= {key.removeprefix("dataset."): axis(key, given[key])[0] for key in LAYOUT_KEYS if key in given}
    trained = run.section.outline.reading.get("layouts", [{}])[0]
    table = read_to_predict(options.file, FileLayout(**layout), (encoder or plain).schema, trained)
    (encoder or plain).transform(table)  # so that a bad column is told of before any training

    model = best.refit() if best else sweep.model(options.row)
    if model.status[0] == "diverged":
        raise InputError("That model diverged, so it predicts nothing. Name another row of the results, with --row N.")
    model.encoder = model.encoder or plain
    columns = _columns(np.asarray(model.predict(table)[0]), model(table)[0].numpy(), model.labels or [])
    with written_whole(output) as file, io.TextIOWrapper(file, "utf-8", newline="") as text:
        csv.writer(text).writerows([columns, *zip(*columns.values(), strict=True)])
    size = run.section.subgrid.config.get("dataset.train_size")
    rows = f"its {counted(size, 'training row')}" if size else "all but the test rows"
    terminal.say(f"{best}\nThat setting was trained again, on {rows}." if best else f"Row {options.row}.")
    skipped = "".join(f" ({note})" for note in table.notes)
    terminal.say(f"{counted(len(table), 'prediction')}, in the order of {table.source}{skipped}: {output}")
    return 0


def _output(named: Path | None, folder: Path, file: Path) -> Path:
    """A file that does not exist yet."""
    if not named:
        if (own := folder / "predictions").is_symlink():
            raise InputError(f"{own} is a link, and nothing is written through one. Give --output FILE.")
        own.mkdir(exist_ok=True)
        return next(path for name in numbered_names(file.stem) if not os.path.lexists(path := own / f"{name}.csv"))
    if named.exists():
        raise InputError(f"{named} exists, and predict overwrites no such file. Give --output a new name.")
    if not named.parent.is_dir():
        raise InputError(f"There is no folder {named.parent} to write into.")
    return named


def _columns(predictions: np.ndarray, scores: np.ndarray, labels: list[Any]) -> dict[str, list[Any]]:
    if not labels:
        return {"prediction": predictions.tolist()}
    texts = {label: spreadsheet_text(cells.tidy(label)) for label in labels}
    names = [f"score_{cells.tidy(label)}" for label in labels] if scores.ndim == 2 else ["score"]
    by_class = dict(zip(names, scores.reshape(len(scores), -1).T.tolist(), strict=True))
    return {"prediction": [texts[each] for each in predictions.tolist()]} | by_class
