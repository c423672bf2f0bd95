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


def table(key, mix):
    """The first two rows have a word and a level that no other has."""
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
    frame["label"] = frame["length"].rank(method="first").astype(int) * 3 // (count + 1)
    if mix.get("dataset.one_hot"):
        frame["label"] = np.where(side, "left", "right") if mix.get("dataset.format") not in NUMBERS_ONLY else side
    if mix.get("dataset.format") in NUMBERS_ONLY:
        frame["note"] = frame["note"].str.len() / 8
        frame["colour"] = frame["colour"].str.len() / 4
    if mix.get("dataset.missing") and mix.get("dataset.format") != "libsvm":
        frame.loc[3, "width"] = np.nan
    return frame


def with_files(mix, folder):
    """The mix with a file in the folder for each key that names one."""
    layout = [str(mix.get(f"dataset.{key}")) for key in ("format", "encoding", "header", "skip_rows", "separator")]
    layout += [str(mix.get(f"dataset.{key}")) for key in ("decimal", "quotes", "missing")]
    layout += [str(key in mix) for key in (*LABEL_FILES, "dataset.one_hot")]
    own_folder = Path(folder, "_".join(layout)).absolute()
    paths = {key: own_folder / key.removeprefix("dataset.") for key in PATH_KEYS}
    if mix.keys() & paths.keys() and not own_folder.exists():
        own_folder.mkdir(parents=True)
        frames = {key: table(key, mix) for key in ROWS}
        for key, rows_key in LABEL_FILES.items():
            frames[rows_key]["label"].to_csv(paths[key], header=False, index=False)
            if key in mix and mix.get("dataset.format") != "libsvm":
                del frames[rows_key]["label"]
        for key, frame in frames.items():
            with paths[key].open("wb") as file:
                save(frame, file, mix)
    return mix | {key: str(paths[key]) for key in mix.keys() & paths.keys()}


def save(frame, file, mix):
    titles = mix.get("dataset.skip_rows", 0)
    has_header = mix.get("dataset.header", True)
    match mix.get("dataset.format", "text"):
        case "text":
            separator = keys.SEPARATORS[mix.get("dataset.separator", "comma")]
            decimal = "," if mix.get("dataset.decimal") == "comma" else "."
            if mix.get("dataset.quotes") is False or separator == " ":
                frame = frame.replace("[ ,]+", "-", regex=True)
            text = frame.to_csv(sep=separator, decimal=decimal, header=has_header, index=False, na_rep="NA")
            file.write(("A title\n" * titles + text).encode(mix.get("dataset.encoding", "utf-8")))
        case "xlsx":
            with pd.ExcelWriter(file, engine="openpyxl") as workbook:
                for sheet in ("first", "left", "third"):
                    frame.to_excel(workbook, sheet_name=sheet, startrow=titles, header=has_header, index=False)
        case "parquet":
            frame.to_parquet(file)
        case "arff":
            kinds = {name: "string" if name in ("note", "colour") else "numeric" for name in frame}
            heading = "".join(f"@attribute {name} {kind}\n" for name, kind in kinds.items())
            rows = frame.replace(" ", "-", regex=True).to_csv(header=False, index=False, na_rep="?")
            file.write(f"@relation mix\n{heading}@data\n{rows}".encode(mix.get("dataset.encoding", "utf-8")))
        case "libsvm":
            dump_svmlight_file(frame.iloc[:, :-1].to_numpy(), frame["label"], file, zero_based=False)
        case "npz":
            np.savez(file, table=frame.to_numpy())
        case "mat":
            scipy.io.savemat(file, {"table": frame.to_numpy()})
        case "idx":
            file.write(bytes([0, 0, 14, 2]) + np.array(frame.shape, ">u4").tobytes())
            file.write(frame.to_numpy().astype(">f8").tobytes())


@functools.cache
def small_bundled_table(name):
    """Six rows of each of its first three classes, in a few columns, so that plain loops can train on it."""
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
