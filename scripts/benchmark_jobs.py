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
# The most imports of torch that the answer may take, and that every view may. The default job gets 1 more.
FLOORS = frozendict({"cached": (2.5, 3.5), "empty cache": (4, 5)})
RANDOM_JOBS = 2


def random_jobs(rng, count):
    """Yield the names and keys of jobs that nobody tuned for."""
    for _ in range(count):
        rule = rng.choice(["perceptron", "delta", "hinge", "logistic"])
        features = int(2 ** rng.uniform(1, 8))
        samples = int(rng.choice([100, 300, 1000]))
        seeds = int(rng.choice([3, 20]))
        keys = f"{PLAIN} dataset=teacher dataset.features={features} dataset.samples={samples} rule={rule}"
        yield f"{rule}, {samples} x {features}", f"{keys} lr=logspace(-4,-1,10) seed=range({seeds}) max_epochs=100"


def timed(arguments, folder, cache):
    """Run Python, and return the seconds until it printed the table of results, and until it ended."""
    environment = os.environ | {"PERCEPTRON_LAB_CACHE": str(cache), "PYTHONDONTWRITEBYTECODE": ""}  # as when installed
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "encoding": "utf-8"}
    answered = None
    began = time.perf_counter()
    with subprocess.Popen([sys.executable, *arguments], cwd=folder, env=environment, **pipes) as process:
        for line in process.stdout:
            if answered is None and line.startswith("group "):
                answered = time.perf_counter()
    ended = time.perf_counter()
    if process.returncode:
        sys.exit(f"It failed: {' '.join(map(str, arguments))}")
    if answered is None:
        answered = ended
    return np.array([answered, ended]) - began


def rows(jobs, folder, repeats, with_scripts):
    """Yield a row of median times for each job."""
    for name, keys in jobs.items():
        ratios, import_seconds = _time_job(keys, folder, repeats)
        row = {"job": name, **_ratio_cells(name, ratios), "script": ""}
        if with_scripts and f"def {name}(" in SCRIPT.read_text():
            _, script_seconds = timed([SCRIPT, name], folder, folder)
            row["script"] = f"{script_seconds / import_seconds[-1]:.1f}"
        row["an import, s"] = f"{np.median(import_seconds):.2f}"
        yield row


def _time_job(keys, folder, repeats):
    """Return a job's times in imports of torch, by the state of the cache; and the seconds of those imports.

    Each run is set against an import just beside it, as a shared machine's speed drifts.
    """
    command = ["-m", "perceptron_lab", "sweep", *keys.split()]
    ratios = {state: [] for state in FLOORS}
    import_seconds = []
    for _ in range(repeats):
        cache = tempfile.mkdtemp(dir=folder)
        cold_seconds = timed(command, folder, cache)
        _, one_import = timed(["-c", "import torch"], folder, cache)
        warm_seconds = timed(command, folder, cache)
        ratios["empty cache"].append(cold_seconds / one_import)
        ratios["cached"].append(warm_seconds / one_import)
        import_seconds.append(one_import)
    return ratios, import_seconds


def _ratio_cells(name, ratios):
    """Return a job's median times under their headings, in bold where they take too long."""
    allowance = 1 if name == "default" else 0
    cells = {}
    for state, floors in FLOORS.items():
        medians = np.median(ratios[state], axis=0)
        for awaited, median, floor in zip(("answer", "views"), medians, floors, strict=True):
            is_missed = median > floor + allowance
            cells[f"{state}: {awaited}"] = f"**{median:.1f}**" if is_missed else f"{median:.1f}"
    return cells


def _write_table(path):
    """Write a CSV of the size of the ionosphere data."""
    x = np.random.default_rng(0).uniform(-1, 1, (351, 35)).round(5)
    labels = np.where(x[:, :6].sum(axis=1) > 0, "g", "b")
    table = pd.DataFrame(x[:, 1:]).assign(label=labels)
    table.to_csv(path, header=False, index=False)


def _print_row(cells):
    print("|", " | ".join(cells), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"of {', '.join(JOBS)}, random (default: all)")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--no-scripts", action="store_true")
    parser.add_argument("--shape-seed", type=int, default=int(time.time()), help="of the random jobs")
    options = parser.parse_args()
    names = options.jobs or [*JOBS, "random"]
    jobs = {name: JOBS[name] for name in names if name != "random"}
    if "random" in names:
        rng = np.random.default_rng(options.shape_seed)
        jobs.update(random_jobs(rng, RANDOM_JOBS))
    with tempfile.TemporaryDirectory() as folder:
        _write_table(Path(folder, "table.csv"))
        for index, row in enumerate(rows(jobs, Path(folder), options.repeats, not options.no_scripts)):
            if index == 0:
                _print_row(row.keys())
                _print_row(["---"] * len(row))
            _print_row(row.values())


if __name__ == "__main__":
    main()
