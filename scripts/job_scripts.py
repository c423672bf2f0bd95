"""What a user of scikit-learn would write for some jobs of benchmark_jobs.py: on every core, and drawing nothing."""

import itertools
import sys
import warnings

import numpy as np
from joblib import Parallel, delayed
from sklearn import datasets
from sklearn.linear_model import SGDClassifier
from sklearn.model_selection import StratifiedKFold, train_test_split
from sklearn.preprocessing import StandardScaler, scale

LOSSES = {"perceptron": "perceptron", "delta": "squared_error", "l1": "epsilon_insensitive", "logistic": "log_loss"}


def error(train, test, rule, lr, seed, epochs, **keys):
    steps = {"learning_rate": "pa1" if rule == "passive_aggressive" else "constant", "eta0": lr, "epsilon": 0.0}
    keys = {"penalty": None, "tol": None, "random_state": seed, "max_iter": epochs} | steps | keys
    with warnings.catch_warnings(action="ignore"):
        return 1 - SGDClassifier(LOSSES.get(rule, "hinge"), **keys).fit(*train).score(*test)


def on_every_core(function, *axes):
    """Its fits let other threads run, and threads start sooner than processes."""
    return Parallel(-1, prefer="threads")(delayed(function)(*each) for each in itertools.product(*axes))


def at_three_rates(x, y):
    x, test_x, y, test_y = train_test_split(x, y, test_size=0.2, random_state=0, stratify=y)
    return [error((x, y), (test_x, test_y), "perceptron", lr, 0, 50) for lr in (0.001, 0.01, 0.1)]


def three_rates():
    table = np.loadtxt("table.csv", str, delimiter=",")
    return at_three_rates(table[:, :-1].astype(float), table[:, -1])


def digits():
    return at_three_rates(*datasets.load_digits(return_X_y=True))


def cross_validation():
    """It has no margins, and no decay by the epoch, so as many fits stand in for those."""
    x, y = datasets.load_breast_cancer(return_X_y=True)

    def folds(seed):
        for train, test in StratifiedKFold(5, shuffle=True, random_state=seed).split(x, y):
            scaler = StandardScaler().fit(x[train])
            yield (scaler.transform(x[train]), y[train]), (scaler.transform(x[test]), y[test]), seed

    def fit(fold, rule, lr, average, decay):
        return error(*fold[:2], rule, lr, fold[2], 20, average=average)

    rules = ["perceptron", *["hinge", "passive_aggressive"] * 3]
    return on_every_core(
        fit, [f for seed in range(5) for f in folds(seed)], rules, (1, 0.1, 0.01), (False, True), (0, 1)
    )


def on_breast_cancer(rules, rates, seeds):
    x, y = datasets.load_breast_cancer(return_X_y=True)
    data = scale(x), y
    return on_every_core(lambda *setting: error(data, data, *setting, 100), rules, rates, range(seeds))


def rules():
    return on_breast_cancer([*LOSSES, "hinge", "passive_aggressive"], np.logspace(-4, -1, 7), 10)


def many():
    return on_breast_cancer(["hinge"], np.logspace(-4, 0, 33), 1000)


def widths():
    def fit(features, samples, seed):
        rng = np.random.default_rng(seed)
        data = rng.standard_normal((samples, features)), rng.integers(2, size=samples)
        return error(data, data, "perceptron", 0.1, seed, 200)

    return on_every_core(fit, (5, 10, 15, 20, 25, 30, 40, 50), (40, 60), range(200))


if __name__ == "__main__":
    print(np.mean(globals()[sys.argv[1]]()))
