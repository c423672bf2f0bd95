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
from perceptron_lab.report import overview, plan_text
from perceptron_lab.sweeps.plan import Plan
from perceptron_lab.text import counted, pasteable, printable

MOST_SENTENCES = 8  # of one kind
PIPED_WIDTH = 160  # characters
MEGABYTE = 1e6
GIGABYTE = 1e9


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Discard all further output. Nobody reads it, as after `| head -1`, but the sweep must still be finished."""
        nowhere = os.open(os.devnull, os.O_WRONLY)
        os.dup2(nowhere, sys.stdout.fileno())


def _console() -> Console:
    width = None if sys.stdout.isatty() else PIPED_WIDTH
    return _Console(highlight=False, width=width)


def say(text: str = "", style: str = "", wrap: bool = False) -> None:
    """Print a line. Only prose should `wrap`: a path or a command must stay in one piece to be copied."""
    wraps = wrap and sys.stdout.isatty()
    _console().print(Text(printable(text), style), soft_wrap=not wraps)


def print_table(rows: Sequence[Mapping[str, str]], left: int = 1) -> None:
    """Print rows under their keys. The first `left` columns are words, and the rest are numbers."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for index, heading in enumerate(rows[0]):
        table.add_column(Text(printable(heading)), justify="left" if index < left else "right", overflow="fold")
    for row in rows:
        cells = [Text(printable(cell)) for cell in row.values()]
        table.add_row(*cells)
    _console().print(table)


def print_plan(plan: Plan, device: str, folder: Path) -> None:
    """Print what is about to be trained, and where."""
    _say_some(plan.descriptions(), "manifest.json")
    origin = f" (experiment={plan.spec.experiment})" if plan.spec.experiment else ""
    say(f"Sweep of {counted(plan.runs, 'perceptron')}{origin}", "bold")
    lines = plan_text.plan_lines(plan)
    key_width = max(len(key) for key, _ in lines)
    for key, values in lines:
        say(f"  {key:{key_width}}  {values}")
    if plan.history_stride > 1:
        say(f"The grid is so wide that a history is kept for one setting in {plan.history_stride:,}.")
    say(f"Training on {device}.", wrap=True)
    say(f"Writing to {folder}, which needs at most {_size_text(plan.disk_bytes)} of disk.")
    _say_where_to_watch(folder)


def _size_text(size: float) -> str:
    if size >= GIGABYTE:
        return f"{size / GIGABYTE:,.1f} GB"
    return f"{size / MEGABYTE:.0f} MB"


@contextmanager
def progress_bar(total: int) -> Iterator[Callable[[float], None]]:
    """Show a bar, and give a function to call with the perceptrons done so far. It draws nothing when piped."""
    console = Console(stderr=True)
    columns = (BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), "elapsed,", TimeRemainingColumn(), "left")
    is_watched = sys.stdout.isatty() and console.is_terminal
    with Progress(*columns, console=console, transient=True, disable=not is_watched, refresh_per_second=4) as bar:
        task = bar.add_task("", total=total)
        yield lambda done: bar.update(task, completed=done)


def print_outcome(outcome: Outcome) -> None:
    """Print the table of best rates, and the findings."""
    say()
    if outcome.groups:
        print_table(overview.best_rate_table(outcome), left=2)
        note = overview.table_note(outcome)
        if note:
            say(note, "dim", wrap=True)
        say()
    _say_some(findings.data_findings(outcome), "report.html")
    _say_some(overview.explanation_lines(outcome), "report.html")
    _say_some(laws.scaling_laws(outcome), "report.html")
    _say_some(overview.winner_sentences(outcome), "report.html", "bold")
    for sentence in overview.caveats(outcome):
        say(sentence, "bold", wrap=True)


def print_views(folder: Path, has_page: bool) -> None:
    """Print where to look at a sweep."""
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
    """The command for this environment's TensorBoard, which is not on the PATH when scripts/lab is used."""
    program = shutil.which("tensorboard", path=Path(sys.executable).parent)
    if not program or program == shutil.which("tensorboard"):
        return "tensorboard"
    if Path(program).is_relative_to(Path.cwd()):
        program = os.path.relpath(program)
    return pasteable([program])
