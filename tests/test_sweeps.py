"""What a sweep's rows mean."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris

import perceptron_lab
from perceptron_lab import InputError, configuration
from perceptron_lab.analysis.curves import curves
from perceptron_lab.api import planning
from perceptron_lab.backends import open_backend
from perceptron_lab.datasets import open_dataset
from perceptron_lab.datasets.record import Streams

OUTCOME = ["status", "epochs", "updates", "train_error", "train_loss", "test_error", "test_loss", "weights", "bias"]
RASCHKA = "dataset.columns=[0,2] order=fixed init=zeros"


def draw(name, seeds=(0,), **options):
    dataset = open_dataset(configuration.defaults("dataset", name) | options, wants_classes=False)
    return dataset.draw(Streams(open_backend("cpu", 1), np.array(seeds)))[:2]


def test_the_folder_holds_the_promised_tables(sweep):
    done = sweep("init=zeros,normal init.scale=0.01,1 lr=0.1,0.5,0.1 seed=range(10) history_seeds=2")
    results = pd.read_parquet(done.path / "results.parquet")
    assert list(results)[:15] == ["dataset", "rule", "init", "lr", "seed", "init.scale", *OUTCOME]
    assert len(results) == 3 * 2 * 10  # zeros is run once, and 0.1 once
    assert results["init.scale"].isna().eq(results["init"] == "zeros").all()
    assert results["test_error"].isna().all()

    summary = pd.read_csv(done.path / "summary.csv")
    by_setting = results.groupby(["init", "init.scale", "lr"], dropna=False, sort=False)["epochs"]
    assert summary["epochs_median"].tolist() == by_setting.quantile(0.5, "lower").tolist()
    assert summary["runs"].tolist() == [10] * 6
    assert len(done.history) == results.query("seed < 2")["epochs"].sum()
    manifest = json.loads((done.path / "manifest.json").read_text())
    assert (manifest["format_version"], manifest["device"], manifest["perceptrons"]) == (3, "cpu", 60)
    pd.testing.assert_frame_equal(perceptron_lab.load(done.path).results, results)


def test_unfinished_runs_are_more_than_the_cap_in_the_summary(sweep):
    done = sweep("dataset=xor seed=range(9) max_epochs=20")
    row = pd.read_csv(done.path / "summary.csv").iloc[0]
    assert (row["epochs_median"], row["share_converged"]) == (">20", 0)
    assert done.summary["epochs_median"].tolist() == [np.inf]


@pytest.mark.parametrize("dataset", ["majority", "iris"])
def test_the_rate_cannot_matter_from_zero(sweep, dataset):
    results = sweep(f"dataset={dataset} init=zeros lr=logspace(-5,2,100) dtype=float64,float32 seed=0,1").results
    assert results["status"].eq("converged").all()
    assert results.groupby(["dtype", "seed"])[["epochs", "updates"]].nunique().eq(1).all(axis=None)


@pytest.mark.parametrize("data", ["dataset=teacher dataset.test_samples=20", "dataset=wine dataset.test_fraction=0.2"])
def test_a_row_is_the_same_alone_and_in_any_sweep(sweep, monkeypatch, data):
    data += " max_epochs=60"
    large = sweep(f"{data} rule=perceptron,delta lr=logspace(-6,0,19) seed=range(12) threads=2").results
    monkeypatch.setattr(planning, "HOST_BATCH_BYTES", 20_000)  # batches that cut through seeds
    cut = sweep(f"{data} rule=perceptron,delta lr=logspace(-6,0,19) seed=range(12) threads=1").results
    pd.testing.assert_frame_equal(cut, large, check_exact=True)
    for rule in ("perceptron", "delta"):
        alone = sweep(f"{data} rule={rule} lr=0.000001 seed=7").results
        among = large.query("rule == @rule and lr == 1e-6 and seed == 7").reset_index(drop=True)
        pd.testing.assert_frame_equal(alone, among, check_exact=True)


def test_fausetts_table(sweep, tmp_path):
    (tmp_path / "and.csv").write_text("1,1,1\n1,0,-1\n0,1,-1\n0,0,-1\n")
    row = sweep("dataset=file dataset.path=and.csv rule.tie=mistake init=zeros order=fixed lr=0.5").results.iloc[0]
    assert (row["epochs"], row["updates"], *row["weights"], row["bias"]) == (10, 22, 2, 3, -4)


def test_hinge_depends_on_the_rate_even_from_zero(sweep):
    epochs = sweep(f"{RASCHKA} rule=hinge", lr=[2**-10, 2**-7, 2**-3, 1]).results["epochs"]
    assert epochs.tolist() == pytest.approx([920, 118, 11, 6], rel=0.1)


def test_loss_gap_is_not_fooled_by_the_mean_or_by_xor(sweep):
    x = np.random.default_rng(0).normal(size=(50, 1)) / 30
    offset = sweep("rule=delta init=zeros lr=0.05 max_epochs=5", data=(x, 1000 + x[:, 0])).results
    assert offset["status"].tolist() == ["max_epochs"]
    xor = sweep("dataset=xor rule=delta lr=0.005 max_epochs=5000").results.iloc[0]
    assert xor["status"] == "converged"
    assert 1 < xor["train_loss"] <= 1.001


def test_starts(sweep):
    def start(init):
        frozen = sweep(f"dataset=teacher {init} lr=1e-100 max_epochs=1 seed=range(300) history_seeds=0").results
        return np.stack(frozen["weights"]), frozen["bias"].to_numpy()

    assert start("init=normal init.scale=3")[0].std() == pytest.approx(3, rel=0.05)
    assert abs(start("init=uniform init.scale=2")[0]).max() == pytest.approx(2, rel=0.01)
    weights, bias = start("init=xavier")
    assert abs(weights).max() == pytest.approx((6 / 11) ** 0.5, rel=0.01)
    assert abs(bias).max() < 1e-90
    train, _ = draw("teacher", [299])
    fitted = np.linalg.lstsq(np.column_stack([train.x[0], np.ones(100)]), train.y[0])[0]
    np.testing.assert_allclose(start("init=least_squares")[0][299], fitted[:-1])


def test_generated_data():
    train, test = draw("teacher", range(50), test_samples=400, margin=0.5, features=2, noise=0.0)
    direction = np.einsum("dnf,dn->df", train.x, train.y)
    assert np.mean(np.sign(np.einsum("dnf,df->dn", test.x, direction)) == test.y) > 0.99
    assert np.mean(draw("teacher", range(50), noise=0.2)[0].y != draw("teacher", range(50))[0].y) == pytest.approx(
        0.2, abs=0.02
    )
    assert draw("teacher", range(5), resample=False)[0].x.shape == (1, 100, 10)
    assert np.mean(np.ptp(draw("line", range(5000), samples=10)[0].y, axis=1) == 0) == pytest.approx(0.097, abs=0.015)
    moons, _ = draw("double_moon", margin=2.0)
    assert moons.x[moons.y > 0][:, 1].min() >= 0
    assert moons.x[moons.y < 0][:, 1].max() <= -2
    train, _ = draw("regression", noise=0.5, samples=2000)
    assert np.linalg.lstsq(train.x[0], train.y[0])[1] / 2000 == pytest.approx(0.25, rel=0.1)


def test_folds_are_rows_that_the_summary_pools(sweep):
    done = sweep("dataset=breast_cancer dataset.folds=5 dataset.standardize=true seed=0,1 max_epochs=5")
    assert sorted(done.results["dataset.fold"]) == sorted([*range(5)] * 2)
    assert done.summary["mean_test_error"].item() == pytest.approx(done.results["test_error"].mean())
    assert done.outcome.groups[0].constant == pytest.approx(212 / 569, abs=0.01)


def test_data_with_and_without_folds_has_curves(sweep):
    assert list(curves(sweep("dataset.folds=null,3").outcome, [0, 1])) == [0, 1]


def test_very_wide_data_is_the_same_alone():
    wide = {"samples": 4, "test_samples": 0, "features": 9000, "margin": 0.1}
    assert np.array_equal(draw("teacher", [3], **wide)[0].x[0], draw("teacher", [2, 3], **wide)[0].x[1])


def test_data_too_large_for_float32_is_refused(sweep):
    with pytest.raises(InputError, match=r"reach 1e\+39"):
        sweep("dtype=float32", data=([[1.0], [-1e39]], [0, 1]))


def test_a_sweep_says_what_it_read_and_test_data_replaces_a_presets_folds(caplog):
    frame = load_iris(as_frame=True).frame.rename_axis("id").reset_index()
    keys = {"experiment": "cross_validation", "rule": "perceptron", "seed": 0, "views": False}
    done = perceptron_lab.sweep(data=frame[::2], test_data=frame[1::2], **keys)
    assert "75 rows more for testing; column 'id' left out" in caplog.text
    best = done.results.nsmallest(1, "test_error")
    assert (
        np.mean(done.model(best).predict(frame[1::2]).numpy() != [frame["target"][1::2]]) == best["test_error"].item()
    )


def test_a_long_history_is_thinned_but_keeps_its_end(sweep):
    epochs = sweep("dataset=xor max_epochs=54321").history["epoch"]
    assert epochs[:1000].tolist() == list(range(1, 1001))
    assert len(epochs) < 1400
    assert epochs.iloc[-1] == 54321


def test_any_row_comes_back_as_a_module_for_raw_data(sweep):
    iris = load_iris(as_frame=True)
    frame = iris.data.assign(
        size=np.where(iris.data.iloc[:, 0] > 6, "big", "small"), kind=iris.target_names[iris.target]
    )
    done = sweep("dataset.standardize=true lr=0.1,1 seed=0,1 keep=average max_epochs=20", data=frame)
    model = perceptron_lab.load(done.path, data=frame).model(3)
    assert model.weight.ravel().tolist() == done.results["weights"][3].tolist()
    assert np.mean(model.predict(frame.drop(columns="kind"))[0] != frame["kind"]) == done.results["train_error"][3]
    with pytest.raises(InputError, match="Pass the same again"):
        perceptron_lab.load(done.path).model(3)
    with pytest.raises(InputError, match="has changed"):
        perceptron_lab.load(done.path, data=frame[1:]).model(3)


@pytest.mark.parametrize("overrides", ["dataset=wine fit_bias=false", "dataset=regression rule=l1 dtype=float32"])
def test_a_row_is_the_same_module_with_or_without_saved_weights(sweep, overrides):
    sweeps = [sweep(f"{overrides} seed=0,1 max_epochs=5 save_weights={saves}") for saves in ("true", "false")]
    saved, retrained = ({name: each.tolist() for name, each in done.model(1).named_buffers()} for done in sweeps)
    assert saved == retrained
    assert sweeps[1].results["weights"].isna().all()


def test_a_users_rule_can_be_swept_beside_ours(sweep):
    def voted(xp, target, output, gain=1.0):
        return gain * (target - output)

    results = sweep("rule.gain=1,2", rule=["perceptron", voted]).results
    assert results["rule"].tolist() == ["perceptron", "voted", "voted"]
    assert results["weights"][0].tolist() == results["weights"][1].tolist() != results["weights"][2].tolist()
