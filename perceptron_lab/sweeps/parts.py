"""An unfinished sweep's work: a part for each finished batch, and a checkpoint for each running one.

Each file is named for the rows that it holds, so it stays usable however a later release cuts the sweep. Each is a zip
archive of arrays, whose checksums show damage. What is damaged is trained again.
"""

import functools
import re
import zipfile
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from perceptron_lab.engine.measures import Columns
from perceptron_lab.migrations.folders import OlderParts, upgrade_checkpoint
from perceptron_lab.sweeps.plan import Batch, Plan
from perceptron_lab.writing import written_whole

DAMAGE_ERRORS = (OSError, EOFError, ValueError, KeyError, NotImplementedError, RuntimeError, zipfile.BadZipFile)
PART_SUFFIX = ".part.npz"
CHECKPOINT_SUFFIX = ".state.npz"
PART_NAME = re.compile(r"(\d+)\+(\d+)\.(\d+)\.(\d+)-(\d+)" + re.escape(PART_SUFFIX))  # see `Parts._path`


def part_files(folder: Path) -> list[Path]:
    """The files of the finished batches in a sweep's `parts` folder, sound or not."""
    return sorted([*folder.glob(f"*{PART_SUFFIX}"), *OlderParts(folder).files()])


class Parts:
    """The `parts` folder of one sweep."""

    def __init__(self, folder: Path, plan: Plan):
        self.folder = folder
        self._plan = plan
        self._older = OlderParts(folder)
        self._sound_paths: set[Path] = set()

    def _path(self, batch: Batch, suffix: str) -> Path:
        settings = f"{batch.section.first_setting}+{len(batch.section.settings)}"
        rows = f"{batch.rows.start}-{batch.rows.stop}"
        return self.folder / f"{settings}.{batch.fold}.{rows}{suffix}"

    def write(self, batch: Batch, results: Columns, history: Columns, fingerprint: np.ndarray) -> None:
        """Saves a finished batch, and deletes its checkpoint."""
        arrays = {f"results.{name}": column for name, column in results.items()}
        arrays |= {f"history.{name}": column for name, column in history.items()}
        arrays["fingerprint"] = fingerprint
        path = self._path(batch, PART_SUFFIX)
        _save(path, arrays)
        self._sound_paths.add(path)
        self._path(batch, CHECKPOINT_SUFFIX).unlink(missing_ok=True)

    def read(self, batch: Batch, kind: str) -> Columns:
        """Returns a finished batch's `results`, `history` or `fingerprint`. The history may have no columns."""
        path = self._path(batch, PART_SUFFIX)
        if not path.exists():
            return self._older.read(batch.index, kind)
        with np.load(path) as arrays:
            return {name.removeprefix(f"{kind}."): arrays[name] for name in arrays if name.startswith(kind)}

    def write_checkpoint(self, batch: Batch, snapshot: Columns) -> None:
        _save(self._path(batch, CHECKPOINT_SUFFIX), snapshot)

    def read_checkpoint(self, batch: Batch) -> Columns | None:
        """Returns the batch's last snapshot, unless it has none or that is damaged."""
        for path in (self._path(batch, CHECKPOINT_SUFFIX), self._older.checkpoint_path(batch.index, batch.rows)):
            with suppress(*DAMAGE_ERRORS), path.open("rb") as file:
                return upgrade_checkpoint(dict(np.load(file)))
        return None

    def has_any(self) -> bool:
        """Whether there is any part or checkpoint, sound or not."""
        return bool(part_files(self.folder)) or any(self.folder.glob(f"*{CHECKPOINT_SUFFIX}"))

    def finished(self) -> list[Batch]:
        """The batches that have a sound part, in the order of the results. No two of them share a row."""
        candidates = [*self._older_batches, *self._sound_batches()]
        candidates.sort(key=lambda batch: (_section_and_fold(batch), batch.rows.start))
        batches: list[Batch] = []
        for batch in candidates:
            if not (batches and _overlaps(batches[-1], batch)):
                batches.append(batch)
        return batches

    def missing(self, shards: Container[int]) -> Iterator[Batch]:
        """Yields those rows of the shards' batches that no part holds."""
        finished_rows = defaultdict(list)
        for batch in self.finished():
            finished_rows[_section_and_fold(batch)].append(batch.rows)
        for batch in self._plan.batches():
            if self._plan.shard_of(batch) in shards:
                for rows in _gaps(batch.rows, finished_rows[_section_and_fold(batch)]):
                    yield from self._plan.pieces(replace(batch, rows=rows))

    def _sound_batches(self) -> Iterator[Batch]:
        sections = {(section.first_setting, len(section.settings)): section for section in self._plan.sections()}
        for path in self.folder.glob(f"*{PART_SUFFIX}"):
            name = PART_NAME.fullmatch(path.name)
            if not (name and self._is_sound(path)):
                continue
            first_setting, settings, fold, start, stop = map(int, name.groups())
            section = sections.get((first_setting, settings))
            if section:
                yield Batch(0, section, fold, range(start, stop))  # only a batch that is still to train needs an index

    def _is_sound(self, path: Path) -> bool:
        if path not in self._sound_paths:
            with suppress(*DAMAGE_ERRORS), zipfile.ZipFile(path) as archive:
                if "fingerprint.npy" in archive.namelist() and archive.testzip() is None:
                    self._sound_paths.add(path)
        return path in self._sound_paths

    @functools.cached_property
    def _older_batches(self) -> list[Batch]:
        """The batches that an older release finished."""
        if not self._older.files():
            return []
        batches = []
        for batch in self._plan.batches():
            with suppress(*DAMAGE_ERRORS):
                if self._older.looks_whole(batch.index, batch.rows):
                    batches.append(batch)
        return batches


def _section_and_fold(batch: Batch) -> tuple[int, int]:
    """What a batch's rows are counted within."""
    return batch.section.first_setting, batch.fold


def _overlaps(earlier: Batch, later: Batch) -> bool:
    return _section_and_fold(earlier) == _section_and_fold(later) and later.rows.start < earlier.rows.stop


def _gaps(wanted: range, held: Iterable[range]) -> Iterator[range]:
    """Yields the stretches of the wanted rows that lie outside the held ones, which are in rising order."""
    start = wanted.start
    for rows in held:
        if rows.start >= wanted.stop:
            break
        if start < rows.start:
            yield range(start, rows.start)
        start = max(start, rows.stop)
    if start < wanted.stop:
        yield range(start, wanted.stop)


def _save(path: Path, arrays: Columns) -> None:
    with written_whole(path) as file:
        np.savez(file, allow_pickle=False, **arrays)
