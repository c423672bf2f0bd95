"""Where a sweep trains. The kind of device is chosen once, and then kept."""

import logging
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace

lazy import torch

from perceptron_lab.backends import devices
from perceptron_lab.errors import DeviceError, InputError
from perceptron_lab.sweeps.plan import Plan, card_batch_bytes, draw_bytes
from perceptron_lab.sweeps.runner import Trainer
from perceptron_lab.sweeps.sources import Sources
from perceptron_lab.sweeps.store import Store

# For a rough forecast. The CPU's rate is from the benchmark; a card's figures are cautious guesses.
CORE_RATE, CARD_RATE, SLOW_CARD_RATE = 8e9, 1e12, 5e10  # steps a second, times (features + 5)
FAST_IN_FLOAT64 = ((8, 0), (9, 0), (10, 0))  # compute capabilities
CARD_STEP_SECONDS = 3e-7  # however few models there are
CARD_COMPILE_SECONDS = 8.0
LIKELY_EPOCHS = 1000  # of a run that may stop by itself


@dataclass(frozen=True)
class Machine:
    """Where this process trains. What is None is as the sweep was begun."""

    device: str | None = None
    threads: int | None = None

    def trainer(self, store: Store, sources: Sources) -> Trainer:
        manifest, spec = store.manifest, store.manifest.plan.spec
        sources.folder = store.path
        asked = self.device or spec.value("device")
        device = manifest.device if asked == "auto" else asked
        if not device.startswith(manifest.device):
            raise InputError(
                f"This sweep was begun on {manifest.device}. On {device} rounding differs, so its rows would not match."
            )
        try:
            device = devices.resolve_device(
                device, min(outline.features for outline in manifest.plan.outlines.values())
            )
        except InputError as error:
            raise InputError(
                f"This sweep was begun on a card and must go on with one, but {error.__cause__}."
            ) from None
        return Trainer(manifest.plan, sources, device, self.threads or spec.value("threads"))


def place(plan: Plan, launcher: str | None) -> tuple[Plan, str]:
    """The plan, cut to fit, and `cpu` or `cuda`. A launcher is named if other processes will train."""
    asked = plan.spec.value("device")
    if asked == "cpu" or (asked == "auto" and not devices.gpu_count()):
        return plan, "cpu"
    if launcher == "slurm" and asked != "auto":
        return plan, "cuda"
    try:
        if launcher == "slurm":
            raise DeviceError("the nodes' cards cannot be tried from here; say device=cuda to use them")
        if asked == "auto":
            _check_it_pays(plan)
        free = _free_bytes(plan, asked, is_launched=launcher is not None)
        if (needed := max(map(draw_bytes, plan.outlines.values()))) > free:
            raise DeviceError(f"the data needs {needed / 1e9:,.2f} GB on the card, and {free / 1e9:,.2f} GB is free")
    except DeviceError as trouble:
        return plan, devices.cpu_instead(asked, trouble)
    if any(outline.is_sparse for outline in plan.outlines.values()):
        logging.getLogger(__name__).warning("The sparse data is made dense for the card.")
    return replace(plan, batch_bytes=card_batch_bytes(free)), "cuda"


def _check_it_pays(plan: Plan) -> None:
    if any(outline.is_sparse for outline in plan.outlines.values()):
        raise DeviceError("only the CPU keeps sparse data sparse (device=cuda makes it dense)")
    devices.check_kernel("cuda:0", max(outline.features for outline in plan.outlines.values()))
    is_fast = torch.cuda.get_device_capability("cuda:0") in FAST_IN_FLOAT64
    cores, on_cpu, on_card, kernels = plan.spec.value("threads") or devices.usable_cores(), 0.0, 0.0, set()
    for subgrid in plan.subgrids:
        outline, config = plan.outline(subgrid), subgrid.config
        may_stop = subgrid.loss_and_stop(outline)[1] != "never"
        steps = outline.folds * outline.samples * min(config["max_epochs"], LIKELY_EPOCHS if may_stop else 1e12)
        models = subgrid.runs * outline.heads
        work = steps * models * (outline.features + 5)
        on_cpu += work / CORE_RATE / min(cores, models)
        rate = CARD_RATE if is_fast or config["dtype"] == "float32" else SLOW_CARD_RATE
        on_card += max(work / rate, steps * CARD_STEP_SECONDS)
        kernels.add((config["rule"], config["dtype"], outline.features))
    if on_cpu <= on_card + CARD_COMPILE_SECONDS * len(kernels):
        raise DeviceError("the CPU is likely to finish this sweep sooner (device=cuda overrules that)")


def _free_bytes(plan: Plan, asked: str, is_launched: bool) -> int:
    """For each process that will train, on the fullest of the cards."""
    features = min(outline.features for outline in plan.outlines.values())
    devices.check_driver(first := devices.card_named(asked))
    if not is_launched:
        return devices.free_bytes_if_working(first, features)
    cards = [first] if ":" in asked else [f"cuda:{index}" for index in range(min(plan.shards, devices.gpu_count()))]
    # A context of this process would take memory from the shards, or the whole card if that is in exclusive mode.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as trial:
        free = min(trial.map(devices.free_bytes_if_working, cards, [features] * len(cards)))
    return free // -(-plan.shards // len(cards))
