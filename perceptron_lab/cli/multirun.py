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
from perceptron_lab.config.jobs import words_of_jobs
from perceptron_lab.config.naming import folder_named
from perceptron_lab.config.request import FOLDER_KEY, Request
from perceptron_lab.errors import InputError
from perceptron_lab.report import terminal
from perceptron_lab.sweeps.sources import Sources
from perceptron_lab.sweeps.store import Store

JOB_FOLDER = "${hydra.sweep.dir}/${hydra.sweep.subdir}"


@dataclass(frozen=True)
class Job:
    number: int
    request: Request
    words: list[str]  # that run it again by itself


def multirun(words: Sequence[str], flags: Sequence[str], parse: Callable[[Sequence[str]], Request]) -> None:
    if any(word.lstrip("+").startswith(f"{FOLDER_KEY}=") for word in words):
        raise InputError(f"With --multirun, hydra.sweep.dir names the folder, in place of {FOLDER_KEY}.")
    every_jobs_words = words_of_jobs(words, parse)
    requests = [parse(own) for own in every_jobs_words]
    composer = requests[0].composer
    # As in one sweep, a key applies to the options that have it. One that no job has stays, to be refused.
    spare_keys = [with_own_parts(request)[0].keys_of_other_options() for request in requests]
    unknown_keys = set.intersection(*spare_keys)

    jobs = []
    for number, (typed, own_words, spare) in enumerate(zip(requests, every_jobs_words, spare_keys, strict=True)):
        left_out = spare - unknown_keys
        request = replace(typed, values={key: text for key, text in typed.values.items() if key not in left_out})
        named, parts = with_own_parts(request)
        spec = named.spec()
        plan_for(spec, Sources(parts=parts))
        name = functools.partial(folder_named, composer=typed.composer, spec=spec, clock=composer.config)
        folder = name(JOB_FOLDER, typed={**typed.values, **named.typed}, job=number)
        if not number:
            logs = Path(expanduser(name("${hydra.sweep.dir}", typed=named.typed)), "launcher")
        own_words = [word for word in own_words if not _is_for_multirun(word) and _key_of(word) not in left_out]
        jobs.append(Job(number, replace(request, folder=folder), [*flags, *own_words]))
    _check_folders(jobs)

    if composer.launcher:
        hydra_app.launch_jobs(composer, logs, range(len(jobs)), functools.partial(_run_launched, jobs))
    else:
        for job in jobs:
            _run(job)


def _key_of(word: str) -> str:
    return word.partition("=")[0].lstrip("+")


def _is_for_multirun(word: str) -> bool:
    return _key_of(word).startswith(("hydra.mode", "hydra.sweep", "hydra.launcher", "hydra/launcher"))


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
