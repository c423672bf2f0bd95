"""Times perceptron_lab beside its peers, on the same work and threads, and checks that the answers agree.

Usage: python scripts/benchmark.py [FAMILY ...]. It prints Markdown, and exits with 1 if any answers differ.
"""

import argparse
import functools
import itertools
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numba
import numpy as np
import pandas as pd
import peer_loops
import peers
import torch
from contest import Contest, best_time
from threadpoolctl import threadpool_limits
from workloads import WORKLOADS, bag_of_words, large_tables, random_shapes

from perceptron_lab import PerceptronBatch
from perceptron_lab.backends import open_backend
from perceptron_lab.backends.devices import usable_cores
from perceptron_lab.datasets import open_dataset
from perceptron_lab.datasets.real import open_real
from perceptron_lab.datasets.record import Streams
from perceptron_lab.engine.problem import Problem

PEERS = frozendict(
    numba=peer_loops.numba_loop,
    jax=peers.jax_scan,
    torch=peers.batched_torch,
    sklearn=peers.scikit_learn,
)
FAMILIES = [*dict.fromkeys(work.family for work in WORKLOADS), "random", "online", "sparse", "files"]
RANDOM_SHAPES = 8
ALWAYS_UPDATING_RULES = ("delta", "l1", "logistic")  # whose multiply-adds can be counted from their steps
ENOUGH_OF_PRODUCT_RATE = 0.7  # a row that reaches this share need not reach its floor
LEAST_AGREEING_SHARE = 0.9  # of the models, on fresh samples and on sparse data
FRESH_SAMPLES = 500  # in an epoch
SPARSE_EPOCHS = 20
READING_LIMIT = 3  # times as long as pandas takes


class Peer(NamedTuple):
    """A peer's training, ready to call, and the least by which we should be faster."""

    train: Callable[[], np.ndarray]
    floor: float


def marked(text, is_missed):
    return f"{text} MISSED" if is_missed else text


def product_rate(dtype, device, threads):
    """Return the multiply-adds a second in a large matrix product."""
    if device == "cpu":
        matrix = np.ones((1536, 1536), dtype)
    else:
        matrix = torch.ones(8192, 8192, dtype=getattr(torch, dtype), device=device)
    with threadpool_limits(threads):
        seconds, _ = best_time(lambda: float((matrix @ matrix)[0, 0]), 5)
    return len(matrix) ** 3 / seconds


def command_line_seconds(contest):
    """Return the seconds that the whole `sweep` process takes, with its tables and views."""
    work = contest.work
    longer_names = {"tie": "rule.tie"}
    keys = {longer_names.get(key, key): value for key, value in work.keys.items()}
    keys |= {
        "lr": f"logspace{work.rates}",
        "seed": f"range({work.seeds})",
        "init": "normal",
        "dtype": contest.dtype,
        "init.scale": ",".join(map(str, work.scales)),
        "device": contest.device,
        "threads": contest.threads,
    }
    with tempfile.TemporaryDirectory() as folder:
        if work.draws_for_each_seed:
            keys["dataset"] = work.data
            keys |= {f"dataset.{key}": value for key, value in contest.data_keys().items()}
        else:
            np.savez(Path(folder) / "data.npz", X=contest.x, y=contest.y)
            keys |= {"dataset": "file", "dataset.path": "data.npz"}
        overrides = [f"{key}={value}" for key, value in keys.items()]
        seconds, _ = best_time(lambda: run_sweep(overrides, folder), 1)
    return seconds


def run_sweep(overrides, folder):
    command = [sys.executable, "-m", "perceptron_lab", "sweep", *overrides]
    subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True)


def workload_row(contest, peer_names, peak_rate, with_command_line):
    """Return the row that compares our speed and answers on one workload with those of its peers."""
    work = contest.work
    chosen_peers = {name: PEERS[name] for name in work.peers if name in peer_names}
    seconds, speeds, differing = contest.compare(chosen_peers)
    fastest_peer_speed = max((speeds[name] for name in chosen_peers), default=np.nan)
    ratio = speeds["ours"] / fastest_peer_speed
    share = multiply_add_rate(work, speeds["ours"]) / peak_rate
    is_missed = ratio < work.floor and share < ENOUGH_OF_PRODUCT_RATE

    row = {"work": f"{work.family}: {work.name}"}
    for name in ("ours", *peer_names):
        row[name] = speed_text(speeds[name]) if name in speeds else ""
    row["ratio"] = f"{ratio:.1f}"
    row["floor"] = marked(f"{work.floor:g}", is_missed)
    row["of product rate"] = f"{share:.0%}" if share else ""
    row["fit s"] = f"{seconds:.2f}"
    if with_command_line:
        row["sweep s"] = f"{command_line_seconds(contest):.1f}"
    row["answers"] = f"DIFFER: {', '.join(differing)}" if differing else "agree"
    return row


def multiply_add_rate(work, speed):
    """Return the multiply-adds a second at this speed, or 0 for a rule that skips some updates."""
    if work.keys["rule"] not in ALWAYS_UPDATING_RULES:
        return 0
    multiply_adds = 2 * (work.features + 1)  # in a step: the score, and the update
    return speed * 1e6 * multiply_adds


def speed_text(speed):
    return f"{speed:,.1f}" if speed < 100 else f"{speed:,.0f}"


def online_rows(threads):
    """Return the rows for learning from fresh samples."""
    return [online_row(features, epochs, threads) for features, epochs in ((20, 200), (200, 30))]


def online_row(features, epochs, threads):
    """Return the row for 32 rates a seed on fresh samples. The time includes making the samples."""
    seeds = np.arange(16)
    rates = 2.0 ** -np.arange(32)
    data_keys = {"samples": FRESH_SAMPLES, "test_samples": 0, "features": features, "margin": 0, "noise": 0}
    dataset = open_dataset({"name": "teacher", "resample": True, **data_keys}, wants_classes=True)
    streams = Streams(open_backend("cpu", 1, threads), seeds)
    keys = {"init": "zeros", "order": "fixed", "fit_bias": False, "max_epochs": epochs, "threads": threads}

    def train_ours():
        model_seeds = seeds.repeat(len(rates))
        model = PerceptronBatch(features, np.tile(rates, len(seeds)), seed=model_seeds, **keys)
        later_epochs = functools.partial(dataset.epochs, streams)
        problem = Problem(streams.arrays, dataset.draw(streams).train, 2, "float64", later_epochs=later_epochs)
        run = model.begin(problem, draws=model_seeds).finish()
        return run.outcome()["weights"]

    numba.set_num_threads(threads)
    numba_loop = functools.partial(peer_loops.numba_online, seeds, rates, features, FRESH_SAMPLES * epochs)
    return comparison_row(f"fresh samples, {features} features", train_ours, {"Numba": Peer(numba_loop, floor=2)})


def sparse_rows(threads):
    """Return the rows for sparse data."""
    shapes = ((4000, 13_000, 45), (11_000, 130_000, 160))
    return [sparse_row(shape, rate_count, threads) for shape, rate_count in itertools.product(shapes, (32, 1))]


def sparse_row(shape, rate_count, threads):
    """Return the row for the hinge rule on a bag of words."""
    x, y = bag_of_words(*shape)
    samples, features = x.shape
    doublings, quarters = np.divmod(np.arange(rate_count), 4)
    rates = 2.0 ** (doublings - 10) * (1 + quarters / 4)
    keys = {"rule": "hinge", "init": "zeros", "order": "fixed", "stop": "never", "max_epochs": SPARSE_EPOCHS}

    def train_ours():
        model = PerceptronBatch(features, rates, threads=threads, **keys)
        return model.fit(x, y).weight.numpy()

    numba.set_num_threads(threads)
    csr_arrays = (x.data, x.indices, x.indptr)
    numba_loop = functools.partial(peer_loops.numba_sparse, *csr_arrays, y, features, rates, SPARSE_EPOCHS)
    scikit_learn = functools.partial(peers.scikit_learn_sparse, x, y, rates, SPARSE_EPOCHS, threads)
    has_many_rates = rate_count > 1
    sparse_peers = {
        "Numba": Peer(numba_loop, floor=2 if has_many_rates else 0),
        "scikit-learn": Peer(scikit_learn, floor=6 if has_many_rates else 1),
    }
    noun = "rates" if has_many_rates else "rate"
    return comparison_row(f"sparse, {samples:,} x {features:,}, {rate_count} {noun}", train_ours, sparse_peers)


def comparison_row(work_name, train_ours, peers_by_name):
    """Return the row that compares our time with each peer's. The first peer must also give our weights."""
    seconds, weights = best_time(train_ours, 5)
    row = {"work": work_name, "ours, s": f"{seconds:.3f}"}
    for name, peer in peers_by_name.items():
        peer_seconds, peer_weights = best_time(peer.train, 5)
        is_missed = peer_seconds < peer.floor * seconds
        row[f"over {name}"] = marked(f"{peer_seconds / seconds:.1f}", is_missed)
        if "answers" not in row:
            row["answers"] = "agree" if weights_agree(weights, peer_weights) else "DIFFER"
    return row


def weights_agree(weights, peer_weights):
    is_close = np.isclose(weights.reshape(peer_weights.shape), peer_weights, rtol=1e-6)
    model_agrees = is_close.all(axis=-1)
    return model_agrees.mean() >= LEAST_AGREEING_SHARE


def file_rows():
    """Yield the rows that compare reading, checking and hashing a 100 MB CSV with `pandas.read_csv`."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "data.csv"

        def read_ours():
            path.touch()  # or it would be remembered
            open_real("file", {"path": str(path)}, wants_classes=True)

        for name, frame in large_tables():
            frame.add_prefix("column_").to_csv(path, index=False)
            pandas_seconds = best_time(lambda: pd.read_csv(path), 9)[0]
            seconds = best_time(read_ours, 9)[0]
            yield {
                "file": name,
                "ours, s": f"{seconds:.3f}",
                "pandas, s": f"{pandas_seconds:.3f}",
                "ratio": f"{seconds / pandas_seconds:.2f}",
                "limit": marked(str(READING_LIMIT), seconds > READING_LIMIT * pandas_seconds),
            }


def print_markdown(rows):
    table = pd.DataFrame(list(rows)).fillna("")
    ruler = ["---"] * len(table.columns)
    for cells in (table.columns, ruler, *table.to_numpy()):
        print("|", " | ".join(map(str, cells)), "|")


def report_workloads(workloads, dtype, options):
    """Time the workloads in one dtype, print their table, and return its rows."""
    peak_rate = product_rate(dtype, "cpu", options.threads)
    rows = []
    for work in workloads:
        contest = Contest(work, dtype, threads=options.threads)
        row = workload_row(contest, options.peers, peak_rate, options.command_line)
        print(*row.values(), sep="  ", file=sys.stderr)  # to show progress
        rows.append(row)
    print(f"\n{dtype}, {options.threads} threads, matrix products at {peak_rate / 1e9:.0f} G multiply-adds a second.")
    print(f"Speeds are millions of steps a second. Random shapes are from seed {options.shape_seed}.\n")
    print_markdown(rows)
    return rows


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", metavar="FAMILY", help=f"of {', '.join(FAMILIES)} (default: all)")
    parser.add_argument("--dtype", nargs="+", default=["float64", "float32"], choices=["float64", "float32"])
    parser.add_argument("--threads", type=int, default=usable_cores())
    parser.add_argument("--peers", nargs="*", default=list(PEERS), choices=list(PEERS))
    parser.add_argument("--matching", default="", help="only the rows with this in their name")
    parser.add_argument("--command-line", action="store_true", help="also time each row as a whole `sweep` process")
    parser.add_argument("--shape-seed", type=int, default=int(time.time()), help="of the random shapes")
    options = parser.parse_args()
    unknown = set(options.families) - set(FAMILIES)
    if unknown:
        parser.error(f"there is no family called {min(unknown)}")
    return options


def main():
    options = parse_options()
    families = options.families or FAMILIES
    rng = np.random.default_rng(options.shape_seed)
    all_workloads = [*WORKLOADS, *random_shapes(rng, RANDOM_SHAPES)]
    workloads = [work for work in all_workloads if work.family in families and options.matching in work.name]

    compared_rows = []
    for family, make_rows in (("online", online_rows), ("sparse", sparse_rows)):
        if family in families:
            rows = make_rows(options.threads)
            print_markdown(rows)
            compared_rows += rows
    if "files" in families:
        print_markdown(file_rows())
    if workloads:
        for dtype in options.dtype:
            compared_rows += report_workloads(workloads, dtype, options)
    all_agree = all(row["answers"] == "agree" for row in compared_rows)
    return 0 if all_agree else 1


if __name__ == "__main__":
    sys.exit(main())
