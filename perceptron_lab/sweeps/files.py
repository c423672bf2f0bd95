"""Making folders safely: new ones, with room, and never through a link."""

import itertools
import os
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from perceptron_lab.errors import InputError


def refuse_links(paths: Iterable[Path]) -> None:
    """Raises an error if a link is among or below these paths. Writing there could reach outside the sweep's folder."""
    for top in paths:
        for path in _tree(top):
            if path.is_symlink():
                raise InputError(f"{path} is a link, and nothing is written through one. Remove it, and try again.")


def _tree(top: Path) -> Iterator[Path]:
    """Yields the path, and then all that lies below it."""
    yield top
    for root, folders, files in os.walk(top):
        for name in (*folders, *files):
            yield Path(root, name)


def numbered_names(name: str) -> Iterator[str]:
    """Yields `name`, `name-2`, `name-3` and so on."""
    yield name
    for number in itertools.count(2):
        yield f"{name}-{number}"


def new_folder(name: Path | str) -> Path:
    """Makes the folder, with a number added if the name is taken. Two processes never get the same one."""
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    for path in map(Path, numbered_names(str(name))):
        with suppress(FileExistsError):
            path.mkdir()
            break
    return path


def dated_folder(kind: str) -> Path:
    """Makes a new folder under outputs/, for a command that is not a sweep."""
    now = time.strftime("%Y-%m-%d_%H-%M-%S")
    return new_folder(f"outputs/{now}_{kind}")


def check_room(path: Path, needed_bytes: int) -> None:
    """Raises an error if the disk lacks room for a sweep at this path, which need not exist yet."""
    path = path.absolute()
    nearest_folder = next(folder for folder in (path, *path.parents) if folder.exists())
    free_bytes = shutil.disk_usage(nearest_folder).free
    if needed_bytes > free_bytes:
        raise InputError(
            f"The sweep needs {needed_bytes / 1e9:,.2f} GB of disk, and {nearest_folder} has {free_bytes / 1e9:,.2f} "
            "GB free. Name another place with hydra.run.dir=DIR, or set save_weights=false."
        )
