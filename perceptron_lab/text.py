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
SAFE_ON_WINDOWS = re.compile(r'[\w=.:/\\-]+|".*"')  # a word that no shell there would split or expand


def printable(text: str) -> str:
    """The text with each character that could steer a terminal written as its escape, such as `\\x1b`."""
    return UNPRINTABLE.sub(lambda match: ascii(match[0]).strip("'"), text)


def pasteable(words: Iterable[str]) -> str:
    """The words, quoted for this system's shell."""
    if sys.platform == "win32":
        return " ".join(map(_quoted_for_windows, words))
    return shlex.join(words)


def _quoted_for_windows(word: str) -> str:
    escaped = subprocess.list2cmdline([word])
    return escaped if SAFE_ON_WINDOWS.fullmatch(escaped) else f'"{escaped}"'


def command_line(*words: str) -> str:
    """The line that runs this program with these words, ready to paste into a shell."""
    return pasteable(["python", "-m", "perceptron_lab", *words])


def shortest_endings(paths: Iterable[str]) -> dict[str, str]:
    """For each absolute path, its file's name and as many folders before that as tell it from the others."""
    endings_by_path = {path: _endings_of(path) for path in paths}
    counts = Counter(ending for endings in endings_by_path.values() for ending in endings)
    shortest = {}
    for path, endings in endings_by_path.items():
        unique = [ending for ending in endings if counts[ending] == 1]
        longest = max(endings, key=len, default="")
        shortest[path] = min(unique, key=len, default=longest)
    return shortest


def _endings_of(path: str) -> list[str]:
    """Such as `a/b.csv` and `b.csv`, for `/a/b.csv`."""
    names = PureWindowsPath(path).parts[1:]  # PureWindowsPath takes either kind of slash
    return ["/".join(names[start:]) for start in range(len(names))]


def counted(count: int, noun: str) -> str:
    """The count with its noun, as in `1 row` or `1,200 rows`."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"
