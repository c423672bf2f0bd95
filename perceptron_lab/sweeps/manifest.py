"""manifest.json: all that is needed to understand a folder, or to finish it."""

import json
import platform
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib import metadata
from typing import Any

from perceptron_lab.datasets.record import DataInfo
from perceptron_lab.errors import InputError
from perceptron_lab.migrations import FORMAT_VERSION
from perceptron_lab.migrations.folders import needs_checksum, upgrade_manifest
from perceptron_lab.sweeps import checksums
from perceptron_lab.sweeps.plan import Plan
from perceptron_lab.sweeps.spec import Spec

PACKAGES = ("perceptron-lab", "torch", "llvmlite", "numpy", "scipy", "hydra-core", "pyarrow")


@dataclass(frozen=True)
class Manifest:
    """A sweep's plan, with a record of how and where it was begun."""

    plan: Plan
    device: str  # cpu or cuda: a sweep stays on one kind, so that its rows stay comparable
    command: str  # that runs the sweep again
    versions: Mapping[str, str]  # of Python and the `PACKAGES`
    created: str
    fault: str | None = None  # what the release that began it did wrong in such a sweep, if a migration knows of any

    @classmethod
    def new(cls, plan: Plan, device: str, command: str) -> "Manifest":
        """The manifest of a sweep that begins here and now."""
        versions = {"python": platform.python_version()}
        versions |= {name: metadata.version(name) for name in PACKAGES}
        created = datetime.now(UTC).isoformat(timespec="seconds")
        return cls(plan, device, command, versions, created)

    @property
    def file_hashes(self) -> dict[str, str]:
        """The SHA-256 of each data file, by its absolute path."""
        hashes: dict[str, str] = {}
        for data_info in self.plan.data_infos.values():
            hashes |= data_info.file_hashes
        return hashes

    def to_text(self) -> str:
        """The contents of manifest.json."""
        plan = self.plan
        stored = {
            "format_version": FORMAT_VERSION,
            "created": self.created,
            "command": self.command,
            "device": self.device,
            "versions": self.versions,
            "perceptrons": plan.runs,
            "axes": list(plan.spec.axes),
            "data_files": self.file_hashes,
            "config": plan.spec.to_json(),
            "datasets": {data_key: vars(data_info) for data_key, data_info in plan.data_infos.items()},
            "batch_bytes": plan.batch_bytes,
        }
        return checksums.sealed_json(stored, indent=1)

    @classmethod
    def from_text(cls, text: str, origin: object) -> "Manifest":
        """Reads the contents of a manifest.json of any format. `origin` names the file in errors."""
        try:
            stored = _checked(json.loads(text), origin)
            upgrade_manifest(stored)
            return cls(
                plan=_plan_from(stored),
                device=stored["device"],
                command=stored["command"],
                versions=stored["versions"],
                created=stored["created"],
                fault=stored.get("fault"),
            )
        except InputError:
            raise
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"{origin} is damaged, or is not a sweep's manifest ({error}). "
                "Put it back from a copy, or run the sweep again."
            ) from None


def _checked(stored: dict[str, Any], origin: object) -> dict[str, Any]:
    """The manifest without its checksum. Raises an error if it is damaged, or is from a later release."""
    if stored["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"{origin} has format version {stored['format_version']}, and this perceptron_lab reads up to "
            f"version {FORMAT_VERSION}. Update perceptron_lab."
        )
    if needs_checksum(stored) and checksums.JSON_KEY not in stored:
        raise ValueError("it has no checksum")
    return checksums.unsealed_json(stored)


def _plan_from(stored: dict[str, Any]) -> Plan:
    data_infos = {data_key: _data_info_from(fields) for data_key, fields in stored["datasets"].items()}
    return Plan(Spec.from_json(stored["config"]), data_infos, stored["batch_bytes"])


def _data_info_from(fields: dict[str, Any]) -> DataInfo:
    tuples: dict[str, Any] = {name: tuple(value) for name, value in fields.items() if isinstance(value, list)}
    return DataInfo(**fields | tuples)
