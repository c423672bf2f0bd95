"""Every file is whole or absent, damage is found on opening, and neither a view nor a full disk costs a row."""

import errno
import itertools
import json
import os
import pickle
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import perceptron_lab
from perceptron_lab import InputError, PerceptronBatch
from perceptron_lab.sweeps.store import TABLES, Store, read_evidence

FIXTURES = Path(__file__).parent / "fixtures"
SMALL = "experiment=null dataset=line dataset.samples=10 lr=0.1,1 seed=0,1 max_epochs=20"
X = np.random.default_rng(0).normal(size=(20, 3))
Y = X[:, 0] > X[:, 1]


def flipped(content, rng, within=slice(None)):
    """With one bit the other way."""
    changed = bytearray(content)
    changed[rng.choice(range(len(content))[within])] ^= 1 << rng.integers(8)
    return bytes(changed)


@pytest.fixture
def disk_fills(monkeypatch):
    """Makes the disk full from some file on. It gives the list of the files that were refused."""
    fsync = os.fsync

    def fill_after(files):
        counter = itertools.count()
        refused = []

        def fsync_unless_full(descriptor):
            if next(counter) >= files:
                refused.append(descriptor)
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            fsync(descriptor)

        monkeypatch.setattr(os, "fsync", fsync_unless_full)
        return refused

    return fill_after


def test_a_save_that_fails_leaves_the_older_file(disk_fills):
    PerceptronBatch(3).fit(X, Y).save("model.pt")
    Path("model.pt").chmod(0o600)
    PerceptronBatch(3, seed=1).fit(X, Y).save("model.pt")
    assert sys.platform == "win32" or Path("model.pt").stat().st_mode & 0o777 == 0o600
    older = Path("model.pt").read_bytes()
    disk_fills(0)
    with pytest.raises(OSError, match=r"No space left.*model\.pt"):
        PerceptronBatch(3, seed=2).fit(X, Y).save("model.pt")
    assert [(path.name, path.read_bytes()) for path in Path().iterdir()] == [("model.pt", older)]


@pytest.mark.parametrize("version", ["1", "2", "present"])
def test_a_module_with_a_flipped_bit_is_damaged_or_unchanged(version):
    path = FIXTURES / ("modules_1/fitted.pt" if version == "1" else "meanings_2/row.pt")
    if version == "present":
        PerceptronBatch(2, [0.1, 1]).fit(X[:, :2], Y).save(path := Path("whole.pt"))
    whole = PerceptronBatch.load(path)
    rng = np.random.default_rng(0)
    found = 0
    for _ in range(300):
        Path("flipped.pt").write_bytes(flipped(path.read_bytes(), rng))
        try:
            loaded = PerceptronBatch.load("flipped.pt")
        except InputError as error:
            found += "is damaged" in str(error)
        else:  # the bit was in the archive's padding or its dates
            assert (loaded.learner, loaded.labels) == (whole.learner, whole.labels)
            assert all(torch.equal(*pair) for pair in zip(loaded.buffers(), whole.buffers(), strict=True))
    assert found > 150


@pytest.mark.parametrize("name", [*TABLES, "manifest.json", "evidence.json"])
def test_a_flipped_bit_in_a_folder_is_found_on_opening(sweep, name):
    done = sweep(SMALL.removeprefix("experiment=null"), folder="run")
    path = done.path / name
    whole = path.read_bytes()
    rng = np.random.default_rng(0)
    found = 0
    for _ in range(60):
        path.write_bytes(flipped(whole, rng))
        try:
            opened = perceptron_lab.load("run")
        except InputError as error:
            found += "damaged" in str(error) or "format version" in str(error)
        else:  # the bit was in the checksum's own name, or in white space
            found += read_evidence(done.path) is None
            assert opened.outcome.plan.spec == done.outcome.plan.spec
            assert opened.results.equals(done.results)
    assert found >= 55


@pytest.mark.parametrize("version", ["1", "2", "present"])
def test_a_damaged_footer_is_found_and_made_again(lab, sweep, version):
    if version == "present":
        folder = sweep(SMALL.removeprefix("experiment=null")).path
    else:
        folder = Path(shutil.copytree(FIXTURES / f"project_{version}", "moved")) / "sweeps/finished"
    path = folder / "results.parquet"
    expected = perceptron_lab.load(folder).results
    whole = path.read_bytes()
    footer = slice(-8 - int.from_bytes(whole[-8:-4], "little"), None)
    rng = np.random.default_rng(0)
    for _ in range(300):
        path.write_bytes(flipped(whole, rng, footer))
        if Store(folder).is_done():
            pd.testing.assert_frame_equal(perceptron_lab.load(folder).results, expected)

    path.write_bytes(whole[: footer.start] + whole[footer].replace(b"epochs", b"epocis", 1))
    assert "damaged" in lab(f"report {folder}", status=2).err
    lab(f"resume {folder}")
    pd.testing.assert_frame_equal(perceptron_lab.load(folder).results[expected.columns], expected)


@pytest.mark.failing_views
def test_a_disk_that_fills_at_any_file_leaves_a_folder_to_go_on_with(lab, capsys, disk_fills):
    lab(f"sweep {SMALL} shards=2 hydra.run.dir=whole")
    whole = perceptron_lab.load("whole")
    for files in range(12):
        line = f"sweep {SMALL} shards=2 hydra.run.dir=run{files}"
        refused = disk_fills(files)
        status = perceptron_lab.cli.main.run(line.split())
        assert refused
        assert not list(Path(f"run{files}").rglob("*.draft"))
        said = capsys.readouterr().err
        disk_fills(10**6)
        if status == 2:
            assert "No space left" in said
            lab(line)
        elif status == 1:
            assert f"resume run{files}" in said
            lab(f"resume run{files}")
        assert Store(f"run{files}").is_done()
        assert perceptron_lab.load(f"run{files}").results.equals(whole.results)
    assert status == 0  # by then only views are left to write


def test_a_folder_with_other_peoples_parts_is_not_taken(lab):
    Path("mine/parts").mkdir(parents=True)
    Path("mine/parts/bolt.txt").write_text("mine")
    assert "resume" not in lab(f"sweep {SMALL} hydra.run.dir=mine", status=2).err
    assert Path("mine/parts/bolt.txt").exists()


def test_a_broken_renderer_costs_only_the_pictures(spawn, tmp_path):
    Path("broken").mkdir()
    Path("broken/vl_convert.py").write_text("raise ImportError('libexample.so: cannot open shared object file')")
    paths = [str(tmp_path / "broken"), *os.environ.get("PYTHONPATH", "").split(os.pathsep)]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, paths))}
    process = spawn(f"sweep {SMALL} hydra.run.dir=run", env=environment)
    said = process.communicate()[1]
    assert process.returncode == 0
    assert "libexample.so: cannot open shared object file" in said
    assert "perceptron_lab report run" in said
    assert Store("run").is_done()
    assert list(Path("run/tensorboard").rglob("events.*"))


@pytest.mark.failing_views
@pytest.mark.parametrize(
    ("broken", "lost"),
    [("views.standalone", "report.html"), ("views.render", "figures"), ("board.Logs", "tensorboard")],
)
def test_one_views_failure_costs_no_other(lab, monkeypatch, caplog, broken, lost):
    def fail(*arguments):
        raise ZeroDivisionError("a fault of ours")

    monkeypatch.setattr(f"perceptron_lab.report.{broken}", fail)
    printed = lab(f"sweep {SMALL} hydra.run.dir=run").out
    assert "a fault of ours" in caplog.text
    assert ("Report:" in printed) == (lost != "report.html")
    assert {view for view in ("report.html", "figures", "tensorboard") if not Path("run", view).exists()} == {lost}
    assert Store("run").is_done()
    lab("report run", status=1)


@pytest.mark.failing_views
def test_findings_that_cannot_be_printed_cost_no_sweep(lab, monkeypatch):
    monkeypatch.setattr("perceptron_lab.report.terminal.print_outcome", lambda outcome: 1 / 0)
    assert "Could not make the findings: division by zero" in lab(f"sweep {SMALL} hydra.run.dir=run").out
    assert Store("run").is_done()


def test_modules_of_the_first_release_open_from_their_containers():
    for name in ("in_a_dict", "in_a_sequence"):
        model = PerceptronBatch.load(FIXTURES / f"modules_1/{name}.pt")
        assert model.predict([[0, 0], [1, 1]]).tolist() == [[0, 1]]
        assert model.fit([[0, 0], [1, 1]], np.array([False, True])).status.tolist() == ["converged"]
    with pytest.raises(InputError, match=r"holds the modules 'first', 'others\.0'"):
        PerceptronBatch.load(FIXTURES / "modules_1/two.pt")
    assert PerceptronBatch.load(FIXTURES / "modules_1/two.pt", name="others.0").features == 3


def test_what_version_2_stored_keeps_its_words_and_its_held_out_rows(lab):
    """Its data has words of one letter, a constant column, a row of weight 0, and words that some splits lack."""
    folder = Path(shutil.copytree(FIXTURES / "meanings_2", "moved"))
    expected = json.loads((folder / "scores.json").read_text())
    notes = pd.read_csv(folder / "new.csv")
    finished = perceptron_lab.load(folder / "finished")
    for model in (finished.model(1), PerceptronBatch.load(folder / "row.pt")):
        np.testing.assert_allclose(model(notes)[0], expected, rtol=1e-12)
    assert "ended elsewhere" not in lab(f"trace {folder}/finished --row 1").out
    lab(f"resume {folder}/unfinished")
    pd.testing.assert_frame_equal(perceptron_lab.load(folder / "unfinished").results, finished.results)

    lab(f"sweep --from {folder}/finished hydra.run.dir=again")
    assert {"of", "5"} & set(perceptron_lab.load("again").outcome.groups[0].data_info.feature_names) == {"of"}


def as_version_2(folder, change=lambda manifest: None):
    path = Path(folder, "manifest.json")
    manifest = json.loads(path.read_text()) | {"format_version": 2}
    del manifest["checksum"]
    change(manifest)
    path.write_text(json.dumps(manifest))


def test_fresh_runs_that_version_2_judged_wrongly_are_not_mixed_with_new_ones(lab, disk_fills):
    keys = (
        "experiment=null dataset=line dataset.fresh=true dataset.validation_samples=9 stop=patience seed=0,1 shards=2"
    )
    lab(f"sweep {keys} hydra.run.dir=whole")
    disk_fills(2)
    lab(f"sweep {keys} hydra.run.dir=run", status=1)
    disk_fills(10**6)
    as_version_2("run")
    advice = lab("resume run", status=2).err.partition("python -m perceptron_lab ")[2]
    lab(f"{advice} hydra.run.dir=again")
    assert perceptron_lab.load("again").results.equals(perceptron_lab.load("whole").results)


def test_a_repeat_does_not_take_over_version_2s_misreadings(lab, sweep):
    def with_the_label_after_the_files_own(manifest):
        next(iter(manifest["datasets"].values()))["reading"]["label"] += 1

    Path("rows.txt").write_text("1 1:1\n-1 2:1\n1 1:2\n")
    Path("labels.txt").write_text("0\n1\n1\n")
    sweep("dataset=file dataset.path=rows.txt dataset.labels_path=labels.txt max_epochs=2", folder="labelled")
    as_version_2("labelled", with_the_label_after_the_files_own)
    assert "2 features" in lab("sweep --from labelled").out

    def with_no_word_on_quotes(manifest):
        manifest["config"]["blocks"][0].pop("dataset.quotes")
        ((key, data_info),) = manifest["datasets"].items()
        data_info["reading"]["layouts"][0].pop("quotes")
        manifest["datasets"] = {key.replace('"quotes": true, ', ""): data_info}

    Path("notes.txt").write_text('ham\tone\nspam\t"two\nham\tthree\nspam\tfour"\nham\tfive\n')
    sweep(
        "dataset=file dataset.path=notes.txt dataset.text=1 dataset.header=false dataset.quotes=true", folder="quoted"
    )
    as_version_2("quoted", with_no_word_on_quotes)
    assert "dataset.quotes=false" in lab("sweep --from quoted", status=2).err


def test_estimators_that_an_older_release_pickled_predict_and_train_on():
    for estimator, x, y, predictions, trained_on in pickle.loads((FIXTURES / "pickles_2.pkl").read_bytes()):
        np.testing.assert_allclose(estimator.predict(x), predictions, rtol=1e-12)
        pickled_anew = pickle.loads(pickle.dumps(estimator))
        np.testing.assert_allclose(pickled_anew.partial_fit(x, y).coef_, trained_on, rtol=1e-12)
        assert pickled_anew.n_iter_ == 4
