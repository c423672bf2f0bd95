"""Find, unpack, hash and recognise files, and parse each only once."""

import bz2
import codecs
import functools
import gzip
import hashlib
import io
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import psutil

from perceptron_lab.datasets.conventions import Conventions
from perceptron_lab.datasets.files import formats
from perceptron_lab.datasets.files.delimited import read_delimited
from perceptron_lab.datasets.options import FileLayout, Options
from perceptron_lab.datasets.tabular.in_memory import with_labels
from perceptron_lab.datasets.tabular.table import Table, listed
from perceptron_lab.errors import InputError, suggest
from perceptron_lab.keys import FORMATS
from perceptron_lab.text import pasteable

UNPACKERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
FORMAT_BY_SUFFIX = {
    **dict.fromkeys([".xlsx", ".xlsm", ".xls", ".ods"], "xlsx"),
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
    **dict.fromkeys([".npz", ".npy"], "npz"),
    ".arff": "arff",
    ".mat": "mat",
}
PICKLES = (".pkl", ".pickle", ".joblib", ".pt", ".pth")
IDX_START = re.compile(rb"\0\0[\x08\x09\x0b-\x0e][\x01-\x04]")
LIBSVM_ROW = re.compile(rb"^[ \t]*[-+.,\deE]+[ \t]+(qid:\d+[ \t]+)?\d+:[-+.\deE]+(\s|$)", re.MULTILINE)
UNLABELLED_LIBSVM = re.compile(rb"(\s|#.*+)*+([ \t]*+\d++:[-+.\deE]++)++[ \t]*(\r|\n|$)")
ARFF_START = re.compile(rb"^\s*@relation\s", re.MULTILINE | re.IGNORECASE)
WABBIT_ROW = re.compile(rb"[-+.\d ]*('\w+ ?)?\|\w* [^\s|]+(:[-+.\de]+| [^\s|]+)[^|\n]*\n")

type Stamp = tuple[Path, int, int]  # with its size and time, so that a changed file is read again


def read_files(options: Options, conventions: Conventions) -> tuple[dict[str, Table], Mapping[str, str]]:
    """A table for each of `options.paths`; and the SHA-256 of each file, by absolute path."""
    try:
        paths, label_paths = options.paths, {"train": options.labels_path, "test": options.test_labels_path}
        parts = tuple(
            "val" if part == "validation" and conventions.knows_short_validation_names else part for part in paths
        )
        found, hashes = _read(parts, tuple(map(_stamp, paths.values())), options.layouts)
        tables = dict(zip(paths, found, strict=True))
        for (part, table), layout in zip(tables.items(), options.layouts, strict=False):
            if path := label_paths.get(part):
                labels, its_hash = _read_labels(_stamp(path), len(table), layout.encoding)
                features = table.without_separate_label() if conventions.labels_file_replaces_label else table
                tables[part] = with_labels(features, labels)
                hashes = {**hashes, **its_hash}
            elif table.layout["format"] == "idx" and part in label_paths:
                usual = paths[part].replace("images", "labels").replace("idx3", "idx1")
                file = usual if usual != paths[part] and Path(usual).exists() else "FILE"
                answer = f"dataset.{'test_' * (part == 'test')}labels_path={file}"
                raise InputError(f"{table.source} holds no labels. Name their file: {pasteable([answer])}")
        return tables, hashes
    except OSError as error:
        raise InputError(f"Cannot read {error.filename or options.path}: {error.strerror or error}.") from None
    except MemoryError:
        raise InputError(f"{options.path} does not fit in memory. Use fewer rows or columns.") from None


def read_new_rows(path: str, layout: FileLayout) -> Table:
    """A file to predict for, which need have no labels."""
    try:
        return _read(("test",), (_stamp(path),), (layout,))[0][0]
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None


def _read_labels(stamp: Stamp, rows: int, encoding: str) -> tuple[Table, Mapping[str, str]]:
    """The number of rows tells whether the first is a header."""
    layout = FileLayout(encoding=encoding, header=False, separator=",", skip_rows=0)
    (table,), hashes = _read(("train",), (stamp,), (layout,))
    if len(table) == rows + 1 and table.column(0).words:
        (table,), _ = _read(("train",), (stamp,), (replace(layout, header=True),))
    return table, hashes


def _stamp(given: str) -> Stamp:
    path = Path(os.path.expanduser(given)).absolute()
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the path of one file.")
    if not path.exists():
        neighbours = sorted(file.name for file in path.parent.glob("*") if file.is_file())
        raise InputError(f"There is no file {path}. {suggest(path.name, neighbours) if neighbours else ''}".strip())
    status = path.stat()
    return path, status.st_size, status.st_mtime_ns


@functools.lru_cache(maxsize=4)
def _read(
    parts: tuple[str, ...], stamps: tuple[Stamp, ...], layouts: tuple[FileLayout, ...]
) -> tuple[list[Table], Mapping[str, str]]:
    paths = [path for path, _, _ in stamps]
    contents = [path.read_bytes() for path in paths]
    with ThreadPoolExecutor(1) as pool:
        digests = pool.map(lambda content: hashlib.sha256(content).hexdigest(), contents)
        return _parse(parts, paths, contents, layouts), dict(zip(map(str, paths), digests, strict=True))


def _parse(
    parts: Sequence[str], paths: Sequence[Path], contents: Sequence[bytes], layouts: Sequence[FileLayout]
) -> list[Table]:
    sources = [path.name for path in paths]
    if len(set(sources)) < len(set(paths)):
        sources = [str(path) for path in paths]
    kinds, unpacked = zip(*map(_recognise, paths, contents, layouts), strict=True)
    if "libsvm" in kinds:
        return [replace(table, layout={"format": "libsvm"}) for table in formats.read_libsvm(sources, unpacked)]
    tables = []
    for part, source, kind, content, layout in zip(parts, sources, kinds, unpacked, layouts, strict=False):
        match kind:
            case "text" | "xlsx":
                table = (read_delimited if kind == "text" else formats.read_workbook)(source, content, layout)
            case "npz" | "mat":
                table = (formats.read_npz if kind == "npz" else formats.read_mat)(source, content, part)
            case _:
                table = {"arff": formats.read_arff, "parquet": formats.read_parquet, "idx": formats.read_idx}[kind](
                    source, content
                )
        tables.append(replace(table, layout={**table.layout, "format": kind}))
    return tables


def _recognise(path: Path, content: bytes, layout: FileLayout) -> tuple[str, bytes]:
    """The file's format, and its bytes: unpacked, and in UTF-8 if they are text."""
    suffix, content = _unpack(path, content)
    if layout.format is None and suffix in PICKLES:
        raise InputError(f"{path.name} is a pickle, which can run code when opened. Save it as CSV, Parquet or npz.")
    if not content:
        raise InputError(f"{path.name} is empty.")
    kind = layout.format or FORMAT_BY_SUFFIX.get(suffix) or ("idx" if IDX_START.match(content) else None)
    if kind not in (None, "text", "libsvm", "arff"):
        return str(kind), content
    says_utf_16 = content.startswith((codecs.BOM_LE, codecs.BOM_BE))
    if layout.encoding == "utf-8" and b"\0" in content and not says_utf_16:
        raise InputError(f"{path.name} is a binary file of no kind that can be read here: {', '.join(FORMATS)}.")
    try:
        if not (layout.encoding == "utf-8" and content.isascii()):  # which would only be copied twice
            content = content.decode(layout.encoding).removeprefix("\ufeff").encode()
    except UnicodeError as error:
        line = content.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise InputError(
            f"{path.name} is not text in {layout.encoding} (line {line}). Name its encoding, which for a file from "
            f"Windows is likely to be: dataset.encoding={'utf-16' if says_utf_16 else 'cp1252'}"
        ) from None
    start = content[:65536]
    if not kind and WABBIT_ROW.match(start):
        raise InputError(
            f"{path.name} is in Vowpal Wabbit's format, which cannot be read here. Save it as LIBSVM or CSV."
        )
    if kind in (None, "libsvm") and UNLABELLED_LIBSVM.match(start):
        return "libsvm", re.sub(rb"(?m)^(?=[ \t]*\d)", b"nan ", b"\n".join(content.splitlines()))
    return kind or ("arff" if ARFF_START.search(start) else "libsvm" if LIBSVM_ROW.search(start) else "text"), content


def _unpack(path: Path, content: bytes) -> tuple[str, bytes]:
    """With the suffix of what was inside."""
    suffix = path.suffix.lower()
    try:
        if suffix in UNPACKERS:
            return Path(path.stem).suffix.lower(), _within_memory(UNPACKERS[suffix](io.BytesIO(content)))
        if suffix == ".zip":
            archive = zipfile.ZipFile(io.BytesIO(content))
            names = [name for name in archive.namelist() if not re.search(r"/$|(^|/)(\.|__MACOSX/)", name)]
            if len(names) != 1:
                raise InputError(f"{path.name} holds {len(names)} files ({listed(names)}). Unpack it, and name one.")
            return Path(names[0]).suffix.lower(), _within_memory(archive.open(names[0]))
    except (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise InputError(f"{path.name} is not a whole {suffix} file ({error}). Fetch it again.") from None
    return suffix, content


def _within_memory(file: IO[bytes]) -> bytes:
    pieces, room = [], psutil.virtual_memory().available // 4
    while piece := file.read(2**24):
        pieces.append(piece)
        if (room := room - len(piece)) < 0:
            raise MemoryError
    return b"".join(pieces)
