"""report.html is made to be sent, so it holds no text of the user's rows and no absolute path, unless asked."""

import base64
import gzip
import json
import re
from pathlib import Path

import pandas as pd
import pytest

import perceptron_lab
from perceptron_lab.report.page.privacy import with_short_paths

NOTES = ["good zebra7731", "good", "good", "bad", "bad", "bad"]
SECRETS = ("zebra7731", "4417", "overdue", "Ottoline", "Wilhelmina", "secret place")


@pytest.fixture
def place(tmp_path):
    """A folder of data, whose name has what HTML and JSON would each spell in their own way."""
    folder = tmp_path / "secret place & é's"
    for part in ("a", "b"):
        (folder / part).mkdir(parents=True)
        train = pd.DataFrame({"note": NOTES, "name": ["Ottoline"] * 3 + ["Wilhelmina"] * 3, "y": [1, 1, 1, 0, 0, 0]})
        train.to_csv(folder / part / "train.csv", index=False)
    test = pd.DataFrame({"note": ["good", "good but 4417 is overdue"], "name": "Ottoline", "y": [1, 0]})
    test.to_csv(folder / "test.csv", index=False)
    return folder


def everything_in(page):
    """A page's text, and that of the views that are packed in it. The chart library's script is left out."""
    html = Path(page).read_text()
    packed = re.search(r'id="built-in">([^<]*)<', html)
    views = json.loads(gzip.decompress(base64.b64decode(packed[1])))
    return html[: packed.start()] + "".join(views.values())


@pytest.mark.parametrize("columns", ["dataset.text=note", "dataset.columns=[name]"])
def test_the_page_names_rows_and_files_and_holds_their_text_only_if_asked(lab, place, tmp_path, columns):
    files = f'"dataset.path={place}/a/train.csv,{place}/b/train.csv" "dataset.test_path={place}/test.csv"'
    keys = f"experiment=null dataset=file {files} {columns} dataset.label=y dataset.header=true lr=0.1,1"
    lab(f'sweep {keys} "--config-dir={place}" "hydra.run.dir={place}/run"')
    page = everything_in(place / "run/report.html")
    assert [word for word in (*SECRETS, tmp_path.parent.name) if word in page] == []
    assert all(words in page for words in ("row 3", "a/train.csv", "test.csv", "trace run --row"))

    lab(f'report "{place}/run" --with-text')
    page = everything_in(place / "run/report.html")
    assert tmp_path.name in page
    assert ("4417 is overdue" if "text" in columns else "Ottoline") in page


def test_pages_from_python_of_moved_data_and_side_by_side_hold_none_either(lab, place, tmp_path):
    keys = {"dataset": "file", "dataset.text": "note", "dataset.header": True, "dataset.label": "y"}
    for name, part in {"first": "a", "second": "b"}.items():
        perceptron_lab.sweep(keys, {"dataset.path": place / part / "train.csv"}, experiment=None, folder=place / name)
    (place / "b/train.csv").unlink()
    lab(f'report "{place}/second"')
    lab(f'report "{place}/first" "{place}/second"')
    for page in (place / "first/report.html", place / "second/report.html", *Path("outputs").rglob("report.html")):
        assert [word for word in (*SECRETS, tmp_path.parent.name) if word in everything_in(page)] == []


def test_a_short_folder_name_spoils_no_tag():
    assert with_short_paths("<main>in /main</main>", {"/main": "main"}) == "<main>in main</main>"
