"""The `trace` command."""

import argparse
import functools
import itertools
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from perceptron_lab.analysis import retraining
from perceptron_lab.api.own_parts import with_own_parts
from perceptron_lab.api.placement import Machine
from perceptron_lab.api.planning import plan_for
from perceptron_lab.api.results import OpenedSweep
from perceptron_lab.backends.devices import resolve_device
from perceptron_lab.cli.arguments import Parser, changed_keys, moved_files, request_from
from perceptron_lab.config.request import Request
from perceptron_lab.datasets.record import DataInfo
from perceptron_lab.engine.replay import Step, replay, step_losses
from perceptron_lab.engine.run import Run
from perceptron_lab.errors import InputError
from perceptron_lab.learning.stopping import STATUS_NAMES
from perceptron_lab.report import steps as step_views
from perceptron_lab.report import terminal
from perceptron_lab.report.charts.planes import Plane
from perceptron_lab.report.views import Failures
from perceptron_lab.sweeps.files import dated_folder
from perceptron_lab.sweeps.plan import Batch
from perceptron_lab.sweeps.sources import Sources
from perceptron_lab.sweeps.spec import length
from perceptron_lab.sweeps.store import Store
from perceptron_lab.sweeps.trainer import Trainer

TABLE = "trace.csv"
ANIMATION = "boundary.gif"
DEFAULT_STEPS = 10_000
MOST_STEPS = 10**6
SHOWN_ROWS = 120
COMPARED_COLUMNS = ["epochs", "updates", "train_loss", "weight_norm"]  # by which a replay is held to its row
RELATIVE_TOLERANCE = 1e-6

type Row = dict[str, Any]


@dataclass(frozen=True)
class Perceptron:
    """The one perceptron that the command names."""

    trainer: Trainer
    batch: Batch  # of one row
    named_folder: str | None  # for the trace's files
    recorded: Row  # how it ended in its sweep, if it is a sweep's row


def trace(arguments: Sequence[str]) -> None:
    """Replays one perceptron step by step, as a table and, for two features and two classes, an animation."""
    options = _parser().parse_intermixed_args(arguments)
    if not 1 <= options.steps <= MOST_STEPS:
        raise InputError(f"--steps must be from 1 to {MOST_STEPS}.")
    perceptron = _named_perceptron(options)
    if perceptron.named_folder:
        _refuse_if_taken(perceptron.named_folder)

    data_info = perceptron.batch.section.data_info
    finished = perceptron.trainer.start(perceptron.batch).finish()
    untrained = perceptron.trainer.start(perceptron.batch)
    steps_by_head = _replay_heads(untrained, finished, options.steps)
    rows = []
    for head, steps in enumerate(steps_by_head):
        rows += step_views.step_rows(steps, data_info, head, functools.partial(step_losses, untrained))

    folder = Path(perceptron.named_folder or dated_folder("trace"))
    folder.mkdir(parents=True, exist_ok=True)
    step_views.write_csv(rows, folder / TABLE, data_info.features, untrained.learner.fit_bias)
    for weights in untrained.current_weights():
        terminal.say(f"Start: weights {step_views.vector_text(weights, data_info.features)}")
    _print_steps(rows, finished, data_info.features)
    _print_ending(finished, perceptron.recorded, data_info.features)
    terminal.say(f"Table: {folder / TABLE}")
    if data_info.features == 2 and data_info.task.is_binary:
        _animate(steps_by_head[0], untrained, data_info, folder / ANIMATION)


def _parser() -> Parser:
    parser = Parser("trace", "Replay one perceptron step by step: from keys, or from a row of a finished sweep.")
    parser.add_config_arguments("KEY=VALUE | DIR", "one value for each key, as for a sweep; or a sweep's folder")
    parser.add_argument("--row", type=int, help="with DIR: the row of results.parquet, counted from 0")
    parser.add_argument(
        "--steps", type=int, default=DEFAULT_STEPS, help=f"the most samples to list (default: {DEFAULT_STEPS})"
    )
    return parser


def _named_perceptron(options: argparse.Namespace) -> Perceptron:
    folders = [word for word in options.words if "=" not in word or Path(word).is_dir()]
    overrides = [word for word in options.words if word not in folders]
    request = request_from(options, overrides)
    if not folders and options.row is None:
        return _perceptron_from_keys(request)
    if len(folders) != 1 or options.row is None or changed_keys(request):
        raise InputError("Give either KEY=VALUE settings, or one sweep's folder with --row N.")
    return _perceptron_from_row(Store(folders[0]), options.row, request)


def _perceptron_from_keys(request: Request) -> Perceptron:
    request, parts = with_own_parts(request)
    sources = Sources(parts=parts)
    if not request.composer.names_experiment:
        request = replace(request, composer=request.composer.with_experiment("null"))
    plan = plan_for(request.spec(), sources)
    swept = [key for key, values in plan.spec.axes.items() if length(values) > 1]
    if swept:
        raise InputError(f"trace replays one perceptron, but {', '.join(swept)} must then have only one value.")

    batch = next(plan.batches())
    device = plan.spec.value("device")
    if device == "auto":  # one model is no job for a card
        device = "cpu"
    trainer = Trainer(plan, sources, resolve_device(device, batch.section.data_info.features))
    return Perceptron(trainer, batch, request.named_folder(plan.spec), recorded={})


def _perceptron_from_row(store: Store, row: int, request: Request) -> Perceptron:
    request_with_names, parts = with_own_parts(request)
    sources = Sources(parts=parts, moved_files=moved_files(request.values))
    sweep = OpenedSweep(store, sources)
    batch = sweep.rows.locate(row)
    recorded = sweep.result_rows(np.array([row]), COMPARED_COLUMNS).iloc[0]
    trainer = _trainer_like_the_sweeps(store, sources)
    return Perceptron(trainer, batch, request_with_names.named_folder(sweep.plan.spec), recorded.dropna().to_dict())


def _trainer_like_the_sweeps(store: Store, sources: Sources) -> Trainer:
    try:
        return Machine().trainer(store, sources)
    except InputError:
        terminal.say("This sweep ran on a card, and none works here. On the CPU, rounding may take the run elsewhere.")
        return Trainer(store.manifest.plan, sources)


def _refuse_if_taken(folder: str) -> None:
    if any(os.path.lexists(Path(folder, name)) for name in (TABLE, ANIMATION)):
        raise InputError(f"{folder} already holds a trace, which is never overwritten. Name another folder.")


def _replay_heads(untrained: Run, finished: Run, most_samples: int) -> list[list[Step]]:
    """The first steps of each head. The heads share `most_samples` equally."""
    epochs_by_head = finished.epochs_by_model()
    most_steps = max(1, most_samples // len(epochs_by_head) // untrained.batch_size)
    steps_by_head = []
    for head, epochs in enumerate(epochs_by_head):
        steps = replay(untrained, head, epochs)
        steps_by_head.append(list(itertools.islice(steps, most_steps)))
    return steps_by_head


def _print_steps(rows: Sequence[Row], finished: Run, features: int) -> None:
    shown = [step_views.for_terminal(row, features) for row in rows[:SHOWN_ROWS]]
    terminal.print_table(shown, left=0)
    total = finished.samples_seen()
    if total > len(shown):
        noun = "samples" if finished.batch_size > 1 else "steps"
        written = "all" if len(rows) == total else f"the first {len(rows):,}; --steps raises that"
        terminal.say(f"... {total:,} {noun} in all. {TABLE} has {written}.")


def _print_ending(finished: Run, recorded: Row, features: int) -> None:
    result = {name: column[0] for name, column in finished.results().items()}
    status = STATUS_NAMES[result["status"]]
    terminal.say(f"\n{status} after {result['epochs']:,} epochs and {result['updates']:,} updates", "bold")
    if not all(np.isclose(result[name], value, rtol=RELATIVE_TOLERANCE, atol=0) for name, value in recorded.items()):
        terminal.say("The row itself ended elsewhere, so its rule or the rounding was not the same as now.", "bold")
    for weights in result["weights"]:
        terminal.say(f"{finished.keeper.label} weights: {step_views.vector_text(weights, features, digits=10)}")


def _animate(steps: Sequence[Step], untrained: Run, data_info: DataInfo, path: Path) -> None:
    x, y = retraining.shown_samples(untrained)
    plane = Plane(x, y, data_info, untrained.learner.rule.tie)
    failures = Failures()
    with failures.noted("the animation"):
        step_views.write_animation(steps, plane, path)
    terminal.say(failures.notice() or f"Animation: {path}")
