"""Trains a sweep's shards in other processes, as the jobs of a Hydra launcher."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig

from perceptron_lab.api.completion import train_shards
from perceptron_lab.api.own_parts import own_parts
from perceptron_lab.api.placement import Machine
from perceptron_lab.backends.devices import gpu_count, usable_cores
from perceptron_lab.cli import hydra_app
from perceptron_lab.config.composer import Composer
from perceptron_lab.sweeps.sources import Sources
from perceptron_lab.sweeps.store import LAUNCHER_LOGS, Store


@dataclass(frozen=True)
class ShardJob:
    """All that another process needs in order to train a shard. The launcher pickles it."""

    folder: Path
    threads: int | None
    moved_files: Sequence[str]
    typed_keys: Mapping[str, Any]  # which may name the user's own functions
    jobs_per_machine: int = 1

    def train(self, shard: int) -> None:
        store = Store(self.folder)
        sources = Sources(parts=own_parts(self.typed_keys), moved_files=self.moved_files)
        trainer = self._share_of_the_machine(store).trainer(store, sources)
        train_shards(store, trainer, [shard], advance=lambda rows: None)

    def _share_of_the_machine(self, store: Store) -> Machine:
        """Jobs on one machine take its cards in turn, and split its cores."""
        spec = store.manifest.plan.spec
        device = None
        if store.manifest.device == "cuda" and ":" not in spec.value("device"):
            card = HydraConfig.get().job.num % max(1, gpu_count())
            device = f"cuda:{card}"
        cores = max(1, usable_cores() // self.jobs_per_machine)
        return Machine(device, self.threads or spec.value("threads") or cores)


def launch_shards(composer: Composer, store: Store, job: ShardJob, shards: list[int]) -> None:
    """Has the composer's launcher run the job for each of these shards, and waits for them."""
    if composer.launcher != "slurm":
        job = replace(job, jobs_per_machine=len(shards))
    cards = gpu_count() if store.manifest.device == "cuda" else 0
    hydra_app.launch_jobs(composer, store.path / LAUNCHER_LOGS, shards, job.train, cards)
