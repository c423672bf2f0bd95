"""Everything before training: a request is checked in full, and only then given a folder."""

from os.path import expanduser
from pathlib import Path

import psutil

from perceptron_lab.backends import open_backend, resolve_device
from perceptron_lab.config.request import Request
from perceptron_lab.sweeps.cells import Materials
from perceptron_lab.sweeps.manifest import Manifest
from perceptron_lab.sweeps.plan import HOST_BATCH_BYTES, Plan, make_plan
from perceptron_lab.sweeps.spec import Spec
from perceptron_lab.sweeps.store import Store

GPU_BATCH_BYTES = 2**30  # more would not fill a card any better, and the host holds a batch's results too


def plan_for(spec: Spec, materials: Materials, device: str = "cpu") -> Plan:
    batch_bytes = HOST_BATCH_BYTES
    if device.startswith("cuda:"):
        batch_bytes = max(2**20, min(GPU_BATCH_BYTES, open_backend(device, 1).free_bytes() // 4))
    return make_plan(spec, materials, batch_bytes, psutil.virtual_memory().available)


def begin(request: Request, materials: Materials, command: str, is_remote: bool = False) -> Store:
    """`is_remote` says that other machines will train, so this one need not have the device."""
    spec, folder, is_named = request.resolve()
    device = spec.value("device")
    device = "cuda" if is_remote and device.startswith("cuda") else resolve_device(device)
    manifest = Manifest.new(plan_for(spec, materials, device), device, command)
    return Store.create(Path(expanduser(folder)), manifest, exactly=is_named)
