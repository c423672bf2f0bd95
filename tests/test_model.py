import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch

from perceptron_lab import InputError, PerceptronBatch, Rule

AND_X, AND_Y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 0, 0, 1]
RNG = np.random.default_rng(2)
X = RNG.normal(size=(40, 3))
Y = np.sign(X @ [1, -2, 0.5] + 0.3)


def test_it_is_a_module_of_buffers_that_never_builds_a_graph():
    x = torch.tensor(X, requires_grad=True)
    model = PerceptronBatch(3, [0.1, 1.0], seed=[4, 5]).fit(x, torch.tensor(Y))
    assert not list(model.parameters())
    assert (model.weight.shape, model.bias.shape) == ((2, 3), (2,))
    assert not model(x).requires_grad
    torch.testing.assert_close(model(x), model.weight @ x.detach().T + model.bias[:, None])
    assert model.status.tolist() == ["converged"] * 2
    assert (model.predict(X) == torch.tensor(Y)).all()


def test_a_tie_in_training_is_a_tie_in_prediction_at_every_rate():
    model = PerceptronBatch(2, np.logspace(-4, 0, 100), init="zeros", order="fixed").fit(AND_X, AND_Y)
    assert model.epochs.tolist() == [6] * 100
    assert model.predict(AND_X).tolist() == [AND_Y] * 100


def test_state_dict_carries_the_weights_and_the_labels():
    labels, saved = np.array(["a", "b", "c"])[X.argmax(1)], io.BytesIO()
    trained = PerceptronBatch(3, [0.1, 1.0]).fit(X, labels)
    torch.save(trained.state_dict(), saved)
    fresh = PerceptronBatch(3, [1, 1], classes=3)
    fresh.load_state_dict(torch.load(io.BytesIO(saved.getvalue())))
    assert fresh.weight.shape == (2, 3, 3)
    assert fresh.predict(X).tolist() == trained.predict(X).tolist()
    assert np.mean(fresh.predict(X) == labels) > 0.8


def test_fit_goes_on_from_the_present_weights_in_the_present_dtype():
    options = {"rule": "delta", "order": "fixed", "stop": "never", "init": "zeros"}
    twice = PerceptronBatch(3, 2**-5, max_epochs=2, **options).to(torch.float32).fit(X, Y).fit(X, Y)
    once = PerceptronBatch(3, 2**-5, max_epochs=4, dtype="float32", **options).fit(X, Y)
    assert twice.weight.dtype == torch.float32
    assert torch.equal(twice.weight, once.weight)


@pytest.mark.parametrize("eager", [False, True])
@pytest.mark.parametrize("keep", ["average", "pocket"])
def test_partial_fit_carries_on_where_fit_begins_again(keep, eager):
    labels = X.argmax(1)
    keys = {"rule": "hinge", "schedule": "inverse_epoch", "keep": keep, "stop": "never", "seed": [5, 4], "eager": eager}
    whole = PerceptronBatch(3, [0.1, 1], max_epochs=4, **keys).fit(X, labels)
    begun, loaded = (PerceptronBatch(3, [0.1, 1], max_epochs=2, classes=3, **keys) for _ in range(2))
    loaded.load_state_dict(begun.fit(X, labels).state_dict())
    loaded.partial_fit(X, labels).partial_fit(X, labels)
    for name, buffer in whole.named_buffers():
        assert torch.equal(getattr(loaded, name), buffer), name
    assert begun.fit(X, labels).epochs.tolist() == [2, 2]


@pytest.mark.parametrize("eager", [False, True])
def test_two_partial_fits_are_one_pass_over_both_parts(eager):
    keys = {"rule": "logistic", "schedule": "inverse_scaling", "keep": "average", "order": "fixed", "eager": eager}
    x, labels = X[np.argsort(Y)], np.where(np.sort(Y) > 0, "yes", "no")
    parts = (
        PerceptronBatch(3, **keys).partial_fit(x[:7], labels[:7], classes=["yes", "no"]).partial_fit(x[7:], labels[7:])
    )
    torch.testing.assert_close(parts.weight, PerceptronBatch(3, max_epochs=1, **keys).fit(x, labels).weight)


def test_partial_fit_goes_on_from_each_models_own_last_epoch():
    stopped = PerceptronBatch(3, [0.001, 1, 1e30], rule="delta", stop="separated", schedule="inverse_epoch").fit(X, Y)
    before, status = stopped.epochs.clone(), stopped.status
    assert len(set(before.tolist())) == 3
    assert (stopped.partial_fit(X, Y).epochs - before).tolist() == (status != "diverged").tolist()


def test_models_equal_a_sweeps_rows_in_any_order(sweep):
    rows = sweep("lr=0.01,0.1 seed=3,4 rule=hinge rule.margin=0.5,2", data=(X, Y)).results.sample(
        frac=1, random_state=0
    )
    model = PerceptronBatch(3, rows["lr"], seed=rows["seed"], rule="hinge", margin=rows["rule.margin"]).fit(X, Y)
    assert model.epochs.tolist() == rows["epochs"].tolist()
    assert model.weight.tolist() == [each.tolist() for each in rows["weights"]]


def test_a_rule_may_be_annotated_with_types_that_are_never_imported():
    def annotated(xp: Unknown, score: Unknown, target: Unknown) -> Unknown:  # noqa: F821
        return target - score

    shared = {"classes": 0, "stop": "never", "max_epochs": 3}
    ours = PerceptronBatch(1, rule=annotated, **shared).fit([[1.0], [2.0]], [0.5, 1.5])
    delta = PerceptronBatch(1, rule="delta", **shared).fit([[1.0], [2.0]], [0.5, 1.5])
    assert ours.weight.tolist() == delta.weight.tolist()


def test_each_model_may_have_its_own_data():
    both = PerceptronBatch(3, [0.1, 0.1]).fit(np.stack([X, -X]), np.stack([Y, Y]))
    assert torch.equal(both.weight[1], PerceptronBatch(3, 0.1).fit(-X, Y).weight[0])


@pytest.mark.parametrize("eager", [False, True])
def test_a_users_own_rule_trains_like_ours(eager):
    def widrow_hoff(xp, score, target, gain=2.0):
        return gain * (target - score) / 2

    numbers = X @ [1.5, 0, -1]
    ours, theirs = (PerceptronBatch(3, 0.01, rule=rule, eager=eager).fit(X, numbers) for rule in ("delta", widrow_hoff))
    assert theirs.status.tolist() == ["converged"]
    assert torch.equal(ours.weight, theirs.weight)
    as_text = Rule(lambda xp, score, target: (target * score <= 0) * target * 2, tie="mistake")
    built_in = PerceptronBatch(3, tie="mistake", eager=eager).fit(X, Y)
    assert torch.equal(PerceptronBatch(3, rule=as_text, eager=eager).fit(X, Y).weight, built_in.weight)


def test_sweeps_and_modules_both_ask_whether_whole_numbers_are_classes(sweep):
    x, y = np.arange(20)[:, None] / 10, np.arange(20) // 2
    with pytest.raises(InputError, match="classes=10, or else classes=0"):
        PerceptronBatch(1, rule="delta").fit(x, y)
    with pytest.raises(InputError, match=r"dataset\.task=classes, or else dataset\.task=regression"):
        sweep("rule=delta", data=(x, y))
    assert len(sweep("rule=delta dataset.task=regression", data=(x, y)).results["weights"][0]) == 1
    assert len(sweep("rule=delta dataset=digits max_epochs=1").results["biases"][0]) == 10
    np.testing.assert_allclose(PerceptronBatch(1, 0.01, rule="delta", classes=0).fit(x, y).predict(x)[0], y, atol=0.5)
    assert PerceptronBatch(1, 0.01, rule="delta", classes=10).fit(x, y).weight.shape == (1, 10, 1)
    assert PerceptronBatch(1, 0.01, rule="delta", classes=0).fit(x, y > 4).labels == []


def test_sweeps_and_modules_both_ask_about_labels_that_differ_only_in_case(sweep):
    x, y = np.eye(3), ["a", "A", "b"]
    with pytest.raises(InputError, match="classes=3, or else classes=2"):
        PerceptronBatch(3).fit(x, y)
    with pytest.raises(InputError, match="spellings=keep, or else"):
        sweep(data=(x, y))
    assert len(PerceptronBatch(3, classes=2).fit(x, y).labels) == 2
    assert PerceptronBatch(3, classes=3).fit(x, y).fit(x, y).predict(x).tolist() == [y]


def test_a_frames_columns_go_by_name_and_its_labels_may_be_anything():
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    labels = pd.cut(pd.Series(Y), 2)
    assert PerceptronBatch(3).fit(frame, labels).predict(frame[["c", "a", "b"]]).tolist() == [labels.tolist()]


def test_a_sweeps_model_is_never_parted_from_its_encoding(sweep):
    done, saved = sweep("dataset.standardize=true seed=range(5)", data=(X * 100 + 500, Y)), io.BytesIO()
    model = done.model(done.results[::-1].reset_index(drop=True).iloc[0])
    assert model.seed.item() == 4
    with pytest.raises(InputError, match="state_dict lacks"):
        PerceptronBatch(3).load_state_dict(model.state_dict())
    torch.save(model, saved)
    assert torch.load(io.BytesIO(saved.getvalue()), weights_only=False).predict(X * 100 + 500).tolist() == [Y.tolist()]


def test_a_diverged_model_leaves_its_neighbours_alone():
    together = PerceptronBatch(3, [0.01, 1e30] * 8, rule="delta").fit(X, Y)
    assert together.status.tolist() == ["converged", "diverged"] * 8
    assert torch.equal(together.weight[0], PerceptronBatch(3, 0.01, rule="delta").fit(X, Y).weight[0])


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: PerceptronBatch(3, [0.1, -1]), "lr=-1.0 must be a positive number"),
        (lambda: PerceptronBatch(3, [0.1, 1], seed=[1, 2, 3]), "lr has 2, seed has 3"),
        (lambda: PerceptronBatch(3, seed=[0, 0.5, 1]), "seed=0.5 must be a whole number"),
        (lambda: PerceptronBatch(3, rule="delt"), "Did you mean delta"),
        (lambda: PerceptronBatch(3, max_epoch=3), "Did you mean max_epochs"),
        (lambda: PerceptronBatch(3, rule=lambda xp, score: 1 if score > 0 else 0), "but no `if`"),
        (lambda: PerceptronBatch(3, rule=lambda score, target: target - score), "takes xp first"),
        (lambda: PerceptronBatch(3, rule=lambda xp, z, t: t - z), "may ask for score, target"),
        (lambda: PerceptronBatch(3, rule=lambda xp, score: xp.tanh(score)), "xp.where, abs"),
        (lambda: PerceptronBatch(3, rule=lambda xp, score: np.tanh(score)), "xp.where, abs"),
        (lambda: PerceptronBatch(3, classes=3).fit(X, Y), "classes=3, but y has 2"),
        (lambda: PerceptronBatch(2).fit(X, Y), r"x must be \[sample, 2\]"),
        (lambda: PerceptronBatch(3).fit(X, Y[1:]), "a label for each row"),
        (lambda: PerceptronBatch(3).fit(X * np.nan, Y), "NaN"),
        (lambda: PerceptronBatch(3).fit(X, X[:, 0]), "continuous"),
    ],
)
def test_bad_input_is_named(action, message):
    with pytest.raises(InputError, match=message):
        action()


def test_importing_and_training_change_no_global_setting():
    script = """
import logging, os, signal, warnings, numpy, torch
def settings():
    return (torch.get_num_threads(), torch.get_default_dtype(), torch.is_grad_enabled(), numpy.geterr(),
            torch.random.get_rng_state().tolist(), numpy.random.get_state()[2], logging.root.handlers[:],
            logging.root.level, os.getcwd(), signal.getsignal(signal.SIGTERM))
before = settings()
import perceptron_lab
perceptron_lab.PerceptronBatch(1).fit([[0], [1]], [0, 1])
perceptron_lab.sweep("experiment=null")
assert settings() == before
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("options", [{"optimizer": "momentum"}, {"keep": "average"}, {"keep": "pocket"}], ids=str)
def test_partial_fit_carries_its_state_into_another_dtype(options):
    double, single = (PerceptronBatch(3, [0.01, 0.02], rule="delta", **options).partial_fit(X, Y) for _ in range(2))
    torch.testing.assert_close(single.float().partial_fit(X, Y).weight, double.partial_fit(X, Y).weight.float())


def test_column_names_hold_for_validation_rows_and_through_a_state_dict():
    frame, fresh = pd.DataFrame(X, columns=list("abc")), PerceptronBatch(3)
    turned, ordered = (
        PerceptronBatch(3, keep="best_validation", max_epochs=9).fit(frame, Y, validation=(frame[list(names)], Y))
        for names in ("cba", "abc")
    )
    assert turned.weight.equal(ordered.weight)
    fresh.load_state_dict(ordered.state_dict())
    assert fresh(frame[list("cba")]).equal(ordered(frame))


@pytest.mark.parametrize("keep", ["average", "pocket"])
def test_partial_fit_goes_on_from_edited_weights(keep):
    model = PerceptronBatch(3, 1e-6, keep=keep, max_epochs=2).fit(X, Y)
    model.weight.fill_(100)
    np.testing.assert_allclose(model.partial_fit(X, Y).weight, 100, rtol=1e-4)


def test_another_optimizers_state_is_not_taken_over():
    earlier = PerceptronBatch(3, optimizer="momentum", max_epochs=2).fit(X, Y)
    loaded, given = (PerceptronBatch(3, optimizer="adam") for _ in range(2))
    loaded.load_state_dict(earlier.state_dict())
    for name in ("weight", "bias", "epochs"):
        getattr(given, name).copy_(getattr(earlier, name))
    assert loaded.partial_fit(X, Y).weight.equal(given.partial_fit(X, Y).weight)


def test_a_stream_of_numbers_to_fit_may_begin_with_two():
    model = PerceptronBatch(3, 0.01, rule="delta").partial_fit(X[:2], [0.5, 2.0]).partial_fit(X[2:3], [7.0])
    assert model.labels == []


def test_each_model_needs_some_weight_and_a_dtype_that_trains():
    with pytest.raises(InputError, match="not all zero"):
        PerceptronBatch(3, [1, 2]).fit(np.stack([X, X]), np.stack([Y, Y]), np.ones((2, len(Y))) * [[1], [0]])
    with pytest.raises(InputError, match="dtype=float16"):
        PerceptronBatch(3).half().fit(X, Y)


def test_a_state_dict_loads_safely_whatever_the_columns_were_called():
    frame, saved = pd.DataFrame(X, columns=pd.date_range("2020", periods=3)), io.BytesIO()
    torch.save(PerceptronBatch(3, max_epochs=1).fit(frame, Y).state_dict(), saved)
    assert torch.load(io.BytesIO(saved.getvalue()))["weight"].shape == (1, 3)
