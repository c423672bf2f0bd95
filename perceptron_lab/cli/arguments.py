"""The flags that several commands share."""

import argparse
from collections.abc import Sequence
from os.path import expanduser
from pathlib import Path
from typing import NoReturn

from perceptron_lab.config.grammar import axis
from perceptron_lab.config.request import Request
from perceptron_lab.errors import InputError
from perceptron_lab.keys import PATH_KEYS


class Parser(argparse.ArgumentParser):
    def __init__(self, command: str, description: str | None, add_help: bool = True):
        super().__init__(
            f"python -m perceptron_lab {command}", description=description, add_help=add_help, allow_abbrev=False
        )

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message[0].upper()}{message[1:]}. See `{self.prog} --help`.")

    def with_configs(self, words: str, about: str) -> Parser:
        self.add_argument("words", nargs="*", metavar=words, help=about)
        self.add_argument("--config-dir", "-cd", "--config-path", "-cp", type=Path, help="a folder of your own configs")
        self.add_argument("--config-name", "-cn", default="config", help="the main config, in place of config.yaml")
        return self


def moved_files(request: Request) -> list[str]:
    """The paths among the keys, for a command that opens a folder."""
    return [path for key, text in request.values.items() if key in PATH_KEYS for path in axis(key, text)]


def request_from(options: argparse.Namespace, overrides: Sequence[str]) -> Request:
    user_dir = options.config_dir and Path(expanduser(options.config_dir))
    return Request.parse(overrides, name=options.config_name.removesuffix(".yaml"), user_dir=user_dir)
