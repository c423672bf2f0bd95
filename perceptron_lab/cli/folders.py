"""The commands that work on an existing folder: `resume` and `report`."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from perceptron_lab.api.completion import complete, restore_commentary
from perceptron_lab.api.own_parts import own_parts
from perceptron_lab.api.placement import Machine
from perceptron_lab.api.results import Sweep
from perceptron_lab.backends import open_backend
from perceptron_lab.cli import hydra_app
from perceptron_lab.cli.arguments import Parser, moved_files, request_from
from perceptron_lab.config.composer import Composer
from perceptron_lab.config.grammar import axis
from perceptron_lab.errors import InputError
from perceptron_lab.keys import PATH_KEYS
from perceptron_lab.learning.parts import MODULES
from perceptron_lab.report import overview, renderer, terminal, views
from perceptron_lab.report.charts.catalogue import CHARTS
from perceptron_lab.report.page import side_by_side
from perceptron_lab.report.page.standalone import standalone
from perceptron_lab.report.page.sweep import SweepViews
from perceptron_lab.sweeps.files import dated_folder
from perceptron_lab.sweeps.sources import Sources
from perceptron_lab.sweeps.store import Store
from perceptron_lab.writing import write_whole


def resume(arguments: Sequence[str]) -> None:
    parser = Parser("resume", "Finish a sweep that was interrupted.")
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.with_configs(
        "KEY=VALUE",
        "threads, device, dataset.path if the file has moved, or a launcher's keys such as hydra/launcher=joblib",
    )
    options = parser.parse_intermixed_args(arguments)
    store, request = Store(options.folder), request_from(options, options.words)
    if others := request.values.keys() - {"device", "threads", *PATH_KEYS, *MODULES}:
        raise InputError(f"resume cannot change {min(others)}. It takes threads, device, files and a launcher's keys.")
    if store.is_done():
        terminal.say(f"{store.path} is finished. There is nothing to do.")
    else:
        machine = Machine(
            **{key: axis(key, text)[0] for key, text in request.values.items() if key in ("device", "threads")}
        )
        finish(
            store,
            Sources(parts=own_parts(request.values), moved_files=moved_files(request)),
            request.composer,
            machine,
            named=request.values,
        )


def report(arguments: Sequence[str]) -> int:
    parser = Parser("report", "Rebuild a sweep's page and TensorBoard logs, and draw every figure that suits it.")
    parser.add_argument(
        "folders", type=Path, nargs="+", metavar="DIR", help="several are set side by side, in one page"
    )
    parser.add_argument("--with-text", action="store_true", help="let the page hold your rows' text, and whole paths")
    options = parser.parse_intermixed_args(arguments)
    folders = options.folders
    renderer.start_early()
    if folders[1:]:
        sweeps = [Sweep(Store(folder), Sources()).views(str(place)) for place, folder in enumerate(folders)]
        _compare(sweeps, options.with_text)
        return 0
    store, sources = Store(folders[0]), Sources()
    opened = Sweep(store, sources)
    if not store.missing_tables():
        restore_commentary(store, sources)
    terminal.print_outcome(opened)
    failures = views.write_views(opened.views(), CHARTS, options.with_text)
    terminal.print_views(opened.path, has_page=views.PAGE not in failures)
    if opened.partial:
        terminal.say(f"To finish it: {overview.command_for('resume', opened.path)}")
    return 1 if failures else 0


def _compare(sweeps: Sequence[SweepViews], with_text: bool) -> None:
    for row in side_by_side.differences(sweeps):
        terminal.say(f"{row['sweep']}: {row['folder']}", "bold")
        terminal.say(f"   {'; '.join(side_by_side.telling_keys(row))}".rstrip(), wrap=True)
    if pairs := side_by_side.paired_rows(sweeps):
        terminal.print_table(pairs, left=2)
        terminal.say(side_by_side.ON_PAIRS, "dim", wrap=True)
    page = standalone(sweeps, with_text)
    write_whole(path := dated_folder("comparison") / "report.html", page)
    terminal.say(f"Report: {path}")


def finish(
    store: Store,
    sources: Sources,
    composer: Composer | None,
    machine: Machine | None = None,
    named: Mapping[str, Any] | None = None,
) -> None:
    """Train what is missing in front of the user. The composer may name a launcher, and `named` the user's files."""
    plan, machine = store.manifest.plan, machine or Machine()
    try:
        if launch := composer and hydra_app.shard_launch(
            composer, store, machine.threads, sources.moved_files, named or {}
        ):
            where = f"{store.manifest.device}, in {plan.shards} shard{'s' * (plan.shards > 1)}"
        else:
            trainer, widths = (machine.trainer(store, sources), {each.features for each in plan.outlines.values()})
            where = " and ".join({open_backend(trainer.device, n, trainer.threads).description for n in widths})
        terminal.print_plan(plan, where, store.path)
        with ExitStack() as bar:

            def announce(done: Sweep) -> None:
                bar.close()
                stages = (f"{stage} {seconds:.1f} s" for stage, seconds in done.seconds.items())
                terminal.say(f"{', '.join(stages).capitalize()}.")
                failures = views.Failures()
                with failures.noted("the findings"):
                    terminal.print_outcome(done)
                if failures:
                    terminal.say(failures.notice())

            show_progress = bar.enter_context(terminal.progress_bar(plan.runs))
            done = complete(store, sources, machine, show_progress, launch or None, announce=announce)
    except (KeyboardInterrupt, OSError, MemoryError) as error:
        error.add_note(f"Finished work is kept. To go on: {overview.command_for('resume', store.path)}")
        raise
    terminal.print_views(store.path, has_page=views.PAGE not in done.failed_views)
