"""The list of sweeps, by what they are and by what tells them apart."""

import enum
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from perceptron_lab.analysis import pairing
from perceptron_lab.report import plan_text
from perceptron_lab.report.page.markup import html
from perceptron_lab.sweeps.plan import Plan
from perceptron_lab.sweeps.spec import Spec, length

MOST_DETAILS = 10
KEYS_IN_THE_TITLE = ("dataset", "rule")


class Status(enum.StrEnum):
    """The state of a sweep's folder. Its value is the mark that the list shows."""

    FINISHED = ""
    UNFINISHED = "unfinished"
    DAMAGED = "damaged"


@dataclass(frozen=True)
class ListedSweep:
    name: str  # in addresses
    folder: str  # as the reader sees it
    plan: Plan | None  # None if it cannot be read
    status: Status
    version: str = ""  # changes when its views do

    @cached_property
    def title(self) -> str:
        return plan_text.title(self.plan) if self.plan else "A sweep"


def listing(sweeps: Sequence[ListedSweep]) -> str:
    """The list as HTML."""
    specs_by_title = defaultdict(list)
    for sweep in sweeps:
        if sweep.plan:
            specs_by_title[sweep.title].append(sweep.plan.spec)
    differing_keys = {title: pairing.differing_keys(specs) for title, specs in specs_by_title.items()}
    entries = []
    for sweep in sweeps:
        details = _details(sweep.plan.spec, differing_keys[sweep.title]) if sweep.plan else ""
        entries.append((sweep, details))
    return html("listing", entries=entries)


def _details(spec: Spec, differing_keys: list[str]) -> str:
    """What is swept, and what tells the sweep from others of the same title."""
    values = pairing.values_of(spec)
    swept_keys = [key for key, axis in spec.axes.items() if length(axis) > 1]
    texts = []
    for key in dict.fromkeys(swept_keys + differing_keys):
        if key in values and key not in KEYS_IN_THE_TITLE:
            texts.append(f"{key}={plan_text.brief_text(values[key])}")
    if len(texts) > MOST_DETAILS:
        texts = [*texts[:MOST_DETAILS], "..."]
    return "; ".join(texts)
