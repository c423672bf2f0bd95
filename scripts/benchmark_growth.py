"""Times each feature at its usual size, and at 10 and 100 times that, to show that nothing outgrows its work.

Usage: python scripts/benchmark_growth.py [WORD ...], for the rows with one of those words. It prints Markdown.
Times are seconds in one process, with the libraries imported.
"""

import contextlib
import io
import itertools
import sys
import tempfile
import time

import numpy as np
import pandas as pd

import perceptron_lab
from perceptron_lab import PerceptronBatch
from perceptron_lab.cli.main import run
from perceptron_lab.estimators import PerceptronClassifier, PerceptronRegressor

SCALES = (1, 10, 100)
FASTEST_GROWTH = 15  # of the time, for ten times the work
ENOUGH_SECONDS = 1.5  # a shorter run is repeated, as most of it may have been compiling


def random_arrays(rows, features=10, classes=2):
    """Return x, and a y that cuts the first feature into classes of equal size."""
    x = np.random.default_rng(0).normal(size=(rows, features))
    ranks = x[:, 0].argsort().argsort()
    return x, ranks * classes // rows


def number_table(rows, classes=2):
    x, y = random_arrays(rows, classes=classes)
    labels = [f"class {index}" for index in y]
    return pd.DataFrame(x).add_prefix("x").assign(label=labels)


def text_table(rows):
    words = np.random.default_rng(0).zipf(1.2, (rows, 30)) % (10 * rows)
    texts = [" ".join(f"w{word}" for word in row) for row in words]
    return pd.DataFrame({"text": texts, "label": words[:, 0] % 2})


def save_csv(table):
    """Save the table under a new name, and return that name."""
    path = f"{time.time_ns()}.csv"
    table.to_csv(path, index=False)
    return path


def one_to(count):
    """Return the axis `1,2,...,count`."""
    return ",".join(map(str, range(1, count + 1)))


# Each function below prepares some work, and returns the call that is to be timed.


def command(line):
    def call():
        status = run(line.split())
        if status:
            sys.exit(f"It failed: {line}")

    return call


def sweep(keys):
    return command(f"sweep experiment=null max_epochs=10 lr=0.001,0.01,0.1 seed=range(3) {keys}")


def on_file(table, keys=""):
    return sweep(f"dataset=file dataset.path={save_csv(table)} dataset.label=label {keys}")


def predicting(rows):
    folder = f"for_{time.time_ns()}"
    train = on_file(number_table(300), f"hydra.run.dir={folder}")
    train()
    new_file = save_csv(number_table(rows))
    return command(f"predict {folder} {new_file}")


def from_python(table):
    def call():
        results = perceptron_lab.sweep(
            "dataset.folds=3", experiment=None, data=table, lr=[0.01, 0.1], max_epochs=10, views=False
        )
        results.best().refit()

    return call


def fitting(x, y, models=10, **keys):
    rates = np.logspace(-3, 0, models)

    def call():
        model = PerceptronBatch(x.shape[1], rates, classes=y.max() + 1, max_epochs=10, **keys)
        model.fit(x, y).predict(x)

    return call


def estimating(estimator, x, y):
    return lambda: estimator.fit(x, y)


def streaming(x, y):
    estimator = PerceptronClassifier()
    batches = np.split(np.arange(len(y)), len(y) // 20)

    def call():
        for rows in batches:
            estimator.partial_fit(x[rows], y[rows], [0, 1])

    return call


# Each takes n, the multiple of the usual size.
FEATURES = frozendict(
    {
        "command: classes": lambda n: on_file(number_table(3000, 3 * n), "dataset.test_fraction=0.2"),
        "command: groups": lambda n: sweep(f"batch_size={one_to(4 * n)} dataset=teacher dataset.samples=400"),
        "command: rates": lambda n: command(f"sweep lr=logspace(-4,0,{25 * n}) seed=0 max_epochs=50"),
        "command: numbers": lambda n: sweep(f"rule=hinge rule.margin={one_to(10 * n)}"),
        "command: linked axes": lambda n: sweep(
            f"dataset=teacher init.scale={one_to(4 * n)} tol=${{div:1,${{init.scale}}}}"
        ),
        "command: widths": lambda n: sweep(f"dataset=teacher dataset.features={200 * n}"),
        "command: history": lambda n: command(
            f"sweep experiment=null stop=never max_epochs=10 history_every=1 seed=range({8 * n}) history_seeds={8 * n}"
        ),
        "command: test rows": lambda n: sweep(f"dataset=teacher dataset.test_samples={2000 * n}"),
        "command: folds": lambda n: on_file(number_table(600), f"dataset.folds={3 * n}"),
        "command: validation": lambda n: on_file(
            number_table(1000 * n), "dataset.validation_fraction=0.2 stop=patience class_weight=balanced"
        ),
        "command: text": lambda n: on_file(text_table(500 * n), "dataset.text=text dataset.test_fraction=0.2"),
        "command: fresh": lambda n: sweep(
            f"dataset=teacher dataset.fresh=true dataset.samples={500 * n} history_every=log"
        ),
        "command: kernel": lambda n: sweep(f"dataset=double_moon dataset.expand=rbf dataset.test_samples={200 * n}"),
        "command: predict": lambda n: predicting(2000 * n),
        "sweep: rows": lambda n: from_python(number_table(2000 * n)),
        "sweep: classes": lambda n: from_python(number_table(3000, 3 * n)),
        "fit: rows": lambda n: fitting(*random_arrays(2000 * n)),
        "fit: classes": lambda n: fitting(*random_arrays(3000, classes=3 * n)),
        "fit: widths": lambda n: fitting(*random_arrays(200, 200 * n)),
        "fit: models": lambda n: fitting(*random_arrays(200), 500 * n, optimizer="adam"),
        "estimator: rows": lambda n: estimating(PerceptronRegressor(), *random_arrays(5000 * n)),
        "estimator: classes": lambda n: estimating(PerceptronClassifier(), *random_arrays(3000, classes=3 * n)),
        "estimator: partial_fit": lambda n: streaming(*random_arrays(100 * n)),
    }
)


def best_seconds(prepare, scale):
    """Return the seconds that a feature takes at this scale, in the faster of at most two runs."""
    times = []
    while len(times) < 2 and sum(times) < ENOUGH_SECONDS:
        with contextlib.redirect_stdout(io.StringIO()):
            action = prepare(scale)
            began = time.perf_counter()
            action()
            times.append(time.perf_counter() - began)
    return min(times)


def time_cells(prepare):
    """Return a feature's time at each scale, in bold where it has grown too fast."""
    times = [best_seconds(prepare, scale) for scale in (1, *SCALES)]  # the first warms up, and is not shown
    cells = []
    for previous, seconds in itertools.pairwise(times):
        grew_too_fast = seconds > FASTEST_GROWTH * previous
        cells.append(f"**{seconds:.3g}**" if grew_too_fast else f"{seconds:.3g}")
    return cells


def print_row(cells):
    print("|", " | ".join(cells), "|", flush=True)


def main():
    words = sys.argv[1:]
    headings = ["feature", *(f"{scale}x" for scale in SCALES)]
    print_row(headings)
    print_row(["---"] * len(headings))
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name, prepare in FEATURES.items():
            if not words or any(word in name for word in words):
                print_row([name, *time_cells(prepare)])


if __name__ == "__main__":
    main()
