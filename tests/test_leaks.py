"""Held-out rows have no say in training, and test rows none in choosing: for every kind of data and split."""

import numpy as np
import pandas as pd
import pytest
import scipy.io
from sklearn.datasets import dump_svmlight_file

import perceptron_lab
from perceptron_lab import InputError

ROWS = 24
KINDS = {
    "numbers": "dataset.standardize=true",
    "gaps": "dataset.missing=mean",
    "levels": "",
    "regression": "dataset.task=regression",
    "text": "dataset.text=note dataset.columns=[length]",
    "sparse text": "dataset.text=note",
    "nearly sparse": "",
    "libsvm": "",
}
SPLITS = [
    "dataset.test_path=other",
    "dataset.validation_path=other",
    "dataset.test_fraction=0.3",
    "dataset.validation_fraction=0.3",
    "dataset.folds=3",
    "dataset.train_size=9",
    "dataset.test_fraction=0.25 dataset.folds=3",
    "dataset.test_path=other dataset.validation_fraction=0.3",
]
# Each kind and each split meets each of these, though not every three meet.
LEARNERS = [
    "",
    "init=xavier optimizer=adam penalty=l2",
    "dataset.expand=rbf class_weight=null",
    "init=least_squares stop=loss_gap",
]
TRAINING = ["status", "epochs", "updates", "train_loss", "train_error", "weight_norm", "margin"]


def table(kind, seed, is_strange=False):
    """Strange rows have larger numbers, and words, levels and features that no others have."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(ROWS, 2)).round(3), columns=["length", "width"]) * (50 if is_strange else 1)
    new = "aa" if is_strange else ""
    if kind == "numbers":
        frame["constant"] = rng.normal(size=ROWS) if is_strange else 5.0
    if kind == "gaps":
        frame.loc[rng.random(ROWS) < 0.2, "width"] = np.nan
    if kind in ("levels", "regression"):
        frame["colour"] = [new + colour for colour in rng.choice(["red", "green", "blue", "pink"], ROWS)]
    if kind.endswith("text"):
        words, length = (6, 3) if kind == "text" else (10**6, 150)
        frame["note"] = [" ".join(f"{new}w{word}" for word in rng.integers(words, size=length)) for _ in range(ROWS)]
    if kind == "nearly sparse":
        is_written = rng.random((ROWS, 1000)) < (0.5 if is_strange else 0.03)
        frame = pd.DataFrame(rng.normal(size=is_written.shape).round(3) * is_written).add_prefix("x")
    if kind == "libsvm":
        frame["rare"] = float(is_strange)
    frame["label"] = rng.normal(size=ROWS).round(3) if kind == "regression" else np.arange(ROWS) % 3
    return frame


def save(frame, name, kind):
    if kind == "libsvm":
        dump_svmlight_file(frame.iloc[:, :-1].to_numpy(), frame["label"], name, zero_based=False)
    else:
        frame.to_csv(name, index=False)


def rows_trained_on(done, row):
    """Of the training file, from 0."""
    batch = done.outcome.rows.locate(row)
    dataset = done.outcome.sources.dataset(batch.section.subgrid, batch.section.data_info)
    dataset = getattr(dataset, "plain", dataset)
    table, _ = dataset.examples.origins["train"]
    first = 1 if table.layout["format"] == "libsvm" else 2
    return table.row_numbers[dataset.rows(np.array([done.results["seed"][row]]), batch.fold)["train"][0]] - first


def weights_by_name(done, row):
    data_info = done.outcome.rows.locate(row).section.data_info
    by_feature = done.results["weights"][row].reshape(data_info.task.heads, -1).T
    named = zip(data_info.feature_names, by_feature, strict=True)
    return {name: weights.tobytes() for name, weights in named if weights.any()}


@pytest.mark.parametrize("split", SPLITS)
@pytest.mark.parametrize("kind", KINDS)
def test_no_change_to_a_held_out_row_changes_a_bit_of_training(sweep, kind, split):
    """A split is drawn by class, so only another file's classes can change without changing the split."""
    learner = LEARNERS[(list(KINDS).index(kind) + SPLITS.index(split)) % len(LEARNERS)]
    keys = f"dataset=file dataset.path=train dataset.task=classes {KINDS[kind]} {split} {learner}"
    keys = keys.replace("dataset.task=classes", "") if kind == "regression" else keys
    keys += " rule=delta lr=0.003 max_epochs=3 seed=0,1,2"
    frame = table(kind, 0)
    save(frame, "train", kind)
    save(table(kind, 1), "other", kind)
    before = sweep(keys)
    row = len(before.results) - 2

    held_out = np.setdiff1d(np.arange(ROWS), rows_trained_on(before, row))
    frame.iloc[held_out] = table(kind, 2, is_strange=True).iloc[held_out]
    save(frame, "train", kind)
    save(table(kind, 3, is_strange=True)[:2:-1], "other", kind)
    after = sweep(keys)

    pd.testing.assert_series_equal(
        *(done.results.iloc[row].filter(TRAINING) for done in (before, after)), check_exact=True
    )
    assert weights_by_name(before, row) == weights_by_name(after, row) != {}
    assert len(held_out) or "other" in split


@pytest.mark.parametrize(
    "dataset", ["teacher", "line", "random_labels", "double_moon", "regression", "blobs", "boolean"]
)
@pytest.mark.parametrize("fresh", ["false", "true"])
def test_generated_held_out_samples_change_no_bit_of_training(sweep, dataset, fresh):
    keys = f"dataset={dataset} dataset.fresh={fresh} dataset.samples=20 rule=delta lr=0.001 max_epochs=3 seed=0,1"
    without = sweep(keys).results
    held_out = sweep(f"{keys} dataset.test_samples=7 dataset.validation_samples=30").results
    assert np.stack(without["weights"]).tobytes() == np.stack(held_out["weights"]).tobytes()


CHOOSING = [
    "dataset.test_path=other dataset.validation_path=third",
    "dataset.test_path=other dataset.validation_fraction=0.3",
    "dataset.test_path=other dataset.folds=3",
    "dataset.test_fraction=0.25 dataset.validation_path=third",
    "dataset.test_fraction=0.25 dataset.validation_fraction=0.3 dataset.train_size=9",
    "dataset.test_fraction=0.25 dataset.folds=3",
]


@pytest.mark.parametrize("split", CHOOSING)
@pytest.mark.parametrize("kind", KINDS)
def test_no_change_to_the_test_rows_changes_the_choice(sweep, kind, split):
    keys = f"dataset=file dataset.path=train {KINDS[kind]} {split} rule=delta lr=0.0003,0.001,0.003 seed=0,1"
    keys += " max_epochs=5 stop=patience keep=best_validation"
    keys += "" if kind == "regression" else " dataset.task=classes"
    frame = table(kind, 0)
    for name, rows in {"train": frame, "other": table(kind, 1), "third": table(kind, 4)}.items():
        save(rows, name, kind)
    before = sweep(keys)
    refitted = before.best().refit()

    if "test_fraction" in split:
        (group,) = before.outcome.groups
        tested, _ = before.outcome.sources.dataset(group.subgrid, group.data_info).examples.origins["test"]
        rows = tested.row_numbers - (1 if kind == "libsvm" else 2)
        frame.iloc[rows] = table(kind, 2, is_strange=True).iloc[rows]
    save(frame, "train", kind)
    save(table(kind, 3, is_strange=True)[:2:-1], "other", kind)
    after = sweep(keys)

    assert not before.results["test_loss"].equals(after.results["test_loss"])
    but_the_test = [done.summary.filter(regex="^(?!.*test_)") for done in (before, after)]
    pd.testing.assert_frame_equal(*but_the_test, check_exact=True)
    assert before.best().choice_text() == after.best().choice_text()
    assert "no test row had a say" in str(after.best())
    assert after.best().refit().weight.equal(refitted.weight)


def test_no_test_is_claimed_where_folds_are_the_test_rows(sweep):
    sentence = str(sweep("dataset.folds=3 dataset.validation_fraction=0.3 lr=0.1,1 max_epochs=3").best())
    assert "had a say" not in sentence
    assert "that is no test" in sentence


@pytest.mark.parametrize("learner", ["", "init=xavier", "init=given init.weights=0.5", "dataset.expand=rbf"])
def test_a_seeds_split_trains_as_its_rows_would_in_a_file_of_their_own(sweep, learner):
    frame = table("text", 0)
    frame["note"] += [f" only{row}" for row in range(ROWS)]
    save(frame, "whole", "text")
    keys = f"dataset=file dataset.text=note rule=logistic stop=never max_epochs=3 {learner}"
    split = sweep(f"{keys} dataset.path=whole dataset.test_fraction=0.3 seed=range(6)")
    save(frame.iloc[rows_trained_on(split, 4)], "part", "text")
    alone = sweep(f"{keys} dataset.path=part seed=4")
    assert split.results["train_loss"][4] == pytest.approx(alone.results["train_loss"][0], rel=1e-9)
    np.testing.assert_allclose(split.model(4)(frame), alone.model(0)(frame), rtol=1e-7)


def test_seeds_of_several_widths_keep_their_rows_and_resume(sweep, monkeypatch):
    frame = table("levels", 0)
    frame.loc[:2, "colour"] = ["rare", "rarer", "rarest"]
    keys = "dataset.test_fraction=0.4 rule=logistic stop=never max_epochs=4 lr=0.1,0.2 history_seeds=12"
    whole = sweep(f"{keys} seed=range(12)", data=frame)
    assert whole.results["weights"].map(np.count_nonzero).nunique() > 2
    alone = sweep(f"{keys} seed=7", data=frame)
    assert np.stack(alone.results["weights"]).tobytes() == np.stack(whole.results["weights"][14:16]).tobytes()
    assert alone.history["test_loss"].tolist() == whole.history.query("seed == 7")["test_loss"].tolist()

    write = perceptron_lab.sweeps.parts.Parts.write_checkpoint

    def stop_in_the_second_run(parts, batch, snapshot):
        write(parts, batch, snapshot)
        if snapshot["run 1: epochs"].max() == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr("perceptron_lab.sweeps.runner.CHECKPOINT_SECONDS", -1)
    monkeypatch.setattr("perceptron_lab.engine.run.CHUNK_SECONDS", 0)
    monkeypatch.setattr("perceptron_lab.sweeps.parts.Parts.write_checkpoint", stop_in_the_second_run)
    with pytest.raises(KeyboardInterrupt):
        sweep(f"{keys} seed=range(12)", data=frame, folder="stopped")
    monkeypatch.setattr("perceptron_lab.sweeps.parts.Parts.write_checkpoint", write)
    resumed = perceptron_lab.resume("stopped", data=frame)
    pd.testing.assert_frame_equal(resumed.results, whole.results, check_exact=True)
    pd.testing.assert_frame_equal(resumed.history, whole.history, check_exact=True)


def test_a_column_that_is_constant_in_training_is_zero_when_held_out(sweep):
    train = pd.DataFrame({"x": [-2, -1, 1, 2], "c": 5, "y": ["no", "no", "yes", "yes"]})
    test = pd.DataFrame({"x": [-2, 2], "c": [-995, 1005], "y": ["no", "yes"]})
    done = sweep("dataset.standardize=true seed=range(8)", data=train, test_data=test)
    assert done.results["test_error"].tolist() == [0] * 8
    assert done.model(0).encoder.transform(test)[:, 1].tolist() == [0, 0]


def test_a_file_of_arrays_validates_on_its_own_pair_and_never_on_the_training_rows(sweep):
    x = np.random.default_rng(0).normal(size=(34, 2))
    y = (x[:, :1] > 0).astype(float)
    scipy.io.savemat("all.mat", {"X": x[:24], "y": y[:24], "Xval": x[24:], "yval": y[24:]})
    keys = "dataset=file dataset.path=all.mat"
    assert sweep(f"{keys} dataset.validation_path=all.mat").outcome.groups[0].data_info.validation_samples == 10
    with pytest.raises(InputError, match=r"test rows, in all\.mat, are the same as the training rows"):
        sweep(f"{keys} dataset.test_path=all.mat")

    save(table("levels", 0), "train", "levels")
    save(table("levels", 1), "other", "levels")
    save(table("levels", 0).iloc[::-1, ::-1], "backwards", "levels")
    copies = ["validation_path=train dataset.test_fraction=0.3", "validation_path=other dataset.test_path=other"]
    for files in [*copies, "test_path=backwards"]:
        with pytest.raises(InputError, match="are the same as the"):
            sweep(f"dataset=file dataset.path=train dataset.{files}")


def test_the_same_values_in_other_rows_are_no_copy(sweep):
    x = [[0, 0], [0, 1], [1, 0], [1, 1]]
    assert sweep("init=zeros", data=(x, [0, 0, 1, 1]), test_data=(x, [0, 1, 0, 1])).results["test_error"][0] == 0.5


def test_a_presets_folds_choose_and_a_test_file_only_tests():
    save(table("numbers", 0), "train", "numbers")
    save(table("numbers", 1), "other", "numbers")
    keys = "experiment=cross_validation dataset=file dataset.path=train dataset.test_path=other rule=hinge seed=0"
    best = perceptron_lab.sweep(*keys.split(), views=False).best()
    assert (best.group.data_info.folds, best.criterion) == (5, "validation error")


def test_a_labels_file_takes_the_place_of_the_formats_own_labels(sweep):
    np.savez("rows.npz", X=np.eye(4), y=[0, 1, 0, 1])
    np.savetxt("labels.txt", [1, 1, 0, 0], fmt="%d")
    model = sweep("dataset=file dataset.path=rows.npz dataset.labels_path=labels.txt").model(0)
    assert model.predict(np.eye(4)).tolist() == [[1, 1, 0, 0]]
