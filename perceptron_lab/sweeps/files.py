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
    """Among these, or anywhere below them. Writing there could reach outside the sweep's folder."""
    for top in paths:
        below = (Path(root, name) for root, folders, files in os.walk(top) for name in (*folders, *files))
        if link := next(filter(Path.is_symlink, itertools.chain([top], below)), None):
            raise InputError(f"{link} is a link, and nothing is written through one. Remove it, and try again.")


def numbered_names(name: str) -> Iterator[str]:
    yield name
    yield from (f"{name}-{number}" for number in itertools.count(2))


def new_folder(name: Path | str) -> Path:
    """Makes the folder, with a number added if the name is taken. Two processes never get the same one."""
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    for path in map(Path, numbered_names(str(name))):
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
