"""Writes a sweep's figures, page and TensorBoard logs."""

import functools
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

from perceptron_lab.report.page.standalone import standalone
from perceptron_lab.report.page.sweep import SweepViews
from perceptron_lab.report.renderer import render
from perceptron_lab.sweeps.files import refuse_links, write_whole
from perceptron_lab.sweeps.store import VIEWS
lazy from perceptron_lab.report.board import write_board


def write_views(sweep: SweepViews, figures: Iterable[str] = ()) -> None:
    """Of the `figures`, those that suit the sweep become files. If none is named, the opening charts do.

    Those that are already there are drawn again, since they may be of a sweep that was then unfinished.
    """
    folder, charts = sweep.folder, sweep.charts
    refuse_links(folder / name for name in VIEWS)
    (folder / "figures").mkdir(exist_ok=True)
    names = [name for name in figures if name in charts.names] or charts.opening
    names += [name for name in charts.names if name not in names and (folder / "figures" / f"{name}.png").exists()]
    with ThreadPoolExecutor(1) as waiter:  # the renderer's process draws while this one makes the page
        drawn = {name: waiter.submit(render, charts.named(name)) for name in names}
        write_whole(folder / "report.html", standalone([sweep]))
        # Naming write_board imports TensorBoard, which is slow, so that is done meanwhile too.
        write_logs = functools.partial(write_board, sweep.outcome, folder / "tensorboard")
    for name, files in drawn.items():
        for kind, content in zip(("png", "pdf"), files.result(), strict=True):
            write_whole(folder / "figures" / f"{name}.{kind}", content)
    write_logs({name: files.result()[0] for name, files in drawn.items()})
