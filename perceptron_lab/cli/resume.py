"""The `resume` command."""

from collections.abc import Sequence
from pathlib import Path

from perceptron_lab.api.own_parts import own_parts
from perceptron_lab.api.placement import Machine
from perceptron_lab.cli.arguments import Parser, changed_keys, moved_files, request_from
from perceptron_lab.cli.finishing import finish
from perceptron_lab.config.grammar import axis
from perceptron_lab.config.request import Request
from perceptron_lab.errors import InputError
from perceptron_lab.report import terminal
from perceptron_lab.sweeps.sources import Sources
from perceptron_lab.sweeps.store import Store

CHANGEABLE_KEYS = ("device", "threads")


def resume(arguments: Sequence[str]) -> None:
    """Finishes a sweep that was interrupted."""
    parser = Parser("resume", "Finish a sweep that was interrupted.")
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_config_arguments(
        "KEY=VALUE",
        "threads, device, dataset.path if the file has moved, or a launcher's keys such as hydra/launcher=joblib",
    )
    options = parser.parse_intermixed_args(arguments)
    request = request_from(options, options.words)
    refused = changed_keys(request).difference(CHANGEABLE_KEYS)
    if refused:
        raise InputError(f"resume cannot change {min(refused)}. It takes threads, device, files and a launcher's keys.")

    store = Store(options.folder)
    if store.is_done():
        terminal.say(f"{store.path} is finished. There is nothing to do.")
        return
    machine = _machine_from(request)
    sources = Sources(parts=own_parts(request.values), moved_files=moved_files(request.values))
    finish(store, sources, machine, request.composer, request.values)


def _machine_from(request: Request) -> Machine:
    given = {key: axis(key, text)[0] for key, text in request.values.items() if key in CHANGEABLE_KEYS}
    return Machine(**given)
