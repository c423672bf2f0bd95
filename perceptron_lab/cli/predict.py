"""The `predict` command."""

import csv
import os
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import numpy as np

from perceptron_lab.analysis.outcome import NotComparable, choosable_keys
from perceptron_lab.analysis.summary import spreadsheet_text
from perceptron_lab.api.choosing import Choice, for_raw_data
from perceptron_lab.api.own_parts import own_parts
from perceptron_lab.api.results import OpenedSweep
from perceptron_lab.cli.arguments import Parser, moved_files, names_users_function
from perceptron_lab.config.grammar import axis
from perceptron_lab.configuration import PATH_KEYS
from perceptron_lab.datasets.files.new_rows import read_to_predict
from perceptron_lab.datasets.options import FileLayout
from perceptron_lab.datasets.tabular import cells
from perceptron_lab.datasets.tabular.encoding import Encoder, Scaling
from perceptron_lab.datasets.tabular.schema import Schema
from perceptron_lab.datasets.tabular.table import Table
from perceptron_lab.errors import InputError
from perceptron_lab.keys import as_text
from perceptron_lab.report import terminal
from perceptron_lab.sweeps.files import numbered_names
from perceptron_lab.sweeps.plan import Batch
from perceptron_lab.sweeps.sources import Sources
from perceptron_lab.sweeps.spec import Spec
from perceptron_lab.sweeps.store import Store
from perceptron_lab.sweeps.trainer import Trainer
from perceptron_lab.text import command_line, counted
from perceptron_lab.writing import text_written_whole
lazy from perceptron_lab.model import PerceptronBatch

LAYOUT_KEYS = tuple(f"dataset.{layout_field.name}" for layout_field in fields(FileLayout))
INHERITED_LAYOUT = ("encoding", "quotes")  # as the sweep was told, unless the command says otherwise


def predict(arguments: Sequence[str]) -> None:
    """Writes the predictions of a sweep's best setting, or of one of its rows, for the rows of a file."""
    options = _parser().parse_intermixed_args(arguments)
    store = Store(options.folder)
    keys = _sort_keys(options.keys, store.manifest.plan.spec)
    if keys.choice and options.row is not None:
        raise InputError(f"--row names one run, so {min(keys.choice)} has nothing to choose. Leave one of them out.")
    choice = _single_values(keys.choice)
    layout = _single_values(keys.layout)

    sources = Sources(parts=own_parts(keys.functions), moved_files=moved_files(keys.files))
    sweep = OpenedSweep(store, sources)
    best = _best(sweep, choice, arguments) if options.row is None else None
    run = best.first_run if best else sweep.rows.locate(options.row)
    output = _checked_output(options.output) if options.output else _new_output(sweep.path, Path(options.file))
    encoder = _encoder_of(run, Trainer(sweep.plan, sources))
    table = _read_rows(options.file, layout, run, encoder)

    if best:
        model, test_measures = best.refit_and_measure()
        origin = f"{best.choice_text()}\n{_refit_text(best, test_measures)}"
    else:
        model = sweep.model(options.row)
        origin = f"Row {options.row}."
    if model.status[0] == "diverged":
        raise InputError("That model diverged, so it predicts nothing. Name another row of the results, with --row N.")
    model.encoder = model.encoder or _encoder_of_numbers(model.features)
    _write_csv(_predicted_columns(model, table), output)

    terminal.say(origin)
    notes = "".join(f" ({note})" for note in table.notes)
    terminal.say(f"{counted(len(table), 'prediction')}, in the order of {table.source}{notes}: {output}")


def _parser() -> Parser:
    parser = Parser("predict", "Write a CSV of predictions and scores for a file's rows, which need no labels.")
    parser.add_argument("folder", metavar="DIR", type=Path, help="a sweep's folder")
    parser.add_argument("file", metavar="FILE", help="rows with the columns that were trained on")
    parser.add_argument(
        "keys", metavar="KEY=VALUE", nargs="*", help="a swept key's value, FILE's layout, moved data, or your own rule"
    )
    parser.add_argument("--row", type=int, help="a row of the results, in place of the best setting refitted")
    parser.add_argument("--output", type=Path, help="a new file (default: DIR/predictions/NAME.csv)")
    return parser


@dataclass
class _Keys:
    """The command's keys with their text, by what each is for."""

    choice: dict[str, str] = field(default_factory=dict)  # narrows the settings among which the best is chosen
    layout: dict[str, str] = field(default_factory=dict)  # of the file to predict for
    functions: dict[str, str] = field(default_factory=dict)  # the user's own, which a folder only names
    files: dict[str, str] = field(default_factory=dict)  # the sweep's data, where it has moved


def _sort_keys(words: Sequence[str], spec: Spec) -> _Keys:
    """Sorts the keys by purpose. One may serve two, as in `rule=my.py:huber rule=huber`, but none serves one twice."""
    keys = _Keys()
    choosable = choosable_keys(spec)
    for word in words:
        key, _, text = word.partition("=")
        if names_users_function(key, text):
            same_purpose = keys.functions
        elif key in LAYOUT_KEYS:
            same_purpose = keys.layout
        elif _names_moved_file(key, text, spec):
            same_purpose = keys.files
        elif key in choosable:
            same_purpose = keys.choice
        else:
            raise InputError(
                f"predict takes no {key}. To choose among this sweep's settings it takes {', '.join(choosable)}, "
                f"or --row N. For the layout of FILE it takes {', '.join(LAYOUT_KEYS)}."
            )
        if key in same_purpose:
            raise InputError(f"{key} is given twice.")
        same_purpose[key] = text
    return keys


def _names_moved_file(key: str, text: str, spec: Spec) -> bool:
    swept_paths = spec.axes.get(key, ())
    return key in PATH_KEYS and any(path not in swept_paths for path in axis(key, text))


def _single_values(texts: dict[str, str]) -> dict[str, Any]:
    """Each key's value, of which it must have only one."""
    single_values = {}
    for key, text in texts.items():
        values = axis(key, text)
        if len(values) > 1:
            raise InputError(f"predict takes one value of {key}, not {len(values)}.")
        single_values[key] = values[0]
    return single_values


def _best(sweep: OpenedSweep, choice: dict[str, Any], arguments: Sequence[str]) -> Choice:
    try:
        return sweep.best(choice)
    except NotComparable as error:
        more_keys = [f"{key}={as_text(value)}" for key, value in error.example.items()]
        command = command_line("predict", *arguments, *more_keys)
        raise InputError(f"{error.CAUSE} Choose some by their keys, as in: {command}") from None


def _encoder_of(run: Batch, trainer: Trainer) -> Encoder:
    """The encoder from raw rows to the run's features. Finding it needs no training."""
    dataset = trainer.sources.dataset(run.section.subgrid, run.section.data_info)
    untrained = for_raw_data(trainer.module(run), dataset, run.fold)
    return untrained.encoder or _encoder_of_numbers(untrained.features)


def _encoder_of_numbers(features: int) -> Encoder:
    """An encoder for a model of generated data, which takes a file's numbers as they are."""
    return Encoder(Schema.of_numbers(features), Scaling())


def _read_rows(path: str, typed_layout: dict[str, Any], run: Batch, encoder: Encoder) -> Table:
    """Reads the file to predict for, and checks its columns. In doubt, it is laid out as the training file was."""
    dataset = run.section.subgrid.config.dataset
    layout = {name: dataset.values[name] for name in INHERITED_LAYOUT if name in dataset.values}
    layout |= {key.removeprefix("dataset."): value for key, value in typed_layout.items()}
    training_layouts = run.section.data_info.reading.get("layouts", [{}])
    table = read_to_predict(path, FileLayout(**layout), encoder.schema, training_layouts[0])
    encoder.transform(table)  # so that a bad column is told of before any training
    return table


def _refit_text(best: Choice, test_measures: dict[str, float]) -> str:
    """Says how the model was trained again, and gives its own figure on the test rows if there are any."""
    group = best.group
    train_size = group.subgrid.config.dataset.train_size
    if train_size:
        rows = f"its {counted(train_size, 'training row')}"
    elif test_measures:
        rows = "all but the test rows"
    else:
        rows = "all the rows"
    trained = f"Those figures are the sweep's. The setting was trained again, on {rows}."
    if not test_measures:
        return f"{trained} This model has no test rows."

    measure = group.fit.measure.on("test")
    assert measure
    figure = group.measure_text(measure, test_measures[measure.name])
    test_rows_chose_it = best.rivals and group.fit.measure.samples != "validation"
    rows_name = "held-out" if test_rows_chose_it else "test"
    return f"{trained} This model's {rows_name} {group.fit.quantity} is {figure}."


def _checked_output(path: Path) -> Path:
    if path.exists():
        raise InputError(f"{path} exists, and predict overwrites no such file. Give --output a new name.")
    if not path.parent.is_dir():
        raise InputError(f"There is no folder {path.parent} to write into.")
    return path


def _new_output(sweep_folder: Path, rows_file: Path) -> Path:
    """A path in the sweep's folder that is named for the file of rows, and is not yet taken."""
    folder = sweep_folder / "predictions"
    if folder.is_symlink():
        raise InputError(f"{folder} is a link, and nothing is written through one. Give --output FILE.")
    folder.mkdir(exist_ok=True)
    paths = (folder / f"{name}.csv" for name in numbered_names(rows_file.stem))
    return next(path for path in paths if not os.path.lexists(path))


def _predicted_columns(model: PerceptronBatch, table: Table) -> dict[str, list[Any]]:
    """The model's prediction for each row and, for classes, its scores."""
    predictions = np.asarray(model.predict(table)[0]).tolist()
    if not model.labels:
        return {"prediction": predictions}
    label_texts = {label: spreadsheet_text(cells.tidy(label)) for label in model.labels}
    columns = {"prediction": [label_texts[label] for label in predictions]}
    scores = model(table)[0].numpy()  # [row] or [row, class]
    if scores.ndim == 1:
        columns["score"] = scores.tolist()
    else:
        for label, class_scores in zip(model.labels, scores.T, strict=True):
            columns[f"score_{cells.tidy(label)}"] = class_scores.tolist()
    return columns


def _write_csv(columns: dict[str, list[Any]], path: Path) -> None:
    with text_written_whole(path) as file:
        writer = csv.writer(file)
        writer.writerow(columns.keys())
        writer.writerows(zip(*columns.values(), strict=True))
