"""The kernels compile for real cards, and to the code that they are meant to be."""

import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.skipif(not importlib.util.find_spec("triton"), reason="Triton is not installed")
@pytest.mark.parametrize("capability", [80, 90])
def test_the_kernels_compile_without_spills(capability):
    command = [sys.executable, Path(__file__).with_name("cuda_compile.py"), str(capability)]
    output = subprocess.check_output(command, env={**os.environ, "TRITON_INTERPRET": "0"}, text=True)
    usages = [json.loads(line) for line in output.splitlines()]
    assert {usage["kernel"] for usage in usages} == {"train_kernel", "measure_kernel", "order_kernel"}
    for usage in usages:
        assert not usage["approximations"], usage
        if usage["features"] <= 1024 and usage["rule"] != "elaborate":  # cos needs a stack of its own
            assert usage["stack_bytes"] <= 8 * (usage["features"] > 256), usage
        if usage["features"] <= 60:  # so no values change layout on their way between threads
            assert usage["shared_bytes"] == 0, usage
        if usage["features"] >= 60 and "optimizer" not in usage["recipe"] and usage["kernel"] != "order_kernel":
            assert usage["wide_loads"] >= 8, usage
