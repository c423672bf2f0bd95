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

from perceptron_lab import catalog, configuration
from perceptron_lab.config import built_ins
from perceptron_lab.errors import InputError, suggest

DEFAULT_CONFIG = "config"
ENTRY = "perceptron_lab_entry"
DEFAULT_EXPERIMENT = "learning_rate"
SEARCH_PATH_KEY = "hydra.searchpath"


def quoted(text: object) -> str:
    """Return text as a value that Hydra's lexer takes literally."""
    # Backslashes count as escapes only before a quote, and the closing quote is one.
    escaped = re.sub(r"(\\*)('|$)", lambda match: match[1] * 2 + match[2].replace("'", r"\'"), str(text))
    return f"'{escaped}'"


def literal(value: Any) -> Any:
    """Return a value that OmegaConf takes as it is, though it be text with `${` in it."""
    if not isinstance(value, str):
        return value
    return re.sub(r"(\\*)\$\{", lambda match: match[1] * 2 + r"\${", value)


def key_of(override: str) -> str:
    return override.partition("=")[0].lstrip("+")


def is_several_experiments(override: str) -> bool:
    return bool(re.match(r"\+*experiment=.*[,(]", override))


def as_dict(config: Any) -> dict[str, Any]:
    return OmegaConf.to_container(config)  # type: ignore[return-value]


@dataclass(frozen=True)
class Composer:
    """Which configs Hydra is to compose, and what comes of them."""

    name: str = DEFAULT_CONFIG
    user_dir: Path | None = None
    overrides: tuple[str, ...] = ()  # those that only Hydra understands: experiment=..., hydra/launcher=...

    @property
    def folders(self) -> list[Path]:
        """The folders of configs. The user's comes first, so that a file there wins over a built-in of its name."""
        return [self.user_dir.absolute(), catalog.CONFIG_DIR] if self.user_dir else [catalog.CONFIG_DIR]

    @property
    def is_built_in(self) -> bool:
        """Whether the main config is ours."""
        return not (self.user_dir and (self.user_dir / f"{self.name}.yaml").exists())

    @property
    def has_only_our_files(self) -> bool:
        return not self.user_dir and SEARCH_PATH_KEY not in map(key_of, self.overrides)

    @property
    def names_experiment(self) -> bool:
        return "experiment" in map(key_of, self.overrides)

    def with_experiment(self, name: str) -> Composer:
        return replace(self, overrides=(*self.overrides, f"experiment={name}"))

    def primary(self) -> str:
        """Return the name of Hydra's primary config.

        Hydra wants that in the first folder or in its store, so behind a user's folder ours is entered from the store.
        """
        if not (self.user_dir and self.is_built_in):
            return self.name
        ConfigStore.instance().store(name=ENTRY, node={"defaults": [self.name, "_self_"]})
        return ENTRY

    def hydra_overrides(self) -> list[str]:
        """Return the overrides as Hydra must have them: with the default experiment, and with our search path."""
        overrides = [override.replace("+experiment=", "experiment=") for override in self.overrides]
        if self.is_built_in and not any(re.match("~?experiment", override) for override in overrides):
            overrides.append(f"experiment={DEFAULT_EXPERIMENT}")
        overrides = [override for override in overrides if override not in ("experiment=null", "~experiment")]
        overrides = [override for override in overrides if key_of(override) != SEARCH_PATH_KEY]
        return [*overrides, self._search_path()]

    def hydra_arguments(self) -> list[str]:
        """Return the flags that make `@hydra.main` see the same configs."""
        return [f"--config-path={self.folders[0]}", f"--config-name={self.primary()}"]

    def options_of(self, group: str) -> list[str]:
        """Return the names of a group's options: those that are built in, and those that have a file."""
        names = {path.stem for folder in self.folders for path in (folder / group).glob("*.yaml")}
        return sorted(names.union(_built_in_options(group)))

    def check_option(self, group: str, option: str) -> None:
        """Refuse an option that there is not. The main config is an option of the group with no name."""
        has_file = any((folder / group / f"{option}.yaml").is_file() for folder in self.folders)
        if has_file or option in _built_in_options(group):
            return
        hint = suggest(option, self.options_of(group))
        if group == "dataset" and re.search(r"[./]", option):
            hint = f"For a file, use dataset=file dataset.path={option}"
        if group in configuration.GROUPS and option.endswith(".py"):
            hint = f"For a function in that file, use {group}={option}:NAME"
        raise InputError(f"There is no {group or 'config'} called {option}. {hint}")

    @cached_property
    def config(self) -> DictConfig:
        """The composed config, with Hydra's own section."""
        return self._compose(self.primary(), self.hydra_overrides(), with_hydra=True)

    @cached_property
    def tree(self) -> dict[str, Any]:
        """The config as plain values, with `${...}` left as text. Callers share it, so must not change it."""
        return as_dict(self.config)

    @property
    def launcher(self) -> str | None:
        """The kind of launcher, whatever its config is called: joblib, local or slurm. None if jobs would run here."""
        class_name = self.config.hydra.launcher._target_.rpartition(".")[2]
        kind = class_name.removesuffix("Launcher").lower()
        return None if kind == "basic" else kind

    @property
    def is_multirun(self) -> bool:
        return self.config.hydra.mode is RunMode.MULTIRUN

    def with_option(self, group: str, option: str) -> dict[str, Any]:
        """Return the group's keys when this option is chosen in place of the config's own."""
        overrides = [*self.hydra_overrides(), f"{group}={option}"]
        return as_dict(self._compose(self.primary(), overrides, with_hydra=False))[group]

    def option(self, group: str, option: str) -> dict[str, Any]:
        """Return the keys of one option, by itself."""
        overrides = [self._search_path(), f"+{group}={option}"]
        return as_dict(self._compose(None, overrides, with_hydra=False)).get(group, {})

    def _search_path(self) -> str:
        """Return the override that lists where Hydra looks after the first folder: ours, then any of the user's."""
        places = [quoted(f"file://{folder}") for folder in self.folders[1:]]
        places.append(quoted(built_ins.SEARCH_PATH))
        for override in self.overrides:
            if key_of(override) == SEARCH_PATH_KEY:
                places.append(override.partition("=")[2].strip(" []"))
        return f"{SEARCH_PATH_KEY}=[{','.join(filter(None, places))}]"

    def _compose(self, name: str | None, overrides: Sequence[str], with_hydra: bool) -> DictConfig:
        if self.user_dir and not self.user_dir.is_dir():
            raise InputError(f"--config-dir {self.user_dir} is not a folder.")
        self.check_option("", self.name)
        for override in overrides:
            self._check_override(override)
        folder = str(self.folders[0])
        with clear_errors(), _fresh_hydra(), hydra.initialize_config_dir(folder, "perceptron_lab", version_base="1.3"):
            return hydra.compose(name, list(overrides), return_hydra_config=with_hydra)

    def _check_override(self, override: str) -> None:
        if is_several_experiments(override):
            raise InputError(f"{override} names several experiments. `sweep --multirun` runs them; all else takes one.")
        if override.startswith("+") and key_of(override).startswith("hydra.sweeper.params"):
            raise InputError("hydra.sweeper.params is for a config. On the command line, give an axis as KEY=VALUES.")
        if override.startswith("experiment="):
            self.check_option("experiment", override.partition("=")[2])


def _built_in_options(group: str) -> list[str]:
    return configuration.options_of(group) if group in configuration.GROUPS else []


@contextmanager
def _fresh_hydra() -> Iterator[None]:
    """Set aside any Hydra that a notebook or an application has, and leave it as it was."""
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
    """Turn what Hydra, OmegaConf and YAML raise into an `InputError`."""
    try:
        yield
    except InputError, BrokenPipeError:
        raise
    except (yaml.YAMLError, UnicodeDecodeError) as error:
        raise InputError(f"A config is not valid YAML in UTF-8: {' '.join(str(error).split())}") from None
    except MissingConfigException as error:
        raise InputError(_why_missing(error)) from None
    except (HydraException, OmegaConfBaseException, OSError, ValueError) as error:
        raise InputError(_why_unusable(error)) from None


def _why_missing(error: MissingConfigException) -> str:
    path = str(error.missing_cfg_file)
    hint = suggest(path.rpartition("/")[2], error.options) if error.options else ""
    if "launcher" in path:
        hint += " The submitit and joblib launchers come with the `cluster` extra."
    return f"There is no config called {path}. {hint}"


def _why_unusable(error: Exception) -> str:
    message = str(error) or str(error.__cause__)
    lines = [line for line in message.splitlines() if line.strip()]
    cause = " ".join(lines[:2]) if lines[0].endswith(":") else lines[0]
    if "Cannot merge" in cause:
        cause += ". Several options of a group go under `sweep`, or as text: `rule: perceptron,hinge`."
    return f"The config cannot be used: {cause}"
