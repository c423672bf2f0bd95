"""The checksums that a folder's tables and JSON files carry inside them."""

import functools
import json
import os
import zlib
from pathlib import Path
from typing import Any, BinaryIO

JSON_KEY = "checksum"
TABLE_KEY = "perceptron_lab"  # in a Parquet file's footer; its value is the `MARK` and the digits
MARK = b"crc32="
DIGITS = 8
BLANK = MARK.decode() + "0" * DIGITS
KEY_TO_VALUE_BYTES = 2  # between a key and its value stand the value's field number and its length
TAIL_BYTES = 2**16  # the footer's keys lie this near to the file's end
READ_BYTES = 2**22


def sealed_json(stored: dict[str, Any], indent: int | None = None) -> str:
    """The dict as JSON text, with a checksum of its contents as one more key."""
    as_read = json.loads(json.dumps(stored))  # with its keys as text, and its tuples as lists
    sealed = as_read | {JSON_KEY: _checksum_of_json(as_read)}
    return json.dumps(sealed, indent=indent) + "\n"


def unsealed_json(stored: dict[str, Any]) -> dict[str, Any]:
    """The dict without its checksum. Raises ValueError if it has one that does not match."""
    contents = {key: value for key, value in stored.items() if key != JSON_KEY}
    if JSON_KEY in stored and stored[JSON_KEY] != _checksum_of_json(contents):
        raise ValueError("its checksum does not match")
    return contents


def _checksum_of_json(contents: dict[str, Any]) -> str:
    crc = zlib.crc32(json.dumps(contents).encode())
    return _as_digits(crc)


def _as_digits(crc: int) -> str:
    return f"{crc:0{DIGITS}x}"


def seal_table(path: Path) -> None:
    """Fills in the `BLANK` that a Parquet file was written with."""
    with path.open("rb+") as file:
        offset = _offset_of_digits(file)
        assert offset is not None
        digits = _checksum_around(file, offset)
        file.seek(offset)
        file.write(digits)


def table_matches(path: Path) -> bool:
    """Whether every byte is as it was written, if it has a checksum. A file is read again only if it has changed."""
    status = path.stat()
    stamp = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    return _table_matches(path, stamp)


@functools.lru_cache(maxsize=1024)
def _table_matches(path: Path, stamp: tuple[int, ...]) -> bool:
    """`stamp` serves only the cache: it changes when the file does."""
    with path.open("rb") as file:
        offset = _offset_of_digits(file)
        if offset is None:
            return True
        file.seek(offset)
        stored_digits = file.read(DIGITS)
        return stored_digits == _checksum_around(file, offset)


def _offset_of_digits(file: BinaryIO) -> int | None:
    """Where a Parquet file's checksum begins, if it has one."""
    size = file.seek(0, os.SEEK_END)
    tail_start = max(0, size - TAIL_BYTES)
    file.seek(tail_start)
    tail = file.read()
    key_start = tail.rfind(TABLE_KEY.encode())
    value_start = key_start + len(TABLE_KEY) + KEY_TO_VALUE_BYTES
    if key_start < 0 or not tail.startswith(MARK, value_start):
        return None
    return tail_start + value_start + len(MARK)


def _checksum_around(file: BinaryIO, offset: int) -> bytes:
    """The checksum of all the file but the digits at this offset."""
    crc = 0
    file.seek(0)
    for start in range(0, offset, READ_BYTES):
        piece = file.read(min(READ_BYTES, offset - start))
        crc = zlib.crc32(piece, crc)
    file.seek(offset + DIGITS)
    crc = zlib.crc32(file.read(), crc)
    return _as_digits(crc).encode()
