"""Every example in the README and the manual runs, and the wheel works away from the checkout."""

import inspect
import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import dump_svmlight_file, load_digits

from perceptron_lab.learning import rules

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FILE_NAME = re.compile(r"^# (\S+\.(?:yaml|py))$", re.MULTILINE)  # a block with this comment is a file of the reader's


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    return [found[1] for line in lines if (found := re.match(r"(?:python scripts/lab|perceptron-lab) ([^#]*)", line))]


def write_the_readers_files(page):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(60, 4)).round(3)
    dump_svmlight_file(x, np.sign(x[:, 0]), "train.libsvm", zero_based=False)
    pd.DataFrame(x, columns=["area", "price", "rooms", "age"]).to_csv("houses.csv")
    ids, diagnoses = rng.integers(10**5, 10**6, 60), np.where(x[:, 0] > 0, "M", "B")
    pd.concat(map(pd.DataFrame, (ids, diagnoses, x)), axis=1).to_csv("wdbc.data", header=False, index=False)
    words = np.where(x[:, 0] > 0, "a fine thing, well made", "a poor thing, soon broken")
    pd.DataFrame({"review": words, "label": x[:, 0] > 0}).to_csv("reviews.csv", index=False)
    images, digits = load_digits(return_X_y=True)
    for name, rows in (("train", slice(200)), ("test", slice(200, 300))):
        np.savetxt(f"digits_{name}.csv", np.column_stack([digits, images])[rows], "%d", ",")
    for text in [*blocks(page, "yaml"), *blocks(page, "python")]:
        if named := FILE_NAME.search(text):
            Path(named[1]).parent.mkdir(parents=True, exist_ok=True)
            Path(named[1]).write_text(text)


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)], ids=lambda page: page.name)
def test_commands(lab, page):
    write_the_readers_files(page)
    for command in commands(page):
        assert lab(command).out


@pytest.mark.parametrize(
    "code",
    [code for page in PAGES for code in blocks(page, "python") if not FILE_NAME.search(code)],
    ids=lambda code: code[:24],
)
def test_python_examples(code):
    assert "\nassert " in code  # each shows what comes out
    exec(code, {})


def test_the_readmes_commands_mean_the_same_in_cmd_exe():
    """It knows no single quotes, comments or scripts with `#!`, and has special characters of its own."""
    lines = "".join(blocks(ROOT / "README.md", "sh")).splitlines()
    assert lines
    for line in lines:
        assert line.split()[0] in ("python", "pip", "uv", "perceptron-lab")
        assert not set(line) & set("'#$\\%^")


def test_each_file_of_python_is_used_by_a_command():
    for page in PAGES:
        for name in FILE_NAME.findall("".join(blocks(page, "python"))):
            assert any(name in command for command in commands(page)), name


def test_links_lead_somewhere_and_the_hebb_example_is_the_real_one():
    for page in PAGES:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
    page = ROOT / "docs/extending.md"
    assert blocks(page, "text") == [inspect.getsource(rules.hebb)]


def test_the_wheel_carries_its_configs_and_its_page(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall("site")
    script = "import perceptron_lab as lab; print(lab.__file__, lab.sweep('experiment=raschka_perceptron'))"
    installed = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    printed = subprocess.run([sys.executable, "-c", script], env=installed, capture_output=True, text=True, check=True)
    assert printed.stdout.startswith(str(tmp_path / "site"))
    assert len(list(Path("outputs").glob("*/report.html"))) == 1
