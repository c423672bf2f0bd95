"""The settings from the first in rank to the last, with intervals and ties."""

import pandas as pd

from perceptron_lab.analysis.best import Best, Verdict
from perceptron_lab.analysis.groups import spread_over
from perceptron_lab.analysis.intervals import with_intervals
from perceptron_lab.analysis.outcome import Outcome
from perceptron_lab.report import notes
from perceptron_lab.report.charts.measures import has_stop_test, offered_measures
from perceptron_lab.report.page.cells import Cell, TableRow, setting_cells
from perceptron_lab.report.page.markup import html

MOST_TABLES = 12
MOST_ROWS = 600  # over all tables


def ranking(outcome: Outcome) -> str:
    """The HTML of a table for each set of settings that can be compared."""
    all_sets = outcome.comparable_sets.unique().tolist()
    shown_sets = spread_over(all_sets, MOST_TABLES)
    tables = [_table(outcome, number, most_rows=MOST_ROWS // len(shown_sets)) for number in shown_sets]
    note = notes.joined(
        "Brackets hold 95% intervals. A tie is a setting that a paired test does not put behind the first.",
        "Settings that differ in their data, stop test or loss are ranked apart." if len(all_sets) > 1 else "",
        notes.left_out(len(shown_sets), len(all_sets), "rankings"),
    )
    return html("ranking", tables=tables, note=note)


def _table(outcome: Outcome, set_number: int, most_rows: int) -> tuple[str, list[TableRow]]:
    """The caption and the rows for one set."""
    best = outcome.best_in_set(set_number)
    groups = outcome.comparable_sets.index[outcome.comparable_sets == set_number]
    settings = outcome.settings_of(groups)
    top = outcome.ranked(settings).head(most_rows)
    caption = notes.joined(_caption(outcome, best, settings), notes.left_out(len(top), len(settings), "settings"))
    return caption, _rows(outcome, best, top)


def _caption(outcome: Outcome, best: Best, settings: pd.DataFrame) -> str:
    """What the settings are ranked by, and the swept keys in which they all agree."""
    shared_keys = [key for key in outcome.varying_keys if settings[key].nunique(dropna=False) == 1]
    if best.leader[shared_keys].notna().any():
        return f"By {best.criterion}: {outcome.label(best.leader, shared_keys)}."
    return f"By {best.criterion}."


def _rows(outcome: Outcome, best: Best, ranked: pd.DataFrame) -> list[TableRow]:
    measures = offered_measures(outcome)
    can_converge = has_stop_test(best.group)
    tied = set(best.ties["setting"])
    rows = []
    for rank, setting in enumerate(with_intervals(outcome, ranked).to_dict("records"), 1):
        cells = {
            "rank": Cell(_rank_text(rank, best, is_tied=setting["setting"] in tied), rank),
            "group": Cell(outcome.label(setting, outcome.varying_keys)),
            "lr": Cell(best.group.rate_text(setting["lr"]), setting["lr"]),
            **setting_cells(setting, measures, can_converge),
        }
        rows.append(TableRow(f"setting={setting['setting']}", "runs", cells))
    return rows


def _rank_text(rank: int, best: Best, is_tied: bool) -> str:
    if rank > 1:
        return f"{rank} tie" if is_tied else str(rank)
    if best.withheld:
        return "1 leader"
    return "1 best" if best.verdict is Verdict.BEST else "1 tie"
