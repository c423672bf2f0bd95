"""`sweep --multirun`, as in Hydra: a job and a folder for each combination. All are checked before any runs."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from os.path import expanduser
from pathlib import Path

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
from perceptron_lab.sweeps.store import LAUNCHER_LOGS, Store

MULTIRUN_KEYS = ("hydra.mode", "hydra.sweep", "hydra.launcher", "hydra/launcher")  # and all that begin so


@dataclass(frozen=True)
class Job:
    """One sweep of a multirun."""

    number: int
    request: Request
    words: list[str]  # that run it again by itself
    sweep_folder: Path  # which holds the folders of all the jobs


def multirun(words: Sequence[str], flags: Sequence[str], parse: Callable[[Sequence[str]], Request]) -> None:
    """Checks and runs the jobs. `flags` choose the configs, and `parse` makes a request from a job's words."""
    if FOLDER_KEY in map(key_of, words):
        raise InputError(f"With --multirun, hydra.sweep.dir names the folder, in place of {FOLDER_KEY}.")
    words_by_job = words_of_jobs(words, parse)
    requests = [parse(job_words) for job_words in words_by_job]
    first_composer = requests[0].composer
    jobs = []
    for number, left_out in enumerate(_keys_to_leave_out(requests)):
        job_words = [*flags, *_words_to_run_alone(words_by_job[number], left_out)]
        jobs.append(_checked_job(number, requests[number], left_out, job_words, first_composer))
    _check_folders(jobs)

    run_job = functools.partial(_run_job, jobs)
    numbers = range(len(jobs))
    if first_composer.launcher:
        hydra_app.launch_jobs(first_composer, jobs[0].sweep_folder / LAUNCHER_LOGS, numbers, run_job)
    else:
        for number in numbers:
            run_job(number)


def _keys_to_leave_out(requests: Sequence[Request]) -> list[set[str]]:
    """For each job, the keys of other jobs' options. A key that no job's options have stays, to be refused."""
    lacking_by_job = []
    for request in requests:
        with_functions, _ = with_own_parts(request)
        lacking_by_job.append(with_functions.keys_of_other_options())
    unknown = set.intersection(*lacking_by_job)
    return [lacking - unknown for lacking in lacking_by_job]


def _words_to_run_alone(words: Sequence[str], left_out: set[str]) -> list[str]:
    return [word for word in words if key_of(word) not in left_out and not key_of(word).startswith(MULTIRUN_KEYS)]


def _checked_job(number: int, typed: Request, left_out: set[str], words: list[str], first_composer: Composer) -> Job:
    """Plans a job, so that any error shows now, and names its folder. The first composer gives all the same time."""
    values = {key: text for key, text in typed.values.items() if key not in left_out}
    request = replace(typed, values=values)
    with_functions, parts = with_own_parts(request)
    spec = with_functions.spec()
    plan_for(spec, Sources(parts=parts))

    def filled_in(pattern: str) -> str:
        every_key = {**typed.values, **with_functions.typed}
        return folder_named(pattern, typed.composer, spec, every_key, number, clock=first_composer.config)

    sweep_folder = Path(expanduser(filled_in("${hydra.sweep.dir}")))
    folder = filled_in("${hydra.sweep.dir}/${hydra.sweep.subdir}")
    return Job(number, replace(request, folder=folder), words, sweep_folder)


def _check_folders(jobs: Sequence[Job]) -> None:
    """Raises an error unless each job has a free folder to itself."""
    first_job_by_folder: dict[Path, int] = {}
    for job in jobs:
        store = Store(str(job.request.folder))
        store.refuse_if_taken()
        first = first_job_by_folder.setdefault(store.path.absolute(), job.number)
        if first != job.number:
            raise InputError(
                f"Jobs {first} and {job.number} would both write to {store.path}. Put ${{hydra.job.num}} or "
                "${hydra.job.override_dirname} in hydra.sweep.subdir."
            )


def _run_job(jobs: Sequence[Job], number: int) -> None:
    job = jobs[number]
    terminal.say(f"\n#{number}: {' '.join(job.words)}", "bold")
    run_sweep(job.request, job.words, may_launch=False)
