"""Find, unpack, hash and recognise files, and parse each only once."""

import bz2
import codecs
import functools
import gzip
import hashlib
import lzma
import mmap
import os
import re
import zlib
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from perceptron_lab.datasets.files import formats
from perceptron_lab.datasets.files.delimited import read_delimited
from perceptron_lab.datasets.files.dialect import Content
from perceptron_lab.datasets.options import FORMATS, Reading
from perceptron_lab.datasets.sheet import Sheet
from perceptron_lab.errors import InputError, suggest

UNPACKERS: dict[str, Callable[[Content], bytes]] = {
    ".gz": gzip.decompress,
    ".bz2": bz2.decompress,
    ".xz": lzma.decompress,
}
FORMAT_BY_SUFFIX = {
    **dict.fromkeys([".xlsx", ".xlsm", ".xls", ".ods"], "xlsx"),
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
    **dict.fromkeys([".npz", ".npy"], "npz"),
    ".arff": "arff",
}
PICKLES = (".pkl", ".pickle", ".joblib", ".pt", ".pth")
LIBSVM_ROW = re.compile(rb"^[ \t]*[-+.,\deE]+[ \t]+(qid:\d+[ \t]+)?\d+:[-+.\deE]+(\s|$)", re.MULTILINE)
ARFF_START = re.compile(rb"^\s*@relation\s", re.MULTILINE | re.IGNORECASE)

Stamp = tuple[Path, int, int]  # with its size and time, so that a changed file is read again


def read_files(paths: Sequence[str], reading: Reading) -> tuple[list[Sheet], Mapping[str, str]]:
    """A sheet for each file, training data first, and the SHA-256 of each by absolute path."""
    try:
        return _read(tuple(_stamp(path) for path in paths), reading)
    except OSError as error:
        raise InputError(f"Cannot read {error.filename or paths[0]}: {error.strerror or error}.") from None
    except MemoryError:
        raise InputError(f"{paths[0]} does not fit in memory. Use fewer rows or columns.") from None


def _stamp(given: str) -> Stamp:
    path = Path(os.path.expanduser(given)).absolute()
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the path of one file.")
    if not path.exists():
        neighbours = sorted(file.name for file in path.parent.glob("*") if file.is_file())
        raise InputError(f"There is no file {path}. {suggest(path.name, neighbours) if neighbours else ''}".strip())
    status = path.stat()
    return path, status.st_size, status.st_mtime_ns


@functools.lru_cache(maxsize=2)
def _read(stamps: tuple[Stamp, ...], reading: Reading) -> tuple[list[Sheet], Mapping[str, str]]:
    paths = [path for path, _, _ in stamps]
    contents = [_mapped(path) if size else path.read_bytes() for path, size, _ in stamps]
    with ThreadPoolExecutor(1) as pool:
        digests = pool.map(lambda content: hashlib.sha256(content).hexdigest(), contents)
        sheets = _parse(paths, contents, reading)
        return sheets, dict(zip(map(str, paths), digests, strict=True))


def _mapped(path: Path) -> mmap.mmap:
    with path.open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def _parse(paths: Sequence[Path], contents: Sequence[Content], reading: Reading) -> list[Sheet]:
    sources = [path.name for path in paths]
    if len(set(sources)) < len(set(paths)):
        sources = [str(path) for path in paths]
    kinds, unpacked = zip(*map(functools.partial(_unpack, reading.format), paths, contents), strict=True)
    if "libsvm" in kinds:
        return formats.read_libsvm(sources, unpacked)
    sheets = []
    for part, path, source, kind, content in zip(("train", "test"), paths, sources, kinds, unpacked, strict=False):
        match kind:
            case "arff":
                sheets.append(formats.read_arff(source, content))
            case "parquet":
                sheets.append(formats.read_parquet(source, content))
            case "npz":
                sheets.append(formats.read_npz(source, content, part))
            case "xlsx":
                sheets.append(formats.read_workbook(source, content, reading))
            case _:
                sheets.append(
                    read_delimited(source, content, reading, path if isinstance(content, mmap.mmap) else None)
                )
    return sheets


def _unpack(kind: str | None, path: Path, content: Content) -> tuple[str, Content]:
    """The file's format, and its bytes without compression or byte-order mark."""
    suffix = path.suffix.lower()
    if suffix in UNPACKERS:
        try:
            content = UNPACKERS[suffix](content)
        except (OSError, EOFError, ValueError, zlib.error, lzma.LZMAError) as error:
            raise InputError(f"{path.name} is not a whole {suffix} file ({error}). Fetch it again.") from None
        suffix = Path(path.stem).suffix.lower()
    if kind is None and suffix in PICKLES:
        raise InputError(f"{path.name} is a pickle, which can run code when opened. Save it as CSV, Parquet or npz.")
    if not content:
        raise InputError(f"{path.name} is empty.")
    kind = kind or FORMAT_BY_SUFFIX.get(suffix)
    if kind in ("parquet", "xlsx", "npz"):
        return kind, content
    if (flaw := _first_flaw(content)) >= 0:
        line = content[:flaw].count(b"\n") + 1
        raise InputError(
            f"{path.name} is not UTF-8 text (line {line}). Save it as UTF-8 ('CSV UTF-8' in Excel), "
            f"or name its format with dataset.format: {', '.join(FORMATS)}."
        )
    if content[:3] == codecs.BOM_UTF8:
        content = content[3:]
    start = content[:65536]
    return kind or ("arff" if ARFF_START.search(start) else "libsvm" if LIBSVM_ROW.search(start) else "text"), content


def _first_flaw(content: Content) -> int:
    """Where the content stops being text, or -1. A parser might end a number at a zero byte."""
    if np.frombuffer(content, np.int8).min() > 0:  # plain ASCII needs no second look
        return -1
    try:
        codecs.decode(content)
    except UnicodeDecodeError as error:
        return error.start
    return content.find(b"\0")
