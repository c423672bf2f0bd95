"""`predict`, and the models that a sweep gives."""

import pickle
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import perceptron_lab
from perceptron_lab import PerceptronBatch

TEN = "x,y\n" + "".join(f"{x},{'yes' if x > 5 else 'no'}\n" for x in range(1, 11))


def predictions(folder="run"):
    return pd.read_csv(max(Path(folder, "predictions").iterdir(), key=lambda path: path.stat().st_mtime_ns))


@pytest.mark.parametrize(
    "content",
    [TEN, TEN.removeprefix("x,y\n"), "colour,y\n" + "red,no\n" * 5 + "blue,yes\n" * 5],
    ids=["x", "bare", "word"],
)
def test_a_file_with_one_feature_predicts_for_itself(lab, sweep, content):
    Path("ten.csv").write_text(content)
    sweep("dataset=file dataset.path=ten.csv dataset.label=1 init=zeros", folder="run")
    lab("predict run ten.csv")
    assert predictions()["prediction"].tolist() == ["no"] * 5 + ["yes"] * 5


def test_the_test_error_that_is_printed_is_the_models_own(lab, sweep):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(90, 2)), columns=["a", "b"])
    rows["y"] = np.where(rows["a"] + rng.normal(size=90) > 0, "yes", "no")
    rows[:30].to_csv("train.csv", index=False)
    rows[30:].to_csv("test.csv", index=False)
    keys = "dataset=file dataset.path=train.csv dataset.folds=3 lr=0.1,1 seed=0,1 stop=never max_epochs=3"
    done = sweep(f"{keys} dataset.test_path=test.csv", folder="run")
    printed = lab("predict run test.csv").out
    own_error = np.mean(predictions()["prediction"].to_numpy() != rows["y"][30:].to_numpy())
    assert own_error != done.best().leader["mean_test_error"]
    assert re.findall(r"test error is ([\d.]+%)", printed) == [f"{own_error:.2%}"]

    sweep(keys, folder="folds")
    assert "on all the rows. This model has no test rows." in lab("predict folds test.csv").out


def test_keys_narrow_the_field_and_the_advice_is_a_command_that_runs(lab):
    perceptron_lab.sweep("seed=range(3)", folder="run", views=False)
    Path("new.csv").write_text("5.1,3.5,1.4,0.2\n6.4,3.2,4.5,1.5\n")
    advice = lab("predict run new.csv", status=2).err.partition("python -m perceptron_lab ")[2]
    assert shlex.split(advice)[:3] == ["predict", "run", "new.csv"]
    lab(advice)
    assert "delta, normal" in lab("predict run new.csv rule=delta init=normal").out
    assert predictions()["prediction"].tolist() == ["setosa", "versicolor"]
    for keys, error in {
        "lr=1": "takes no lr",
        "rule=delta --row 0": "nothing to choose",
        "rule=l1": "No finished",
        "rule=delta rule=perceptron": "rule is given twice",
        "dataset.header=true dataset.header=false": "dataset.header is given twice",
        "dataset.path=a.csv dataset.path=b.csv": "dataset.path is given twice",
        "rule=a.py:one rule=b.py:two": "rule is given twice",
    }.items():
        assert error in lab(f"predict run new.csv {keys}", status=2).err


def test_a_rule_of_ones_own_can_be_both_named_again_and_chosen(lab, sweep):
    Path("ten.csv").write_text(TEN)
    Path("mine.py").write_text("def mine(xp, target, output):\n    return target - output\n")
    sweep("dataset=file dataset.path=ten.csv rule=delta,mine.py:mine lr=0.001 max_epochs=5", folder="run")
    assert "mine" in lab("predict run ten.csv rule=mine.py:mine rule=mine").out


def test_a_schedule_of_ones_own_can_be_named_again(lab, sweep):
    Path("ten.csv").write_text(TEN)
    Path("mine.py").write_text("def halving(xp, epoch):\n    return 0.5**epoch\n")
    done = sweep("dataset=file dataset.path=ten.csv schedule=mine.py:halving max_epochs=5", folder="run")
    assert "Name it again" in lab("predict run ten.csv", status=2).err
    assert "10 predictions" in lab("predict run ten.csv schedule=mine.py:halving").out
    done.model(0).save("model.pt")
    loaded = PerceptronBatch.load("model.pt", schedule="mine.py:halving")
    assert loaded.partial_fit([[1]], ["yes"]).weight.equal(done.model(0).partial_fit([[1]], ["yes"]).weight)


def test_a_refit_heeds_the_validation_files_weights(sweep):
    Path("train.csv").write_text("x,w,y\n-2,1,no\n-1,1,no\n1,1,yes\n2,1,yes\n")
    Path("valid.csv").write_text("x,w,y\n-2,1,no\n2,1,yes\n9,0,no\n")
    keys = "dataset=file dataset.path=train.csv dataset.validation_path=valid.csv dataset.weight=w init=zeros"
    done = sweep(f"{keys} rule=logistic stop=never max_epochs=5")
    assert done.results["validation_error"][0] == pytest.approx(1 / 3)  # held-out figures are never weighted
    assert done.best().refit().weight.item() == pytest.approx(1.187, abs=5e-4)
    assert sweep(f"{keys} stop=separated").best().refit().status.tolist() == ["converged"]
    scaling = sweep(f"{keys} dataset.standardize=true").best().refit().encoder.scaling
    assert (scaling.centre.item(), scaling.spread.item()) == pytest.approx((0, np.std([-2, -1, 1, 2, -2, 2])))


@pytest.mark.parametrize(("cells", "weights"), [(("", "1"), [3, 1]), (("0", "0"), [0, 0])])
def test_a_validation_row_without_a_weight_gets_the_training_rows_mean(sweep, cells, weights):
    Path("train.csv").write_text("x,w,y\n-2,2,no\n2,4,yes\n")
    Path("valid.csv").write_text("x,w,y\n-1,{},no\n1,{},yes\n".format(*cells))
    keys = "dataset=file dataset.path=train.csv dataset.validation_path=valid.csv dataset.weight=w"
    refitted = sweep(f"{keys} rule=logistic order=fixed stop=never max_epochs=2").best().refit()
    expected = PerceptronBatch(1, rule="logistic", order="fixed", stop="never", max_epochs=2)
    expected.fit([[-2], [2], [-1], [1]], [0, 1, 0, 1], [2, 4, *weights])
    np.testing.assert_allclose(refitted.weight, expected.weight, rtol=1e-12)


def test_a_label_that_is_declared_nominal_stays_so_when_the_folder_is_opened(sweep):
    Path("doses.csv").write_text("x,dose\n" + "1,0.25\n2,0.5\n3,0.75\n" * 2)
    sweep("dataset=file dataset.path=doses.csv dataset.nominal=dose max_epochs=2", folder="run")
    assert perceptron_lab.load("run").model(0).labels == [0.25, 0.5, 0.75]


def test_the_summarys_index_is_of_whole_numbers_and_still_names_settings(sweep):
    done = sweep("dataset=line rule=perceptron,hinge lr=0.1,1 seed=range(3) max_epochs=5")
    summary = done.summary
    assert np.asarray(summary.index).dtype == np.int64
    backwards = summary.sort_values(["rule", "lr"], ascending=[True, False])
    assert np.array([10, 11, 12, 13])[backwards.index].tolist() == [13, 12, 11, 10]
    hinges = summary.query("rule == 'hinge'")
    numbers = [
        backwards.index[0],
        backwards.index.tolist()[0],
        next(backwards.iterrows())[0],
        next(backwards.itertuples()).Index,
        backwards.iloc[0].name,
        backwards.index.values[0],
        backwards.reset_index()["index"][0],
        hinges[["lr"]].idxmax().iloc[0],
        pickle.loads(pickle.dumps(backwards)).index[0],
        pd.concat([summary[:1], summary[3:]]).index[-1],
        hinges["lr"].idxmax(),
        summary.groupby("rule")["lr"].idxmax()["hinge"],
        summary[["rule", "lr"]].copy().tail(1).index.item(),
    ]
    models = [done.model(number) for number in numbers]
    assert [(model.learner.rule.name, model.lr.item()) for model in models] == [("hinge", 1)] * len(numbers)
    assert done.model(3).learner.rule.name == "perceptron"
    assert summary.loc[summary.groupby("rule")["lr"].idxmax(), "lr"].tolist() == [1, 1]


def test_a_rule_whose_own_stop_test_is_patience_can_be_refitted(sweep):
    keys = "dataset.validation_fraction=0.3 rule=perceptron lr=0.1"
    by_the_rule = sweep(f"{keys} rule.stop=patience").best().refit()
    assert by_the_rule.weight.equal(sweep(f"{keys} stop=patience").best().refit().weight)


def test_a_refit_on_a_few_rows_takes_none_of_weight_0(sweep):
    Path("train.csv").write_text("x,w,y\n-2,1,no\n2,1,yes\n")
    Path("valid.csv").write_text("x,w,y\n" + "-1,0,no\n1,0,yes\n" * 10)
    keys = "dataset=file dataset.path=train.csv dataset.validation_path=valid.csv dataset.weight=w"
    done = sweep(f"{keys} dataset.train_size=2 dataset.standardize=true init=zeros")
    assert done.best().refit().weight.equal(done.model(0).weight)
