"""A sweep's folder. Every file appears whole or not at all, so a sweep can be stopped at any moment."""

import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO

import filelock
import pyarrow as pa
import pyarrow.parquet as pq

from perceptron_lab.errors import InputError
from perceptron_lab.sweeps import checksums
from perceptron_lab.sweeps.files import check_room, new_folder, refuse_links
from perceptron_lab.sweeps.manifest import Manifest
from perceptron_lab.sweeps.parts import Parts
from perceptron_lab.writing import write_whole

MANIFEST = "manifest.json"
EVIDENCE = "evidence.json"
TABLES = ("results.parquet", "history.parquet", "summary.parquet", "epochs.parquet")
VIEWS = ("tensorboard", "figures", "report.html")
WORK = ("parts", "launcher")


@contextmanager
def open_table(path: Path) -> Iterator[pq.ParquetFile]:
    """The whole file is checked first. One of an earlier format has only its pages checked, as they are read."""
    try:
        if not checksums.table_matches(path):
            raise ValueError("its checksum does not match")
        source = path.open("rb")
    except (OSError, ValueError):
        raise _damaged(path) from None
    with source:
        try:
            file = pq.ParquetFile(source, page_checksum_verification=True)
            if not (_has_checksum(file) or _footer_looks_whole(file, source)):
                raise _damaged(path)
            yield file
        except (OSError, UnicodeDecodeError, pa.ArrowException) as error:
            if isinstance(error, OSError) and error.errno:  # such as a full disk, in what the caller writes
                raise
            raise _damaged(path) from None


def _damaged(path: Path) -> InputError:
    return InputError(f"{path} is missing or damaged. Put it back, or use `resume` to train it again.")


def _footer_looks_whole(file: pq.ParquetFile, source: BinaryIO) -> bool:
    """For a table with no checksum. Its footer names each column again for each row group, and no column is bytes."""
    if pa.binary() in file.schema_arrow.types:
        return False
    size = file.metadata.serialized_size
    source.seek(-size - len(b"sizePAR1"), os.SEEK_END)
    footer = source.read(size)
    names = [name.encode() for name in file.schema_arrow.names]
    return all(footer.count(bytes([len(name)]) + name) > file.num_row_groups for name in names)


def _has_checksum(file: pq.ParquetFile) -> bool:
    return checksums.TABLE_KEY.encode() in (file.metadata.metadata or {})


def write_evidence(folder: Path, evidence: dict[str, Any]) -> None:
    write_whole(folder / EVIDENCE, checksums.sealed_json(evidence))


def read_evidence(folder: Path) -> dict[str, Any] | None:
    try:
        return checksums.unsealed_json(dict(json.loads((folder / EVIDENCE).read_bytes())))
    except (OSError, ValueError, TypeError):
        return None


class Store:
    def __init__(self, path: Path | str):
        self.path = Path(os.path.expanduser(path))
        self.work = self.path / "parts"  # exists until the tables are merged

    @classmethod
    def create(cls, path: Path, manifest: Manifest, exactly: bool) -> "Store":
        """Unless the folder must be `exactly` this one, a number is added until it is a new one."""
        check_room(path, manifest.plan.disk_bytes)
        try:
            store = cls(path if exactly else new_folder(path))
            store._begin(manifest)
        except OSError as error:
            raise InputError(f"Cannot write to {path}: {error.strerror}.") from None
        return store

    def _begin(self, manifest: Manifest) -> None:
        """Until its manifest is written, a folder is free for the next sweep, whatever stopped this one."""
        self.refuse_if_taken()
        self.path.mkdir(parents=True, exist_ok=True)
        with self.locked(["the whole"]):
            self.refuse_if_taken()  # by a process that had the lock meanwhile
            write_whole(self.path / MANIFEST, manifest.to_text())

    def refuse_if_taken(self) -> None:
        own_files = (MANIFEST, EVIDENCE, "summary.csv", *TABLES, *VIEWS)
        has_work = self.work.is_file() or any(each.name != "the-whole.lock" for each in self.work.glob("*"))
        if has_work or any(os.path.lexists(self.path / name) for name in own_files):
            advice = ", or use `resume` to finish the sweep that is there" if (self.path / MANIFEST).exists() else ""
            raise InputError(
                f"{self.path} already holds results, which are never overwritten. Name another folder{advice}."
            )

    @cached_property
    def manifest(self) -> Manifest:
        if not (path := self.path / MANIFEST).is_file():
            raise InputError(f"{self.path} is not a sweep's folder: it has no {MANIFEST}.")
        return Manifest.from_text(path.read_text(encoding="utf-8", errors="replace"), path)

    @cached_property
    def parts(self) -> Parts:
        return Parts(self.work, self.manifest.plan)

    def missing_tables(self, reads_all: bool = False) -> list[str]:
        """Those that are absent or not whole. In a table with no checksum, some damage shows only if all is read."""
        return [name for name in TABLES if not self._is_whole(name, reads_all)]

    def _is_whole(self, name: str, reads_all: bool) -> bool:
        try:
            with open_table(self.path / name) as file:
                rows = file.metadata.num_rows
                if reads_all and not _has_checksum(file) and rows != sum(map(len, file.iter_batches())):
                    return False
        except InputError:
            return False
        return name != "results.parquet" or rows == self.manifest.plan.runs

    def has_tables(self) -> bool:
        """Whether they exist, which is quicker to tell than whether they are whole."""
        return all((self.path / name).is_file() for name in TABLES)

    def is_done(self) -> bool:
        """Whether nothing is missing or damaged, and the views are written."""
        has_the_rest = read_evidence(self.path) is not None and (self.path / "summary.csv").exists()
        return has_the_rest and not self.work.exists() and not self.missing_tables(reads_all=True)

    @contextmanager
    def locked(self, names: Iterable[str]) -> Iterator[None]:
        """The system frees these locks when their process ends, however it ends."""
        refuse_links(self.path / name for name in (*WORK, *VIEWS))
        self.work.mkdir(exist_ok=True)
        with ExitStack() as held:
            for name in names:
                try:
                    held.enter_context(filelock.FileLock(self.work / f"{name.replace(' ', '-')}.lock", timeout=0))
                except filelock.Timeout:
                    raise InputError(f"Another process is working on {name} of {self.path}.") from None
            yield

    def discard_work(self) -> None:
        shutil.rmtree(self.work, ignore_errors=True)
        for draft in self.path.glob(".*.draft"):
            draft.unlink()
