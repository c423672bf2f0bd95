"""Checks the CUDA back end in one short visit to a card: parity, speed beside JAX and torch, and memory safety.

Usage: python scripts/gpu_check.py [STAGE ...]. It runs from a checkout, under Python 3.12 or later. Each stage is a
process with a time limit, so one that crashes or hangs costs no other. It exits with 1 unless every stage passes.
"""

import argparse
import contextlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

if sys.version_info < (3, 12):  # noqa: UP036  # nothing installs this script, so nothing else checks
    sys.exit(f"The GPU check needs Python 3.12 or later, and this is {sys.version.split()[0]}.")

ROOT = Path(__file__).resolve().parents[1]
PACKAGES = (
    *("torch", "triton", "jax", "numba", "llvmlite", "numpy", "scipy", "scikit-learn", "pandas", "pyarrow"),
    *("filelock", "platformdirs", "psutil", "threadpoolctl", "pytest", "pytest-xdist"),
)
GRACE_SECONDS = 5  # in which an interrupted stage can say where it was, and what had failed
MISSED = 10  # the exit status of a stage whose only fault is a missed goal
VERDICTS = {0: "ok", MISSED: "MISS"}  # by exit status; any other has failed
INTERRUPTED = 130  # the usual exit status after Ctrl-C


class Stage(NamedTuple):
    command: list[str]
    seconds: float  # its time limit


MEASURE = [sys.executable, "scripts/gpu_stages.py"]
# conftest.py needs the command line, and these tests need nothing of conftest.py.
PYTEST = [sys.executable, "-m", "pytest", "tests/test_cuda.py", "--noconftest", "-q", "--tb=short"]
PYTEST += ["-n", "auto", "--maxprocesses=16"]
PYTEST += ["-o", "filterwarnings="]  # a deprecation in the machine's own libraries is no failure of ours
# torch's pooled memory would hide a stray access that lands in a neighbouring tensor.
SANITIZER = ["env", "PYTORCH_NO_CUDA_MEMORY_CACHING=1", "compute-sanitizer", "--error-exitcode=1"]
STAGES = {
    "first": Stage([*MEASURE, "first"], 120),
    "parity": Stage(PYTEST, 300),
    "float64": Stage([*MEASURE, "float64"], 270),
    "float32": Stage([*MEASURE, "float32"], 270),
    "sweep": Stage([*MEASURE, "sweep"], 120),
    "memory": Stage([*SANITIZER, "--target-processes=all", *PYTEST, "-k", "reference"], 300),
}


def run_stage(stage, table):
    """Run a stage, and return its verdict. It prints to our output, and may add rows to the file `table`."""
    search_path = [str(ROOT), str(ROOT / "tests"), *os.environ.get("PYTHONPATH", "").split(os.pathsep)]
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(filter(None, search_path)),
        "PYTHONUNBUFFERED": "1",
        "GPU_CHECK_TABLE": str(table),
    }
    process = subprocess.Popen(stage.command, cwd=ROOT, env=environment, stdin=subprocess.DEVNULL, process_group=0)
    try:
        status = process.wait(stage.seconds)
        return VERDICTS.get(status, "FAILED")
    except subprocess.TimeoutExpired:
        return "OUT OF TIME"
    finally:
        stop(process)


def stop(process):
    """End the process and all that it started, so that the next stage has the card to itself."""
    with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
        os.killpg(process.pid, signal.SIGINT)
        process.wait(GRACE_SECONDS)
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def run_stages(stages):
    """Run the stages, and return whether all passed. Their figures end in one table, even after Ctrl-C."""
    verdicts = []
    with tempfile.TemporaryDirectory() as folder:
        table = Path(folder, "table.md")
        table.write_text("| check | measured | goal | verdict |\n|---|---|---|---|\n")
        try:
            for name, stage in stages.items():
                print(f"\n== {name}, for at most {stage.seconds} s", flush=True)
                began = time.monotonic()
                verdict = run_stage(stage, table)
                seconds = time.monotonic() - began
                verdicts.append(verdict)
                row = f"| stage `{name}` | {seconds:.0f} s | {stage.seconds} s | {verdict} |"
                print(row, flush=True)
                with table.open("a") as file:
                    print(row, file=file)
        finally:
            print(f"\n{table.read_text()}", end="", flush=True)
    return set(verdicts) == {"ok"}


def installed_versions():
    """Return the version of each package that the stages need, or exit if any is missing."""
    versions = {}
    for name in PACKAGES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    missing = [name for name in PACKAGES if name not in versions]
    if missing:
        sys.exit(f"Install these packages first: {' '.join(missing)}")
    return versions


def ask_about_card(library, statement):
    """Return what the statement prints, or exit if it fails. Another process runs it, so ours never holds the card."""
    script = f"import {library}; {statement}"
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    if process.returncode:
        cause = process.stderr.strip().rpartition("\n")[2]
        sys.exit(f"{library} finds no CUDA GPU here ({cause}).")
    return process.stdout.strip()


def check_needs(stage_names):
    """Exit if one of these stages lacks what it alone needs, so that nobody waits for it to fail."""
    if "memory" in stage_names and not shutil.which("compute-sanitizer"):
        sys.exit("The stage `memory` needs compute-sanitizer on the PATH. Add it, or name the other stages.")
    if "float64" in stage_names or "float32" in stage_names:
        ask_about_card("jax", "assert jax.default_backend() == 'gpu', 'it would run on the CPU'")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stages", nargs="*", metavar="STAGE", help=f"of {', '.join(STAGES)} (default: all)")
    names = parser.parse_args().stages or STAGES
    unknown = set(names) - STAGES.keys()
    if unknown:
        parser.error(f"there is no stage called {min(unknown)}. Choose from {', '.join(STAGES)}")
    versions = installed_versions()
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # or JAX takes most of the card's memory
    card = ask_about_card("torch", "print(torch.cuda.get_device_name(0))")
    check_needs(names)
    shown = [f"{name} {versions[name]}" for name in ("torch", "triton", "jax")]
    print(card, f"Python {sys.version.split()[0]}", *shown, sep=", ", flush=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        all_passed = run_stages({name: STAGES[name] for name in names})
    except KeyboardInterrupt:
        return INTERRUPTED
    return 0 if all_passed else 1


if __name__ == "__main__":
    sys.exit(main())
