"""`sweep --from`, and sweeps side by side."""

import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import perceptron_lab
from perceptron_lab.analysis import pairing

FIXTURES = Path(__file__).parent / "fixtures"
FOLDS = "dataset=iris dataset.classes=all dataset.folds=3 max_epochs=4 history_seeds=2"


@pytest.fixture(autouse=True)
def no_views(monkeypatch):
    monkeypatch.setattr("perceptron_lab.report.views.write_views", lambda *arguments: {})


@pytest.mark.parametrize(
    ("shared", "before", "changes"),
    [
        ("dataset=line init.scale=0.1,2", "lr=0.1,1 seed=range(3)", "lr=0.01,1,0.1 seed=range(5)"),
        (f"{FOLDS} lr=0.1,1", "rule=hinge seed=0,1,2", "rule=perceptron,hinge seed=2,0,1"),
        ("dataset=regression rule=delta fit_bias=false seed=0,1", "lr=0.01,1e9", "lr=0.01,1e9"),
        ("dataset=line lr=0.1 save_weights=false init.scale=3", "init=normal", "init=uniform,normal"),
        ("dataset=iris max_epochs=2", "dataset.folds=2", "dataset.validation_fraction=0.5"),
    ],
)
def test_an_extended_sweep_equals_one_run_afresh(lab, sweep, shared, before, changes):
    sweep(f"{shared} {before}", folder="old")
    afresh = sweep(f"{shared} {changes}")
    lab(f"sweep --from old {changes} hydra.run.dir=new")
    extended = perceptron_lab.load("new")
    pd.testing.assert_frame_equal(extended.results, afresh.results)
    pd.testing.assert_frame_equal(extended.history, afresh.history)
    pd.testing.assert_frame_equal(extended.outcome.settings, afresh.outcome.settings)


@pytest.mark.parametrize("version", [1, 2])
def test_an_earlier_folders_data_is_found_and_read_as_it_was(lab, version):
    shutil.copytree(FIXTURES / f"project_{version}", "moved")
    earlier = perceptron_lab.load("moved/sweeps/finished")
    lab("sweep --from moved/sweeps/finished hydra.run.dir=again")
    again = perceptron_lab.load("again")
    assert list(again.outcome.manifest.file_hashes) == [str(Path("moved/data/leaves.csv").absolute())]
    assert again.results["epochs"].tolist() == earlier.results["epochs"].tolist()
    np.testing.assert_allclose(np.stack(again.results["weights"]), np.stack(earlier.results["weights"]), rtol=1e-12)

    Path("moved/data/leaves.csv").rename("renamed.csv")
    assert "give its place as dataset.path=FILE" in lab("sweep --from moved/sweeps/finished", status=2).err
    lab("sweep --from moved/sweeps/finished dataset.path=renamed.csv dataset.folds=2 hydra.run.dir=folds")
    assert perceptron_lab.load("folds").model(0).features == earlier.results["weights"][0].size


def test_what_cannot_be_repeated_gets_one_error(lab, sweep):
    sweep(data=([[0.0], [1.0]], [0, 1]), folder="arrays")
    for words, error in {
        "nowhere": "not a sweep's folder",
        "arrays": "came from Python",
        "arrays experiment=gates": "takes the place of an experiment",
        "arrays --multirun": "keys alone",
        "arrays dataset=and rate=1": "Did you mean lr?",
    }.items():
        assert error in lab(f"sweep --from {words}", status=2).err


def test_paired_differences_use_the_shared_seeds(lab, sweep):
    first = sweep("dataset=line seed=range(12)", folder="a")
    second = sweep("dataset=line seed=range(4,20) order=fixed", folder="b")
    gaps = np.log(second.results["epochs"][:8].to_numpy() / first.results["epochs"][4:].to_numpy())
    low, high = np.exp(stats.ttest_1samp(gaps, 0).confidence_interval())
    expected = f"{np.exp(gaps.mean()):.3g} times the epochs ({low:.3g} to {high:.3g})"
    assert re.search(rf"{re.escape(expected)} +8\b", lab("report a b").out)
    assert expected in next(Path("outputs").glob("*comparison/report.html")).read_text()
    assert pairing.pairs(first.outcome, sweep("dataset=line seed=99").outcome)[0].difference == "no shared seed"
    assert (
        pairing.pairs(first.outcome, sweep("dataset=line stop=never max_epochs=2").outcome)[0].difference
        == "judged differently"
    )


def test_an_edited_rule_is_trained_again_and_its_trace_says_that_it_differs(lab):
    rule, keys = Path("my.py"), "rule=perceptron,my.py:mine"
    rule.write_text("def mine(xp, score, target): return target - score")
    lab(f"sweep experiment=null {keys} lr=0.01,0.02 max_epochs=3 hydra.run.dir=before")
    assert "ended elsewhere" not in lab("trace before --row 2 rule=my.py:mine").out
    rule.write_text("def mine(xp, score, target): return 0.1 * (target - score)")
    assert "ended elsewhere" in lab("trace before --row 2 rule=my.py:mine").out
    lab(f"sweep --from before {keys} hydra.run.dir=after")
    before, after = (perceptron_lab.load(each).results["weight_norm"] for each in ("before", "after"))
    assert (before == after).tolist() == [True, True, False, False]


def test_a_trace_counts_only_the_steps_within_its_budget(lab):
    assert "130 steps in all. trace.csv has all." in lab("trace stop=never max_steps=130").out


def test_a_smaller_cap_is_no_slowdown(sweep):
    keys = "dataset=line init=zeros seed=range(20)"
    (pair,) = pairing.pairs(sweep(keys).outcome, sweep(f"{keys} max_epochs=12").outcome)
    assert pair.difference == "1 times the epochs (1)"
