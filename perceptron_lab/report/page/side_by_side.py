"""Several sweeps in one view."""

import string
from collections.abc import Sequence

from perceptron_lab.analysis import pairing
from perceptron_lab.analysis.groups import Group
from perceptron_lab.analysis.outcome import Outcome
from perceptron_lab.errors import InputError
from perceptron_lab.report import overview
from perceptron_lab.report.charts import vega
from perceptron_lab.report.charts.together import together
from perceptron_lab.report.page.markup import html
from perceptron_lab.report.page.sweep import SweepViews
from perceptron_lab.text import shortest_endings

ON_PAIRS = (
    "Each group is at its own leading rate, on the seeds and folds that both have. Brackets hold 95% intervals. The "
    "ratio of epochs is a geometric mean, in which a run that did not converge counts as twice the smaller max_epochs."
)


def lettered(sweeps: Sequence[SweepViews]) -> dict[str, SweepViews]:
    if len(sweeps) > len(vega.COLOURS):
        raise InputError(f"At most {len(vega.COLOURS)} sweeps can be set side by side.")
    return dict(zip(string.ascii_uppercase, sweeps, strict=False))


def differences(sweeps: Sequence[SweepViews]) -> list[dict[str, str]]:
    """A row for each sweep, with the keys that tell them apart."""
    specs = [each.outcome.plan.spec for each in sweeps]
    keys = pairing.differing_keys(specs)
    short_paths = shortest_endings(path for spec in specs for path in spec.paths())
    rows = []
    for letter, each in lettered(sweeps).items():
        values = pairing.values_of(each.outcome.plan.spec.with_paths(short_paths))
        own = {key: overview.brief_text(values.get(key, [])) for key in keys}
        rows.append({"sweep": letter, **own, "folder": str(each.folder)})
    return rows


def telling_keys(row: dict[str, str], but: Sequence[str] = ()) -> list[str]:
    """Of a row of the `differences`."""
    return [f"{key}={text}" for key, text in row.items() if text and key not in ("sweep", "folder", *but)]


def paired_rows(sweeps: Sequence[SweepViews]) -> list[dict[str, str]]:
    """Each later sweep against the first."""

    def leader(outcome: Outcome, group: Group) -> str:
        return f"{outcome.best_rates[group].value_text()} at lr={group.rate_text(group.leader['lr'])}"

    (_, first), *others = ((letter, each.outcome) for letter, each in lettered(sweeps).items())
    return [
        {
            "group": pair.first.label,
            "judged by": pair.first.criterion.name,
            "in A": leader(first, pair.first),
            "in the other": f"{letter}: {leader(other, pair.second)}",
            "the other against A": pair.difference,
            "paired runs": f"{pair.runs:,}",
        }
        for letter, other in others
        for pair in pairing.pairs(first, other)
    ]


def side_by_side(sweeps: Sequence[SweepViews]) -> str:
    rows, outcomes = differences(sweeps), {}
    for row, each in zip(rows, sweeps, strict=True):
        told_by = telling_keys(row, but=("lr", "seed"))
        outcomes[f"{row['sweep']}: {'; '.join(told_by[:2]) or each.folder.name}"] = each.outcome
    caveats = [f"{name[0]}: {note}" for name, outcome in outcomes.items() for note in overview.caveats(outcome)]
    charts = [together(outcomes)] if any(outcome.groups for outcome in outcomes.values()) else []
    return html("side_by_side", sweeps=rows, charts=charts, pairs=paired_rows(sweeps), note=ON_PAIRS, caveats=caveats)
