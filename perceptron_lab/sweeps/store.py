"""A sweep's folder. Every file appears whole or not at all, so a sweep can be stopped at any moment."""

import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import filelock
import pyarrow as pa
import pyarrow.parquet as pq

from perceptron_lab.errors import InputError
from perceptron_lab.migrations.folders import footer_looks_whole
from perceptron_lab.sweeps import checksums
from perceptron_lab.sweeps.files import check_room, new_folder, refuse_links
from perceptron_lab.sweeps.manifest import Manifest
from perceptron_lab.sweeps.parts import Parts
from perceptron_lab.writing import remove_drafts, write_whole

MANIFEST = "manifest.json"
EVIDENCE = "evidence.json"
SUMMARY_CSV = "summary.csv"
TABLES = ("results.parquet", "history.parquet", "summary.parquet", "epochs.parquet")
VIEWS = ("tensorboard", "figures", "report.html")
PARTS = "parts"
LAUNCHER_LOGS = "launcher"
WHOLE_SWEEP = "the whole"  # the name of the lock that is not a shard's


@contextmanager
def open_table(path: Path) -> Iterator[pq.ParquetFile]:
    """Opens one of the `TABLES`, after checking it. Damage is an `InputError`, even if it shows only in reading."""
    try:
        if not checksums.table_matches(path):
            raise ValueError("its checksum does not match")
        source = path.open("rb")
    except (OSError, ValueError):
        raise damage_error(path) from None
    with source:
        try:
            table = pq.ParquetFile(source, page_checksum_verification=True)
            if not (_has_checksum(table) or footer_looks_whole(table, source)):
                raise damage_error(path)
            yield table
        except (OSError, UnicodeDecodeError, pa.ArrowException) as error:
            if isinstance(error, OSError) and error.errno:  # such as a full disk, in what the caller writes
                raise
            raise damage_error(path) from None


def damage_error(path: Path) -> InputError:
    """The error for a table that cannot be read."""
    return InputError(f"{path} is missing or damaged. Put it back, or use `resume` to train it again.")


def _has_checksum(table: pq.ParquetFile) -> bool:
    footer_keys = table.metadata.metadata or {}
    return checksums.TABLE_KEY.encode() in footer_keys


def write_evidence(folder: Path, evidence: dict[str, Any]) -> None:
    write_whole(folder / EVIDENCE, checksums.sealed_json(evidence))


def read_evidence(folder: Path) -> dict[str, Any] | None:
    """Returns the contents of evidence.json, or None if that is missing or damaged."""
    try:
        stored = json.loads((folder / EVIDENCE).read_bytes())
        return checksums.unsealed_json(dict(stored))
    except (OSError, ValueError, TypeError):
        return None


class Store:
    """The folder of one sweep: what it holds, what it lacks, and who may write to it."""

    def __init__(self, path: Path | str):
        self.path = Path(os.path.expanduser(path))
        self.work = self.path / PARTS  # exists until the tables are merged

    @classmethod
    def create(cls, path: Path, manifest: Manifest, exactly: bool) -> "Store":
        """Makes a new sweep's folder. Unless it must be `exactly` this one, a number is added until it is new."""
        check_room(path, manifest.plan.disk_bytes)
        try:
            store = cls(path if exactly else new_folder(path))
            store._write_manifest(manifest)
        except OSError as error:
            raise InputError(f"Cannot write to {path}: {error.strerror}.") from None
        return store

    def _write_manifest(self, manifest: Manifest) -> None:
        """Claims the folder. Until then it is free for the next sweep, whatever stopped this one."""
        self.refuse_if_taken()
        self.path.mkdir(parents=True, exist_ok=True)
        with self.locked([WHOLE_SWEEP]):
            self.refuse_if_taken()  # by a process that had the lock meanwhile
            write_whole(self.path / MANIFEST, manifest.to_text())

    def refuse_if_taken(self) -> None:
        """Raises an error if the folder holds anything that a new sweep would overwrite."""
        if not self._is_taken():
            return
        advice = "Name another folder"
        if (self.path / MANIFEST).exists():
            advice += ", or use `resume` to finish the sweep that is there"
        raise InputError(f"{self.path} already holds results, which are never overwritten. {advice}.")

    def _is_taken(self) -> bool:
        lock = self._lock_path(WHOLE_SWEEP)
        if self.work.is_file() or any(path != lock for path in self.work.glob("*")):
            return True
        names = (MANIFEST, EVIDENCE, SUMMARY_CSV, *TABLES, *VIEWS)
        return any(os.path.lexists(self.path / name) for name in names)

    @cached_property
    def manifest(self) -> Manifest:
        path = self.path / MANIFEST
        if not path.is_file():
            raise InputError(f"{self.path} is not a sweep's folder: it has no {MANIFEST}.")
        text = path.read_text(encoding="utf-8", errors="replace")
        return Manifest.from_text(text, path)

    @cached_property
    def parts(self) -> Parts:
        return Parts(self.work, self.manifest.plan)

    def missing_tables(self, reads_all: bool = False) -> list[str]:
        """The names of the tables that are absent or damaged.

        In a table with no checksum, some damage shows only if one `reads_all` of it.
        """
        return [name for name in TABLES if not self._is_whole(name, reads_all)]

    def _is_whole(self, name: str, reads_all: bool) -> bool:
        try:
            with open_table(self.path / name) as table:
                rows = table.metadata.num_rows
                if reads_all and not _has_checksum(table):
                    rows_read = sum(len(batch) for batch in table.iter_batches())
                    if rows_read != rows:
                        return False
        except InputError:
            return False
        return name != "results.parquet" or rows == self.manifest.plan.runs

    def has_tables(self) -> bool:
        """Whether the tables exist, which is quicker to tell than whether they are whole."""
        return all((self.path / name).is_file() for name in TABLES)

    def is_done(self) -> bool:
        """Whether nothing is missing or damaged, and the views are written."""
        return (
            read_evidence(self.path) is not None
            and (self.path / SUMMARY_CSV).exists()
            and not self.work.exists()
            and not self.missing_tables(reads_all=True)
        )

    @contextmanager
    def locked(self, names: Iterable[str]) -> Iterator[None]:
        """Holds the named locks. The system frees them when this process ends, however it ends."""
        refuse_links(self.path / name for name in (PARTS, LAUNCHER_LOGS, *VIEWS))
        self.work.mkdir(exist_ok=True)
        with ExitStack() as locks:
            for name in names:
                try:
                    locks.enter_context(filelock.FileLock(self._lock_path(name), timeout=0))
                except filelock.Timeout:
                    raise InputError(f"Another process is working on {name} of {self.path}.") from None
            yield

    def shards_locked(self, shards: Iterable[int]) -> AbstractContextManager[None]:
        """Holds the lock of each of these shards."""
        return self.locked(f"shard {shard}" for shard in shards)

    def _lock_path(self, name: str) -> Path:
        return self.work / f"{name.replace(' ', '-')}.lock"

    def discard_work(self) -> None:
        """Deletes the parts, the locks and any half-written files, once the sweep is finished."""
        shutil.rmtree(self.work, ignore_errors=True)
        remove_drafts(self.path)
