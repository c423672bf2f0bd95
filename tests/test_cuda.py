"""The Triton back end: on the card if there is one, or else under Triton's interpreter."""

import os
import sys
from functools import partial
from types import SimpleNamespace

import numpy as np
import parity
import pytest
import reference
import torch
from own_rules import OWN_RULES
from stand_in.interpreting import patch_language_once

from perceptron_lab import configuration, seeding
from perceptron_lab.backends import cuda, open_backend
from perceptron_lab.backends.eager import EagerBackend
from perceptron_lab.datasets import open_dataset
from perceptron_lab.datasets.generated import Generated
from perceptron_lab.datasets.record import Streams
from perceptron_lab.engine.keywords import from_keywords
from perceptron_lab.engine.problem import Problem
from perceptron_lab.engine.run import Run
from perceptron_lab.formulas import apply
from perceptron_lab.learning import stopping
from perceptron_lab.learning.parts import Rule
from perceptron_lab.learning.visiting import ORDERS

ON_CARD = torch.cuda.is_available()
DEVICE = "cuda:0" if ON_CARD else "cpu"
GROUPS = (150, 1, 2, 33, 1, 5) if ON_CARD else (5, 1, 2)
if not ON_CARD:
    os.environ["TRITON_INTERPRET"] = "1"  # Triton reads this on import, and no other test imports it
host = pytest.importorskip("perceptron_lab.backends.cuda.backend")
checked = pytest.importorskip("perceptron_lab.backends.cuda.checked")

# The interpreter computes with NumPy, also in the threads whose results are dropped.
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

SHAPES = [
    parity.Case("perceptron", 1, 1, whole_numbers=True, recipe={"stop": "never"}),
    parity.Case("delta", 60, 7, recipe={"dtype": "float32", "stop": "never"}),
    parity.Case("perceptron", 4096, 3, whole_numbers=True, recipe={"dtype": "float32"}),
    parity.Case("hinge", 784, 3, whole_numbers=True, recipe={"keep": "pocket"}),
]


@pytest.fixture(scope="module", autouse=True)
def brisk_interpreter():
    with pytest.MonkeyPatch.context() as patch:
        patch_language_once(patch.setattr)
        yield


@pytest.fixture
def backend():
    return host.TritonBackend(DEVICE)


def results_of(backend, case, **sizes):
    return Run(*parity.set_up(backend, case, **sizes)).finish().results()


@pytest.mark.parametrize("case", parity.CASES + SHAPES, ids=str)
def test_it_agrees_with_the_reference(backend, case):
    parity.check_against_reference(backend, case, group_sizes=GROUPS)


@pytest.mark.parametrize(
    "case", parity.CASES + parity.FURTHER_CASES if ON_CARD else parity.CASES[1::9] + parity.FURTHER_CASES[:3], ids=str
)
def test_the_trial_of_a_right_kernel_raises_no_alarm(case):
    backend = checked.CheckedTritonBackend(DEVICE)
    parity.check_agreement(backend, EagerBackend(DEVICE), case, group_sizes=(1,), max_epochs=3)


@pytest.mark.parametrize("case", parity.CASES + SHAPES if ON_CARD else parity.CASES[1::5], ids=str)
def test_rows_are_independent_of_their_batch(backend, case):
    sizes = {"group_sizes": (5000, *GROUPS), "max_epochs": 40} if ON_CARD else {"group_sizes": (33, 1, 2)}
    parity.check_rows_are_independent(backend, case, **sizes)


@pytest.mark.skipif(not ON_CARD, reason="needs a GPU")
@pytest.mark.parametrize("case", parity.CASES, ids=str)
def test_plain_torch_on_the_card(case):
    parity.check_against_reference(EagerBackend(DEVICE), case)
    parity.check_rows_are_independent(EagerBackend(DEVICE), case, group_sizes=GROUPS)


@pytest.mark.parametrize("case", [parity.CASES[index] for index in (0, 1, 2, 6, 11, 12, 14, 16)], ids=str)
def test_it_agrees_with_the_cpu(backend, case):
    ours = results_of(backend, case, group_sizes=GROUPS)
    theirs = results_of(open_backend("cpu", case.features), case, group_sizes=GROUPS)
    for name in ("status", "epochs", "weights", "train_loss"):
        np.testing.assert_allclose(ours[name], theirs[name], rtol=0 if case.whole_numbers else 1e-7, atol=1e-12)


@pytest.mark.parametrize("order", ["shuffled", "random"])
def test_short_rounds_and_small_order_tables_change_no_bit(backend, monkeypatch, order):
    case = parity.Case("hinge", schedule="inverse_epoch", recipe={"order": order, "keep": "average"})
    at_once = results_of(backend, case)
    for name, value in {"ROUND_STEPS": 1, "ROUND_EPOCHS": 2, "ORDER_ENTRIES": 2 * case.samples}.items():
        monkeypatch.setattr(host, name, value)
    parity.check_against_reference(backend, case)
    for name, values in results_of(backend, case).items():
        assert values.tobytes() == at_once[name].tobytes(), name


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_diverged_model_leaves_its_neighbours_alone(backend, dtype):
    problem, recipe, rows, *rest = parity.set_up(
        backend, parity.Case("delta", recipe={"dtype": dtype, "stop": "never"})
    )
    rates = np.array([0.01, 5.0, 0.01, 1e30, 0.01, 0.01, 0.01, 0.01])
    wild, calm = (Run(problem, recipe, rows | {"lr": lr}, *rest).finish().results() for lr in (rates, np.full(8, 0.01)))
    assert (wild["status"] == np.where(rates > 1, stopping.DIVERGED, stopping.MAX_EPOCHS)).all()
    assert wild["weights"][rates < 1].tobytes() == calm["weights"][rates < 1].tobytes()


@pytest.mark.parametrize("case", parity.FURTHER_CASES, ids=str)
def test_further_options_agree_with_plain_torch(backend, case):
    parity.check_agreement(backend, EagerBackend(DEVICE), case, group_sizes=GROUPS)


@pytest.mark.parametrize("rule", OWN_RULES.values(), ids=OWN_RULES)
def test_a_users_own_rule_means_the_same_on_all_three_back_ends_as_in_numpy(backend, rule):
    case = parity.Case(Rule(rule, "zero_one", "never"), samples=6, recipe={"order": "fixed", "fit_bias": False})
    for trainer in (backend, EagerBackend(DEVICE), open_backend("cpu", 3)):
        problem, _, rows, start, _ = arguments = parity.set_up(trainer, case, group_sizes=(1,), max_epochs=1)
        weights, numbers = start[0, 0].copy(), {key.removeprefix("rule."): each[0] for key, each in rows.items()}
        for x, target in zip(trainer.to_host(problem.train.x)[0], problem.targets[0, 0], strict=True):
            known = {"score": weights @ x, "target": target, "output": np.sign(weights @ x), "norm": x @ x, **numbers}
            weights += rows["lr"][0] * apply(rule, np, {name: float(each) for name, each in known.items()}) * x
        np.testing.assert_allclose(Run(*arguments).finish().results()["weights"][0, 0], weights, rtol=1e-11)


@pytest.mark.parametrize("order", ["shuffled", "random"])
def test_orders_are_those_of_the_reference(backend, order):
    seeds, epochs = [0, 1, 2**40], range(2**32, 2**32 + 50)
    keys = seeding.stream_keys(backend.asarray(seeds), seeding.Purpose.ORDER)
    table = backend.to_host(backend.orders(ORDERS[order], 13, keys, epochs.start, epochs.stop))[:-1].reshape(50, 13, 3)
    expected = [[reference.visiting_order(order, seed, epoch, 13) for seed in seeds] for epoch in epochs]
    assert table.mT.tolist() == expected


def test_random_streams_and_generated_data_are_those_of_the_cpu(backend):
    cpu, seeds = open_backend("cpu", 5), np.array([0, 1, 2**40])
    ours, theirs = (Streams(each, seeds).draw(seeding.uniform, seeding.Purpose.START, 99) for each in (backend, cpu))
    np.testing.assert_array_equal(backend.to_host(ours), theirs)
    options = {"samples": 30, "test_samples": 0, "resample": True, "features": 5, "margin": 0.1, "noise": 0.2}
    ours, theirs = (Generated("teacher", options).draw(Streams(each, seeds))[0] for each in (backend, cpu))
    np.testing.assert_allclose(backend.to_host(ours.x), theirs.x, rtol=0, atol=1e-13)
    np.testing.assert_array_equal(backend.to_host(ours.y), theirs.y)


@pytest.mark.parametrize(
    ("features", "capability", "platform", "has_triton", "words"),
    [
        (4096, (8, 0), "linux", True, "Triton kernel"),
        (4097, (9, 0), "linux", True, "plain torch because there are over 4096 features"),
        (2, (7, 5), "linux", True, "plain torch because the kernel needs"),
        (2, (9, 0), "win32", True, "plain torch because Triton needs Linux"),
        (2, (9, 0), "linux", False, "plain torch because Triton is not installed"),
    ],
)
def test_the_description_says_what_runs(monkeypatch, features, capability, platform, has_triton, words):
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda device: "a card")
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capability)
    monkeypatch.setattr(cuda, "sys", SimpleNamespace(platform=platform))
    monkeypatch.setenv("CC", "cc")
    if not has_triton:
        monkeypatch.setitem(sys.modules, "triton", None)
    assert cuda.open_cuda("cuda:0", features).description.startswith(f"cuda:0 (a card), {words}")


@pytest.mark.parametrize(
    ("name", "keep"), [("teacher", "last"), ("blobs", "last"), ("boolean", "last"), ("teacher", "best_validation")]
)
def test_fresh_samples_train_as_on_the_cpu(backend, name, keep):
    data = open_dataset(configuration.defaults("dataset", name) | {"samples": 6, "validation_samples": 9}, True)

    def weights(trainer):
        streams, rows = Streams(trainer, np.arange(2)), {"seed": np.arange(4) // 2, "draw": np.arange(4) // 2}
        train, _, validation = data.draw(streams)
        later_epochs = partial(data.epochs, streams)
        problem = Problem(trainer, train, 2, "float64", {"validation": validation}, later_epochs=later_epochs)
        keywords = {"rule": "passive_aggressive", "max_epochs": 4, "lr": [0.1, 0.2] * 2, "keep": keep}
        learner, numbers = from_keywords(keywords)
        start, watched = np.zeros((4, 1, problem.features + 1)), np.zeros(4, bool)
        return Run(problem, learner.suited_to(2, True), numbers | rows, start, watched).finish().results()["weights"]

    for other in (backend, EagerBackend(DEVICE)):
        np.testing.assert_allclose(weights(other), weights(open_backend("cpu", 3)), rtol=1e-9)
