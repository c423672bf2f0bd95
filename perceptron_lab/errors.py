"""The errors that users are meant to see."""

import difflib
from collections.abc import Iterable

from perceptron_lab.text import printable


class InputError(ValueError):
    """Something the user gave us cannot be used. The message names the cause and the remedy."""

    def __str__(self) -> str:
        return printable(super().__str__())


class DeviceError(RuntimeError):
    """A card cannot be used, or cannot be trusted. The message is a clause that says why."""


def first_line(error: BaseException | str) -> str:
    """What a library's long message comes to."""
    return (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")[:200]


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the known word nearest to a mistyped one, or else lists them."""
    by_lower_case = {name.lower(): name for name in known}
    if nearest := difflib.get_close_matches(word.lower(), by_lower_case, n=1):
        return f"Did you mean {by_lower_case[nearest[0]]}?"
    names = list(by_lower_case.values())
    return f"Choose from {', '.join(names[:30])}{', ...' if len(names) > 30 else '.'}"
