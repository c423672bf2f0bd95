"""The formats that say for themselves how they are laid out, each through its library."""

import contextlib
import csv
import functools
import io
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from perceptron_lab.datasets.files.delimited import read_delimited
from perceptron_lab.datasets.files.dialect import Content
from perceptron_lab.datasets.in_memory import labelled_sheet, plain_sheet
from perceptron_lab.datasets.options import Reading
from perceptron_lab.datasets.sheet import Column, Sheet, require_memory
from perceptron_lab.errors import InputError, suggest


@contextlib.contextmanager
def _parsing(source: str, kind: str, remedy: str = "Correct it, or set dataset.format.") -> Iterator[None]:
    """The libraries raise errors of every type on a damaged file."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        cause = " ".join(str(error).split()).rstrip(".")[:200] or "it ends too early"
        raise InputError(f"{source} cannot be read as {kind}: {cause}. {remedy}") from None


def _counted_from_one(sheet: Sheet) -> Sheet:
    return replace(sheet, row_numbers=np.arange(1, len(sheet) + 1), row_word="data row")


def read_libsvm(sources: Sequence[str], contents: Sequence[Content]) -> list[Sheet]:
    """Files are read together, since a feature that is zero throughout one of them is not written in it."""
    from sklearn.datasets import load_svmlight_file

    parts = []
    for source, content in zip(sources, contents, strict=True):
        text = io.BytesIO(bytes(content).replace(b"\r\n", b"\n").replace(b"\r", b"\n"))
        with _parsing(source, "LIBSVM"):
            try:
                parts.append(load_svmlight_file(text, zero_based=True))
            except (ValueError, OverflowError):
                line = text.getvalue().count(b"\n", 0, text.tell() - 1) + 1  # it reads a line at a time
                raise InputError(
                    f"{source}, line {line} cannot be read as LIBSVM. It must be like '+1 1:0.5 3:2', with rising "
                    "indices."
                ) from None
    first = 0 if any((x.indices == 0).any() for x, _ in parts) else 1
    end = max(x.shape[1] for x, _ in parts)
    require_memory(sources[0], sum(len(y) for _, y in parts), end - first)
    names = [f"feature_{index}" for index in range(first, end)]
    sheets = []
    for source, (x, y) in zip(sources, parts, strict=True):
        x.resize(len(y), end)
        sheet = Sheet.of_matrix(source, x[:, first:].toarray(), names).with_label(Column("label", y))
        sheets.append(_counted_from_one(sheet))
    return sheets


def read_arff(source: str, content: Content) -> Sheet:
    from scipy.io import arff

    with _parsing(source, "ARFF", "Correct it, or save it as CSV."):
        records, meta = arff.loadarff(io.StringIO(str(content, "utf-8"), newline=None))
    columns = []
    for name, kind in zip(meta.names(), meta.types(), strict=True):
        if kind == "numeric":
            columns.append(Column(name, records[name].astype(float)))
        else:
            words, codes = np.unique(records[name].astype(str), return_inverse=True)
            columns.append(replace(Column.of_words(name, words.tolist(), codes), nominal=True))
    return _counted_from_one(Sheet(source, tuple(columns), np.arange(len(records))))


def read_parquet(source: str, content: Content) -> Sheet:
    import pyarrow as pa
    import pyarrow.parquet as pq

    with _parsing(source, "Parquet"):
        file = pq.ParquetFile(pa.BufferReader(content))
        require_memory(source, file.metadata.num_rows, file.metadata.num_columns)
        frame = file.read().to_pandas()
        if named_indices := [name for name in frame.index.names if name is not None]:
            frame = frame.reset_index(named_indices)
    return _counted_from_one(plain_sheet(source, frame))


def read_npz(source: str, content: Content, part: str) -> Sheet:
    """X and y under their usual names, or one array whose columns include the label."""
    if not content[:6].startswith((b"PK", b"\x93NUMPY")):
        raise InputError(f"{source} is not a NumPy file. Save it with numpy.savez(path, X=X, y=y).")
    with _parsing(source, "npz", "Save arrays of numbers or strings, not objects: numpy.savez(path, X=X, y=y)."):
        archive = np.load(io.BytesIO(content), allow_pickle=False)
        if isinstance(archive, np.ndarray):
            return plain_sheet(source, archive)
        require_memory(source, sum(member.file_size for member in archive.zip.infolist()) // 8, 1)
        names = {name.lower(): name for name in archive.files}
        if len(names) == 1:
            return plain_sheet(source, archive[archive.files[0]])
        for pair in [(f"x_{part}", f"y_{part}"), ("x", "y"), ("data", "target"), ("arr_0", "arr_1")]:
            if set(pair) <= set(names):
                sheet = labelled_sheet(source, [archive[names[name]] for name in pair])
                read = " and ".join(names[name] for name in pair)
                return sheet.with_note(f"read {read} of {len(names)} arrays") if len(names) > 2 else sheet
    raise InputError(f"{source} has the arrays {', '.join(archive.files)}. Save two, named X and y.")


def read_workbook(source: str, content: Content, reading: Reading) -> Sheet:
    """A worksheet has titles, headers and gaps as delimited text has, so it is read as that."""
    from python_calamine import CalamineWorkbook

    with _parsing(source, "a workbook"):
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        names = workbook.sheet_names
        sheet_of = functools.cache(lambda name: workbook.get_sheet_by_name(name, load_merged_cells=False))
        chosen = reading.sheet
        if chosen is None:  # pass over cover sheets
            chosen = next((name for name in names if min(sheet_of(name).height, sheet_of(name).width) > 1), 0)
        name = names[chosen] if isinstance(chosen, int) and 0 <= chosen < len(names) else str(chosen)
        if name not in names:
            raise InputError(f"dataset.sheet: {source} has no sheet '{name}'. {suggest(name, names)}")
        rows = sheet_of(name).to_python(skip_empty_area=False)
    margin = next((index for index, column in enumerate(zip(*rows, strict=True)) if set(column) != {""}), 0)
    text = io.StringIO()
    csv.writer(text).writerows(row[margin:] for row in rows)
    if len(names) > 1:
        source = f"{source} (sheet '{name}')"
    return read_delimited(source, text.getvalue().encode(), replace(reading, separator=","))
