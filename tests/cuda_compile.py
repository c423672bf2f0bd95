"""Compiles the kernels for a card that need not be there, through the back end's own launches.

Triton's interpreter must be off, so this runs in a process of its own. With `python tests/cuda_compile.py 90`
it prints what each kernel uses on sm_90, as lines of JSON.
"""

import functools
import json
import re
import subprocess
import sys
import tempfile
from types import SimpleNamespace

import parity
import triton
from own_rules import elaborate
from triton.backends.compiler import GPUTarget

from perceptron_lab.backends.cuda.backend import TritonBackend
from perceptron_lab.engine.run import Run
from perceptron_lab.learning.parts import Rule
from perceptron_lab.registry import name_of

HUNGRIEST = {"batch_size": 4, "keep": "average", "stop": "small_step"}
CASES = [
    *(
        parity.Case(rule, features, recipe={"dtype": dtype})
        for rule, features in (("passive_aggressive", 2), ("delta", 60), ("perceptron", 1024))
        for dtype in ("float32", "float64")
    ),
    parity.Case("logistic", 1024, classes=3, schedule="inverse_scaling", recipe=HUNGRIEST),
    parity.Case("hinge", 1, 1, recipe={"order": "random", "keep": "pocket"}),  # Triton folds arguments of 1
    parity.Case(Rule(elaborate, "squared", "never"), 3, recipe={"dtype": "float32"}),
    parity.Case("l1", 4096, classes=0, recipe={"order": "fixed", "fit_bias": False, "stop": "never"}),
    *(
        parity.Case("delta", 256, recipe={"optimizer": name, "penalty": "l2"})
        for name in ("momentum", "adagrad", "rmsprop", "exponentiated")
    ),
    parity.Case("logistic", 256, recipe={"optimizer": "adam", "penalty": "l1", **HUNGRIEST}),
    parity.Case("hinge", 16, recipe={"optimizer": "spherical", "max_updates": 9, "history_every": 2}),
]


def compile_case(capability, case):
    """The compiled kernels, by name. None of them is run."""
    kernels = {}

    def compile_only(kernel, *arguments, grid, warmup, **options):
        compiled = triton.JITFunction.run(kernel, *arguments, grid=grid, warmup=True, **options)
        kernels[compiled.name] = compiled

    class Compiler(TritonBackend):
        def _launch(self, kernel, *arguments):
            kernel.run = functools.partial(compile_only, kernel)
            super()._launch(kernel, *arguments)

    card = SimpleNamespace(
        get_current_device=lambda: capability,  # Triton keeps its kernels apart by device
        get_current_stream=lambda device: 0,
        get_current_target=lambda: GPUTarget("cuda", capability, 32),
    )
    triton.runtime.driver.set_active(card)
    run = Run(*parity.set_up(Compiler("cpu"), case))
    next(run.chunks())
    run.backend.measure(run.job.algorithm.scoring, run.job.models, run.state.scaled_weights, run.job.train)
    return kernels


def dump(kernel, flag):
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(kernel.asm["cubin"])
        file.flush()
        return subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, flag, file.name], text=True)


if __name__ == "__main__":
    for case in CASES:
        for name, kernel in compile_case(int(sys.argv[1]), case).items():
            registers, stack = re.search(r"REG:(\d+) STACK:(\d+)", dump(kernel, "-res-usage")).groups()
            usage = {
                "kernel": name,
                "rule": case.rule if isinstance(case.rule, str) else name_of(case.rule),
                "recipe": case.recipe,
                "features": case.features,
                "registers": int(registers),
                "stack_bytes": int(stack),
                "shared_bytes": kernel.metadata.shared,
                "wide_loads": len(re.findall(r"ld\.global\.v(?:4\.b32|2\.b64)", kernel.asm["ptx"])),
                "approximations": re.findall(r"(?:div|sqrt)\.(?:full|approx)", kernel.asm["ptx"]),
            }
            print(json.dumps(usage))
