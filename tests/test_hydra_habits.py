"""What Hydra's users are used to means here what it means there."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import perceptron_lab
from perceptron_lab import InputError, configuration

TINY = "experiment=null dataset=and max_epochs=3"
GATE = "0,0,0\n0,1,0\n1,0,0\n1,1,1\n"


@pytest.fixture(autouse=True)
def no_views(monkeypatch):
    monkeypatch.setattr("perceptron_lab.report.views.write_views", lambda *arguments: {})


def folders(under="o"):
    return sorted(str(path.parent.relative_to(under)) for path in Path(under).rglob("manifest.json"))


def values(key, under="o"):
    """Of each job, in the order of their numbers."""
    jobs = sorted(folders(under), key=int)
    return [
        [*block.get(key, ()) for block in perceptron_lab.load(Path(under, job)).outcome.plan.spec.blocks]
        for job in jobs
    ]


@pytest.mark.parametrize(
    ("keys", "pattern", "name"),
    [
        ("rule=delta", "${rule.name}", "delta"),
        ("rule=hinge rule.margin=2 lr=1", "${rule.margin}_${lr}_${seed}", "2_1_0"),
        ("rule=delta,hinge lr=0.1,1 seed=range(50)", "${rule.name} ${lr} ${seed}", "delta,hinge 0.1,1 0..49"),
        ("lr=${div:1,${max_epochs}} max_steps=4", "é${max_steps}", "é4"),
        ("rule=delta", "${hydra:runtime.choices.rule}", "delta"),
        ("lr=0.5", "${hydra.job.override_dirname}", "dataset=and,experiment=null,lr=0.5,max_epochs=3"),
        (
            "lr=0.5 hydra.job.config.override_dirname.kv_sep=- "
            "hydra.job.config.override_dirname.exclude_keys=[experiment,dataset]",
            "${hydra:job.override_dirname}",
            "lr-0.5,max_epochs-3",
        ),
    ],
)
def test_a_folders_name_follows_the_sweeps_own_keys(lab, keys, pattern, name):
    lab(f"sweep {TINY} {keys} 'hydra.run.dir=o/{pattern}'")
    assert folders() == [name]


def test_presets_python_trace_and_a_repeat_fill_in_names_too(lab):
    lab("sweep experiment=mitchell max_epochs=1 'hydra.run.dir=o/${dataset.name}'")
    perceptron_lab.sweep(*TINY.split(), "hydra.run.dir=o/${lr}", lr=[0.5, 2], views=False)
    lab("sweep --from o/mitchell seed=4 'hydra.run.dir=o/${hydra.job.override_dirname}'")
    assert folders() == ["0.5,2.0", "mitchell", "seed=4"]
    lab("trace dataset=majority max_epochs=1 'hydra.run.dir=t/${dataset.bits}'")
    assert Path("t/5/trace.csv").exists()
    assert "nothing" in lab(f"sweep {TINY} 'hydra.run.dir=o/${{nothing}}'", status=2).err


@pytest.mark.parametrize("flag", ["--multirun", "-m", "hydra.mode=MULTIRUN"])
def test_multirun_has_a_job_for_each_combination_in_hydras_order(lab, flag):
    lab(f"sweep {flag} {TINY} lr=1,2 order=fixed,random hydra.sweep.dir=o")
    assert values("lr") == [[1], [1], [2], [2]]
    assert values("order") == [["fixed"], ["random"]] * 2
    assert "MULTIRUN" not in perceptron_lab.load("o/0").outcome.manifest.command


def test_multirun_takes_its_axes_and_its_mode_from_a_config(lab):
    Path("conf/experiment").mkdir(parents=True)
    preset = "# @package _global_\nmax_epochs: 2\nhydra:\n  sweeper:\n    params:\n      lr: 0.1,1\n"
    Path("conf/experiment/params.yaml").write_text(preset)
    Path("conf/experiment/always.yaml").write_text(preset + "  mode: MULTIRUN\n")
    lab("sweep -m --config-dir conf experiment=params seed=0,1 hydra.sweep.dir=o")
    assert (values("lr"), values("seed")) == ([[0.1], [0.1], [1], [1]], [[0], [1], [0], [1]])
    lab("sweep --config-dir conf experiment=always hydra.sweep.dir=p")
    assert values("lr", "p") == [[0.1], [1]]
    with pytest.raises(InputError, match=r"hydra\.mode"):
        perceptron_lab.sweep(experiment="always", config_dir="conf")


def test_multirun_over_experiments_and_options_with_keys_of_their_own(lab):
    lab("sweep -m experiment=gates,mitchell max_epochs=2 hydra.sweep.dir=o")
    assert [perceptron_lab.load(f"o/{job}").outcome.plan.spec.experiment for job in folders()] == ["gates", "mitchell"]
    lab(f"sweep -m {TINY} rule=perceptron,hinge rule.margin=0.5 hydra.sweep.dir=p")
    assert values("rule.margin", "p") == [[], [0.5]]
    places = "hydra.sweep.dir=q 'hydra.sweep.subdir=${rule.name}_${lr}'"
    lab(f"sweep -m {TINY} rule=delta,hinge 'lr=${{div:1,2}}' {places}")
    assert folders("q") == ["delta_0.5", "hinge_0.5"]


def test_the_jobs_of_a_multirun_share_one_dated_folder(lab):
    lab("sweep -m experiment=gates,mitchell max_epochs=1")
    assert len(list(Path("outputs").iterdir())) == 1


def test_a_launcher_runs_the_jobs(spawn):
    process = spawn(f"sweep -m {TINY} lr=1,2 hydra/launcher=joblib hydra.launcher.n_jobs=1 hydra.sweep.dir=o")
    assert process.wait() == 0, process.stderr.read()
    assert values("lr") == [[1], [2]]


@pytest.mark.parametrize(
    ("words", "error"),
    [
        ("-m rule=perceptron,delta rule.margin=2", "has no rule.margin"),
        ("-m lr=1,-1", "lr=-1"),
        ("-m dataset.expand=none,rbf keep=last,best_validation", "need validation rows"),
        ("-m lr=1,2 hydra.sweep.subdir=same", "would both write"),
        ("-m lr=1,2 hydra.run.dir=o", "hydra.sweep.dir names the folder"),
        ("-m seed=range(1000000000000)", "the limit is 10,000"),
        ("hydra.sweep.dir=o", "is for `sweep --multirun`"),
        ("experiment=gates,mitchell", "`sweep --multirun` runs them"),
        ("-m +hydra.sweeper.params.lr=1", "is for a config"),
        ("lr=glob(*)", "glob chooses among the options of a group"),
        ("rule=glob(z*)", "holds no values"),
    ],
)
def test_a_bad_job_is_refused_before_any_runs(lab, words, error):
    assert error in lab(f"sweep {TINY} {words}", status=2).err
    assert not list(Path().iterdir())


def test_glob_chooses_among_a_groups_options(lab):
    lab(f"sweep {TINY} stop=never rule=glob(*) hydra.run.dir=all")
    assert perceptron_lab.load("all").outcome.plan.spec.axes["rule"] == configuration.options_of("rule")
    lab(f"sweep -m {TINY} rule=glob([h*,delta],exclude=hebb) hydra.sweep.dir=o")
    assert values("rule") == [["delta"], ["hinge"]]
    assert "hebb" in lab("sweep rule=glob(heb*) --cfg job").out


def test_a_file_that_exists_is_taken_as_it_is_named(lab):
    Path("d${lr}.csv").write_text(GATE)
    Path("d0.5.csv").write_text(GATE)
    keys = "experiment=null dataset=file 'max_steps=${mul:${lr},8}' lr=0.5"
    lab(f"sweep {keys} 'dataset.path=d${{lr}}.csv' hydra.run.dir=named")
    lab("sweep --from named hydra.run.dir=again")
    assert "d\\${lr}.csv" in lab(f"sweep {keys} 'dataset.path=d${{lr}}.csv' --cfg job").out
    Path("d${lr}.csv").unlink()
    lab(f"sweep {keys} 'dataset.path=d${{lr}}.csv' hydra.run.dir=linked")
    files = [
        Path(*perceptron_lab.load(each).outcome.manifest.file_hashes).name for each in ("named", "again", "linked")
    ]
    assert files == ["d${lr}.csv", "d${lr}.csv", "d0.5.csv"]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("perceptron-lab re", "report reproduce resume"),
        ("perceptron-lab sweep rule=h", "rule=hebb rule=hinge"),
        ("python -m perceptron_lab sweep lr=1,2 rule=delta,hi", "rule=delta,hinge"),
        ("perceptron-lab sweep max_", "max_epochs= max_steps= max_updates="),
        ("perceptron-lab trace keep=", "keep=average keep=best_validation keep=last keep=pocket"),
        ("perceptron-lab sweep dataset.path=d", "dataset.path=data.csv"),
        ("perceptron-lab sweep -cd conf experiment=min", "experiment=mine"),
    ],
)
def test_tab_completion_knows_commands_keys_and_values(lab, monkeypatch, line, words):
    Path("conf/experiment").mkdir(parents=True)
    for name in ("conf/experiment/mine.yaml", "data.csv", "d$(date).csv"):
        Path(name).touch()
    monkeypatch.setenv("COMP_LINE", line)
    assert lab("-sc query=bash").out.strip() == words


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
def test_bash_completes_with_the_script_that_is_printed():
    script = """
        eval "$(perceptron-lab sweep -sc install=bash)"
        complete -p perceptron-lab
        COMP_LINE="perceptron-lab sweep init=z" COMP_CWORD=2 hydra_bash_completion
        echo "${COMPREPLY[@]}"
    """
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    printed = subprocess.check_output(["bash", "-c", script], text=True, env=os.environ | {"PATH": path})
    assert printed.splitlines()[-1] == "init=zeros"
