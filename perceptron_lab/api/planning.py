"""Everything before training: a request is checked in full, and only then given a folder."""

from os.path import expanduser
from pathlib import Path

import psutil

from perceptron_lab.api.placement import place
from perceptron_lab.config.request import Request
from perceptron_lab.sweeps.manifest import Manifest
from perceptron_lab.sweeps.memory import HOST_BATCH_BYTES
from perceptron_lab.sweeps.plan import Plan, make_plan
from perceptron_lab.sweeps.sources import Sources
from perceptron_lab.sweeps.spec import Spec
from perceptron_lab.sweeps.store import Store


def plan_for(spec: Spec, sources: Sources) -> Plan:
    """Returns the checked plan of a sweep on this machine's CPU."""
    return make_plan(spec, sources, HOST_BATCH_BYTES, psutil.virtual_memory().available)


def begin(request: Request, sources: Sources, command: str, launcher: str | None = None) -> Store:
    """Plans a sweep, and makes its folder. `launcher` is the kind that will run the shards, if this process won't."""
    spec, folder, is_named = request.resolve()
    plan, device = place(plan_for(spec, sources), launcher)
    manifest = Manifest.new(plan, device, command)
    return Store.create(Path(expanduser(folder)), manifest, exactly=is_named)
