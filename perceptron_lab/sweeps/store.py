"""A sweep's folder. Every file appears whole or not at all, so a sweep can be stopped at any moment."""

import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import filelock
import pyarrow as pa
import pyarrow.parquet as pq

from perceptron_lab.errors import InputError
from perceptron_lab.sweeps.files import check_room, new_folder, refuse_links, write_whole
from perceptron_lab.sweeps.manifest import Manifest
from perceptron_lab.sweeps.parts import Parts

MANIFEST = "manifest.json"
EVIDENCE = "evidence.json"
TABLES = ("results.parquet", "history.parquet", "summary.parquet", "epochs.parquet")
VIEWS = ("tensorboard", "figures", "report.html")
WORK = ("parts", "launcher")


@contextmanager
def open_table(path: Path) -> Iterator[pq.ParquetFile]:
    """Every page is checked as it is read."""
    try:
        with path.open("rb") as file:
            yield pq.ParquetFile(file, page_checksum_verification=True)
    except (OSError, pa.ArrowException):
        raise InputError(f"{path} is missing or damaged. Put it back, or use `resume` to train it again.") from None


def read_evidence(folder: Path) -> dict[str, Any] | None:
    try:
        return dict(json.loads((folder / EVIDENCE).read_bytes()))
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
            store.path.mkdir(parents=True, exist_ok=True)
            if not store._claim():
                raise InputError(
                    f"{path} already holds results, which are never overwritten. Name another folder, or use "
                    "`resume` to finish the sweep that is there."
                )
        except OSError as error:
            raise InputError(f"Cannot write to {path}: {error.strerror}.") from None
        write_whole(store.path / MANIFEST, manifest.to_text())
        return store

    def _claim(self) -> bool:
        if any(os.path.lexists(self.path / name) for name in (MANIFEST, EVIDENCE, "summary.csv", *TABLES, *VIEWS)):
            return False
        try:
            self.work.mkdir()  # of two processes, only one succeeds
        except FileExistsError:
            return False
        return True

    @cached_property
    def manifest(self) -> Manifest:
        if not (path := self.path / MANIFEST).is_file():
            raise InputError(f"{self.path} is not a sweep's folder: it has no {MANIFEST}.")
        return Manifest.from_text(path.read_text(encoding="utf-8", errors="replace"), path)

    @cached_property
    def parts(self) -> Parts:
        return Parts(self.work, self.manifest.plan)

    def missing_tables(self, reads_all: bool = False) -> list[str]:
        """Those that are absent or not whole. Damage inside a table shows only if all of it is read."""
        return [name for name in TABLES if not self._is_whole(name, reads_all)]

    def _is_whole(self, name: str, reads_all: bool) -> bool:
        try:
            with open_table(self.path / name) as file:
                rows = sum(map(len, file.iter_batches())) if reads_all else file.metadata.num_rows
        except InputError:
            return False
        return name != "results.parquet" or rows == self.manifest.plan.runs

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
