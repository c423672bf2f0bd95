"""Every format, and what people do to delimited text, gives the right numbers or one clear error."""

import gzip
import hashlib
import re
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
import scipy.io

from perceptron_lab.datasets.real import open_real
from perceptron_lab.datasets.record import Streams
from perceptron_lab.errors import InputError

pytestmark = pytest.mark.filterwarnings("error")

HEADER = "length,width,kind\n"
BODY = "5.1,-3.5,yes\n4.9,3.0,no\n4.7,3.2,yes\n14.6,0.125,no\n"
CLEAN = HEADER + BODY
X = [[5.1, -3.5], [4.9, 3.0], [4.7, 3.2], [14.6, 0.125]]
Y = [1, -1, 1, -1]
FRAME = pd.DataFrame(X, columns=["length", "width"]).assign(kind=["yes", "no", "yes", "no"])


@pytest.fixture
def write(tmp_path):
    def write(content, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return str(path)

    return write


def read(path, **options):
    data = open_real("file", {"path": path, **options}, wants_classes=True)
    return data.data_info, *data.draw(Streams(None, np.array([0])))[:2]


def assert_clean(path, **options):
    data_info, train, _ = read(path, **options)
    assert train.x.tolist() == [X]
    assert train.y.tolist() == [Y]
    return data_info


def quoted(text, separator=","):
    return "".join(separator.join(f'"{cell}"' for cell in row.split(",")) + "\n" for row in text.splitlines())


SAME_ROWS = {
    "clean": CLEAN,
    "no header": BODY,
    "no last line end": CLEAN.strip(),
    "empty last rows": CLEAN + "\n\n",
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "CR, with an empty row on top": "\r" + CLEAN.replace("\n", "\r"),
    "BOM": "\ufeff" + BODY,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "aligned": "  " + BODY.replace(",", "   ").replace("\n", " \n  "),
    "savetxt": "# " + CLEAN.replace(",", " "),
    "decimal commas": BODY.replace(",", ";").replace(".", ","),
    "quoted": quoted(CLEAN),
    "quoted and spaced": quoted(CLEAN, ", "),
    "spaced": CLEAN.replace(",", ", "),
    "title": "Leaves, measured in May\n\n" + CLEAN,
    "padded title": "Leaves,,\n,,\n" + CLEAN,
    "title without header": "Leaves\n" + BODY,
    "empty rows": "\n" + CLEAN.replace("no\n", "no\n\n  \n,,\n"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator in the data": HEADER + BODY.replace("\n", ",\n"),
    "trailing separator in some rows": CLEAN.replace("no\n", "no,\n"),
    "spaces around a word": CLEAN.replace("-3.5,yes", "-3.5, yes "),
    "spaces, then a tab": re.sub(r",(\w+)\n", r"\t\1\n", CLEAN).replace(",", " "),
    "decimal commas between spaces": BODY.replace(",", " ").replace(".", ","),
    "typographic minus": CLEAN.replace("-", "\N{MINUS SIGN}"),
    "pandas index": FRAME.to_csv(),
    "R's write.table": '"length" "width" "kind"\n' + FRAME.set_axis([1, 2, 3, 4]).to_csv(sep=" ", header=False),
    "id": FRAME.rename_axis("sample_id").to_csv(),
}


@pytest.mark.parametrize("text", SAME_ROWS.values(), ids=SAME_ROWS)
def test_variations_give_the_same_rows(write, text):
    assert_clean(write(text))


REFUSED = [
    (CLEAN.replace("4.9", "#N/A"), "row 3, column 'length': the value is missing.*missing=mean.*missing=drop"),
    ("T\n\n" + CLEAN.replace("\n4.7", "\n\nabout 5"), "row 7, column 'length': 'about 5' is not a finite"),
    (CLEAN.replace("4.9", "inf"), "row 3, column 'length': 'inf' is not a finite number"),
    (CLEAN.replace("3.0,no", "3.0,"), "row 3, column 'kind': the value is missing"),
    (HEADER + "cm,cm,\n" + BODY, "row 2 looks like a header or units"),
    (CLEAN.replace("4.9", '"1,204.9"'), "row 3.*'1,204.9' is not a plain number"),
    ("a;b\n1,234;x\n2,500;y\n3,100;x\n", "'1,234' is not a plain number.*dataset.decimal"),
    ("a;b\n3.477;x\n643;y\n2.729;x\n", "'3.477' could mark decimals, or thousands"),
    ("label,a,b\n1,0,3\n0,2,1\n", "dataset.label=label, or else dataset.label=b"),
    (HEADER + BODY * 5 + "7.3,0.7,Average\n", "row 22: no other row has the label 'Average'"),
    ("".join(f"{1200 + 37 * i},{i % 3},{i % 2}\n" for i in range(12)), "could be an id or a feature"),
    (CLEAN.replace("4.9,", ""), "row 3: '3.0,no' has 2 fields, where other rows have 3"),
    (BODY.replace("5.1,", ""), "row 1"),
    (CLEAN.replace("3.0,no", "3.0"), "row 3: '4.9,3.0' has 2 fields"),
    (CLEAN.replace("3.0,no", "3.0,no,7"), "row 3.*has 4 fields"),
    (CLEAN.replace("3.2,yes", '3.2,"yes'), "row 4, column 'kind': a quote is not closed"),
    (BODY.replace("5.1", "five"), "header or data.*dataset.header"),
    ("0,1,2\n" + BODY, "header or data"),
    ("length,width\n" + BODY, "the header has 2 names, but the rows have 3"),
    (HEADER, "no rows of data"),
    ("", "is empty"),
    ("1\n2\n3\n", "needs a feature and a label"),
    (CLEAN.replace("yes", "sí").encode("latin-1"), r"not text in utf-8 \(line 2\).*encoding=cp1252$"),
    (CLEAN.replace("14.6", "1\x004.6"), "is a binary file"),
    (CLEAN.encode("utf-16"), "dataset.encoding=utf-16$"),
    (CLEAN.replace("no", "yes"), "'yes' in every row"),
    ("1 |f a:1 b:2\n-1 |f a:-1 b:0.5\n", "Vowpal Wabbit"),
    (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "is a binary file"),
    ("+1 2:1 1:1\n-1 1:1\n", "line 1 cannot be read as LIBSVM"),
    ("+1 1:1\r\n-1 1:abc\r\n-1 1:1\r\n", "line 2 cannot be read as LIBSVM"),
    ("+1 1:1\n-1 2000000000:1\n" * 100, "The limit is 10,000,000"),
    ("@relation r\n@attribute a numeric\n@attribute b {x,y}\n@data\n1,z\n", "cannot be read as ARFF"),
]


@pytest.mark.parametrize(("content", "message"), REFUSED, ids=[message for _, message in REFUSED])
def test_doubtful_files_are_refused_with_the_cause(write, content, message):
    with pytest.raises(InputError, match=message):
        read(write(content))


def test_options_settle_doubtful_files(write):
    assert_clean(write("0,1,2\n" + BODY, "a"), header=True)
    assert_clean(write("leaf,leaf,answer\n" + CLEAN, "b"), skip_rows=1)
    _, train, _ = read(write("a;b\n1,234;x\n2,500;y\n", "c"), decimal="comma", separator=";")
    assert train.x.tolist() == [[[1.234], [2.5]]]


def test_missing_values_are_dropped_or_filled_and_counted(write):
    path = write("1,10,a\n?,20,b\n3,oops,a\n8,60,b\n")
    data_info, train, _ = read(path, missing="drop")
    assert train.x.tolist() == [[[1, 10], [8, 60]]]
    assert "2 incomplete rows dropped" in data_info.description
    data_info, train, _ = read(path, missing="mean")
    assert train.x.tolist() == [[[1, 10], [4, 20], [3, 30], [8, 60]]]
    assert "2 missing values filled" in data_info.description


def test_a_column_is_typed_by_the_whole_file(write):
    path = write("a,b\n" + "1,x\n2,y\n" * 600_000 + "2.5,x\n")  # more than one of Arrow's blocks
    assert read(path)[1].x[0, -2:, 0].tolist() == [2, 2.5]


def test_a_large_file_keeps_every_bit_and_spelling(write):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((100_000, 3)) * 10.0 ** rng.integers(-30, 30, (100_000, 3))  # enough to parse in parallel
    data_info, train, _ = read(
        write(pd.DataFrame(x).add_prefix("x").assign(y=np.where(x[:, 0] > 0, "TRUE", "FALSE")).to_csv())
    )
    assert np.array_equal(train.x[0], x)
    assert data_info.classes == ("FALSE", "TRUE")
    assert np.array_equal(train.y[0], np.sign(x[:, 0]))


def test_an_id_is_left_out_aloud_and_the_label_is_suggested(write):
    path = write("".join(f"{842302 + 7 * i},{'BM'[i % 2]},{i / 7},{i / 3}\n" for i in range(20)))
    with pytest.raises(InputError, match=r"(?s)B, M.*set: dataset.label=1$"):
        read(path)
    data_info, _, _ = read(path, label=1)
    assert data_info.feature_names == ("column 2", "column 3")
    assert "column 0 left out as an id" in data_info.description
    assert read(path, label=1, columns=[0, 2])[1].x[0, 1].tolist() == [842309, 1 / 7]


def test_a_named_column_is_not_dropped_for_its_values(write):
    shuffled = pd.concat([FRAME] * 3, ignore_index=True).sample(frac=1, random_state=0)
    data_info = read(write(shuffled.rename_axis("day").to_csv()))[0]
    assert data_info.feature_names == ("day", "length", "width")
    assert "counts the rows" in data_info.description


def test_free_text_is_not_one_hot_encoded_unasked(write):
    path = write("name,size,kind\n" + "".join(f"plant {i},{i / 2},{i % 2}\n" for i in range(12)))
    with pytest.raises(InputError, match=r"12 different words.*dataset.drop=\[name\]"):
        read(path)
    assert read(path, drop="name")[0].features == 1
    assert read(path, nominal="name")[0].features == 13


def test_paths_compression_and_hash(write, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    packed = gzip.compress(CLEAN.encode())
    path = write(packed, "été [1] (a=b).CSV.gz")
    assert assert_clean("~/été [1] (a=b).CSV.gz").file_hashes == {path: hashlib.sha256(packed).hexdigest()}
    with pytest.raises(InputError, match=r"no file .*Did you mean été"):
        read("~/été [1] (a=b).csv")
    with pytest.raises(InputError, match="is a folder"):
        read("~")
    with pytest.raises(InputError, match=r"not a whole \.gz"):
        read(write(packed[:-9], "cut.gz"))


def test_a_changed_file_is_read_again(write):
    assert read(write(CLEAN))[0].samples == 4
    assert read(write(CLEAN + BODY))[0].samples == 8


def test_a_test_file_is_matched_by_column_name(write):
    path = write(CLEAN)
    _, _, test = read(path, test_path=write("Kind,width,length\nNO,2,1\nno,4,3\n", "test.csv"))
    assert (test.x.tolist(), test.y.tolist()) == ([[[1, 2], [3, 4]]], [[-1, -1]])
    for text, message in [
        ("length,height,kind\n1,2,no\n", "column 'width' is missing"),
        ("1,2,3,no\n1,2,3,no\n", "has 4 columns, where 3 would match"),
        (HEADER + "1,2,maybe\n", "row 2: the label 'maybe' is not among the training classes"),
    ]:
        with pytest.raises(InputError, match=message):
            read(path, test_path=write(text, "other.csv"))


@pytest.mark.parametrize("held_out", ["-1 2:7\n", "-1 0:1 2:7 9:3\n"])
def test_the_training_rows_of_a_libsvm_file_set_its_width(write, held_out):
    _, train, test = read(write("+1 1:0.5 3:0\n-1 2:2\n", "train"), test_path=write(held_out, "test"))
    assert train.x.tolist() == [[[0.5, 0, 0], [0, 2, 0]]]
    assert (test.x.tolist(), test.y.tolist()) == ([[[0, 7, 0]]], [[-1]])
    assert read(write("1 0:7\n0 1:2\n", "from zero"))[1].x.tolist() == [[[7, 0], [0, 2]]]


def test_arff(write):
    text = (
        "% A comment\n@relation r\n@attribute 'size' numeric\n@attribute 'vote' { 'n', 'y'}\n"
        "@attribute 'class' {'b','a'}\n@data\n1,'y','a'\n2,?,'b'\n?,'n','a'\n6,'y','b'\n"
    )
    data_info, train, _ = read(write(text, "votes.arff"), missing="mean")
    assert data_info.feature_names == ("size", "vote=n", "vote=y")
    assert train.x.tolist() == [[[1, 0, 1], [2, 1 / 3, 2 / 3], [3, 1, 0], [6, 0, 1]]]
    assert train.y.tolist() == [[-1, 1, -1, 1]]


def test_parquet_with_a_stored_index(tmp_path):
    FRAME.set_axis([9, 4, 7, 1]).to_parquet(tmp_path / "data.parquet")
    assert_clean(tmp_path / "data.parquet")


def test_workbook_with_a_title_a_margin_and_two_sheets(tmp_path):
    workbook = openpyxl.Workbook()
    sheet = workbook.create_sheet("Leaves")
    for row in [["Measured in May"], [], list(FRAME), *FRAME.to_numpy().tolist()]:
        sheet.append([None, *row])
    workbook.save(tmp_path / "data.xlsx")
    assert "sheet 'Leaves'" in assert_clean(tmp_path / "data.xlsx").description
    assert_clean(tmp_path / "data.xlsx", sheet=1)
    with pytest.raises(InputError, match="Did you mean Leaves"):
        read(tmp_path / "data.xlsx", sheet="leafs")


def test_npz(tmp_path):
    np.savez(tmp_path / "plain.npz", X=X, y=Y)
    assert_clean(tmp_path / "plain.npz")
    images = np.arange(16, dtype=np.uint8).reshape(4, 2, 2)
    np.savez(path := tmp_path / "images.npz", x_train=images, y_train=Y, x_test=images[3:], y_test=Y[3:])
    _, train, test = read(path, test_path=path)
    assert (train.x.shape, test.x.tolist()) == ((1, 4, 4), [[[12, 13, 14, 15]]])


def test_matlab_idx_and_zip(tmp_path, write):
    scipy.io.savemat(tmp_path / "data.mat", {"X": X, "y": Y})
    assert_clean(tmp_path / "data.mat")
    with zipfile.ZipFile(tmp_path / "data.zip", "w") as archive:
        archive.writestr("inner/data.csv", CLEAN)
        archive.writestr("__MACOSX/._data.csv", "junk")
    assert_clean(tmp_path / "data.zip")
    images = write(bytes([0, 0, 8, 3, 0, 0, 0, 2, 0, 0, 0, 1, 0, 0, 0, 2, 1, 2, 3, 255]), "images-idx3-ubyte")
    labels = write(gzip.compress(bytes([0, 0, 8, 1, 0, 0, 0, 2, 7, 3])), "labels.gz")
    with pytest.raises(InputError, match=r"dataset\.labels_path="):
        read(images)
    others = write(bytes([0, 0, 8, 3, 0, 0, 0, 2, 0, 0, 0, 1, 0, 0, 0, 2, 4, 5, 6, 7]), "others-idx3-ubyte")
    _, train, test = read(images, labels_path=labels, test_path=others, test_labels_path=labels)
    assert (train.x.tolist(), test.y.tolist()) == ([[[1, 2], [3, 255]]], [[1, -1]])


@pytest.mark.parametrize(
    "labels", ["yes\nno\nyes\nno\n", "kind of leaf\r\nyes it is\r\nno\r\nyes it is\r\nno", "1\n0\n1\n0"]
)
def test_labels_in_a_second_file(write, labels):
    assert_clean(write(FRAME.drop(columns="kind").to_csv(index=False)), labels_path=write(labels, "labels.txt"))


def test_wekas_own_arff(write):
    text = (
        "@RELATION r\n@ATTRIBUTE a\t{low,mid, 'very high'}\n@attribute n INTEGER [0,9]\n@attribute c {no,yes}\n"
        "@data\nlow, 1.5, no\n% remark\n'very high',2,yes\n{0 mid, 2 yes}\n"
    )
    data_info, train, _ = read(write(text, "data.arff"))
    assert data_info.feature_names == ("a=low", "a=mid", "a=very high", "n")
    assert train.x.tolist() == [[[1, 0, 0, 1.5], [0, 0, 1, 2], [0, 1, 0, 0]]]


def test_a_csv_that_was_saved_in_one_column_of_a_workbook(tmp_path):
    workbook = openpyxl.Workbook()
    for line in CLEAN.splitlines():
        workbook.active.append([line])
    workbook.save(tmp_path / "data.xlsx")
    assert_clean(tmp_path / "data.xlsx")


@pytest.mark.parametrize("repeats", [1, 700_000])
@pytest.mark.parametrize(
    ("cell", "problem"), [("-nan", "is missing"), ("0x10", "'0x10' is not"), ("10:00", "'10:00' is not")]
)
def test_a_cell_means_the_same_in_a_file_of_any_size(write, repeats, cell, problem):
    with pytest.raises(InputError, match=problem):
        read(write(HEADER + "1.25000000,2,no\n3.5,4,yes\n" * repeats + f"{cell},1,no\n"))


def test_nothing_is_unpickled(tmp_path):
    np.savez(tmp_path / "objects.npz", X=np.array(X, dtype=object), y=Y)
    with pytest.raises(InputError, match="not objects"):
        read(tmp_path / "objects.npz")
    FRAME.to_pickle(tmp_path / "data.pkl")
    with pytest.raises(InputError, match="is a pickle"):
        read(tmp_path / "data.pkl")


@pytest.mark.parametrize("suffix", ["parquet", "xlsx", "npz", "arff", "mat"])
def test_damaged_files(write, suffix):
    with pytest.raises(InputError, match=f"data.{suffix} cannot be read as"):
        read(write(b"PK\x03\x04 cut short", f"data.{suffix}"))


def test_a_note_names_the_held_out_file_that_it_is_about(write):
    test_path = write(HEADER + "1,2,yes\n3,,no\n", "test.csv")
    validation_path = write(HEADER + "1,2,yes\n3,4,\n5,6,\n", "validation.csv")
    data_info, _, _ = read(write(CLEAN), test_path=test_path, validation_path=validation_path, missing="drop")
    assert data_info.description.endswith(
        "test.csv: 1 incomplete row dropped; validation.csv: 2 unlabelled rows dropped"
    )
