"""A key is declared in one place, and that is all that Hydra, the help and older folders need."""

import dataclasses
import json
from pathlib import Path

import pandas as pd
import pytest
import torch
import yaml
from hydra.core.config_store import ConfigStore

import perceptron_lab
from perceptron_lab import PerceptronBatch, configuration
from perceptron_lab.api import planning
from perceptron_lab.config.request import Request
from perceptron_lab.configuration import GROUPS, KEYS, Config
from perceptron_lab.sweeps import checksums
from perceptron_lab.sweeps.sources import Sources

# As if these were new: at the top level, of a part, of each model, of a dataset; and a whole group.
NEW_KEYS = (
    *("patience", "tol", "history_seeds", "optimizer.nesterov", "rule.margin", "schedule.decay", "init.scale"),
    *("dataset.noise", "dataset.degree", "dataset.standardize", "penalty", "penalty.name"),
)


def test_every_default_passes_its_own_check_and_has_help(lab):
    printed = lab("--help").out
    for name, key in KEYS.items():
        assert key.checked(name, key.default) == key.default
        assert f"\n  {name}=" in printed
        assert " ".join(key.help.split()) in " ".join(printed.split())
    assert "rule.margin=1 " in printed
    assert all(option in printed for group in GROUPS for option in configuration.options_of(group))


def test_hydra_composes_the_records_defaults(lab):
    composed = yaml.safe_load(lab("sweep experiment=null --cfg job").out)
    config = Config()
    expected = configuration.plain_defaults() | {group: getattr(config, group).to_config() for group in GROUPS}
    assert composed == expected | {"sweep": {}, "vars": {}}
    assert not GROUPS.keys() & ConfigStore.instance().repo.keys()  # which belongs to any application that imports us


def test_a_users_file_can_build_on_a_built_in_option_or_come_from_their_search_path():
    Path("conf/rule").mkdir(parents=True)
    Path("conf/rule/wide.yaml").write_text("defaults: [hinge]\nmargin: 3\n")
    Path("conf/mine.yaml").write_text("defaults: [config, extra, _self_]\n")
    Path("elsewhere").mkdir()
    Path("elsewhere/extra.yaml").write_text("max_epochs: 7\n")
    words = ["rule=wide", f"hydra.searchpath=['file://{Path('elsewhere').absolute()}']"]
    (block,) = Request.parse(words, name="mine", user_dir=Path("conf")).spec().blocks
    assert [block[key] for key in ("rule", "rule.name", "rule.margin", "max_epochs")] == [["wide"], ["hinge"], [3], [7]]


def test_the_record_is_frozen_and_a_misspelt_key_is_an_error():
    config = Config()
    assert (config.dataset.standardize, config.dataset.fresh) == (False, None)
    with pytest.raises(dataclasses.FrozenInstanceError):
        config.max_epochs = 3
    with pytest.raises(AttributeError):
        _ = config.dataset.frseh


def remove_new_keys(path):
    """Make a manifest what a release without those keys would have written."""
    stored = checksums.unsealed_json(json.loads(path.read_text()))
    (block,) = stored["config"]["blocks"]
    stored["config"]["blocks"] = [{key: values for key, values in block.items() if key not in NEW_KEYS}]
    ((data_key, data_info),) = stored["datasets"].items()
    options, is_free = json.loads(data_key)
    older = {name: value for name, value in options.items() if f"dataset.{name}" not in NEW_KEYS}
    assert len(older) == len(options) - 2
    stored["datasets"] = {json.dumps([older, is_free]): data_info}
    path.write_text(checksums.sealed_json(stored))


@pytest.mark.parametrize("dataset", ["teacher", "iris"])
def test_a_folder_from_before_a_key_was_added_opens_resumes_and_is_repeated(lab, sweep, monkeypatch, dataset):
    monkeypatch.setattr("perceptron_lab.report.views.write_views", lambda *arguments: {})
    keys = f"dataset={dataset} rule=hinge optimizer=momentum schedule=inverse_epoch lr=0.1,1 max_epochs=4"
    expected = sweep(keys).results

    planning.begin(Request.parse(["experiment=null", *keys.split(), "hydra.run.dir=old"]), Sources(), "")
    remove_new_keys(Path("old/manifest.json"))

    done = perceptron_lab.resume("old")
    pd.testing.assert_frame_equal(done.results, expected, check_exact=True)
    assert done.model(1).weight[0].tolist() == expected["weights"][1].tolist()
    lab("sweep --from old hydra.run.dir=again")
    pd.testing.assert_frame_equal(perceptron_lab.load("again").results, expected, check_exact=True)


def test_a_module_from_before_a_key_was_added_loads_and_trains_on():
    x, y = [[0.0, 1], [1, 0], [2, 2]], [0, 1, 1]
    model = PerceptronBatch(2, rule="hinge", optimizer="momentum", schedule="inverse_epoch", max_epochs=2).fit(x, y)
    model.save("model.pt")
    stored = torch.load("model.pt")
    del stored["parts"]["penalty"]
    for key in NEW_KEYS:
        group, _, name = key.partition(".")
        stored["keywords"].pop(key, None)
        stored["parts"].get(group, {}).get("options", {}).pop(name, None)
    torch.save(stored, "older.pt")
    assert PerceptronBatch.load("older.pt").partial_fit(x, y).weight.tolist() == model.partial_fit(x, y).weight.tolist()


def test_a_kernel_in_a_users_own_dataset_file_counts(lab):
    Path("mine/dataset").mkdir(parents=True)
    Path("mine/dataset/curved.yaml").write_text("name: xor\nexpand: polynomial\ndegree: 3\n")
    lab("sweep --config-dir mine experiment=null dataset=curved max_epochs=300 hydra.run.dir=run")
    assert perceptron_lab.load("run").results["train_error"].tolist() == [0]
