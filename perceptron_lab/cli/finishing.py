"""Finishes a sweep's folder in front of the user: its plan, a progress bar, and then what it found."""

import functools
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

from perceptron_lab.api.completion import Launch, complete
from perceptron_lab.api.own_parts import naming_keys
from perceptron_lab.api.placement import Machine
from perceptron_lab.api.results import OpenedSweep
from perceptron_lab.backends import open_backend
from perceptron_lab.cli.shards import ShardJob, launch_shards
from perceptron_lab.config.composer import Composer
from perceptron_lab.report import terminal, views
from perceptron_lab.sweeps.sources import Sources
from perceptron_lab.sweeps.store import Store
from perceptron_lab.text import command_line, counted


def finish(
    store: Store, sources: Sources, machine: Machine, composer: Composer | None, typed_keys: Mapping[str, Any]
) -> None:
    """Trains what is missing, and prints the outcome.

    If the composer names a launcher, other processes train. They find the user's own functions by `typed_keys`.
    """
    try:
        if composer and composer.launcher:
            job = ShardJob(store.path.absolute(), machine.threads, sources.moved_files, dict(typed_keys))
            launch = functools.partial(launch_shards, composer, store, job)
            where = f"{store.manifest.device}, in {counted(store.manifest.plan.shards, 'shard')}"
        else:
            launch = None
            where = _describe_backends(store, sources, machine)
        terminal.print_plan(store.manifest.plan, where, store.path)
        sweep = _complete_with_progress(store, sources, machine, launch)
    except (KeyboardInterrupt, OSError, MemoryError) as error:
        resuming = command_line("resume", str(store.path), *naming_keys(typed_keys))
        error.add_note(f"Finished work is kept. To go on: {resuming}")
        raise
    terminal.print_views(store.path, has_page=views.PAGE not in sweep.failed_views)


def _describe_backends(store: Store, sources: Sources, machine: Machine) -> str:
    trainer = machine.trainer(store, sources)
    backends = [open_backend(trainer.device, features, trainer.threads) for features in trainer.plan.feature_counts]
    return " and ".join({backend.description for backend in backends})


def _complete_with_progress(store: Store, sources: Sources, machine: Machine, launch: Launch | None) -> OpenedSweep:
    with ExitStack() as progress_bar:
        show_progress = progress_bar.enter_context(terminal.progress_bar(store.manifest.plan.runs))

        def announce(sweep: OpenedSweep) -> None:
            progress_bar.close()
            _print_outcome(sweep)

        return complete(store, sources, machine, show_progress, launch, announce=announce)


def _print_outcome(sweep: OpenedSweep) -> None:
    timings = ", ".join(f"{stage} {seconds:.1f} s" for stage, seconds in sweep.seconds.items())
    terminal.say(f"{timings.capitalize()}.")
    failures = views.Failures()
    with failures.noted("the findings"):
        terminal.print_outcome(sweep)
    if failures:
        terminal.say(failures.notice())
