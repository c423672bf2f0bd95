"""The sweep grammar, Hydra's flags, and what bad input gets."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from perceptron_lab import InputError
from perceptron_lab.config.composer import Composer
from perceptron_lab.config.grammar import axis
from perceptron_lab.config.request import Request

SMALL = "rule=perceptron init=zeros lr=0.5 seed=0"


def axes(*overrides, **composer):
    spec = Request.parse(overrides, **composer).resolve()[0]
    return {key: list(values) for key, values in spec.axes.items()}


@pytest.mark.parametrize(
    ("key", "given", "values"),
    [
        ("lr", "logspace(-3,0,4)", [0.001, 0.01, 0.1, 1]),
        ("lr", "logspace(-2,5,1)", [0.01]),
        ("lr", "0.1,1e-1,1", [0.1, 1]),
        ("lr", "range(0.1,0.4,0.1)", [0.1, 0.2, 0.3]),
        ("lr", [0.5, 2], [0.5, 2]),
        ("seed", "range(2,9,3)", [2, 5, 8]),
        ("seed", "range(1,2,100000000000000000000)", [1]),
        ("max_epochs", "1e6", [1_000_000]),
        ("batch_size", "1,full", [1, "full"]),
        ("dataset", "[iris,xor]", ["iris", "xor"]),
        ("dataset.columns", "[0,2]", [[0, 2]]),
        ("dataset.columns", "[0,2],[1]", [[0, 2], [1]]),
        ("dataset.label", "größe (cm)", ["größe (cm)"]),
        ("dataset.classes", "[café,thé]", [["café", "thé"]]),
        ("dataset.path", "/data/é (1)=[x].csv", ["/data/é (1)=[x].csv"]),
        ("dataset.path", "~/a.csv,/b.csv", [str(Path.home() / "a.csv"), "/b.csv"]),
    ],
)
def test_the_grammar(key, given, values):
    assert list(axis(key, given)) == values


def test_the_command_line_replaces_an_axis_of_the_default_study():
    assert len(axes()["lr"]) * len(axes()["seed"]) * 4 >= 50_000
    changed = axes("lr=1", "rule=hinge")
    assert (changed["lr"], changed["rule"], changed["init"]) == ([1], ["hinge"], ["zeros", "normal"])


def test_the_command_lines_held_out_data_replaces_a_presets():
    (block, *_) = Request.parse(["experiment=cross_validation", "dataset.validation_fraction=0.3"]).spec().blocks
    assert (block["dataset.folds"], block["dataset.validation_fraction"]) == ([None], [0.3])
    (block, *_) = Request.parse(["experiment=cross_validation", "dataset.test_fraction=0.3"]).spec().blocks
    assert (block["dataset.folds"], block["dataset.test_fraction"]) == ([5], [0.3])


def test_users_configs_hold_axes_and_win_over_built_ins(tmp_path):
    (tmp_path / "dataset").mkdir()
    (tmp_path / "dataset/teacher.yaml").write_text("name: teacher\nfeatures: 2,3\nsamples: ${max_epochs}\n")
    (tmp_path / "mine.yaml").write_text(
        "defaults: [config, {override rule: delta}, _self_]\nlr: [0.1, 0.2]\nmax_epochs: 7\n"
        "sweep:\n  dataset: teacher,xor\n  init.scale: range(1,3)\n"
    )
    found = axes(name="mine", user_dir=tmp_path)
    assert (found["rule"], found["lr"], found["seed"]) == (["delta"], [0.1, 0.2], [0])
    assert (found["dataset.features"], found["init.scale"]) == ([2, 3], [1, 2])
    spec = Request(Composer("mine", tmp_path), {}).resolve()[0]
    assert spec.blocks[0]["dataset.samples"] == [7]

    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment/ours.yaml").write_text("# @package _global_\nlr: 3,4\nsweep: {dataset: teacher}\n")
    found = axes("experiment=ours", user_dir=tmp_path)
    assert (found["lr"], found["dataset.features"]) == ([3, 4], [2, 3])

    (tmp_path / "bare.yaml").write_text("dataset: and,or\nrule: {name: hinge, margin: '1,2'}\n")
    found = axes(name="bare", user_dir=tmp_path)
    assert (found["dataset"], found["rule"], found["rule.margin"]) == (["and", "or"], ["hinge"], [1, 2])


def experiment(text, header="# @package _global_\n"):
    Path("experiment").mkdir(exist_ok=True)
    Path("experiment/mine.yaml").write_text(header + text)
    return Request.parse(["experiment=mine"], user_dir=Path()).resolve()[0]


def test_a_config_that_sets_a_name_has_chosen_that_option():
    (block,) = experiment("dataset: {name: teacher, features: 3}\nrule: {name: hinge}\n").blocks
    assert [block[key] for key in ("dataset", "dataset.features", "rule", "rule.loss")] == [
        ["teacher"],
        [3],
        ["hinge"],
        ["hinge"],
    ]
    (block,) = Request.parse(["experiment=mine", "rule=delta"], user_dir=Path()).resolve()[0].blocks
    assert block["rule.name"] == ["delta"]


def test_no_key_of_a_config_is_dropped_in_silence(caplog):
    for text, message in (
        ("dataset: {path: a.csv}", "dataset=iris has no dataset.path"),
        ("sweep: {rule.margin: [1, 2]}", "rule=perceptron has no rule.margin"),
        ("rule: [perceptron, hinge]", "go under `sweep`"),
    ):
        with pytest.raises(InputError, match=message):
            experiment(text)
    with pytest.raises(InputError, match="@package _global_"):
        experiment("lr: 1", header="")
    axes("experiment=cross_validation", "dataset=teacher")
    assert "dataset.folds does not apply to dataset=teacher" in caplog.text


@pytest.mark.parametrize(
    ("line", "message"),
    [
        *((f"sweep lr={bad}", f"lr={bad} must be a positive number") for bad in ("abc", "0", "-1", "nan", "true")),
        ("sweep max_epoch=5", "Did you mean max_epochs?"),
        ("sweep +sed=5", "Did you mean seed?"),
        ("sweep rule=detla", "Did you mean delta?"),
        ("sweep order=shufled", "Did you mean shuffled?"),
        ("sweep experiment=capacty", "Did you mean capacity?"),
        ("sweep seed=range(5,5)", "holds no values"),
        ("sweep seed=range(-1,5)", "seed=-1 must be a whole number"),
        ("sweep lr=logspace(1,2)", "Cannot read lr="),
        ("sweep lr=1 lr=2", "write lr=1,2"),
        ("sweep init=zeros init.scale=2", "init=zeros has no init.scale"),
        ("sweep init=given init.weights=[1,2]", "each of the 4 features"),
        ("sweep threads=1,2", "takes one value"),
        ("sweep dtype=float32 lr=1e-40", "Use dtype=float64"),
        ("sweep lr=${lr}", "it refers to itself"),
        ("sweep --config-dir . --config-name broken", 'broken.yaml", line 1'),
        ("sweep --config-dir . --config-name typo", "Did you mean max_epochs?"),
        ("sweep \"'seed=range(9)'\"", "Use double quotes"),
        ("sweep --config-dir nowhere", "is not a folder"),
        ("sweep dataset=file dataset.path=missing.csv", "There is no file"),
        ("sweep dataset=file dataset.path=gap.csv", "row 3, column 'a'"),
        ("sweep dataset=regression", "needs class labels"),
        ("sweep dataset=regression rule=delta stop=separated", "needs class labels"),
        ("sweep seed=range(1000000000000)", "The limit is"),
        ("sweep seed=range(900000000) dataset=teacher dataset.features=100000", "GB of disk"),
        ("sweep dataset=teacher dataset.features=1000000000", "from 1 to"),
        ("sweep dataset=teacher dataset.features=1000000 dataset.samples=100000000", "GB of memory"),
        ("sweep device=cuda:99", "torch finds"),
        ("sweep ~lr", "lr cannot be deleted"),
        ("swep", "Did you mean sweep?"),
        ("resume .", "not a sweep's folder"),
        ("report nowhere", "not a sweep's folder"),
        ("trace lr=1,2", "only one value"),
        ("reproduce sonar", "dataset.path=FILE"),
        ("reproduce digits", "has no `study` section"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(lab, line, message):
    Path("broken.yaml").write_text("lr: [0.1\nseed: 3\n")
    Path("typo.yaml").write_text("max_epoch: 3\n")
    Path("gap.csv").write_text("a,b,y\n1,2,0\nNaN,3,1\n2,2,1\n")
    printed = lab(line, status=2)
    assert message in printed.err
    assert printed.err.count("Error") == 1
    assert not Path("outputs").exists()


def test_help_and_cfg_train_nothing(lab):
    assert "resume DIR" in lab("--help").out
    config = yaml.safe_load(lab("sweep --cfg job rule=hinge rule.margin=2 lr=1,2 dataset=and,or").out)
    assert (config["rule"]["margin"], config["lr"], config["sweep"]["dataset"]) == (2, "1,2", "and,or")
    assert yaml.safe_load(lab("sweep experiment=capacity --cfg job").out)["dataset"]["name"] == "random_labels"
    assert "--multirun" in lab("sweep --hydra-help").out
    assert not Path("outputs").exists()


@pytest.mark.parametrize("line", ["--help", "sweep lr=abc"])
def test_help_and_errors_need_no_heavy_import(line):
    script = f"import sys; from perceptron_lab.cli.main import run; run({line.split()}); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout.split()
    assert "hydra" in loaded
    assert not {"torch", "llvmlite", "pandas", "altair", "scipy"} & set(loaded)


def test_results_are_never_overwritten(lab):
    lab(f"sweep {SMALL} 'hydra.run.dir=my run (é)'")
    before = Path("my run (é)/results.parquet").read_bytes()
    assert "never overwritten" in lab("sweep 'hydra.run.dir=my run (é)'", status=2).err
    assert Path("my run (é)/results.parquet").read_bytes() == before


def test_runs_begun_together_get_a_folder_each_and_are_quiet_when_piped(spawn):
    processes = [spawn(f"sweep {SMALL} hydra.run.dir=outputs/${{now:%Y}}") for _ in range(2)]
    for process in processes:
        out, err = process.communicate()
        assert process.returncode == 0, err
        assert "\x1b" not in out + err
        assert "tensorboard --logdir outputs/" in out
    assert len(list(Path("outputs").glob("*/results.parquet"))) == 2


def test_the_first_run_says_that_it_is_compiling(spawn, tmp_path):
    fresh = os.environ | {"PERCEPTRON_LAB_CACHE": str(tmp_path / "cache")}
    notices = [spawn("trace dataset=xor max_epochs=1 init=zeros", env=fresh).communicate()[1] for _ in range(2)]
    assert ["Compiling" in each for each in notices] == [True, False]
