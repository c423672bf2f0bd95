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
    """Fit one classifier, and return its share of mistakes on the test samples."""
    classifier = SGDClassifier(
        LOSSES.get(rule, "hinge"),
        penalty=None,
        tol=None,
        random_state=seed,
        max_iter=epochs,
        learning_rate="pa1" if rule == "passive_aggressive" else "constant",
        eta0=lr,
        epsilon=0.0,
        **keys,
    )
    with warnings.catch_warnings(action="ignore"):
        classifier.fit(*train)
        return 1 - classifier.score(*test)


def on_every_core(function, *axes):
    """Call the function on every combination of the axes' values, and return its results."""
    calls = (delayed(function)(*setting) for setting in itertools.product(*axes))
    return Parallel(-1, prefer="threads")(calls)  # a fit lets other threads run, and they start sooner than processes


def at_three_rates(x, y):
    x, test_x, y, test_y = train_test_split(x, y, test_size=0.2, random_state=0, stratify=y)
    return [error((x, y), (test_x, test_y), "perceptron", lr, seed=0, epochs=50) for lr in (0.001, 0.01, 0.1)]


def three_rates():
    table = np.loadtxt("table.csv", str, delimiter=",")
    return at_three_rates(table[:, :-1].astype(float), table[:, -1])


def digits():
    return at_three_rates(*datasets.load_digits(return_X_y=True))


def cross_validation():
    """Return the error of each fold. scikit-learn has no margins or decay by the epoch, so as many fits stand in."""
    x, y = datasets.load_breast_cancer(return_X_y=True)
    folds = []
    for seed in range(5):
        for train_rows, test_rows in StratifiedKFold(5, shuffle=True, random_state=seed).split(x, y):
            scaler = StandardScaler().fit(x[train_rows])
            train = (scaler.transform(x[train_rows]), y[train_rows])
            test = (scaler.transform(x[test_rows]), y[test_rows])
            folds.append((train, test, seed))

    def fit(fold, rule, lr, average, decay):
        train, test, seed = fold
        return error(train, test, rule, lr, seed, epochs=20, average=average)

    rules = ["perceptron", *["hinge", "passive_aggressive"] * 3]
    return on_every_core(fit, folds, rules, (1, 0.1, 0.01), (False, True), (0, 1))


def on_breast_cancer(rules, rates, seeds):
    x, y = datasets.load_breast_cancer(return_X_y=True)
    data = (scale(x), y)

    def fit(rule, lr, seed):
        return error(data, data, rule, lr, seed, epochs=100)

    return on_every_core(fit, rules, rates, range(seeds))


def rules():
    return on_breast_cancer([*LOSSES, "hinge", "passive_aggressive"], np.logspace(-4, -1, 7), 10)


def many():
    return on_breast_cancer(["hinge"], np.logspace(-4, 0, 33), 1000)


def widths():
    def fit(features, samples, seed):
        rng = np.random.default_rng(seed)
        x = rng.standard_normal((samples, features))
        y = rng.integers(2, size=samples)
        return error((x, y), (x, y), "perceptron", 0.1, seed, epochs=200)

    return on_every_core(fit, (5, 10, 15, 20, 25, 30, 40, 50), (40, 60), range(200))


if __name__ == "__main__":
    job = globals()[sys.argv[1]]
    print(np.mean(job()))
