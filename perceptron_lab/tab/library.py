"""The sweeps under a log folder, opened when they are asked for and again when they change."""

import hashlib
import logging
import os
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from perceptron_lab.api.results import OpenedSweep
from perceptron_lab.errors import InputError, first_line
from perceptron_lab.report.page import markup
from perceptron_lab.report.page.listing import ListedSweep, Status, listing
from perceptron_lab.report.page.side_by_side import side_by_side
from perceptron_lab.report.page.sweep import Address, SweepViews
from perceptron_lab.report.renderer import script_bundle
from perceptron_lab.sweeps.parts import part_files
from perceptron_lab.sweeps.sources import Sources
from perceptron_lab.sweeps.store import EVIDENCE, MANIFEST, TABLES, Store
from perceptron_lab.tab.finding import sweep_folders

MOST_OPEN = 8  # sweeps that are kept in memory
DIGEST_LENGTH = 16


class _CachedViews(NamedTuple):
    version: str  # of its files, when they were read
    views: SweepViews


class Library:
    """Makes the views of all the sweeps under one folder."""

    def __init__(self, root: Path):
        self._root = root
        self._listed: dict[str, ListedSweep] = {}
        self._opened: dict[str, _CachedViews] = {}  # the one that was opened last comes last
        self._lock = threading.Lock()

    def prepare(self) -> None:
        """Work out the first view, while the user is on the way to the browser."""
        sweeps = self._list()
        if sweeps:
            newest = sweeps[0].name
            self.view([newest], {"sweep": newest})
        script_bundle()

    def asset(self, name: str) -> str:
        return script_bundle() if name == "vega.js" else markup.asset(name)

    def view(self, names: Sequence[str], address: Address) -> str:
        """The HTML at an address, for the sweeps with these names. Whatever goes wrong is shown in its place."""
        try:
            if names:
                return self._view_of_sweeps(names, address)
            if "list" in address:
                return listing(self._list())
            return markup.html("shell")
        except InputError as error:
            return markup.notice(str(error))
        except Exception as error:
            logging.getLogger(__name__).debug("A view failed.", exc_info=True)
            return markup.notice(f"This cannot be shown, as its folder may be damaged: {first_line(error)}.")

    def _view_of_sweeps(self, names: Sequence[str], address: Address) -> str:
        # Only a sweep's opening view reads it anew, so that the views under it agree with it.
        is_opening_view = len(address) == 1
        with self._lock:
            sweeps = [self._open(name, refresh=is_opening_view) for name in names]
            if len(sweeps) == 1:
                return sweeps[0].view(address)
            sweeps.sort(key=lambda sweep: sweep.outcome.manifest.created)  # the oldest is the baseline
            return side_by_side(sweeps)

    def _folders(self) -> dict[str, Path]:
        """The sweeps' folders, by names that hold nothing of a path, so that no address can name another folder."""
        return {_digest(os.fsencode(folder)): folder for folder in sweep_folders(self._root)}

    def _list(self) -> list[ListedSweep]:
        """Every sweep, with the newest first and the damaged ones last."""
        listed = {}
        begun = {}
        for name, folder in self._folders().items():
            with suppress(OSError):  # it was removed meanwhile
                begun[name] = (folder / MANIFEST).lstat().st_mtime_ns
                listed[name] = self._describe(name, folder)
        self._listed = listed
        return sorted(listed.values(), key=lambda sweep: (sweep.status is Status.DAMAGED, -begun[sweep.name]))

    def _describe(self, name: str, folder: Path) -> ListedSweep:
        """A sweep's entry in the list. Its manifest is read again only if its files have changed."""
        version = _version(folder)
        known = self._listed.get(name)
        if known and known.version == version:
            return known
        shown_folder = folder.absolute().name if folder == self._root else str(folder.relative_to(self._root))
        try:
            store = self._store(folder)
            sweep = ListedSweep(name, shown_folder, store.manifest.plan, _status(store), version)
            listing([sweep])  # one that cannot be listed must fail here, and not with all the others
        except Exception:
            return ListedSweep(name, shown_folder, None, Status.DAMAGED, version)
        return sweep

    def _store(self, folder: Path) -> Store:
        for path in _files(folder):
            if path.is_symlink() and not path.resolve().is_relative_to(self._root.resolve()):
                raise InputError(f"{path} is a link that leads out of the log folder, so this sweep is not read.")
        return Store(folder)

    def _open(self, name: str, refresh: bool) -> SweepViews:
        """A sweep's views. With `refresh`, it is read again if its files have changed."""
        if name in self._opened and not refresh:
            return self._opened[name].views
        folder = self._folders().get(name)
        if folder is None:
            raise InputError("That sweep is not under the log folder.")
        version = _version(folder)
        opened = self._opened.pop(name, None)
        if opened is None or opened.version != version:
            sweep = OpenedSweep(self._store(folder), Sources())
            opened = _CachedViews(version, sweep.views(name))
        self._opened[name] = opened
        if len(self._opened) > MOST_OPEN:
            oldest = next(iter(self._opened))
            del self._opened[oldest]
        return opened.views


def _status(store: Store) -> Status:
    if store.has_tables():
        return Status.FINISHED
    return Status.UNFINISHED if store.work.exists() else Status.DAMAGED


def _files(folder: Path) -> list[Path]:
    """All the paths that a view may read."""
    named = [folder / name for name in (MANIFEST, EVIDENCE, "parts", *TABLES)]
    return named + part_files(folder / "parts")


def _version(folder: Path) -> str:
    """A digest that changes when any of the sweep's files does."""
    stamps: list[tuple] = []
    for path in _files(folder):
        with suppress(FileNotFoundError):
            stat = path.lstat()
            if path.name == "parts":  # locks and checkpoints change its time, so only its presence counts
                stamps.append((path.name,))
            else:
                stamps.append((path.name, stat.st_size, stat.st_mtime_ns))
    return _digest(repr(stamps).encode())


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:DIGEST_LENGTH]
