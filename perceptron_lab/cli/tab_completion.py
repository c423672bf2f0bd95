"""Tab completion, with Hydra's `-sc` flag and its shell scripts. The words are ours, as Hydra never sees our keys."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from perceptron_lab import configuration
from perceptron_lab.cli import hydra_app
from perceptron_lab.cli.arguments import CONFIG_DIR_FLAGS
from perceptron_lab.config.composer import Composer
from perceptron_lab.config.request import FOLDER_KEY
from perceptron_lab.errors import InputError

SHELLS = ("bash", "zsh", "fish")
COMMANDS_WITH_KEYS = ("sweep", "trace", "reproduce")
CONFIG_GROUPS = (*configuration.GROUPS, "experiment")
CONFIG_DIR = re.compile(rf"(?:{'|'.join(CONFIG_DIR_FLAGS)})[ =](\S+)")
HARMLESS = re.compile(r"[\w=.,/+@-]+")  # bash expands each candidate as if it were typed


def tab_completion(words: Sequence[str], commands: Sequence[str]) -> None:
    """Prints a shell's script, for words such as `install=bash`; or its completions, for `query=bash`."""
    action, _, shell = " ".join(words).partition("=")
    if action not in ("install", "uninstall", "query") or shell not in SHELLS:
        raise InputError(f"-sc takes install=SHELL or uninstall=SHELL, where SHELL is one of {', '.join(SHELLS)}.")
    if action == "query":
        separator = "\n" if shell == "fish" else " "
        print(separator.join(_completions(_line_before_the_cursor(), commands)))
    else:
        hydra_app.run_hydra_without_configs([*words, "--shell-completion"])


def _line_before_the_cursor() -> str:
    line = os.environ.get("COMP_LINE", "")
    cursor = int(os.environ.get("COMP_POINT") or len(line))
    return line[:cursor]


def _completions(line: str, commands: Sequence[str]) -> list[str]:
    """The words that the line's last word may be the beginning of."""
    *earlier, begun = re.split(r"\s+", line)
    has_command = any(word in commands for word in earlier)
    if not has_command:
        candidates = commands
    elif "=" in begun:
        candidates = _overrides(earlier, begun)
    elif _may_take_a_key(earlier):
        candidates = [f"{key}=" for key in (*configuration.KEYS, *CONFIG_GROUPS, FOLDER_KEY)]
    else:
        candidates = []
    return sorted({word for word in candidates if word.startswith(begun) and HARMLESS.fullmatch(word)})


def _may_take_a_key(earlier: Sequence[str]) -> bool:
    follows_a_flag = earlier[-1].startswith("-")
    return any(word in COMMANDS_WITH_KEYS for word in earlier) and not follows_a_flag


def _overrides(earlier: Sequence[str], begun: str) -> list[str]:
    """A word such as `rule=delta,hi`, with each of its key's values in place of the last."""
    key, _, text = begun.partition("=")
    last_value = text.rpartition(",")[2]
    settled = begun.removesuffix(last_value)
    if key in CONFIG_GROUPS:
        values = Composer(user_dir=_config_dir(earlier)).options_of(key)
    elif key in (*configuration.PATH_KEYS, FOLDER_KEY):
        values = _paths_beside(last_value)
    else:
        values = configuration.words_of(key)
    return [settled + value for value in values]


def _config_dir(words: Sequence[str]) -> Path | None:
    match = CONFIG_DIR.search(" ".join(words))
    return Path(os.path.expanduser(match[1])) if match else None


def _paths_beside(begun: str) -> list[str]:
    """All that is in the folder of a path that has been begun."""
    name = begun.rpartition("/")[2]
    folder = begun.removesuffix(name)
    paths = []
    for entry in Path(folder).glob("*"):
        ending = "/" if entry.is_dir() else ""
        paths.append(folder + entry.name + ending)
    return paths
