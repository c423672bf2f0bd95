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


def table(rows, features=10, classes=2):
    x = np.random.default_rng(0).normal(size=(rows, features))
    return x, x[:, 0].argsort().argsort() * classes // rows


def frame(rows, classes=2):
    x, y = table(rows, classes=classes)
    return pd.DataFrame(x).add_prefix("x").assign(label=[f"class {each}" for each in y])


def texts(rows):
    words = np.random.default_rng(0).zipf(1.2, (rows, 30)) % (10 * rows)
    return pd.DataFrame({"text": [" ".join(f"w{each}" for each in row) for row in words], "label": words[:, 0] % 2})


def saved(data):
    data.to_csv(path := f"{time.time_ns()}.csv", index=False)
    return path


def command(line):
    def call():
        if run(line.split()):
            sys.exit(f"It failed: {line}")

    return call


def sweep(keys):
    return command(f"sweep experiment=null max_epochs=10 lr=0.001,0.01,0.1 seed=range(3) {keys}")


def on_file(data, keys=""):
    return sweep(f"dataset=file dataset.path={saved(data)} dataset.label=label {keys}")


def values(count):
    return ",".join(map(str, range(1, count + 1)))


def predicting(rows):
    on_file(frame(300), f"hydra.run.dir=for_{(name := time.time_ns())}")()
    return command(f"predict for_{name} {saved(frame(rows))}")


def calling(function, *arguments, **keywords):
    return lambda: function(*arguments, **keywords)


def from_python(data):
    return lambda: perceptron_lab.sweep(
        "dataset.folds=3", experiment=None, data=data, lr=[0.01, 0.1], max_epochs=10, views=False
    ).best().refit()  # fmt: skip


def fitting(x, y, models=10, **keys):
    rates = np.logspace(-3, 0, models)
    return lambda: PerceptronBatch(x.shape[1], rates, classes=y.max() + 1, max_epochs=10, **keys).fit(x, y).predict(x)


def streaming(x, y):
    model, parts = PerceptronClassifier(), np.split(np.arange(len(y)), len(y) // 20)
    return lambda: [model.partial_fit(x[rows], y[rows], [0, 1]) for rows in parts]


FEATURES = frozendict(
    {
        "command: classes": lambda n: on_file(frame(3000, 3 * n), "dataset.test_fraction=0.2"),
        "command: groups": lambda n: sweep(f"batch_size={values(4 * n)} dataset=teacher dataset.samples=400"),
        "command: rates": lambda n: command(f"sweep lr=logspace(-4,0,{25 * n}) seed=0 max_epochs=50"),
        "command: numbers": lambda n: sweep(f"rule=hinge rule.margin={values(10 * n)}"),
        "command: linked axes": lambda n: sweep(
            f"dataset=teacher init.scale={values(4 * n)} tol=${{div:1,${{init.scale}}}}"
        ),
        "command: widths": lambda n: sweep(f"dataset=teacher dataset.features={200 * n}"),
        "command: history": lambda n: command(
            f"sweep experiment=null stop=never max_epochs=10 history_every=1 seed=range({8 * n}) history_seeds={8 * n}"
        ),
        "command: test rows": lambda n: sweep(f"dataset=teacher dataset.test_samples={2000 * n}"),
        "command: folds": lambda n: on_file(frame(600), f"dataset.folds={3 * n}"),
        "command: validation": lambda n: on_file(
            frame(1000 * n), "dataset.validation_fraction=0.2 stop=patience class_weight=balanced"
        ),
        "command: text": lambda n: on_file(texts(500 * n), "dataset.text=text dataset.test_fraction=0.2"),
        "command: fresh": lambda n: sweep(
            f"dataset=teacher dataset.fresh=true dataset.samples={500 * n} history_every=log"
        ),
        "command: kernel": lambda n: sweep(f"dataset=double_moon dataset.expand=rbf dataset.test_samples={200 * n}"),
        "command: predict": lambda n: predicting(2000 * n),
        "sweep: rows": lambda n: from_python(frame(2000 * n)),
        "sweep: classes": lambda n: from_python(frame(3000, 3 * n)),
        "fit: rows": lambda n: fitting(*table(2000 * n)),
        "fit: classes": lambda n: fitting(*table(3000, classes=3 * n)),
        "fit: widths": lambda n: fitting(*table(200, 200 * n)),
        "fit: models": lambda n: fitting(*table(200), 500 * n, optimizer="adam"),
        "estimator: rows": lambda n: calling(PerceptronRegressor().fit, *table(5000 * n)),
        "estimator: classes": lambda n: calling(PerceptronClassifier().fit, *table(3000, classes=3 * n)),
        "estimator: partial_fit": lambda n: streaming(*table(100 * n)),
    }
)


def seconds(prepare, scale):
    """A short one is run again, as most of it may have been compiling."""
    times = []
    while len(times) < 2 and sum(times) < 1.5:
        with contextlib.redirect_stdout(io.StringIO()):
            action, began = prepare(scale), time.perf_counter()
            action()
            times.append(time.perf_counter() - began)
    return min(times)


def main():
    print("| feature |", " | ".join(f"{scale}x" for scale in SCALES), "|\n" + "| --- " * (len(SCALES) + 1) + "|")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name in (name for name in FEATURES if any(word in name for word in sys.argv[1:] or [""])):
            times = [seconds(FEATURES[name], scale) for scale in (1, *SCALES)]
            marks = ["**" * (now > FASTEST_GROWTH * before) for before, now in itertools.pairwise(times)]
            print(
                f"| {name} |",
                " | ".join(f"{m}{t:.3g}{m}" for t, m in zip(times[1:], marks, strict=True)),
                "|",
                flush=True,
            )


if __name__ == "__main__":
    main()
