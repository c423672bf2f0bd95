"""`Config`, the one record of a configuration, and its keys by the dotted names that users type."""

from collections.abc import Container, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from perceptron_lab.datasets import DATASETS
from perceptron_lab.errors import InputError
from perceptron_lab.keys import Key, anything, device_name, flag, key, keys_of, whole
from perceptron_lab.learning.learner import LEARNER_GROUPS, Learner, default_part
from perceptron_lab.registry import Part, Registry

GROUPS: dict[str, Registry] = {"dataset": DATASETS, **LEARNER_GROUPS}


@dataclass(frozen=True, kw_only=True)
class Config(Learner):
    """A value for every key: those of the perceptrons, their data, and those that describe the whole sweep."""

    dataset: Part = default_part(DATASETS)
    device: str = key("auto", device_name, "Where to train: auto, cpu, cuda or cuda:N.", is_swept=False)
    threads: int | None = key(
        None, whole(1, 1024, None), "CPU threads; null is every core that this process may use.", is_swept=False
    )
    shards: int = key(1, whole(1, 10_000), "The jobs among which a launcher shares the sweep.", is_swept=False)
    save_weights: bool = key(True, flag, "Whether the results hold each run's weights.", is_swept=False)
    history_seeds: int = key(8, whole(0, 1e12), "The seeds of each setting that keep a learning curve.", is_swept=False)

    @classmethod
    def of(cls, by_key: Mapping[str, Any], own_groups: Container[str] = ()) -> "Config":
        """Make the record from checked values under their dotted names. A key that is missing takes its default.

        `own_groups` are those whose option is the user's function.
        """
        members = {name: value for name, value in by_key.items() if "." not in name}
        unknown = members.keys() - PLAIN_KEYS.keys() - GROUPS.keys()
        if unknown:
            raise InputError(f"This release has no key called {min(unknown)}. Update perceptron_lab.")
        for group in members.keys() & GROUPS.keys():
            members[group] = _part_of(GROUPS[group], by_key, group in own_groups)
        return cls(**members)

    @cached_property
    def by_key(self) -> dict[str, Any]:
        """The values that models side by side share, under their dotted names, for code that works by name."""
        shared = {name: getattr(self, name) for name, key in PLAIN_KEYS.items() if not key.is_per_model}
        for group in GROUPS:
            part = getattr(self, group)
            shared[group] = part.label
            shared[f"{group}.name"] = part.name
            for name, value in part.values.items():
                if not part.key(name).is_per_model:
                    shared[f"{group}.{name}"] = value
        return shared


def _part_of(registry: Registry, by_key: Mapping[str, Any], is_own: bool) -> Part:
    """Return a group's part. A user's lacks its function, as does one that this release does not have."""
    values = values_in_group(registry.group, by_key)
    name = values.pop("name")
    is_ours = name in registry.options and not is_own
    option = registry[name] if is_ours else registry.absent_option(name, is_own)
    return Part(option, option.defaults | values, label=by_key[registry.group])


def _every_key() -> dict[str, Key]:
    keys = dict(PLAIN_KEYS)
    for group, registry in GROUPS.items():
        keys |= {f"{group}.{name}": key for name, key in registry.keys.items()}
    return keys


def _rivals() -> list[tuple[str, ...]]:
    questions = dict.fromkeys(key.decides for key in KEYS.values() if key.decides)
    return [tuple(name for name, key in KEYS.items() if key.decides == question) for question in questions]


PLAIN_KEYS = keys_of(Config)  # those outside any group
KEYS = _every_key()
PATH_KEYS = tuple(name for name, key in KEYS.items() if key.is_path)
MACHINE_KEYS = tuple(name for name, key in KEYS.items() if not key.is_swept)
RIVAL_KEYS = _rivals()
UNDECLARED = Key(None, anything, "")


def key_named(name: str) -> Key:
    """Return a built-in key. Any other name, such as a group's, gets one that allows any value."""
    return KEYS.get(name, UNDECLARED)


def checked(name: str, value: Any) -> Any:
    """Return the value in the type of the key of this name, or raise one error that names both."""
    return key_named(name).checked(name, value)


def words_of(name: str) -> list[str]:
    """Return the values of a key that are words."""
    return key_named(name).words


def options_of(group: str) -> list[str]:
    """Return the names of the built-in options that a user can choose for a group, in alphabetical order."""
    options = GROUPS[group].options.values()
    return sorted(option.name for option in options if getattr(option.traits, "is_listed", True))


def defaults(group: str, name: str) -> dict[str, Any]:
    """Return a built-in option as Hydra holds it: its name, and the default of each of its keys."""
    registry = GROUPS[group]
    return registry.part(registry[name]).to_config()


def plain_defaults() -> dict[str, Any]:
    """Return the default of each key outside any group."""
    return {name: key.default for name, key in PLAIN_KEYS.items()}


def values_in_group(group: str, by_key: Mapping[str, Any]) -> dict[str, Any]:
    """Return the values whose dotted names are in this group, under their names within it."""
    prefix = f"{group}."
    return {name.removeprefix(prefix): value for name, value in by_key.items() if name.startswith(prefix)}
