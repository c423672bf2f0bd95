"""Whole commands on a machine with cards: the real `cuda` paths, on the stand-ins of tests/stand_in."""

import importlib.util
import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import perceptron_lab
from perceptron_lab.sweeps.store import Store

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("triton"), reason="Triton is not installed")

TINY = "experiment=null dataset=teacher dataset.samples=6 dataset.features=2 dataset.test_samples=3 max_epochs=3"
GRID = f"{TINY} rule=delta lr=0.01,0.1 seed=0,1"
WORTH_A_CARD = "experiment=null seed=range(1000000) lr=logspace(-4,0,25) save_weights=false"
T4 = {"capability": (7, 5)}

LAB = "import shlex, sys\nfrom perceptron_lab.cli.main import run\ndef lab(line): return run(shlex.split(line))\n"
PLACE = """
from perceptron_lab.api import placement, planning
from perceptron_lab.config.request import Request
from perceptron_lab.sweeps.sources import Sources
def place(line):
    request = Request.parse(line.split(), user_dir=__import__("pathlib").Path())
    return placement.place(planning.plan_for(request.resolve()[0], Sources()), request.composer.launcher)[1]
"""


def on_cards(script, visible="0,1", **hardware):
    """What a script prints, in a process that has the stand-ins."""
    settings = {"STAND_IN_CARDS": json.dumps(hardware), "CUDA_VISIBLE_DEVICES": visible}
    tests = Path(__file__).parent
    settings["PYTHONPATH"] = os.pathsep.join([str(tests / "stand_in"), str(tests.parent)])
    done = subprocess.run(
        [sys.executable, "-c", LAB + script], env=os.environ | settings, capture_output=True, text=True
    )
    assert not done.returncode, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done.stdout + done.stderr


def launches():
    return pd.read_csv("launches.txt", sep=" ", names=["process", "card", "kernel"])


def assert_like_the_cpu(folder, sweep):
    ours, theirs = perceptron_lab.load(folder), sweep(" ".join(shlex.split(GRID)[1:]))
    assert ours.outcome.manifest.device == "cuda"
    for table in ("results", "history"):
        pd.testing.assert_frame_equal(getattr(ours, table), getattr(theirs, table), rtol=1e-9)


def test_the_stand_in_refuses_what_a_card_refuses():
    printed = on_cards("""
import numpy, torch
there = torch.ones(2, device="cuda:1")
for misuse in ("there + torch.ones(2)", "there + there.to('cuda:0')", "there[:1].numpy()", "there * numpy.ones(2)"):
    try: eval(misuse)
    except (RuntimeError, TypeError): print("refused")
print((there + 1)[0].device, there.cpu().numpy())
""")
    assert printed == "refused\n" * 4 + "cuda:1 [1. 1.]\n"


@pytest.mark.parametrize(("hardware", "words"), [({}, "Triton kernel"), (T4, "plain torch")], ids=["Triton", "plain"])
def test_sweep_resume_trace_and_fit(lab, sweep, hardware, words):
    printed = on_cards(
        f"""
import numpy as np, perceptron_lab
from perceptron_lab.sweeps import runner
from perceptron_lab.engine.run import Run
chunks, runner.CHECKPOINT_SECONDS = Run.chunks, 0
def one_chunk(run):
    yield next(chunks(run))
    raise KeyboardInterrupt
Run.chunks = one_chunk
assert lab("sweep {GRID} device=cuda:1 hydra.run.dir=run") == 130
Run.chunks = chunks
assert lab("resume run device=cpu") == 2
assert lab("resume run") == lab("trace run --row 3 hydra.run.dir=trace") == 0

x = np.random.default_rng(0).normal(size=(7, 2))
keys = dict(rule="hinge", max_epochs=2, keep="average", seed=[1, 0])
there, here = (perceptron_lab.PerceptronBatch(2, [0.1, 1], device=each, **keys) for each in ("cuda:1", "cpu"))
for model in (there, here):
    model.fit(x, np.arange(7) % 3).partial_fit(x, np.arange(7) % 3)
assert there.weight.is_cuda and there.predict(x).tolist() == here.predict(x).tolist()
np.testing.assert_allclose(there.weight.cpu(), here.weight)
""",
        **hardware,
    )
    assert f"Training on cuda:1 (stand-in), {words}" in printed
    assert "begun on cuda. On cpu rounding differs" in printed
    assert_like_the_cpu("run", sweep)
    traced = pd.read_csv("trace/trace.csv").iloc[-1]
    np.testing.assert_allclose(traced[["w1", "w2"]].tolist(), perceptron_lab.load("run").results["weights"][3])
    assert set(launches()["card"]) == {1} if words == "Triton kernel" else not Path("launches.txt").exists()
    assert "none works here" in lab("trace run --row 3").out


@pytest.mark.parametrize("launcher", ["joblib", "submitit_local"])
def test_shards_take_the_users_cards_in_turn(sweep, launcher):
    line = f"sweep {GRID} device=cuda shards=2 hydra/launcher={launcher} hydra.run.dir=run"
    printed = on_cards(f"import os; assert lab('{line}') == 0; print('planned in', os.getpid())", visible="5,3")
    assert_like_the_cpu("run", sweep)
    assert set(launches().query("kernel == 'train_kernel'")["card"]) == {5, 3}
    assert int(printed.partition("planned in")[2].split()[0]) not in set(launches()["process"])


@pytest.mark.parametrize(
    ("hardware", "cause"),
    [
        ({"fault": "old driver"}, "driver on your system is too old"),
        ({"fault": "no kernel image"}, "no kernel image is available"),
        ({"free_bytes": 1000}, "GB on the card"),
    ],
)
def test_a_card_that_cannot_serve_is_found_while_planning(hardware, cause):
    script = f"assert place('{WORTH_A_CARD}') == 'cpu'; assert lab('sweep device=cuda') == 2"
    auto, asked = on_cards(PLACE + script, **hardware).splitlines()
    assert auto.startswith("Not using the GPU") and cause in auto  # noqa: PT018
    assert asked.startswith("Error: device=cuda, but") and cause in asked  # noqa: PT018
    assert not Path("outputs").exists()


def test_auto_takes_a_card_only_where_it_is_likely_to_pay():
    Path("hydra/launcher").mkdir(parents=True)
    Path("hydra/launcher/our_cluster.yaml").write_text("defaults: [submitit_slurm]\npartition: gpu\n")
    cluster = f"{WORTH_A_CARD} shards=2 hydra/launcher=our_cluster"
    lines = [WORTH_A_CARD, "experiment=null max_epochs=1e9 stop=never lr=0.1,1", cluster]
    within_a_budget = f"{WORTH_A_CARD} max_steps=10"
    script = f"print(*map(place, {lines}), place('{cluster} device=cuda:7'))"
    printed = on_cards(PLACE + f"{script}; assert place('{within_a_budget}') == 'cpu'")
    assert printed.startswith("cuda cpu cpu cuda\n")
    assert "the CPU is likely to finish this sweep sooner" in printed
    assert "the nodes' cards cannot be tried from here" in printed
    assert "it would run plain torch" in on_cards(PLACE + f"assert place('{WORTH_A_CARD}') == 'cpu'", **T4)


def test_a_kernel_that_is_wrong_on_this_card_trains_nothing():
    printed = on_cards(f"assert lab('sweep {GRID} device=cuda hydra.run.dir=run') == 1", fault="wrong sums")
    assert "differs from the plain definition" in printed
    assert Store("run").work.exists()
    assert Store("run").parts.finished() == []
