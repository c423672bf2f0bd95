"""`sweep --multirun`, as in Hydra: a job and a folder for each combination. All are checked before any runs."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from os.path import expanduser
from pathlib import Path
from typing import Any

from perceptron_lab.api.own_parts import with_own_parts
from perceptron_lab.api.planning import plan_for
from perceptron_lab.cli import hydra_app
from perceptron_lab.cli.running import run_sweep
from perceptron_lab.config.composer import Composer, key_of
from perceptron_lab.config.jobs import words_of_jobs
from perceptron_lab.config.naming import folder_named
from perceptron_lab.config.request import FOLDER_KEY, Request
from perceptron_lab.errors import InputError
from perceptron_lab.report import terminal
from perceptron_lab.sweeps.sources import Sources
from perceptron_lab.sweeps.store import Store


@dataclass(frozen=True)
class Job:
    number: int
    request: Request
    words: list[str]  # that run it again by itself
    sweep_folder: Path  # which holds the jobs' own


def multirun(words: Sequence[str], flags: Sequence[str], parse: Callable[[Sequence[str]], Request]) -> None:
    """`flags` choose the configs, and `parse` makes a request from a job's words."""
    if FOLDER_KEY in map(key_of, words):
        raise InputError(f"With --multirun, hydra.sweep.dir names the folder, in place of {FOLDER_KEY}.")
    command_lines = words_of_jobs(words, parse)
    requests = [parse(line) for line in command_lines]
    first_composer = requests[0].composer
    left_out = _keys_to_leave_out(requests)
    jobs = []
    for number, line in enumerate(command_lines):
        kept_words = [word for word in line if key_of(word) not in left_out[number] and not _is_for_multirun(word)]
        jobs.append(_checked_job(number, requests[number], left_out[number], [*flags, *kept_words], first_composer))
    _check_folders(jobs)

    if first_composer.launcher:
        run_job = functools.partial(_run_launched, jobs)
        hydra_app.launch_jobs(first_composer, jobs[0].sweep_folder / "launcher", range(len(jobs)), run_job)
    else:
        for job in jobs:
            _run(job)


def _keys_to_leave_out(requests: Sequence[Request]) -> list[set[str]]:
    """For each job, the keys of other jobs' options. A key that no job's options have stays, to be refused."""
    lacking = [with_own_parts(request)[0].keys_of_other_options() for request in requests]
    unknown = set.intersection(*lacking)
    return [keys - unknown for keys in lacking]


def _checked_job(number: int, typed: Request, left_out: set[str], words: list[str], first_composer: Composer) -> Job:
    request = replace(typed, values={key: text for key, text in typed.values.items() if key not in left_out})
    named, parts = with_own_parts(request)
    spec = named.spec()
    plan_for(spec, Sources(parts=parts))

    def filled_in(pattern: str) -> str:
        every_key = {**typed.values, **named.typed}
        return folder_named(pattern, typed.composer, spec, every_key, number, clock=first_composer.config)

    sweep_folder = Path(expanduser(filled_in("${hydra.sweep.dir}")))
    folder = filled_in("${hydra.sweep.dir}/${hydra.sweep.subdir}")
    return Job(number, replace(request, folder=folder), words, sweep_folder)


def _is_for_multirun(word: str) -> bool:
    return key_of(word).startswith(("hydra.mode", "hydra.sweep", "hydra.launcher", "hydra/launcher"))


def _check_folders(jobs: Sequence[Job]) -> None:
    owners: dict[Path, int] = {}
    for job in jobs:
        store = Store(str(job.request.folder))
        store.refuse_if_taken()
        first = owners.setdefault(store.path.absolute(), job.number)
        if first != job.number:
            raise InputError(
                f"Jobs {first} and {job.number} would both write to {store.path}. Put ${{hydra.job.num}} or "
                "${hydra.job.override_dirname} in hydra.sweep.subdir."
            )


def _run(job: Job) -> None:
    terminal.say(f"\n#{job.number}: {' '.join(job.words)}", "bold")
    run_sweep(job.request, job.words, may_launch=False)


def _run_launched(jobs: Sequence[Job], config: Any) -> None:
    _run(jobs[config.job])
