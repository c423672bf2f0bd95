"""Writes a sweep's figures, page and TensorBoard logs. One that fails costs neither the sweep nor the others."""

import functools
import logging
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from perceptron_lab.errors import first_line
from perceptron_lab.report import overview
from perceptron_lab.report.page.standalone import standalone
from perceptron_lab.report.page.sweep import SweepViews
from perceptron_lab.report.renderer import render
from perceptron_lab.sweeps.files import refuse_links
from perceptron_lab.sweeps.store import VIEWS
from perceptron_lab.writing import write_whole
lazy from perceptron_lab.report.board import write_board

PAGE = "report.html"
FIGURES = "the figures"
LOGS = "TensorBoard's logs"


class Failures(dict[str, str]):
    """The cause of each view that could not be made."""

    @contextmanager
    def noted(self, view: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # of a library, a full disk or our own
            logging.getLogger(__name__).debug("A view failed.", exc_info=True)
            self.setdefault(view, first_line(error))

    def notice(self) -> str:
        by_cause: dict[str, list[str]] = {}
        for view, cause in self.items():
            by_cause.setdefault(cause, []).append(view)
        return " ".join(f"Could not make {' or '.join(views)}: {cause}." for cause, views in by_cause.items())


def write_views(sweep: SweepViews, figures: Iterable[str] = (), with_text: bool = False) -> Failures:
    """Of the `figures`, those that suit the sweep become files. If none is named, the opening charts do.

    Those that are already there are drawn again, since they may be of a sweep that was then unfinished.
    """
    folder = sweep.folder
    refuse_links(folder / name for name in VIEWS)
    failures = Failures()
    drawn = {}
    with ThreadPoolExecutor(1) as waiter:  # the renderer's process draws while this one makes the page
        with failures.noted(FIGURES):
            for name in _figure_names(sweep, figures):
                drawn[name] = waiter.submit(render, sweep.charts.named(name))
        with failures.noted(PAGE):
            write_whole(folder / PAGE, standalone([sweep], with_text))
        with failures.noted(LOGS):
            # Naming write_board imports TensorBoard, which is slow, so that is done meanwhile too.
            write_logs = functools.partial(write_board, sweep.outcome, folder / "tensorboard")
    pictures = {}
    for name, files in drawn.items():
        with failures.noted(FIGURES):
            pictures[name], pdf = files.result()
            (folder / "figures").mkdir(exist_ok=True)
            write_whole(folder / "figures" / f"{name}.png", pictures[name])
            write_whole(folder / "figures" / f"{name}.pdf", pdf)
    if LOGS not in failures:
        with failures.noted(LOGS):
            write_logs(pictures)
    if failures:
        again = overview.command_for("report", folder)
        logging.getLogger(__name__).warning(f"{failures.notice()} No row is lost. To try again: {again}")
    return failures


def _figure_names(sweep: SweepViews, wanted: Iterable[str]) -> list[str]:
    charts = sweep.charts
    names = [name for name in wanted if name in charts.names] or charts.opening
    present = [name for name in charts.names if (sweep.folder / "figures" / f"{name}.png").exists()]
    return list(dict.fromkeys(names + present))
