"""Optimizers and penalties, against torch and closed forms; users' own; and saved modules."""

import json
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import Ridge

import perceptron_lab
from perceptron_lab import InputError, PerceptronBatch
from perceptron_lab.engine.run import Run
from perceptron_lab.learning import rules
from perceptron_lab.sweeps import runner

FIXTURES = Path(__file__).parent / "fixtures"
RNG = np.random.default_rng(0)
X = RNG.normal(size=(22, 6))
Y = X @ RNG.normal(size=6) + RNG.normal(size=22)
LEAVES = pd.read_csv(FIXTURES / "project_1/data/leaves.csv")

TORCH = {
    "momentum": ({"optimizer": "momentum", "beta": 0.8}, lambda w: torch.optim.SGD(w, momentum=0.8)),
    "nesterov": (
        {"optimizer": "momentum", "nesterov": True},
        lambda w: torch.optim.SGD(w, momentum=0.9, nesterov=True),
    ),
    "adagrad": ({"optimizer": "adagrad"}, torch.optim.Adagrad),
    "rmsprop": ({"optimizer": "rmsprop"}, torch.optim.RMSprop),
    "adam": ({"optimizer": "adam"}, torch.optim.Adam),
}


@pytest.mark.parametrize(("batch_size", "keep"), [(1, "last"), (5, "average")])
@pytest.mark.parametrize(("keys", "make"), TORCH.values(), ids=TORCH)
def test_each_agrees_with_torch(keys, make, batch_size, keep):
    plain = {"rule": "delta", "order": "fixed", "stop": "never", "schedule": "inverse_epoch", "last_batch": "own_mean"}
    ours = PerceptronBatch(6, 0.01, batch_size=batch_size, keep=keep, max_epochs=4, **plain, **keys)
    weights, seen = torch.cat([ours.weight[0], ours.bias]).requires_grad_(), []
    optimizer, design = make([weights]), torch.tensor(np.column_stack([X, np.ones(22)]))
    for epoch in range(4):
        optimizer.param_groups[0]["lr"] = 0.01 / (1 + epoch)
        for x, y in zip(design.split(batch_size), torch.tensor(Y).split(batch_size), strict=True):
            optimizer.zero_grad()
            ((x @ weights - y) ** 2 / 2).mean().backward()
            optimizer.step()
            seen.append(weights.detach().clone())
    expected = seen[-1] if keep == "last" else torch.stack(seen).mean(0)
    torch.testing.assert_close(torch.cat([ours.fit(X, Y).weight[0], ours.bias]), expected, rtol=0, atol=1e-10)


def test_winnow_l1_and_the_sphere_worked_by_hand():
    once = {"order": "fixed", "max_epochs": 1, "init": "given"}
    winnow = PerceptronBatch(3, np.log(2) / 2, optimizer="exponentiated", weights=1, bias=-3, tie="positive", **once)
    winnow.fit([[1, 1, 0], [1, 0, 1]], [1, -1])
    assert (winnow.weight.tolist(), winnow.bias.item()) == ([[1, 2, 0.5]], -3)
    lasso = PerceptronBatch(2, 0.5, rule="hebb", penalty="l1", alpha=1, weights=[0.25, -2], bias=0.125, **once)
    lasso.fit([[0, 1]], [1])
    assert (lasso.weight.tolist(), lasso.bias.item()) == ([[0, -1]], 0.625)
    sphere = PerceptronBatch(2, 4, rule="hebb", optimizer="spherical", weights=[3, 0], fit_bias=False, **once)
    assert sphere.fit([[0, 1]], [1]).weight[0].tolist() == pytest.approx([0.6, 0.8])


def test_under_a_penalty_the_goal_is_the_penalized_loss(sweep, lab):
    keys = "rule=delta penalty=l2 penalty.alpha=0.1,1 batch_size=full tol=1e-12 max_epochs=5000"
    done = sweep(keys, data=(X, Y))
    assert len(done.outcome.plan.subgrids) == 1
    for row in done.results.to_dict("records"):
        assert row["status"] == "converged"
        np.testing.assert_allclose(row["weights"], Ridge(22 * row["penalty.alpha"]).fit(X, Y).coef_, atol=1e-5)
    assert "stop=auto is never" in lab("sweep experiment=null rule=logistic penalty=l1 max_epochs=2").out
    assert "none is solved for" in lab("sweep rule=logistic penalty=l1 stop=loss_gap", status=2).err


def test_resuming_and_partial_fit_keep_an_optimizers_state(sweep, monkeypatch):
    keys, chunks = "rule=logistic optimizer=adam optimizer.beta1=0.5,0.9 stop=never max_epochs=9", Run.chunks
    whole = sweep(keys)

    def interrupted(run):
        yield next(chunks(run))
        raise KeyboardInterrupt

    with monkeypatch.context() as patched:
        patched.setattr(runner, "CHECKPOINT_SECONDS", 0)
        patched.setattr(Run, "chunks", interrupted)
        with pytest.raises(KeyboardInterrupt):
            sweep(keys, folder="run")
    pd.testing.assert_frame_equal(perceptron_lab.resume("run").results, whole.results, check_exact=True)

    options = {"rule": "delta", "optimizer": "adam", "order": "fixed", "keep": "average", "schedule": "inverse_scaling"}
    PerceptronBatch(6, **options).partial_fit(X[:9], Y[:9]).save("half.pt")
    in_parts = PerceptronBatch.load("half.pt").partial_fit(X[9:], Y[9:])
    torch.testing.assert_close(in_parts.weight, PerceptronBatch(6, max_epochs=1, **options).fit(X, Y).weight)


OWN = """
from pathlib import Path
Path("ran").touch()
def huber(xp, score, target, width=1.0):
    return xp.where(xp.abs(target - score) < width, target - score, width * (target - score) / xp.abs(target - score))
def heavy(xp, weight, direction, rate, speed, friction=0.1):
    return dict(weight=weight + rate * ((1 - friction) * speed + direction), speed=(1 - friction) * speed + direction)
"""


def test_a_users_own_from_the_command_line_which_a_folder_never_runs(lab):
    Path("mine.py").write_text(OWN)
    common = "sweep experiment=null dataset=regression lr=0.01 max_epochs=5 seed=0"
    lab(f"{common} rule=mine.py:huber,delta rule.width=1e9 optimizer=momentum,mine.py:heavy hydra.run.dir=run")
    weights = np.stack(perceptron_lab.load("run").results["weights"])
    np.testing.assert_allclose(weights, weights[[0, 0, 0, 0]], atol=1e-12)
    Path("ran").unlink()
    lab("report run")
    assert "Name it again" in lab("trace run --row 1", status=2).err
    assert not Path("ran").exists()
    lab("trace run --row 1 rule=mine.py:huber optimizer=mine.py:heavy")
    assert "Did you mean huber" in lab(f"{common} rule=mine.py:hubert", status=2).err


def test_an_edited_built_in_rule_is_followed_by_the_fast_paths(monkeypatch):
    def hinge(xp, score, target, margin):
        return xp.where(target * score <= 2 * margin, target, 0.0)

    monkeypatch.setitem(rules.RULES.options, "hinge", replace(rules.RULES["hinge"], function=hinge))
    labels = np.sign(X[:, 0])
    model = PerceptronBatch(6, 1e-4, rule="hinge", max_epochs=10**7, order="fixed").fit(X, labels)
    assert 2 < (model(X)[0].numpy() * labels).min() < 2.1


def test_a_saved_module_comes_back_whole(sweep):
    done = sweep("dataset.standardize=true dataset.label=sick dataset.spellings=merge optimizer=momentum", data=LEAVES)
    done.model(0).save("model.pt")
    loaded = PerceptronBatch.load("model.pt")
    assert torch.equal(loaded(LEAVES), done.model(0)(LEAVES))
    assert loaded.predict(LEAVES).tolist() == done.model(0).predict(LEAVES).tolist()
    assert loaded.learner == done.model(0).learner


def test_modules_that_format_version_1_kept_with_torch_save():
    expected, x = json.loads((FIXTURES / "modules_1/scores.json").read_text()), LEAVES[["length", "width"]]
    loaded = {name: PerceptronBatch.load(FIXTURES / f"modules_1/{name}.pt") for name in ("row", "fitted", "own_rule")}
    for name, model in loaded.items():
        np.testing.assert_allclose(model(LEAVES if name == "row" else x)[:, :4], expected[name], rtol=1e-6)
    assert set(loaded["row"].predict(LEAVES)[0]) == {"ill", "well"}
    assert loaded["fitted"].fit(x, LEAVES["sick"]).weight.tolist() == expected["fitted again"]
    with pytest.raises(InputError, match="huber was your own"):
        loaded["own_rule"].fit(x, LEAVES["length"])


class Toucher:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


def test_loading_runs_no_code():
    torch.save(Toucher(), "other.pt")
    Path("plain.pkl").write_bytes(pickle.dumps(Toucher()))
    for name in ("other.pt", "plain.pkl"):
        with pytest.raises(InputError, match="not from PerceptronBatch"):
            PerceptronBatch.load(name)
    assert not Path("ran").exists()


def test_a_file_that_a_folder_or_a_saved_module_names_is_never_run(sweep, lab):
    Path("trap.py").write_text("open('sprung', 'w')")
    done = sweep("dataset=and", folder="run")
    done.model(0).save("model.pt")
    stored = torch.load("model.pt")
    stored["parts"]["rule"]["name"] = "trap.py:rule"
    torch.save(stored, "model.pt")
    with pytest.raises(InputError, match="no rule called"):
        PerceptronBatch.load("model.pt")
    manifest = Path("run/manifest.json")
    manifest.write_text(manifest.read_text().replace('"perceptron"', '"trap.py:rule"'))
    for command in ("trace run --row 0", "sweep --from run"):
        lab(command, status=2)
    assert not Path("sprung").exists()
