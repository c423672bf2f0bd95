"""One sweep of the command line, from its request to its last view."""

from collections.abc import Sequence

from perceptron_lab.config.request import Request
from perceptron_lab.text import pasteable
lazy from perceptron_lab.api.own_parts import with_own_parts
lazy from perceptron_lab.api.planning import begin
lazy from perceptron_lab.cli.folders import finish
lazy from perceptron_lab.sweeps.sources import Sources


def run_sweep(
    request: Request, arguments: Sequence[str], sources: Sources | None = None, may_launch: bool = True
) -> None:
    """Begin a sweep, and finish it. `arguments` are those of its command, which the manifest records."""
    named = request.values
    sources = sources or Sources()
    request, sources.parts = with_own_parts(request)
    again = [each for each in arguments if not each.lstrip("+").startswith("hydra.run.dir=")]
    command = pasteable(["python", "-m", "perceptron_lab", "sweep", *again])
    composer = request.composer if may_launch else None
    store = begin(request, sources, command, composer.launcher if composer else None)
    finish(store, sources, composer, named=named)
