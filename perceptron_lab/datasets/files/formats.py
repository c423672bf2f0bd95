"""The formats that say for themselves how they are laid out, each through its library."""

__lazy_modules__ = ["pyarrow", "pyarrow.parquet", "scipy.io", "sklearn.datasets"]

import contextlib
import csv
import functools
import io
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.io import loadmat
from sklearn.datasets import load_svmlight_file

from perceptron_lab.datasets.files.delimited import read_delimited
from perceptron_lab.datasets.options import NO_SEPARATOR, FileLayout
from perceptron_lab.datasets.sparse import BYTES_PER_NUMBER, require_memory
from perceptron_lab.datasets.tabular.column import MISSING, Column
from perceptron_lab.datasets.tabular.in_memory import labelled_table, plain_table
from perceptron_lab.datasets.tabular.table import Table
from perceptron_lab.errors import InputError, suggest

MOST_COLUMNS = 10**7
SHOWN_CAUSE_LENGTH = 200  # of a library's error
IDX_TYPES = {8: ">u1", 9: ">i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}
IDX_HEADER_BYTES = 4
ARFF_TYPE = re.compile(r"""(?im)^(\s*@attribute\s+(?:'[^']*'|"[^"]*"|\S+)\s+)(integer|real|date)\b.*$""")
ARFF_LABEL_NAMES = ("label", "target", "class")
NUMPY_STARTS = (b"PK", b"\x93NUMPY")  # of an npz and of an npy file
USUAL_ARRAY_NAMES = [("x", "y"), ("data", "target"), ("data", "labels"), ("arr0", "arr1")]


@contextlib.contextmanager
def _parsing(source: str, kind: str, remedy: str = "Correct it, or set dataset.format.") -> Iterator[None]:
    """Turn a library's error into one for the user. The libraries raise errors of every type on a damaged file."""
    try:
        yield
    except (InputError, MemoryError, ImportError):  # the last is from a lazy import, and no fault of the file
        raise
    except Exception as error:
        on_one_line = " ".join(str(error).split())
        cause = on_one_line.rstrip(".")[:SHOWN_CAUSE_LENGTH] or "it ends too early"
        raise InputError(f"{source} cannot be read as {kind}: {cause}. {remedy}") from None


def _counted_from_one(table: Table) -> Table:
    return replace(table, row_numbers=np.arange(1, len(table) + 1), row_word="data row")


def read_libsvm(sources: Sequence[str], contents: Sequence[bytes]) -> list[Table]:
    """The tables of LIBSVM files, all as wide. A file does not write a feature that is zero in all its rows."""
    parsed = [_parse_libsvm(source, content) for source, content in zip(sources, contents, strict=True)]
    counts_from_zero = any((x.indices == 0).any() for x, _ in parsed)
    first = 0 if counts_from_zero else 1
    end = max(x.shape[1] for x, _ in parsed)
    if end > MOST_COLUMNS:
        raise InputError(f"{sources[0]} has features up to {end - 1:,}. The limit is {MOST_COLUMNS:,}.")
    names = [f"feature_{index}" for index in range(first, end)]
    tables = []
    for source, (x, y) in zip(sources, parsed, strict=True):
        x.resize(len(y), end)
        table = Table(source, x[:, first:], names=names).with_label(Column(y), "label")
        tables.append(_counted_from_one(table))
    return tables


def _parse_libsvm(source: str, content: bytes) -> tuple[Any, np.ndarray]:
    content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    file = io.BytesIO(content)
    try:
        return load_svmlight_file(file, zero_based=True)
    except (ValueError, OverflowError):
        line = content.count(b"\n", 0, file.tell() - 1) + 1  # the library reads a line at a time
        raise InputError(
            f"{source}, line {line} cannot be read as LIBSVM. It must be like '+1 1:0.5 3:2', with rising indices."
        ) from None


def read_arff(source: str, content: bytes) -> Table:
    """The table of an ARFF file. As in Weka its last attribute is the label, unless another is named like one."""
    import arff  # noqa: PLC0415  # the GPU check does without it, and has no lazy imports

    text = _plain_arff(content.decode())
    with _parsing(source, "ARFF", "Correct it, or save it as CSV."):
        parsed = arff.loads(text, encode_nominal=True)
    names = [name for name, _ in parsed["attributes"]]
    kinds = [kind for _, kind in parsed["attributes"]]
    rows = np.array(parsed["data"], object).reshape(-1, len(names))
    columns = [_arff_column(kind, values) for kind, values in zip(kinds, rows.T, strict=True)]
    table = Table.of_columns(source, columns, names)
    if not any(name.lower() in ARFF_LABEL_NAMES for name in names[:-1]):
        table = replace(table, label=len(names) - 1)
    return _counted_from_one(table)


def _plain_arff(text: str) -> str:
    """The text with only such declarations as the library reads rightly.

    It takes no tabs in them, knows no dates, and would cut an `integer` short where Weka takes any number.
    """

    def with_plain_type(declaration: re.Match[str]) -> str:
        start, kind = declaration.groups()
        return start + ("string" if kind.lower() == "date" else "numeric")

    lines = [line.replace("\t", " ") if line.startswith("@") else line for line in text.splitlines()]
    return ARFF_TYPE.sub(with_plain_type, "\n".join(lines))


def _arff_column(kind: str | list[str], values: np.ndarray) -> Column:
    """The column of an attribute, whose kind is a type's name or the list of its levels."""
    if kind == "STRING":
        distinct, codes = np.unique([value or "" for value in values], return_inverse=True)
        words = distinct.tolist()
    elif isinstance(kind, list):
        words = kind
        codes = np.nan_to_num(values.astype(float), nan=MISSING).astype(int)
    else:
        return Column(values.astype(float))
    return replace(Column.of_words(words, codes), nominal=True)


def read_parquet(source: str, content: bytes) -> Table:
    """The table of a Parquet file. An index that has a name is a column like any other."""
    with _parsing(source, "Parquet"):
        file = pq.ParquetFile(pa.BufferReader(content))
        require_memory(source, file.metadata.num_rows, file.metadata.num_columns)
        frame = file.read().to_pandas()
        named_indices = [name for name in frame.index.names if name is not None]
        if named_indices:
            frame = frame.reset_index(named_indices)
    return _counted_from_one(plain_table(source, frame))


def read_idx(source: str, content: bytes) -> Table:
    """The table of an IDX file: two zero bytes, a type, the number of axes, their sizes, and then the numbers."""
    with _parsing(source, "IDX"):
        axes = content[3]
        shape = np.frombuffer(content, ">u4", axes, offset=IDX_HEADER_BYTES)
        dtype = IDX_TYPES[content[2]]
        numbers = np.frombuffer(content, dtype, offset=IDX_HEADER_BYTES + shape.nbytes)
        return plain_table(source, numbers.reshape(shape))


def read_npz(source: str, content: bytes, part_names: Sequence[str]) -> Table:
    """The table of a NumPy file, of one array or of several."""
    if not content.startswith(NUMPY_STARTS):
        raise InputError(f"{source} is not a NumPy file. Save it with numpy.savez(path, X=X, y=y).")
    with _parsing(source, "npz", "Save arrays of numbers or strings, not objects: numpy.savez(path, X=X, y=y)."):
        archive = np.load(io.BytesIO(content), allow_pickle=False)
        if isinstance(archive, np.ndarray):
            return plain_table(source, archive)
        unpacked_bytes = sum(member.file_size for member in archive.zip.infolist())
        require_memory(source, unpacked_bytes // BYTES_PER_NUMBER, 1)
        return _table_of_arrays(source, archive, part_names)


def read_mat(source: str, content: bytes, part_names: Sequence[str]) -> Table:
    """The table of a MATLAB file. A matrix of one row is taken as a column."""
    with _parsing(source, "MATLAB", "Save plain matrices X and y, with the flag -v7."):
        arrays = {}
        for name, matrix in loadmat(io.BytesIO(content)).items():
            if not name.startswith("__"):
                arrays[name] = matrix.T if matrix.shape[0] == 1 else matrix
        return _table_of_arrays(source, arrays, part_names)


def _table_of_arrays(source: str, arrays: Mapping[str, Any], part_names: Sequence[str]) -> Table:
    """The table of X and y under their usual names, or of one array whose columns include the label."""
    stored_name_of = {name.lower().replace("_", ""): name for name in arrays}
    if len(stored_name_of) == 1:
        return plain_table(source, next(iter(arrays.values())))
    pairs = []
    for part in part_names:
        pairs.append((f"x{part}", f"y{part}"))
        pairs.append((f"{part}x", f"{part}y"))
    for x, y in pairs + USUAL_ARRAY_NAMES:
        if x in stored_name_of and y in stored_name_of:
            x_name = stored_name_of[x]
            y_name = stored_name_of[y]
            table = labelled_table(source, (arrays[x_name], arrays[y_name]))
            if len(stored_name_of) > 2:
                table = table.with_note(f"read {x_name} and {y_name} of {len(stored_name_of)} arrays")
            return table
    raise InputError(f"{source} has the arrays {', '.join(arrays)}. Save two, named X and y.")


def read_workbook(source: str, content: bytes, layout: FileLayout) -> Table:
    """The table of one worksheet. It has titles, headers and gaps as delimited text has, so it is read as that."""
    from python_calamine import CalamineWorkbook  # noqa: PLC0415  # as for arff

    with _parsing(source, "a workbook"):
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        load_sheet = functools.cache(functools.partial(workbook.get_sheet_by_name, load_merged_cells=False))
        name = _choose_sheet(source, workbook.sheet_names, load_sheet, layout.sheet)
        sheet = load_sheet(name)
        rows = sheet.to_python(skip_empty_area=False)

    margin = _count_empty_first_columns(rows)
    text = io.StringIO()
    if sheet.width == 1 and layout.separator != NO_SEPARATOR:  # a CSV, opened with the wrong separator
        text.writelines(f"{row[margin]}\n" for row in rows)
    else:
        csv.writer(text).writerows(row[margin:] for row in rows)
        layout = replace(layout, separator=",", quotes=True)
    if len(workbook.sheet_names) > 1:
        source = f"{source} (sheet '{name}')"
    table = read_delimited(source, text.getvalue().encode(), layout)
    return replace(table, layout={**table.layout, "sheet": name})


def _choose_sheet(source: str, names: list[str], load_sheet: Callable[[str], Any], given: str | int | None) -> str:
    """The name of the sheet that is given by name or number, or else of the first that is more than a cover."""
    if given is None:
        for name in names:
            sheet = load_sheet(name)
            if sheet.height > 1 and sheet.width > 1:
                return name
        given = 0
    if isinstance(given, int) and 0 <= given < len(names):
        return names[given]
    name = str(given)
    if name not in names:
        raise InputError(f"dataset.sheet: {source} has no sheet '{name}'. {suggest(name, names)}")
    return name


def _count_empty_first_columns(rows: Sequence[Sequence[Any]]) -> int:
    for index, column in enumerate(zip(*rows, strict=True)):
        if set(column) != {""}:
            return index
    return 0
