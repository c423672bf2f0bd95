"""What a sweep concludes: its best rate, when none is named, and the sentences beside it."""

import math
import re

import numpy as np
import pandas as pd
import pytest

import perceptron_lab
from perceptron_lab import InputError
from perceptron_lab.analysis import evidence, findings, theory
from perceptron_lab.analysis.comparison import Sampling, mean_interval, ties
from perceptron_lab.analysis.rows import RowMap
from perceptron_lab.report import overview

RATES = "lr=logspace(-4.5,-0.5,25)"


def said(done):
    """All its sentences."""
    explained = (sentence for _, sentence in overview.explanations(done.outcome))
    return " ".join([*findings.data_findings(done.outcome), *explained, *map(str, done.outcome.winners)])


def test_the_default_study_tells_the_delta_rules_whole_story(lab):
    printed = lab("sweep 'seed=range(64)' hydra.run.dir=run").out
    done = perceptron_lab.load("run")
    best = done.best(rule="delta", init="zeros")
    assert 0.002 <= best.lr <= 0.005
    assert best.interval[0] <= best.value <= best.interval[1]
    assert best.value == pytest.approx(340, rel=0.1)
    assert done.summary.query("rule == 'delta' and lr > 0.0146")["share_converged"].max() < 0.1
    story = done.outcome.regimes[done.outcome.groups[2]].drop_duplicates().tolist()
    assert story == ["too slow", "converged", "hovering", "diverged"]
    assert re.search(rf"delta, zeros +loss_gap \(tol 0.001, hold 5\) +{best.lr:.3g} ", printed)
    assert re.search("perceptron, zeros +clean_epoch +any ", printed)
    assert f"<td>{best.lr:.3g}</td>" in (done.path / "report.html").read_text()
    with pytest.raises(InputError, match="cannot be ranked together"):
        done.best()


@pytest.mark.parametrize("dataset", ["iris", "teacher", "regression"])
def test_the_best_rate_stays_at_its_goal(sweep, dataset):
    common = f"dataset={dataset} rule=delta init=zeros seed=range(40)"
    best = sweep(f"{common} {RATES}").best()
    later = sweep(f"{common} stop=never max_epochs=2000", lr=best.lr).results["train_loss"]
    least = sweep(f"{common.replace('zeros', 'least_squares')} lr=1e-30 max_epochs=1").results["train_loss"]
    constant = sweep(f"{common} lr=1e-30 max_epochs=1").outcome.groups[0].constant
    assert np.median((later - least) / (constant - least)) < 3e-3


def test_a_rate_that_only_hovers_is_not_called_best(sweep):
    rng = np.random.default_rng(0)
    claims = rng.exponential(25, (63, 1)).round()
    done = sweep(
        f"rule=delta init=zeros {RATES} seed=range(20)", data=(claims, 3.4 * claims[:, 0] + rng.normal(20, 35, 63))
    )
    assert (done.best().verdict, done.best().lr) == ("not converged", None)
    assert re.search("It hovers at lr .* try a rate that decays .* or a larger tol", said(done))


def test_a_short_last_batch_does_not_slow_a_large_batch_size(sweep):
    done = sweep("dataset=teacher rule=delta batch_size=8,16,32 lr=logspace(-3,0.5,15) seed=range(200)")
    bests = [done.best(batch_size=size) for size in (8, 16, 32)]
    assert [best.lr for best in bests] == pytest.approx([0.0316, 0.1, 0.178], rel=0.5)
    assert [best.value for best in bests] == pytest.approx([20, 20, 20], abs=3)


def test_the_plan_shows_every_key_that_shapes_the_result(lab):
    printed = lab("sweep experiment=null dataset=teacher,double_moon batch_size=4 max_epochs=2").out
    for words in ("teacher (samples=100", "margin=0.1", "double_moon (samples=200", "last_batch=equal", "scale=1"):
        assert words in printed


@pytest.mark.parametrize(
    ("overrides", "verdict", "words"),
    [
        (f"dataset=xor rule=delta {RATES}", "no better than a constant", "squared loss is 1. Try other features."),
        ("rule=delta init=zeros lr=logspace(-4,-3,3)", "grid's edge", "largest rate tried, 0.001. Try 'lr=logspace"),
        ("rule=delta init=zeros lr=0.003,0.005,0.007", "grid's edge", "smallest rate tried, 0.003"),
        (f"dataset=breast_cancer rule=delta {RATES}", "diverged", "smaller rates, as in 'lr=logspace(-9,-5,13)'"),
        ("dataset=random_labels dataset.test_samples=50 lr=0.1,1,10", "no better than a constant", "clearly beats"),
        ("dataset=regression rule=delta dataset.test_samples=9 lr=1e-8,1e-7", "no better than a constant", "clearly"),
        ("init=zeros lr=0.1,1", "any", "From zero weights the rate cannot matter"),
    ],
)
def test_a_best_rate_is_withheld_with_the_reason(sweep, overrides, verdict, words):
    done = sweep(f"{overrides} seed=range(30)")
    assert done.best().verdict == verdict
    assert (done.best().lr is None) == (verdict != "any")
    assert words in said(done)


def test_one_winner_for_the_table_the_findings_and_python_however_many_groups(sweep):
    done = sweep(
        "dataset=wine dataset.standardize=true dataset.folds=3 rule=hinge rule.margin=logspace(-2,1,60) "
        "lr=logspace(-3,0,4) seed=0,1 max_epochs=10"
    )
    best = done.best()
    assert best.value == done.summary["mean_test_error"].min()
    assert [str(winner) for winner in done.outcome.winners] == [str(best)]
    (row,) = (row for row in overview.best_rate_table(done.outcome) if row["group"] == best.group.label)
    assert best.group.rate_text(best.leader["lr"]) in row["best lr"]
    assert len(best.ties) > 10
    assert "test error" not in said(done) + str(row)
    assert "no test of it" in str(best)


def test_a_winner_by_a_few_images_on_one_seed_has_an_interval_and_ties():
    best = perceptron_lab.sweep("experiment=digits", views=False).best()
    assert best.interval[1] - best.interval[0] > 0.04
    assert len(best.ties) == 2


def test_folds_of_lopsided_classes_are_no_better_than_a_constant(sweep):
    rng = np.random.default_rng(0)
    data = rng.normal(size=(400, 3)), rng.random(400) < 0.05
    assert sweep("dataset.folds=5 lr=0.01,0.1,1 keep=average max_epochs=5", data=data).best().verdict == (
        "no better than a constant"
    )


def test_repeating_folds_does_not_shrink_the_interval_to_nothing(sweep):
    best = sweep("dataset=breast_cancer dataset.standardize=true dataset.folds=5 seed=range(60) max_epochs=3").best()
    assert best.interval[1] - best.interval[0] >= 2 * 1.96 * math.sqrt(best.value * (1 - best.value) / 569)


def test_paired_ties_keep_an_equal_setting_and_drop_a_worse_one():
    rng = np.random.default_rng(0)
    kept = []
    for _ in range(1000):
        values = rng.normal(size=12) * 10 + rng.normal(size=(5, 12)) + np.array([[0], [0], [0], [0], [3]])
        kept.append(ties(values, values.mean(axis=1).argmin(), Sampling()))
    assert np.mean(kept, axis=0)[0] >= 0.95
    assert np.mean(kept, axis=0)[4] < 0.01  # unpaired, the noise that they share would hide it
    ends = mean_interval(np.array([2.0]), np.array([3**-0.5]), np.array([3]), Sampling())
    assert ends.ravel() == pytest.approx((-0.4841, 4.4841), abs=1e-4)


def test_held_out_winners_are_compared_like_with_like(sweep):
    done = sweep("dataset=regression dataset.test_samples=50 rule=delta,l1 lr=0.001,0.01")
    assert [winner.criterion for winner in done.outcome.winners] == ["held-out squared loss", "held-out absolute loss"]
    lines = sweep("dataset=line dataset.test_samples=1000 seed=range(200) max_epochs=5")
    assert lines.outcome.groups[0].constant == pytest.approx(0.2995, abs=1e-4)


def test_a_stability_limit_holds_for_the_draws_and_the_batch_that_it_is_given_for(sweep):
    done = sweep("dataset=teacher rule=delta batch_size=1,32,full lr=logspace(-2,0.5,60) seed=range(20) stop=never")
    online, between, full = map(findings.stability_limit, done.outcome.groups)
    diverged = done.results.query("status == 'diverged'")
    assert between is None
    assert diverged.query("batch_size == '1'")["lr"].min() > online.low
    assert diverged.query("batch_size == 'full'")["lr"].min() > full.low
    assert done.results.query("batch_size == 'full' and lr > 1.02 * @full.high")["status"].eq("diverged").all()
    assert f"For the 20 draws, theory puts the limit at {full.low:.4g} to {full.high:.4g}." in said(done)


@pytest.mark.parametrize(
    ("overrides", "sentence"),
    [
        ("dataset=xor", "not separable, so no rate can converge"),
        ("dataset=and fit_bias=false", "No plane through the origin separates"),
        ("dataset=breast_cancer max_epochs=5", "Try a larger max_epochs, or dataset.standardize=true"),
        ("dataset=random_labels dataset.samples=42 seed=range(20)", "Of the 20 draws, "),
        ("dataset.classes=[versicolor,virginica] dataset.folds=5 seed=1 max_epochs=50", "5 draws, 3 cannot be"),
        ("rule=delta init=zeros lr=1e-5", "still falling"),
        ("rule=l1 init=zeros lr=0.01 seed=range(4)", "goes up and down"),
        ("rule=delta init=zeros lr=0.01 order=fixed max_epochs=9000", "levels off above its goal"),
        ("rule=delta dataset.columns=[0,2] batch_size=full reduction=sum lr=1", "puts the limit at 0.0004939"),
        ("rule=delta dataset=four_points fit_bias=false order=fixed lr=0.01,0.05,0.08,1", "0.05 and 1, with islands"),
        ("rule=delta dataset=four_points fit_bias=false order=fixed lr=0.01,0.05,0.08", "diverge at lr 0.05. "),
        ("rule=delta lr=0.1,0.10001,0.00001 max_epochs=5", "0.1 to 0.10001"),
    ],
)
def test_sentences(sweep, overrides, sentence):
    assert sentence in said(sweep(overrides))


def test_theory_is_not_applied_to_a_users_rule_of_the_same_name(sweep):
    def delta(xp, score, target):
        return 100 * (target - score)

    assert "heory" not in said(sweep("lr=1e-6,0.01", rule=delta))


def test_theory_is_bounded_and_never_costs_the_results(sweep, monkeypatch, caplog):
    assert "separable" in said(sweep("dataset=teacher dataset.samples=20 dataset.features=100000"))
    assert "too large" in said(sweep("dataset=teacher dataset.samples=3000 dataset.features=400 max_epochs=1"))
    monkeypatch.setattr(evidence, "SECONDS", 0)
    assert "too large" in said(sweep("dataset=wine max_epochs=1"))

    def fail(design):
        raise MemoryError

    monkeypatch.setattr(theory, "radius", fail)
    assert len(sweep("seed=0,1", views=True).results) == 2
    assert "The results are whole" in caplog.text


def test_a_summarys_row_is_never_another_settings_model(sweep):
    done = sweep("dataset.test_fraction=0.5 rule=perceptron,hinge lr=1e-6,1e-5,0.1 seed=3,4,5 max_epochs=3")
    errors = done.summary["mean_test_error"]
    by_rule = done.summary.groupby("rule")["mean_test_error"].idxmin()
    for row in (errors[3:].idxmin(), by_rule["hinge"], done.summary.iloc[5], done.best(rule="hinge")):
        model = done.model(row)
        assert (model.learner.rule.name, model.lr.item(), model.seed.item()) == ("hinge", 0.1, 3)
    assert done.model(5).seed.item() == done.results["seed"][5] == 4


def test_float32_gives_float64s_verdict_on_dependent_columns(sweep):
    rng = np.random.default_rng(0)
    for _ in range(5):
        x = rng.normal(size=(30, 2))
        data = np.column_stack([x, x.sum(axis=1)]), x[:, 0] + rng.normal(size=30)
        statuses = sweep("rule=delta batch_size=full dtype=float32,float64", data=data).results["status"]
        assert statuses.tolist() == ["converged"] * 2


@pytest.mark.parametrize(("features", "targets"), [(1e19, 1), (1, 1e-25), (1, 1e20)])
def test_data_beyond_float32_is_refused(sweep, features, targets):
    x = np.random.default_rng(0).normal(size=(30, 2))
    with pytest.raises(InputError, match="Rescale them, or use dtype=float64"):
        sweep("rule=delta dtype=float32", data=(x * features, x[:, 0] * targets))


def test_the_compared_runs_are_those_of_their_settings(sweep, monkeypatch):
    monkeypatch.setattr("perceptron_lab.api.planning.HOST_BATCH_BYTES", 5000)
    done = sweep("dataset.folds=3 rule=perceptron,hinge lr=0.1,1,2 seed=range(4) max_epochs=1")
    rows = done.outcome.rows.of_settings([4, 1], seeds=3)
    found = done.outcome.result_rows(rows, ["rule", "lr", "dataset.fold", "seed"])
    keys = [[rule, 1.0, fold, seed] for rule in ("hinge", "perceptron") for fold in range(3) for seed in range(3)]
    pd.testing.assert_frame_equal(found, pd.DataFrame(keys, columns=found.columns), check_dtype=False)


@pytest.mark.parametrize("step", [1, 2])
def test_the_map_of_rows_agrees_with_the_batches_however_many_are_finished(sweep, monkeypatch, step):
    monkeypatch.setattr("perceptron_lab.api.planning.HOST_BATCH_BYTES", 1500)
    plan = sweep("dataset.folds=2 rule=perceptron,hinge lr=0.1,1,2,3,4,5,6 seed=range(3) max_epochs=1").outcome.plan
    batches = list(plan.batches())[::step]
    assert any(batch.rows.start % 7 for batch in batches)
    settings = np.concatenate([batch.section.first_setting + batch.places()[1] for batch in batches])
    rows = RowMap(batches)
    for setting in range(plan.settings):
        assert rows.of_settings([setting]).tolist() == np.flatnonzero(settings == setting).tolist()
    runs = [(batch.section, batch.fold, row) for batch in batches for row in batch.rows]
    located = map(rows.locate, range(rows.count))
    assert [(batch.section, batch.fold, *batch.rows) for batch in located] == runs


def test_a_sweeps_result_offers_what_the_manual_shows(sweep):
    public = {name for name in dir(sweep("max_epochs=1")) if not name.startswith("_")}
    assert public == {"results", "summary", "history", "path", "partial", "best", "chart", "model", "outcome"}
