"""What is left to Hydra's own `main`: its help and config printing, and its launchers."""

import functools
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import hydra

from perceptron_lab.config.composer import Composer, literal, quoted
from perceptron_lab.errors import DeviceError, InputError, first_line

SUBMITIT_MINUTES = 60  # after which it ends a job, by default
ENDLESS_MINUTES = 10**6
LAUNCH_OVERRIDES = (  # Hydra then starts the jobs, and writes nothing of its own
    "hydra.mode=MULTIRUN",
    "hydra.sweeper.params=null",
    "hydra.sweep.subdir=${hydra.job.num}",
    "hydra.output_subdir=null",
    "hydra/hydra_logging=none",
    "hydra/job_logging=none",
    "hydra.run.dir=unused",
    "hydra.job.chdir=false",
)

type NumberedJob = Callable[[int], None]


def run_hydra(composer: Composer, arguments: Sequence[str], job: NumberedJob | None = None) -> None:
    """Runs Hydra's `main` on the composer's configs. Each job that it starts is given its config's `job` key."""

    def task(config: Any) -> None:
        if job:
            job(config.job)

    # `hydra.main` reads only sys.argv, and swallows errors unless it is told not to.
    outer_argv = sys.argv
    sys.argv = ["perceptron-lab", *composer.hydra_overrides(), *arguments, *composer.hydra_arguments()]
    try:
        with _environment_variable("HYDRA_FULL_ERROR", "1"):
            hydra.main(config_path=None, version_base="1.3")(task)()
    finally:
        sys.argv = outer_argv


def run_hydra_without_configs(arguments: Sequence[str]) -> None:
    """Runs Hydra's `main` for a flag that composes no config, and so can have no experiment."""
    run_hydra(Composer(overrides=("experiment=null",)), arguments)


def launch_jobs(composer: Composer, logs: Path, numbers: Iterable[int], job: NumberedJob, cards: int = 0) -> None:
    """Has the composer's launcher run the job for each number, and waits for them. `cards` is how many they need."""
    arguments = [
        f"+job={','.join(map(str, numbers))}",
        f"hydra.sweep.dir={quoted(literal(str(logs.absolute())))}",
        *LAUNCH_OVERRIDES,
    ]
    if composer.launcher == "local":
        arguments += _local_submitit_overrides(composer, cards)
        job = functools.partial(_run_on_cards, os.environ.get("CUDA_VISIBLE_DEVICES"), job)
    try:
        run_hydra(composer, [*arguments, "--multirun"], job)
    except InputError, DeviceError:
        raise
    except Exception as error:  # each launcher has errors of its own
        raise ChildProcessError(f"The {composer.launcher} launcher failed: {first_line(error)}") from error


def _local_submitit_overrides(composer: Composer, cards: int) -> list[str]:
    """Without these, submitit would end a job after an hour, and hide the cards from it."""
    overrides = []
    if composer.config.hydra.launcher.timeout_min == SUBMITIT_MINUTES:
        overrides.append(f"hydra.launcher.timeout_min={ENDLESS_MINUTES}")
    if cards:
        overrides.append(f"hydra.launcher.gpus_per_node={cards}")
    return overrides


def _run_on_cards(users_cards: str | None, job: NumberedJob, number: int) -> None:
    """Runs the job on the cards that the user chose. submitit would give it the machine's first ones."""
    with _environment_variable("CUDA_VISIBLE_DEVICES", users_cards):
        job(number)


@contextmanager
def _environment_variable(name: str, value: str | None) -> Iterator[None]:
    """Sets a variable for a while. None stands for one that is not set."""
    outer_value = os.environ.get(name)
    _set_variable(name, value)
    try:
        yield
    finally:
        _set_variable(name, outer_value)


def _set_variable(name: str, value: str | None) -> None:
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value
