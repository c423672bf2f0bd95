"""The `reproduce` command."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from perceptron_lab.analysis.studies import Check, Judgement, judge
from perceptron_lab.api import planning
from perceptron_lab.api.completion import complete
from perceptron_lab.api.placement import Machine
from perceptron_lab.cli.arguments import Parser, request_from
from perceptron_lab.config.composer import Composer, as_dict
from perceptron_lab.config.request import Request
from perceptron_lab.errors import InputError, suggest
from perceptron_lab.report import terminal
from perceptron_lab.report.charts.catalogue import CHARTS
from perceptron_lab.report.views import FIGURES
from perceptron_lab.sweeps.files import dated_folder
from perceptron_lab.sweeps.sources import Sources
from perceptron_lab.text import command_line

MOST_VALUES_LISTED = 8
LARGEST_WRITTEN_IN_FULL = 1e9


@dataclass(frozen=True)
class Study:
    """The `study` section of a preset. docs/studies.md describes it."""

    name: str
    title: str
    source: str
    needs: str | None  # a key by which the user must name its data
    checks: Sequence[dict[str, Any]]
    figures: Sequence[str]

    @classmethod
    def from_config(cls, name: str, section: dict[str, Any]) -> Study:
        return cls(
            name=name,
            title=section.get("title", ""),
            source=section.get("source", "not given"),
            needs=section.get("needs"),
            checks=section.get("checks") or (),
            figures=section.get("figures") or (),
        )

    def lacks_data(self, typed: Request) -> bool:
        return bool(self.needs) and self.needs not in typed.values


def reproduce(arguments: Sequence[str]) -> int:
    """Runs published studies, and prints their checks. Returns 1 if any check missed."""
    parser = Parser("reproduce", "Run published studies, and compare what comes out with what should.")
    parser.add_config_arguments(
        "STUDY | KEY=VALUE", "the studies to run (all, if none is named), and keys to change in them"
    )
    options = parser.parse_intermixed_args(arguments)
    names = [word for word in options.words if "=" not in word]
    typed = request_from(options, [word for word in options.words if "=" in word])
    studies = _studies(typed.composer, names)

    skipped = [study for study in studies if study.lacks_data(typed)]
    if names and skipped:
        raise InputError(f"The {skipped[0].name} study needs its data: add {skipped[0].needs}=FILE.")
    runnable = [study for study in studies if study not in skipped]
    requests = [_request_for(study, typed, studies) for study in runnable]
    for study, request in zip(runnable, requests, strict=True):
        _check_before_running(study, request)

    first = requests[0]
    folder = Path(first.named_folder(first.spec()) or dated_folder("studies"))
    judgements = []
    for study, request in zip(runnable, requests, strict=True):
        judgements += _run(study, replace(request, folder=str(folder / study.name)))

    for study in skipped:
        terminal.say(f"Not run: {study.name}, which needs {study.needs}=FILE.")
    misses = sum(not judgement.passed for judgement in judgements)
    if misses:
        terminal.say(f"{misses} of {len(judgements)} checks MISSED.", "bold")
        return 1
    terminal.say(f"All {len(judgements)} checks hold.", "bold")
    return 0


def _studies(composer: Composer, names: Sequence[str]) -> list[Study]:
    """The study of each named preset, or else of every preset that has one."""
    studies = []
    for name in dict.fromkeys(names or composer.options_of("experiment")):
        config = as_dict(composer.with_experiment(name).config)
        if config.get("study"):
            studies.append(Study.from_config(name, config["study"]))
        elif names:
            raise InputError(f"The {name} preset has no `study` section. Run it with `sweep experiment={name}`.")
    return studies


def _request_for(study: Study, typed: Request, studies: Sequence[Study]) -> Request:
    """The study's preset with the user's keys, but for those that name other studies' data."""
    others_data = {other.needs for other in studies} - {study.needs}
    values = {key: text for key, text in typed.values.items() if key not in others_data}
    return replace(typed, composer=typed.composer.with_experiment(study.name), values=values)


def _check_before_running(study: Study, request: Request) -> None:
    """Raises any error in the study's keys, data, checks or figures."""
    planning.plan_for(request.spec(), Sources())
    for check in study.checks:
        Check.from_config(check)
    for figure in study.figures:
        if figure not in CHARTS:
            raise InputError(f"The {study.name} study names no figure of ours: {figure}. {suggest(figure, CHARTS)}")


def _run(study: Study, request: Request) -> list[Judgement]:
    """Runs the study's sweep, and prints and returns how its checks came out."""
    overrides = [f"{key}={text}" for key, text in request.values.items()]
    sources = Sources()
    store = planning.begin(request, sources, command_line("sweep", f"experiment={study.name}", *overrides))
    terminal.say(f"{study.name}: {study.title}", "bold")
    terminal.say(f"Source: {study.source}")
    with terminal.progress_bar(store.manifest.plan.runs) as show_progress:
        sweep = complete(store, sources, Machine(), show_progress, figures=study.figures)

    judgements = [judge(sweep, Check.from_config(check)) for check in study.checks]
    if judgements:
        terminal.print_table([_table_row(judgement) for judgement in judgements])
    if FIGURES not in sweep.failed_views:
        terminal.say(f"Figures: {store.path / 'figures'}")
    terminal.say()
    return judgements


def _table_row(judgement: Judgement) -> dict[str, str]:
    check = judgement.check
    published = f"<= {_as_text(judgement.expected)}" if check.at_most else _as_text(check.published)
    reference = judgement.expected if check.formula else check.reference
    return {
        "check": check.what,
        "published": published,
        "our reference": _as_text(reference),
        "measured": _as_text(judgement.measured) or "nothing",
        "within": _tolerance_text(judgement),
        "verdict": "ok" if judgement.passed else "MISS",
    }


def _tolerance_text(judgement: Judgement) -> str:
    if not judgement.tolerance:
        return ""
    tolerance = f"{judgement.tolerance:.2g}"
    return f"at most {tolerance}" if judgement.check.by else tolerance


def _as_text(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, list):
        texts = [_as_text(item) for item in value[:MOST_VALUES_LISTED]]
        if len(value) > MOST_VALUES_LISTED:
            texts.append("...")
        return ", ".join(texts)
    if isinstance(value, int | float):
        is_whole = math.isfinite(value) and value == round(value)
        return f"{value:,.0f}" if is_whole and abs(value) < LARGEST_WRITTEN_IN_FULL else f"{value:.5g}"
    return str(value)
