"""The `sweep` command."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig

from perceptron_lab.cli import hydra_app
from perceptron_lab.cli.arguments import Parser, request_from
from perceptron_lab.config.composer import Composer, clear_errors, quoted
from perceptron_lab.config.grammar import axis
from perceptron_lab.config.repeating import Repeat
from perceptron_lab.config.request import Request
from perceptron_lab.errors import InputError
from perceptron_lab.keys import as_text
from perceptron_lab.text import pasteable
lazy from perceptron_lab.api.own_parts import with_own_parts
lazy from perceptron_lab.api.planning import begin
lazy from perceptron_lab.api.results import Sweep
lazy from perceptron_lab.cli.folders import finish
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
            request.resolve()
        with clear_errors():
            overrides = request.as_hydra_overrides() if printing or options.words else []
            hydra_app.run_hydra(request.composer, [*overrides, *printing, *(options.for_hydra or ())])
    elif options.multirun:
        _multirun(request, [f"--config-dir={options.config_dir}"] * bool(options.config_dir))
    else:
        _run(request, arguments)


def _repeat(folder: Path, changes: Request, arguments: Sequence[str]) -> None:
    earlier = Sweep(Store(folder), Sources())
    _run(Repeat.of(earlier.plan.spec, changes), arguments, earlier=earlier)


def _run(request: Request, arguments: Sequence[str], may_launch: bool = True, earlier: Sweep | None = None) -> None:
    again = [each for each in arguments if not each.lstrip("+").startswith("hydra.run.dir=")]
    named, (request, parts) = request.values, with_own_parts(request)
    sources, launcher = Sources(parts=parts), request.composer.launcher if may_launch else None
    store = begin(request, sources, pasteable(["python", "-m", "perceptron_lab", "sweep", *again]), launcher)

    finish(store, sources, request.composer if may_launch else None, earlier=earlier, named=named)


def _multirun(request: Request, flags: list[str]) -> None:
    """Hydra's own meaning: a job and a folder for each combination of the values on the command line."""
    request.resolve()
    keys = list(request.values)
    # Each value travels as text under a key of its own, so that Hydra's lexer and our grammar never clash.
    texts = [[as_text(value) for value in axis(key, request.values[key])] for key in keys]
    axes = [
        f"+job.{key.replace('.', '-')}={','.join(map(quoted, each))}" for key, each in zip(keys, texts, strict=True)
    ]

    def job(config: Any) -> None:
        values = {key: config.job[key.replace(".", "-")] for key in keys}
        own = dataclasses.replace(request, values=values, folder=HydraConfig.get().runtime.output_dir)
        _run(own, [*flags, *request.composer.overrides, *(f"{k}={v}" for k, v in values.items())], may_launch=False)

    hydra_app.run_hydra(request.composer, [*axes, "--multirun"], job)
