"""A subgrid is the part of a sweep that one kernel can train side by side: only numbers and seeds vary in it."""

import itertools
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from perceptron_lab.configuration import GROUPS, Config, values_in_group
from perceptron_lab.datasets.record import DataInfo
from perceptron_lab.errors import InputError
from perceptron_lab.learning.losses import LOSSES
from perceptron_lab.sweeps.spec import Spec, SpecBlock, length

MOST_SUBGRIDS = 10_000


@dataclass(frozen=True)
class Subgrid:
    """Perceptrons that share a config, but for the values on `axes` and their seeds."""

    config: Config
    axes: Mapping[str, np.ndarray]  # the settings are their product, with `lr` changing fastest
    seeds: Sequence[int]
    stored_dataset: Mapping[str, Any]  # the dataset's keys as the spec has them, without any added since

    @cached_property
    def settings(self) -> int:
        return math.prod(len(values) for values in self.axes.values())

    @property
    def runs(self) -> int:
        return self.settings * length(self.seeds)

    @cached_property
    def data_key(self) -> str:
        """Text that is the same for subgrids with the same data. A manifest finds their `DataInfo` by it."""
        return json.dumps([self.stored_dataset, not self.needs_classes])

    def numbers(self, settings: np.ndarray) -> dict[str, np.ndarray]:
        """Return each axis's value at these settings."""
        places = np.unravel_index(settings, [len(values) for values in self.axes.values()])
        return {key: values[place] for (key, values), place in zip(self.axes.items(), places, strict=True)}

    def seeds_at(self, places: np.ndarray) -> np.ndarray:
        if isinstance(self.seeds, range):
            return self.seeds.start + places * self.seeds.step
        return np.array(self.seeds, dtype=np.int64)[places]

    def loss_and_stop(self, data_info: DataInfo) -> tuple[str, str]:
        """Return the names of its loss and its stop test on this data."""
        return self.config.loss_and_stop(data_info.task.classes, bool(self.config.dataset.fresh))

    def batch_of(self, data_info: DataInfo) -> int:
        return self.config.batch_of(data_info.samples)

    def steps_per_epoch(self, data_info: DataInfo) -> int:
        return self.config.steps_per_epoch(data_info.samples)

    @property
    def own_parts(self) -> tuple[str, ...]:
        """The groups whose function is the user's, though it may bear a built-in's name."""
        return tuple(group for group in GROUPS if getattr(self.config, group).is_own)

    @property
    def built_in_rule(self) -> str | None:
        """The rule's name, if it is used as in the textbooks, so that their theory applies."""
        if self.own_parts or self.moves_every_weight or self.weighs_samples or self.config.dataset.fresh:
            return None
        return self.config.rule.name

    @property
    def weighs_samples(self) -> bool:
        dataset = self.config.dataset
        return bool(self.config.class_weight) or (dataset.traits.is_real and dataset.weight is not None)

    @property
    def tests_on_folds(self) -> bool:
        """Whether the folds are its test rows although other rows validate. Beside a test set, that is refused."""
        dataset = self.config.dataset
        return bool(dataset.folds and (dataset.validation_fraction or dataset.validation_path))

    @property
    def has_teacher(self) -> bool:
        """Whether its weights can be compared with those that labelled the samples."""
        return self.config.dataset.traits.has_teacher and not self.config.dataset.expand

    @property
    def moves_every_weight(self) -> bool:
        """Whether a step may move a weight whose feature is 0, so that sparse data must be made dense."""
        return not (self.config.optimizer.traits.is_plain and self.config.penalty.traits.is_none)

    @property
    def needs_classes(self) -> bool:
        loss = self.config.rule.loss
        return loss is not None and LOSSES[loss].needs_classes


def subgrids_of(spec: Spec) -> list[Subgrid]:
    """Cut a spec into subgrids, in the order of the results' rows."""
    own_groups = [_own_groups(block, spec) for block in spec.blocks]
    shared_keys = list(map(_shared_keys, spec.blocks, own_groups))
    count = 0
    for block, shared in zip(spec.blocks, shared_keys, strict=True):
        count += math.prod(len(block[key]) for key in shared)
    if count > MOST_SUBGRIDS:
        raise InputError(
            f"The sweep has {count:,} combinations of keys other than lr, seed, tol, init.scale and the numbers of a "
            f"rule, optimizer or penalty. The limit is {MOST_SUBGRIDS:,}."
        )
    return list(itertools.chain.from_iterable(map(_subgrids_of_block, spec.blocks, shared_keys, own_groups)))


def _own_groups(block: SpecBlock, spec: Spec) -> list[str]:
    return [group for group in GROUPS if f"{group}={block[group][0]}" in spec.own_parts]


def _first_values(block: SpecBlock) -> dict[str, Any]:
    return {key: values[0] for key, values in block.items()}


def _shared_keys(block: SpecBlock, own_groups: Sequence[str]) -> list[str]:
    shared = Config.of(_first_values(block), own_groups).by_key
    return [key for key in block if key in shared]


def _subgrids_of_block(block: SpecBlock, shared_keys: Sequence[str], own_groups: Sequence[str]) -> Iterator[Subgrid]:
    slow_keys = [key for key in block if key not in (*shared_keys, "seed", "lr")]
    axes = {key: np.array(block[key], dtype=float) for key in (*slow_keys, "lr")}
    first_values = _first_values(block)
    for shared_values in itertools.product(*(block[key] for key in shared_keys)):
        values = first_values | dict(zip(shared_keys, shared_values, strict=True))
        yield Subgrid(Config.of(values, own_groups), axes, block["seed"], values_in_group("dataset", values))
