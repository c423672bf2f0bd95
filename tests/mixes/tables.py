"""Small tables with every kind of column, saved in whatever format and layout a mix's keys describe."""

import functools
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.io
from sklearn.datasets import dump_svmlight_file

from perceptron_lab import keys
from perceptron_lab.configuration import PATH_KEYS
from perceptron_lab.datasets.bundled import bundled_table

ROWS = {"dataset.path": 18, "dataset.test_path": 7, "dataset.validation_path": 6}
LABEL_FILES = {"dataset.labels_path": "dataset.path", "dataset.test_labels_path": "dataset.test_path"}
NOTES = ["good fine", "bad poor", "good, très good", "bad dull day", "fine day"]
NUMBERS_ONLY = ("libsvm", "npz", "mat", "idx")
LAYOUT_KEYS = ("format", "encoding", "header", "skip_rows", "separator", "decimal", "quotes", "missing")
IDX_HEADER = bytes([0, 0, 14, 2])  # float64, in two dimensions


def table(key, mix):
    """Return the table for a key that names a file. Its first two rows have a word and a level of their own."""
    count = ROWS[key]
    rng = np.random.default_rng(count)
    side = rng.permutation(count) % 2
    frame = pd.DataFrame(
        {
            "length": rng.normal(size=count).round(3),
            "note": [f"rare{count} word", *rng.choice(NOTES, count - 1)],
            "weight": [1.0, 2.0, 0.0, *rng.choice([0.5, 1.0, 2.0], count - 3)],
            "colour": ["red", f"shade{count}", *rng.choice(["red", "green"], count - 2)],
            "width": rng.normal(size=count).round(3),
            "left": side,
            "right": 1 - side,
        }
    )
    numbers_only = mix.get("dataset.format") in NUMBERS_ONLY
    if mix.get("dataset.one_hot"):
        frame["label"] = side if numbers_only else np.where(side, "left", "right")
    else:
        ranks = frame["length"].rank(method="first").astype(int)
        frame["label"] = ranks * 3 // (count + 1)  # three classes, by length
    if numbers_only:
        frame["note"] = frame["note"].str.len() / 8
        frame["colour"] = frame["colour"].str.len() / 4
    if mix.get("dataset.missing") and mix.get("dataset.format") != "libsvm":
        frame.loc[3, "width"] = np.nan
    return frame


def with_files(mix, folder):
    """Return the mix with a file in the folder for each key that names one."""
    layout_folder = Path(folder, layout_name(mix)).absolute()
    paths = {key: layout_folder / key.removeprefix("dataset.") for key in PATH_KEYS}
    file_keys = mix.keys() & paths.keys()
    if file_keys and not layout_folder.exists():
        layout_folder.mkdir(parents=True)
        write_files(mix, paths)
    return mix | {key: str(paths[key]) for key in file_keys}


def layout_name(mix):
    """Return a name that mixes share if they can share their files."""
    values = [mix.get(f"dataset.{key}") for key in LAYOUT_KEYS]
    values += [key in mix for key in (*LABEL_FILES, "dataset.one_hot")]
    return "_".join(map(str, values))


def write_files(mix, paths):
    """Write every table and every file of labels."""
    frames = {key: table(key, mix) for key in ROWS}
    for key, rows_key in LABEL_FILES.items():
        frames[rows_key]["label"].to_csv(paths[key], header=False, index=False)
        if key in mix and mix.get("dataset.format") != "libsvm":
            del frames[rows_key]["label"]
    for key, frame in frames.items():
        with paths[key].open("wb") as file:
            save(frame, file, mix)


def save(frame, file, mix):
    """Write a table to an open file, in the mix's format and layout."""
    encoding = mix.get("dataset.encoding", "utf-8")
    title_rows = mix.get("dataset.skip_rows", 0)
    has_header = mix.get("dataset.header", True)
    match mix.get("dataset.format", "text"):
        case "text":
            separator = keys.SEPARATORS[mix.get("dataset.separator", "comma")]
            decimal = "," if mix.get("dataset.decimal") == "comma" else "."
            if mix.get("dataset.quotes") is False or separator == " ":
                frame = frame.replace("[ ,]+", "-", regex=True)
            text = frame.to_csv(sep=separator, decimal=decimal, header=has_header, index=False, na_rep="NA")
            file.write(("A title\n" * title_rows + text).encode(encoding))
        case "xlsx":
            with pd.ExcelWriter(file, engine="openpyxl") as workbook:
                for sheet in ("first", "left", "third"):
                    frame.to_excel(workbook, sheet_name=sheet, startrow=title_rows, header=has_header, index=False)
        case "parquet":
            frame.to_parquet(file)
        case "arff":
            kinds = {name: "string" if name in ("note", "colour") else "numeric" for name in frame}
            heading = "".join(f"@attribute {name} {kind}\n" for name, kind in kinds.items())
            rows = frame.replace(" ", "-", regex=True).to_csv(header=False, index=False, na_rep="?")
            file.write(f"@relation mix\n{heading}@data\n{rows}".encode(encoding))
        case "libsvm":
            dump_svmlight_file(frame.iloc[:, :-1].to_numpy(), frame["label"], file, zero_based=False)
        case "npz":
            np.savez(file, table=frame.to_numpy())
        case "mat":
            scipy.io.savemat(file, {"table": frame.to_numpy()})
        case "idx":
            file.write(IDX_HEADER + np.array(frame.shape, ">u4").tobytes())
            file.write(frame.to_numpy().astype(">f8").tobytes())


@functools.cache
def small_bundled_table(name):
    """Return six rows of each of a table's first three classes, in a few columns, so plain loops can train on it."""
    whole = bundled_table(name)
    label = whole.column(whole.label)
    classes = label.positions_in(label.levels)
    is_kept = np.zeros(len(whole), bool)
    for index in range(3):
        is_kept[np.flatnonzero(classes == index)[:6]] = True
    rows = whole.keep(is_kept)
    columns = np.s_[2:7] if whole.width > 7 else np.s_[:4]
    numbers = rows.numbers[:, columns]
    features = replace(
        rows, numbers=numbers / numbers.max(), names=rows.names[columns], separate_columns={}, label=None
    )
    return features.with_label(rows.column(whole.label), whole.names[-1])
