"""Fresh samples, linked axes, subsets and kernels."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics.pairwise import polynomial_kernel, rbf_kernel

import perceptron_lab
from perceptron_lab import PerceptronBatch
from perceptron_lab.backends import open_backend
from perceptron_lab.datasets import open_dataset
from perceptron_lab.datasets.real import open_real
from perceptron_lab.datasets.record import Streams
from perceptron_lab.engine import run
from perceptron_lab.errors import InputError


@pytest.mark.parametrize(
    "keys",
    [
        "dataset=teacher dataset.features=7 rule=passive_aggressive dataset.noise=0.1",
        "dataset=regression rule=delta optimizer=momentum batch_size=4 keep=average",
        "dataset=blobs dataset.centers=3 rule=hinge",
        "dataset=boolean dataset.resample=false",
    ],
)
@pytest.mark.usefixtures("every_layout")
def test_fresh_epochs_are_one_pass_over_a_long_draw(sweep, keys, monkeypatch):
    common = f"{keys} lr=0.01,0.02 seed=0,5,6 order=fixed stop=never"
    fresh = sweep(f"{common} dataset.fresh=true dataset.samples=20 max_epochs=9").results
    long = sweep(f"{common} dataset.samples=180 max_epochs=1").results
    np.testing.assert_allclose(np.stack(fresh["weights"]), np.stack(long["weights"]), rtol=1e-12)
    assert fresh["updates"].tolist() == long["updates"].tolist()

    monkeypatch.setattr(run, "CHUNK_NUMBERS", 1)
    alone = sweep(f"{common} dataset.fresh=true dataset.samples=20 max_epochs=9".replace("0,5,6", "6")).results
    assert np.stack(alone["weights"]).tobytes() == np.stack(fresh[fresh["seed"] == 6]["weights"]).tobytes()


def test_the_geometry_is_that_of_the_weights(sweep):
    done = sweep("dataset=teacher fit_bias=false history_every=log max_steps=250 stop=never")
    options = {"name": "teacher", "samples": 100, "test_samples": 0, "features": 10, "margin": 0.1, "noise": 0}
    train = open_dataset(options | {"resample": True}, True).draw(Streams(open_backend("cpu", 1), np.array([0]))).train
    row = done.results.iloc[0]
    length = np.linalg.norm(row["weights"])
    assert row["weight_norm"] == pytest.approx(length)
    assert row["margin"] == pytest.approx((train.y[0] * (train.x[0] @ row["weights"])).min() / length)
    assert row["teacher_error"] == pytest.approx(np.arccos(train.teacher[0] @ row["weights"] / length) / np.pi)
    assert done.history["step"].iloc[[0, -1]].tolist() == [1, 250]
    assert done.history["total_updates"].iloc[-1] == row["updates"]


def test_keys_follow_the_swept_keys_that_they_name(sweep):
    done = sweep("dataset=teacher dataset.features=4,10 dataset.load=2.5 lr=${div:1.5,${dataset.features}} seed=0,1")
    assert done.summary[["dataset.features", "lr"]].to_numpy().tolist() == [[4, 0.375], [10, 0.15]]
    assert [each.samples for each in done.outcome.plan.data_infos.values()] == [10, 25]

    done = sweep("batch_size=1,2 max_epochs=${pow:3,${batch_size}} lr=${mul:0.1,${max_epochs}},1 stop=never")
    assert done.results["epochs"].tolist() == [3, 3, 9, 9]
    assert done.results["lr"].round(9).tolist() == [0.3, 1, 0.9, 1]
    pd.testing.assert_frame_equal(perceptron_lab.load(done.path).results, done.results)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ("lr=${tol} tol=${lr}", "refers to itself"),
        ("lr=${div:1,0}", "has no value"),
        ("lr=${nothing}", "nothing"),
        ("seed=1,2 lr=${seed}", "seed is the same for every setting"),
        ("dataset=iris dataset.fresh=true", "has no dataset.fresh"),
        ("dataset=teacher dataset.fresh=true stop=loss_gap", "no least loss"),
        ("dataset=teacher dataset.fresh=true dataset.expand=rbf", "landmarks"),
        ("dataset=teacher dataset.load=2 dataset.samples=5", "Keep one"),
        ("dataset=teacher dataset.load=2 lr=${div:1,${dataset.samples}}", "takes the place of dataset.samples"),
        ("dataset=teacher dataset.fresh=true keep=pocket", "fresh samples have none"),
        ("dataset=teacher max_steps=1000,150000", "Set max_epochs=1500"),
        ("dataset=boolean dataset.m=30", "dataset.m <= dataset.features"),
        ("dataset.train_size=101", "more than the 100 training rows"),
        ("dataset=teacher dataset.samples=90000000 dataset.expand=rbf", "GB of memory"),
    ],
)
def test_nonsense_gets_one_error_before_any_work(sweep, keys, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        sweep(keys)
    assert not list(tmp_path.iterdir())


def test_training_subsets_are_stratified_and_nested():
    sizes, seeds = (6, 30, 90), np.arange(3)
    sets = [open_real("wine", {"train_size": n, "test_fraction": 0.25}, wants_classes=True) for n in sizes]
    rows, labels = [each.rows(seeds, 0) for each in sets], sets[0].examples.sets.train.y[0].astype(int)
    for seed in seeds:
        small, middle, large = ({*each["train"][seed]} for each in rows)
        assert small < middle < large
        assert not large & {*rows[0]["test"][seed]}
        assert abs(np.bincount(labels[[*middle]]) - 30 * np.bincount(labels) / len(labels)).max() <= 1
    assert {*rows[1]["train"][0]} != {*rows[1]["train"][1]}


@pytest.mark.parametrize(
    ("name", "kernel"),
    [("rbf", lambda a, b: rbf_kernel(a, b, 0.7)), ("polynomial", lambda a, b: polynomial_kernel(a, b, 3, 0.7))],
)
def test_expanded_features_make_the_mistakes_of_the_dual_form(sweep, name, kernel):
    rng = np.random.default_rng(0)
    x, new = rng.normal(size=(60, 3)), rng.normal(size=(9, 3))
    y, counts, gram = np.sign(x[:, 0] * x[:, 1]), np.zeros(60), kernel(x, x) + 1
    for index in [*range(60)] * 8:
        counts[index] += y[index] * (gram[index] @ (counts * y)) <= 0
    keys = "init=zeros order=fixed rule.tie=mistake lr=0.5 stop=never max_epochs=8 dataset.degree=3 dataset.gamma=0.7"
    done = sweep(f"{keys} dataset.expand={name}", data=(x, y))
    assert done.results["updates"][0] == counts.sum()
    done.model(0).save("model.pt")
    scores = PerceptronBatch.load("model.pt")(new)[0]
    np.testing.assert_allclose(scores, (kernel(new, x) + 1) @ (counts * y), atol=1e-6)


def test_one_more_key_learns_xor(sweep):
    done = sweep("dataset=xor dataset.expand=null,polynomial,rbf")
    assert done.results["status"].tolist() == ["max_epochs", "converged", "converged"]
    assert done.model(1).predict([[0, 0], [0, 1], [1, 0], [1, 1]]).tolist() == [[0, 1, 1, 0]]


def test_rounding_gives_no_rate_a_better_angle_to_the_teacher(sweep):
    done = sweep("dataset=teacher dataset.fresh=true init=zeros lr=logspace(-3,0,7) max_epochs=20 seed=range(10)")
    assert (done.results.groupby("seed")["teacher_error"].nunique() == 1).all()
    assert done.best().verdict == "any"


@pytest.mark.parametrize(("dtype", "epochs"), [("float32", 100), ("float64", 1000)])
def test_the_geometry_is_right_while_the_weights_are_finite(sweep, dtype, epochs):
    keys = "dataset=teacher dataset.fresh=true dataset.margin=0 dataset.features=50 rule=adatron fit_bias=false"
    rows = sweep(f"{keys} init.scale=0.14 lr=0.07 max_epochs={epochs} dtype={dtype} seed=range(8)").results
    assert rows["weight_norm"].max() > np.finfo(dtype).max ** 0.5
    np.testing.assert_allclose(rows["weight_norm"], np.hypot.reduce(np.stack(rows["weights"]), axis=1), rtol=1e-5)
    assert rows["teacher_error"].mean() == pytest.approx(rows["train_error"].mean(), abs=0.04)


def test_a_small_training_set_does_not_widen_the_interval_beyond_its_runs(sweep):
    keys = "dataset=breast_cancer dataset.standardize=true dataset.test_fraction=0.3 max_epochs=30 seed=range(20)"
    done = sweep(f"{keys} dataset.train_size=10")
    (low, high), errors = done.best().interval, done.results["test_error"]
    assert errors.min() < low < errors.mean() < high < errors.max()


def test_a_rate_whose_loss_explodes_does_not_tie(sweep):
    keys = "dataset=regression rule=delta dataset.fresh=true dataset.test_samples=50 init=zeros max_steps=3"
    assert sweep(f"{keys} lr=0.01,0.07,2 seed=range(200)").best().ties["lr"].tolist() == []


@pytest.mark.usefixtures("bounds_checks", "every_layout")
def test_fresh_runs_are_judged_on_their_validation_samples(sweep):
    keys = "dataset=teacher dataset.noise=0.2 dataset.fresh=true dataset.samples=20 dataset.validation_samples=20"
    keys += " max_epochs=30 init=zeros stop=never seed=range(50) history_seeds=50"
    kept = sweep(f"{keys} keep=best_validation").results
    least_on_the_way = sweep(keys).history.groupby("seed")["validation_error"].min()
    assert (kept["validation_error"] <= least_on_the_way.to_numpy()).all()
    assert kept["validation_error"].mean() == pytest.approx(0.170)

    keys = "dataset=teacher dataset.fresh=true dataset.validation_samples=10000 stop=patience"
    together = sweep(f"{keys} seed=range(100)").results
    assert (together["status"] == "converged").all()
    assert sweep(f"{keys} seed=99").results["epochs"][0] == together["epochs"][99]
