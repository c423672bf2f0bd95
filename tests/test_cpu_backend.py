import collections
import itertools

import numpy as np
import parity
import pytest
import reference
from scipy import stats

from perceptron_lab import PerceptronBatch, seeding
from perceptron_lab.backends import open_backend
from perceptron_lab.backends.cpu import visiting_order
from perceptron_lab.backends.cpu.codegen import functions as xp
from perceptron_lab.backends.cpu.codegen.compiler import compiled
from perceptron_lab.backends.cpu.codegen.vectors import KINDS, Memory, loop
from perceptron_lab.backends.cpu.kernel import screening
from perceptron_lab.backends.cpu.schedule import block_kinds
from perceptron_lab.backends.cpu.schedule.packing import Costs
from perceptron_lab.engine.run import Run
from perceptron_lab.learning import rules
from perceptron_lab.learning.parts import Rule
from perceptron_lab.learning.visiting import ORDERS

# Groups that fill, part fill and overflow every kind of block.
GROUPS = (70, 1, 2, 11, 1, 5, 1)

pytestmark = pytest.mark.usefixtures("every_layout", "bounds_checks")


def cpu(threads=2):
    return open_backend("cpu", 1, threads)


@pytest.mark.parametrize("case", parity.CASES, ids=str)
def test_every_block_agrees_with_the_reference_and_with_the_others(case):
    parity.check_against_reference(cpu(), case, group_sizes=GROUPS)
    parity.check_rows_are_independent(cpu(), case, group_sizes=GROUPS, max_epochs=40)


@pytest.mark.parametrize("case", parity.FURTHER_CASES, ids=str)
def test_further_options_agree_with_plain_torch_in_every_block(case):
    parity.check_agreement(cpu(), open_backend("cpu", 1, eager=True), case, group_sizes=(21, 1, 3, 1))
    parity.check_rows_are_independent(cpu(), case, group_sizes=(21, 1, 3, 1), max_epochs=40)


def test_wide_models_agree_in_every_block():
    case = parity.Case("delta", features=203, samples=9)
    parity.check_against_reference(cpu(), case, group_sizes=(21, 1, 3))
    parity.check_rows_are_independent(cpu(), case, group_sizes=(21, 1, 3))


@pytest.mark.parametrize("case", [parity.CASES[3], parity.CASES[6], parity.CASES[13]], ids=str)
def test_threads_and_chunks_leave_no_trace(case, monkeypatch):
    usual = Run(*parity.set_up(cpu(), case, (300, 40, 1), 200)).finish()
    monkeypatch.setattr("perceptron_lab.engine.run.CHUNK_SECONDS", 0)
    epoch_by_epoch = Run(*parity.set_up(cpu(threads=1), case, (300, 40, 1), 200)).finish()
    np.testing.assert_equal(usual.results(), epoch_by_epoch.results())
    np.testing.assert_equal(usual.history(), epoch_by_epoch.history())


@pytest.mark.parametrize(
    "case",
    [
        parity.Case("perceptron", 2, 45, whole_numbers=True, recipe={"order": "random"}),
        parity.Case("perceptron", 9, 70, tie="mistake", recipe={"order": "fixed", "dtype": "float32"}),
        parity.Case("hinge", 20, 33, schedule="inverse_scaling", recipe={"keep": "average"}),
        parity.Case("passive_aggressive", 7, 64, recipe={"fit_bias": False, "keep": "pocket"}),
        parity.Case(
            Rule(lambda xp, score, target, margin: xp.where(target * score <= 2 * margin, 5 * target, 0), "hinge"),
            6,
            40,
        ),
        parity.Case(
            Rule(lambda xp, score, target: xp.where(-score * target > 0.25, target - score, 0), "zero_one"), 5, 40
        ),
    ],
    ids=str,
)
def test_screening_changes_no_bit(case, monkeypatch):
    """Badly scaled columns on a grid of tenths: long runs, and many scores within rounding of zero."""

    def results(mistake_cost):
        monkeypatch.setattr("perceptron_lab.backends.cpu.costs_of", lambda *job: Costs(mistake_cost, 0.0, 1.0, 1.0))
        problem, _, rows, start, _ = arguments = parity.set_up(cpu(), case, (9, 1, 30), max_epochs=1500)
        problem.train.x[:] = np.round(problem.train.x * np.geomspace(0.3, 30, case.features) + 3, 1)
        rows["lr"][:3], start[3:6] = [1e-25, 1e-9, 1e6], 0
        run = Run(*arguments).finish()
        return run.results(), run.history(), problem.backend._gram is not None

    never, always = results(1e9), results(1e-9)
    assert (never[2], always[2]) == (False, True)
    np.testing.assert_equal(never[:2], always[:2])
    # Now models move in and out of screening, and take each other's caches.
    monkeypatch.setattr("perceptron_lab.backends.cpu.schedule.launch.CACHED_MARGINS", 400)
    for mistake_cost in (1e-9, 2.5):
        np.testing.assert_equal(results(mistake_cost), always)


@pytest.mark.parametrize(
    "case",
    [
        parity.Case("logistic", 2, 70),
        parity.Case("delta", 70, 50, classes=0),
        parity.Case("passive_aggressive", 5, 50),
        parity.Case("perceptron", 2, 60, recipe={"order": "random"}),
    ],
    ids=str,
)
def test_a_pass_that_ends_early_gives_the_right_verdict(case):
    parity.check_against_reference(cpu(), case, group_sizes=(9, 1, 1), max_epochs=30)


def test_a_quantity_is_never_screened():
    run = Run(*parity.set_up(cpu(), parity.Case(Rule(rules.perceptron, "squared"), classes=0)))
    assert not screening.can_screen(run.job.algorithm, run.job.train)


def test_registers_of_any_width_give_the_same_bits(monkeypatch):
    case, by_width = parity.CASES[6], []
    for lanes in (2, 8):
        monkeypatch.setattr(block_kinds, "register_lanes", lambda scoring, lanes=lanes: lanes)
        by_width.append(Run(*parity.set_up(cpu(), case, GROUPS)).finish().results())
    np.testing.assert_equal(*by_width)


def test_shuffles_of_four_rows_are_uniform_over_seeds_and_over_epochs():
    keys = seeding.stream_keys(np.arange(4800), seeding.Purpose.ORDER)
    for draws in (((key, 0) for key in keys), ((keys[0], epoch) for epoch in range(4800))):
        counts = collections.Counter(tuple(visiting_order(ORDERS["shuffled"], key, 4, e)) for key, e in draws)
        assert set(counts) == set(itertools.permutations(range(4)))
        assert stats.chisquare(list(counts.values())).pvalue > 0.001


@pytest.mark.parametrize("order", ["shuffled", "random", "fixed"])
def test_orders_are_the_references(order):
    key = seeding.stream_keys(np.array([2**62 + 5]), seeding.Purpose.ORDER)[0]
    assert visiting_order(ORDERS[order], key, 37, 9).tolist() == reference.visiting_order(order, 2**62 + 5, 9, 37)


@pytest.mark.parametrize(
    ("distribution", "law"), [(seeding.normal, stats.norm()), (seeding.uniform, stats.uniform(-1, 2))]
)
def test_random_numbers_follow_their_formula_and_their_law(distribution, law):
    keys = seeding.stream_keys(np.arange(200), seeding.Purpose.TRAIN)
    drawn = cpu().random(distribution, keys, 101)
    np.testing.assert_allclose(drawn, distribution(np, seeding.bits(keys[:, None], np.arange(101))), atol=1e-14)
    assert stats.kstest(drawn.ravel(), law.cdf).pvalue > 0.001


def elementwise(name, dtype, scratch, values, count, *unused):
    array = Memory(values, KINDS[dtype])
    with loop(0, count, 8) as first:
        array[first] = getattr(xp, name)(array.vector(first, 8))


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("exp", np.r_[np.linspace(-80, 80, 995), -1e4, 1e4, np.inf, -np.inf, np.nan]),
        ("log", np.r_[np.geomspace(1e-30, 1e30, 995), 1, 0, -1, np.inf, np.nan]),
        ("cos", np.linspace(-10, 10, 1000)),
    ],
)
def test_vector_functions_are_as_good_as_numpys(name, values, dtype):
    ours, eps = values.astype(dtype), np.finfo(dtype).eps
    with np.errstate(all="ignore"):
        expected = getattr(np, name)(ours)
    compiled(elementwise, name, dtype).call(0, ours, len(ours), 0, 0, 0)
    np.testing.assert_allclose(ours, expected, rtol=4 * eps, atol=4 * eps * (name == "cos"))


def test_the_kernel_cache_notices_a_change_outside_the_rules_own_text():
    strength = [1.0]

    def rule(xp, target):
        return strength[0] * target

    def learned():
        model = PerceptronBatch(1, 1.0, rule=rule, init="zeros", stop="never", max_epochs=1)
        return model.fit([[1.0], [-2.0]], [1, -1]).weight.item()

    assert learned() == 3
    strength[0] = 5.0
    assert learned() == 15
