"""A subgrid is the part of a sweep that one kernel can train side by side: only numbers and seeds vary in it."""

import itertools
import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from perceptron_lab import keys
from perceptron_lab.datasets.record import Outline
from perceptron_lab.errors import InputError
from perceptron_lab.learning.learner import loss_and_stop
from perceptron_lab.learning.losses import LOSSES
from perceptron_lab.sweeps.spec import Spec, length

MOST_SUBGRIDS = 10_000


def _is_per_row(key: str, block: Mapping[str, Sequence[Any]]) -> bool:
    return key in ("lr", "tol", "init.scale") or keys.is_own_number(key, block[key][0])


@dataclass(frozen=True)
class Subgrid:
    config: Mapping[str, Any]
    axes: Mapping[str, np.ndarray]  # the settings are their product, with `lr` changing fastest
    seeds: Sequence[int]
    own_parts: tuple[str, ...]  # the groups whose function is the user's, though it may bear a built-in's name

    @cached_property
    def settings(self) -> int:
        return math.prod(len(values) for values in self.axes.values())

    @property
    def runs(self) -> int:
        return self.settings * length(self.seeds)

    def group(self, name: str) -> dict[str, Any]:
        """The keys of one of its options, without their prefix."""
        return {key.partition(".")[2]: value for key, value in self.config.items() if key.startswith(f"{name}.")}

    def numbers(self, settings: np.ndarray) -> dict[str, np.ndarray]:
        """Each axis's value at these settings."""
        places = np.unravel_index(settings, [len(values) for values in self.axes.values()])
        return {key: values[place] for (key, values), place in zip(self.axes.items(), places, strict=True)}

    def loss_and_stop(self, outline: Outline) -> tuple[str, str]:
        """Their names, which need no rule from Python."""
        return loss_and_stop(self.config, len(outline.classes))

    @property
    def built_in_rule(self) -> str | None:
        """Its name, if it is used as in the textbooks, so that their theory applies."""
        differs = self.own_parts or self.moves_every_weight or self.weighs_samples or self.config.get("dataset.fresh")
        return None if differs else self.config["rule.name"]

    @property
    def weighs_samples(self) -> bool:
        return bool(self.config["class_weight"]) or self.config.get("dataset.weight") is not None

    @property
    def tests_on_folds(self) -> bool:
        """Whether the folds are its test rows although other rows validate. Beside a test set, that is refused."""
        validates = self.config.get("dataset.validation_fraction") or self.config.get("dataset.validation_path")
        return bool(self.config.get("dataset.folds") and validates)

    @property
    def has_teacher(self) -> bool:
        return self.config["dataset.name"] == "teacher" and not self.config.get("dataset.expand")

    @property
    def moves_every_weight(self) -> bool:
        return (self.config["optimizer.name"], self.config["penalty.name"]) != ("sgd", "none")

    def batch_of(self, outline: Outline) -> int:
        return (
            outline.samples if self.config["batch_size"] == "full" else min(self.config["batch_size"], outline.samples)
        )

    def steps_per_epoch(self, outline: Outline) -> int:
        return -(-outline.samples // self.batch_of(outline))

    def seeds_at(self, places: np.ndarray) -> np.ndarray:
        if isinstance(self.seeds, range):
            return self.seeds.start + places * self.seeds.step
        return np.array(self.seeds, dtype=np.int64)[places]

    @property
    def needs_classes(self) -> bool:
        return "rule.loss" in self.config and LOSSES[self.config["rule.loss"]].needs_classes

    @cached_property
    def data_key(self) -> str:
        """The same for subgrids with the same data."""
        return json.dumps([self.group("dataset"), not self.needs_classes])


def subgrids_of(spec: Spec) -> list[Subgrid]:
    def shared_keys(block: Mapping[str, Any]) -> list[str]:
        return [key for key in block if not _is_per_row(key, block) and key != "seed"]

    count = sum(math.prod(len(block[key]) for key in shared_keys(block)) for block in spec.blocks)
    if count > MOST_SUBGRIDS:
        raise InputError(
            f"The sweep has {count:,} combinations of keys other than lr, seed, tol, init.scale and the numbers of a "
            f"rule, optimizer or penalty. The limit is {MOST_SUBGRIDS:,}."
        )
    subgrids = []
    for block in spec.blocks:
        per_row = sorted((key for key in block if _is_per_row(key, block)), key=lambda key: key == "lr")
        axes, shared = {key: np.array(block[key], dtype=float) for key in per_row}, shared_keys(block)
        own = tuple(group for group in keys.GROUPS if f"{group}={block[group][0]}" in spec.own_parts)
        for values in itertools.product(*(block[key] for key in shared)):
            subgrids.append(Subgrid(dict(zip(shared, values, strict=True)), axes, block["seed"], own))
    return subgrids
