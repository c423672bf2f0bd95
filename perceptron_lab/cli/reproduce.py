"""The `reproduce` command."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from perceptron_lab.analysis.studies import Check, Judgement, judge
from perceptron_lab.api import planning
from perceptron_lab.api.completion import complete
from perceptron_lab.api.placement import Machine
from perceptron_lab.cli.arguments import Parser, request_from
from perceptron_lab.config.composer import Composer, as_dict
from perceptron_lab.errors import InputError, suggest
from perceptron_lab.report import terminal
from perceptron_lab.report.charts.catalogue import CHARTS
from perceptron_lab.report.views import FIGURES
from perceptron_lab.sweeps.files import dated_folder
from perceptron_lab.sweeps.sources import Sources
from perceptron_lab.text import pasteable


def reproduce(arguments: Sequence[str]) -> int:
    parser = Parser("reproduce", "Run published studies, and compare what comes out with what should.")
    parser.with_configs("STUDY | KEY=VALUE", "the studies to run (all, if none is named), and keys to change in them")
    options = parser.parse_intermixed_args(arguments)
    overrides, named = ([word for word in options.words if ("=" in word) == wanted] for wanted in (True, False))
    base = request_from(options, overrides)
    studies = _studies(base.composer, named)

    # Everything is checked before anything runs.
    requests, checks = {}, {}
    for name, study in studies.items():
        if study.get("needs") and study["needs"] not in base.values:
            if named:
                raise InputError(f"The {name} study needs its data: add {study['needs']}=FILE.")
            continue
        values = {k: v for k, v in base.values.items() if k == study.get("needs") or k not in _needs(studies)}
        requests[name] = replace(base, composer=base.composer.with_experiment(name), values=values)
        planning.plan_for(requests[name].spec(), Sources())
        checks[name] = [Check.from_config(each) for each in study.get("checks") or ()]
        for figure in study.get("figures") or ():
            if figure not in CHARTS:
                raise InputError(f"The {name} study names no figure of ours: {figure}. {suggest(figure, CHARTS)}")

    first = next(iter(requests.values()))
    folder = Path(first.named_folder(first.spec()) or dated_folder("studies"))
    verdicts = []
    for name, request in requests.items():
        study, sources = studies[name], Sources()
        command = pasteable(
            [
                "python",
                "-m",
                "perceptron_lab",
                "sweep",
                f"experiment={name}",
                *(f"{k}={v}" for k, v in request.values.items()),
            ]
        )
        store = planning.begin(replace(request, folder=str(folder / name)), sources, command)
        terminal.say(f"{name}: {study.get('title', '')}", "bold")
        terminal.say(f"Source: {study.get('source', 'not given')}")
        with terminal.progress_bar(store.manifest.plan.runs) as show_progress:
            sweep = complete(store, sources, Machine(), show_progress, figures=study.get("figures") or ())
        own = [judge(sweep, check) for check in checks[name]]
        if own:
            terminal.print_table([_row(verdict) for verdict in own])
        terminal.say("" if FIGURES in sweep.failed_views else f"Figures: {store.path / 'figures'}\n")
        verdicts += own

    for name in studies.keys() - requests.keys():
        terminal.say(f"Not run: {name}, which needs {studies[name]['needs']}=FILE.")
    misses = sum(not verdict.passed for verdict in verdicts)
    terminal.say(
        f"{misses} of {len(verdicts)} checks MISSED." if misses else f"All {len(verdicts)} checks hold.", "bold"
    )
    return int(misses > 0)


def _needs(studies: dict[str, dict[str, Any]]) -> set[str]:
    return {study["needs"] for study in studies.values() if study.get("needs")}


def _studies(composer: Composer, named: Sequence[str]) -> dict[str, dict[str, Any]]:
    """The `study` section of each named preset, or of every preset that has one."""
    studies = {}
    for name in named or composer.options_of("experiment"):
        if study := as_dict(composer.with_experiment(name).config).get("study"):
            studies[name] = study
        elif named:
            raise InputError(f"The {name} preset has no `study` section. Run it with `sweep experiment={name}`.")
    return studies


def _row(verdict: Judgement) -> dict[str, str]:
    check = verdict.check
    return {
        "check": check.what,
        "published": f"<= {_text(verdict.expected)}" if check.at_most else _text(check.published),
        "our reference": _text(verdict.expected if check.formula else check.reference),
        "measured": _text(verdict.measured) or "nothing",
        "within": f"{'at most ' * bool(check.by)}{verdict.tolerance:.2g}" if verdict.tolerance else "",
        "verdict": "ok" if verdict.passed else "MISS",
    }


def _text(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_text, value[:8])) + (", ..." if value[8:] else "")
    if isinstance(value, int | float):
        return (
            f"{value:,.0f}" if math.isfinite(value) and value == round(value) and abs(value) < 1e9 else f"{value:.5g}"
        )
    return "" if value is None else str(value)
