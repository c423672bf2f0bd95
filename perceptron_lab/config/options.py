"""The chosen options of each group, such as `rule=perceptron,hinge`, and the keys that they have."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from perceptron_lab import catalog, keys
from perceptron_lab.config.composer import Composer
from perceptron_lab.config.grammar import axis
from perceptron_lab.errors import suggest

ALIASES = frozendict(learning_rate="lr", rate="lr", eta="lr", epochs="max_epochs", seeds="seed")


@dataclass
class GroupOptions:
    by_name: dict[str, dict[str, Any]] = field(default_factory=dict)  # each option's keys, under their full names
    written: set[str] = field(default_factory=set)  # the group's keys in the configs, whether an option has them or not


def choose(composer: Composer, group: str, chosen: Any, in_memory: Mapping[str, Mapping[str, Any]]) -> GroupOptions:
    """`chosen` is an axis of names, or None for the config's own choice. `in_memory` are options with no file."""
    config = composer.tree
    node, hydra_choice = config.get(group), config["hydra"]["runtime"]["choices"].get(group)
    inline = node if isinstance(node, dict) else {}

    def name_in_file(option: str) -> str:
        return composer.option(group, option).get("name", option)

    if chosen is None:
        # A config that changes `name` has chosen that option, whatever Hydra's defaults list says.
        named = inline.get("name", hydra_choice)
        is_hydras = hydra_choice and (named == hydra_choice or named == name_in_file(hydra_choice))
        chosen = hydra_choice if is_hydras and node is inline else named if node is inline else node
    options = GroupOptions()
    for name in map(str, axis(group, chosen or keys.GROUPS[group].default, composer.options_of(group))):
        if name in in_memory:
            found = own = dict(in_memory[name])
        else:
            composer.check_option(group, name)
            if (
                composer.has_only_our_files
            ):  # our presets set a group's keys under `sweep`, so nothing need be composed again
                found = dict(catalog.defaults(group, name))
            elif hydra_choice and node is inline:
                found = dict(inline) if name == hydra_choice else composer.with_option(group, name)
            else:
                found = composer.option(group, name) | inline
            found["name"] = name if found.get("name", name) == name else name_in_file(name)
            own = _completed(group, found)
        options.by_name[name] = {f"{group}.{key}": value for key, value in own.items()}
        options.written |= {f"{group}.{key}" for key in found}
    return options


def _completed(group: str, found: dict[str, Any]) -> dict[str, Any]:
    """Exactly the keys of the built-in option that this one names."""
    if group in ("rule", "optimizer", "penalty") and found["name"] not in catalog.options_of(group):
        return found
    return {key: found.get(key, default) for key, default in catalog.defaults(group, str(found["name"])).items()}


def owners(key: str) -> list[str]:
    """The built-in options that have this key."""
    group, _, name = key.partition(".")
    options = catalog.options_of(group) if group in keys.GROUPS else []
    return [option for option in options if name in catalog.defaults(group, option)]


def why_unknown(key: str, known: Iterable[str], chosen: Mapping[str, GroupOptions]) -> str:
    group = key.partition(".")[0]
    if key == "experiment":
        return "An experiment's file must begin with the line `# @package _global_`."
    if holders := owners(key):
        return f"{group}={','.join(chosen[group].by_name)} has no {key}. It belongs to {group}={','.join(holders)}."
    grouped = {f"{g}.{k}" for g in keys.GROUPS for o in catalog.options_of(g) for k in catalog.defaults(g, o)}
    meant = [ALIASES[key]] if key in ALIASES else sorted(full for full in grouped if full.endswith(f".{key}"))
    hint = f"Did you mean {' or '.join(meant)}?" if meant else suggest(key, [*known, *grouped, "experiment"])
    return f"There is no key called {key}. {hint}"
