"""A request that starts from a folder's sweep, in place of the default study."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from perceptron_lab.config.request import Request, rivals_of
from perceptron_lab.configuration import GROUPS, values_in_group
from perceptron_lab.datasets import FROM_PYTHON
from perceptron_lab.errors import InputError
from perceptron_lab.sweeps.spec import Spec, SpecBlock


@dataclass(frozen=True, kw_only=True)
class Repeat(Request):
    """An earlier sweep, with the user's changes."""

    earlier: Spec
    changes: Mapping[str, Any]

    @classmethod
    def of(cls, earlier: Spec, changes: Request) -> Repeat:
        if changes.composer.names_experiment:
            raise InputError("--from takes the place of an experiment. Give one or the other.")
        for group in GROUPS:
            if group not in changes.values and not _is_stored(group, earlier):
                raise InputError(f"That sweep's {group} came from Python. Repeat it there, or name one: {group}=NAME.")
        values: dict[str, Any] = {key: values for key, values in earlier.blocks[0].items() if "." not in key}
        values |= {group: earlier.values_of(group) for group in GROUPS}
        values |= {key: earlier.axes[key] for key in earlier.leading}
        values |= earlier.links
        return cls(
            changes.composer.with_experiment("null"),
            values | dict(changes.values),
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
        """Return a block with the earlier values of its options' keys, but for those given anew and their rivals."""
        given = self.values.keys() | rivals_of(self.keys_with_values)
        changed = dict(block)
        for group in GROUPS:
            for name, values in self._earlier_values(group, block[group][0]).items():
                key = f"{group}.{name}"
                if key in block and key not in given:
                    changed[key] = values
        return changed

    def _earlier_values(self, group: str, label: str) -> Mapping[str, Sequence[Any]]:
        """Return an option's keys as they were. A new one gets what was chosen for the others, not their defaults."""
        chosen: dict[str, Sequence[Any]] = {}
        for block in self.earlier.blocks:
            earlier_values = values_in_group(group, block)
            if block[group][0] == label:
                return earlier_values
            option = GROUPS[group].options.get(earlier_values["name"][0])
            defaults = option.defaults if option else {}
            for name, values in earlier_values.items():
                if list(values) != [defaults.get(name, values[0])]:
                    chosen[name] = values
        return chosen


def _is_stored(group: str, spec: Spec) -> bool:
    """Return whether a folder holds all that is needed for its options of this group."""
    labels = spec.values_of(group)
    if group == "dataset" and FROM_PYTHON in labels:
        return False
    names_a_file = any(":" in str(label) for label in labels)  # which a folder must never cause to be run
    return not names_a_file and not any(part.startswith(f"{group}=") for part in spec.own_parts)
