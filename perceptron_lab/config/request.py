"""Puts the configs and the user's overrides together into a `Spec`."""

import itertools
import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from perceptron_lab import configuration
from perceptron_lab.config.composer import Composer, clear_errors, key_of, literal, quoted
from perceptron_lab.config.grammar import axis, is_link
from perceptron_lab.config.links import follow_links
from perceptron_lab.config.naming import folder_named
from perceptron_lab.config.options import ChosenOption, ChosenOptions, choose, labels_of, owners, why_unknown
from perceptron_lab.configuration import GROUPS, PLAIN_KEYS, RIVAL_KEYS, key_named
from perceptron_lab.datasets import DATASETS, FROM_PYTHON
from perceptron_lab.errors import InputError
from perceptron_lab.keys import Key, as_text
from perceptron_lab.registry import Option
from perceptron_lab.sweeps.spec import Spec, SpecBlock

NOT_SETTINGS = ("hydra", "sweep", "defaults", "study", "vars")  # the sections of a config that hold no key of ours
FOLDER_KEY = "hydra.run.dir"


@dataclass(frozen=True)
class Request:
    """A sweep as the user asked for it."""

    composer: Composer
    values: Mapping[str, Any]  # by key: text in the sweep grammar, or Python values
    folder: str | None = None
    own_options: Sequence[Option] = ()  # the user's functions, which `values` choose by their names
    has_data: bool = False  # from Python
    has_test_data: bool = False
    lookups: Mapping[str, Any] = field(default_factory=dict)  # for `${vars...}`, beside the config's

    @classmethod
    def parse(cls, overrides: Sequence[str], **composer: Any) -> Request:
        """Read a command line's words. Our keys are kept from Hydra, which would run a job for each perceptron."""
        for_hydra = [override for override in overrides if _is_for_hydra(override)]
        values = _values_by_key(override for override in overrides if not _is_for_hydra(override))
        folder = values.pop(FOLDER_KEY, "").strip("'\"")
        if "${" in folder:  # a pattern, to be filled in once the spec is known
            for_hydra.append(f"{FOLDER_KEY}={quoted(folder)}")
            folder = ""
        return cls(Composer(**composer, overrides=tuple(for_hydra)), values, folder or None)

    @property
    def typed(self) -> Mapping[str, Any]:
        """The keys that the user gave, for the name of a folder."""
        typed = {}
        for override in self.composer.overrides:
            if key_of(override) == "experiment":
                typed["experiment"] = override.partition("=")[2]
        return typed | dict(self.values)

    @property
    def keys_with_values(self) -> set[str]:
        """The keys that the user gave, but for those set to null."""
        return {key for key, value in self.values.items() if str(value) not in ("None", "null")}

    def spec(self) -> Spec:
        """Check every key, and return the sweep."""
        config = self.composer.tree
        given = self._without_replaced_rivals(self._given())
        options = self._options(given)
        in_config = {key: value for key, value in config.items() if key not in (*NOT_SETTINGS, *GROUPS)}
        self._check_keys([*in_config, *given], options)

        maker = _BlockMaker(
            defaults=configuration.plain_defaults() | in_config,
            given=given,
            lookups={**self.lookups, **_section(config, "vars")},
        )
        blocks = [*maker.blocks_for(combination) for combination in itertools.product(*options.values())]
        if {"dataset.load", "dataset.samples"} <= self.keys_with_values:
            raise InputError("dataset.load and dataset.samples each set the number of samples. Keep one.")
        if len({len(block["lr"]) for block in blocks}) > 1:
            raise InputError("A linked lr must give as many different rates for one setting as for another.")
        return Spec(
            blocks=tuple(blocks),
            experiment=config["hydra"]["runtime"]["choices"].get("experiment"),
            own_parts=tuple(f"{option.group}={option.name}" for option in self.own_options),
            leading=tuple(sorted(maker.leading)),
            links=maker.links,
            lookups=maker.lookups,
        )

    def resolve(self) -> tuple[Spec, str, bool]:
        """Return the spec, its folder, and whether the user named that folder."""
        spec = self.spec()
        if self.folder:
            return spec, self.folder, True
        if self.composer.is_multirun:
            raise InputError("hydra.mode=MULTIRUN works only with the `sweep` command, and without --from.")
        for override in self.composer.overrides:
            if override.startswith(("hydra.sweep.dir=", "hydra.sweep.subdir=")):
                raise InputError(f"{override} is for `sweep --multirun`. One sweep's folder is {FOLDER_KEY}.")
        pattern = self.composer.tree["hydra"]["run"]["dir"]
        return spec, self._filled_in_folder(spec), "${now:" not in pattern

    def named_folder(self, spec: Spec) -> str | None:
        """Return the folder that the command line names, if it does."""
        if not self.folder and FOLDER_KEY in map(key_of, self.composer.overrides):
            return self._filled_in_folder(spec)
        return self.folder

    def keys_of_other_options(self) -> set[str]:
        """Return those of the user's keys in a group that none of its chosen options has."""
        grouped = {key for key in self.values if "." in key and key.partition(".")[0] in GROUPS}
        return grouped.difference(_grouped_keys(self._options(self._given())))

    def as_hydra_overrides(self) -> list[str]:
        """Return the overrides that make `--cfg` print the config that will run. Axes stand as text."""
        in_sweep = flatten(self.composer.tree.get("sweep") or {})
        spec = self.spec()
        swept_groups = sorted(group for group in GROUPS if len(spec.values_of(group)) > 1)
        overrides = [f"{FOLDER_KEY}={quoted(self.folder)}"] if self.folder else []
        overrides += [f"~{group}" for group in swept_groups]  # no one option stands for them
        for key, value in (in_sweep | dict(self.values)).items():
            shown = self._as_hydra_value(key, value)
            is_in_swept_group = key.partition(".")[0] in swept_groups
            if not is_in_swept_group and any(key in block for block in spec.blocks):
                overrides.append(f"{key}={shown}" if key in GROUPS else f"++{key}={shown}")
            if key in self.values and (key in in_sweep or is_in_swept_group):
                overrides.append(f"++sweep={{{key}:{shown}}}" if "." in key else f"++sweep.{key}={shown}")
        return overrides

    def _as_hydra_value(self, name: str, value: Any) -> str:
        if is_link(name, value):
            return quoted(value)
        values = axis(name, value, self.composer.options_of(name))
        key = key_named(name)
        is_users_text = (key.is_text or key.is_path) and isinstance(values[0], str)
        if len(values) == 1 and not is_users_text:
            return as_text(values[0])
        return quoted(as_text(literal(value)))

    def _filled_in_folder(self, spec: Spec) -> str:
        return folder_named(f"${{{FOLDER_KEY}}}", self.composer, spec, self.typed)

    def _given(self) -> dict[str, Any]:
        """Return the axes of the config, and the user's over them."""
        config = self.composer.tree
        sweeper = config["hydra"]["sweeper"]
        if not sweeper["_target_"].endswith(".BasicSweeper"):
            raise InputError("hydra/sweeper must be `basic`, as a sweep is always a whole grid.")
        swept_in_yaml = flatten({**(sweeper.get("params") or {}), **_section(config, "sweep")})
        axes = {key.lstrip("+"): value for key, value in swept_in_yaml.items()}
        if self.composer.names_experiment:
            axes.pop("experiment", None)  # a job of --multirun has one of them
        return axes | dict(self.values)

    def _without_replaced_rivals(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Drop each of a preset's keys that decides the same thing as one of the user's."""
        named = self.keys_with_values
        if self.has_test_data:
            named.add("dataset.test_path")
        replaced = rivals_of(named) - self.values.keys()
        return {key: value for key, value in given.items() if key not in replaced}

    def _options(self, given: Mapping[str, Any]) -> ChosenOptions:
        unlisted = list(self.own_options)
        if self.has_data:
            unlisted.insert(0, DATASETS[FROM_PYTHON])
        options = {}
        for group in GROUPS:
            by_name = {option.name: option for option in unlisted if option.group == group}
            options[group] = choose(self.composer, group, given.get(group), by_name)
        return options

    def _check_keys(self, given: list[str], options: ChosenOptions) -> None:
        """Refuse a key that would be dropped. But a preset's key for an option that the user replaced is no mistake."""
        known = [*PLAIN_KEYS, *GROUPS, *_grouped_keys(options)]
        written = {f"{group}.{name}" for group in GROUPS for option in options[group] for name in option.written}
        for key in [*given, *sorted(written)]:
            group, _, name = key.partition(".")
            if name == "name" and key in given:
                raise InputError(f"{key} cannot be set by itself. Choose the option, as {group}=NAME.")
            if key in known:
                continue
            was_replaced = key not in self.values and group in self.values and owners(key)
            if not was_replaced:
                raise InputError(why_unknown(key, known, options))
            notice = f"The config's {key} does not apply to {group}={labels_of(options[group])}."
            logging.getLogger(__name__).warning(notice)


@dataclass
class _BlockMaker:
    """Makes the blocks for each combination of options, and notes the links that it meets."""

    defaults: Mapping[str, Any]  # of the keys outside any group
    given: Mapping[str, Any]
    lookups: Mapping[str, Any]
    leading: set[str] = field(default_factory=set)  # as in `Spec`
    links: dict[str, str] = field(default_factory=dict)
    _axes: dict[tuple[Any, ...], Sequence[Any]] = field(default_factory=dict)

    def blocks_for(self, options: Sequence[ChosenOption]) -> list[SpecBlock]:
        values = dict(self.defaults)
        keys: dict[str, Key] = {}
        for option in options:
            values |= option.values
            keys |= option.keys
        values |= {name: self.given[name] for name in values if name in self.given}

        links = {name: value for name, value in values.items() if is_link(name, value)}
        block: dict[str, Sequence[Any]] = {option.option.group: [option.label] for option in options}
        order = [*block, *values]
        block |= {name: self._axis(name, value, keys.get(name)) for name, value in values.items() if name not in links}
        if not links:
            return [block]
        with clear_errors():
            blocks, leading = follow_links(block, links, self.lookups, keys)
        self.leading.update(leading)
        self.links |= links
        return [{name: linked[name] for name in order} for linked in blocks]

    def _axis(self, name: str, value: Any, key: Key | None) -> Sequence[Any]:
        """Return a key's values. A long axis is read once, and not again for each block."""
        identity = (name, id(key), value if isinstance(value, str) else id(value))
        if identity not in self._axes:
            self._axes[identity] = axis(name, value, key=key)
        return self._axes[identity]


def rivals_of(keys: set[str]) -> set[str]:
    """Return every key that decides the same thing as one of these, those included."""
    return {*rivals for rivals in RIVAL_KEYS if keys.intersection(rivals)}


def flatten(nested: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Return nested dicts as one, with dotted names."""
    flat: dict[str, Any] = {}
    for key, value in nested.items():
        if isinstance(value, dict):
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def _is_for_hydra(override: str) -> bool:
    key = override.partition("=")[0].lstrip("+~")
    return key != FOLDER_KEY and (key == "experiment" or key.startswith(("hydra.", "hydra/")))


def _values_by_key(overrides: Iterable[str]) -> dict[str, str]:
    values: dict[str, str] = {}
    for override in overrides:
        typed_key, equals, text = override.partition("=")
        key = typed_key.lstrip("+~")
        if typed_key.startswith("~"):
            raise InputError(f"`{override}`: {key} cannot be deleted, as a sweep needs it. Give it a value instead.")
        if typed_key.startswith("'"):
            raise InputError(f"Your shell left the single quotes in {override}, as cmd.exe does. Use double quotes.")
        if not equals or not key:
            raise InputError(f"Expected KEY=VALUE, but got `{override}`. An axis has no spaces: lr=0.1,0.5")
        if key in values:
            raise InputError(f"{key} is given twice. For several values, write {key}={values[key]},{text}")
        values[key] = text
    return values


def _grouped_keys(options: ChosenOptions) -> list[str]:
    return [*option.values for group in GROUPS for option in options[group]]


def _section(config: Mapping[str, Any], name: str) -> dict[str, Any]:
    section = config.get(name) or {}
    if not isinstance(section, dict):
        raise InputError(f"`{name}` in a config must hold keys with their values, such as `rule: perceptron,delta`.")
    return section
