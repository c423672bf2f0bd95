"""A new measure is one record, and then appears in every table and view."""

import errno

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer, load_wine
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import perceptron_lab
from perceptron_lab.backends.cpu import CpuBackend
from perceptron_lab.engine.measures import MEASURES, Kind, Measure, balanced_error, for_classes
from perceptron_lab.sweeps.parts import Parts

GRID = "lr=0.1,1 seed=range(6) max_epochs=5"


def largest_weight(weights, fit):
    return abs(weights.values).max(axis=(1, 2))


def accuracy(weights, fit):
    return 1 - fit.totals.error


LARGEST_WEIGHT = Measure("largest_weight", "largest weight", largest_weight, is_log=True)
ACCURACY = Measure("test_accuracy", "accuracy", accuracy, for_classes, samples="test", less_is_better=False)


@pytest.fixture
def add(monkeypatch):
    """Puts a record last in the package's list."""
    return lambda measure: monkeypatch.setitem(MEASURES, measure.name, measure)


@pytest.mark.parametrize("data", ["dataset=line", "dataset=wine", "dataset=regression rule=delta dtype=float32"])
def test_a_new_measure_is_in_every_table_and_changes_no_other_column(sweep, add, data):
    keys = f"{data} lr=0.001,0.01 seed=range(6) max_epochs=5"
    before = sweep(keys)
    add(LARGEST_WEIGHT)
    done = sweep(keys)

    expected = [abs(weights).max() for weights in done.results["weights"]]
    assert done.results["largest_weight"].tolist() == expected
    by_run = ["lr", "seed"]
    ends = done.history.groupby(by_run)["largest_weight"].last()
    pd.testing.assert_series_equal(ends, done.results.groupby(by_run)["largest_weight"].last())
    by_rate = done.results.groupby("lr")["largest_weight"]
    for summary in (done.summary, pd.read_csv(done.path / "summary.csv")):
        assert summary["mean_largest_weight"].tolist() == pytest.approx(by_rate.mean().tolist())
        assert summary["sem_largest_weight"].tolist() == pytest.approx(by_rate.sem().tolist())

    for table in ("results", "history", "summary"):
        older = getattr(before, table)
        newer = getattr(done, table).filter(regex="^(?!.*largest_weight)")
        pd.testing.assert_frame_equal(newer, older, check_exact=True)


def test_a_new_measure_is_in_every_view(sweep, add):
    add(LARGEST_WEIGHT)
    done = sweep(GRID, views=True)
    views = done.outcome.views()

    plots = [address for address in views.choices() if address.get("measure", "").endswith("largest_weight")]
    assert {address["measure"] for address in plots} == {"largest_weight", "curve.largest_weight"}
    for address in [{}, {"ranking": ""}, {"setting": "0"}, {"row": "0"}, *plots]:
        assert "largest weight" in views.view(address), address
    assert "largest weight" in (done.path / "report.html").read_text()

    runs = {path.parent for path in done.path.rglob("events.out.*")}
    tags = [tag for run in runs for tag in EventAccumulator(str(run)).Reload().Tags()["scalars"]]
    assert "mean_largest_weight" in tags
    assert any(tag.endswith("/largest weight") for tag in tags)


def test_a_measure_is_only_where_it_applies(sweep, add):
    add(ACCURACY)
    assert "test_accuracy" not in sweep(GRID).results
    assert "test_accuracy" not in sweep("dataset=regression rule=delta dataset.test_samples=9 max_epochs=1").results

    done = sweep(f"{GRID} dataset=line dataset.test_samples=0,50")
    pd.testing.assert_series_equal(done.results["test_accuracy"], 1 - done.results["test_error"], check_names=False)
    assert done.results["test_accuracy"].count() == len(done.results) / 2
    assert "held-out accuracy" in done.outcome.views().view({"ranking": ""})


@pytest.mark.parametrize("load", [load_breast_cancer, load_wine])
def test_a_balanced_measure_can_be_of_the_training_set(sweep, add, load):
    name = "train_balanced_error"
    add(Measure(name, "balanced error", balanced_error, for_classes, "train", Kind.ERROR, is_balanced=True))
    x, y = load(return_X_y=True)
    done = sweep("max_epochs=3", data=(x, y))
    is_wrong = np.asarray(done.model(0).predict(x)[0]) != y
    assert done.results[name].item() == pytest.approx(pd.Series(is_wrong).groupby(y).mean().mean())


def test_all_measures_share_one_pass_over_each_set(sweep, add, monkeypatch):
    add(LARGEST_WEIGHT)
    add(ACCURACY)
    passes = []
    measure = CpuBackend.measure

    def counted(backend, scoring, models, units, samples):
        passes.append(samples.y.shape[1])
        return measure(backend, scoring, models, units, samples)

    monkeypatch.setattr(CpuBackend, "measure", counted)
    sweep(f"{GRID} dataset=line dataset.samples=30 dataset.test_samples=50 history_seeds=0")
    assert passes == [30, 50]


def test_a_folder_from_before_a_measure_opens_and_reports(sweep, add, lab):
    older = sweep(GRID, folder="older")
    add(LARGEST_WEIGHT)
    sweep(GRID, folder="newer")

    opened = perceptron_lab.load("older")
    pd.testing.assert_frame_equal(opened.results, older.results)
    assert opened.model(opened.best()).lr.item() == older.best().leader["lr"]
    lab("report older")
    assert "largest weight" not in (older.path / "report.html").read_text()
    lab("report older newer")


def test_a_folder_with_a_measure_that_this_release_lacks_reports(sweep, monkeypatch, lab):
    with monkeypatch.context() as later_release:
        later_release.setitem(MEASURES, LARGEST_WEIGHT.name, LARGEST_WEIGHT)
        sweep(GRID, folder="run")
    lab("report run")
    assert perceptron_lab.load("run").results["largest_weight"].notna().all()


def test_a_sweep_begun_before_a_measure_resumes_and_gives_no_mean_of_half_its_runs(sweep, add, lab, monkeypatch):
    keys = f"{GRID} rule=perceptron,hinge shards=2"
    write = Parts.write

    def write_until_full(parts, batch, *tables):
        if batch.index > 0:
            raise OSError(errno.ENOSPC, "No space left on device")
        write(parts, batch, *tables)

    with monkeypatch.context() as patched:
        patched.setattr(Parts, "write", write_until_full)
        lab(f"sweep experiment=null {keys} hydra.run.dir=run", status=1)
    add(LARGEST_WEIGHT)
    assert "partial" in lab("report run").out

    resumed = perceptron_lab.resume("run")
    whole = sweep(keys)
    expected = whole.results.copy()
    expected.loc[(expected["rule"] == "perceptron") & (expected["seed"] < 3), "largest_weight"] = np.nan
    pd.testing.assert_frame_equal(resumed.results, expected, check_exact=True)
    expected = whole.summary.copy()
    expected.loc[expected["rule"] == "perceptron", ["mean_largest_weight", "sem_largest_weight"]] = np.nan
    pd.testing.assert_frame_equal(resumed.summary, expected)
    lab("report run")


@pytest.mark.parametrize("fit_bias", [True, False])
def test_a_measure_can_see_the_bias(sweep, add, fit_bias):
    add(Measure("first_bias", "bias", lambda weights, fit: weights.biases[:, 0]))
    results = sweep(f"dataset=line {GRID} fit_bias={fit_bias}").results
    assert results["first_bias"].tolist() == results["bias"].fillna(0).tolist()
