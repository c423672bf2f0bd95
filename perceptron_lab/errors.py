"""The errors that users are meant to see."""

import difflib
from collections.abc import Iterable

from perceptron_lab.text import printable

LONGEST_CAUSE = 200  # characters
MOST_CHOICES_LISTED = 30


class InputError(ValueError):
    """Something the user gave us cannot be used. The message names the cause and the remedy."""

    def __str__(self) -> str:
        return printable(super().__str__())


class DeviceError(RuntimeError):
    """A card cannot be used, or cannot be trusted. The message is a clause that says why."""


def first_line(error: BaseException | str) -> str:
    """The first line of a library's message, as a clause that fits into one of ours."""
    message = str(error).strip() or type(error).__name__
    line = message.splitlines()[0]
    return line.rstrip(".")[:LONGEST_CAUSE]


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the known word nearest to a mistyped one, or else lists them."""
    by_lower_case = {name.lower(): name for name in known}
    nearest = difflib.get_close_matches(word.lower(), by_lower_case, n=1)
    if nearest:
        return f"Did you mean {by_lower_case[nearest[0]]}?"
    names = list(by_lower_case.values())
    listed = ", ".join(names[:MOST_CHOICES_LISTED])
    ending = ", ..." if len(names) > MOST_CHOICES_LISTED else "."
    return f"Choose from {listed}{ending}"
