"""The `trace` command."""

import argparse
import functools
import itertools
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from perceptron_lab.analysis import retraining
from perceptron_lab.api.own_parts import with_own_parts
from perceptron_lab.api.placement import Machine
from perceptron_lab.api.planning import plan_for
from perceptron_lab.api.results import Sweep
from perceptron_lab.backends.devices import resolve_device
from perceptron_lab.cli.arguments import Parser, moved_files, request_from
from perceptron_lab.engine.replay import replay
from perceptron_lab.engine.run import Run
from perceptron_lab.errors import InputError
from perceptron_lab.keys import PATH_KEYS
from perceptron_lab.learning.parts import MODULES
from perceptron_lab.learning.stopping import STATUS_NAMES
from perceptron_lab.report import steps as step_views
from perceptron_lab.report import terminal
from perceptron_lab.report.charts.planes import Plane
from perceptron_lab.report.views import Failures
from perceptron_lab.sweeps.files import dated_folder
from perceptron_lab.sweeps.plan import Batch
from perceptron_lab.sweeps.runner import Trainer
from perceptron_lab.sweeps.sources import Sources
from perceptron_lab.sweeps.store import Store

SHOWN_ROWS = 120
ENDINGS = ["epochs", "updates", "train_loss", "weight_norm"]


def trace(arguments: Sequence[str]) -> None:
    parser = Parser("trace", "Replay one perceptron step by step: from keys, or from a row of a finished sweep.")
    parser.with_configs("KEY=VALUE | DIR", "one value for each key, as for a sweep; or a sweep's folder")
    parser.add_argument("--row", type=int, help="with DIR: the row of results.parquet, counted from 0")
    parser.add_argument("--steps", type=int, default=10_000, help="the most samples to list (default: 10000)")
    options = parser.parse_intermixed_args(arguments)
    if not 1 <= options.steps <= 10**6:
        raise InputError("--steps must be from 1 to 1000000.")
    trainer, batch, named_folder, recorded = _one_perceptron(options)
    if named_folder and any(os.path.lexists(Path(named_folder, name)) for name in ("trace.csv", "boundary.gif")):
        raise InputError(f"{named_folder} already holds a trace, which is never overwritten. Name another folder.")

    outline, finished, fresh = batch.section.outline, trainer.start(batch).finish(), trainer.start(batch)
    on_host, loss = fresh.backend.to_host, functools.partial(retraining.step_losses, fresh)
    most = max(1, options.steps // outline.heads // fresh.job.batch_size)
    by_head = [
        list(itertools.islice(replay(fresh, head, epochs), most))
        for head, epochs in enumerate(on_host(finished.state.epochs))
    ]
    rows = [row for head, steps in enumerate(by_head) for row in step_views.step_rows(steps, outline, head, loss)]

    folder = Path(named_folder or dated_folder("trace"))
    folder.mkdir(parents=True, exist_ok=True)
    step_views.write_csv(rows, folder / "trace.csv", outline.features, fresh.learner.fit_bias)
    for start in on_host(fresh.widen(fresh.state.units * fresh.job.models.unit[:, None])):
        terminal.say(f"Start: weights {step_views.vector_text(start, outline.features)}")
    shown = [step_views.for_terminal(row, outline.features) for row in rows[:SHOWN_ROWS]]
    terminal.print_table(shown, left=0)
    total = _samples_seen(finished)
    if total > len(shown):
        rest = "all" if len(rows) == total else f"the first {len(rows):,}; --steps raises that"
        what = "samples" if fresh.job.method.batched else "steps"
        terminal.say(f"... {total:,} {what} in all. trace.csv has {rest}.")

    result = {name: values[0] for name, values in finished.results().items()}
    terminal.say(
        f"\n{STATUS_NAMES[result['status']]} after {result['epochs']:,} epochs and {result['updates']:,} updates",
        "bold",
    )
    if not all(np.isclose(result[name], value, 1e-6, 0) for name, value in recorded.items()):
        terminal.say("The row itself ended elsewhere, so its rule or the rounding was not the same as now.", "bold")
    kept = {"last": "Final", "average": "Averaged", "pocket": "Pocket"}[fresh.job.method.keep]
    for weights in result["weights"]:
        terminal.say(f"{kept} weights: {step_views.vector_text(weights, outline.features, digits=10)}")
    terminal.say(f"Table: {folder / 'trace.csv'}")
    if outline.features == 2 and len(outline.classes) == 2:
        plane = Plane(*retraining.shown_samples(fresh), outline, fresh.learner.rule.options["tie"])
        failures = Failures()
        with failures.noted("the animation"):
            step_views.write_animation(by_head[0], plane, folder / "boundary.gif")
        terminal.say(failures.notice() or f"Animation: {folder / 'boundary.gif'}")


def _samples_seen(run: Run) -> int:
    """By all its heads. A budget may have cut their last epochs short."""
    (epochs, idle), samples = map(run.backend.to_host, (run.state.epochs, run.state.idle)), run.problem.samples
    in_the_last = np.minimum(samples, (run.learner.steps_per_epoch(samples) - idle) * run.job.batch_size)
    return int(((epochs - 1) * samples + in_the_last).sum())


def _one_perceptron(options: argparse.Namespace) -> tuple[Trainer, Batch, str | None, dict[str, Any]]:
    """With the folder that the user named, and what a sweep's row ended with."""
    folders, sources = ([word for word in options.words if "=" not in word or Path(word).is_dir()], Sources())
    request = request_from(options, [word for word in options.words if word not in folders])
    request, sources.parts = with_own_parts(request)
    if folders or options.row is not None:
        if len(folders) != 1 or options.row is None or request.values.keys() - {*PATH_KEYS, *MODULES}:
            raise InputError("Give either KEY=VALUE settings, or one sweep's folder with --row N.")
        sources.moved_files = moved_files(request)
        sweep = Sweep(store := Store(folders[0]), sources)
        batch, recorded = sweep.locate(options.row), sweep.result_rows(np.array([options.row]), ENDINGS).iloc[0]
        return (
            _as_the_sweep_trained(store, sources),
            batch,
            request.named_folder(sweep.plan.spec),
            recorded.dropna().to_dict(),
        )
    if not any("experiment=" in each for each in request.composer.overrides):
        request = replace(request, composer=request.composer.with_experiment("null"))
    plan = plan_for(request.spec(), sources)
    if swept := [key for key, values in plan.spec.axes.items() if values[1:]]:
        raise InputError(f"trace replays one perceptron, but {', '.join(swept)} must then have only one value.")
    batch, asked = next(plan.batches()), plan.spec.value("device")
    # One model is no job for a card.
    device = resolve_device("cpu" if asked == "auto" else asked, batch.section.outline.features)
    return Trainer(plan, sources, device), batch, request.named_folder(plan.spec), {}


def _as_the_sweep_trained(store: Store, sources: Sources) -> Trainer:
    try:
        return Machine().trainer(store, sources)
    except InputError:
        terminal.say("This sweep ran on a card, and none works here. On the CPU, rounding may take the run elsewhere.")
        return Trainer(store.manifest.plan, sources)
