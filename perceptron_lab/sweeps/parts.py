"""An unfinished sweep's work: finished batches, and checkpoints of running ones.

Each file is named for the rows that it holds, so it stays usable however a later release cuts the sweep. Each is a zip
archive of arrays, whose checksums show damage. What is damaged is trained again.
"""

import functools
import re
import zipfile
from collections.abc import Container, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from perceptron_lab.engine.measures import Columns
from perceptron_lab.sweeps.plan import Batch, Plan
from perceptron_lab.writing import written_whole

DAMAGE = (OSError, EOFError, ValueError, KeyError, NotImplementedError, RuntimeError, zipfile.BadZipFile)
PART_NAME = re.compile(r"(\d+)\+(\d+)\.(\d+)\.(\d+)-(\d+)\.part\.npz")


class Parts:
    def __init__(self, folder: Path, plan: Plan):
        self.folder, self._plan = folder, plan
        self._sound: set[Path] = set()

    def _path(self, batch: Batch, kind: str) -> Path:
        section, rows = batch.section, batch.rows
        return (
            self.folder
            / f"{section.first_setting}+{len(section.settings)}.{batch.fold}.{rows.start}-{rows.stop}.{kind}.npz"
        )

    def write(self, batch: Batch, results: Columns, history: Columns, fingerprint: np.ndarray) -> None:
        columns = {
            f"{kind}.{name}": each
            for kind, own in (("results", results), ("history", history))
            for name, each in own.items()
        }
        _save(self._path(batch, "part"), columns | {"fingerprint": fingerprint})
        self._sound.add(self._path(batch, "part"))
        self._path(batch, "state").unlink(missing_ok=True)

    def read(self, batch: Batch, kind: str) -> Columns:
        """Its `results`, its `history` or its `fingerprint`; nothing, if it has none."""
        if not (path := self._path(batch, "part")).exists():
            return _read_version_1(self.folder, batch, kind) if kind != "fingerprint" else {}
        with np.load(path) as stored:
            return {name.removeprefix(f"{kind}."): stored[name] for name in stored if name.startswith(kind)}

    def finished(self) -> list[Batch]:
        """The sound parts, in the order of the results."""
        sections = {(section.first_setting, len(section.settings)): section for section in self._plan.sections()}
        found = list(self._version_1_parts)
        for path in self.folder.glob("*.part.npz"):
            if (name := PART_NAME.fullmatch(path.name)) and self._is_sound(path):
                first, width, fold, start, stop = map(int, name.groups())
                found += (
                    [Batch(0, sections[first, width], fold, range(start, stop))] if (first, width) in sections else []
                )
        batches: list[Batch] = []
        for batch in sorted(found, key=lambda each: (*_stretch(each), each.rows.start)):
            if not batches or _stretch(batches[-1]) != _stretch(batch) or batches[-1].rows.stop <= batch.rows.start:
                batches.append(batch)
        return batches

    def missing(self, shards: Container[int]) -> Iterator[Batch]:
        """Those rows of the shards' batches that no part holds."""
        held: dict[tuple[int, int], list[range]] = {}
        for batch in self.finished():
            held.setdefault(_stretch(batch), []).append(batch.rows)
        for batch in (each for each in self._plan.batches() if each.index % self._plan.shards in shards):
            start, stop = batch.rows.start, batch.rows.stop
            for rows in [
                *(r for r in held.get(_stretch(batch), ()) if start < r.stop and r.start < stop),
                range(stop, stop),
            ]:
                if start < rows.start:
                    yield from self._plan.pieces(replace(batch, rows=range(start, rows.start)))
                start = max(start, rows.stop)

    def _is_sound(self, path: Path) -> bool:
        if path not in self._sound:
            with suppress(*DAMAGE), zipfile.ZipFile(path) as archive:
                if "fingerprint.npy" in archive.namelist() and archive.testzip() is None:
                    self._sound.add(path)
        return path in self._sound

    def write_checkpoint(self, batch: Batch, snapshot: Columns) -> None:
        _save(self._path(batch, "state"), snapshot)

    def read_checkpoint(self, batch: Batch) -> Columns | None:
        of_version_1 = self.folder / f"{batch.index:08}.{batch.rows.start}-{batch.rows.stop}.npz"
        for path in (self._path(batch, "state"), of_version_1):
            with suppress(*DAMAGE), path.open("rb") as file:
                return dict(np.load(file))
        return None

    @functools.cached_property
    def _version_1_parts(self) -> list[Batch]:
        """They were numbered, and had no checksums. Every value of theirs that can be checked is."""
        batches = []
        for batch in self._plan.batches() if any(self.folder.glob("*.arrow")) else ():
            with suppress(*DAMAGE):
                results, history = (_read_version_1(self.folder, batch, kind) for kind in ("results", "history"))
                counts = [results["status"], results["epochs"], history.get("epoch", np.ones(1))]
                if len(results["status"]) == len(batch.rows) and all((each > 0).all() for each in counts):
                    batches.append(batch)
        return batches


def _stretch(batch: Batch) -> tuple[int, int]:
    return batch.section.first_setting, batch.fold


def _save(path: Path, arrays: Columns) -> None:
    with written_whole(path) as file:
        np.savez(file, allow_pickle=False, **arrays)


def _read_version_1(folder: Path, batch: Batch, kind: str) -> Columns:
    table = pa.ipc.open_file((folder / f"{batch.index:08}.{kind}.arrow").read_bytes()).read_all()
    columns = {name: table[name].chunk(0) for name in table.column_names}
    return {
        name: each.values.to_numpy().reshape(len(each), -1) if name == "weights" else each.to_numpy()
        for name, each in columns.items()
    }
