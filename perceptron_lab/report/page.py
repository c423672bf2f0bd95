"""report.html: one page that needs no other file. Jinja escapes every name in it."""

import base64
from collections.abc import Mapping
from pathlib import Path

import jinja2

from perceptron_lab.analysis import findings
from perceptron_lab.analysis.findings import epochs_text, percent
from perceptron_lab.analysis.tables import Tables
from perceptron_lab.report import overview

MOST_SETTINGS = 2000


def write_page(tables: Tables, path: Path, figures: Mapping[str, Path]) -> None:
    template = jinja2.Template(Path(__file__).with_name("page.html").read_text(encoding="utf-8"), autoescape=True)
    page = template.render(
        name=path.absolute().parent.name,
        manifest=tables.manifest,
        caveats=overview.caveats(tables),
        axes=overview.axes_lines(tables.plan),
        held_out=findings.held_out_findings(tables),
        explanations=overview.explanations(tables),
        data=[*tables.plan.descriptions(), *findings.data_findings(tables)],
        best=overview.best_rate_table(tables),
        settings=_every_setting(tables) if tables.rate_count > 1 and len(tables.summary) <= MOST_SETTINGS else [],
        figures={name: base64.b64encode(png.read_bytes()).decode() for name, png in figures.items()},
    )
    path.write_text(page, encoding="utf-8")


def _every_setting(tables: Tables) -> list[dict[str, str]]:
    def interval(low: str, high: str) -> str:
        return f" ({low} to {high})" if low else ""

    return [
        {
            "group": group.label,
            "lr": f"{row.lr:.4g}",
            "runs": f"{row.runs:,}",
            "median epochs (95% interval)": epochs_text(row.epochs_median, group.cap)
            + interval(epochs_text(row.median_low, group.cap), epochs_text(row.median_high, group.cap)),
            "converged (95% interval)": percent(row.share_converged)
            + interval(percent(row.converged_low), percent(row.converged_high)),
            "diverged": percent(row.share_diverged),
            "train loss": f"{row.mean_train_loss:.3g}",
        }
        for group in tables.groups
        for row in group.rates.itertuples()
    ]
