"""Gives subgrids their data and their functions, including those that exist only in the caller's memory."""

import hashlib
import json
import os
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath
from typing import Any

from perceptron_lab.configuration import key_named
from perceptron_lab.datasets import FROM_PYTHON, open_dataset
from perceptron_lab.datasets.record import DataInfo, Dataset
from perceptron_lab.errors import InputError
from perceptron_lab.learning.learner import LEARNER_GROUPS, Learner
from perceptron_lab.migrations.folders import reading_to_repeat
from perceptron_lab.registry import Part
from perceptron_lab.sweeps.subgrids import Subgrid

MOST_OPEN = 4  # datasets that are kept in memory


@dataclass
class Sources:
    """What a sweep needs beside its spec: data and functions from the user, and where to look for files."""

    data: Any = None
    test_data: Any = None
    parts: Mapping[str, Part] = field(default_factory=dict)  # the user's own, by names such as `rule=huber`
    moved_files: Sequence[str] = ()  # where the user says that data files now are
    folder: Path | None = None  # the sweep's, with which its data may have moved
    earlier: Mapping[str, DataInfo] = field(default_factory=dict)  # of a sweep that this one repeats, by `data_key`
    _opened: OrderedDict[str, Dataset] = field(default_factory=OrderedDict, init=False)

    def read(self, subgrid: Subgrid, wants_classes: bool) -> DataInfo:
        """Open a subgrid's data for the first time, when it may still have questions, and return its facts."""
        options = subgrid.config.dataset.to_config()
        if subgrid.config.dataset.traits.is_real:
            options |= self._earlier_reading(options)
        return self._open(subgrid, options, wants_classes).data_info

    def dataset(self, subgrid: Subgrid, data_info: DataInfo) -> Dataset:
        """Return a subgrid's data just as it was when these facts were noted."""
        if subgrid.data_key in self._opened:
            return self._opened[subgrid.data_key]
        part = subgrid.config.dataset
        options = part.to_config() | dict(data_info.reading)
        for name, path in part.values.items():
            if path and part.key(name).is_path:
                options[name] = self.find(path, data_info.file_hashes[path])
        dataset = self._open(subgrid, options, subgrid.needs_classes)
        if not _is_the_same(data_info, dataset.data_info):
            del self._opened[subgrid.data_key]
            now = (
                dataset.data_info.description
                or f"{dataset.data_info.samples:,} x {dataset.data_info.features:,} numbers."
            )
            raise InputError(f"The data has changed since this sweep began. It is now read as {now}")
        return dataset

    def keywords(self, subgrid: Subgrid) -> dict[str, Any]:
        """Return the keywords of `PerceptronBatch` for all that a subgrid's models share."""
        config = subgrid.config
        keywords = {key: getattr(config, key) for key in Learner.plain_keys()}
        return keywords | {group: self._with_function(getattr(config, group)) for group in LEARNER_GROUPS}

    def place_of(self, path: str, digest: str) -> str | None:
        """Return where the file with this SHA-256 is now, if it can be found."""
        for place in self._places(path):
            if _hash_of(str(place)) == digest:
                return str(place.absolute())
        return None

    def find(self, path: str, digest: str) -> str:
        """Return where the file with this SHA-256 is now. It is an error if it is nowhere."""
        place = self.place_of(path, digest)
        if place:
            return place
        fate = "changed" if Path(path).exists() else "gone"
        raise InputError(
            f"{path} has {fate} since this sweep began. If the same file is "
            "now elsewhere, give its place as dataset.path=FILE or, in Python, as files=[FILE]."
        )

    def _places(self, path: str) -> Iterator[Path]:
        """Yield the files that the user named, the old path, and each ending of it beside or above the folder."""
        for named in (*self.moved_files, path):
            yield Path(os.path.expanduser(named))
        if not self.folder:
            return
        steps = PureWindowsPath(path).parts[1:]  # which takes either kind of slash
        for folder in (self.folder.absolute(), *self.folder.absolute().parents):
            for start in range(len(steps)):
                yield folder.joinpath(*steps[start:])

    def _with_function(self, part: Part) -> Part:
        """Return a part with the user's function, if they have given it. Refuse a built-in that this release lacks."""
        given = self.parts.get(f"{part.option.group}={part.name}") if part.is_own else None
        return part.registry.stored_part(part.name, part.values, part.is_own, given)

    def _open(self, subgrid: Subgrid, options: Mapping[str, Any], wants_classes: bool) -> Dataset:
        part = self._with_function(subgrid.config.dataset)
        if part.is_built_in(FROM_PYTHON) and self.data is None:
            raise InputError("This sweep's data came from Python. Pass the same again, as data=...")
        if len(self._opened) >= MOST_OPEN:
            self._opened.popitem(last=False)
        self._opened[subgrid.data_key] = open_dataset(options, wants_classes, self.data, self.test_data, part.option)
        return self._opened[subgrid.data_key]

    def _earlier_reading(self, options: Mapping[str, Any]) -> dict[str, Any]:
        """Return how the sweep that this one repeats read the same files under the same keys, if it did."""
        if not self.earlier:
            return {}
        wanted = _what_is_read(options, _hash_of)
        for data_key, data_info in self.earlier.items():
            earlier_options, _ = json.loads(data_key)
            if _what_is_read(earlier_options, data_info.file_hashes.get) == wanted:
                reading = reading_to_repeat(data_info.reading, options)
                reading.pop("sparse", None)  # which also depends on keys that apply after reading
                return reading
        return {}


def _hash_of(path: str) -> str | None:
    if not Path(path).is_file():
        return None
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _what_is_read(options: Mapping[str, Any], hash_of: Callable[[str], str | None]) -> dict[str, Any]:
    """Return the keys that decide a table's rows and columns, with each file as its hash.

    Keys at their defaults are left out, since an older folder lacks some.
    """
    deciding = {}
    for name, value in options.items():
        key = key_named(f"dataset.{name}")
        if value != key.default and not key.is_after_reading:
            deciding[name] = hash_of(value) if key.is_path else value
    return deciding


def _is_the_same(before: DataInfo, now: DataInfo) -> bool:
    def facts(data_info: DataInfo) -> tuple[Any, ...]:
        shape = (data_info.samples, data_info.test_samples, data_info.features)
        return shape, data_info.feature_names, data_info.classes, sorted(data_info.file_hashes.values())

    has_same_numbers = not before.digest or before.digest == now.digest  # an older folder has no digest
    return has_same_numbers and facts(before) == facts(now)
