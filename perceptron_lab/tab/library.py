"""The sweeps under a log folder, opened when they are asked for and again when they change."""

import hashlib
import logging
import os
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from perceptron_lab.api.results import Sweep
from perceptron_lab.errors import InputError, first_line
from perceptron_lab.report.page import markup
from perceptron_lab.report.page.listing import Listed, listing
from perceptron_lab.report.page.side_by_side import side_by_side
from perceptron_lab.report.page.sweep import Address, SweepViews
from perceptron_lab.report.renderer import script_bundle
from perceptron_lab.sweeps.sources import Sources
from perceptron_lab.sweeps.store import EVIDENCE, MANIFEST, TABLES, Store
from perceptron_lab.tab.finding import sweep_folders

MOST_OPEN = 8


class Library:
    def __init__(self, root: Path):
        self._root = root
        self._listed: dict[str, Listed] = {}
        self._opened: dict[str, tuple[str, SweepViews]] = {}  # with the version that was read
        self._turn = threading.Lock()

    def prepare(self) -> None:
        """Work out the first view, while the user is on the way to the browser."""
        for newest in self._list()[:1]:
            self.view([newest.name], {"sweep": newest.name})
        script_bundle()

    def asset(self, name: str) -> str:
        return script_bundle() if name == "vega.js" else markup.asset(name)

    def view(self, names: Sequence[str], address: Address) -> str:
        """Whatever goes wrong with one view is shown in its place."""
        try:
            if not names:
                return listing(self._list()) if "list" in address else markup.html("shell")
            with self._turn:
                # Only a sweep's opening view reads it anew, so that the views under it agree with it.
                sweeps = [self._open(name, is_fresh=len(address) == 1) for name in names]
                sweeps.sort(key=lambda each: each.outcome.manifest.created)  # the oldest is the baseline
                return side_by_side(sweeps) if sweeps[1:] else sweeps[0].view(address)
        except InputError as error:
            return markup.html("notice", text=str(error))
        except Exception as error:
            logging.getLogger(__name__).debug("A view failed.", exc_info=True)
            return markup.html(
                "notice", text=f"This cannot be shown, as its folder may be damaged: {first_line(error)}."
            )

    def _folders(self) -> dict[str, Path]:
        """By names that hold nothing of a path, so that no address can name another folder."""
        return {_digest(os.fsencode(path)): path for path in sweep_folders(self._root)}

    def _list(self) -> list[Listed]:
        """The newest first."""
        found = {}
        for name, folder in self._folders().items():
            with suppress(OSError):  # it was removed meanwhile
                known, version = self._listed.get(name), _version(folder)
                listed = known if known and known.version == version else self._describe(name, folder, version)
                found[name] = (listed.mark != "damaged", (folder / MANIFEST).lstat().st_mtime_ns), listed
        self._listed = {name: listed for name, (_, listed) in found.items()}
        return [listed for _, listed in sorted(found.values(), key=lambda each: each[0], reverse=True)]

    def _describe(self, name: str, folder: Path, version: str) -> Listed:
        place = str(folder.relative_to(self._root)) if folder != self._root else folder.absolute().name
        try:
            store = self._store(folder)
            mark = "" if store.has_tables() else "unfinished" if store.work.exists() else "damaged"
            listing([listed := Listed(name, place, store.manifest.plan, mark, version)])  # so that it fails alone
        except Exception:
            return Listed(name, place, None, "damaged", version)
        return listed

    def _store(self, folder: Path) -> Store:
        for path in _files(folder):
            if path.is_symlink() and not path.resolve().is_relative_to(self._root.resolve()):
                raise InputError(f"{path} is a link that leads out of the log folder, so this sweep is not read.")
        return Store(folder)

    def _open(self, name: str, is_fresh: bool) -> SweepViews:
        if is_fresh or name not in self._opened:
            if not (folder := self._folders().get(name)):
                raise InputError("That sweep is not under the log folder.")
            version, known = _version(folder), self._opened.pop(name, None)
            if not known or known[0] != version:
                known = version, Sweep(self._store(folder), Sources()).views(name)
            self._opened = dict([*self._opened.items(), (name, known)][-MOST_OPEN:])
        return self._opened[name][1]


def _files(folder: Path) -> list[Path]:
    """All that a view may read."""
    parts = [*folder.glob("parts/*.part.npz"), *folder.glob("parts/*.arrow")]
    return [*(folder / name for name in (MANIFEST, EVIDENCE, "parts", *TABLES)), *sorted(parts)]


def _version(folder: Path) -> str:
    stamps = []
    for path in _files(folder):
        with suppress(FileNotFoundError):
            stat = path.lstat()  # locks and checkpoints change the time of parts/ itself
            stamps.append((path.name, path.name != "parts" and (stat.st_size, stat.st_mtime_ns)))
    return _digest(repr(stamps).encode())


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
