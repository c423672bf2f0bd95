"""The stages of gpu_check.py that measure something. It starts each as `python scripts/gpu_stages.py STAGE`."""

import contextlib
import itertools
import os
import sys
import tempfile
import time
import traceback
from pathlib import Path

import numpy as np
import parity
import peers
import psutil
import torch
from contest import Contest
from gpu_check import MISSED
from workloads import equal_epochs, ragged

from perceptron_lab import configuration
from perceptron_lab.backends import devices, open_backend
from perceptron_lab.errors import DeviceError, first_line
from perceptron_lab.sweeps.manifest import Manifest
from perceptron_lab.sweeps.memory import card_batch_bytes
from perceptron_lab.sweeps.merge import merge_results
from perceptron_lab.sweeps.plan import make_plan
from perceptron_lab.sweeps.runner import train_missing
from perceptron_lab.sweeps.sources import Sources
from perceptron_lab.sweeps.spec import Spec, with_defaults
from perceptron_lab.sweeps.store import Store
from perceptron_lab.sweeps.trainer import Trainer

CARD = "cuda:0"
FIRST_CASES = [
    parity.Case("perceptron", whole_numbers=True),  # one thread a model, shuffled, and exact
    parity.Case("delta", 60, 7, recipe={"stop": "never"}),  # a model across threads
]
HEADLINE = equal_epochs("delta", features=60, models=2**18, epochs=50)
# Even at an H100's peak, each of the first three has arithmetic for some tens of milliseconds.
WORKLOADS = [
    HEADLINE,
    equal_epochs("delta", features=2, models=2**20, epochs=200),
    equal_epochs("delta", features=784, models=2**14, epochs=50),
    ragged("perceptron", features=10, seeds=512, rates=512),
]
FLOOR = 5  # the least speed-up over the faster peer
LEAST_SHARE = 0.25  # of the card's peak, for the headline
SWEEP_SEEDS = 100_000  # of 100 settings
SWEEP_SECONDS = 30  # on an H100
# The multiply-adds that one multiprocessor does in a cycle. Data-centre cards are listed by compute capability.
_USUAL_LANES = {"float32": 128, "float64": 2}
_DATA_CENTRE_LANES = {
    (8, 0): {"float32": 64, "float64": 32},
    (9, 0): {"float32": 128, "float64": 64},
    (10, 0): {"float32": 128, "float64": 64},
}


class Table:
    """A table in Markdown. Each row is printed and stored at once, so that a crash loses none."""

    def __init__(self, path):
        self.path = Path(path)
        self.verdicts = set()

    def add(self, check, measured, goal="", verdict="ok"):
        self.verdicts.add(verdict)
        row = f"| {check} | {measured} | {goal} | {verdict} |"
        print(row, flush=True)
        with self.path.open("a") as file:
            print(row, file=file)

    def judge(self, check, measured, goal, passed):
        self.add(check, measured, goal, "ok" if passed else "MISS")

    def exit_status(self):
        if self.verdicts - {"ok", "MISS"}:
            return 1
        return MISSED if "MISS" in self.verdicts else 0

    @contextlib.contextmanager
    def attempt(self, check):
        """Turn an error inside into a row, so that the stage goes on."""
        print(f"{check} ...", flush=True)
        try:
            yield
        except Exception as error:
            traceback.print_exc()
            self.add(check, first_line(error), verdict="FAILED")


def first(table, work=HEADLINE):
    """Check parity on two cases, and measure one speed, with no peer to wait for."""
    for case in FIRST_CASES:
        check = f"parity: {case.rule}, {case.features} features"
        with table.attempt(check):
            parity.check_against_reference(open_backend(CARD, case.features), case, group_sizes=(35, 1, 2))
            table.add(check, "agrees with the plain reference")
    contest = contest_of(work, "float64")
    with table.attempt(name_of(contest)):
        time_ours(table, contest)


def speeds(table, dtype, workloads=WORKLOADS):
    """Time each workload, beside JAX and graphed torch."""
    for work in workloads:
        contest = contest_of(work, dtype)
        with table.attempt(name_of(contest)):
            ours = time_ours(table, contest)
            if work is HEADLINE:
                judge_share_of_peak(table, contest, ours)
            for peer, train in {"JAX": peers.jax_on_card, "graphed torch": peers.torch_on_card}.items():
                time_peer(table, contest, ours, peer, train)


def contest_of(work, dtype):
    return Contest(work, dtype, CARD, devices.usable_cores())


def name_of(contest):
    return f"{contest.work.family}: {contest.work.name}, {contest.dtype}"


def time_ours(table, contest):
    ours = contest.ours()
    table.add(name_of(contest), f"{contest.speed(ours):,.0f} M steps/s, in {ours.seconds:.3f} s")
    return ours


def judge_share_of_peak(table, contest, ours):
    check = f"{name_of(contest)}, share of the multiply-add peak"
    with table.attempt(check):
        multiply_adds = 2 * (contest.work.features + 1)  # in a step: the score, and the update
        share = contest.speed(ours) * 1e6 * multiply_adds / peak_rate(contest.dtype)
        table.judge(check, f"{share:.0%}", f"{LEAST_SHARE:.0%}", share >= LEAST_SHARE)


def time_peer(table, contest, ours, peer, train):
    check = f"{name_of(contest)}, over {peer}"
    with table.attempt(check):
        theirs = contest.peer(train)
        ratio = contest.speed(ours) / contest.speed(theirs)
        measured = f"{ratio:.1f}x its {contest.speed(theirs):,.0f} M steps/s, in {theirs.seconds:.3f} s"
        if contest.agree(ours, theirs):
            table.judge(check, measured, f"{FLOOR}x", ratio >= FLOOR)
        else:
            table.add(check, measured, f"{FLOOR}x", "ANSWERS DIFFER")


def peak_rate(dtype):
    """Return the multiply-adds a second without tensor cores, at the card's highest clock."""
    card = torch.cuda.get_device_properties(CARD)
    lanes = _DATA_CENTRE_LANES.get((card.major, card.minor), _USUAL_LANES)[dtype]
    return card.multi_processor_count * lanes * card.clock_rate * 1e3  # the clock is in kHz


def sweep(table, seeds=SWEEP_SEEDS, **changes):
    """Time the default study with many seeds, from its plan to results.parquet."""
    check = f"the default study, {seeds:,} seeds"
    with table.attempt(check):
        train_and_store(default_study(2, **changes))  # compiles
        training_seconds, storing_seconds = train_and_store(default_study(seeds, **changes))
        measured = f"training {training_seconds:.1f} s, results.parquet {storing_seconds:.1f} s"
        passed = training_seconds + storing_seconds < SWEEP_SECONDS
        table.judge(check, measured, f"{SWEEP_SECONDS} s in all, on an H100", passed)


def default_study(seeds, **changes):
    """Return the spec of configs/experiment/learning_rate.yaml on a card, made without Hydra, with any keys changed."""
    axes = {"device": ["cuda"], "lr": np.logspace(-4.5, -0.5, 25).tolist(), "seed": range(seeds)}
    axes |= {key: [value] for key, value in changes.items()}
    blocks = []
    for rule, init in itertools.product(("perceptron", "delta"), ("zeros", "normal")):
        block = {}
        for group, option in (("rule", rule), ("init", init)):
            block[group] = [option]
            block |= {f"{group}.{key}": [value] for key, value in configuration.defaults(group, option).items()}
        blocks.append(with_defaults(block) | axes)
    return Spec(tuple(blocks), "learning_rate")


def train_and_store(spec):
    """Train a sweep and write its results.parquet, and return the seconds that each of the two takes."""
    began = time.perf_counter()
    sources = Sources()
    batch_bytes = card_batch_bytes(open_backend(CARD, 1).free_bytes())
    plan = make_plan(spec, sources, batch_bytes, psutil.virtual_memory().available)
    manifest = Manifest(plan, "cuda", command="", versions={}, created="")
    with tempfile.TemporaryDirectory() as folder:
        store = Store.create(Path(folder), manifest, exactly=True)
        train_missing(store, Trainer(plan, sources, CARD), range(plan.shards), lambda rows: None)
        trained = time.perf_counter()
        merge_results(store, store.parts.finished(), store.path / "results.parquet")
        return trained - began, time.perf_counter() - trained


def main(stage):
    try:
        devices.check_kernel(CARD, features=1)  # or the figures would be those of plain torch
    except DeviceError as error:
        sys.exit(f"The card cannot be checked: {error}.")
    table = Table(os.environ["GPU_CHECK_TABLE"])
    match stage:
        case "first":
            first(table)
        case "sweep":
            sweep(table)
        case dtype:
            speeds(table, dtype)
    return table.exit_status()


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
