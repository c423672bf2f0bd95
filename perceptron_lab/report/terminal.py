"""What a sweep prints. Text goes through `Text`, so a name with brackets is never taken for markup."""

import os
import shutil
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn, TimeRemainingColumn
from rich.table import Table
from rich.text import Text

from perceptron_lab.analysis import findings, laws
from perceptron_lab.analysis.outcome import Outcome
from perceptron_lab.report import overview
from perceptron_lab.sweeps.plan import Plan
from perceptron_lab.text import pasteable, printable

MOST_SENTENCES = 8


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Nobody is reading any more, as after `| head -1`, but the sweep must still be finished."""
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _console() -> Console:
    return _Console(highlight=False, width=None if sys.stdout.isatty() else 160)


def say(text: str = "", style: str = "", wrap: bool = False) -> None:
    """Only prose is wrapped: a path or a command must stay in one piece to be copied."""
    _console().print(Text(printable(text), style), soft_wrap=not (wrap and sys.stdout.isatty()))


def print_table(rows: Sequence[Mapping[str, str]], left: int = 1) -> None:
    """The first `left` columns are words; the rest are numbers."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for index, name in enumerate(rows[0]):
        table.add_column(Text(printable(name)), justify="left" if index < left else "right", overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row.values()))
    _console().print(table)


def print_plan(plan: Plan, device: str, folder: Path) -> None:
    _say_some(plan.descriptions(), "manifest.json")
    origin = f" (experiment={plan.spec.experiment})" if plan.spec.experiment else ""
    say(f"Sweep of {plan.runs:,} perceptron{'s' * (plan.runs > 1)}{origin}", "bold")
    lines = overview.plan_lines(plan)
    for key, values in lines:
        say(f"  {key:{max(len(key) for key, _ in lines)}}  {values}")
    if plan.history_stride > 1:
        say(f"The grid is so wide that a history is kept for one setting in {plan.history_stride:,}.")
    size = f"{plan.disk_bytes / 1e9:,.1f} GB" if plan.disk_bytes >= 1e9 else f"{plan.disk_bytes / 1e6:.0f} MB"
    say(f"Training on {device}.", wrap=True)
    say(f"Writing to {folder}, which needs at most {size} of disk.")
    _say_where_to_watch(folder)


@contextmanager
def progress_bar(total: int) -> Iterator[Callable[[float], None]]:
    """Gives a function to call with the perceptrons done so far. It draws nothing when piped."""
    console = Console(stderr=True)
    columns = (BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), "elapsed,", TimeRemainingColumn(), "left")
    is_watched = sys.stdout.isatty() and console.is_terminal
    with Progress(*columns, console=console, transient=True, disable=not is_watched, refresh_per_second=4) as bar:
        task = bar.add_task("", total=total)
        yield lambda done: bar.update(task, completed=done)


def print_outcome(outcome: Outcome) -> None:
    say()
    if outcome.groups:
        print_table(overview.best_rate_table(outcome), left=2)
        if notes := overview.table_notes(outcome):
            say(notes, "dim", wrap=True)
        say()
    _say_some(findings.data_findings(outcome), "report.html")
    _say_some([f"{groups}: {sentence}" for groups, sentence in overview.explanations(outcome)], "report.html")
    _say_some(laws.scaling_laws(outcome), "report.html")
    _say_some([*map(str, outcome.winners)], "report.html", "bold")
    for sentence in overview.caveats(outcome):
        say(sentence, "bold", wrap=True)


def print_views(folder: Path, has_page: bool) -> None:
    say()
    if has_page:
        say(f"Report:       {folder / 'report.html'}")
    _say_where_to_watch(folder)


def _say_where_to_watch(folder: Path) -> None:
    say(f"TensorBoard:  {_tensorboard_program()} --logdir {pasteable([str(folder)])}")
    say("              then open http://localhost:6006/#perceptrons")


def _say_some(sentences: Sequence[str], rest_is_in: str, style: str = "") -> None:
    for sentence in sentences[:MOST_SENTENCES]:
        say(sentence, style, wrap=True)
    if len(sentences) > MOST_SENTENCES:
        say(f"... and {len(sentences) - MOST_SENTENCES} more in {rest_is_in}")


def _tensorboard_program() -> str:
    """This environment's own, which is not on the PATH when scripts/lab is used."""
    own = shutil.which("tensorboard", path=Path(sys.executable).parent)
    if not own or own == shutil.which("tensorboard"):
        return "tensorboard"
    return pasteable([os.path.relpath(own) if Path(own).is_relative_to(Path.cwd()) else own])
