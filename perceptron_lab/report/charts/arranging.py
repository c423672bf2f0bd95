"""Sorts a sweep's settings into panels and coloured lines along one key."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from perceptron_lab.analysis.groups import Group, spread_over
from perceptron_lab.analysis.intervals import with_intervals
from perceptron_lab.analysis.outcome import Outcome
from perceptron_lab.analysis.ranking import mostly_diverged
from perceptron_lab.report.charts import vega

type Row = dict[str, Any]  # of the summary, with its intervals


@dataclass(frozen=True)
class Arrangement:
    x: str
    colour: str | None
    panels: list[tuple[str, dict[str, list[Row]]]]  # each one's title, and its lines by their labels
    note: str  # on what is left out


def arrange(outcome: Outcome, x: str, colour: str | None) -> Arrangement:
    """Every other swept key makes panels. Unless the rate is one of the two, each group is at its leading rate."""
    if x == "lr":
        rows, note = pd.concat(map(drawn_rates, outcome.groups)), groups_left_out(outcome, outcome.groups)
    else:
        rows, note = (outcome.settings if colour == "lr" else outcome.leaders).dropna(subset=x), ""
    others = [key for key in outcome.varying_keys if key not in (x, colour)]
    panels, lines = numbered(rows, others), numbered(rows, [colour] if colour else [])
    is_winner = rows["setting"].isin([best.leader["setting"] for best in outcome.winners]).to_numpy()
    kept_panels, kept_lines = _some(panels, is_winner, vega.MOST_PANELS), _some(lines, is_winner, len(vega.COLOURS))
    note += vega.left_out(len(kept_panels), panels.max(initial=0) + 1, "panels")
    note += vega.left_out(len(kept_lines), lines.max(initial=0) + 1, "colours")

    chosen, along = {}, rows[x].to_numpy(float) if x in outcome.numeric_keys else np.arange(len(rows))
    for panel in kept_panels:
        inside = np.flatnonzero(panels == panel)
        for line in kept_lines:
            own = inside[lines[inside] == line]
            own = own[np.argsort(along[own], kind="stable")]
            chosen[panel, line] = own if x == "lr" else own[spread_over(range(len(own)), vega.MOST_POINTS)]
    if max(map(len, chosen.values()), default=0) >= vega.MOST_POINTS:
        note += f" A line has about {vega.MOST_POINTS} points at most."
    records = iter(
        with_intervals(outcome, rows.iloc[np.concatenate([[], *chosen.values()]).astype(int)]).to_dict("records")
    )
    found: dict[int, tuple[str, dict[str, list[Row]]]] = {}
    for (panel, _), own in chosen.items():
        if drawn := [next(records) for _ in own]:
            title = label(outcome, drawn[0], others) if outcome.varying_keys else outcome.groups[0].label
            name = (label(outcome, drawn[0], [colour]) or f"no {colour}") if colour else ""
            found.setdefault(panel, (title, {}))[1].setdefault(name, []).extend(drawn)
    return Arrangement(x, colour, list(found.values()), note)


def numbered(rows: pd.DataFrame, keys: list[str]) -> np.ndarray:
    """Rows that agree in the keys get the same number."""
    return rows.groupby(keys, dropna=False, sort=False).ngroup().to_numpy() if keys else np.zeros(len(rows), int)


def label(outcome: Outcome, row: Any, keys: list[str]) -> str:
    return outcome.label(row, keys) if any(pd.notna(row[key]) for key in keys) else ""


def pictured_groups(outcome: Outcome, among: list[Group] | None = None) -> list[Group]:
    """As many as a chart has panels, with the winners among them."""
    groups, winners = outcome.groups if among is None else among, {best.group.number for best in outcome.winners}
    is_winner = np.array([group.number in winners for group in groups], bool)
    return [groups[place] for place in _some(np.arange(len(groups)), is_winner, vega.MOST_PANELS)]


def groups_left_out(outcome: Outcome, shown: list[Group]) -> str:
    return vega.left_out(len(shown), len(outcome.leaders), "groups")


def on_scaling(groups: list[Group]) -> str:
    """For a chart whose axes are features."""
    scaled = {bool(group.subgrid.config.get("dataset.standardize")) for group in groups}
    return f" Features are standardized{' where dataset.standardize is true' * (len(scaled) > 1)}." * (True in scaled)


def _some(numbers: np.ndarray, is_winner: np.ndarray, most: int) -> list[int]:
    every, winning = range(numbers.max(initial=-1) + 1), spread_over(np.unique(numbers[is_winner]).tolist(), most // 2)
    return list(every) if len(every) <= most else sorted({*winning, *spread_over(every, most - len(winning))})


def drawn_rates(group: Group) -> pd.DataFrame:
    """The leader and the first that diverges are always among them."""
    rates = group.rates
    marked = [*np.flatnonzero(rates["setting"] == group.leader["setting"]), *np.flatnonzero(mostly_diverged(rates))[:1]]
    return rates.iloc[sorted({*spread_over(range(len(rates)), vega.MOST_POINTS), *marked})]
