"""Writes a file whole or not at all."""

import io
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TextIO

DRAFT_NAME = ".{}.draft"  # which no reader of a folder looks for


@contextmanager
def drafted(path: Path) -> Iterator[Path]:
    """Gives an empty file beside `path`, which takes its place only once it is safely on the disk."""
    draft = path.with_name(DRAFT_NAME.format(secrets.token_hex(8)))
    try:
        draft.touch(exist_ok=False)
        if path.is_file():
            shutil.copymode(path, draft)
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        if error.errno and error.filename in (None, str(draft)):
            error.filename = str(path)  # the name that the user knows
        raise
    finally:
        draft.unlink(missing_ok=True)


def remove_drafts(folder: Path) -> None:
    """Deletes the drafts that a killed process left in the folder."""
    for draft in folder.glob(DRAFT_NAME.format("*")):
        draft.unlink()


@contextmanager
def written_whole(path: Path) -> Iterator[BinaryIO]:
    """Opens a draft of the file, for bytes."""
    with drafted(path) as draft, draft.open("wb") as file:
        yield file


@contextmanager
def text_written_whole(path: Path) -> Iterator[TextIO]:
    """Opens a draft of the file, for UTF-8 text whose line ends are left as they are."""
    with written_whole(path) as file, io.TextIOWrapper(file, "utf-8", newline="") as text:
        yield text


def write_whole(path: Path, content: str | bytes) -> None:
    """Makes this the file's content. If that fails, the file is as it was."""
    if isinstance(content, str):
        content = content.encode(errors="backslashreplace")
    with written_whole(path) as file:
        file.write(content)
