"""report.html: one page that needs no other file. Jinja escapes every name in it."""

import base64
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2

from perceptron_lab.analysis import findings
from perceptron_lab.analysis.best import Best
from perceptron_lab.analysis.outcome import Outcome
from perceptron_lab.analysis.tables import Group
from perceptron_lab.analysis.wording import epochs_text, measure_text, percent
from perceptron_lab.report import overview
from perceptron_lab.sweeps.files import write_whole
from perceptron_lab.sweeps.merge import MEASURES

MOST_SETTINGS = 2000
MOST_TIES = 200


def write_page(outcome: Outcome, path: Path, figures: Mapping[str, Path]) -> None:
    template = jinja2.Template(Path(__file__).with_name("page.html").read_text(encoding="utf-8"), autoescape=True)
    page = template.render(
        name=path.absolute().parent.name,
        manifest=outcome.manifest,
        caveats=overview.caveats(outcome),
        axes=overview.plan_lines(outcome.plan),
        winners=[(str(best), _ties(outcome, best)) for best in outcome.winners],
        notes=overview.table_notes(outcome),
        explanations=overview.explanations(outcome),
        data=[*outcome.plan.descriptions(), *findings.data_findings(outcome)],
        best=overview.best_rate_table(outcome),
        settings=_every_setting(outcome) if outcome.rate_count > 1 and len(outcome.settings) <= MOST_SETTINGS else [],
        figures={name: base64.b64encode(png.read_bytes()).decode() for name, png in figures.items()},
    )
    write_whole(path, page)


def _ties(outcome: Outcome, best: Best) -> list[dict[str, str]]:
    group, criterion = best.group, best.group.criterion
    return [
        {
            "group": outcome.label(row, outcome.varying_keys),
            "lr": group.rate_text(row["lr"]),
            criterion.name: measure_text(criterion.measure, row[criterion.column], row["max_epochs"]),
        }
        for _, row in best.ties[:MOST_TIES].iterrows()
    ]


def _every_setting(outcome: Outcome) -> list[dict[str, str]]:
    """Of the groups that are shown."""

    def interval(low: str, high: str) -> str:
        return f" ({low} to {high})" if low else ""

    def cells(group: Group, row: Any) -> dict[str, str]:
        median, low, high = (
            epochs_text(each, group.cap) for each in (row.epochs_median, row.median_low, row.median_high)
        )
        share, least, most = map(percent, (row.share_converged, row.converged_low, row.converged_high))
        texts = {"group": group.label, "lr": group.rate_text(row.lr), "runs": f"{row.runs:,}"}
        texts["median epochs (95% interval)"] = (median + interval(low, high)) * (group.stop != "never")
        texts["converged (95% interval)"] = (share + interval(least, most)) * (group.stop != "never")
        means = {measure: getattr(row, f"mean_{measure}") for measure in MEASURES}
        return (
            texts
            | {"diverged": percent(row.share_diverged)}
            | {
                overview.MEASURE_NAMES[name]: "" if math.isnan(mean) else measure_text(name, mean, group.cap)
                for name, mean in means.items()
            }
        )

    return overview.without_empty_columns([cells(g, row) for g in outcome.groups for row in g.rates.itertuples()])
