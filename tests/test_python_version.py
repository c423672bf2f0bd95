"""Every place asks for the same Python, and an older one is replaced or told so."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

import environment
import pytest
from environment import PYTHON_VERSION, ROOT

needs_sh = pytest.mark.skipif(os.name == "nt", reason="its older Python is a shell script")


@pytest.fixture
def steps(monkeypatch, tmp_path):
    """Those of `prepare`, in a .venv of the test's own, with all run but pip."""
    run_step, taken = environment.run_step, []

    def run_but_pip(command):
        taken.append(command[2])
        if command[2] == "venv":
            run_step([*command, "--without-pip"])

    monkeypatch.setattr(environment, "VENV", tmp_path / ".venv")
    monkeypatch.setattr(environment, "PYTHON", str(tmp_path / ".venv/bin/python"))
    monkeypatch.setattr(environment, "run_step", run_but_pip)
    return taken


def make_older_venv(folder):
    """Its Python fails the test of its version, as an older one does."""
    python = Path(folder, "bin/python")
    python.parent.mkdir(parents=True)
    python.write_text("#!/bin/sh\nexit 1\n")
    python.chmod(0o755)
    Path(folder, "older_package").touch()


def test_the_project_and_the_readme_ask_for_the_version_in_the_file():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert project["requires-python"] == f">={PYTHON_VERSION}"
    assert f"Python {PYTHON_VERSION}" in (ROOT / "README.md").read_text()


def test_the_command_line_answers_an_older_python_with_one_line():
    script = "import runpy, sys; sys.version_info = (3, 14, 0); runpy.run_module('perceptron_lab')"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    (line,) = done.stderr.splitlines()
    assert line.startswith(f"perceptron_lab needs Python {PYTHON_VERSION} or later")


@needs_sh
def test_an_older_venv_is_made_anew_once(steps):
    make_older_venv(".venv")
    environment.prepare()
    environment.prepare()
    assert steps == ["venv", "pip"]
    assert environment.is_supported(environment.PYTHON)
    assert not Path(".venv/older_package").exists()

    environment.prepare("test")
    assert steps == ["venv", "pip", "pip"]


@needs_sh
def test_an_older_venv_that_is_only_linked_to_is_left_whole(steps):
    make_older_venv("shared")
    Path(".venv").symlink_to("shared")
    environment.prepare()
    assert environment.is_supported(environment.PYTHON)
    assert Path("shared/older_package").exists()


@needs_sh
def test_without_a_python_that_is_new_enough_nothing_is_deleted(steps, monkeypatch):
    make_older_venv(".venv")
    monkeypatch.setattr(environment, "PYTHON_VERSION", "3.99")
    with pytest.raises(SystemExit, match=r"needs Python 3\.99 or later, and this is 3\."):
        environment.prepare()
    assert not steps
    assert Path(".venv/older_package").exists()
