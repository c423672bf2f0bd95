"""Text on its way to a terminal or a shell."""

import re
import shlex
import subprocess
import sys
from collections import Counter
from collections.abc import Iterable
from pathlib import PureWindowsPath

# Control codes other than a line's end, those that reverse the direction of writing, and a file name's stray bytes.
UNPRINTABLE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    return UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def pasteable(words: Iterable[str]) -> str:
    """The words, quoted for this system's shell."""
    if sys.platform != "win32":
        return shlex.join(words)
    quoted = (subprocess.list2cmdline([word]) for word in words)
    return " ".join(word if re.fullmatch(r'[\w=.:/\\-]+|".*"', word) else f'"{word}"' for word in quoted)


def shortest_endings(paths: Iterable[str]) -> dict[str, str]:
    """For each absolute path, its file's name and as many folders before that as tell it from the others."""
    steps = {path: PureWindowsPath(path).parts[1:] for path in paths}  # which takes either kind of slash
    endings = Counter(own[start:] for own in steps.values() for start in range(len(own)))
    shortest = {}
    for path, own in steps.items():
        unique = (own[start:] for start in reversed(range(len(own))) if endings[own[start:]] == 1)
        shortest[path] = "/".join(next(unique, own))
    return shortest


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
