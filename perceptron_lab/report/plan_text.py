"""What a sweep trains, in words: its title, and its keys with their values."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from perceptron_lab.analysis.wording import shown
from perceptron_lab.configuration import GROUPS, MACHINE_KEYS
from perceptron_lab.learning.stopping import STOP_TESTS
from perceptron_lab.sweeps.plan import Plan
from perceptron_lab.sweeps.spec import SpecBlock, length

MOST_LISTED_VALUES = 6
MOST_BRIEFLY_LISTED_VALUES = 3
GROUPS_LISTED_IF_CHANGED = ("optimizer", "penalty")  # their defaults go without saying


def title(plan: Plan) -> str:
    """A sweep's rules and data, such as `perceptron, delta on iris`."""
    datasets = [*_dataset_names(block) for block in plan.spec.blocks]
    distinct_datasets = list(dict.fromkeys(datasets))
    return f"{values_text(plan.spec.axes['rule'])} on {values_text(distinct_datasets)}"


def _dataset_names(block: SpecBlock) -> list[str]:
    """The names of a block's files, or else that of its dataset."""
    paths = block.get("dataset.path", [None])
    return [Path(str(path)).name if path else block["dataset"][0] for path in paths]


def values_text(values: Sequence[Any]) -> str:
    """A key's values as a list, of which a long one has only its first two and its last."""
    if length(values) <= MOST_LISTED_VALUES:
        return ", ".join(shown(value) for value in values)
    return f"{shown(values[0])}, {shown(values[1])}, ... {shown(values[-1])} ({length(values):,} values)"


def brief_text(values: Sequence[Any]) -> str:
    """A key's values in less room, such as `0..9 (10)`."""
    if length(values) <= MOST_BRIEFLY_LISTED_VALUES:
        return values_text(values)
    return f"{shown(values[0])}..{shown(values[-1])} ({length(values):,})"


def plan_lines(plan: Plan) -> list[tuple[str, str]]:
    """Headings and texts for every key that shapes the result: the options with their keys, the axes, and the rest."""
    lines = []
    for group, registry in GROUPS.items():
        options = _options_text(plan, group)
        if group not in GROUPS_LISTED_IF_CHANGED or options != registry.default:
            lines.append((group, options))
    for key, values in plan.spec.axes.items():
        if key not in GROUPS:
            lines.append((key, values_text(values)))
    folds = max(data_info.folds for data_info in plan.data_infos.values())
    if folds > 1:
        lines.append(("dataset.fold", values_text(range(folds))))
    lines.append(("and", _fixed_keys_text(plan, plan.spec.blocks[0], group="")))
    cases = _cases_that_never_stop(plan)
    if cases:
        lines.append(("note", f"stop=auto is never for {', '.join(cases)}, as no least loss is known there"))
    return lines


def _options_text(plan: Plan, group: str) -> str:
    """The options that a group takes, such as `zeros, normal (scale=0.01)`."""
    texts = {}
    for block in plan.spec.blocks:
        option = block[group][0]
        fixed_keys = _fixed_keys_text(plan, block, group)
        texts[option] = f"{option} ({fixed_keys})" if fixed_keys else option
    return ", ".join(texts.values())


def _fixed_keys_text(plan: Plan, block: SpecBlock, group: str) -> str:
    """The keys of a group that have an effect and are not swept. Those outside any group are of the group ""."""
    unlisted = {*GROUPS, *MACHINE_KEYS, f"{group}.name", "rule.loss", "rule.stop", *_idle_keys(block)}
    texts = []
    for key, values in block.items():
        key_group, _, name = key.rpartition(".")
        if key_group == group and key not in plan.spec.axes and key not in unlisted and values[0] is not None:
            texts.append(f"{name}={shown(values[0])}")
    return ", ".join(texts)


def _idle_keys(block: SpecBlock) -> set[str]:
    """The keys that do nothing in this block or only what the others imply."""

    def values(key: str) -> Sequence[Any]:
        return block.get(key, [None])

    has_batches = list(block["batch_size"]) != [1]
    has_text = values("dataset.text")[0] is not None
    hold_keys = [STOP_TESTS[stop].traits.hold_key for stop in values("stop") if stop in STOP_TESTS]
    has_effect = {
        "reduction": has_batches,
        "last_batch": has_batches,
        "patience": "patience" in hold_keys,
        "pocket_every": "pocket" in values("keep"),
        "history_every": "epoch" not in values("history_every"),
        "dataset.degree": "polynomial" in values("dataset.expand"),
        "dataset.samples": not any(values("dataset.load")),
        "dataset.ngrams": has_text,
        "dataset.binary": has_text,
        "dataset.fresh": any(values("dataset.fresh")),
        "dataset.validation_samples": any(values("dataset.validation_samples")),
    }
    return {key for key in has_effect if not has_effect[key]}


def _cases_that_never_stop(plan: Plan) -> list[str]:
    """The cases in which `stop=auto` could not take the rule's usual stop test."""
    cases = []
    for subgrid in plan.subgrids:
        config = subgrid.config
        if config.stop != "auto" or config.rule.stop == "never":
            continue
        _, stop = subgrid.loss_and_stop(plan.data_info(subgrid))
        if stop != "never":
            continue
        if config.dataset.fresh:
            cases.append("fresh samples")
        else:
            cases.append(f"rule={config.rule.label} with penalty={config.penalty.label}")
    return list(dict.fromkeys(cases))
