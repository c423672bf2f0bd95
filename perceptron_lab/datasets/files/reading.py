"""Finds, hashes and parses the user's files, each only once."""

import functools
import hashlib
import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, NoReturn

from perceptron_lab.datasets.conventions import Conventions
from perceptron_lab.datasets.files import formats
from perceptron_lab.datasets.files.delimited import read_delimited
from perceptron_lab.datasets.files.recognition import Recognised, recognise
from perceptron_lab.datasets.options import FileLayout, Options
from perceptron_lab.datasets.tabular.in_memory import with_labels
from perceptron_lab.datasets.tabular.table import Table
from perceptron_lab.errors import InputError, suggest
from perceptron_lab.text import pasteable

CACHED_READINGS = 4
LABELS_KEYS = {"train": "labels_path", "test": "test_labels_path"}  # of the parts that may have a file of labels


class DataFile(NamedTuple):
    """A file and how to read it. It is a key to the cache, so a file of another size or time is read again."""

    path: Path
    size: int
    modified: int
    layout: FileLayout
    part_names: tuple[str, ...]  # which say what arrays to take, if it has those of several parts


def read_files(options: Options, conventions: Conventions) -> tuple[dict[str, Table], Mapping[str, str]]:
    """A table for each of `options.paths`; and the SHA-256 of each file, by absolute path."""
    try:
        return _read_parts(options, conventions)
    except OSError as error:
        raise InputError(f"Cannot read {error.filename or options.path}: {error.strerror or error}.") from None
    except MemoryError:
        raise InputError(f"{options.path} does not fit in memory. Use fewer rows or columns.") from None


def read_new_rows(path: str, layout: FileLayout) -> Table:
    """The table in a file to predict for, which need have no labels."""
    try:
        table, _ = _read_one(_find_file(path, layout, ("test",)))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None
    return table


def _read_parts(options: Options, conventions: Conventions) -> tuple[dict[str, Table], Mapping[str, str]]:
    files = {}
    for (part, path), layout in zip(options.paths.items(), options.layouts, strict=False):
        files[part] = _find_file(path, layout, _part_names(part, conventions))
    parsed, hashes = _read(tuple(files.values()))
    tables = dict(zip(files, parsed, strict=True))

    for part, key in LABELS_KEYS.items():
        if part not in tables:
            continue
        table = tables[part]
        labels_path = getattr(options, key)
        if labels_path:
            labels, labels_hash = _read_labels(labels_path, len(table), files[part].layout.encoding)
            if conventions.labels_file_replaces_label:
                table = table.without_separate_label()
            tables[part] = with_labels(table, labels)
            hashes = {**hashes, **labels_hash}
        elif table.layout["format"] == "idx":
            _ask_for_idx_labels(table, options.paths[part], key)
    return tables, hashes


def _part_names(part: str, conventions: Conventions) -> tuple[str, ...]:
    """The words by which a file may name a part's arrays, as in `X_test`."""
    if part == "validation" and conventions.knows_short_validation_names:
        return "validation", "valid", "val"
    return (part,)


def _read_labels(path: str, rows: int, encoding: str) -> tuple[Table, Mapping[str, str]]:
    """A file of labels for so many rows, and its hash. If it has one more, the first is a header."""
    layout = FileLayout(encoding=encoding, header=False, separator=",", skip_rows=0)
    file = _find_file(path, layout, ("train",))
    table, hashes = _read_one(file)
    if len(table) == rows + 1 and table.column(0).words:
        table, _ = _read_one(file._replace(layout=replace(layout, header=True)))
    return table, hashes


def _ask_for_idx_labels(images: Table, images_path: str, key: str) -> NoReturn:
    usual_path = images_path.replace("images", "labels").replace("idx3", "idx1")
    is_there = usual_path != images_path and Path(usual_path).exists()
    answer = f"dataset.{key}={usual_path if is_there else 'FILE'}"
    raise InputError(f"{images.source} holds no labels. Name their file: {pasteable([answer])}")


def _find_file(given_path: str, layout: FileLayout, part_names: tuple[str, ...]) -> DataFile:
    path = Path(os.path.expanduser(given_path)).absolute()
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the path of one file.")
    if not path.exists():
        neighbours = sorted(file.name for file in path.parent.glob("*") if file.is_file())
        advice = suggest(path.name, neighbours) if neighbours else ""
        raise InputError(f"There is no file {path}. {advice}".strip())
    status = path.stat()
    return DataFile(path, status.st_size, status.st_mtime_ns, layout, part_names)


def _read_one(file: DataFile) -> tuple[Table, Mapping[str, str]]:
    (table,), hashes = _read((file,))
    return table, hashes


@functools.lru_cache(maxsize=CACHED_READINGS)
def _read(files: tuple[DataFile, ...]) -> tuple[list[Table], Mapping[str, str]]:
    """The table in each file, and the SHA-256 of each by its path."""
    contents = [file.path.read_bytes() for file in files]
    with ThreadPoolExecutor(1) as pool:  # which hashes while this thread parses
        digests = pool.map(_sha256, contents)
        tables = _parse_all(files, contents)
        return tables, {str(file.path): digest for file, digest in zip(files, digests, strict=True)}


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _parse_all(files: Sequence[DataFile], contents: Sequence[bytes]) -> list[Table]:
    sources = _source_names([file.path for file in files])
    recognised = [recognise(file.path, content, file.layout) for file, content in zip(files, contents, strict=True)]
    if any(file_format == "libsvm" for file_format, _ in recognised):
        tables = formats.read_libsvm(sources, [content for _, content in recognised])
        return [_with_format(table, "libsvm") for table in tables]
    tables = []
    for source, file, unpacked in zip(sources, files, recognised, strict=True):
        table = _parse(source, file, unpacked)
        tables.append(_with_format(table, unpacked.format))
    return tables


def _source_names(paths: Sequence[Path]) -> list[str]:
    """What messages call the files: their names or, if those do not tell them apart, their paths."""
    names = [path.name for path in paths]
    if len(set(names)) == len(set(paths)):
        return names
    return [str(path) for path in paths]


def _parse(source: str, file: DataFile, unpacked: Recognised) -> Table:
    content = unpacked.content
    match unpacked.format:
        case "xlsx":
            return formats.read_workbook(source, content, file.layout)
        case "npz":
            return formats.read_npz(source, content, file.part_names)
        case "mat":
            return formats.read_mat(source, content, file.part_names)
        case "arff":
            return formats.read_arff(source, content)
        case "parquet":
            return formats.read_parquet(source, content)
        case "idx":
            return formats.read_idx(source, content)
        case _:
            return read_delimited(source, content, file.layout)


def _with_format(table: Table, file_format: str) -> Table:
    return replace(table, layout={**table.layout, "format": file_format})
