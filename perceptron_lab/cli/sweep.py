"""The `sweep` command."""

import argparse
import functools
from collections.abc import Sequence
from pathlib import Path

from perceptron_lab.cli import hydra_app
from perceptron_lab.cli.arguments import Parser, request_from
from perceptron_lab.cli.running import run_sweep
from perceptron_lab.config.composer import Composer, clear_errors, is_several_experiments
from perceptron_lab.config.repeating import Repeat
from perceptron_lab.config.request import Request
from perceptron_lab.errors import InputError
from perceptron_lab.keys import PATH_KEYS
lazy from perceptron_lab.cli.multirun import multirun
lazy from perceptron_lab.sweeps.sources import Sources
lazy from perceptron_lab.sweeps.store import Store


def sweep(arguments: Sequence[str]) -> None:
    parser = Parser("sweep", None, add_help=False).with_configs("KEY=VALUES", "")
    parser.add_argument("--from", dest="earlier", type=Path, metavar="DIR")
    parser.add_argument("--multirun", "-m", action="store_true")
    for flags in (("--help", "-h"), ("--hydra-help",), ("--resolve",), ("--version",)):
        parser.add_argument(*flags, dest="for_hydra", action="append_const", const=flags[0])
    parser.add_argument("--cfg", "-c", choices=["job", "hydra", "all"])
    parser.add_argument("--package", "-p")
    parser.add_argument("--info", "-i", nargs="?", const="all")
    options = parser.parse_intermixed_args(arguments)
    request = request_from(options, options.words)

    printing = [f"--{name}={value}" for name in ("cfg", "package", "info") if (value := getattr(options, name))]
    if options.earlier and (printing or options.for_hydra or options.multirun):
        raise InputError(
            "--from goes with keys alone, not with Hydra's flags. The folder's manifest.json has its config."
        )
    if options.earlier:
        _repeat(options.earlier, request, arguments)
    elif "--hydra-help" in (options.for_hydra or ()):  # it composes no config, so no experiment can be chosen
        hydra_app.run_hydra(Composer(overrides=("experiment=null",)), ["--hydra-help"])
    elif printing or options.for_hydra:
        if printing or options.words:
            request.spec()
        with clear_errors():
            overrides = request.as_hydra_overrides() if printing or options.words else []
            hydra_app.run_hydra(request.composer, [*overrides, *printing, *(options.for_hydra or ())])
    elif _is_multirun(options, request):
        multirun(options.words, _config_flags(options), functools.partial(request_from, options))
    else:
        run_sweep(request, arguments)


def _is_multirun(options: argparse.Namespace, request: Request) -> bool:
    words = [word for word in options.words if not is_several_experiments(word)]
    composer = request.composer if words == options.words else request_from(options, words).composer
    return options.multirun or composer.is_multirun


def _config_flags(options: argparse.Namespace) -> list[str]:
    flags = [f"--config-dir={options.config_dir}"] if options.config_dir else []
    if options.config_name != "config":
        flags.append(f"--config-name={options.config_name}")
    return flags


def _repeat(folder: Path, changes: Request, arguments: Sequence[str]) -> None:
    """Its data is found, and read, as `resume` would."""
    store = Store(folder)
    plan = store.manifest.plan
    sources = Sources(folder=store.path, earlier=plan.outlines)
    names_other_data = changes.values.keys() & {"dataset", *PATH_KEYS}
    places = {}
    for path in plan.spec.paths():
        digest = store.manifest.file_hashes[path]
        may_be_another = names_other_data or Path(path).exists()  # a file that has changed is read anew
        places[path] = (sources.place_of(path, digest) or path) if may_be_another else sources.find(path, digest)
    run_sweep(Repeat.of(plan.spec.with_paths(places), changes), arguments, sources)
