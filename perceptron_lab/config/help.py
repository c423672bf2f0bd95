"""The part of `--help` that gives each key with its default and its meaning."""

import textwrap
from collections import defaultdict

from perceptron_lab import configuration
from perceptron_lab.configuration import GROUPS, PLAIN_KEYS
from perceptron_lab.keys import Key, OneOf, as_text

WIDTH = 120
MEANING_COLUMN = 38


def describe_keys() -> str:
    """Return a paragraph for the keys outside any group, and one for each group."""
    paragraphs = [[_wrapped(_setting(name, key), _meaning(key)) for name, key in PLAIN_KEYS.items()]]
    paragraphs += [_lines_of_group(group) for group in GROUPS]
    return "\n\n".join("\n".join(lines) for lines in paragraphs)


def _lines_of_group(group: str) -> list[str]:
    registry = GROUPS[group]
    choices = f"One of: {', '.join(configuration.options_of(group))}; or your own function, as FILE.py:NAME."
    lines = [_wrapped(f"{group}={registry.default}", choices)]
    for name in registry.keys:
        lines += _lines_of_key(group, name)
    return lines


def _lines_of_key(group: str, name: str) -> list[str]:
    """Return a line for each default or meaning that a key has, with the options that it has it in."""
    options = configuration.options_of(group)
    owners: dict[Key, list[str]] = defaultdict(list)
    for option in options:
        key = GROUPS[group][option].keys.get(name)
        if key:
            owners[key].append(option)
    lines = []
    last_meaning = None
    for key, names in owners.items():
        words = [] if _meaning(key) == last_meaning else [_meaning(key)]
        if names != options:
            words.append(f"[{', '.join(names)}]")
        lines.append(_wrapped(_setting(f"{group}.{name}", key), " ".join(words)))
        last_meaning = _meaning(key)
    return lines


def _setting(name: str, key: Key) -> str:
    default = f"{key.default:g}" if isinstance(key.default, float) else as_text(key.default)
    return f"{name}={default}"


def _meaning(key: Key) -> str:
    if isinstance(key.check_of_values, OneOf):
        return f"{key.help} One of: {', '.join(key.words)}."
    return key.help


def _wrapped(setting: str, meaning: str) -> str:
    first_indent = f"  {setting} ".ljust(MEANING_COLUMN)
    return textwrap.fill(meaning, WIDTH, initial_indent=first_indent, subsequent_indent=" " * MEANING_COLUMN)
