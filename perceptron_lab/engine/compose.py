"""Turns a learner's options into the `Algorithm` that a back end compiles. Below here, no option has a name."""

import functools

from perceptron_lab.backends.algorithm import MISTAKE, Algorithm, Scoring
from perceptron_lab.engine.problem import Problem
from perceptron_lab.engine.reviews import Reviewer
from perceptron_lab.learning import ending, stopping, visiting
from perceptron_lab.learning.graph import Graph, graph_of, input_node
from perceptron_lab.learning.learner import PLAIN_STEP, Learner
from perceptron_lab.learning.threshold import threshold_of

NO_BUDGET = 2**62
WEIGHTED_MISTAKE = Graph.of(MISTAKE.value * input_node("sample_weight"))


def algorithm_for(learner: Learner, problem: Problem) -> Algorithm:
    """The learner's formulas, traced for this data."""
    scoring = _scoring_for(learner, problem)
    rule = learner.rule_graph(problem.is_weighted)
    step = learner.step_graph()
    keeper = learner.keeper
    reviewer = _reviewer_for(learner, problem, scoring.loss, rule, step)
    is_batched = learner.batch_of(problem.samples) > 1
    divisor = visiting.divisor_for(learner.reduction, learner.last_batch) if is_batched else visiting.by_one
    reviews_each_update = keeper.asks_for("train_cost") and learner.pocket_every == "update"
    asked_criteria = [name for name in ("goal", "tol") if name in reviewer.test.inputs]
    return Algorithm(
        scoring=scoring,
        rule=rule,
        threshold=threshold_of(rule, scoring.output) if problem.task.is_classification else None,
        step=step,
        order=visiting.ORDERS[learner.order],
        is_batched=is_batched,
        divisor=graph_of(divisor, whole=True),
        has_factors=not learner.schedule.traits.is_constant,
        has_fresh_samples=bool(problem.later_epochs),
        snapshots_by_step=learner.history_every != "epoch",
        may_step=graph_of(ending.may_step, whole=True) if reviewer.has_budgets else None,
        kept_after_step=graph_of(keeper.after_step) if keeper.after_step else None,
        after_update=reviewer.after_update if reviews_each_update else None,
        after_epoch=reviewer.after_epoch,
        can_converge=bool(reviewer.test.inputs),
        limits=tuple(limits_of(learner)),
        criteria=("ceiling", "safe_length", *asked_criteria),
        review_state=reviewer.state,
    )


def limits_of(learner: Learner) -> dict[str, int]:
    """The whole numbers that end a run. They are no part of a kernel, so changing one compiles nothing."""
    return {
        "hold": learner.epochs_to_hold,
        "max_epochs": learner.max_epochs,
        "max_steps": learner.max_steps or NO_BUDGET,
        "max_updates": learner.max_updates or NO_BUDGET,
    }


def ridge_option(learner: Learner) -> str:
    """The option that scales |w|^2, where the stop test's goal is that of the penalized loss; or else no text."""
    return "penalty.alpha" if learner.is_ridge and stopping.asks_for(learner.stop, "goal") else ""


def _scoring_for(learner: Learner, problem: Problem) -> Scoring:
    return Scoring(
        loss=learner.loss_graph(problem.is_weighted),
        output=learner.output_graph(),
        options=tuple(learner.numbers),
        features=problem.features,
        fit_bias=learner.fit_bias,
        one_vs_rest=problem.task.is_multiclass,
        dtype=learner.dtype,
        optimizer_state=tuple(learner.state_names()),
        is_sparse=problem.train.is_sparse,
    )


def _reviewer_for(learner: Learner, problem: Problem, loss: Graph, rule: Graph, step: Graph) -> Reviewer:
    mistake = WEIGHTED_MISTAKE if problem.is_weighted else MISTAKE
    order = visiting.ORDERS[learner.order]
    may_pass_over_samples = order is not None and not order.is_shuffle
    reviewer = Reviewer(
        stop_test=stopping.STOP_TESTS.part(learner.stop).function,
        stores=learner.keeper.stores,
        loss=loss,
        cost=loss if problem.task.is_regression else mistake,
        rule=rule,
        loss_can_grow=learner.loss.can_grow,
        clean_epoch_may_hide_updates=may_pass_over_samples or step != PLAIN_STEP,
        ridge=ridge_option(learner),
        has_budgets=bool(learner.max_steps or learner.max_updates),
    )
    return _first_equal_to(reviewer)


@functools.lru_cache(maxsize=256)
def _first_equal_to(reviewer: Reviewer) -> Reviewer:
    """It has traced its reviews already, which would otherwise cost each `partial_fit` a millisecond."""
    return reviewer
