"""A request that starts from a folder's sweep, in place of the default study."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from perceptron_lab import catalog, keys
from perceptron_lab.config.request import Request
from perceptron_lab.errors import InputError
from perceptron_lab.sweeps.spec import Spec, SpecBlock


@dataclass(frozen=True, kw_only=True)
class Repeat(Request):
    earlier: Spec
    changes: Mapping[str, Any]

    @classmethod
    def of(cls, earlier: Spec, changes: Request) -> Repeat:
        if any(each.lstrip("+").startswith("experiment=") for each in changes.composer.overrides):
            raise InputError("--from takes the place of an experiment. Give one or the other.")
        had = {key: values for key, values in earlier.blocks[0].items() if "." not in key}
        had |= {group: [*dict.fromkeys(block[group][0] for block in earlier.blocks)] for group in keys.GROUPS}
        had |= {key: earlier.axes[key] for key in earlier.leading} | dict(earlier.links)
        unstored = [each.partition("=")[0] for each in earlier.own_parts] + ["dataset"] * ("arrays" in had["dataset"])
        unstored += [group for group in keys.GROUPS if any(":" in str(name) for name in had[group])]  # never run
        for group in {*unstored} - changes.values.keys():
            raise InputError(f"That sweep's {group} came from Python. Repeat it there, or name one: {group}=NAME.")
        return cls(
            changes.composer.with_experiment("null"),
            had | dict(changes.values),
            changes.folder,
            lookups=earlier.lookups,
            earlier=earlier,
            changes=changes.values,
        )

    @property
    def typed(self) -> Mapping[str, Any]:
        return self.changes

    def spec(self) -> Spec:
        spec = super().spec()
        return replace(spec, blocks=tuple(map(self._with_earlier_keys, spec.blocks)))

    def _with_earlier_keys(self, block: SpecBlock) -> SpecBlock:
        """Such as `init.scale`, unless the user gave them anew. One kind of held-out data replaces another."""
        given = {*self.values}
        for rivals in keys.RIVAL_KEYS:
            if any(str(self.values.get(key)) not in ("None", "null") for key in rivals):
                given |= {*rivals}
        kept = {key: values for group in keys.GROUPS for key, values in self._keys_of(group, block[group][0]).items()}
        return {key: values if key in given else kept.get(key, values) for key, values in block.items()}

    def _keys_of(self, group: str, option: str) -> Mapping[str, Sequence[Any]]:
        """An option that is new to the sweep gets what was chosen for the others, but not their defaults."""
        chosen: dict[str, Sequence[Any]] = {}
        for block in self.earlier.blocks:
            own = {key: values for key, values in block.items() if key.startswith(f"{group}.")}
            if block[group][0] == option:
                return own
            name = own[f"{group}.name"][0]
            defaults = catalog.defaults(group, name) if name in catalog.options_of(group) else {}
            changed = (
                key for key, values in own.items() if [*values] != [defaults.get(key.partition(".")[2], values[0])]
            )
            chosen |= {key: own[key] for key in changed}
        return chosen
