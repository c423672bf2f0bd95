"""Cases that every back end must train just as the plain reference does."""

from dataclasses import dataclass, field

import numpy as np
import reference

from perceptron_lab.datasets.record import Samples
from perceptron_lab.engine.keywords import from_keywords
from perceptron_lab.engine.problem import Problem
from perceptron_lab.engine.run import Run
from perceptron_lab.learning.stopping import STATUS_NAMES


@dataclass(frozen=True)
class Case:
    rule: str
    features: int = 3
    samples: int = 13
    classes: int = 2
    tie: str = "negative"
    schedule: str = "constant"
    whole_numbers: bool = False  # then ties occur, and every back end must agree exactly
    recipe: dict = field(default_factory=dict)

    def __str__(self):
        words = [
            self.rule if isinstance(self.rule, str) else getattr(self.rule, "function", self.rule).__name__,
            f"{self.samples}x{self.features}",
            f"{self.classes}classes",
            self.tie,
            self.schedule,
        ]
        return "-".join(words + [str(value) for value in self.recipe.values()])


CASES = [
    Case("perceptron", whole_numbers=True, recipe={"order": "fixed"}),
    Case("perceptron", 2, tie="positive", whole_numbers=True, recipe={"order": "random", "dtype": "float32"}),
    Case("perceptron", 7, tie="mistake", whole_numbers=True, recipe={"fit_bias": False}),
    Case("perceptron", 67, 21, recipe={"keep": "average"}),
    Case("perceptron", 1, recipe={"keep": "pocket", "stop": "never"}),
    Case("perceptron", 5, classes=3, schedule="inverse_epoch"),
    Case("delta", 4, 17, recipe={"hold": 1}),
    Case("delta", 1, classes=0, recipe={"fit_bias": False, "keep": "pocket", "order": "fixed"}),
    Case("delta", 33, schedule="inverse_scaling", recipe={"stop": "small_step", "keep": "average"}),
    Case("delta", 2, classes=0, recipe={"batch_size": "full", "reduction": "sum", "stop": "never"}),
    Case("delta", 9, recipe={"dtype": "float32", "stop": "separated"}),
    Case("l1", 2, classes=0, recipe={"order": "random"}),
    Case("hinge", 16, whole_numbers=True, recipe={"order": "random"}),
    Case("hinge", 3, schedule="exponential", recipe={"batch_size": 4, "keep": "average", "stop": "loss_gap"}),
    Case("logistic", 8, recipe={"hold": 2}),
    Case("logistic", 130, 5, classes=4, schedule="inverse_scaling", recipe={"batch_size": 2, "stop": "small_step"}),
    Case("passive_aggressive", 6, schedule="inverse_epoch"),
    Case("delta", 2, recipe={"batch_size": 4, "last_batch": "own_mean", "hold": 2}),
    Case("hebb", 5, whole_numbers=True, recipe={"hold": 3}),
    Case("perceptron", 6, whole_numbers=True, recipe={"max_updates": 5, "keep": "pocket", "pocket_every": "update"}),
    Case("delta", 3, recipe={"max_steps": 9, "batch_size": 3, "keep": "average", "order": "shuffled_once"}),
    Case("adatron", 9, classes=3, recipe={"max_steps": 30}),
]

# These have oracles of their own. Here the back ends must agree with each other, histories included.
FURTHER_CASES = [
    Case("delta", 5, recipe={"optimizer": "momentum", "nesterov": True, "keep": "average", "history_every": 4}),
    Case("logistic", 37, classes=3, schedule="inverse_scaling", recipe={"optimizer": "adam", "batch_size": 4}),
    Case("hinge", 2, recipe={"optimizer": "rmsprop", "penalty": "l1", "alpha": 0.1, "max_updates": 7}),
    Case("delta", 7, classes=0, recipe={"optimizer": "adagrad", "penalty": "l2", "alpha": 0.1, "hold": 1}),
    Case("perceptron", 21, recipe={"optimizer": "spherical", "history_every": "log", "keep": "pocket"}),
    Case("perceptron", 3, recipe={"optimizer": "exponentiated", "fit_bias": False, "max_steps": 20}),
    Case(
        "logistic", 6, recipe={"class_weight": "balanced", "keep": "best_validation", "stop": "patience", "patience": 2}
    ),
]


def set_up(backend, case, group_sizes=(5, 1, 2), max_epochs=6):
    """Seeds 0, 1, ... have that many rows each, and a draw of their own."""
    rng = np.random.default_rng(7)
    shape = len(group_sizes), case.samples, case.features
    x = rng.integers(-3, 4, shape).astype(float) if case.whole_numbers else rng.normal(size=shape)
    scores = x @ rng.normal(size=(case.features, max(case.classes, 1)))
    noisy = scores[..., 0] + 0.1 * rng.normal(size=shape[:2])
    y = {0: noisy, 2: np.sign(noisy)}.get(case.classes, scores.argmax(-1).astype(float))

    keywords = {"rule": case.rule, "tie": case.tie, "schedule": case.schedule, "max_epochs": max_epochs, **case.recipe}
    learner, numbers = from_keywords(keywords)
    recipe, held_out = learner.suited_to(case.classes), {"validation": Samples(x[:, ::2] + 0.5, y[:, ::2])}
    problem = Problem(
        backend,
        Samples(x, y),
        case.classes,
        recipe.dtype,
        held_out if recipe.validates else {},
        bool(recipe.class_weight),
    )
    seeds = np.repeat(np.arange(len(group_sizes)), group_sizes)
    count, start_shape = len(seeds), (len(seeds), problem.heads, case.features + recipe.fit_bias)
    start = rng.integers(-1, 2, start_shape) / 2 if case.whole_numbers else rng.normal(size=start_shape) / 4
    rates = 2.0 ** rng.integers(-6, 2, count) if case.whole_numbers else 10 ** rng.uniform(-2.5, 0.2, count)
    if case.rule == "delta":
        rates = rates * 3 / case.features
    rows = {key: np.repeat(values, count) for key, values in numbers.items()}
    rows |= {"seed": seeds, "draw": seeds, "lr": rates, "tol": np.full(count, 0.1)}
    rows |= {"rule.margin": rng.choice([0.5, 1.0, 2.0], count)} if case.rule == "hinge" else {}
    return problem, recipe, rows, start, np.arange(count) % 3 == 0


def check_against_reference(backend, case, **sizes):
    problem, recipe, rows, starts, watched = arguments = set_up(backend, case, **sizes)
    run, margins = Run(*arguments).finish(), rows.get("rule.margin", np.ones(len(watched)))
    results, history = run.results(), run.history()
    x = backend.to_host(problem.train.x).astype(float)
    rounding = 1e-9 if recipe.dtype == "float64" else 2e-3
    for row, seed in enumerate(rows["seed"]):
        perceptron = reference.Perceptron(
            lr=rows["lr"][row], seed=int(seed), rule=case.rule, tie=case.tie, margin=margins[row],
            schedule={"name": case.schedule}, stop=recipe.stop, tol=0.1, order=recipe.order, fit_bias=recipe.fit_bias,
            batch_size=recipe.batch_size, reduction=recipe.reduction, keep=recipe.keep,
            max_epochs=recipe.max_epochs, regression=not case.classes, last_batch=recipe.last_batch,
            max_steps=recipe.max_steps, max_updates=recipe.max_updates, pocket_every=recipe.pocket_every,
            hold=case.recipe.get("hold", 5 if recipe.stop == "loss_gap" else 1),
        )  # fmt: skip
        heads = [
            perceptron.train(starts[row, head], reference.Data(x[seed], problem.targets[head, seed]))
            for head in range(problem.heads)
        ]
        statuses = {head["status"] for head in heads}
        worst = next(status for status in ("diverged", "max_epochs", "converged") if status in statuses)
        assert STATUS_NAMES[results["status"][row]] == worst
        assert results["epochs"][row] == max(head["epochs"] for head in heads)
        if worst == "diverged":
            continue
        if case.rule != "passive_aggressive":  # it lands exactly on the margin, where rounding decides
            assert results["updates"][row] == sum(head["updates"] for head in heads)
        weights = np.array([head["weights"] for head in heads])
        allowed = 0 if case.whole_numbers else rounding * abs(weights).max()
        np.testing.assert_allclose(results["weights"][row], weights, rtol=0, atol=allowed)
        loss = np.mean([head["train_loss"] for head in heads])
        np.testing.assert_allclose(results["train_loss"][row], loss, rtol=rounding, atol=rounding)
        if case.classes == 2:
            assert results["train_error"][row] == heads[0]["train_error"]
        elif case.classes:
            winners = (x[seed] @ weights[:, :-1].T + weights[:, -1]).argmax(1)
            assert results["train_error"][row] == np.mean(winners != problem.targets[:, seed].argmax(0))
        own = history["row"] == row
        assert own.sum() == results["epochs"][row] * watched[row]
        if own.any():
            assert history["updates"][own].sum() == results["updates"][row]
            assert history["train_loss"][own][-1] == results["train_loss"][row]
            if problem.heads == 1 and case.rule != "passive_aggressive":
                assert history["updates"][own].tolist() == heads[0]["by_epoch"]


def check_rows_are_independent(backend, case, **sizes):
    """Bit for bit: in the whole batch, in a part of it, and alone."""
    problem, recipe, rows, start, watched = arguments = set_up(backend, case, **sizes)
    together, count = Run(*arguments).finish().results(), len(start)
    for chosen in (np.arange(0, count, 3), np.array([1]), np.array([count - 1])):
        some = {key: values[chosen] for key, values in rows.items()}
        for name, values in Run(problem, recipe, some, start[chosen], watched[chosen]).finish().results().items():
            assert values.tobytes() == together[name][chosen].tobytes(), name


def check_agreement(backend, other, case, **sizes):
    ours, theirs = (Run(*set_up(each, case, **sizes)).finish() for each in (backend, other))
    for tables in ((ours.results(), theirs.results()), (ours.history(), theirs.history())):
        for name, values in tables[0].items():
            np.testing.assert_allclose(
                values,
                tables[1][name],
                rtol=1e-7 if ours.learner.dtype == "float64" else 1e-3,
                atol=1e-10,
                err_msg=name,
            )
