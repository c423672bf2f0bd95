"""Gives subgrids their data and their functions, including those parts that exist only in the caller's memory."""

import hashlib
import json
import os
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PureWindowsPath
from typing import Any

from perceptron_lab import catalog, keys
from perceptron_lab.datasets import open_dataset
from perceptron_lab.datasets.record import Dataset, Outline
from perceptron_lab.errors import InputError
from perceptron_lab.learning.learner import Learner
from perceptron_lab.learning.parts import MODULES, Part
from perceptron_lab.sweeps.subgrids import Subgrid

MOST_OPEN = 4
AFTER_READING = (  # the keys of a dataset that apply to a table once it is read
    *("standardize", "expand", "degree", "gamma", "ngrams", "binary"),
    *("test_fraction", "validation_fraction", "folds", "train_size"),
)


@dataclass
class Sources:
    data: Any = None
    test_data: Any = None
    parts: Mapping[str, Part] = field(default_factory=dict)  # the user's own, by names such as `rule=huber`
    moved_files: Sequence[str] = ()  # where the user says that data files now are
    folder: Path | None = None  # the sweep's, with which its data may have moved
    earlier: Mapping[str, Outline] = field(default_factory=dict)  # of a sweep that this one repeats, by `data_key`
    _opened: OrderedDict[str, Dataset] = field(default_factory=OrderedDict, init=False)

    def read(self, subgrid: Subgrid, wants_classes: bool) -> Outline:
        """For the first time, so that it may have questions."""
        options = subgrid.group("dataset")
        return self._open(subgrid, options | self._earlier_reading(options), wants_classes).outline

    def _earlier_reading(self, options: Mapping[str, Any]) -> dict[str, Any]:
        """How the sweep that this one repeats read the same files under the same keys, if it did."""
        if not self.earlier:
            return {}
        identity = _what_is_read(options, _hash_of)
        for key, outline in self.earlier.items():
            if _what_is_read(json.loads(key)[0], outline.file_hashes.get) == identity:
                found_anew = ["is_legacy", "sparse", *(["label"] if options.get("labels_path") else [])]
                return {name: value for name, value in outline.reading.items() if name not in found_anew}
        return {}

    def dataset(self, subgrid: Subgrid, outline: Outline) -> Dataset:
        """Just as it was when the outline was made."""
        if subgrid.data_key not in self._opened:
            options = subgrid.group("dataset") | dict(outline.reading)
            for name in (key.removeprefix("dataset.") for key in keys.PATH_KEYS):
                options |= {name: self.find(path, outline.file_hashes[path])} if (path := options.get(name)) else {}
            if not _is_the_same(outline, now := self._open(subgrid, options, subgrid.needs_classes).outline):
                del self._opened[subgrid.data_key]
                raise InputError(f"The data has changed since this sweep began. It is now read as {now.description}")
        return self._opened[subgrid.data_key]

    def _open(self, subgrid: Subgrid, options: Mapping[str, Any], wants_classes: bool) -> Dataset:
        if options["name"] == "arrays" and self.data is None:
            raise InputError("This sweep's data came from Python. Pass the same again, as data=...")
        if len(self._opened) >= MOST_OPEN:
            self._opened.popitem(last=False)
        self._opened[subgrid.data_key] = open_dataset(options, wants_classes, self.data, self.test_data)
        return self._opened[subgrid.data_key]

    def place_of(self, path: str, digest: str) -> str | None:
        """Where the file with this SHA-256 is now, if it can be found."""
        return next((str(place.absolute()) for place in self._places(path) if _hash_of(str(place)) == digest), None)

    def find(self, path: str, digest: str) -> str:
        """As `place_of`, with an error if it is nowhere."""
        if place := self.place_of(path, digest):
            return place
        raise InputError(
            f"{path} has {'changed' if Path(path).exists() else 'gone'} since this sweep began. If the same file is "
            "now elsewhere, give its place as dataset.path=FILE or, in Python, as files=[FILE]."
        )

    def _places(self, path: str) -> Iterator[Path]:
        """Then each ending of the old path, beside the sweep's folder and each folder above it."""
        yield from (Path(os.path.expanduser(each)) for each in (*self.moved_files, path))
        steps = PureWindowsPath(path).parts[1:]  # which takes either kind of slash
        for folder in (self.folder.absolute(), *self.folder.absolute().parents) if self.folder else ():
            yield from (folder.joinpath(*steps[start:]) for start in range(len(steps)))

    def keywords(self, subgrid: Subgrid) -> dict[str, Any]:
        """For `PerceptronBatch`: all that its models share."""
        config, keywords = subgrid.config, {key: subgrid.config[key] for key in Learner.plain_keys()}
        keywords |= {"init": config["init.name"]} | {
            f"init.{key}": each for key, each in subgrid.group("init").items() if key != "name"
        }
        for group in MODULES:
            options = subgrid.group(group) | {
                key.partition(".")[2]: 0.0 for key in subgrid.axes if key.startswith(f"{group}.")
            }
            name = str(options.pop("name"))
            usual = (
                self.parts.get(f"{group}={name}", Part(name, None, {}, is_own=True))
                if group in subgrid.own_parts
                else Part.built_in(group, name)
            )
            keywords[group] = replace(
                usual, options=({"loss": None, "stop": None} if group == "rule" else {}) | {**usual.options, **options}
            )
        return keywords


def _hash_of(path: str) -> str | None:
    if not Path(path).is_file():
        return None
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _what_is_read(options: Mapping[str, Any], hash_of: Callable[[str], str | None]) -> dict[str, Any]:
    """The keys that decide a table's rows and columns, with each file as its hash. An older folder lacks some."""
    usual = catalog.defaults("dataset", "file")
    given = {name: value for name, value in options.items() if name not in AFTER_READING and value != usual.get(name)}
    return given | {name: hash_of(path) for name, path in given.items() if f"dataset.{name}" in keys.PATH_KEYS}


def _is_the_same(before: Outline, now: Outline) -> bool:
    def facts(outline: Outline) -> tuple[Any, ...]:
        shape = outline.samples, outline.test_samples, outline.feature_names, outline.classes
        return *shape, sorted(outline.file_hashes.values()), before.digest and outline.digest

    return facts(before) == facts(now)
