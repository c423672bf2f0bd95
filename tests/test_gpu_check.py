"""scripts/gpu_check.py gets one short visit to a card, so all of it that can be tried without one is."""

import json
import os
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import gpu_check
import psutil
import pytest
from browsing import until
from gpu_check import ROOT, Stage
lazy from gpu_stages import default_study

from perceptron_lab.config.request import Request

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Triton needs Linux")

# As on Python 3.12, no import is lazy.
WHAT_IT_IMPORTS = """
import ast, json, pathlib, sys
sys.set_lazy_imports_filter(lambda importer, name, fromlist: not importer.startswith("perceptron_lab"))
import gpu_check, gpu_stages, test_cuda
files = [pathlib.Path(vars(module).get("__file__") or "/") for module in list(sys.modules.values())]
ours = [file for file in files if file.is_relative_to(gpu_check.ROOT) and not file.is_relative_to(sys.prefix)]
statements = [*ast.parse(file.read_text()).body for file in ours]
imported = [node.module for node in statements if isinstance(node, ast.ImportFrom)]
imported += [node.names[0].name for node in statements if isinstance(node, ast.Import)]
print(json.dumps({"files": list(map(str, ours)), "imported": imported}))
"""

SMALL_STAGES = """
import gpu_stages, peers, workloads
def broken(task): raise RuntimeError("no CUDA graphs here")
table = gpu_stages.Table("table.md")
work = workloads.equal_epochs("delta", features=2, models=3, samples=4, epochs=2)
gpu_stages.FIRST_CASES = gpu_stages.FIRST_CASES[:1]
gpu_stages.first(table, work)
assert table.exit_status() == 0
peers.torch_on_card = peers.jax_on_card
peers.jax_on_card = broken
gpu_stages.speeds(table, "float64", [work])
gpu_stages.sweep(table, seeds=1, lr=0.1, max_epochs=1, **{"dataset.train_size": 4})
assert table.exit_status() == 1
"""

WARNS_IN_EACH_TEST = """
import warnings
def pytest_runtest_call(): warnings.warn("this library is deprecated", FutureWarning)
"""


def run_python(script, *folders, **settings):
    """Return what a script prints, with these further folders on its path and settings in its environment."""
    search_path = os.pathsep.join(str(ROOT / folder) for folder in ("", "scripts", "tests", *folders))
    environment = os.environ | {"PYTHONPATH": search_path, **settings}
    process = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert not process.returncode, process.stderr
    return process.stdout


def python_stage(script, seconds=60):
    return Stage([sys.executable, "-c", script], seconds)


def test_all_that_it_imports_suits_python_3_12_and_needs_only_the_packages_that_it_names():
    imports = json.loads(run_python(WHAT_IT_IMPORTS))
    assert str(ROOT / "perceptron_lab/sweeps/runner.py") in imports["files"]
    ruff = [sys.executable, "-m", "ruff", "check", "--no-cache", "--target-version=py312", "--select=F821"]
    subprocess.run([*ruff, *imports["files"]], cwd=ROOT, check=True)

    packages_of = metadata.packages_distributions()
    libraries = {name.partition(".")[0] for name in imports["imported"]} - {"perceptron_lab"}
    needed = {packages_of[name][0].lower() for name in libraries if name in packages_of}
    assert needed | {"pytest-xdist"} == set(gpu_check.PACKAGES)


def test_a_stage_that_crashes_or_hangs_costs_no_other(capfd, monkeypatch):
    monkeypatch.setattr(gpu_check, "GRACE_SECONDS", 0.1)
    adds_a_row = "import os; print('| speed | 7 | | ok |', file=open(os.environ['GPU_CHECK_TABLE'], 'a'), flush=True)"
    stages = {
        "crash": python_stage(f"{adds_a_row}; os.kill(os.getpid(), 9)"),
        "hang": Stage(["sh", "-c", f"trap '' INT; sleep 600 & echo $! > '{Path.cwd()}/child'; wait"], 2),
        "slow": python_stage(f"raise SystemExit({gpu_check.MISSED})"),
        "last": python_stage("print('still reached')"),
    }
    assert not gpu_check.run_stages(stages)
    as_it_went, table = capfd.readouterr().out.split("| check |")
    assert "still reached" in as_it_went
    _, _, *rows = table.splitlines()  # after the heading and the ruler
    verdicts = [row.split("|")[-2].strip() for row in rows]
    assert verdicts == ["ok", "FAILED", "OUT OF TIME", "MISS", "ok"]
    child_pid = int(Path("child").read_text())
    until(lambda: has_ended(child_pid))
    assert gpu_check.run_stages({"last": stages["last"]})


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_the_stages_measure_on_a_stand_in_card_and_outlast_a_broken_peer():
    printed = run_python(SMALL_STAGES, "tests/stand_in", STAND_IN_CARDS="{}", CUDA_VISIBLE_DEVICES="0")
    rows = Path("table.md").read_text().splitlines()
    assert rows == [line for line in printed.splitlines() if line.startswith("|")]
    parity, figure, ours, broken_peer, next_peer, sweep = rows
    assert parity.endswith("agrees with the plain reference |  | ok |")
    assert all("M steps/s" in row for row in (figure, ours, next_peer))
    assert broken_peer.endswith("no CUDA graphs here |  | FAILED |")
    assert "DIFFER" not in next_peer
    assert "results.parquet" in sweep


def test_its_sweep_is_the_default_study():
    expected = Request.parse(["device=cuda", "seed=range(3)"]).resolve()[0]
    for ours, theirs in zip(default_study(3).blocks, expected.blocks, strict=True):
        assert ours == theirs | {"lr": pytest.approx(theirs["lr"])}


@pytest.mark.parametrize(
    ("stage", "words"), [("memory", "needs compute-sanitizer"), ("float32", "jax finds no CUDA GPU here")]
)
def test_what_one_stage_lacks_is_named_before_any_begins(monkeypatch, stage, words):
    monkeypatch.setenv("PATH", str(Path.cwd()))
    gpu_check.check_needs(["first", "parity", "sweep"])
    with pytest.raises(SystemExit, match=words):
        gpu_check.check_needs(["first", stage])


def test_a_deprecation_in_another_library_does_not_fail_the_parity_stage(monkeypatch):
    Path("old_library.py").write_text(WARNS_IN_EACH_TEST)
    monkeypatch.setenv("PYTHONPATH", str(Path.cwd()))
    one_test = ["-p", "old_library", "-n", "0", "-k", "orders_are_those and shuffled"]
    stage = Stage([*gpu_check.STAGES["parity"].command, *one_test], 300)
    assert gpu_check.run_stages({"parity": stage})


def test_without_a_card_it_says_so_in_one_line():
    process = subprocess.run([sys.executable, gpu_check.__file__], capture_output=True, text=True)
    (line,) = process.stderr.splitlines()
    assert line.startswith("torch finds no CUDA GPU here")
    assert process.returncode == 1
