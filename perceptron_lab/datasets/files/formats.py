"""The formats that say for themselves how they are laid out, each through its library."""

__lazy_modules__ = ["pyarrow", "pyarrow.parquet", "scipy.io", "sklearn.datasets"]

import contextlib
import csv
import functools
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.io import loadmat
from sklearn.datasets import load_svmlight_file

from perceptron_lab.datasets.files.delimited import read_delimited
from perceptron_lab.datasets.options import NO_SEPARATOR, FileLayout
from perceptron_lab.datasets.sparse import require_memory
from perceptron_lab.datasets.tabular.in_memory import labelled_table, plain_table
from perceptron_lab.datasets.tabular.table import Column, Table
from perceptron_lab.errors import InputError, suggest

MOST_COLUMNS = 10**7
PART_NAMES = {"val": ["validation", "valid", "val"]}  # of its arrays, if not only the part's own
IDX_TYPES = {8: ">u1", 9: ">i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}
ARFF_TYPE = re.compile(r"""(?im)^(\s*@attribute\s+(?:'[^']*'|"[^"]*"|\S+)\s+)(integer|real|date)\b.*$""")


@contextlib.contextmanager
def _parsing(source: str, kind: str, remedy: str = "Correct it, or set dataset.format.") -> Iterator[None]:
    """The libraries raise errors of every type on a damaged file."""
    try:
        yield
    except (InputError, MemoryError, ImportError):  # the last is from a lazy import, and no fault of the file
        raise
    except Exception as error:
        cause = " ".join(str(error).split()).rstrip(".")[:200] or "it ends too early"
        raise InputError(f"{source} cannot be read as {kind}: {cause}. {remedy}") from None


def _counted_from_one(table: Table) -> Table:
    return replace(table, row_numbers=np.arange(1, len(table) + 1), row_word="data row")


def read_libsvm(sources: Sequence[str], contents: Sequence[bytes]) -> list[Table]:
    """Files are read together, since a feature that is zero throughout one of them is not written in it."""
    parts = []
    for source, content in zip(sources, contents, strict=True):
        text = io.BytesIO(content.replace(b"\r\n", b"\n").replace(b"\r", b"\n"))
        try:
            parts.append(load_svmlight_file(text, zero_based=True))
        except (ValueError, OverflowError):
            line = text.getvalue().count(b"\n", 0, text.tell() - 1) + 1  # it reads a line at a time
            raise InputError(
                f"{source}, line {line} cannot be read as LIBSVM. It must be like '+1 1:0.5 3:2', with rising indices."
            ) from None
    first = 0 if any((x.indices == 0).any() for x, _ in parts) else 1
    end = max(x.shape[1] for x, _ in parts)
    if end > MOST_COLUMNS:
        raise InputError(f"{sources[0]} has features up to {end - 1:,}. The limit is {MOST_COLUMNS:,}.")
    names, tables = [f"feature_{index}" for index in range(first, end)], []
    for source, (x, y) in zip(sources, parts, strict=True):
        x.resize(len(y), end)
        tables.append(_counted_from_one(Table(source, x[:, first:], names=names).with_label(Column(y), "label")))
    return tables


def read_arff(source: str, content: bytes) -> Table:
    """The last attribute is the label, as in Weka."""
    import arff  # noqa: PLC0415  # the GPU check does without it, and has no lazy imports

    # The library would cut an `integer` short, where Weka takes any number, and it knows no dates.
    text = "\n".join(line.replace("\t", " ") if line[:1] == "@" else line for line in content.decode().splitlines())
    text = ARFF_TYPE.sub(lambda found: found[1] + ("string" if found[2].lower() == "date" else "numeric"), text)
    with _parsing(source, "ARFF", "Correct it, or save it as CSV."):
        parsed = arff.loads(text, encode_nominal=True)
    cells, columns = np.array(parsed["data"], object).reshape(-1, len(parsed["attributes"])).T, []
    for (_, kind), values in zip(parsed["attributes"], cells, strict=True):
        if kind == "STRING":
            words, codes = np.unique([value or "" for value in values], return_inverse=True)
            columns.append(replace(Column.of_words(words.tolist(), codes), nominal=True))
        elif isinstance(kind, list):
            columns.append(
                replace(Column.of_words(kind, np.nan_to_num(values.astype(float), nan=-1).astype(int)), nominal=True)
            )
        else:
            columns.append(Column(values.astype(float)))
    names = [name for name, _ in parsed["attributes"]]
    is_named = any(name.lower() in ("label", "target", "class") for name in names[:-1])
    return _counted_from_one(
        replace(Table.of_columns(source, columns, names), label=None if is_named else len(names) - 1)
    )


def read_parquet(source: str, content: bytes) -> Table:
    with _parsing(source, "Parquet"):
        file = pq.ParquetFile(pa.BufferReader(content))
        require_memory(source, file.metadata.num_rows, file.metadata.num_columns)
        frame = file.read().to_pandas()
        if named_indices := [name for name in frame.index.names if name is not None]:
            frame = frame.reset_index(named_indices)
    return _counted_from_one(plain_table(source, frame))


def read_idx(source: str, content: bytes) -> Table:
    """Two zero bytes, a type, the number of axes, their sizes, and then the numbers."""
    with _parsing(source, "IDX"):
        shape = np.frombuffer(content, ">u4", content[3], offset=4)
        return plain_table(
            source, np.frombuffer(content, IDX_TYPES[content[2]], offset=4 + 4 * len(shape)).reshape(shape)
        )


def read_npz(source: str, content: bytes, part: str) -> Table:
    if not content.startswith((b"PK", b"\x93NUMPY")):
        raise InputError(f"{source} is not a NumPy file. Save it with numpy.savez(path, X=X, y=y).")
    with _parsing(source, "npz", "Save arrays of numbers or strings, not objects: numpy.savez(path, X=X, y=y)."):
        archive = np.load(io.BytesIO(content), allow_pickle=False)
        if isinstance(archive, np.ndarray):
            return plain_table(source, archive)
        require_memory(source, sum(member.file_size for member in archive.zip.infolist()) // 8, 1)
        return _from_arrays(source, archive, part)


def read_mat(source: str, content: bytes, part: str) -> Table:
    with _parsing(source, "MATLAB", "Save plain matrices X and y, with the flag -v7."):
        arrays = {name: each for name, each in loadmat(io.BytesIO(content)).items() if not name.startswith("__")}
        return _from_arrays(
            source, {name: each.T if each.shape[0] == 1 else each for name, each in arrays.items()}, part
        )


def _from_arrays(source: str, arrays: Mapping[str, Any], part: str) -> Table:
    """X and y under their usual names, or one array whose columns include the label."""
    names = {name.lower().replace("_", ""): name for name in arrays}
    if len(names) == 1:
        return plain_table(source, next(iter(arrays.values())))
    own = [
        pair for word in PART_NAMES.get(part, [part]) for pair in ((f"x{word}", f"y{word}"), (f"{word}x", f"{word}y"))
    ]
    for pair in [*own, ("x", "y"), ("data", "target"), ("data", "labels"), ("arr0", "arr1")]:
        if set(pair) <= set(names):
            stored_names = [names[name] for name in pair]
            table = labelled_table(source, [arrays[name] for name in stored_names])
            read = " and ".join(stored_names)
            return table.with_note(f"read {read} of {len(names)} arrays") if len(names) > 2 else table
    raise InputError(f"{source} has the arrays {', '.join(arrays)}. Save two, named X and y.")


def read_workbook(source: str, content: bytes, layout: FileLayout) -> Table:
    """A worksheet has titles, headers and gaps as delimited text has, so it is read as that."""
    from python_calamine import CalamineWorkbook  # noqa: PLC0415  # as for arff

    with _parsing(source, "a workbook"):
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        names = workbook.sheet_names
        sheet_of = functools.cache(lambda name: workbook.get_sheet_by_name(name, load_merged_cells=False))
        chosen = layout.sheet
        if chosen is None:  # pass over cover sheets
            chosen = next((name for name in names if min(sheet_of(name).height, sheet_of(name).width) > 1), 0)
        name = names[chosen] if isinstance(chosen, int) and 0 <= chosen < len(names) else str(chosen)
        if name not in names:
            raise InputError(f"dataset.sheet: {source} has no sheet '{name}'. {suggest(name, names)}")
        rows = sheet_of(name).to_python(skip_empty_area=False)
    margin = next((index for index, column in enumerate(zip(*rows, strict=True)) if set(column) != {""}), 0)
    text = io.StringIO()
    if sheet_of(name).width == 1 and layout.separator != NO_SEPARATOR:  # a CSV, opened with the wrong separator
        text.writelines(f"{row[margin]}\n" for row in rows)
    else:
        csv.writer(text).writerows(row[margin:] for row in rows)
        layout = replace(layout, separator=",", quotes=True)
    table = read_delimited(f"{source} (sheet '{name}')" if names[1:] else source, text.getvalue().encode(), layout)
    return replace(table, layout={**table.layout, "sheet": name})
