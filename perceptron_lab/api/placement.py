"""Where a sweep trains. The kind of device is chosen once, and then kept."""

import logging
import math
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace

from perceptron_lab.backends import devices
from perceptron_lab.errors import DeviceError, InputError
from perceptron_lab.sweeps.memory import card_batch_bytes, draw_bytes
from perceptron_lab.sweeps.plan import Plan
from perceptron_lab.sweeps.sources import Sources
from perceptron_lab.sweeps.store import Store
from perceptron_lab.sweeps.trainer import Trainer

# Steps times weights, over the sweep. This much takes a CPU core some ten minutes, and far less if runs stop early.
# Below it, a card is unlikely to win back the time that it needs to start and to compile.
LEAST_WORK_FOR_A_CARD = 5e12


@dataclass(frozen=True)
class Machine:
    """The device and the threads with which this process trains. What is None is as the sweep was begun."""

    device: str | None = None
    threads: int | None = None

    def trainer(self, store: Store, sources: Sources) -> Trainer:
        """Returns a trainer for the folder's sweep, on a working device of the kind that it began on."""
        plan = store.manifest.plan
        sources.folder = store.path
        threads = self.threads or plan.spec.value("threads")
        return Trainer(plan, sources, self._working_device(plan, store.manifest.device), threads)

    def _working_device(self, plan: Plan, begun_on: str) -> str:
        asked = self.device or plan.spec.value("device")
        device = begun_on if asked == "auto" else asked
        if not device.startswith(begun_on):
            raise InputError(
                f"This sweep was begun on {begun_on}. On {device} rounding differs, so its rows would not match."
            )
        try:
            return devices.resolve_device(device, min(plan.feature_counts))
        except InputError as error:
            raise InputError(
                f"This sweep was begun on a card and must go on with one, but {error.__cause__}."
            ) from None


def place(plan: Plan, launcher: str | None) -> tuple[Plan, str]:
    """Returns the plan, cut to fit its device, and `cpu` or `cuda`. Name the launcher if other processes will train."""
    asked = plan.spec.value("device")
    if asked == "cpu" or (asked == "auto" and not devices.gpu_count()):
        return plan, "cpu"
    if launcher == "slurm" and asked != "auto":
        return plan, "cuda"
    try:
        return _fitted_to_the_cards(plan, asked, launcher), "cuda"
    except DeviceError as trouble:
        return plan, devices.cpu_instead(asked, trouble)


def _fitted_to_the_cards(plan: Plan, asked: str, launcher: str | None) -> Plan:
    """Returns the plan with batches that fit the cards. Raises `DeviceError` if it should not train on them."""
    if launcher == "slurm":
        raise DeviceError("the nodes' cards cannot be tried from here; say device=cuda to use them")
    if asked == "auto":
        _check_that_a_card_pays(plan)
    free = _free_bytes_per_process(plan, asked, is_launched=launcher is not None)
    needed = max(draw_bytes(data_info) for data_info in plan.data_infos.values())
    if needed > free:
        raise DeviceError(f"the data needs {needed / 1e9:,.2f} GB on the card, and {free / 1e9:,.2f} GB is free")
    if _has_sparse_data(plan):
        logging.getLogger(__name__).warning("The sparse data is made dense for the card.")
    return replace(plan, batch_bytes=card_batch_bytes(free))


def _has_sparse_data(plan: Plan) -> bool:
    return any(data_info.is_sparse for data_info in plan.data_infos.values())


def _check_that_a_card_pays(plan: Plan) -> None:
    if _has_sparse_data(plan):
        raise DeviceError("only the CPU keeps sparse data sparse (device=cuda makes it dense)")
    devices.check_kernel("cuda:0", max(plan.feature_counts))
    if _most_work(plan) < LEAST_WORK_FOR_A_CARD:
        raise DeviceError("the CPU is likely to finish this sweep sooner (device=cuda overrules that)")


def _most_work(plan: Plan) -> int:
    """Steps times weights, were no run to stop early. A step counts once for each sample in its batch."""
    work = 0
    for subgrid in plan.subgrids:
        config = subgrid.config
        data_info = plan.data_info(subgrid)
        samples_seen = config.max_epochs * data_info.samples
        if config.max_steps:
            samples_seen = min(samples_seen, config.max_steps * subgrid.batch_of(data_info))
        weights = data_info.task.heads * (data_info.features + 1)
        work += subgrid.runs * data_info.folds * samples_seen * weights
    return work


def _free_bytes_per_process(plan: Plan, asked: str, is_launched: bool) -> int:
    """The memory that each training process can have on the fullest of the cards, once a trial has worked on all."""
    features = min(plan.feature_counts)
    first_card = devices.card_named(asked)
    devices.check_driver(first_card)
    if not is_launched:
        return devices.free_bytes_if_working(first_card, features)

    if ":" in asked:
        cards = [first_card]
    else:
        cards = [f"cuda:{index}" for index in range(min(plan.shards, devices.gpu_count()))]
    # A context of this process would take memory from the shards, or the whole card if that is in exclusive mode.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as other_process:
        free = min(other_process.map(devices.free_bytes_if_working, cards, [features] * len(cards)))
    shards_per_card = math.ceil(plan.shards / len(cards))
    return free // shards_per_card
