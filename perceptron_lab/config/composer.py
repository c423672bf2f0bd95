"""Hydra's composition, with one clear error in place of each of its tracebacks."""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import hydra
import yaml
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException, MissingConfigException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from perceptron_lab import catalog
from perceptron_lab.errors import InputError, suggest

DEFAULT_CONFIG = "config"
ENTRY = "perceptron_lab_entry"
DEFAULT_EXPERIMENT = "learning_rate"


def quoted(text: object) -> str:
    """Text as a value that Hydra's lexer takes literally."""
    return "'" + re.sub(r"(\\*)('|$)", lambda found: found[1] * 2 + found[2].replace("'", r"\'"), str(text)) + "'"


def key_of(override: str) -> str:
    return override.partition("=")[0].lstrip("+")


def is_several_experiments(override: str) -> bool:
    return bool(re.match(r"\+*experiment=.*[,(]", override))


def literal(value: Any) -> Any:
    """A value that OmegaConf takes as it is, though it is text with `${` in it."""
    if not isinstance(value, str):
        return value
    return re.sub(r"(\\*)\$\{", lambda found: found[1] * 2 + r"\${", value)


@dataclass(frozen=True)
class Composer:
    name: str = DEFAULT_CONFIG
    user_dir: Path | None = None
    overrides: tuple[str, ...] = ()  # those that only Hydra understands: experiment=..., hydra/launcher=...

    @property
    def folders(self) -> list[Path]:
        """The user's comes first, so that a file there wins over a built-in of the same name."""
        return [self.user_dir.absolute(), catalog.CONFIG_DIR] if self.user_dir else [catalog.CONFIG_DIR]

    @property
    def is_built_in(self) -> bool:
        return not any((folder / f"{self.name}.yaml").exists() for folder in self.folders[:-1])

    def primary(self) -> str:
        """Hydra wants its primary config in the first folder or in its store, so ours is entered from there."""
        if not (self.user_dir and self.is_built_in):
            return self.name
        ConfigStore.instance().store(name=ENTRY, node={"defaults": [self.name, "_self_"]})
        return ENTRY

    @property
    def has_only_our_files(self) -> bool:
        return not self.user_dir and not any("searchpath" in each for each in self.overrides)

    def with_experiment(self, name: str) -> Composer:
        return replace(self, overrides=(*self.overrides, f"experiment={name}"))

    def hydra_overrides(self) -> list[str]:
        overrides = [each.replace("+experiment=", "experiment=") for each in self.overrides]
        overrides = ["~experiment" if each == "experiment=null" else each for each in overrides]
        if self.is_built_in and not any(re.match("~?experiment", each) for each in overrides):
            overrides.append(f"experiment={DEFAULT_EXPERIMENT}")
        if self.user_dir:
            overrides.append(f"hydra.searchpath=[{quoted(f'file://{catalog.CONFIG_DIR}')}]")
        return [each for each in overrides if each != "~experiment"]

    def hydra_arguments(self) -> list[str]:
        """The flags that make `@hydra.main` see the same configs."""
        return [f"--config-path={self.folders[0]}", f"--config-name={self.primary()}"]

    def options_of(self, group: str) -> list[str]:
        return sorted({path.stem for folder in self.folders for path in (folder / group).glob("*.yaml")})

    def check_option(self, group: str, option: Any) -> None:
        if not any((folder / group / f"{option}.yaml").is_file() for folder in self.folders):
            hint = suggest(str(option), self.options_of(group))
            if group == "dataset" and re.search(r"[./]", str(option)):
                hint = f"For a file, use dataset=file dataset.path={option}"
            raise InputError(f"There is no {group or 'config'} called {option}. {hint}")

    @cached_property
    def config(self) -> DictConfig:
        """With Hydra's own section."""
        return self._compose(self.primary(), self.hydra_overrides(), with_hydra=True)

    @cached_property
    def tree(self) -> dict[str, Any]:
        """The config as plain values, with `${...}` left as text. Callers share it, so must not change it."""
        return as_dict(self.config)

    @property
    def launcher(self) -> str | None:
        """Its kind, whatever its config is called: joblib, local or slurm. None if jobs would run right here."""
        kind = self.config.hydra.launcher._target_.rpartition(".")[2].removesuffix("Launcher").lower()
        return None if kind == "basic" else kind

    @property
    def is_multirun(self) -> bool:
        return self.config.hydra.mode is RunMode.MULTIRUN

    def with_option(self, group: str, option: str) -> dict[str, Any]:
        """The group's keys when this option is chosen in place of the config's own."""
        overrides = [*self.hydra_overrides(), f"{group}={option}"]
        return as_dict(self._compose(self.primary(), overrides, with_hydra=False))[group]

    def option(self, group: str, option: str) -> dict[str, Any]:
        """The keys of one option's file, by itself."""
        search_path = [each for each in self.hydra_overrides() if each.startswith("hydra.searchpath")]
        return as_dict(self._compose(None, [*search_path, f"+{group}={option}"], False)).get(group, {})

    def _compose(self, name: str | None, overrides: Sequence[str], with_hydra: bool) -> DictConfig:
        if self.user_dir and not self.user_dir.is_dir():
            raise InputError(f"--config-dir {self.user_dir} is not a folder.")
        self.check_option("", self.name)
        for override in overrides:
            if is_several_experiments(override):
                raise InputError(
                    f"{override} names several experiments. `sweep --multirun` runs them; all else takes one."
                )
            if override.startswith("+") and key_of(override).startswith("hydra.sweeper.params"):
                raise InputError(
                    "hydra.sweeper.params is for a config. On the command line, give an axis as KEY=VALUES."
                )
            if override.startswith("experiment="):
                self.check_option("experiment", override.partition("=")[2])
        folder = str(self.folders[0])
        with clear_errors(), _own_hydra(), hydra.initialize_config_dir(folder, "perceptron_lab", version_base="1.3"):
            return hydra.compose(name, list(overrides), return_hydra_config=with_hydra)


def as_dict(config: Any) -> dict[str, Any]:
    return OmegaConf.to_container(config)  # type: ignore[return-value]


@contextmanager
def _own_hydra() -> Iterator[None]:
    """A notebook or an application may have a Hydra of its own, which must be left as it was."""
    theirs = GlobalHydra.instance().hydra
    GlobalHydra.instance().clear()
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", message="(?s).*Defaults list is missing `_self_`")
            yield
    finally:
        GlobalHydra.instance().hydra = theirs


@contextmanager
def clear_errors() -> Iterator[None]:
    try:
        yield
    except (yaml.YAMLError, UnicodeDecodeError) as error:
        raise InputError(f"A config is not valid YAML in UTF-8: {' '.join(str(error).split())}") from None
    except MissingConfigException as error:
        hint = suggest(str(error.missing_cfg_file).rpartition("/")[2], error.options) if error.options else ""
        if "launcher" in str(error.missing_cfg_file):
            hint += " The submitit and joblib launchers come with the `cluster` extra."
        raise InputError(f"There is no config called {error.missing_cfg_file}. {hint}") from None
    except (HydraException, OmegaConfBaseException, OSError, ValueError) as error:
        if isinstance(error, InputError | BrokenPipeError):
            raise
        lines = [line for line in (str(error) or str(error.__cause__)).splitlines() if line.strip()]
        cause = " ".join(lines[: 2 if lines[0].endswith(":") else 1])
        hint = ". Several options of a group go under `sweep`, or as text: `rule: perceptron,hinge`."
        raise InputError(f"The config cannot be used: {cause}{hint * ('Cannot merge' in cause)}") from None
