"""The list of sweeps, by what they are and by what tells them apart."""

from collections.abc import Sequence
from dataclasses import dataclass

from perceptron_lab.analysis import pairing
from perceptron_lab.report import overview
from perceptron_lab.report.page.markup import html
from perceptron_lab.sweeps.plan import Plan
from perceptron_lab.sweeps.spec import Spec

MOST_DETAILS = 10


@dataclass(frozen=True)
class Listed:
    name: str  # in addresses
    place: str  # the folder, for the reader
    plan: Plan | None  # None if it cannot be read
    mark: str = ""  # such as `unfinished`
    version: str = ""  # changes when its views do


def listing(sweeps: Sequence[Listed]) -> str:
    titles = [overview.title(each.plan) if each.plan else "A sweep" for each in sweeps]
    namesakes: dict[str, list[Spec]] = {title: [] for title in titles}
    for title, each in zip(titles, sweeps, strict=True):
        namesakes[title] += [each.plan.spec] if each.plan else []
    differing = {title: pairing.differing_keys(specs) for title, specs in namesakes.items()}
    described = [
        vars(each) | {"title": title, "details": _details(each.plan.spec, differing[title]) if each.plan else ""}
        for title, each in zip(titles, sweeps, strict=True)
    ]
    return html("listing", sweeps=described)


def _details(spec: Spec, differing: list[str]) -> str:
    """What is swept, and what tells it from other sweeps of the same title."""
    values, swept = pairing.values_of(spec), [key for key, own in spec.axes.items() if own[1:]]
    keys = [key for key in dict.fromkeys([*swept, *differing]) if key in values and key not in ("dataset", "rule")]
    texts = [f"{key}={overview.brief_text(values[key])}" for key in keys]
    return "; ".join(texts[:MOST_DETAILS] + ["..."] * (len(texts) > MOST_DETAILS))
