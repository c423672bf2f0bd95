"""The chosen options of each group, such as `rule=perceptron,hinge`, and the keys that they have."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from perceptron_lab import configuration
from perceptron_lab.config.composer import Composer
from perceptron_lab.config.grammar import axis
from perceptron_lab.configuration import GROUPS, KEYS
from perceptron_lab.errors import suggest
from perceptron_lab.keys import Key
from perceptron_lab.registry import Option

ALIASES = frozendict(learning_rate="lr", rate="lr", eta="lr", epochs="max_epochs", seeds="seed")


@dataclass(frozen=True)
class ChosenOption:
    """An option of a sweep, with what the configs say of it."""

    option: Option
    label: str  # what it was chosen by: its name, or that of the user's file that is a variant of it
    written: Mapping[str, Any]  # the group's keys in the configs, whether this option has them or not

    @property
    def keys(self) -> dict[str, Key]:
        """Its keys, by their dotted names."""
        return {f"{self.option.group}.{name}": key for name, key in self.option.keys.items()}

    @property
    def values(self) -> dict[str, Any]:
        """Its name and the unchecked value of each of its keys, by their dotted names."""
        values = {"name": self.option.name}
        values |= {name: self.written.get(name, default) for name, default in self.option.defaults.items()}
        return {f"{self.option.group}.{name}": value for name, value in values.items()}


type ChosenOptions = Mapping[str, list[ChosenOption]]  # by group


def choose(composer: Composer, group: str, given: Any, unlisted: Mapping[str, Option]) -> list[ChosenOption]:
    """Return a group's options. `given` is an axis of names, or None for the config's own choice.

    `unlisted` are options that Hydra does not know, such as the user's functions.
    """
    registry = GROUPS[group]
    if given is None:
        given = _choice_in_config(composer, group)
    chosen = []
    for label in map(str, axis(group, given or registry.default, composer.options_of(group))):
        if label in unlisted:
            chosen.append(ChosenOption(unlisted[label], label, written={}))
            continue
        composer.check_option(group, label)
        written = _written_keys(composer, group, label)
        is_variant = written.get("name", label) != label
        name = _name_in_file(composer, group, label) if is_variant else label
        chosen.append(ChosenOption(registry[str(name)], label, written))
    return chosen


def _hydras_choice(composer: Composer, group: str) -> str | None:
    return composer.tree["hydra"]["runtime"]["choices"].get(group)


def _name_in_file(composer: Composer, group: str, label: str) -> str:
    return composer.option(group, label).get("name", label)


def _choice_in_config(composer: Composer, group: str) -> Any:
    """Return what the config chooses. One that changes `name` has chosen that option, whatever its defaults say."""
    node = composer.tree.get(group)
    if not isinstance(node, dict):
        return node
    label = _hydras_choice(composer, group)
    name = node.get("name", label)
    if label and name != label and name == _name_in_file(composer, group, label):
        return label
    return name


def _written_keys(composer: Composer, group: str, label: str) -> dict[str, Any]:
    """Return what the configs hold for a group when this option is chosen."""
    if composer.has_only_our_files:  # our presets set a group's keys under `sweep`, so nothing need be composed again
        return {}
    node = composer.tree.get(group)
    if not isinstance(node, dict):
        return composer.option(group, label)
    hydras_choice = _hydras_choice(composer, group)
    if not hydras_choice:
        return composer.option(group, label) | node
    return node if label == hydras_choice else composer.with_option(group, label)


def labels_of(options: Iterable[ChosenOption]) -> str:
    """Return the options as they would be typed."""
    return ",".join(option.label for option in options)


def owners(key: str) -> list[str]:
    """Return the built-in options that have this key."""
    group, _, name = key.partition(".")
    if group not in GROUPS:
        return []
    return [option for option in configuration.options_of(group) if name in configuration.defaults(group, option)]


def why_unknown(key: str, known: Iterable[str], chosen: ChosenOptions) -> str:
    """Return the error for a key that this sweep does not have."""
    if key == "experiment":
        return "An experiment's file must begin with the line `# @package _global_`."
    if owners(key):
        group = key.partition(".")[0]
        return f"{group}={labels_of(chosen[group])} has no {key}. It belongs to {group}={','.join(owners(key))}."
    grouped = [*(name for name in KEYS if "." in name), *(f"{group}.name" for group in GROUPS)]
    meant = [ALIASES[key]] if key in ALIASES else sorted(name for name in grouped if name.endswith(f".{key}"))
    hint = f"Did you mean {' or '.join(meant)}?" if meant else suggest(key, [*known, *grouped, "experiment"])
    return f"There is no key called {key}. {hint}"
