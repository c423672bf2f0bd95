"""Checks the CUDA back end on a real card: parity, memory safety, and speed beside JAX and torch.

Usage: python scripts/gpu_check.py [STAGE ...]. It needs the `test` extra and a CUDA build of JAX. It exits with 1 if
anything fails, misses, or could not be run.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
from benchmark import GPU_PEERS, Contest, print_markdown, run_sweep
from workloads import equal_epochs, ragged

from perceptron_lab.backends.devices import usable_cores

ROOT = Path(__file__).resolve().parents[1]
PYTEST = [sys.executable, "-m", "pytest", "-q", "--tb=short", f"-n={usable_cores()}", "tests/test_cuda.py"]
WORKLOADS = [
    equal_epochs("delta", features=2, models=2**20, epochs=5),
    equal_epochs("delta", features=60, models=2**18, epochs=5),
    equal_epochs("delta", features=784, models=2**14, epochs=5),
    ragged("perceptron", features=10, seeds=512),
]
FLOOR = 5  # over the faster peer


def row(check, measured, goal, passed):
    return {"check": check, "measured": measured, "goal": goal, "verdict": "ok" if passed else "MISS"}


def peak_rate(dtype):
    """Multiply-adds a second without tensor cores, at the card's highest clock."""
    card = torch.cuda.get_device_properties(0)
    data_centre = {(8, 0): (64, 32), (9, 0): (128, 64), (10, 0): (128, 64)}  # float32 and float64 units an SM
    units = data_centre.get((card.major, card.minor), (128, 2))[dtype == "float64"]
    return card.multi_processor_count * units * card.clock_rate * 1e3


def passes(check, command, **environment):
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, env=os.environ | environment)
    if done.returncode:
        print(done.stdout, done.stderr, file=sys.stderr)
    return row(check, done.stdout.strip().rpartition("\n")[2].strip("= "), "pass", not done.returncode)


def tests():
    yield passes("parity, and rows independent of their batch", PYTEST)


def sanitizer():
    if not shutil.which("compute-sanitizer"):
        yield row("compute-sanitizer", "not on the PATH", "pass", False)
        return
    # torch's pooled memory would hide a stray access that lands in a neighbouring tensor.
    command = ["compute-sanitizer", "--error-exitcode=1", "--target-processes=all", *PYTEST, "-k", "reference"]
    yield passes("compute-sanitizer", command, PYTORCH_NO_CUDA_MEMORY_CACHING="1")


def speeds(device="cuda", workloads=WORKLOADS):
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # or JAX takes most of the card's memory
    import jax

    peers = dict(GPU_PEERS)
    if jax.default_backend() != "gpu":
        yield row("JAX on the GPU", "not installed", "installed", False)
        del peers["jax"]
    for dtype in ("float64", "float32"):
        for work in workloads:
            _, measured, differing = Contest(work, dtype, device, usable_cores(), repeats=1).compare(peers)
            ours = measured.pop("ours")
            ratio, name = ours / max(measured.values()), f"{work.family}: {work.name}, {dtype}"
            text = f"{ours:,.0f} M steps/s, {ratio:.1f}x {max(measured, key=measured.get)}"
            yield row(name, text + ", answers DIFFER" * bool(differing), "5x", ratio >= FLOOR and not differing)
            if work.features == 60:
                share = ours * 2e6 * 61 / peak_rate(dtype)
                yield row(f"share of the multiply-add peak, {dtype}", f"{share:.0%}", "25%", share >= 0.25)


def ten_million():
    with tempfile.TemporaryDirectory() as folder:
        run_sweep(["device=cuda"], folder)  # compiles
        began = time.perf_counter()
        printed = run_sweep(["device=cuda", "seed=range(100000)"], folder)
        seconds = time.perf_counter() - began
    training = float(re.search(r"Training ([\d.]+) s", printed)[1])
    measured = f"{seconds:.1f} s: training {training:.1f} s, the rest {seconds - training:.1f} s"
    yield row("sweep of 10 million Iris perceptrons", measured, "30 s on an H100", seconds < 30)


def main():
    stages = {each.__name__: each for each in (tests, sanitizer, ten_million, speeds)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stages", nargs="*", metavar="STAGE", help=f"of {', '.join(stages)} (default: all)")
    names = parser.parse_args().stages or stages
    if unknown := {*names} - stages.keys():
        parser.error(f"there is no stage called {min(unknown)}")
    if not torch.cuda.is_available():
        sys.exit("torch finds no CUDA GPU here.")
    rows = []
    for name in names:
        for result in stages[name]():
            print(*result.values(), sep="  ", file=sys.stderr)
            rows.append(result)
    print(f"\n{torch.cuda.get_device_name()}, torch {torch.__version__}\n")
    print_markdown(rows)
    return int(any(each["verdict"] != "ok" for each in rows))


if __name__ == "__main__":
    sys.exit(main())
