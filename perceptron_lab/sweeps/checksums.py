"""The checksums that a folder's tables and JSON files carry inside them. Files of format versions 1 and 2 have none."""

import functools
import json
import os
import zlib
from pathlib import Path
from typing import Any, BinaryIO

CHECKSUM = "checksum"  # a key of a JSON file
TABLE_KEY = "perceptron_lab"  # in a Parquet file's footer
MARK = b"crc32="
DIGITS = 8
BLANK = MARK.decode() + "0" * DIGITS
TAIL_BYTES = 2**16  # within which the footer has its own keys
PIECE_BYTES = 2**22


def sealed_json(stored: dict[str, Any], indent: int | None = None) -> str:
    as_read = json.loads(json.dumps(stored))  # with its keys as text, and its tuples as lists
    return json.dumps(as_read | {CHECKSUM: _crc_of_json(as_read)}, indent=indent) + "\n"


def unsealed_json(stored: dict[str, Any]) -> dict[str, Any]:
    """Without its checksum. Raises ValueError if it has one that does not match."""
    rest = {key: value for key, value in stored.items() if key != CHECKSUM}
    if CHECKSUM in stored and stored[CHECKSUM] != _crc_of_json(rest):
        raise ValueError("its checksum does not match")
    return rest


def _crc_of_json(stored: dict[str, Any]) -> str:
    return f"{zlib.crc32(json.dumps(stored).encode()):08x}"


def seal_table(path: Path) -> None:
    """Fills in the `BLANK` that the table was written with."""
    with path.open("rb+") as file:
        place = _place_of_digits(file)
        assert place
        digits = _crc_around(file, place)
        file.seek(place)
        file.write(digits)


def table_matches(path: Path) -> bool:
    """Whether every byte is as it was written, if it has a checksum. A file is read again only if it has changed."""
    status = path.stat()
    return _matches(path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@functools.lru_cache(maxsize=1024)
def _matches(path: Path, *version: int) -> bool:
    with path.open("rb") as file:
        place = _place_of_digits(file)
        if not place:
            return True
        file.seek(place)
        stored = file.read(DIGITS)
        return stored == _crc_around(file, place)


def _place_of_digits(file: BinaryIO) -> int | None:
    tail = file.seek(max(0, file.seek(0, os.SEEK_END) - TAIL_BYTES))
    ending = file.read()
    key = ending.rfind(TABLE_KEY.encode())
    mark = key + len(TABLE_KEY) + 2  # between them stand the value's field number and its length
    return tail + mark + len(MARK) if key >= 0 and ending.startswith(MARK, mark) else None


def _crc_around(file: BinaryIO, place: int) -> bytes:
    """Of all the file but the digits at this place."""
    crc = 0
    file.seek(0)
    while piece := file.read(min(PIECE_BYTES, place - file.tell())):
        crc = zlib.crc32(piece, crc)
    file.seek(place + DIGITS)
    return f"{zlib.crc32(file.read(), crc):08x}".encode()
