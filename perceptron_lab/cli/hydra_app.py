"""What is left to Hydra's own `main`: its help and config printing, and its launchers."""

import functools
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import hydra
from hydra.core.hydra_config import HydraConfig

from perceptron_lab.backends.devices import gpu_count, usable_cores
from perceptron_lab.config.composer import Composer, literal, quoted
from perceptron_lab.errors import DeviceError, InputError, first_line
lazy from perceptron_lab.api.completion import train_shards
lazy from perceptron_lab.api.own_parts import own_parts
lazy from perceptron_lab.api.placement import Machine
lazy from perceptron_lab.sweeps.sources import Sources
lazy from perceptron_lab.sweeps.store import Store

SUBMITIT_MINUTES = 60  # after which it ends a job, by default


def run_hydra(composer: Composer, arguments: Sequence[str], job: Callable[[Any], None] = lambda config: None) -> None:
    """`hydra.main` reads only sys.argv, and swallows errors unless it is told not to."""
    argv = ["perceptron-lab", *composer.hydra_overrides(), *arguments, *composer.hydra_arguments()]

    def task(config: Any) -> None:
        job(config)

    outer_argv, sys.argv = sys.argv, argv
    try:
        with _environment("HYDRA_FULL_ERROR", "1"):
            hydra.main(config_path=None, version_base="1.3")(task)()
    finally:
        sys.argv = outer_argv


@contextmanager
def _environment(name: str, value: str | None) -> Iterator[None]:
    """None stands for a variable that is not set."""

    def assign(value: str | None) -> None:
        os.environ.pop(name, None)
        os.environ.update({} if value is None else {name: value})

    outer = os.environ.get(name)
    assign(value)
    try:
        yield
    finally:
        assign(outer)


def shard_launch(
    composer: Composer, store: Store, threads: int | None, files: Sequence[str], named: Mapping[str, Any]
) -> Callable[[list[int]], None] | None:
    """A function that runs shards as Hydra jobs; None if the launcher would only run them here, one by one."""
    if not (launcher := composer.launcher):
        return None

    def launch(shards: list[int]) -> None:
        neighbours = 1 if launcher == "slurm" else len(shards)
        job = functools.partial(_train_shard, store.path.absolute(), neighbours, threads, files, dict(named))
        cards = gpu_count() if store.manifest.device == "cuda" else 0
        launch_jobs(composer, store.path / "launcher", shards, job, cards)

    return launch


def launch_jobs(
    composer: Composer, logs: Path, numbers: Iterable[int], job: Callable[[Any], None], cards: int = 0
) -> None:
    """Has the composer's launcher run the job for each number, which is then its config's `job`."""
    launcher = composer.launcher
    arguments = [f"+job={','.join(map(str, numbers))}", "hydra.mode=MULTIRUN", "hydra.sweeper.params=null"]
    arguments += [f"hydra.sweep.dir={quoted(literal(str(logs.absolute())))}", "hydra.sweep.subdir=${hydra.job.num}"]
    arguments += ["hydra.output_subdir=null", "hydra/hydra_logging=none", "hydra/job_logging=none"]
    arguments += ["hydra.run.dir=unused", "hydra.job.chdir=false"]
    if launcher == "local":
        if composer.config.hydra.launcher.timeout_min == SUBMITIT_MINUTES:
            arguments.append(f"hydra.launcher.timeout_min={10**6}")
        if cards:  # or submitit hides them
            arguments.append(f"hydra.launcher.gpus_per_node={cards}")
        job = functools.partial(_with_cards, os.environ.get("CUDA_VISIBLE_DEVICES"), job)
    try:
        run_hydra(composer, [*arguments, "--multirun"], job)
    except InputError, DeviceError:
        raise
    except Exception as error:  # each launcher has errors of its own
        raise ChildProcessError(f"The {launcher} launcher failed: {first_line(error)}") from error


def _with_cards(users_cards: str | None, job: Callable[[Any], None], config: Any) -> None:
    """submitit gives a local job the machine's first cards, whichever the user had chosen."""
    with _environment("CUDA_VISIBLE_DEVICES", users_cards):
        job(config)


def _train_shard(
    folder: Path, neighbours: int, threads: int | None, files: Sequence[str], named: Mapping[str, Any], config: Any
) -> None:
    """One Hydra job. Shards on one machine share out its GPUs or its cores."""
    store = Store(folder)
    spec, device = store.manifest.plan.spec, None
    if store.manifest.device == "cuda" and ":" not in spec.value("device"):
        device = f"cuda:{HydraConfig.get().job.num % max(1, gpu_count())}"
    machine = Machine(device, threads or spec.value("threads") or max(1, usable_cores() // neighbours))
    train_shards(
        store,
        machine.trainer(store, Sources(parts=own_parts(named), moved_files=files)),
        [config.job],
        lambda rows: None,
    )
