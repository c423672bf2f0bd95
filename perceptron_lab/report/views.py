"""Writes every view that suits a sweep."""

import warnings
from collections.abc import Collection
from pathlib import Path

from perceptron_lab.analysis.outcome import Outcome
from perceptron_lab.report import convergence_figures, learning_figures
from perceptron_lab.report.board import write_board
from perceptron_lab.report.page import write_page
from perceptron_lab.sweeps.files import refuse_links, written_whole
from perceptron_lab.sweeps.store import VIEWS

FIGURES = {
    draw.__name__: draw
    for draw in (
        convergence_figures.epochs_against_rate,
        convergence_figures.rate_by_scale,
        convergence_figures.converged_against_numbers,
        convergence_figures.converged_by_epoch,
        learning_figures.fit_against_rate,
        learning_figures.learning_curves,
        learning_figures.decision_boundaries,
        learning_figures.confusion_matrices,
    )
}


def write_views(outcome: Outcome, folder: Path, figures: Collection[str] = FIGURES) -> None:
    pictures = {}
    refuse_links(folder / name for name in VIEWS)
    (folder / "figures").mkdir(exist_ok=True)
    for name in figures if outcome.groups else ():
        if figure := FIGURES[name](outcome):
            pictures[name] = folder / "figures" / f"{name}.png"
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Glyph .* missing from font")  # it is drawn as a box
                for kind in ("png", "pdf"):
                    with written_whole(pictures[name].with_suffix(f".{kind}")) as file:
                        figure.savefig(file, format=kind)
    write_board(outcome, folder / "tensorboard", pictures)
    write_page(outcome, folder / "report.html", pictures)
