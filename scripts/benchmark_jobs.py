"""Times whole commands, as a user waits for them, beside a scikit-learn script wherever one can do the job.

Usage: python scripts/benchmark_jobs.py [JOB ...]. It prints Markdown. Times are in imports of torch.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

SCRIPT = Path(__file__).with_name("job_scripts.py")
PLAIN = "experiment=null"
JOBS = frozendict(
    default="",
    one=f"{PLAIN} dataset=and",
    three_rates=f"{PLAIN} dataset=file dataset.path=table.csv lr=0.001,0.01,0.1 max_epochs=50 "
    "dataset.test_fraction=0.2",
    digits="experiment=digits",
    cross_validation="experiment=cross_validation",
    rules=f"{PLAIN} dataset=breast_cancer dataset.standardize=true lr=logspace(-4,-1,7) seed=range(10) "
    "max_epochs=100 rule=perceptron,delta,l1,hinge,logistic,passive_aggressive",
    widths=f"{PLAIN} dataset=random_labels dataset.features=5,10,15,20,25,30,40,50 dataset.samples=40,60 "
    "seed=range(200) max_epochs=200",
    generalization=f"{PLAIN} dataset=teacher dataset.features=100 dataset.samples=50,100,200,400,800 "
    "dataset.test_samples=2000 dataset.margin=0 seed=range(200) max_epochs=100",
    validation="experiment=validation dataset.path=table.csv dataset.test_fraction=0.2",
    momentum=f"{PLAIN} rule=delta optimizer=momentum optimizer.beta=0,0.5,0.9 lr=logspace(-4,-1,13) seed=range(10)",
    kernel=f"{PLAIN} dataset=double_moon dataset.margin=-4 dataset.expand=rbf dataset.gamma=0.01,0.1 seed=range(10)",
    many=f"{PLAIN} dataset=breast_cancer dataset.standardize=true rule=hinge lr=logspace(-4,0,33) seed=range(1000) "
    "stop=never max_epochs=100",
)
# For the answer, and for every view. The default gets 1 more.
FLOORS = frozendict({"cached": (2.5, 3.5), "empty cache": (4, 5)})


def random_jobs(rng, count):
    for _ in range(count):
        rule, features = rng.choice(["perceptron", "delta", "hinge", "logistic"]), int(2 ** rng.uniform(1, 8))
        samples, seeds = int(rng.choice([100, 300, 1000])), int(rng.choice([3, 20]))
        keys = f"{PLAIN} dataset=teacher dataset.features={features} dataset.samples={samples} rule={rule}"
        yield f"{rule}, {samples} x {features}", f"{keys} lr=logspace(-4,-1,10) seed=range({seeds}) max_epochs=100"


def timed(arguments, folder, cache):
    """Seconds until the table of results has been printed, and until the process has ended."""
    environment = os.environ | {"PERCEPTRON_LAB_CACHE": str(cache), "PYTHONDONTWRITEBYTECODE": ""}  # as when installed
    began, answered = time.perf_counter(), None
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "encoding": "utf-8"}
    with subprocess.Popen([sys.executable, *arguments], cwd=folder, env=environment, **pipes) as process:
        for line in process.stdout:
            answered = answered or (time.perf_counter() if line.startswith("group ") else None)
    if process.returncode:
        sys.exit(f"It failed: {' '.join(map(str, arguments))}")
    return np.array([answered or time.perf_counter(), time.perf_counter()]) - began


def rows(jobs, folder, repeats, with_scripts):
    """Medians. Each run is set against an import of torch just beside it, as a shared machine's speed drifts."""
    for name, keys in jobs.items():
        command, seconds, units = ["-m", "perceptron_lab", "sweep", *keys.split()], [], []
        for _ in range(repeats):
            cache = tempfile.mkdtemp(dir=folder)
            cold, unit, warm = (timed(each, folder, cache) for each in (command, ["-c", "import torch"], command))
            seconds.append([warm, cold])
            units.append(unit[1])
        in_imports, row = np.median(np.array(seconds).T / units, axis=-1).T, {"job": name}
        for (state, floors), ratios in zip(FLOORS.items(), in_imports, strict=True):
            for what, ratio, floor in zip(("answer", "views"), ratios, floors, strict=True):
                row[f"{state}: {what}"] = f"**{ratio:.1f}**" if ratio > floor + (name == "default") else f"{ratio:.1f}"
        has_script = with_scripts and f"def {name}(" in SCRIPT.read_text()
        row["script"] = f"{timed([SCRIPT, name], folder, folder)[1] / units[-1]:.1f}" if has_script else ""
        yield row | {"an import, s": f"{np.median(units):.2f}"}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"of {', '.join(JOBS)}, random (default: all)")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--no-scripts", action="store_true")
    parser.add_argument("--shape-seed", type=int, default=int(time.time()), help="of the random jobs")
    options = parser.parse_args()
    names, rng = options.jobs or [*JOBS, "random"], np.random.default_rng(options.shape_seed)
    jobs = {name: JOBS[name] for name in names if name != "random"} | dict(random_jobs(rng, 2 * ("random" in names)))
    with tempfile.TemporaryDirectory() as folder:
        x = np.random.default_rng(0).uniform(-1, 1, (351, 35)).round(5)  # the size of the ionosphere data
        table = pd.DataFrame(x[:, 1:]).assign(label=np.where(x[:, :6].sum(axis=1) > 0, "g", "b"))
        table.to_csv(Path(folder, "table.csv"), header=False, index=False)
        for count, row in enumerate(rows(jobs, Path(folder), options.repeats, not options.no_scripts)):
            for line in [row, ["---"] * len(row)] * (not count) + [row.values()]:
                print("|", " | ".join(line), "|", flush=True)


if __name__ == "__main__":
    main()
