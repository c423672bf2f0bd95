"""What report.html leaves out, as it is made to be sent: the text of the user's rows, and absolute paths."""

import copy
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from jinja2.utils import htmlsafe_json_dumps
from markupsafe import escape

from perceptron_lab.analysis.outcome import Outcome
from perceptron_lab.analysis.retraining import Replayed
from perceptron_lab.errors import InputError
from perceptron_lab.report import overview
from perceptron_lab.report.page.sweep import SweepViews
from perceptron_lab.sweeps.subgrids import Subgrid
from perceptron_lab.text import pasteable, printable, shortest_endings

ABSOLUTE_PATH = re.compile(r"""[=\s'",\[:](/|~|\\|[A-Za-z]:\\)""")  # in a command, for a shell or for Python


def for_sending(sweep: SweepViews) -> SweepViews:
    """The same views, with a row's number in place of its text, and a feature's in place of a word or a level."""
    outcome = copy.copy(sweep.outcome)
    if ABSOLUTE_PATH.search(outcome.manifest.command):  # this one runs the same sweep
        outcome.manifest = replace(outcome.manifest, command=overview.command_for("sweep --from", sweep.folder))
    outcome.evidence = _evidence_without_text(sweep.outcome)

    def replay(row: int, early_steps: int) -> Replayed:
        try:
            again = sweep.runs.replay(row, early_steps)
        except InputError:  # whose message may quote a cell or a path
            raise InputError("Its data or its own function was not at hand when this page was made.") from None
        subgrid = outcome.locate(row).section.subgrid
        return replace(again, feature_names=_nameless(again.feature_names, subgrid))

    return SweepViews(sweep.name, outcome, sweep.folder, replay)


def _nameless(names: Sequence[str], subgrid: Subgrid) -> tuple[str, ...]:
    """The features' names without words and levels. A level is `column=level`; beside words, any name may be one."""
    has_words = subgrid.config.get("dataset.text") is not None
    plain = list(names)
    for place, name in enumerate(names):
        if has_words:
            plain[place] = f"feature {place + 1}"
        elif "=" in name:
            plain[place] = f"{name.partition('=')[0]} (feature {place + 1})"
    return tuple(plain)


def _evidence_without_text(outcome: Outcome) -> dict[str, Any]:
    evidence = copy.deepcopy(outcome.evidence)
    for number, found in evidence.get("confusion", {}).items():
        group = outcome.group(int(number))
        names = group.outline.feature_names
        renamed = dict(zip(names, _nameless(names, group.subgrid), strict=True))
        found["weights"] = [(renamed.get(name, name), *rest) for name, *rest in found.get("weights", ())]
        found["mistakes"] = [(place.partition(", ")[0], *rest) for place, *rest in found.get("mistakes", ())]
    for kind in ("planes", "fits"):
        for number, found in evidence.get(kind, {}).items():
            group = outcome.group(int(number))
            found["names"] = _nameless(found.get("names", group.outline.feature_names[:2]), group.subgrid)
    return evidence


def short_paths(sweeps: Sequence[SweepViews]) -> dict[str, str]:
    """For each absolute path that the views may hold, its shortest ending that tells it from the others."""
    folders = [str(each.folder) for each in sweeps if each.folder.is_absolute()]
    return shortest_endings([*folders, *(path for each in sweeps for path in each.outcome.plan.spec.paths())])


def with_short_paths(view: str, short: Mapping[str, str]) -> str:
    """In its commands, in the rest of its HTML and in its charts' JSON."""
    for path in sorted(short, key=len, reverse=True):
        for spelt in (_in_a_command, _in_html, _in_json):
            if spelt(path) in view:
                outside_tags = f"(?<!<){re.escape(spelt(path))}"  # as the folder /main is in </main>
                view = spelt(short[path]).join(re.split(outside_tags, view))
    return view


def _in_a_command(text: str) -> str:
    return _in_html(pasteable([text]))


def _in_html(text: str) -> str:
    return str(escape(printable(text)))


def _in_json(text: str) -> str:
    return str(htmlsafe_json_dumps(printable(text)))[1:-1]
