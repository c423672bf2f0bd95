"""Puts the configs and the user's overrides together into a `Spec`."""

import itertools
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from perceptron_lab import catalog, keys
from perceptron_lab.config.composer import Composer, clear_errors, literal, quoted
from perceptron_lab.config.grammar import axis, is_link
from perceptron_lab.config.links import followed
from perceptron_lab.config.naming import folder_named
from perceptron_lab.config.options import GroupOptions, choose, owners, why_unknown
from perceptron_lab.configuration import key_named
from perceptron_lab.errors import InputError
from perceptron_lab.sweeps.spec import Spec, SpecBlock

NOT_SETTINGS = ("hydra", "sweep", "defaults", "study", "vars")
FOLDER_KEY = "hydra.run.dir"


@dataclass(frozen=True)
class Request:
    """A sweep as the user asked for it."""

    composer: Composer
    values: Mapping[str, Any]  # by key: text in the sweep grammar, or Python values
    folder: str | None = None
    extra_options: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # by group: those that have no file
    has_test_data: bool = False  # from Python
    lookups: Mapping[str, Any] = field(default_factory=dict)  # for `${vars...}`, beside the config's

    @classmethod
    def parse(cls, overrides: Sequence[str], **composer: Any) -> Request:
        """Keep our keys from Hydra, whose sweeper would run a job for each perceptron."""
        values: dict[str, str] = {}
        for_hydra = []
        for override in overrides:
            key, equals, text = override.partition("=")
            bare = key.lstrip("+~")
            if bare != FOLDER_KEY and (bare == "experiment" or bare.startswith(("hydra.", "hydra/"))):
                for_hydra.append(override)
            elif key.startswith("~"):
                raise InputError(
                    f"`{override}`: {bare} cannot be deleted, as a sweep needs it. Give it a value instead."
                )
            elif key.startswith("'"):
                raise InputError(
                    f"Your shell left the single quotes in {override}, as cmd.exe does. Use double quotes."
                )
            elif not equals or not bare:
                raise InputError(f"Expected KEY=VALUE, but got `{override}`. An axis has no spaces: lr=0.1,0.5")
            elif bare in values:
                raise InputError(f"{bare} is given twice. For several values, write {bare}={values[bare]},{text}")
            else:
                values[bare] = text
        folder = values.pop(FOLDER_KEY, None)
        folder = folder and folder.strip("'\"")
        if folder and "${" in folder:
            for_hydra.append(f"{FOLDER_KEY}={quoted(folder)}")
            folder = None
        return cls(Composer(**composer, overrides=tuple(for_hydra)), values, folder)

    def as_hydra_overrides(self) -> list[str]:
        """What makes `--cfg` print the config that will run. Axes stand as text."""
        in_sweep = flatten(self.composer.tree.get("sweep") or {})
        given = in_sweep | dict(self.values)
        blocks = self.spec().blocks
        overrides = [f"{FOLDER_KEY}={quoted(self.folder)}"] if self.folder else []
        several = {group for group in keys.GROUPS if len({block[group][0] for block in blocks}) > 1}
        overrides += [f"~{group}" for group in sorted(several)]  # no one option stands for them
        for key, value in given.items():
            values = [value] if is_link(key, value) else axis(key, value, self.composer.options_of(key))
            is_under_sweep = key.partition(".")[0] in several
            is_plain = (
                len(values) == 1
                and not is_link(key, value)
                and (not (key_named(key).is_text or key_named(key).is_path) or not isinstance(values[0], str))
            )
            as_given = value if is_link(key, value) else literal(value)
            shown = keys.as_text(values[0]) if is_plain else quoted(keys.as_text(as_given))
            if not is_under_sweep and any(key in block for block in blocks):
                overrides.append(f"{key}={values[0]}" if key in keys.GROUPS else f"++{key}={shown}")
            if key in self.values and (key in in_sweep or is_under_sweep):
                overrides.append(f"++sweep.{key}={shown}" if "." not in key else f"++sweep={{{key}:{shown}}}")
        return overrides

    @property
    def typed(self) -> Mapping[str, Any]:
        """The keys that the user gave, for the name of a folder."""
        words = (override.lstrip("+").partition("=") for override in self.composer.overrides)
        return {key: text for key, _, text in words if key == "experiment"} | dict(self.values)

    def resolve(self) -> tuple[Spec, str, bool]:
        """The spec, its folder, and whether the user named that folder."""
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
        """The folder that the command line names, if it does."""
        if self.folder or not any(each.startswith(f"{FOLDER_KEY}=") for each in self.composer.overrides):
            return self.folder
        return self._filled_in_folder(spec)

    def _filled_in_folder(self, spec: Spec) -> str:
        return folder_named(f"${{{FOLDER_KEY}}}", self.composer, spec, self.typed)

    def keys_of_other_options(self) -> set[str]:
        """Of the user's keys in a group, those that none of its chosen options has."""
        options = self._options(self._given())
        known = {key for group in options.values() for own in group.by_name.values() for key in own}
        return {key for key in self.values if key.partition(".")[0] in keys.GROUPS and "." in key} - known

    def _given(self) -> dict[str, Any]:
        """The axes of the config, and the user's over them."""
        config = self.composer.tree
        sweeper = config["hydra"]["sweeper"]
        if not sweeper["_target_"].endswith(".BasicSweeper"):
            raise InputError("hydra/sweeper must be `basic`, as a sweep is always a whole grid.")
        swept_in_yaml = flatten({**(sweeper.get("params") or {}), **_mapping(config, "sweep")})
        axes = {key.lstrip("+"): value for key, value in swept_in_yaml.items()}
        if any(each.lstrip("+").startswith("experiment=") for each in self.composer.overrides):
            axes.pop("experiment", None)  # a job of --multirun has one of them
        return axes | dict(self.values)

    def _options(self, given: Mapping[str, Any]) -> dict[str, GroupOptions]:
        return {
            group: choose(self.composer, group, given.get(group), self.extra_options.get(group, {}))
            for group in keys.GROUPS
        }

    def spec(self) -> Spec:
        config = self.composer.tree
        built_in = catalog.defaults("", "config")
        given = self._given()
        named = {key for key, value in self.values.items() if str(value) not in ("None", "null")}
        for rivals in keys.RIVAL_KEYS:
            if (named | {"dataset.test_path"} if self.has_test_data else named) & {*rivals}:
                given = {key: value for key, value in given.items() if key not in rivals or key in self.values}

        plain = {key: value for key, value in config.items() if key not in (*NOT_SETTINGS, *keys.GROUPS)}
        base = {key: value for key, value in built_in.items() if key not in (*NOT_SETTINGS, *keys.GROUPS)}
        options = self._options(given)
        self._check_keys([*base, *keys.GROUPS], [*plain, *given], options)

        parsed: dict[str, Sequence[Any]] = {}
        blocks: list[SpecBlock] = []
        leading: set[str] = set()
        following: dict[str, str] = {}
        lookups = {**self.lookups, **_mapping(config, "vars")}
        for names in itertools.product(*(each.by_name for each in options.values())):
            values = {**dict(zip(keys.GROUPS, names, strict=True)), **base, **plain}
            for group, name in zip(keys.GROUPS, names, strict=True):
                values |= options[group].by_name[name]
            values |= {key: given[key] for key in values if key in given and key not in keys.GROUPS}
            links = {key: value for key, value in values.items() if is_link(key, value)}
            plain_axes = _axes(values, parsed)
            with clear_errors():
                linked = [*followed(plain_axes, links, lookups)] if links else [(plain_axes, [])]
            blocks += [{key: block[key] for key in values} for block, _ in linked]
            leading.update(linked[0][1])
            following.update(links)
        if {"dataset.load", "dataset.samples"} <= named:
            raise InputError("dataset.load and dataset.samples each set the number of samples. Keep one.")
        if len({len(block["lr"]) for block in blocks}) > 1:
            raise InputError("A linked lr must give as many different rates for one setting as for another.")

        own = [f"{group}={name}" for group, names in self.extra_options.items() for name in names if name != "arrays"]
        choices = config["hydra"]["runtime"]["choices"]
        return Spec(tuple(blocks), choices.get("experiment"), tuple(own), tuple(sorted(leading)), following, lookups)

    def _check_keys(self, top_level: list[str], given: list[str], options: dict[str, GroupOptions]) -> None:
        """No key is dropped in silence. But a preset's key for an option that the user replaced is no mistake."""
        known = top_level + [*own for group in options.values() for own in group.by_name.values()]
        written = [*group.written for group in options.values()]
        for key in [*given, *sorted(written)]:
            group, _, name = key.partition(".")
            if name == "name" and key in given:
                raise InputError(f"{key} cannot be set by itself. Choose the option, as {group}=NAME.")
            if key not in known:
                if key in self.values or group not in self.values or not owners(key):
                    raise InputError(why_unknown(key, known, options))
                chosen = ",".join(options[group].by_name)
                logging.getLogger(__name__).warning(f"The config's {key} does not apply to {group}={chosen}.")


def _mapping(config: dict[str, Any], key: str) -> dict[str, Any]:
    if not isinstance(config.get(key) or {}, dict):
        raise InputError(f"`{key}` in a config must hold keys with their values, such as `rule: perceptron,delta`.")
    return config.get(key) or {}


def flatten(nested: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in nested.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value}
    return flat


def _axes(values: dict[str, Any], parsed: dict[str, Sequence[Any]]) -> SpecBlock:
    """Of the keys that are no links. `parsed` spares long axes from being read again for each block."""

    def read(key: str, value: Any) -> Sequence[Any]:
        if (memo := f"{key} {value if isinstance(value, str) else id(value)}") not in parsed:
            parsed[memo] = [value] if key in keys.GROUPS else axis(key, value)
        return parsed[memo]

    return {key: read(key, value) for key, value in values.items() if not is_link(key, value)}
