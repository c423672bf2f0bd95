"""Tab completion, with Hydra's `-sc` flag and its shell scripts. The words are ours, as Hydra never sees our keys."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from perceptron_lab import catalog, keys
from perceptron_lab.cli import hydra_app
from perceptron_lab.config.composer import Composer
from perceptron_lab.config.request import FOLDER_KEY, NOT_SETTINGS
from perceptron_lab.errors import InputError

SHELLS = ("bash", "zsh", "fish")
GROUPS = (*keys.GROUPS, "experiment")
HARMLESS = re.compile(r"[\w=.,/+@-]+")  # bash expands each candidate as if it were typed


def tab_completion(words: Sequence[str], commands: Iterable[str]) -> None:
    """`words` is such as `install=bash`. For `query=bash`, the shell's line is in COMP_LINE."""
    action, _, shell = " ".join(words).partition("=")
    if action not in ("install", "uninstall", "query") or shell not in SHELLS:
        raise InputError(f"-sc takes install=SHELL or uninstall=SHELL, where SHELL is one of {', '.join(SHELLS)}.")
    if action != "query":
        hydra_app.run_hydra(Composer(overrides=("experiment=null",)), [*words, "--shell-completion"])
        return
    line = os.environ.get("COMP_LINE", "")
    *earlier, word = re.split(r"\s+", line[: int(os.environ.get("COMP_POINT") or len(line))])
    candidates = _candidates(earlier, word) if set(commands) & set(earlier) else commands
    matches = sorted({each for each in candidates if each.startswith(word) and HARMLESS.fullmatch(each)})
    print(*matches, sep="\n" if shell == "fish" else " ")


def _candidates(earlier: Sequence[str], word: str) -> list[str]:
    composer = Composer(user_dir=_config_dir(earlier))
    key, equals, text = word.partition("=")
    if not equals:
        takes_keys = {"sweep", "trace", "reproduce"} & set(earlier) and not earlier[-1].startswith("-")
        return [f"{name}=" for name in _keys()] if takes_keys else []
    chosen, comma, last = text.rpartition(",")
    return [f"{key}={chosen}{comma}{value}" for value in _values(composer, key, last)]


def _config_dir(words: Sequence[str]) -> Path | None:
    found = re.search(r"(?:--config-dir|-cd|--config-path|-cp)[ =](\S+)", " ".join(words))
    return Path(os.path.expanduser(found[1])) if found else None


def _keys() -> list[str]:
    names = [key for key in catalog.defaults("", "config") if key not in NOT_SETTINGS]
    for group in keys.GROUPS:
        for option in catalog.options_of(group):
            names += [f"{group}.{name}" for name in catalog.defaults(group, option) if name != "name"]
    return [*names, *GROUPS, FOLDER_KEY]


def _values(composer: Composer, key: str, begun: str) -> Sequence[str]:
    if key in GROUPS:
        return composer.options_of(key)
    if key in (*keys.PATH_KEYS, FOLDER_KEY):
        folder, slash, _ = begun.rpartition("/")
        entries = Path(folder + slash).glob("*")
        return [f"{folder}{slash}{entry.name}{'/' if entry.is_dir() else ''}" for entry in entries]
    return keys.words_of(key)
