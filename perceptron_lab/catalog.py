"""The package's own files: the built-in options in configs/, and where compiled code is kept."""

import functools
import os
from pathlib import Path
from typing import Any

import platformdirs
import yaml

from perceptron_lab.errors import InputError, suggest

# A wheel carries configs/ inside the package; a checkout has it alongside.
_PACKAGE = Path(__file__).parent
CONFIG_DIR = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"


def cache_folder() -> Path:
    return Path(os.environ.get("PERCEPTRON_LAB_CACHE") or platformdirs.user_cache_dir("perceptron_lab"))


@functools.cache
def options_of(group: str) -> list[str]:
    return sorted(path.stem for path in (CONFIG_DIR / group).glob("*.yaml"))


def default_option(group: str) -> str:
    return next(each[group] for each in defaults("", "config")["defaults"] if group in each)


@functools.cache
def defaults(group: str, option: str) -> dict[str, Any]:
    """The keys of one option, such as `defaults("rule", "hinge")`. Callers share it, so must not change it."""
    if option not in options_of(group):
        raise InputError(f"There is no {group} called {option}. {suggest(option, options_of(group))}")
    own = yaml.safe_load((CONFIG_DIR / group / f"{option}.yaml").read_text(encoding="utf-8"))
    return own | (defaults("", "config").get(group, {}) if group else {})  # which all the group's options share
