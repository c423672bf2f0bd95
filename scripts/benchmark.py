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
from pathlib import Path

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


def product_rate(dtype, device, threads):
    """Multiply-adds a second in a large matrix product."""
    size = 1536 if device == "cpu" else 8192
    a = (
        np.ones((size, size), dtype)
        if device == "cpu"
        else torch.ones(size, size, dtype=getattr(torch, dtype), device=device)
    )
    with threadpool_limits(threads):
        return size**3 / best_time(lambda: float((a @ a)[0, 0]), 5)[0]


def command_line_seconds(contest):
    """Seconds for the whole `sweep` process, with its tables and views."""
    work, names = contest.work, {"tie": "rule.tie"}
    keys = {names.get(key, key): value for key, value in work.keys.items()}
    keys |= {"lr": f"logspace{work.rates}", "seed": f"range({work.seeds})", "init": "normal", "dtype": contest.dtype}
    keys |= {"init.scale": ",".join(map(str, work.scales)), "device": contest.device, "threads": contest.threads}
    with tempfile.TemporaryDirectory() as folder:
        if work.draws_for_each_seed:
            keys |= {"dataset": work.data} | {f"dataset.{key}": value for key, value in contest.data_keys().items()}
        else:
            np.savez(Path(folder) / "data.npz", X=contest.x, y=contest.y)
            keys |= {"dataset": "file", "dataset.path": "data.npz"}
        return best_time(lambda: run_sweep([f"{key}={value}" for key, value in keys.items()], folder), 1)[0]


def run_sweep(overrides, folder):
    command = [sys.executable, "-m", "perceptron_lab", "sweep", *overrides]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout


def on_line_learning(threads):
    """Rows for 32 rates a seed on fresh samples, their making included."""
    seeds, rates = np.arange(16), 2.0 ** -np.arange(32)
    for features, epochs in ((20, 200), (200, 30)):
        keys = {"samples": 500, "test_samples": 0, "features": features, "margin": 0, "noise": 0, "resample": True}
        data, streams = open_dataset({"name": "teacher", **keys}, True), Streams(open_backend("cpu", 1, threads), seeds)
        shared = {"init": "zeros", "order": "fixed", "fit_bias": False, "max_epochs": epochs, "threads": threads}

        def ours(data=data, streams=streams, features=features, shared=shared):
            model = PerceptronBatch(features, np.tile(rates, len(seeds)), seed=seeds.repeat(len(rates)), **shared)
            later = functools.partial(data.epochs, streams)
            problem = Problem(streams.arrays, data.draw(streams).train, 2, "float64", later_epochs=later)
            return model.begin(problem, seeds.repeat(len(rates))).finish().outcome()["weights"]

        numba.set_num_threads(threads)
        theirs = functools.partial(peer_loops.numba_online, seeds, rates, features, 500 * epochs)
        yield _against({"work": f"fresh samples, {features} features"}, ours, {"Numba": (theirs, 2)})


def sparse_data(threads):
    """Rows for the hinge rule on bags of words."""
    for shape, count in itertools.product(((4000, 13_000, 45), (11_000, 130_000, 160)), (32, 1)):
        (x, y), rates = bag_of_words(*shape), 2.0 ** (np.arange(count) // 4 - 10) * (1 + np.arange(count) % 4 / 4)
        keys = {"rule": "hinge", "init": "zeros", "order": "fixed", "stop": "never", "max_epochs": 20}

        def ours(x=x, y=y, rates=rates, keys=keys):
            return PerceptronBatch(x.shape[1], rates, threads=threads, **keys).fit(x, y).weight.numpy()

        numba.set_num_threads(threads)
        loop = functools.partial(peer_loops.numba_sparse, x.data, x.indices, x.indptr, y, x.shape[1], rates, 20)
        theirs = {"Numba": (loop, 2 * (count > 1))}
        theirs["scikit-learn"] = (
            functools.partial(peers.scikit_learn_sparse, x, y, rates, 20, threads),
            6 if count > 1 else 1,
        )
        yield _against({"work": f"sparse, {shape[0]:,} x {shape[1]:,}, {count} rate{'s' * (count > 1)}"}, ours, theirs)


def _against(row, ours, theirs):
    """`theirs` has each peer's call and floor. The first must give our weights."""
    seconds, weights = best_time(ours, 5)
    row["ours, s"] = f"{seconds:.3f}"
    for name, (call, floor) in theirs.items():
        peer_seconds, peer_weights = best_time(call, 5)
        row[f"over {name}"] = f"{peer_seconds / seconds:.1f}{' MISSED' * (peer_seconds < floor * seconds)}"
        if "answers" not in row:
            is_close = np.isclose(weights.reshape(peer_weights.shape), peer_weights, rtol=1e-6).all(axis=-1)
            row["answers"] = "agree" if is_close.mean() >= 0.9 else "DIFFER"
    return row


def reading_files():
    """Rows that compare reading, checking and hashing a 100 MB CSV with `pandas.read_csv`."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "data.csv"

        def ours():
            path.touch()  # or it would be remembered
            open_real("file", {"path": str(path)}, wants_classes=True)

        for name, frame in large_tables():
            frame.add_prefix("column_").to_csv(path, index=False)
            theirs, seconds = (best_time(read, 9)[0] for read in (lambda: pd.read_csv(path), ours))
            row = {"file": name, "ours, s": f"{seconds:.3f}", "pandas, s": f"{theirs:.3f}"}
            yield row | {"ratio": f"{seconds / theirs:.2f}", "limit": f"3{' MISSED' * (seconds > 3 * theirs)}"}


def print_markdown(rows):
    cells = pd.DataFrame(list(rows)).fillna("")
    for line in (cells.columns, ["---"] * cells.shape[1], *cells.to_numpy()):
        print("|", " | ".join(map(str, line)), "|")


def main():
    families = [*dict.fromkeys(each.family for each in WORKLOADS), "random", "online", "sparse", "files"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", metavar="FAMILY", help=f"of {', '.join(families)} (default: all)")
    parser.add_argument("--dtype", nargs="+", default=["float64", "float32"], choices=["float64", "float32"])
    parser.add_argument("--threads", type=int, default=usable_cores())
    parser.add_argument("--peers", nargs="*", default=list(PEERS), choices=list(PEERS))
    parser.add_argument("--matching", default="", help="only the rows with this in their name")
    parser.add_argument("--command-line", action="store_true", help="also time each row as a whole `sweep` process")
    parser.add_argument("--shape-seed", type=int, default=int(time.time()), help="of the random shapes")
    options = parser.parse_args()
    if unknown := set(options.families) - set(families):
        parser.error(f"there is no family called {min(unknown)}")

    workloads = [*WORKLOADS, *random_shapes(np.random.default_rng(options.shape_seed), 8)]
    workloads = [w for w in workloads if w.family in (options.families or families) and options.matching in w.name]
    all_agree = True
    for family, rows_of in (("online", on_line_learning), ("sparse", sparse_data)):
        if family in (options.families or families):
            print_markdown(rows := [*rows_of(options.threads)])
            all_agree &= all(row["answers"] == "agree" for row in rows)
    if "files" in (options.families or families):
        print_markdown(reading_files())
    for dtype in options.dtype if workloads else ():
        limit, rows = product_rate(dtype, "cpu", options.threads), []
        for work in workloads:
            contest = Contest(work, dtype, threads=options.threads)
            seconds, speeds, differing = contest.compare({n: PEERS[n] for n in work.peers if n in options.peers})
            ratio = speeds["ours"] / max(list(speeds.values())[1:], default=np.nan)
            row = {"work": f"{work.family}: {work.name}"}
            row |= {
                name: f"{speeds[name]:,.{int(speeds[name] < 100)}f}" if name in speeds else ""
                for name in ("ours", *options.peers)
            }
            share = (
                speeds["ours"] * 2e6 * (work.features + 1) / limit * (work.keys["rule"] in ("delta", "l1", "logistic"))
            )
            row |= {
                "ratio": f"{ratio:.1f}",
                "floor": f"{work.floor:g}{' MISSED' * bool(ratio < work.floor and share < 0.7)}",
            }
            row["of product rate"] = f"{share:.0%}" if share else ""
            row |= {"fit s": f"{seconds:.2f}"} | (
                {"sweep s": f"{command_line_seconds(contest):.1f}"} if options.command_line else {}
            )
            rows.append(row | {"answers": f"DIFFER: {', '.join(differing)}" if differing else "agree"})
            all_agree &= not differing
            print(*rows[-1].values(), sep="  ", file=sys.stderr)
        print(f"\n{dtype}, {options.threads} threads, matrix products at {limit / 1e9:.0f} G multiply-adds a second.")
        print(f"Speeds are millions of steps a second. Random shapes are from seed {options.shape_seed}.\n")
        print_markdown(rows)
    return 0 if all_agree else 1


if __name__ == "__main__":
    sys.exit(main())
