"""manifest.json: all that is needed to understand a folder, or to finish it."""

import json
import platform
import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib import metadata
from typing import Any

from perceptron_lab import catalog
from perceptron_lab.datasets.record import Outline
from perceptron_lab.errors import InputError
from perceptron_lab.keys import VERSION_1_MEANINGS
from perceptron_lab.learning import rules
from perceptron_lab.learning.learner import Learner
from perceptron_lab.sweeps import checksums
from perceptron_lab.sweeps.plan import Plan
from perceptron_lab.sweeps.spec import Spec

FORMAT_VERSION = 3
PACKAGES = ("perceptron-lab", "torch", "llvmlite", "numpy", "scipy", "hydra-core", "pyarrow")


@dataclass(frozen=True)
class Manifest:
    plan: Plan
    device: str  # cpu or cuda: a sweep stays on one kind, so that its rows stay comparable
    command: str  # that runs the sweep again
    versions: Mapping[str, str]
    created: str
    format_version: int = FORMAT_VERSION  # that it was written in

    @classmethod
    def new(cls, plan: Plan, device: str, command: str) -> "Manifest":
        versions = {"python": platform.python_version()} | {name: metadata.version(name) for name in PACKAGES}
        return cls(plan, device, command, versions, datetime.now(UTC).isoformat("T", "seconds"))

    @property
    def file_hashes(self) -> dict[str, str]:
        return {path: digest for each in self.plan.outlines.values() for path, digest in each.file_hashes.items()}

    def to_text(self) -> str:
        plan = self.plan
        stored = {
            "format_version": FORMAT_VERSION,
            **{name: getattr(self, name) for name in ("created", "command", "device", "versions")},
            "perceptrons": plan.runs,
            "axes": list(plan.spec.axes),
            "data_files": self.file_hashes,
            "config": plan.spec.to_json(),
            "datasets": {key: vars(outline) for key, outline in plan.outlines.items()},
            "batch_bytes": plan.batch_bytes,
        }
        return checksums.sealed_json(stored, indent=1)

    @classmethod
    def from_text(cls, text: str, origin: object) -> "Manifest":
        try:
            stored = json.loads(text)
            if stored["format_version"] > FORMAT_VERSION:
                raise InputError(
                    f"{origin} has format version {stored['format_version']}, and this perceptron_lab reads up to "
                    f"version {FORMAT_VERSION}. Update perceptron_lab."
                )
            if stored["format_version"] >= 3 and checksums.CHECKSUM not in stored:
                raise ValueError("it has no checksum")
            stored = checksums.unsealed_json(stored)
            if stored["format_version"] == 1:
                _upgrade_version_1(stored)
            if stored["format_version"] <= 2:
                _upgrade_version_2(stored)
            outlines = {key: _outline(each) for key, each in stored["datasets"].items()}
            plan = Plan(Spec.from_json(stored["config"]), outlines, stored["batch_bytes"])
            return cls(
                plan,
                stored["device"],
                stored["command"],
                stored["versions"],
                stored["created"],
                stored["format_version"],
            )
        except InputError:
            raise
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"{origin} is damaged, or is not a sweep's manifest ({error}). "
                "Put it back from a copy, or run the sweep again."
            ) from None


def _upgrade_version_1(stored: dict[str, Any]) -> None:
    """Spell out what was then taken for granted."""
    for block in stored["config"]["blocks"]:
        meant = {key: catalog.defaults("", "config")[key] for key in Learner.plain_keys()} | VERSION_1_MEANINGS
        meant |= {"optimizer": "sgd", "optimizer.name": "sgd", "penalty": "none", "penalty.name": "none"}
        block |= {key: [value] for key, value in meant.items() if key not in block}
    names = {block["rule.name"][0] for block in stored["config"]["blocks"]}
    stored["config"]["own_parts"] = [f"rule={name}" for name in names if not hasattr(rules, name)]
    for key, outline in stored["datasets"].items():
        if "task" in (options := json.loads(key)[0]):
            outline["reading"] = _reading_of_version_1(options, outline)


def _upgrade_version_2(stored: dict[str, Any]) -> None:
    """Its real data keeps the meanings that it was trained with."""
    for key, outline in stored["datasets"].items():
        options = json.loads(key)[0]
        if "task" in options:
            outline["reading"] |= {"is_legacy": True, "tokens": "two_letters"}
            if "nominal" in outline["reading"]:  # which lacked a label that the user had declared so
                outline["reading"]["nominal"] += options["nominal"] or []
            if not options.get("expand"):  # whose outline is of the dense features that it gives
                outline["reading"]["sparse"] = outline.get("is_sparse", False)


def _reading_of_version_1(options: dict[str, Any], outline: dict[str, Any]) -> dict[str, Any]:
    """What its guesses came to stands in the line that told the user."""
    reading: dict[str, Any] = {"task": "classes" if outline["classes"] else "regression"}
    if options["name"] in ("file", "arrays"):

        def columns(pattern: str) -> list[str | int]:
            found = re.findall(pattern.format(r"column (?:(\d+)|'((?:(?!'[ :]).)*)')"), outline["description"])
            return [int(index) if index else name for index, name in found]

        dropped = (
            options["drop"] if isinstance(options["drop"], list) else [options["drop"]] * (options["drop"] is not None)
        )
        reading |= {"label": columns("; label {}: ")[0], "drop": dropped + columns("; {} left out as an id")}
        names_none = all(re.match(r"column \d+(=|$)", name) for name in outline["feature_names"])
        reading |= {"spellings": "merge", "layouts": [{"header": not names_none}]}
    return reading


def _outline(stored: dict[str, Any]) -> Outline:
    stored |= {name: tuple(value) for name, value in stored.items() if isinstance(value, list)}
    return Outline(**stored)
