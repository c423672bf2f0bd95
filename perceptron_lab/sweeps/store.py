"""A sweep's folder. Every file appears whole or not at all, so a sweep can be stopped at any moment."""

import itertools
import os
import shutil
import time
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path

import filelock
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from perceptron_lab.errors import InputError
from perceptron_lab.sweeps.manifest import Manifest
from perceptron_lab.sweeps.plan import Batch
from perceptron_lab.training.run import Columns

MANIFEST = "manifest.json"
PARQUET_TABLES = ("results.parquet", "history.parquet", "summary.parquet", "epochs.parquet")
TABLES = (*PARQUET_TABLES, "summary.csv", "evidence.json")
VIEWS = ("tensorboard", "figures", "report.html")


@contextmanager
def written_whole(path: Path) -> Iterator[Path]:
    """Gives a path to write to, which becomes `path` only once it is safely on the disk."""
    draft = path.with_name(f".{path.name}.{os.getpid()}.draft")
    try:
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def new_folder(name: Path | str) -> Path:
    """Makes the folder, with a number added if the name is taken. Two processes never get the same one."""
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    for number in itertools.count(1):
        path = Path(name if number == 1 else f"{name}-{number}")
        with suppress(FileExistsError):
            path.mkdir()
            break
    return path


def dated_folder(kind: str) -> Path:
    """A new folder under outputs/, for a command that is not a sweep."""
    return new_folder(f"outputs/{time.strftime('%Y-%m-%d_%H-%M-%S')}_{kind}")


def check_room(path: Path, needed: int) -> None:
    existing = next(folder for folder in (path.absolute(), *path.absolute().parents) if folder.exists())
    if needed > (free := shutil.disk_usage(existing).free):
        raise InputError(
            f"The sweep needs {needed / 1e9:,.2f} GB of disk, and {existing} has {free / 1e9:,.2f} GB free. "
            "Name another place with hydra.run.dir=DIR, or set save_weights=false."
        )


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
        with written_whole(store.path / MANIFEST) as draft:
            draft.write_text(manifest.to_text(), encoding="utf-8")
        return store

    def _claim(self) -> bool:
        if any((self.path / name).exists() for name in (MANIFEST, *TABLES, *VIEWS)):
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

    def missing_tables(self) -> list[str]:
        """Those that are absent or not whole."""
        return [name for name in TABLES if not self._is_whole(name)]

    def _is_whole(self, name: str) -> bool:
        if name not in PARQUET_TABLES:
            return (self.path / name).exists()
        try:
            rows = pq.read_metadata(self.path / name).num_rows
        except (OSError, pa.ArrowInvalid):
            return False
        return name != "results.parquet" or rows == self.manifest.plan.runs

    def is_finished(self) -> bool:
        return not self.missing_tables()

    def is_done(self) -> bool:
        """Whether the views are written too."""
        return self.is_finished() and not self.work.exists()

    @contextmanager
    def locked(self, names: Iterable[str]) -> Iterator[None]:
        """The system frees these locks when their process ends, however it ends."""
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

    # A part is a finished batch: its results and its history, as Arrow files.

    def _part(self, batch: Batch, kind: str) -> Path:
        return self.work / f"{batch.index:08}.{kind}.arrow"

    def write_part(self, batch: Batch, results: Columns, history: Columns) -> None:
        for kind, columns in (("history", history), ("results", results)):
            table = pa.table({name: _to_arrow(values) for name, values in columns.items()})
            with written_whole(self._part(batch, kind)) as draft, pa.ipc.new_file(str(draft), table.schema) as file:
                file.write_table(table)
        for checkpoint in self.work.glob(f"{batch.index:08}.*.npz"):
            checkpoint.unlink()

    def read_part(self, batch: Batch, kind: str) -> Columns:
        table = pa.ipc.open_file(pa.memory_map(str(self._part(batch, kind)))).read_all()
        return {name: _from_arrow(table[name].chunk(0)) for name in table.column_names}

    def has_part(self, batch: Batch) -> bool:
        """An Arrow file ends with its table of contents, so a truncated one does not open."""
        try:
            for kind in ("results", "history"):
                with pa.memory_map(str(self._part(batch, kind))) as file:
                    pa.ipc.open_file(file)
        except (OSError, pa.ArrowInvalid):
            return False
        return True

    def finished_batches(self) -> Iterator[Batch]:
        written = {int(path.name[:8]) for path in self.work.glob("[0-9]*.results.arrow")}
        reached = itertools.islice(self.manifest.plan.batches(), max(written, default=-1) + 1)
        return (batch for batch in reached if batch.index in written and self.has_part(batch))

    # A checkpoint is an unfinished batch's state.

    def _checkpoint(self, batch: Batch) -> Path:
        return self.work / f"{batch.index:08}.{batch.rows.start}-{batch.rows.stop}.npz"

    def write_checkpoint(self, batch: Batch, snapshot: Columns) -> None:
        with written_whole(self._checkpoint(batch)) as draft, draft.open("wb") as file:
            np.savez(file, allow_pickle=False, **snapshot)

    def read_checkpoint(self, batch: Batch) -> Columns | None:
        try:
            with self._checkpoint(batch).open("rb") as file:
                return dict(np.load(file))
        except (OSError, EOFError, ValueError, zipfile.BadZipFile):
            return None


def _to_arrow(values: np.ndarray) -> pa.Array:
    if values.ndim == 1:
        return pa.array(values)
    return pa.FixedSizeListArray.from_arrays(pa.array(values.ravel()), values[0].size)


def _from_arrow(array: pa.Array) -> np.ndarray:
    if pa.types.is_fixed_size_list(array.type):
        return array.values.to_numpy().reshape(len(array), -1)
    return array.to_numpy()
