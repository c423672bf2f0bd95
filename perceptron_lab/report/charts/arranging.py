"""Chooses the settings and groups that a chart has room for, and sorts them into panels and lines."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from perceptron_lab.analysis.groups import Group, spread_over
from perceptron_lab.analysis.intervals import with_intervals
from perceptron_lab.analysis.outcome import Outcome
from perceptron_lab.analysis.ranking import mostly_diverged
from perceptron_lab.report import notes
from perceptron_lab.report.charts import vega
from perceptron_lab.report.charts.measures import Setting


@dataclass(frozen=True)
class Panel:
    """The settings of one panel, with their intervals."""

    title: str
    lines: dict[str, list[Setting]] = field(default_factory=dict)  # by the line's label, each along the x axis

    @property
    def settings(self) -> list[Setting]:
        return [*line for line in self.lines.values()]


@dataclass(frozen=True)
class Arrangement:
    """A sweep's settings, with one key along the x axis and perhaps another in colour."""

    x: str
    colour: str | None
    panels: list[Panel]
    note: str  # on what is left out


class _Line(NamedTuple):
    panel: int
    indices: list[int]  # of its settings, along the x axis


def arrange(outcome: Outcome, x: str, colour: str | None) -> Arrangement:
    """The settings by the keys `x` and `colour`. Every other swept key makes panels."""
    settings = _candidates(outcome, x, colour)
    panel_keys = [key for key in outcome.varying_keys if key not in (x, colour)]
    panel_numbers = numbered(settings, panel_keys)
    line_numbers = numbered(settings, [colour] if colour else [])

    winning_settings = [best.leader["setting"] for best in outcome.winners]
    is_winner = settings["setting"].isin(winning_settings).to_numpy()
    kept_panels = _keep_some(panel_numbers, is_winner, vega.MOST_PANELS)
    kept_lines = _keep_some(line_numbers, is_winner, len(vega.COLOURS))

    positions = settings[x].to_numpy(float) if x in outcome.numeric_keys else np.arange(len(settings))
    lines = _lines(panel_numbers, kept_panels, line_numbers, kept_lines, positions)
    if x != "lr":  # the rates are thinned already
        lines = [_Line(line.panel, spread_over(line.indices, vega.MOST_POINTS)) for line in lines]
    is_thinned = any(len(line.indices) >= vega.MOST_POINTS for line in lines)

    note = notes.joined(
        groups_left_out(outcome, outcome.groups) if x == "lr" else "",
        notes.left_out(len(kept_panels), panel_numbers.max(initial=0) + 1, "panels"),
        notes.left_out(len(kept_lines), line_numbers.max(initial=0) + 1, "colours"),
        f"A line has about {vega.MOST_POINTS} points at most." if is_thinned else "",
    )
    return Arrangement(x, colour, _panels(outcome, settings, lines, panel_keys, colour), note)


def _candidates(outcome: Outcome, x: str, colour: str | None) -> pd.DataFrame:
    """The settings that may be drawn. Unless the rate is one of the two keys, each group is at its leading rate."""
    if x == "lr":
        return pd.concat(drawn_rates(group) for group in outcome.groups)
    settings = outcome.settings if colour == "lr" else outcome.leaders
    return settings.dropna(subset=x)


def _lines(
    panel_numbers: np.ndarray,
    kept_panels: list[int],
    line_numbers: np.ndarray,
    kept_lines: list[int],
    positions: np.ndarray,
) -> list[_Line]:
    """The lines that are kept and have settings, panel after panel."""
    lines = []
    for panel_number in kept_panels:
        in_panel = np.flatnonzero(panel_numbers == panel_number)
        for line_number in kept_lines:
            in_line = in_panel[line_numbers[in_panel] == line_number]
            if len(in_line) > 0:
                order = np.argsort(positions[in_line], kind="stable")
                lines.append(_Line(panel_number, in_line[order].tolist()))
    return lines


def _panels(
    outcome: Outcome, settings: pd.DataFrame, lines: list[_Line], panel_keys: list[str], colour: str | None
) -> list[Panel]:
    """The lines in their panels, with labels and intervals."""
    drawn = [*line.indices for line in lines]
    records = with_intervals(outcome, settings.iloc[drawn]).to_dict("records")  # for all at once, which is quicker
    by_index = dict(zip(drawn, records, strict=True))
    panels: dict[int, Panel] = {}
    for line in lines:
        line_settings = [by_index[index] for index in line.indices]
        first = line_settings[0]
        if line.panel not in panels:
            title = label(outcome, first, panel_keys) if outcome.varying_keys else outcome.groups[0].label
            panels[line.panel] = Panel(title)
        line_label = _line_label(outcome, first, colour)
        panels[line.panel].lines.setdefault(line_label, []).extend(line_settings)
    return list(panels.values())


def _line_label(outcome: Outcome, setting: Setting, colour: str | None) -> str:
    if colour is None:
        return ""
    return label(outcome, setting, [colour]) or f"no {colour}"


def numbered(settings: pd.DataFrame, keys: list[str]) -> np.ndarray:
    """A number for each setting, counted from 0. Those that agree in the keys have the same."""
    if not keys:
        return np.zeros(len(settings), int)
    return settings.groupby(keys, dropna=False, sort=False).ngroup().to_numpy()


def label(outcome: Outcome, setting: Setting | pd.Series, keys: list[str]) -> str:
    """The setting's values of the keys as text, or nothing if it has none of them."""
    has_any = any(pd.notna(setting[key]) for key in keys)
    return outcome.label(setting, keys) if has_any else ""


def pictured_groups(outcome: Outcome, among: list[Group] | None = None) -> list[Group]:
    """As many groups as a chart has panels, with the winners among them."""
    groups = outcome.groups if among is None else among
    winners = {best.group.number for best in outcome.winners}
    is_winner = np.array([group.number in winners for group in groups], bool)
    kept = _keep_some(np.arange(len(groups)), is_winner, vega.MOST_PANELS)
    return [groups[index] for index in kept]


def pictured_evidence(outcome: Outcome, kind: str) -> dict[Group, Mapping[str, Any]]:
    """The evidence of one kind, for as many groups as a chart has panels."""
    evidence = outcome.evidence[kind]
    having_it = [group for group in outcome.groups if str(group.number) in evidence]
    return {group: evidence[str(group.number)] for group in pictured_groups(outcome, having_it)}


def _keep_some(numbers: np.ndarray, is_winner: np.ndarray, most: int) -> list[int]:
    """At most `most` of the distinct numbers, evenly spread. Up to half of them are kept for holding a winner."""
    distinct = range(numbers.max(initial=-1) + 1)
    if len(distinct) <= most:
        return list(distinct)
    winning = spread_over(np.unique(numbers[is_winner]).tolist(), most // 2)
    others = spread_over(distinct, most - len(winning))
    return sorted({*winning, *others})


def drawn_rates(group: Group) -> pd.DataFrame:
    """As many of a group's settings as a line has points. The leader and the first that diverges are among them."""
    rates = group.rates
    evenly_spread = spread_over(range(len(rates)), vega.MOST_POINTS)
    leader = np.flatnonzero(rates["setting"] == group.leader["setting"])
    first_diverging = np.flatnonzero(mostly_diverged(rates))[:1]
    return rates.iloc[sorted({*evenly_spread, *leader, *first_diverging})]


def groups_left_out(outcome: Outcome, shown: Collection[Group]) -> str:
    """A sentence that says how many groups are shown, unless all are."""
    return notes.left_out(len(shown), len(outcome.leaders), "groups")


def scaling_note(groups: Iterable[Group]) -> str:
    """A sentence for a chart whose axes are features, if they are not the raw ones."""
    is_scaled = [bool(group.subgrid.config.dataset.standardize) for group in groups]
    if not any(is_scaled):
        return ""
    if all(is_scaled):
        return "Features are standardized."
    return "Features are standardized where dataset.standardize is true."


def have_the_same_classes(groups: Iterable[Group]) -> bool:
    """Whether one legend of classes serves all the groups."""
    return len({group.data_info.classes for group in groups}) == 1
