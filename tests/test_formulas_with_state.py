"""A new stop test or keeper is a formula, which every back end runs without knowing its name."""

import os
import re
from pathlib import Path

import numpy as np
import parity
import pytest
import torch
from stand_in.interpreting import patch_language_once

from perceptron_lab import InputError, backends
from perceptron_lab.backends import open_backend
from perceptron_lab.backends.algorithm import SampleMean
from perceptron_lab.engine.run import Run
from perceptron_lab.learning import keeping, stopping
from perceptron_lab.learning.stopping import STOP_TESTS
from perceptron_lab.learning.visiting import ORDERS

DEVICE = "cuda:0" if torch.cuda.is_available() else "cpu"
if DEVICE == "cpu":
    os.environ["TRITON_INTERPRET"] = "1"
triton_host = pytest.importorskip("perceptron_lab.backends.cuda.backend")

# Triton's interpreter computes with NumPy, also in the threads whose results are dropped.
pytestmark = [pytest.mark.usefixtures("every_layout"), pytest.mark.filterwarnings("ignore::RuntimeWarning")]

EPOCHS = 8
DECAY = 0.75


@pytest.fixture(params=["cpu", "plain torch", "triton"])
def backend(request, monkeypatch):
    if request.param == "triton":
        patch_language_once(monkeypatch.setattr)
        return triton_host.TritonBackend(DEVICE)
    return open_backend("cpu", 1, eager=request.param == "plain torch")


@pytest.fixture
def add_stop_test(monkeypatch):
    def add(function):
        monkeypatch.setitem(STOP_TESTS.options, function.__name__, STOP_TESTS.own_option(function))

    return add


def run_of(backend, case, **changes):
    """Every row of it is watched."""
    problem, learner, rows, start, watched = parity.set_up(backend, case, max_epochs=EPOCHS)
    return Run(problem, learner.suited_to(case.classes, **changes), rows, start, np.ones_like(watched))


def plateau(xp, epoch, loss, tol, last_loss):
    return {"passed": (epoch > 1) & (xp.abs(last_loss - loss) / loss < tol), "last_loss": loss}


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_a_stop_test_with_state_ends_each_run_where_its_curve_says(backend, add_stop_test, dtype):
    add_stop_test(plateau)
    case = parity.Case("logistic", 6, recipe={"dtype": dtype})
    losses = run_of(backend, case, stop="never").finish().history()["train_loss"].reshape(-1, EPOCHS)
    passes = abs(np.diff(losses)) / losses[:, 1:] < 0.1
    expected = np.where(passes.any(axis=1), passes.argmax(axis=1) + 2, EPOCHS)
    assert len(set(expected)) > 2

    results = run_of(backend, case, stop="plateau").finish().results()
    assert results["epochs"].tolist() == expected.tolist()
    assert ((results["status"] == stopping.CONVERGED) == passes.any(axis=1)).all()


def test_a_stop_tests_state_is_in_a_checkpoint(add_stop_test, monkeypatch):
    add_stop_test(plateau)
    monkeypatch.setattr("perceptron_lab.engine.run.CHUNK_SECONDS", 0)
    whole, interrupted, resumed = (
        run_of(open_backend("cpu", 1), parity.Case("logistic", 6), stop="plateau") for _ in "abc"
    )
    next(interrupted.chunks())
    resumed.restore(interrupted.snapshot())
    assert 2 in whole.finish().results()["epochs"]
    np.testing.assert_equal(resumed.finish().results(), whole.results())


@pytest.mark.parametrize("name", ["epochs", "kept", "length", "hold", "status", "failed_at", "known"])
def test_a_stop_tests_state_may_have_a_name_that_training_uses_too(add_stop_test, monkeypatch, name):
    namespace = {}
    exec(f"def fourth(xp, {name}): return {{'passed': {name} >= 3, '{name}': {name} + 1}}", namespace)
    add_stop_test(namespace["fourth"])
    monkeypatch.setattr("perceptron_lab.engine.run.CHUNK_SECONDS", 0)
    backend = open_backend("cpu", 1, eager=True)
    case = parity.Case("logistic", recipe={"keep": "average"})
    interrupted, resumed = (run_of(backend, case, stop="fourth") for _ in range(2))
    next(interrupted.chunks())
    resumed.restore(interrupted.snapshot())
    results = resumed.finish().results()
    assert (results["status"] == stopping.CONVERGED).all()
    expected = run_of(backend, case, stop="never", max_epochs=4).finish().results()
    np.testing.assert_equal(results["weights"], expected["weights"])


def below_tol(xp, error, tol):
    return error <= tol


def above_tol(xp, error, tol):
    return ~(tol >= error)


def below_tol_by_arithmetic(xp, error, tol):
    return error - tol <= 0


def between(xp, error, tol):
    return (tol < error) & (error < 0.5)


@pytest.mark.parametrize(
    ("test", "may_end_early"),
    [(below_tol, True), (above_tol, True), (below_tol_by_arithmetic, False), (between, False)],
)
def test_a_pass_ends_early_only_where_the_rest_cannot_change_the_verdict(add_stop_test, test, may_end_early):
    add_stop_test(test)
    case = parity.Case("perceptron", 5, 90)
    on_cpu, in_full = (run_of(open_backend("cpu", 1, eager=eager), case, stop=test.__name__) for eager in (False, True))
    (error,) = [mean for mean in on_cpu.job.algorithm.observations if isinstance(mean, SampleMean)]
    assert (error.cap is not None) == may_end_early
    assert on_cpu.finish().results()["epochs"].tolist() == in_full.finish().results()["epochs"].tolist()


def misspelt(xp, los):
    return los < 1


def branching(xp, loss):
    return True if loss < 1 else False  # noqa: SIM210


@pytest.mark.parametrize(("test", "cause"), [(misspelt, "a dict of passed, los"), (branching, "branches on a value")])
def test_a_stop_test_that_cannot_be_compiled_is_named(add_stop_test, test, cause):
    add_stop_test(test)
    with pytest.raises(InputError, match=rf"stop test {test.__name__} cannot be compiled .*{cause}"):
        run_of(open_backend("cpu", 1), parity.Case("delta"), stop=test.__name__)


def decay_toward_weight(xp, kept, weight):
    return DECAY * kept + (1 - DECAY) * weight


MOVING_AVERAGE = keeping.Keeper("Smoothed", keeping.kept_weight, keeping.current_weight, decay_toward_weight)


@pytest.mark.parametrize("recipe", [{}, {"optimizer": "momentum", "batch_size": 4}], ids=str)
def test_a_keeper_of_any_form_follows_the_weights_after_each_step(backend, monkeypatch, recipe):
    monkeypatch.setitem(keeping.KEEPERS, "moving_average", MOVING_AVERAGE)
    case = parity.Case("hinge", 6, 5, recipe={"stop": "never", **recipe})
    steps = 4  # which end inside an epoch
    expected = run_of(backend, case).current_weights()
    for budget in range(1, steps + 1):
        weights = run_of(backend, case, max_steps=budget).finish().current_weights()
        expected = decay_toward_weight(np, expected, weights)
    smoothed = run_of(backend, case, max_steps=steps, keep="moving_average").finish().results()
    np.testing.assert_allclose(smoothed["weights"][:, 0], expected, rtol=1e-12, atol=1e-15)


def test_no_back_end_names_an_option():
    names = {*STOP_TESTS, *keeping.KEEPERS, *ORDERS, "max_steps", "max_updates", "pocket_every", "last_batch"}
    names.remove("last")  # which is also the end of a range of epochs
    for path in Path(backends.__file__).parent.rglob("*.py"):
        quoted = set(re.findall(r'"(\w+)"', path.read_text()))
        assert not quoted & names, path


def test_the_manuals_stop_test_runs_and_its_table_names_all_that_a_test_may_ask_for(monkeypatch):
    page = (Path(__file__).parents[1] / "docs/extending.md").read_text()
    section = page.partition("## A new stop test")[2].partition("\n## ")[0]
    asked_for = re.findall(r"^\| (`[\w`, ]*) \|", section, re.MULTILINE)
    assert re.findall(r"\w+", " ".join(asked_for)) == list(STOP_TESTS.given)

    monkeypatch.setattr(STOP_TESTS, "options", dict(STOP_TESTS.options))
    exec(re.search(r"```py\n(.*?)```", section, re.DOTALL)[1], dict(vars(stopping)))
    run = run_of(open_backend("cpu", 1), parity.Case("logistic", 6), stop="plateau")
    assert run.finish().results()["epochs"].min() == 1 + 3  # the first epoch has no loss before it
