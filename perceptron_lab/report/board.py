"""Logs for TensorBoard's built-in tabs. Their steps are whole numbers, so a step is always an epoch, never a rate."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from perceptron_lab.analysis import curves, pairing
from perceptron_lab.analysis.groups import Group
from perceptron_lab.analysis.outcome import Outcome
from perceptron_lab.analysis.wording import epochs_text, percent, shown
from perceptron_lab.engine.measures import CONVERGED, DIVERGED, EPOCHS
from perceptron_lab.report import overview, plan_text
from perceptron_lab.report.charts.arranging import drawn_rates
from perceptron_lab.report.event_files import MOST_POINTS, Logs
from perceptron_lab.text import printable

EVERY_SETTING_UP_TO = 12  # of more, only each group's leader is logged
FINDINGS = "findings"  # the run that holds the text and the figures
LONGEST_NAME = 200  # bytes
EPOCHS_AFTER_THE_LAST_RISE = 10


class _Run(NamedTuple):
    """A setting, as one of TensorBoard's runs."""

    name: str
    group: Group
    setting: pd.Series  # its row of the summary


def write_board(outcome: Outcome, folder: Path, pictures: Mapping[str, bytes]) -> None:
    """Replace the logs in the folder. `pictures` has the figures as PNGs, by name."""
    logs = Logs()
    runs = _runs(outcome)
    _log_convergence(logs, outcome, runs)
    _log_curves(logs, outcome, runs)
    _log_table(logs, outcome, runs, sweep_folder=folder.resolve().parent)
    logs.add_text(FINDINGS, "findings", _findings(outcome))
    if outcome.groups:
        logs.add_text(FINDINGS, "median epochs at each rate", _epochs_by_rate(outcome))
    for name, png in pictures.items():
        logs.add_image(FINDINGS, f"figures/{name}", png)
    logs.write(folder)


def _runs(outcome: Outcome) -> list[_Run]:
    prefix = "unfinished, " if outcome.partial else ""
    runs = []
    for group, group_name in _group_names(outcome.groups).items():
        if len(outcome.settings) <= EVERY_SETTING_UP_TO:
            settings = [setting for _, setting in group.rates.iterrows()]
        else:
            settings = [group.leader]
        for setting in settings:
            runs.append(_Run(f"{prefix}{group_name}, lr={group.rate_text(setting['lr'])}", group, setting))
    return runs


def _group_names(groups: list[Group]) -> dict[Group, str]:
    """Names that differ even where a file system ignores case. If the labels give none, the numbers are added."""
    names = {group: _folder_name(group.label) for group in groups}
    distinct = {name.lower() for name in names.values() if name}
    if len(distinct) == len(names):
        return names
    return {group: f"{group.number} {name}" for group, name in names.items()}


def _folder_name(label: str) -> str:
    """The label made short and no path, since a run is a folder."""
    harmless = re.sub(r"[^\w=,.+\[\] -]", "_", label)
    ending = harmless.encode()[-LONGEST_NAME:].decode(errors="ignore")
    return ending.strip(". ")


def _setting_numbers(runs: list[_Run]) -> list[int]:
    return [run.setting["setting"] for run in runs]


def _log_convergence(logs: Logs, outcome: Outcome, runs: list[_Run]) -> None:
    """Log the share that has converged by each epoch, and the histogram of the epochs that it took."""
    tallies = curves.converged_by_epoch(outcome, _setting_numbers(runs))
    for name, _, setting in runs:
        epochs, converged_so_far = tallies[setting["setting"]]
        if len(epochs) == 0:
            continue
        # With a point at every epoch, and some after the last rise, smoothing can only delay the line a little.
        last_step = min(setting["max_epochs"], epochs[-1] + EPOCHS_AFTER_THE_LAST_RISE)
        steps = np.unique(np.linspace(0, last_step, MOST_POINTS).round())
        rises_so_far = np.searchsorted(epochs, steps, side="right")
        converged = np.insert(converged_so_far, 0, 0)[rises_so_far]
        logs.add_series(name, "convergence/share converged by each epoch", steps, converged / setting["runs"])
        if len(epochs) > 1:
            logs.add_histogram(name, "spread/epochs of converged runs", epochs, np.diff(converged_so_far, prepend=0))


def _log_curves(logs: Logs, outcome: Outcome, runs: list[_Run]) -> None:
    section = "mean of the first seeds, by step" if outcome.records_steps else "mean of the first seeds"
    curve_by_setting = curves.curves(outcome, _setting_numbers(runs))
    for run in runs:
        curve = curve_by_setting.get(run.setting["setting"])
        if curve is None:
            continue
        for measure in outcome.mean_measures:
            logs.add_series(run.name, f"{section}/{measure.label}", curve.moments, curve.mean(measure.name))


def _log_table(logs: Logs, outcome: Outcome, runs: list[_Run], sweep_folder: Path) -> None:
    """Log a row of the HParams table for each run."""
    columns = [measure.column for measure in (EPOCHS, CONVERGED, DIVERGED, *outcome.mean_measures)]
    for run in runs:
        # HParams takes the last value of every tag as a metric, so a row needs a run with nothing else. It averages
        # rows of one name, so the name has the whole path.
        row_name = printable(f"{run.name} in {sweep_folder}")
        logs.add_session(f"table/{run.name}", row_name, _hparams(outcome, run), run.setting[columns].to_dict())


def _hparams(outcome: Outcome, run: _Run) -> dict[str, object]:
    """The value of every key, swept or not, since other sweeps in the table may differ in it."""
    group = run.group
    values = {key: group.number_of(key) for key in group.subgrid.axes}
    values |= group.subgrid.config.by_key
    values["lr"] = run.setting["lr"]
    hparams: dict[str, object] = {}
    for key in pairing.values_of(outcome.plan.spec):
        value = values.get(key)
        if value is not None:
            hparams[key] = value if isinstance(value, bool | int | float) else shown(value)
    if outcome.rate_count > 1:
        hparams["best lr"] = overview.best_rate_text(outcome.best_rates[group])
    return hparams


def _findings(outcome: Outcome) -> list[str]:
    return [
        f"{plan_text.title(outcome.plan)}. The Perceptrons tab has its charts by rate.",
        *overview.caveats(outcome),
        *overview.headlines(outcome),
        *overview.explanation_lines(outcome),
    ]


def _epochs_by_rate(outcome: Outcome) -> list[list[str]]:
    """A table, with its headings in the first row."""
    table = [["group", "lr", EPOCHS.title, CONVERGED.label]]
    for group in outcome.groups:
        rates = drawn_rates(group)
        for lr, epochs, converged in zip(rates["lr"], rates[EPOCHS.column], rates[CONVERGED.column], strict=True):
            table.append([group.label, group.rate_text(lr), epochs_text(epochs, group.cap), percent(converged)])
    return table
