"""`reproduce`, `trace`, and the presets."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from perceptron_lab.learning.rules import RULES


def test_every_published_study_comes_out(lab):
    printed = lab("reproduce hydra.run.dir=studies").out
    assert "MISS" not in printed
    assert "Not run: sonar" in printed
    folders = list(Path("studies").iterdir())
    assert len(folders) == 19
    assert all(list(folder.glob("figures/*.pdf")) for folder in folders)


def test_a_wrong_rule_fails_the_studies(lab, monkeypatch):
    halved = replace(RULES["perceptron"], function=lambda xp, target, output: (target - output) / 2)
    monkeypatch.setitem(RULES.options, "perceptron", halved)
    assert "MISS" in lab("reproduce gates", status=1).out


@pytest.mark.parametrize(
    "study",
    ["annealing lr=0.001 seed=range(8)", "winnow lr=0.25 seed=range(4)", "critical_batch rule=l1 seed=range(500)"],
)
def test_a_wrong_rate_or_rule_fails_a_study_of_on_line_learning(lab, study):
    assert "MISSED" in lab(f"reproduce {study}", status=1).out


def test_a_wrong_protocol_fails_a_statistical_study(lab):
    assert "2 of 2 checks MISSED" in lab("reproduce caltech_hw5 lr=0.012", status=1).out


def test_the_trace_is_the_hand_worked_table(lab):
    printed = lab("trace dataset=four_points rule=delta fit_bias=false init=zeros order=fixed lr=1 hydra.run.dir=t").out
    assert "diverged" in printed
    assert pd.read_csv("t/trace.csv")["w1"][:4].tolist() == pytest.approx([101, -259.81, 2755.49, -577.55], abs=0.005)

    lab("trace dataset=and init=zeros order=fixed lr=0.5 hydra.run.dir=and")
    step = pd.read_csv("and/trace.csv").iloc[5].to_dict()
    assert step == {"epoch": 2, "sample": 1, "x1": 0, "x2": 1, "t": -1, "score": 1, "output": 1, "loss": 1} | {
        "change_w1": 0, "change_w2": -1, "change_b": -1, "w1": 1, "w2": 0, "b": -1,
    }  # fmt: skip
    with Image.open("and/boundary.gif") as animation:
        assert animation.n_frames == 10


@pytest.mark.parametrize(
    "overrides",
    [
        "dataset=teacher dataset.features=3 rule=logistic schedule=inverse_scaling batch_size=7 dtype=float32",
        "dataset=teacher dataset.samples=21 rule=delta schedule=inverse_scaling",
        "dataset=iris dataset.classes=all dataset.folds=3 rule=passive_aggressive order=random",
    ],
)
def test_the_trace_of_a_row_ends_on_that_rows_weights(lab, sweep, overrides):
    done = sweep(f"{overrides} lr=0.1,0.3 seed=range(3) max_epochs=3")
    row = done.results.iloc[-1]
    lab(f"trace {done.path} --row {row.name} hydra.run.dir=t")
    steps = pd.read_csv("t/trace.csv", engine="pyarrow")
    ends = steps.groupby("class", sort=False).tail(1) if "class" in steps else steps.tail(1)
    np.testing.assert_array_equal(ends.filter(regex=r"^w\d").to_numpy().ravel(), row["weights"])
