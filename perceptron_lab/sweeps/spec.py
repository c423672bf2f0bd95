"""What a sweep is to train, free of Hydra."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

from perceptron_lab.keys import GROUPS, PATH_KEYS

# One combination of the groups' options: every key that it has, with that key's values.
type SpecBlock = Mapping[str, Sequence[Any]]

ALWAYS_SHOWN = ("dataset", "rule", "init")


def length(values: Sequence[Any]) -> int:
    """Python's own `len` overflows on a huge range."""
    return (values[-1] - values[0]) // values.step + 1 if isinstance(values, range) else len(values)


@dataclass(frozen=True)
class Spec:
    blocks: tuple[SpecBlock, ...]
    experiment: str | None = None
    own_parts: tuple[str, ...] = ()  # such as `rule=huber`: the user's functions, which a folder only names
    leading: tuple[str, ...] = ()  # swept keys that others follow by `${...}`; each block has one value of them
    links: Mapping[str, str] = field(default_factory=dict)  # those others, with their text
    lookups: Mapping[str, Any] = field(default_factory=dict)  # the config's `vars`

    def value(self, key: str) -> Any:
        """Of a key that is never swept."""
        return self.blocks[0][key][0]

    @cached_property
    def axes(self) -> dict[str, Sequence[Any]]:
        """The keys that tell rows apart, with their values, in the order of the results' columns."""
        groups = {key: list(dict.fromkeys(b[key][0] for b in self.blocks)) for key in GROUPS}
        axes: dict[str, Sequence[Any]] = {key: groups[key] for key in ALWAYS_SHOWN}
        axes |= {key: self.blocks[0][key] for key in ("lr", "seed")}
        linked = {key for key in (*self.leading, *self.links) if self._values(key)[1:]}
        axes |= {key: names for key, names in groups.items() if names[1:]}
        swept = {key for block in self.blocks for key, values in block.items() if values[1:]} - axes.keys()
        return axes | {key: self._values(key) for key in sorted(swept | linked)}

    def _values(self, key: str) -> list[Any]:
        return list({repr(value): value for block in self.blocks for value in block.get(key, ())}.values())

    def paths(self) -> set[str]:
        """The path of each of its data files."""
        return {path for block in self.blocks for key in PATH_KEYS for path in block.get(key, ()) if path}

    def with_paths(self, places: Mapping[str, str]) -> "Spec":
        """With each of these files in its new place."""
        blocks = [dict(block) for block in self.blocks]
        for block in blocks:
            for key in block.keys() & PATH_KEYS:
                block[key] = [places.get(path, path) for path in block[key]]
        return replace(self, blocks=tuple(blocks))

    def to_json(self) -> dict[str, Any]:
        def stored(values: Sequence[Any]) -> Any:
            return {"range": [values.start, values.stop, values.step]} if isinstance(values, range) else values

        blocks = [{key: stored(values) for key, values in block.items()} for block in self.blocks]
        return {each.name: getattr(self, each.name) for each in fields(self)} | {"blocks": blocks}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Spec":
        def restored(values: Any) -> Sequence[Any]:
            return range(*values["range"]) if isinstance(values, dict) else values

        blocks = [{key: restored(values) for key, values in block.items()} for block in stored["blocks"]]
        own, leading = (tuple(stored.get(name, ())) for name in ("own_parts", "leading"))
        return cls(
            tuple(blocks), stored["experiment"], own, leading, stored.get("links", {}), stored.get("lookups", {})
        )
