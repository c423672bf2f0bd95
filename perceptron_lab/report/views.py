"""Writes every view that suits a sweep."""

import warnings
from collections.abc import Collection
from pathlib import Path

from perceptron_lab.analysis.outcome import Outcome
from perceptron_lab.report import convergence_figures, learning_figures
from perceptron_lab.report.board import write_board
from perceptron_lab.report.page import write_page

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
    (folder / "figures").mkdir(exist_ok=True)
    for name in figures if outcome.groups else ():
        if figure := FIGURES[name](outcome):
            pictures[name] = folder / "figures" / f"{name}.png"
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Glyph .* missing from font")  # it is drawn as a box
                figure.savefig(pictures[name], pil_kwargs={"compress_level": 3})
                figure.savefig(pictures[name].with_suffix(".pdf"))
    write_board(outcome, folder / "tensorboard", pictures)
    write_page(outcome, folder / "report.html", pictures)
