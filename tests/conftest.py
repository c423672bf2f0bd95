import contextlib
import shlex
import subprocess
import sys
from types import SimpleNamespace

import bounds
import pytest

import perceptron_lab
from perceptron_lab.cli.main import run
from perceptron_lab.report.views import Failures


def pytest_addoption(parser):
    parser.addoption("--mixes", type=int, default=0, help="the random mixes for test_all_options.py, in twenties")


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    """No test writes into the checkout."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def no_card(request, monkeypatch):
    """Only the CUDA tests see a real card, so the others mean the same on any machine."""
    if request.path.name != "test_cuda.py":
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
        monkeypatch.setattr("perceptron_lab.backends.devices.gpu_count", lambda: 0)


@pytest.fixture(autouse=True)
def views_must_not_fail(request, monkeypatch):
    """A sweep outlives a view's failure, which must not let a test do so."""
    if "failing_views" not in request.keywords:
        monkeypatch.setattr(Failures, "noted", lambda failures, view: contextlib.nullcontext())


@pytest.fixture
def every_layout(monkeypatch):
    """Small jobs would otherwise train their models one by one."""
    monkeypatch.setattr("perceptron_lab.backends.cpu.schedule.block_kinds.COMPILE_CYCLES", 0)


@pytest.fixture
def bounds_checks():
    with bounds.checked_kernels():
        yield


@pytest.fixture
def lab(capsys):
    """Runs a command line in this process."""

    def command(line, status=0):
        actual, printed = run(shlex.split(line)), capsys.readouterr()
        assert actual == status, printed.out + printed.err
        return SimpleNamespace(out=printed.out, err=printed.err)

    return command


@pytest.fixture
def sweep():
    """A sweep from the plain defaults rather than the default study, without views."""

    def tables(overrides="", **keywords):
        return perceptron_lab.sweep("experiment=null", *overrides.split(), **{"views": False} | keywords)

    return tables


@pytest.fixture
def spawn():
    """Starts a command line as a process of its own."""
    processes = []

    def start(line, **options):
        command = [sys.executable, "-m", "perceptron_lab", *shlex.split(line)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        processes.append(subprocess.Popen(command, **pipes, **options))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.communicate()
