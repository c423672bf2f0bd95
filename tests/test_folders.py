"""A folder outlasts a release, a move and damage, and nothing outside it is touched."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import perceptron_lab
from perceptron_lab import InputError, seeding
from perceptron_lab.migrations.folders import upgrade_evidence
from perceptron_lab.sweeps import checksums
from perceptron_lab.sweeps.plan import Plan
from perceptron_lab.sweeps.store import Store

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.fixture(params=[1, 2])
def project(request):
    """Made elsewhere, in that format version, and so moved with its data."""
    return Path(shutil.copytree(FIXTURES / f"project_{request.param}", "moved")) / "sweeps"


@pytest.fixture
def present():
    return Path(shutil.copytree(FIXTURES / "project_2", "moved")) / "sweeps"


def assert_finished_alike(project):
    resumed, whole = (perceptron_lab.load(project / name) for name in ("unfinished", "finished"))
    for table in ("results", "history"):
        expected = getattr(whole, table)
        pd.testing.assert_frame_equal(getattr(resumed, table)[expected.columns], expected, check_exact=True)


def test_folders_of_every_version_load_report_trace_and_resume(lab, project):
    with pytest.warns(UserWarning, match="partial: 12 of 16"):
        assert len(perceptron_lab.load(project / "unfinished").results) == 12
    assert "partial" in lab(f"report {project}/unfinished").out
    assert "separable" in lab(f"report {project}/finished").out
    lab(f"trace {project}/finished --row 13 hydra.run.dir=trace")
    whole = perceptron_lab.load(project / "finished")
    assert pd.read_csv("trace/trace.csv")["epoch"].max() == whole.results["epochs"][13]
    leaves = pd.read_csv("moved/data/leaves.csv")
    assert np.mean(whole.model(13).predict(leaves)[0] != leaves["sick"]) == whole.results["train_error"][13]
    lab(f"resume {project}/unfinished")
    assert_finished_alike(project)


def test_opening_an_older_folder_changes_nothing_in_it(project):
    def contents():
        return {path: path.read_bytes() for path in project.rglob("*") if path.is_file()}

    before = contents()
    assert perceptron_lab.load(project / "finished").model(0).features == 4
    with pytest.warns(UserWarning, match="partial"):
        assert len(perceptron_lab.load(project / "unfinished").results) == 12
    assert contents() == before


def test_a_checkpoint_of_version_1_is_not_taken_for_damage():
    store = Store(FIXTURES / "project_1/sweeps/unfinished")
    (batch,) = store.parts.missing(range(store.manifest.plan.shards))
    assert store.parts.read_checkpoint(batch)["epoch"] > 0


def test_evidence_of_version_1_gains_what_it_lacked():
    stored = {"baselines": {"4": 0.25}, "confusion": {"0": {"held_out": True, "counts": [[1]]}}}
    assert upgrade_evidence(stored, lambda setting: setting // 2) == {
        "constants": {"2": 0.25},
        "confusion": {"0": {"held_out": True, "counts": [[1]], "part": "test", "weights": [], "mistakes": []}},
    }


def test_resume_and_trace_refuse_another_option(lab, present):
    assert "cannot change rule" in lab(f"resume {present}/unfinished rule=hinge", status=2).err
    assert "cannot change dataset" in lab(f"resume {present}/unfinished dataset=iris", status=2).err
    assert "Give either" in lab(f"trace {present}/finished --row 0 init=zeros", status=2).err


def test_resume_does_not_depend_on_how_batches_are_sized(lab, present, monkeypatch):
    monkeypatch.setattr(Plan, "_rows_that_fit", lambda plan, section: 5)
    lab(f"resume {present}/unfinished")
    assert_finished_alike(present)


def test_rows_of_other_streams_are_never_mixed_in(lab, present, monkeypatch):
    monkeypatch.setattr(seeding, "GOLDEN", seeding.GOLDEN + 2)
    before = sorted((present / "unfinished/parts").glob("*.npz"))
    assert "other arithmetic" in lab(f"resume {present}/unfinished", status=2).err
    assert sorted((present / "unfinished/parts").glob("*.npz")) == before


def zero_some(path, start):
    content = bytearray(path.read_bytes())
    content[start : start + 512] = bytes(512)
    path.write_bytes(content)


def test_damage_is_found_and_done_again(lab, present):
    for place, part in enumerate(sorted(present.glob("unfinished/parts/*.npz"))):
        zero_some(part, 150 + 300 * place)
    lab(f"resume {present}/unfinished")
    assert_finished_alike(present)

    whole = (evidence := present / "unfinished/evidence.json").read_text()
    evidence.write_text(whole[:40])
    assert "separable" in lab(f"report {present}/unfinished").out
    assert evidence.read_text() == whole
    zero_some(present / "unfinished/results.parquet", 900)
    with pytest.raises(InputError, match="damaged"):
        assert perceptron_lab.load(present / "unfinished").results
    lab(f"resume {present}/unfinished")
    assert_finished_alike(present)


def test_a_new_path_with_the_same_hash_is_accepted(lab, project):
    Path("moved/data/leaves.csv").rename("renamed.csv")
    assert "has gone" in lab(f"resume {project}/unfinished", status=2).err
    lab(f"resume {project}/unfinished dataset.path=renamed.csv")
    assert perceptron_lab.load(project / "finished", files=["renamed.csv"]).model(0).features == 4


def test_built_in_data_is_hashed(sweep):
    path = sweep().path / "manifest.json"
    manifest = checksums.unsealed_json(json.loads(path.read_text()))
    next(iter(manifest["datasets"].values()))["digest"] = "of other irises"
    path.write_text(checksums.sealed_json(manifest))
    with pytest.raises(InputError, match="The data has changed"):
        perceptron_lab.load(path.parent).model(0)


@pytest.mark.parametrize(
    "name", ["report.html", "tensorboard", "figures/learning_curves.png", "tensorboard/group", "parts"]
)
def test_nothing_is_written_or_deleted_through_a_link(lab, present, name):
    Path("outside").mkdir()
    (precious := Path("outside/events.out.tfevents.1")).write_text("mine")
    (link := present / "finished" / name).parent.mkdir(exist_ok=True)
    link.symlink_to((precious if "." in name else precious.parent).absolute())
    assert "is a link" in lab(f"{'resume' if name == 'parts' else 'report'} {present}/finished", status=2).err
    assert [(path, path.read_text()) for path in Path("outside").iterdir()] == [(precious, "mine")]


def test_a_finished_folder_of_generated_data_keeps_its_meanings(lab):
    shutil.copytree(FIXTURES / "version_1", "old")
    old = perceptron_lab.load("old")
    assert old.results.query("dataset == 'and' and init == 'zeros'")["epochs"].tolist() == [6] * 4
    assert (len(old.results), len(old.summary), len(old.history)) == (16, 8, old.results["epochs"].sum())
    assert old.model(5).weight.ravel().tolist() == pytest.approx(old.results["weights"][5].tolist())
    assert "not separable" in lab("report old").out

    manifest = json.loads(Path("old/manifest.json").read_text())
    Path("old/manifest.json").write_text(json.dumps(manifest | {"format_version": 4}))
    with pytest.raises(InputError, match=r"format version 4.*Update perceptron_lab"):
        perceptron_lab.load("old")


def test_one_model_and_the_curves_need_only_a_little_of_a_large_table(sweep, monkeypatch):
    monkeypatch.setattr("perceptron_lab.sweeps.plan.BATCH_HISTORY", 500)
    done = sweep("dataset=xor max_epochs=10 seed=range(200) history_seeds=200")
    assert len(list(done.outcome.plan.pieces(next(done.outcome.plan.batches())))) == 4
    assert len(done.outcome.histories([0], ["seed"])) == 32 * 10
    assert done.model(150).seed.item() == 150
    assert "results" not in vars(done.outcome)
    assert len(done.history) == 2000
