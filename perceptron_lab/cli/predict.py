"""The `predict` command."""

import csv
import os
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from perceptron_lab.analysis.outcome import NotComparable
from perceptron_lab.analysis.summary import spreadsheet_text
from perceptron_lab.api.choosing import Choice, for_raw_data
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
from perceptron_lab.keys import PATH_KEYS, as_text
from perceptron_lab.learning.parts import IN_A_FILE, MODULES
from perceptron_lab.report import terminal
from perceptron_lab.sweeps.files import numbered_names
from perceptron_lab.sweeps.runner import Trainer
from perceptron_lab.sweeps.sources import Sources
from perceptron_lab.sweeps.spec import Spec
from perceptron_lab.sweeps.store import Store
from perceptron_lab.text import counted, pasteable
from perceptron_lab.writing import text_written_whole

LAYOUT_KEYS = tuple(f"dataset.{each.name}" for each in fields(FileLayout))


def predict(arguments: Sequence[str]) -> int:
    parser = Parser("predict", "Write a CSV of predictions and scores for a file's rows, which need no labels.")
    parser.add_argument("folder", metavar="DIR", type=Path, help="a sweep's folder")
    parser.add_argument("file", metavar="FILE", help="rows with the columns that were trained on")
    parser.add_argument(
        "keys", metavar="KEY=VALUE", nargs="*", help="a swept key's value, FILE's layout, moved data, or your own rule"
    )
    parser.add_argument("--row", type=int, help="a row of the results, in place of the best setting refitted")
    parser.add_argument("--output", type=Path, help="a new file (default: DIR/predictions/NAME.csv)")
    options = parser.parse_intermixed_args(arguments)
    store = Store(options.folder)
    given = _Keys.of(options.keys, store.manifest.plan.spec)
    if given.field and options.row is not None:
        raise InputError(f"--row names one run, so {min(given.field)} has nothing to choose. Leave one of them out.")

    sources = Sources(parts=own_parts(given.functions), moved_files=given.moved_files)
    sweep = Sweep(store, sources)
    best = _best(sweep, given.field, arguments) if options.row is None else None
    run = best.first_run if best else sweep.locate(options.row)
    subgrid = run.section.subgrid
    outline = run.section.outline
    output = _output(options.output, sweep.path, Path(options.file))
    untrained = Trainer(sweep.plan, sources).module(run)
    encoder = for_raw_data(untrained, sources.dataset(subgrid, outline), run.fold).encoder
    plain = Encoder(Schema.of_numbers(untrained.features), Scaling())

    layout = {
        "encoding": subgrid.config.get("dataset.encoding", "utf-8"),
        "quotes": subgrid.config.get("dataset.quotes"),
    }
    trained = outline.reading.get("layouts", [{}])[0]
    table = read_to_predict(options.file, FileLayout(**layout | given.layout), (encoder or plain).schema, trained)
    (encoder or plain).transform(table)  # so that a bad column is told of before any training
    model, measures = best.refit_and_measure() if best else (sweep.model(options.row), {})
    if model.status[0] == "diverged":
        raise InputError("That model diverged, so it predicts nothing. Name another row of the results, with --row N.")
    model.encoder = model.encoder or plain
    columns = _columns(np.asarray(model.predict(table)[0]), model(table)[0].numpy(), model.labels or [])
    with text_written_whole(output) as file:
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])

    terminal.say(f"{best.choice_text()}\n{_refit_text(best, measures)}" if best else f"Row {options.row}.")
    skipped = "".join(f" ({note})" for note in table.notes)
    terminal.say(f"{counted(len(table), 'prediction')}, in the order of {table.source}{skipped}: {output}")
    return 0


@dataclass
class _Keys:
    """The command's keys, by what each is for."""

    field: dict[str, Any]  # narrows the settings among which the best is chosen
    layout: dict[str, Any]
    functions: dict[str, list[str]]
    moved_files: list[str]

    @classmethod
    def of(cls, words: Sequence[str], spec: Spec) -> _Keys:
        given = cls(field={}, layout={}, functions={}, moved_files=[])
        choosable = [key for key in spec.axes if key not in ("lr", "seed")]
        for word in words:
            key, _, text = word.partition("=")
            if key in MODULES and any(map(IN_A_FILE.fullmatch, text.split(","))):
                given.functions.setdefault(key, []).extend(text.split(","))
            elif key in LAYOUT_KEYS:
                given.layout[key.removeprefix("dataset.")] = _one_value(key, text)
            elif key in PATH_KEYS and _one_value(key, text) not in spec.axes.get(key, ()):
                given.moved_files.append(text)
            elif key in choosable and key not in given.field:
                given.field[key] = _one_value(key, text)
            elif key in choosable:
                raise InputError(f"{key} is given twice.")
            else:
                raise InputError(
                    f"predict takes no {key}. To choose among this sweep's settings it takes {', '.join(choosable)}, "
                    f"or --row N. For the layout of FILE it takes {', '.join(LAYOUT_KEYS)}."
                )
        return given


def _one_value(key: str, text: str) -> Any:
    value, *others = axis(key, text)
    if others:
        raise InputError(f"predict takes one value of {key}, not {len(others) + 1}.")
    return value


def _best(sweep: Sweep, field: dict[str, Any], arguments: Sequence[str]) -> Choice:
    try:
        return sweep.best(field)
    except NotComparable as error:
        more = [f"{key}={as_text(value)}" for key, value in error.example.items()]
        command = pasteable(["python", "-m", "perceptron_lab", "predict", *arguments, *more])
        raise InputError(f"{error.CAUSE} Choose some by their keys, as in: {command}") from None


def _refit_text(best: Choice, measures: dict[str, float]) -> str:
    """The figures that chose the setting are those of the sweep's runs. Only this one is the model's own."""
    group = best.group
    size = group.subgrid.config.get("dataset.train_size")
    rows = "all but the test rows" if measures else "all the rows"
    if size:
        rows = f"its {counted(size, 'training row')}"
    trained = f"Those figures are the sweep's. The setting was trained again, on {rows}."
    if not measures:
        return f"{trained} This model has no test rows."
    measure = "test_" + group.fit.measure.partition("_")[2]
    figure = group.measure_text(measure, measures[measure])
    had_no_say = group.fit.measure.startswith("validation") or not best.rivals
    name = f"{'test' if had_no_say else 'held-out'} {group.fit.name.partition(' ')[2]}"
    return f"{trained} This model's {name} is {figure}."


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
