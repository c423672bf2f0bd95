"""The `report` command."""

from collections.abc import Sequence
from pathlib import Path

from perceptron_lab.api.completion import write_derived_files
from perceptron_lab.api.results import OpenedSweep
from perceptron_lab.cli.arguments import Parser
from perceptron_lab.report import renderer, terminal, views
from perceptron_lab.report.charts.catalogue import CHARTS
from perceptron_lab.report.page import side_by_side
from perceptron_lab.report.page.standalone import standalone
from perceptron_lab.sweeps.files import dated_folder
from perceptron_lab.sweeps.sources import Sources
from perceptron_lab.sweeps.store import Store
from perceptron_lab.text import command_line
from perceptron_lab.writing import write_whole


def report(arguments: Sequence[str]) -> int:
    """Rebuilds one sweep's views, or compares several sweeps. Returns 1 if a view failed."""
    parser = Parser("report", "Rebuild a sweep's page and TensorBoard logs, and draw every figure that suits it.")
    parser.add_argument(
        "folders", type=Path, nargs="+", metavar="DIR", help="several are set side by side, in one page"
    )
    parser.add_argument("--with-text", action="store_true", help="let the page hold your rows' text, and whole paths")
    options = parser.parse_intermixed_args(arguments)
    renderer.start_early()
    if len(options.folders) > 1:
        _compare(options.folders, options.with_text)
        return 0
    failures = _rebuild_views(options.folders[0], options.with_text)
    return 1 if failures else 0


def _rebuild_views(folder: Path, with_text: bool) -> views.Failures:
    store = Store(folder)
    sources = Sources()
    sweep = OpenedSweep(store, sources)
    if not store.missing_tables():
        write_derived_files(store, sources)
    terminal.print_outcome(sweep)
    failures = views.write_views(sweep.views(), CHARTS, with_text)
    terminal.print_views(sweep.path, has_page=views.PAGE not in failures)
    if sweep.partial:
        terminal.say(f"To finish it: {command_line('resume', str(sweep.path))}")
    return failures


def _compare(folders: Sequence[Path], with_text: bool) -> None:
    sweeps = []
    for number, folder in enumerate(folders):
        sweep = OpenedSweep(Store(folder), Sources())
        sweeps.append(sweep.views(str(number)))

    for row in side_by_side.differences(sweeps):
        terminal.say(f"{row['sweep']}: {row['folder']}", "bold")
        keys = "; ".join(side_by_side.telling_keys(row))
        terminal.say(f"   {keys}".rstrip(), wrap=True)
    pairs = side_by_side.paired_rows(sweeps)
    if pairs:
        terminal.print_table(pairs, left=2)
        terminal.say(side_by_side.ON_PAIRS, "dim", wrap=True)

    page = standalone(sweeps, with_text)
    path = dated_folder("comparison") / views.PAGE
    write_whole(path, page)
    terminal.say(f"Report: {path}")
