"""The `sweep` command."""

import argparse
import functools
from collections.abc import Sequence
from pathlib import Path

from perceptron_lab.cli import hydra_app
from perceptron_lab.cli.arguments import Parser, request_from
from perceptron_lab.cli.running import run_sweep
from perceptron_lab.config.composer import DEFAULT_CONFIG, clear_errors, is_several_experiments
from perceptron_lab.config.repeating import Repeat
from perceptron_lab.config.request import Request
from perceptron_lab.configuration import PATH_KEYS
from perceptron_lab.errors import InputError
lazy from perceptron_lab.cli.multirun import multirun
lazy from perceptron_lab.sweeps.sources import Sources
lazy from perceptron_lab.sweeps.store import Store

HYDRA_SWITCHES = (("--help", "-h"), ("--hydra-help",), ("--resolve",), ("--version",))


def sweep(arguments: Sequence[str]) -> None:
    """Runs a sweep, several sweeps or an earlier one again; or has Hydra print its help or the config."""
    options = _parser().parse_intermixed_args(arguments)
    request = request_from(options, options.words)
    asks_hydra = bool(options.hydra_switches or _printing_flags(options))
    if options.earlier and (asks_hydra or options.multirun):
        raise InputError(
            "--from goes with keys alone, not with Hydra's flags. The folder's manifest.json has its config."
        )
    if options.earlier:
        _repeat(options.earlier, request, arguments)
    elif asks_hydra:
        _let_hydra_print(options, request)
    elif _is_multirun(options, request):
        multirun(options.words, _config_flags(options), functools.partial(request_from, options))
    else:
        run_sweep(request, arguments)


def _parser() -> Parser:
    """It has no help of its own, since Hydra prints that from the configs."""
    parser = Parser("sweep", None, add_help=False)
    parser.add_config_arguments("KEY=VALUES", "")
    parser.add_argument("--from", dest="earlier", type=Path, metavar="DIR")
    parser.add_argument("--multirun", "-m", action="store_true")
    for spellings in HYDRA_SWITCHES:
        parser.add_argument(*spellings, dest="hydra_switches", action="append_const", const=spellings[0], default=[])
    parser.add_argument("--cfg", "-c", choices=["job", "hydra", "all"])
    parser.add_argument("--package", "-p")
    parser.add_argument("--info", "-i", nargs="?", const="all")
    return parser


def _printing_flags(options: argparse.Namespace) -> list[str]:
    """The flags that ask Hydra to print a config."""
    values = {"--cfg": options.cfg, "--package": options.package, "--info": options.info}
    return [f"{flag}={value}" for flag, value in values.items() if value]


def _let_hydra_print(options: argparse.Namespace, request: Request) -> None:
    if "--hydra-help" in options.hydra_switches:
        hydra_app.run_hydra_without_configs(["--hydra-help"])
        return
    printing_flags = _printing_flags(options)
    shows_keys = bool(printing_flags or options.words)
    if shows_keys:
        request.spec()  # so that a bad key gets our error, and not Hydra's
    with clear_errors():
        overrides = request.as_hydra_overrides() if shows_keys else []
        hydra_app.run_hydra(request.composer, [*overrides, *printing_flags, *options.hydra_switches])


def _is_multirun(options: argparse.Namespace, request: Request) -> bool:
    """Whether the flag or the config asks for it. No config can be composed for several experiments at once."""
    words = [word for word in options.words if not is_several_experiments(word)]
    if words != options.words:
        request = request_from(options, words)
    return options.multirun or request.composer.is_multirun


def _config_flags(options: argparse.Namespace) -> list[str]:
    """The flags that choose the same configs again."""
    flags = []
    if options.config_dir:
        flags.append(f"--config-dir={options.config_dir}")
    if options.config_name != DEFAULT_CONFIG:
        flags.append(f"--config-name={options.config_name}")
    return flags


def _repeat(folder: Path, changes: Request, arguments: Sequence[str]) -> None:
    """Runs a folder's sweep again, with some keys changed. Its data is found, and read, as `resume` would."""
    store = Store(folder)
    plan = store.manifest.plan
    sources = Sources(folder=store.path, earlier=plan.data_infos)
    names_other_data = any(key == "dataset" or key in PATH_KEYS for key in changes.values)
    new_paths = {}
    for path in plan.spec.paths():
        digest = store.manifest.file_hashes[path]
        if names_other_data or Path(path).exists():  # a file that has changed is read anew
            new_paths[path] = sources.place_of(path, digest) or path
        else:
            new_paths[path] = sources.find(path, digest)
    request = Repeat.of(plan.spec.with_paths(new_paths), changes)
    run_sweep(request, arguments, sources)
