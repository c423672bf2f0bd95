"""It trains wherever it is started, and users' text never reaches a terminal as control codes."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from perceptron_lab import text

SMALL = "sweep experiment=null dataset=and max_epochs=9"


def finish(process):
    out, err = process.communicate()
    assert process.returncode == 0, err
    assert "Traceback" not in err
    return out + err


def test_a_kernel_cache_that_is_damaged_or_cannot_be_written(spawn):
    finish(spawn(SMALL, env=os.environ | {"PERCEPTRON_LAB_CACHE": "cache"}))
    for index, path in enumerate(Path("cache").iterdir()):
        path.write_bytes(path.read_bytes()[: index * 100])
    assert "Compiling" in finish(spawn(SMALL, env=os.environ | {"PERCEPTRON_LAB_CACHE": "cache"}))
    nowhere = dict.fromkeys(("PERCEPTRON_LAB_CACHE", "HOME", "XDG_CACHE_HOME"), f"{os.devnull}/nowhere")
    finish(spawn(SMALL, env=os.environ | nowhere))


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_fit_in_a_forked_child():
    script = """
import multiprocessing, numpy, torch, perceptron_lab
x = numpy.random.default_rng(0).normal(size=(200_000, 3))
def fit():
    perceptron_lab.PerceptronBatch(3, max_epochs=2).fit(x, x[:, 0] > 0).predict(x)
torch.ones(10**6).sum(), fit()
child = multiprocessing.get_context("fork").Process(target=fit, daemon=True)
child.start(), child.join(60)
assert child.exitcode == 0
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_closed_pipe_does_not_end_the_sweep(spawn):
    process = spawn(f"{SMALL} hydra.run.dir=run")
    process.stdout.close()
    assert process.wait() == 0
    assert Path("run/report.html").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_terminal_and_file_names_that_are_not_utf_8(spawn):
    for name in (b"caf\xe9.csv", b"th\xe9.csv"):
        Path(os.fsdecode(name)).write_text("größe,名,art\n1.5,2,grün\n3.5,1,rot\n", encoding="utf-8")
    line = os.fsdecode(
        b"sweep experiment=null dataset=file dataset.path=caf\xe9.csv,th\xe9.csv hydra.run.dir=\xe9t\xe9"
    )
    assert r"gr\xfcn" in finish(spawn(line, env=os.environ | {"PYTHONIOENCODING": "ascii"}))
    finish(spawn(os.fsdecode(b"trace \xe9t\xe9 --row 1")))


def test_control_codes_are_shown_as_text(lab):
    Path("a\x1b[2J.csv").write_text("x\x1b]0;t\x07,w,y\n1.5,2,\x1b[31mno\n3.5,,\x9b1myes\n")
    asked = lab("sweep experiment=null dataset=file 'dataset.path=a\x1b[2J.csv'", status=2).err
    trained = lab("sweep experiment=null dataset=file 'dataset.path=a\x1b[2J.csv' dataset.missing=mean").out
    assert not set(asked + trained) & set("\x1b\x07\x9b")
    assert r"\x1b[31mno" in asked
    assert r"a\x1b[2J.csv" in trained


def test_commands_are_quoted_for_the_shell_of_windows(monkeypatch):
    monkeypatch.setattr(text, "sys", type("Windows", (), {"platform": "win32"}))
    assert (
        text.pasteable([r"C:\runs\1", r"C:\my runs", "lr=logspace(0,1,3)"])
        == r'C:\runs\1 "C:\my runs" "lr=logspace(0,1,3)"'
    )
