"""Everything before training: a request is checked in full, and only then given a folder."""

from os.path import expanduser
from pathlib import Path

import psutil

from perceptron_lab.api.placement import place
from perceptron_lab.config.request import Request
from perceptron_lab.sweeps.manifest import Manifest
from perceptron_lab.sweeps.plan import HOST_BATCH_BYTES, Plan, make_plan
from perceptron_lab.sweeps.sources import Sources
from perceptron_lab.sweeps.spec import Spec
from perceptron_lab.sweeps.store import Store


def plan_for(spec: Spec, sources: Sources) -> Plan:
    return make_plan(spec, sources, HOST_BATCH_BYTES, psutil.virtual_memory().available)


def begin(request: Request, sources: Sources, command: str, launcher: str | None = None) -> Store:
    """`launcher` is the kind that will run the shards, unless this process trains them."""
    spec, folder, is_named = request.resolve()
    manifest = Manifest.new(*place(plan_for(spec, sources), launcher), command)
    return Store.create(Path(expanduser(folder)), manifest, exactly=is_named)
