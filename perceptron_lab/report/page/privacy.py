"""What report.html leaves out, as it is made to be sent: the text of the user's rows, and absolute paths."""

import copy
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from jinja2.utils import htmlsafe_json_dumps
from markupsafe import escape

from perceptron_lab.analysis.groups import Group
from perceptron_lab.analysis.outcome import Outcome
from perceptron_lab.analysis.retraining import Replayed
from perceptron_lab.errors import InputError
from perceptron_lab.report.page.sweep import SweepViews
from perceptron_lab.sweeps.subgrids import Subgrid
from perceptron_lab.text import command_line, pasteable, printable, shortest_endings

ABSOLUTE_PATH = re.compile(r"""[=\s'",\[:](/|~|\\|[A-Za-z]:\\)""")  # in a command, for a shell or for Python


def for_sending(sweep: SweepViews) -> SweepViews:
    """The same views, with a row's number in place of its text, and a feature's in place of a word or a level."""
    outcome = copy.copy(sweep.outcome)
    if ABSOLUTE_PATH.search(outcome.manifest.command):
        same_sweep = command_line("sweep", "--from", str(sweep.folder))
        outcome.manifest = replace(outcome.manifest, command=same_sweep)
    outcome.evidence = _evidence_without_text(sweep.outcome)

    def replay(row: int, early_steps: int) -> Replayed:
        try:
            replayed = sweep.runs.replay(row, early_steps)
        except InputError:  # whose message may quote a cell or a path
            raise InputError("Its data or its own function was not at hand when this page was made.") from None
        subgrid = outcome.rows.locate(row).section.subgrid
        return replace(replayed, feature_names=_anonymous_names(replayed.feature_names, subgrid))

    return SweepViews(sweep.name, outcome, sweep.folder, replay)


def _anonymous_names(names: Sequence[str], subgrid: Subgrid) -> tuple[str, ...]:
    """The features' names without the words of a text and the levels of a nominal column."""
    has_words = subgrid.config.dataset.text is not None
    anonymous = []
    for number, name in enumerate(names, 1):
        if has_words:  # then any name may be a word
            anonymous.append(f"feature {number}")
        elif "=" in name:
            column, _, _level = name.partition("=")
            anonymous.append(f"{column} (feature {number})")
        else:
            anonymous.append(name)
    return tuple(anonymous)


def _evidence_without_text(outcome: Outcome) -> dict[str, Any]:
    evidence = copy.deepcopy(outcome.evidence)
    for number, classifier in evidence.get("confusion", {}).items():
        _remove_text(classifier, outcome.group(int(number)))
    for kind in ("planes", "fits"):
        for number, picture in evidence.get(kind, {}).items():
            group = outcome.group(int(number))
            axis_names = picture.get("names", group.data_info.feature_names[:2])
            picture["names"] = _anonymous_names(axis_names, group.subgrid)
    return evidence


def _remove_text(classifier: dict[str, Any], group: Group) -> None:
    """Take the user's text out of a classifier's largest weights and worst mistakes."""
    names = group.data_info.feature_names
    new_names = dict(zip(names, _anonymous_names(names, group.subgrid), strict=True))
    classifier["weights"] = [(new_names.get(name, name), *rest) for name, *rest in classifier["weights"]]
    mistakes = []
    for sample, *rest in classifier["mistakes"]:
        row, _, _text = sample.partition(", ")
        mistakes.append((row, *rest))
    classifier["mistakes"] = mistakes


def short_paths(sweeps: Sequence[SweepViews]) -> dict[str, str]:
    """For each absolute path that the views may hold, its shortest ending that tells it from the others."""
    folders = [str(sweep.folder) for sweep in sweeps if sweep.folder.is_absolute()]
    files = [*sweep.outcome.plan.spec.paths() for sweep in sweeps]
    return shortest_endings(folders + files)


def with_short_paths(view: str, endings: Mapping[str, str]) -> str:
    """The view with each path's ending in its place: in commands, in the rest of the HTML and in the charts' JSON."""
    for path in sorted(endings, key=len, reverse=True):
        for spell in (_in_a_command, _in_html, _in_json):
            view = _replace_outside_tags(view, spell(path), spell(endings[path]))
    return view


def _replace_outside_tags(view: str, old: str, new: str) -> str:
    if old not in view:  # far quicker than the search below
        return view
    pieces = re.split(f"(?<!<){re.escape(old)}", view)  # the folder /main is also in </main>
    return new.join(pieces)


def _in_a_command(text: str) -> str:
    return _in_html(pasteable([text]))


def _in_html(text: str) -> str:
    return str(escape(printable(text)))


def _in_json(text: str) -> str:
    quoted = str(htmlsafe_json_dumps(printable(text)))
    return quoted[1:-1]
