"""Stopping, resuming and sharding never change a row."""

import errno
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest

import perceptron_lab
from perceptron_lab.api import planning
from perceptron_lab.config.request import Request
from perceptron_lab.engine.run import Run
from perceptron_lab.sweeps import runner
from perceptron_lab.sweeps.parts import Parts
from perceptron_lab.sweeps.sources import Sources
from perceptron_lab.sweeps.store import Store

GRID = "dataset=teacher rule=perceptron,delta init=normal lr=logspace(-4,0,9) seed=range(21) max_epochs=200"
ENDLESS = "sweep dataset=xor rule=perceptron init=zeros lr=1 seed=0 max_epochs=1e11 hydra.run.dir=long"


def assert_same(folder, expected):
    actual = perceptron_lab.load(folder)
    for table in ("results", "history"):
        pd.testing.assert_frame_equal(getattr(actual, table), getattr(expected, table), check_exact=True)
    pd.testing.assert_frame_equal(actual.summary, expected.summary, rtol=1e-12)


@pytest.fixture
def whole(sweep):
    return sweep(GRID)


@pytest.fixture
def stopped(lab, monkeypatch):
    """A sweep whose disk filled after three of its parts."""

    def stop(overrides=GRID):
        write = Parts.write

        def write_until_full(store, batch, *tables):
            if batch.index == 3:
                raise OSError(errno.ENOSPC, "No space left on device")
            write(store, batch, *tables)

        with monkeypatch.context() as patched:
            patched.setattr(Parts, "write", write_until_full)
            err = lab(f"sweep {overrides} shards=3 hydra.run.dir=run", status=1).err
        assert "No space left" in err
        assert "python -m perceptron_lab resume run" in err
        return Path("run")

    return stop


def test_a_partial_folder_opens_says_so_and_is_finished_by_resume(lab, whole, stopped):
    folder = stopped()
    with pytest.warns(UserWarning, match="partial: 189 of 378"):
        partial = perceptron_lab.load(folder)
    pd.testing.assert_frame_equal(partial.results, whole.results[:189])
    assert "partial: 189 of 378" in lab("report run").out
    assert "partial" in (folder / "report.html").read_text()

    part = next(folder.glob("parts/*.part.npz"))
    part.write_bytes(part.read_bytes()[:-20])
    lab("resume run")
    assert_same(folder, whole)
    assert not (folder / "parts").exists()

    written = {path: path.stat().st_mtime_ns for path in folder.rglob("*")}
    assert "nothing to do" in lab("resume run").out
    assert written == {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


def test_a_truncated_table_is_made_again(lab, whole):
    shutil.copytree(whole.path, "copy")
    Path("copy/results.parquet").write_bytes(b"PAR1")
    lab("resume copy")
    assert_same("copy", whole)


def test_a_lost_table_costs_no_view(lab):
    lab("sweep experiment=null dataset=and hydra.run.dir=done")
    Path("done/summary.csv").unlink()
    assert len(perceptron_lab.load("done").results) == 1
    page = Path("done/report.html").read_bytes()
    Path("done/history.parquet").unlink()
    assert "history.parquet is missing" in lab("report done", status=2).err
    assert Path("done/report.html").read_bytes() == page


def test_resume_refuses_changed_data_and_a_busy_shard(lab, stopped):
    Path("data.csv").write_text("0,0,0\n0,1,0\n1,0,0\n1,1,1\n")
    folder = stopped("dataset=file dataset.path=data.csv lr=0.1 seed=range(6)")
    with Store(folder).locked(["shard 1"]):
        assert "Another process is working on shard 1" in lab("resume run", status=2).err
    Path("data.csv").write_text("0,0,0\n0,1,1\n1,0,1\n1,1,1\n\n")
    assert "data.csv has changed" in lab("resume run", status=2).err
    assert "cannot change lr" in lab("resume run lr=1", status=2).err


KILLER = """
import os, random, signal, sys, time
import perceptron_lab
from perceptron_lab.api import completion, planning
from perceptron_lab.sweeps import sources, runner, store
from perceptron_lab.engine import run

planning.HOST_BATCH_BYTES, runner.CHECKPOINT_SECONDS, run.CHUNK_SECONDS = 400_000, 0, 0.002
grid = ["experiment=null", *sys.argv[1].split()]
perceptron_lab.sweep(*grid, views=False)
began = time.time()
perceptron_lab.sweep(*grid, views=False)
duration, rng, kills, folders = time.time() - began, random.Random(0), 0, 0
while kills < 20:
    folder, folders = store.Store(f"killed{folders}"), folders + 1
    request = perceptron_lab.api.notebook.Request.parse([*grid, f"hydra.run.dir={folder.path}"])
    planning.begin(request, sources.Sources(), "")
    for attempt in range(8):
        if not (child := os.fork()):
            completion.complete(folder, sources.Sources(), completion.Machine(), figures=None)
            os._exit(0)
        if attempt < 7:
            time.sleep(rng.uniform(0, duration / 2))
            os.kill(child, signal.SIGKILL)
        if not os.WIFSIGNALED(status := os.waitpid(child, 0)[1]):
            assert status == 0
            break
        kills += 1
"""


@pytest.mark.skipif(sys.platform != "linux", reason="forks, so that each of the 20 lives needs no imports")
def test_killed_at_twenty_random_moments(whole):
    subprocess.run([sys.executable, "-c", KILLER, GRID], check=True, timeout=240)
    assert Path("killed2").exists()
    for folder in Path().glob("killed*"):
        assert_same(folder, whole)


def test_a_long_run_goes_on_from_its_checkpoint(sweep, monkeypatch):
    long_run = "dataset=random_labels dataset.features=3 max_epochs=3000000 keep=average"
    expected, chunks, epochs_seen = sweep(long_run), Run.chunks, []

    def interrupted_once(run):
        epochs_seen.append(run.epochs_by_model().max())
        for share in chunks(run):
            yield share
            if len(epochs_seen) == 1:
                raise KeyboardInterrupt

    monkeypatch.setattr(runner, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(Run, "chunks", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        sweep(long_run, folder="run")
    perceptron_lab.resume("run")
    assert epochs_seen[0] == 0 < epochs_seen[-1] < 3_000_000
    assert_same("run", expected)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_is_answered_with_the_resume_command(spawn, stop):
    process = spawn(ENDLESS, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    while not (line := process.stdout.readline()).startswith("Training on"):
        assert line, process.stderr.read()
    time.sleep(2)
    process.send_signal(stop)
    err = process.communicate(timeout=60)[1]
    assert process.returncode == 130
    assert "resume long" in err
    assert "Traceback" not in err


def test_a_long_solve_says_what_it_is_and_answers_ctrl_c(spawn):
    line = "sweep experiment=null rule=l1 dataset=teacher dataset.samples=20000 dataset.features=1500"
    process = spawn(line, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    while not (notice := process.stderr.readline()).startswith("Finding the least loss"):
        assert notice
    process.send_signal(signal.SIGINT)
    assert "Interrupted" in process.communicate(timeout=60)[1]
    assert process.returncode == 130


def test_running_out_of_memory_halves_the_batch(sweep, whole, monkeypatch):
    start = runner.Trainer.start_all

    def start_if_small(trainer, batch):
        if len(batch.rows) > 50:
            raise MemoryError
        return start(trainer, batch)

    monkeypatch.setattr(runner.Trainer, "start_all", start_if_small)
    assert_same(sweep(GRID).path, whole)


def test_shards_are_even(sweep, whole):
    sharded = sweep(f"{GRID} shards=7")
    assert_same(sharded.path, whole)
    assert [sum(len(b.rows) for b in sharded.outcome.plan.batches() if b.index % 7 == shard) for shard in range(7)] == [
        54
    ] * 7


@pytest.mark.parametrize(("launcher", "shards"), [("joblib", 7), ("submitit_local", 2)])
def test_hydras_launchers_run_the_shards(spawn, whole, launcher, shards):
    process = spawn(f"sweep {GRID} shards={shards} hydra/launcher={launcher} hydra.run.dir=run")
    assert process.wait() == 0, process.stderr.read()
    assert_same("run", whole)


def test_a_wide_grid_keeps_a_bounded_history_and_few_groups(sweep):
    wide = sweep("dataset=and lr=logspace(-2,0,200) init.scale=logspace(-2,0,200)")
    assert len(wide.summary) == len(wide.results) == 40_000
    assert wide.history["setting"].nunique() == 2000
    assert len(wide.outcome.groups) <= 13


def test_a_billion_rows_are_planned_without_listing_them():
    plan = planning.plan_for(Request.parse(["seed=range(10000000)"]).resolve()[0], Sources())
    sizes = [len(batch.rows) for batch in plan.batches()]
    assert sum(sizes) == plan.runs == 10**9
    assert max(sizes) < 400_000
