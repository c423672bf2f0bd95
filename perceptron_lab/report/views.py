"""Writes a sweep's figures, page and TensorBoard logs. One that fails costs neither the sweep nor the others."""

import functools
import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from perceptron_lab.errors import first_line
from perceptron_lab.report.page.standalone import standalone
from perceptron_lab.report.page.sweep import SweepViews
from perceptron_lab.report.renderer import render
from perceptron_lab.sweeps.files import refuse_links
from perceptron_lab.sweeps.store import VIEWS
from perceptron_lab.text import command_line
from perceptron_lab.writing import write_whole
lazy from perceptron_lab.report.board import write_board

# The views, as a notice of their failure names them.
PAGE = "report.html"
FIGURES = "the figures"
LOGS = "TensorBoard's logs"


class Failures(dict[str, str]):
    """The cause of each view that could not be made."""

    @contextmanager
    def noted(self, view: str) -> Iterator[None]:
        """Note an error in the block as this view's failure, and go on after the block."""
        try:
            yield
        except Exception as error:  # of a library, a full disk or our own
            logging.getLogger(__name__).debug("A view failed.", exc_info=True)
            self.setdefault(view, first_line(error))

    def notice(self) -> str:
        """A sentence for each cause, which names the views that it cost."""
        views_by_cause = defaultdict(list)
        for view, cause in self.items():
            views_by_cause[cause].append(view)
        sentences = [f"Could not make {' or '.join(views)}: {cause}." for cause, views in views_by_cause.items()]
        return " ".join(sentences)


def write_views(sweep: SweepViews, figures: Iterable[str] = (), with_text: bool = False) -> Failures:
    """Write the views into the sweep's folder, and return those that failed.

    Of the `figures`, those that suit the sweep become files. If none is named, the opening charts do.
    """
    folder = sweep.folder
    refuse_links(folder / name for name in VIEWS)
    failures = Failures()
    renderings = {}
    with ThreadPoolExecutor(1) as pool:  # the renderer's process draws while this one makes the page
        with failures.noted(FIGURES):
            for name in _figure_names(sweep, figures):
                renderings[name] = pool.submit(render, sweep.charts.named(name))
        with failures.noted(PAGE):
            write_whole(folder / PAGE, standalone([sweep], with_text))
        with failures.noted(LOGS):
            # Naming write_board imports TensorBoard, which is slow, so that is done meanwhile too.
            write_logs = functools.partial(write_board, sweep.outcome, folder / "tensorboard")
    pictures = _write_figures(renderings, folder / "figures", failures)
    if LOGS not in failures:
        with failures.noted(LOGS):
            write_logs(pictures)
    if failures:
        command = command_line("report", str(folder))
        logging.getLogger(__name__).warning(f"{failures.notice()} No row is lost. To try again: {command}")
    return failures


def _figure_names(sweep: SweepViews, wanted: Iterable[str]) -> list[str]:
    """The charts to draw. Those that are already files are among them, as the sweep may then have been unfinished."""
    charts = sweep.charts
    suitable = [name for name in wanted if name in charts.names]
    chosen = suitable or charts.opening
    present = [name for name in charts.names if (sweep.folder / "figures" / f"{name}.png").exists()]
    return list(dict.fromkeys(chosen + present))


def _write_figures(renderings: Mapping[str, Future[list[bytes]]], folder: Path, failures: Failures) -> dict[str, bytes]:
    """Write each figure's two files, and return the PNGs by name."""
    pictures = {}
    for name, rendering in renderings.items():
        with failures.noted(FIGURES):
            png, pdf = rendering.result()
            pictures[name] = png
            folder.mkdir(exist_ok=True)
            write_whole(folder / f"{name}.png", png)
            write_whole(folder / f"{name}.pdf", pdf)
    return pictures
