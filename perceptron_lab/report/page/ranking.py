"""The settings in their order of merit, with intervals and ties."""

from perceptron_lab.analysis.best import Best, Verdict
from perceptron_lab.analysis.groups import spread_over
from perceptron_lab.analysis.intervals import with_intervals
from perceptron_lab.analysis.outcome import Outcome
from perceptron_lab.report.charts.measures import measures_of
from perceptron_lab.report.charts.vega import left_out
from perceptron_lab.report.page.cells import Cell, setting_cells
from perceptron_lab.report.page.markup import html

MOST_CONTESTS = 12
MOST_ROWS = 600  # over all contests


def ranking(outcome: Outcome) -> str:
    every = outcome.contests.unique().tolist()
    numbers = spread_over(every, MOST_CONTESTS)
    note = "Brackets hold 95% intervals. A tie is a setting that a paired test does not put behind the first."
    note += " Settings that differ in their data, stop test or loss are ranked apart." * (len(every) > 1)
    contests = [_contest(outcome, number, MOST_ROWS // len(numbers)) for number in numbers]
    return html("ranking", contests=contests, note=note + left_out(len(numbers), len(every), "rankings"))


def _contest(outcome: Outcome, number: int, most: int) -> tuple[str, list[tuple[str, str, dict[str, Cell]]]]:
    best, measures = outcome.contest(number), measures_of(outcome).values()
    field = outcome.settings_of(outcome.contests.index[outcome.contests == number])
    top = with_intervals(outcome, outcome.by_merit(field)[:most])
    rows, ties = [], top["setting"].isin(best.ties["setting"])
    for rank, (row, is_tie) in enumerate(zip(top.to_dict("records"), ties, strict=True), 1):
        cells: dict[str, Cell] = {
            "rank": (f"{rank}{_standing(best) if rank == 1 else ' tie' * is_tie}", rank),
            "group": (outcome.label(row, outcome.varying_keys), None),
            "lr": (best.group.rate_text(row["lr"]), row["lr"]),
        }
        rows.append(
            (f"setting={row['setting']}", "runs", cells | setting_cells(row, measures, best.group.stop != "never"))
        )
    shared = [key for key in outcome.varying_keys if field[key].nunique(dropna=False) == 1]
    caption = f"By {best.criterion}" + (
        f": {outcome.label(best.leader, shared)}" if best.leader[shared].notna().any() else ""
    )
    return f"{caption}.{left_out(len(top), len(field), 'settings')}", rows


def _standing(best: Best) -> str:
    return " leader" if best.withheld else " best" if best.verdict is Verdict.BEST else " tie"
