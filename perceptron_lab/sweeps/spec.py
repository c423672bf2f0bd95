"""What a sweep is to train, free of Hydra."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

from perceptron_lab import configuration
from perceptron_lab.configuration import GROUPS, PATH_KEYS

# One combination of the groups' options: every key that it has, with that key's values.
type SpecBlock = Mapping[str, Sequence[Any]]

ALWAYS_SHOWN = ("dataset", "rule", "init")


def length(values: Sequence[Any]) -> int:
    """Return the number of values on an axis. Python's own `len` overflows on a huge range."""
    if isinstance(values, range) and values:
        return (values[-1] - values[0]) // values.step + 1
    return len(values)


def distinct(values: Iterable[Any]) -> list[Any]:
    """Return each value once, in order. They may be lists, and 1, 1.0 and true are three values."""
    return list({repr(value): value for value in values}.values())


@dataclass(frozen=True)
class Spec:
    """Every key of a sweep, with its checked values."""

    blocks: tuple[SpecBlock, ...]
    experiment: str | None = None
    own_parts: tuple[str, ...] = ()  # such as `rule=huber`: the user's functions, which a folder only names
    leading: tuple[str, ...] = ()  # swept keys that others follow by `${...}`; each block has one value of them
    links: Mapping[str, str] = field(default_factory=dict)  # those others, with their text
    lookups: Mapping[str, Any] = field(default_factory=dict)  # the config's `vars`

    def value(self, key: str) -> Any:
        """Return the one value of a key that is never swept."""
        return self.blocks[0][key][0]

    @cached_property
    def axes(self) -> dict[str, Sequence[Any]]:
        """The keys that tell rows apart, with their values, in the order of the results' columns."""
        axes: dict[str, Sequence[Any]] = {group: self.values_of(group) for group in ALWAYS_SHOWN}
        axes |= {key: self.blocks[0][key] for key in ("lr", "seed")}
        axes |= {group: self.values_of(group) for group in GROUPS if len(self.values_of(group)) > 1}
        linked = {key for key in (*self.leading, *self.links) if len(self.values_of(key)) > 1}
        swept = {key for block in self.blocks for key, values in block.items() if length(values) > 1}
        others = (swept - axes.keys()) | linked
        return axes | {key: self.values_of(key) for key in sorted(others)}

    def values_of(self, key: str) -> list[Any]:
        """Return the values that a key has in any block."""
        return distinct(value for block in self.blocks for value in block.get(key, ()))

    def paths(self) -> set[str]:
        """Return the path of each of its data files."""
        return {path for key in PATH_KEYS for path in self.values_of(key) if path}

    def with_paths(self, places: Mapping[str, str]) -> "Spec":
        """Return it with each of these files in its new place."""
        blocks = [dict(block) for block in self.blocks]
        for block in blocks:
            for key in block.keys() & PATH_KEYS:
                block[key] = [places.get(path, path) for path in block[key]]
        return replace(self, blocks=tuple(blocks))

    def to_json(self) -> dict[str, Any]:
        stored = {member.name: getattr(self, member.name) for member in fields(self)}
        stored["blocks"] = [_stored_block(block) for block in self.blocks]
        return stored

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Spec":
        return cls(
            blocks=tuple(_restored_block(block) for block in stored["blocks"]),
            experiment=stored["experiment"],
            own_parts=tuple(stored.get("own_parts", ())),
            leading=tuple(stored.get("leading", ())),
            links=stored.get("links", {}),
            lookups=stored.get("lookups", {}),
        )


def with_defaults(block: SpecBlock) -> SpecBlock:
    """Return a block in which each missing group, and each missing key outside the groups, has its default.

    A key that a chosen option lacks is left to `Config`, as a folder finds its data by the keys that it stored.
    """
    defaults = configuration.plain_defaults()
    for group, registry in GROUPS.items():
        if group not in block:
            defaults[group] = registry.default
            option = configuration.defaults(group, registry.default)
            defaults |= {f"{group}.{name}": value for name, value in option.items()}
    missing = {key: [value] for key, value in defaults.items() if key not in block}
    return {**block, **missing}


def _stored_block(block: SpecBlock) -> dict[str, Any]:
    stored: dict[str, Any] = dict(block)
    for key, values in block.items():
        if isinstance(values, range):
            stored[key] = {"range": [values.start, values.stop, values.step]}
    return stored


def _restored_block(stored: Mapping[str, Any]) -> SpecBlock:
    block = {key: range(*values["range"]) if isinstance(values, dict) else values for key, values in stored.items()}
    return with_defaults(block)
