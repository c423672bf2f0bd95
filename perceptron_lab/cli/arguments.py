"""The flags and keys that several commands share."""

import argparse
from collections.abc import Mapping, Sequence
from os.path import expanduser
from pathlib import Path
from typing import NoReturn

from perceptron_lab.config.composer import DEFAULT_CONFIG
from perceptron_lab.config.grammar import axis
from perceptron_lab.config.request import Request
from perceptron_lab.configuration import GROUPS, PATH_KEYS
from perceptron_lab.errors import InputError
from perceptron_lab.registry import IN_A_FILE
from perceptron_lab.text import command_line

CONFIG_DIR_FLAGS = ("--config-dir", "-cd", "--config-path", "-cp")


class Parser(argparse.ArgumentParser):
    """One command's parser, whose complaints are `InputError`s."""

    def __init__(self, command: str, description: str | None, add_help: bool = True):
        super().__init__(command_line(command), description=description, add_help=add_help, allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        sentence = message[0].upper() + message[1:]
        raise InputError(f"{sentence}. See `{self.prog} --help`.")

    def add_config_arguments(self, metavar: str, help: str) -> None:
        """Adds Hydra's flags that choose the configs, and `words`: the overrides, which the parameters describe."""
        self.add_argument("words", nargs="*", metavar=metavar, help=help)
        self.add_argument(*CONFIG_DIR_FLAGS, type=Path, help="a folder of your own configs")
        self.add_argument(
            "--config-name", "-cn", default=DEFAULT_CONFIG, help="the main config, in place of config.yaml"
        )


def request_from(options: argparse.Namespace, overrides: Sequence[str]) -> Request:
    """The request for these overrides, on the configs that the parsed flags choose."""
    user_dir = Path(expanduser(options.config_dir)) if options.config_dir else None
    return Request.parse(overrides, name=options.config_name.removesuffix(".yaml"), user_dir=user_dir)


def moved_files(typed_keys: Mapping[str, str]) -> list[str]:
    """The paths among the keys. For a command that opens a folder, they say where its data files now are."""
    paths: list[str] = []
    for key, text in typed_keys.items():
        if key in PATH_KEYS:
            paths += [path for path in axis(key, text) if path]
    return paths


def names_users_function(key: str, text: str) -> bool:
    """Whether `key=text` brings a function from the user's file, as `rule=delta,my.py:huber` does."""
    options = text.strip("[]").split(",")
    return key in GROUPS and any(IN_A_FILE.fullmatch(option) for option in options)


def changed_keys(request: Request) -> set[str]:
    """The keys that do more than give a folder's sweep its files and functions again."""
    return {key for key, text in request.values.items() if not (key in PATH_KEYS or names_users_function(key, text))}
