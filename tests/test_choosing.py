"""Validation rows, weights, text, sparse data, and from a sweep to predictions."""

import csv
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.datasets import dump_svmlight_file
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import SGDClassifier
from sklearn.metrics import balanced_accuracy_score

from perceptron_lab import PerceptronBatch
from perceptron_lab.datasets import sparse
from perceptron_lab.datasets.splits import one_test_set
from perceptron_lab.errors import InputError

WORDS = {"=good": "fine great lovely perfect", "bad": "awful poor stale broken"}


def reviews(count, seed):
    rng = np.random.default_rng(seed)
    filler = [f"word{index}" for index in range(4000)]
    labels = rng.choice(list(WORDS), count)
    texts = [" ".join([*rng.choice(WORDS[label].split(), 2), *rng.choice(filler, 12)]) for label in labels]
    return pd.DataFrame({"user": rng.integers(5, size=count), "review": texts, "label": labels})


def lopsided(count, seed):
    rng = np.random.default_rng(seed)
    rare = np.arange(count) % 20 == 0
    x = rng.normal(size=(count, 2)) + 1.3 * rare[:, None]
    return pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "label": np.where(rare, "rare", "usual")})


def wide(seed=0):
    rng = np.random.default_rng(seed)
    x = scipy.sparse.csr_array(rng.integers(-2, 3, (90, 1200)) * (rng.random((90, 1200)) < 0.02), dtype=float)
    return x, rng.integers(3, size=90)


@pytest.mark.parametrize("choosing", ["dataset.folds=3", "dataset.validation_fraction=0.3 stop=patience"])
@pytest.mark.parametrize("testing", ["dataset.test_path=test.csv", "dataset.test_fraction=0.25"])
def test_other_test_rows_change_no_choice_vocabulary_or_weight(sweep, choosing, testing):

    def outcome(seed):
        train = reviews(120, 0)
        other = reviews(120, seed)
        if "fraction" in testing:
            tested = one_test_set((train["label"] == "bad").to_numpy(), 0.25)
            train.loc[tested, "review"] = other["review"][tested]
        train.to_csv("train.csv", index=False)
        other.to_csv("test.csv", index=False)
        keys = "dataset=file dataset.path=train.csv dataset.text=review rule=hinge lr=0.01,0.1,1 seed=0,1 max_epochs=9"
        done = sweep(f"{keys} {choosing} {testing}")
        best = done.best()
        assert best.criterion == "validation error"
        chosen = best.leader["setting"], best.group.data_info.feature_names, best.refit().weight.tolist()
        return done.results["test_loss"].tolist(), (np.stack(done.results["weights"]).tolist(), *chosen)

    loss, choice = outcome(1)
    other_loss, other_choice = outcome(2)
    assert loss != other_loss
    assert choice == other_choice


def test_a_rare_class_is_chosen_for_and_found(sweep):
    keys = "rule=logistic lr=logspace(-4,0,5) class_weight=null,balanced stop=never max_epochs=20 keep=average"
    test = lopsided(2000, 1)
    done = sweep(f"{keys} dataset.folds=4", data=lopsided(1000, 0), test_data=test)
    best = done.best()
    assert (best.criterion, best.leader["class_weight"]) == ("validation balanced error", "balanced")
    assert "test balanced error" in str(best)
    assert np.mean(best.refit().predict(test)[0][test["label"] == "rare"] == "rare") > 0.7
    assert done.results["test_balanced_error"][7] == pytest.approx(
        1 - balanced_accuracy_score(test["label"], done.model(7).predict(test)[0])
    )


def test_a_column_of_weights_acts_as_in_scikit_learn(sweep):
    table = lopsided(60, 0).assign(w=np.linspace(0, 2, 60))
    keys = "rule=hinge init=zeros order=fixed stop=never max_epochs=3 dataset.weight=w dataset.label=label"
    theirs = SGDClassifier(penalty=None, learning_rate="constant", eta0=0.1, max_iter=3, tol=None, shuffle=False)
    theirs.fit(table[["a", "b"]], table["label"], sample_weight=table["w"])
    np.testing.assert_allclose(sweep(keys, data=table).results["weights"][0], theirs.coef_[0], rtol=1e-10)
    with pytest.raises(InputError, match="row index 0, column 'w'"):
        sweep(keys, data=table.assign(w=-1))


def test_text_is_counted_by_scikit_learn_on_the_training_rows(sweep):
    train = reviews(200, 0)
    test = reviews(50, 1)
    keys = "init=zeros lr=0.5 stop=never max_epochs=4 keep=average"
    done = sweep(f"{keys} dataset.text=review dataset.ngrams=2 dataset.binary=true", data=train, test_data=test)
    counter = CountVectorizer(binary=True, ngram_range=(1, 2)).fit(train["review"])
    plain = sweep(keys, data=(counter.transform(train["review"]).toarray(), train["label"]))
    assert done.best().group.data_info.is_sparse
    assert done.best().group.data_info.feature_names == tuple(counter.get_feature_names_out())
    assert done.results["weights"][0].tobytes() == plain.results["weights"][0].tobytes()
    assert np.mean(done.model(0).predict(test)[0] != test["label"]) == done.results["test_error"][0] < 0.1


@pytest.mark.parametrize(
    "keywords",
    [
        {"keep": "average"},
        {"rule": "hinge", "batch_size": 4, "keep": "pocket", "dtype": "float32"},
        {"optimizer": "momentum", "beta": 0.5, "max_steps": 30},
    ],
)
@pytest.mark.usefixtures("every_layout")
def test_sparse_and_dense_agree_exactly_on_whole_numbers(keywords, monkeypatch):
    x, y = wide()

    def trained(x, lr=tuple(2.0**-power for power in range(19))):
        return PerceptronBatch(1200, lr, init="zeros", stop="never", max_epochs=4, **keywords).fit(x, y)

    held_sparse = trained(x)
    alone = trained(x.toarray(), 1.0)
    scores = held_sparse(x)
    monkeypatch.setattr(sparse, "GREATEST_DENSITY", 0)
    dense = trained(x)
    assert held_sparse.weight.equal(dense.weight)
    assert held_sparse.updates.equal(dense.updates)
    assert alone.weight[0].equal(dense.weight[0])
    np.testing.assert_allclose(scores, dense(x), rtol=1e-4, atol=1e-5)


def test_a_libsvm_file_and_the_same_table_are_held_alike(sweep, lab):
    x, y = wide()
    x = x.toarray()
    x[::4, -1] = 1  # so that every fold's training rows reach the last feature
    x = scipy.sparse.csr_matrix(x)
    dump_svmlight_file(x, y, "wide.txt", zero_based=False)
    dump_svmlight_file(x[:5, :700], y[:5], "new.txt", zero_based=False)
    keys = "rule=logistic lr=0.1,1 seed=0,1 stop=never max_epochs=3 dataset.folds=3"
    done = sweep(f"{keys} dataset=file dataset.path=wide.txt", folder="run")
    same = sweep(keys, data=(x.toarray()[:, : x.indices.max() + 1], y))
    assert np.stack(done.results["weights"]).tobytes() == np.stack(same.results["weights"]).tobytes()
    lab("predict run new.txt --row 1")
    assert len(pd.read_csv("run/predictions/new.csv").columns) == 4
    assert "made dense" in sweep(f"{keys} penalty=l2", data=(x, y)).outcome.plan.descriptions()[-1]


def test_two_commands_go_from_files_to_predictions(lab):
    for seed, name in enumerate(("train", "validation", "test")):
        reviews(150, seed).to_csv(f"{name}.csv", index=False)
    new = reviews(30, 5)
    new.drop(columns="label").iloc[:, ::-1].to_csv("new.csv", index=False, sep=";")
    files = "dataset.path=train.csv dataset.validation_path=validation.csv dataset.test_path=test.csv"
    lab(f"sweep experiment=sentiment {files} dataset.text=review lr=0.1,1,10 hydra.run.dir=run")
    assert "30 predictions" in lab("predict run new.csv --output out.csv").out
    rows = list(csv.DictReader(Path("out.csv").read_text().splitlines()))
    assert [row["prediction"] for row in rows] == new["label"].replace("=good", "'=good").tolist()
    assert all((float(row["score"]) > 0) == (row["prediction"] == "bad") for row in rows)

    before = Path("new.csv").read_bytes()
    assert "overwrites no such file" in lab("predict run new.csv --output new.csv", 2).err
    assert Path("new.csv").read_bytes() == before
    new.drop(columns="review").to_csv("lacking.csv", index=False)
    assert "column 'review' is missing" in lab("predict run lacking.csv", 2).err


def test_predict_names_a_cell_that_it_cannot_read(sweep, lab):
    lopsided(100, 0).to_csv("train.csv", index=False)
    sweep("experiment=validation dataset.path=train.csv lr=0.01,0.1 seed=0", folder="run")
    Path("new.csv").write_text("a,b\n1,2\n3,4\n5,oops\n")
    assert "row 4, column 'b'" in lab("predict run new.csv", 2).err


@pytest.mark.parametrize("stop", ["stop=patience patience=8", "stop=never max_epochs=20"])
def test_a_refit_under_class_weights_stops_where_the_balanced_error_was_least(sweep, stop):
    lopsided(600, 0).to_csv("data.csv", index=False)
    keys = f"dataset=file dataset.path=data.csv dataset.validation_fraction=0.4 class_weight=balanced rule=hinge {stop}"
    history = sweep(f"{keys} lr=1e-3").history
    plain, balanced = (history[name].argmin() + 1 for name in ("validation_error", "validation_balanced_error"))
    assert plain != balanced
    assert sweep(f"{keys} lr=1e-3 keep=best_validation").best().refit().epochs.item() == balanced


def test_a_refit_stops_where_the_validation_error_was_least(sweep):
    keys = "dataset=breast_cancer dataset.validation_fraction=0.3 stop=patience keep=best_validation rule=hinge lr=1e-3"
    done = sweep(f"{keys} dataset.standardize=true")
    errors = done.history["validation_error"]
    model = done.best().refit()
    assert done.results["epochs"][0] == errors.argmin() + 1 + 5
    assert done.results["validation_error"][0] == errors.min()
    assert model.epochs.item() == errors.argmin() + 1


def test_a_refit_keeps_averaging_and_can_be_trained_on(sweep):
    table = lopsided(200, 0)
    keys = {"rule": "hinge", "keep": "average", "schedule": "inverse_scaling"}
    refit = sweep("dataset.validation_fraction=0.3 stop=patience", data=table, **keys).best().refit()
    x = table[["a", "b"]]
    y = table["label"]
    plain = PerceptronBatch(2, stop="never", max_epochs=refit.epochs.item(), **keys).fit(x, y)
    assert refit.weight.equal(plain.weight)
    assert refit.partial_fit(x[:50], y[:50]).weight.equal(plain.partial_fit(x[:50], y[:50]).weight)


def test_predict_takes_a_file_of_text_alone_and_overwrites_no_earlier_predictions(sweep, lab):
    reviews(150, 0)[["label", "review"]].to_csv("train.csv", index=False)
    sweep("experiment=sentiment dataset.path=train.csv dataset.text=review rule=perceptron lr=1 seed=0", folder="run")
    texts = {"new.a": ["fine, great", "", "awful", "NA", "poor stale broken"], "new.b": ["fine great", "awful poor"]}
    for name, lines in texts.items():
        pd.DataFrame({"review": lines}).to_csv(f"{name}.csv", index=False)
    for name in ("new.a", "new.b", "new.a"):
        lab(f"predict run {name}.csv")
    written = {path.stem: pd.read_csv(path)["prediction"].tolist() for path in Path("run/predictions").iterdir()}
    assert {name: len(labels) for name, labels in written.items()} == {"new.a": 5, "new.a-2": 5, "new.b": 2}
    assert written["new.a"][::2] == ["'=good", "bad", "bad"]


def test_predict_takes_libsvm_rows_without_labels(sweep, lab):
    Path("train.txt").write_text("+1 1:1\n-1 2:1\n" * 5)
    Path("new.txt").write_text("# new rows\n2:1\n\n1:2 2:0.5\n")
    sweep("dataset=file dataset.path=train.txt init=zeros", folder="run")
    lab("predict run new.txt --row 0")
    assert pd.read_csv("run/predictions/new.csv")["prediction"].tolist() == [-1, 1]
    assert "label" in lab("sweep dataset=file dataset.path=new.txt", 2).err


def test_a_module_names_the_column_that_a_table_lacks():
    table = lopsided(40, 0)
    model = PerceptronBatch(2, max_epochs=2).fit(table[["a", "b"]], table["label"])
    assert model(table[["label", "b", "a"]]).equal(model(table[["a", "b"]].to_numpy()))
    with pytest.raises(InputError, match="lacks the column 'b'"):
        model(table[["b", "a"]].rename(columns={"b": "c"}))


@pytest.mark.parametrize(
    ("training", "new"),
    [
        ("x;y\n0,5;1,0\n1,5;3,0\n2,25;4,5\n", "x\n10,5\n20,0\n"),
        ("x;y\n0,5;1,0\n1,5;3,0\n2,25;4,5\n", "10,5\n\n20,0\n"),
        ("0.5,1.0\n1.5,3.0\n2.25,4.5\n", ",claims\n0,10.5\n1,20\n"),
        ("0.5,1.0\n1.5,3.0\n2.25,4.5\n", "id,claims\n7,10.5\n8,20\n"),
    ],
)
def test_predict_finds_a_models_one_feature(sweep, lab, training, new):
    Path("train.csv").write_text(training)
    Path("new.csv").write_text(new)
    sweep("dataset=file dataset.path=train.csv rule=delta init=least_squares max_epochs=1", folder="run")
    lab("predict run new.csv --row 0")
    np.testing.assert_allclose(pd.read_csv("run/predictions/new.csv")["prediction"], [21, 40])


def test_predict_takes_typed_lines_of_text_and_a_workbook_of_them(sweep, lab):
    reviews(150, 0)[["label", "review"]].to_csv("train.csv", index=False)
    sweep("experiment=sentiment dataset.path=train.csv dataset.text=review rule=perceptron lr=1 seed=0", folder="run")
    Path("bare.txt").write_text("fine, great\nawful poor\n")
    Path("named.txt").write_text("Review\nfine, great\nawful, poor\n")
    texts = pd.DataFrame({"review": ["fine,\ngreat", 'awful, "poor"']})
    texts.to_csv("lines.csv", index=False)
    texts.to_excel("book.xlsx", index=False)
    assert "dataset.header=false" in lab("predict run bare.txt", 2).err
    for given in ("bare.txt dataset.header=false", "named.txt", "lines.csv", "book.xlsx"):
        lab(f"predict run {given}")
    written = [pd.read_csv(path)["prediction"].tolist() for path in Path("run/predictions").iterdir()]
    assert written == [["'=good", "bad"]] * 4
