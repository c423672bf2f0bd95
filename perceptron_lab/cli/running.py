"""One sweep of the command line, from its request to its last view."""

from collections.abc import Sequence

from perceptron_lab.config.composer import key_of
from perceptron_lab.config.request import FOLDER_KEY, Request
from perceptron_lab.text import command_line
lazy from perceptron_lab.api.own_parts import with_own_parts
lazy from perceptron_lab.api.placement import Machine
lazy from perceptron_lab.api.planning import begin
lazy from perceptron_lab.cli.finishing import finish
lazy from perceptron_lab.sweeps.sources import Sources


def run_sweep(
    request: Request, arguments: Sequence[str], sources: Sources | None = None, may_launch: bool = True
) -> None:
    """Begins a sweep, and finishes it. `arguments` are those of its command, which the manifest records."""
    typed_keys = request.values
    sources = sources or Sources()
    request, sources.parts = with_own_parts(request)
    repeatable = [word for word in arguments if key_of(word) != FOLDER_KEY]
    composer = request.composer if may_launch else None
    launcher = composer.launcher if composer else None
    store = begin(request, sources, command_line("sweep", *repeatable), launcher)
    finish(store, sources, Machine(), composer, typed_keys)
