"""The list of sweeps, by what they are and by what tells them apart."""

from collections.abc import Sequence
from dataclasses import dataclass

from perceptron_lab.analysis import pairing
from perceptron_lab.report import overview
from perceptron_lab.report.page.markup import html
from perceptron_lab.sweeps.plan import Plan
from perceptron_lab.sweeps.spec import length

MOST_DETAILS = 8


@dataclass(frozen=True)
class Listed:
    name: str  # in addresses
    place: str  # the folder, for the reader
    plan: Plan | None  # None if it cannot be read
    mark: str = ""  # such as `unfinished`
    version: str = ""  # changes when its views do


def listing(sweeps: Sequence[Listed]) -> str:
    differing = pairing.differing_keys([each.plan.spec for each in sweeps if each.plan])

    def details(plan: Plan) -> str:
        values = pairing.values_of(plan.spec)
        swept = [key for key, own in plan.spec.axes.items() if own[1:]]
        keys = [key for key in dict.fromkeys([*swept, *differing]) if key in values and key not in ("dataset", "rule")]
        texts = [f"{key}={overview.values_text(values[key], most=3)}" for key in keys if length(values[key])]
        return "; ".join(texts[:MOST_DETAILS] + ["..."] * (len(texts) > MOST_DETAILS))

    described = [
        vars(each)
        | {
            "title": overview.title(each.plan) if each.plan else "A sweep",
            "details": details(each.plan) if each.plan else "",
        }
        for each in sweeps
    ]
    return html("listing", sweeps=described)
