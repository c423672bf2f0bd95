"""Writes a file whole or not at all."""

import io
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TextIO


@contextmanager
def drafted(path: Path) -> Iterator[Path]:
    """Gives an empty file beside `path`, which takes its place only once it is safely on the disk."""
    draft = path.with_name(f".{secrets.token_hex(8)}.draft")  # a name that no reader of the folder looks for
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
            error.filename = str(path)
        raise
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def written_whole(path: Path) -> Iterator[BinaryIO]:
    with drafted(path) as draft, draft.open("wb") as file:
        yield file


@contextmanager
def text_written_whole(path: Path) -> Iterator[TextIO]:
    with written_whole(path) as file, io.TextIOWrapper(file, "utf-8", newline="") as text:
        yield text


def write_whole(path: Path, content: str | bytes) -> None:
    with written_whole(path) as file:
        file.write(content.encode(errors="backslashreplace") if isinstance(content, str) else content)
