"""Several sweeps in one view."""

import string
from collections.abc import Sequence

from perceptron_lab.analysis import pairing
from perceptron_lab.analysis.groups import Group
from perceptron_lab.analysis.outcome import Outcome
from perceptron_lab.errors import InputError
from perceptron_lab.report import overview, plan_text
from perceptron_lab.report.charts import vega
from perceptron_lab.report.charts.together import together
from perceptron_lab.report.page.markup import html
from perceptron_lab.report.page.sweep import SweepViews
from perceptron_lab.text import shortest_endings

MOST_SWEEPS = len(vega.COLOURS)
KEYS_IN_A_LABEL = 2
ON_PAIRS = (
    "Each group is at its own leading rate, on the seeds and folds that both have. Brackets hold 95% intervals. The "
    "ratio of epochs is a geometric mean, in which a run that did not converge counts as twice the smaller max_epochs."
)


def side_by_side(sweeps: Sequence[SweepViews]) -> str:
    """The HTML of what tells the sweeps apart, of their chart by rate, and of their paired differences."""
    rows = differences(sweeps)
    outcomes_by_label = {}
    caveats = []
    for row, sweep in zip(rows, sweeps, strict=True):
        letter = row["sweep"]
        keys = telling_keys(row, but=("lr", "seed"))
        description = "; ".join(keys[:KEYS_IN_A_LABEL]) or sweep.folder.name
        outcomes_by_label[f"{letter}: {description}"] = sweep.outcome
        caveats += [f"{letter}: {caveat}" for caveat in overview.caveats(sweep.outcome)]
    has_results = any(sweep.outcome.groups for sweep in sweeps)
    charts = [together(outcomes_by_label)] if has_results else []
    return html("side_by_side", sweeps=rows, charts=charts, pairs=paired_rows(sweeps), note=ON_PAIRS, caveats=caveats)


def _by_letter(sweeps: Sequence[SweepViews]) -> dict[str, SweepViews]:
    if len(sweeps) > MOST_SWEEPS:
        raise InputError(f"At most {MOST_SWEEPS} sweeps can be set side by side.")
    return dict(zip(string.ascii_uppercase, sweeps, strict=False))


def differences(sweeps: Sequence[SweepViews]) -> list[dict[str, str]]:
    """A row for each sweep, with its letter, its folder and the keys that tell it from the others."""
    specs = [sweep.outcome.plan.spec for sweep in sweeps]
    keys = pairing.differing_keys(specs)
    short_paths = shortest_endings([*spec.paths() for spec in specs])
    rows = []
    for letter, sweep in _by_letter(sweeps).items():
        values = pairing.values_of(sweep.outcome.plan.spec.with_paths(short_paths))
        texts = {key: plan_text.brief_text(values.get(key, [])) for key in keys}
        rows.append({"sweep": letter, **texts, "folder": str(sweep.folder)})
    return rows


def telling_keys(row: dict[str, str], but: Sequence[str] = ()) -> list[str]:
    """The keys in a row of the `differences`, each as `key=values`."""
    return [f"{key}={text}" for key, text in row.items() if text and key not in ("sweep", "folder", *but)]


def paired_rows(sweeps: Sequence[SweepViews]) -> list[dict[str, str]]:
    """A row for each group of a later sweep that has a match in the first."""
    others = _by_letter(sweeps)
    first = others.pop("A").outcome
    rows = []
    for letter, other in others.items():
        for pair in pairing.pairs(first, other.outcome):
            row = {
                "group": pair.first.label,
                "judged by": pair.first.criterion.name,
                "in A": _leader_text(first, pair.first),
                "in the other": f"{letter}: {_leader_text(other.outcome, pair.second)}",
                "the other against A": pair.difference,
                "paired runs": f"{pair.runs:,}",
            }
            rows.append(row)
    return rows


def _leader_text(outcome: Outcome, group: Group) -> str:
    return f"{outcome.best_rates[group].value_text()} at lr={group.rate_text(group.leader['lr'])}"
