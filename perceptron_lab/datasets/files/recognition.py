"""Unpacks and decodes a file's bytes, and tells which format they are in."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import zipfile
import zlib
from pathlib import Path
from typing import IO, Any, NamedTuple

import psutil

from perceptron_lab.datasets.options import FileLayout
from perceptron_lab.datasets.tabular import cells
from perceptron_lab.errors import InputError
from perceptron_lab.keys import FORMATS

UNPACKERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
FORMAT_BY_SUFFIX = {
    **dict.fromkeys([".xlsx", ".xlsm", ".xls", ".ods"], "xlsx"),
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
    **dict.fromkeys([".npz", ".npy"], "npz"),
    ".arff": "arff",
    ".mat": "mat",
}
TEXT_FORMATS = ("text", "libsvm", "arff")
PICKLES = (".pkl", ".pickle", ".joblib", ".pt", ".pth")
SAMPLE_BYTES = 2**16  # from which a text's format is told
PIECE_BYTES = 2**24  # that are unpacked at a time
COPIES_WHILE_READING = 4  # of a file's content, which memory must have room for

FOLDER_OR_HIDDEN = re.compile(r"/$|(^|/)(\.|__MACOSX/)")
IDX_START = re.compile(rb"\0\0[\x08\x09\x0b-\x0e][\x01-\x04]")
LIBSVM_ROW = re.compile(rb"^[ \t]*[-+.,\deE]+[ \t]+(qid:\d+[ \t]+)?\d+:[-+.\deE]+(\s|$)", re.MULTILINE)
UNLABELLED_LIBSVM = re.compile(rb"(\s|#.*+)*+([ \t]*+\d++:[-+.\deE]++)++[ \t]*(\r|\n|$)")
BEFORE_FIRST_INDEX = re.compile(rb"^(?=[ \t]*\d)", re.MULTILINE)
ARFF_START = re.compile(rb"^\s*@relation\s", re.MULTILINE | re.IGNORECASE)
WABBIT_ROW = re.compile(rb"[-+.\d ]*('\w+ ?)?\|\w* [^\s|]+(:[-+.\de]+| [^\s|]+)[^|\n]*\n")


class Recognised(NamedTuple):
    """A file's format, and its bytes: unpacked, and in UTF-8 if they are text."""

    format: str
    content: bytes


def recognise(path: Path, content: bytes, layout: FileLayout) -> Recognised:
    """The format that the layout, the file's suffix or else its content gives."""
    suffix, content = _unpack(path, content)
    if layout.format is None and suffix in PICKLES:
        raise InputError(f"{path.name} is a pickle, which can run code when opened. Save it as CSV, Parquet or npz.")
    if not content:
        raise InputError(f"{path.name} is empty.")
    file_format = layout.format or FORMAT_BY_SUFFIX.get(suffix)
    if file_format is None and IDX_START.match(content):
        file_format = "idx"
    if file_format is not None and file_format not in TEXT_FORMATS:
        return Recognised(file_format, content)

    content = _to_utf_8(path, content, layout.encoding)
    start = content[:SAMPLE_BYTES]
    if file_format is None:
        file_format = _guess_text_format(path, start)
    if file_format == "libsvm" and UNLABELLED_LIBSVM.match(start):
        content = _with_missing_labels(content)
    return Recognised(file_format, content)


def _guess_text_format(path: Path, start: bytes) -> str:
    if WABBIT_ROW.match(start):
        raise InputError(
            f"{path.name} is in Vowpal Wabbit's format, which cannot be read here. Save it as LIBSVM or CSV."
        )
    if UNLABELLED_LIBSVM.match(start):
        return "libsvm"
    if ARFF_START.search(start):
        return "arff"
    return "libsvm" if LIBSVM_ROW.search(start) else "text"


def _with_missing_labels(content: bytes) -> bytes:
    """Unlabelled LIBSVM rows with NaN for their labels, as the library reads no row without one."""
    lines = b"\n".join(content.splitlines())
    return BEFORE_FIRST_INDEX.sub(b"nan ", lines)


def _to_utf_8(path: Path, content: bytes, encoding: str) -> bytes:
    says_utf_16 = content.startswith((codecs.BOM_LE, codecs.BOM_BE))
    if encoding == "utf-8":
        if b"\0" in content and not says_utf_16:
            raise InputError(f"{path.name} is a binary file of no kind that can be read here: {', '.join(FORMATS)}.")
        if content.isascii():  # decoding would only copy it twice
            return content
    try:
        return content.decode(encoding).removeprefix("\ufeff").encode()
    except UnicodeError as error:
        line = content.count(b"\n", 0, getattr(error, "start", 0)) + 1
        likely_encoding = "utf-16" if says_utf_16 else "cp1252"
        raise InputError(
            f"{path.name} is not text in {encoding} (line {line}). Name its encoding, which for a file from "
            f"Windows is likely to be: dataset.encoding={likely_encoding}"
        ) from None


def _unpack(path: Path, content: bytes) -> tuple[str, bytes]:
    """The suffix and the content of the file inside a compressed one, or else its own."""
    suffix = path.suffix.lower()
    try:
        if suffix in UNPACKERS:
            inner_name = path.stem
            inner_file = UNPACKERS[suffix](io.BytesIO(content))
        elif suffix == ".zip":
            archive = zipfile.ZipFile(io.BytesIO(content))
            inner_name = _only_file_in(archive, path)
            inner_file = archive.open(inner_name)
        else:
            return suffix, content
        return Path(inner_name).suffix.lower(), _read_within_memory(inner_file)
    except (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise InputError(f"{path.name} is not a whole {suffix} file ({error}). Fetch it again.") from None


def _only_file_in(archive: zipfile.ZipFile, path: Path) -> str:
    names = [name for name in archive.namelist() if not FOLDER_OR_HIDDEN.search(name)]
    if len(names) != 1:
        raise InputError(f"{path.name} holds {len(names)} files ({cells.listed(names)}). Unpack it, and name one.")
    return names[0]


def _read_within_memory(file: IO[bytes]) -> bytes:
    """All of a file that is being unpacked. It raises MemoryError well before memory is full."""
    room = psutil.virtual_memory().available // COPIES_WHILE_READING
    pieces = []
    while piece := file.read(PIECE_BYTES):
        pieces.append(piece)
        room -= len(piece)
        if room < 0:
            raise MemoryError
    return b"".join(pieces)
