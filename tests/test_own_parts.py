"""From a file of their own, a user adds a schedule, a penalty, a start and a generator of data."""

import os
import pickle
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import perceptron_lab
from perceptron_lab import InputError, PerceptronBatch
from perceptron_lab.backends import open_backend
from perceptron_lab.datasets import DATASETS, open_dataset
from perceptron_lab.datasets.on_host import host_streams
from perceptron_lab.sweeps.parts import Parts

MINE = """
import numpy as np

def halving(xp, epoch, every=2):
    return 0.5 ** (epoch // every)

def cubic(xp, optimize, weight, direction, alpha=0.1):
    return optimize(direction - alpha * weight**3)

def coin_tosses(start, size=0.5):
    return size * np.sign(start.normal())

def tilted(sampler, slope=1.0):
    x = sampler.uniform(2)
    return x, np.where(x[..., 1] > slope * x[..., 0], 1, -1)
"""
FUNCTIONS = {"schedule": "halving", "penalty": "cubic", "init": "coin_tosses", "dataset": "tilted"}
NAMED = " ".join(f"{group}=mine.py:{name}" for group, name in FUNCTIONS.items())
SMALL = "rule=delta order=fixed max_epochs=5 dataset.samples=6"
SWEPT = "schedule.every=1,3 penalty.alpha=0.1,0.4 init.size=0.5,2 dataset.slope=-1,2 seed=0,1"


@pytest.fixture(autouse=True)
def mine(own_folder, monkeypatch):
    """The user's file, and its functions by group."""
    monkeypatch.setattr("perceptron_lab.report.views.write_views", lambda *arguments: {})
    Path("mine.py").write_text(MINE)
    namespace = runpy.run_path("mine.py")
    return {group: namespace[name] for group, name in FUNCTIONS.items()}


def samples_of(generator, seed, **keys):
    option = DATASETS.part(generator).option
    dataset = open_dataset({"name": option.name, "samples": 6, **keys}, True, option=option)
    train = dataset.draw(host_streams(np.array([seed]))).train
    return train.x[0], train.y[0]


def by_hand(x, y, seed, every, alpha, size):
    """The weights and then the bias, after five epochs of the delta rule with the parts in MINE."""
    drawn = PerceptronBatch(2, seed=seed)
    weights = size * np.sign([*drawn.weight[0].tolist(), drawn.bias.item()])
    for epoch in range(5):
        for sample, target in zip(np.column_stack([x, np.ones(len(x))]), y, strict=True):
            direction = (target - weights @ sample) * sample - np.array([alpha, alpha, 0]) * weights**3
            weights = weights + 0.1 * 0.5 ** (epoch // every) * direction
    return weights


def assert_rows_are_as_by_hand(results, generator):
    for _, row in results.iterrows():
        x, y = samples_of(generator, row["seed"], slope=row["dataset.slope"])
        assert y.tolist() == np.sign(x[:, 1] - row["dataset.slope"] * x[:, 0]).tolist()
        expected = by_hand(x, y, row["seed"], row["schedule.every"], row["penalty.alpha"], row["init.size"])
        np.testing.assert_allclose([*row["weights"], row["bias"]], expected, rtol=1e-10)


def test_each_part_is_used_and_its_numbers_are_swept(lab, sweep, mine):
    lab(f"sweep experiment=null {NAMED} {SMALL} {SWEPT} hydra.run.dir=named")
    results = perceptron_lab.load("named").results
    assert len(results) == 32
    assert_rows_are_as_by_hand(results, mine["dataset"])
    pd.testing.assert_frame_equal(sweep(f"{SMALL} {SWEPT}", **mine).results, results, check_exact=True)


def test_the_eager_back_end_runs_them(sweep, mine, monkeypatch):
    eager = open_backend("cpu", 2, eager=True)
    for module in ("sweeps.trainer", "model"):
        monkeypatch.setattr(f"perceptron_lab.{module}.open_backend", lambda *arguments: eager)
    assert_rows_are_as_by_hand(sweep(f"{SMALL} {SWEPT}", **mine).results, mine["dataset"])


def test_a_card_runs_them(spawn, mine):
    pytest.importorskip("triton")
    search_path = [str(Path(__file__).with_name("stand_in")), *os.environ.get("PYTHONPATH", "").split(os.pathsep)]
    card = {
        "STAND_IN_CARDS": "{}",
        "CUDA_VISIBLE_DEVICES": "0",
        "PYTHONPATH": os.pathsep.join(filter(None, search_path)),
    }
    keys = SWEPT.replace("every=1,3", "every=3")
    process = spawn(
        f"sweep experiment=null {NAMED} {SMALL} {keys} device=cuda hydra.run.dir=out", env=os.environ | card
    )
    assert process.wait() == 0, process.stderr.read()
    assert Path("launches.txt").read_text()
    results = perceptron_lab.load("out").results
    assert_rows_are_as_by_hand(results.assign(**{"schedule.every": 3}), mine["dataset"])


def test_resume_trace_predict_and_a_repeat_need_the_file_again(lab, mine, monkeypatch):
    keys = f"experiment=null {NAMED} {SMALL} dataset.slope=-1,2 schedule.every=3 penalty.alpha=0.4 init.size=2"
    lab(f"sweep {keys} hydra.run.dir=whole")
    whole = perceptron_lab.load("whole").results

    def write_only_the_first(parts, batch, *tables):
        if batch.index:
            raise OSError("The disk is full.")
        write(parts, batch, *tables)

    write = Parts.write
    with monkeypatch.context() as patch:
        patch.setattr(Parts, "write", write_only_the_first)
        lab(f"sweep {keys} hydra.run.dir=cut", status=1)
    for group, name in FUNCTIONS.items():
        others = NAMED.replace(f"{group}=mine.py:{name}", "")
        assert f"The {group} {name} was your own" in lab(f"resume cut {others}", status=2).err
    lab(f"resume cut {NAMED}")
    lab(f"sweep --from whole {NAMED} hydra.run.dir=again")
    for folder in ("cut", "again"):
        pd.testing.assert_frame_equal(perceptron_lab.load(folder).results, whole, check_exact=True)
    assert "name one: dataset=" in lab("sweep --from whole", status=2).err

    traced = lab(f"trace whole --row 1 {NAMED}").out
    assert f"{whole['weights'][1][0]:.10g}" in traced
    assert "ended elsewhere" not in traced

    Path("new.csv").write_text("0.5,-0.25\n")
    for choice in ("--row 1", "dataset.slope=2"):
        lab(f"predict whole new.csv {NAMED} {choice} --output scores.csv")
        score = pd.read_csv("scores.csv")["score"].item()
        assert score == pytest.approx(whole["weights"][1] @ [0.5, -0.25] + whole["bias"][1])
        Path("scores.csv").unlink()


def test_a_saved_model_predicts_alone_and_trains_on_with_its_functions(sweep, mine):
    model = sweep(f"{SMALL} schedule.every=3 penalty.alpha=0.4 init.size=2", **mine).model(0)
    x, y = samples_of(mine.pop("dataset"), 0)
    model.save("model.pt")
    alone = PerceptronBatch.load("model.pt")
    assert pickle.loads(pickle.dumps(alone))(x).tolist() == model(x).tolist()
    with pytest.raises(InputError, match="was your own"):
        alone.fit(x, y)
    before = model.weight.tolist()
    loaded = PerceptronBatch.load("model.pt", **mine).partial_fit(x, y)
    assert loaded.weight.tolist() == model.partial_fit(x, y).weight.tolist() != before


def test_a_function_that_bears_a_built_ins_name_has_none_of_its_ranges_or_traits(sweep):
    def exponential(xp, epoch, gamma=1.0):
        return gamma**epoch

    def l2(xp, optimize, direction):
        return optimize(direction)

    def teacher(sampler, noise=0.0):
        x = sampler.normal(3)
        return x, sampler.sign(x[..., 0] + noise * sampler.normal(part=1))

    keys = "rule=delta lr=0.01 max_epochs=40 schedule.gamma=1.01 dataset.noise=2 tol=10"
    results = sweep(keys, schedule=exponential, penalty=l2, dataset=teacher).results
    assert results["status"].tolist() == ["max_epochs"]  # ridge regression would have had a goal
    assert "teacher_error" not in results


def test_a_generator_declares_its_classes_and_has_every_generators_keys(sweep):
    @perceptron_lab.generator(classes=0, samples=30)
    def plane(sampler, features=3):
        x = sampler.normal(features)
        return x, sampler.dot(x, sampler.hidden_normal(features))

    @perceptron_lab.generator(classes="sectors")
    def pie(sampler, sectors=3):
        x = sampler.normal(2)
        return x, (np.arctan2(x[..., 1], x[..., 0]) / (2 * np.pi) + 0.5) * sectors // 1

    results = sweep(
        "rule=delta dataset.features=2,4 dataset.test_samples=9 max_epochs=20 dataset.fresh=true", dataset=plane
    ).results
    assert results["weights"].map(len).tolist() == [2, 4]
    assert results["test_loss"].max() < 1e-6
    done = sweep("dataset.sectors=4 dataset.load=10 max_epochs=2", dataset=["xor", pie])
    assert done.model(1).weight.shape == (1, 4, 2)


def test_only_a_generator_of_independent_samples_can_be_fresh(sweep):
    def centred(sampler):
        x = sampler.normal(1)
        x -= x.mean(axis=1, keepdims=True)
        return x, sampler.sign(x[..., 0])

    assert len(sweep("max_epochs=1", dataset=centred).results) == 1
    with pytest.raises(InputError, match=r"dataset\.fresh does not apply"):
        sweep("dataset.fresh=true", dataset=centred)


@pytest.mark.parametrize(
    ("group", "function", "error"),
    [
        ("schedule", "lambda xp, epoch: xp.ones(3)", "of shape"),
        ("schedule", "lambda xp, epoch: xp.sqrt(900 - epoch)", "NaN"),
        ("schedule", "lambda xp, step: 1 - step / 50", "negative factor"),
        ("schedule", "lambda xp, epoch: 1 / 0", "ZeroDivisionError"),
        ("schedule", "lambda xp, epochs: 1.0", "asks for `epochs`"),
        ("schedule", "lambda xp, epoch: None", "must give numbers"),
        ("penalty", "lambda xp, optimize, direction: (optimize(direction), 1)", "cannot be compiled"),
        ("penalty", "lambda xp, optimize, weight: optimize(xp.log(weight))", "NaN"),
        ("penalty", "lambda xp, optimize, weight, size=1.0: optimize(weight / size)", "For the bias"),
        ("penalty", "lambda xp, optimize, weight: optimize(weight if weight > 0 else 0)", "no `if`"),
        ("penalty", "lambda xp, optimize, wieght: optimize(wieght)", "asks for `wieght`"),
        ("penalty", "lambda xp, weight: weight", "must call optimize"),
        ("init", "lambda start: np.zeros(start.width + 1)", "of shape"),
        ("init", "lambda start: np.log(-abs(start.normal()))", "NaN"),
        ("init", "lambda start: start.nothing", "AttributeError"),
        ("init", "lambda start, size: size", "asks for `size`"),
        ("init", "lambda start: np.random.normal(size=start.width)", "the same seed"),
        ("init", "lambda start: start.normal() / np.linalg.norm(start.normal())", "keep the seeds apart"),
        ("dataset", "lambda sampler: (sampler.normal(), sampler.sign(sampler.normal()))", "must give x [seed"),
        ("dataset", "lambda sampler: sampler.normal(2)", "must return x and y"),
        ("dataset", "lambda sampler: (np.log(sampler.normal(2)), sampler.sign(sampler.normal()))", "NaN"),
        ("dataset", "lambda sampler: (sampler.normal(2), sampler.normal())", "classes=..."),
        ("dataset", "lambda sampler: open('absent.csv')", "FileNotFoundError"),
        ("dataset", "lambda sampler, size: size", "asks for `size`"),
        ("dataset", "lambda s: (s.normal(2) + np.random.normal(), s.sign(s.normal()))", "the same seed"),
        ("dataset", "lambda sampler, name='a': None", "called `name`"),
        ("dataset", "lambda sampler, gamma=1.0: None", "dataset.gamma has a meaning"),
        ("init", "lambda: 0.0", "TypeError"),
    ],
)
def test_a_bad_function_gets_one_error_before_any_work(lab, group, function, error):
    Path("bad.py").write_text(f"import numpy as np\nbad = {function}\n")
    printed = lab(f"sweep experiment=null {group}=bad.py:bad hydra.run.dir=out", status=2).err
    assert printed.startswith(f"Error: The {group} custom ")
    assert error in printed
    assert printed.count("\n") == 1
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("words", "error"),
    [
        ("schedule=mine.py:halving schedule.every=1.5", "schedule.every=1.5 must be a whole number"),
        ("init=mine.py:coin_tosses init.size=big", "init.size=big must be a number"),
        ("dataset=mine.py:tilted dataset.slop=1", "Did you mean dataset.slope?"),
        ("dataset=mine.py", "use dataset=mine.py:NAME"),
    ],
)
def test_their_keys_are_checked(lab, words, error):
    assert error in lab(f"sweep experiment=null {words}", status=2).err


def test_the_command_for_going_on_names_the_users_functions(lab, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    Path("slow.py").write_text("def slowing(xp, epoch):\n    return 1 / (1 + epoch)\n")
    with monkeypatch.context() as patch:
        patch.setattr("perceptron_lab.sweeps.parts.Parts.write", interrupt)
        keys = "experiment=null schedule=constant,slow.py:slowing max_epochs=2 hydra.run.dir=run"
        stopped = lab(f"sweep {keys}", status=130).err
    lab(stopped.rpartition("perceptron_lab ")[2])
    assert perceptron_lab.load("run").results["schedule"].tolist() == ["constant", "slowing"]
