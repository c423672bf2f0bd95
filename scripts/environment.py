"""Keeps .venv in step with the project, for scripts/lab and scripts/test.

It needs only the standard library, and runs on older Pythons too, in order to find the one that the project needs.
"""

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
VENV = ROOT / ".venv"
PROGRAMS = VENV / ("Scripts" if os.name == "nt" else "bin")
PYTHON = str(PROGRAMS / ("python.exe" if os.name == "nt" else "python"))
TESTED_VERSIONS = ROOT / "scripts" / "tested-versions.txt"
PYTHON_VERSION = (ROOT / ".python-version").read_text().strip()


def prepare(extra=""):
    """Install the project, unless it is there from the same requirements and the same place."""
    wanted = (ROOT / "pyproject.toml").read_bytes() + TESTED_VERSIONS.read_bytes() + os.fsencode(ROOT)
    stamp = VENV / f"installed-{hashlib.sha256(wanted).hexdigest()[:16]}"
    if stamp.exists() and extra in stamp.read_text() and Path(PYTHON).exists():
        return
    if not is_supported(PYTHON):
        make_venv(supported_python())
    say("Installing into .venv. This happens once, and takes a few minutes.")
    project = f".[{extra}]" if extra else "."
    run_step([PYTHON, "-m", "pip", "install", "--quiet", "-c", str(TESTED_VERSIONS), "-e", project])
    stamp.write_text(extra)


def is_supported(python):
    """Whether this program is there, starts, and is a Python that is new enough."""
    oldest = tuple(map(int, PYTHON_VERSION.split(".")))
    check = f"import sys; sys.exit(sys.version_info < {oldest})"
    if not shutil.which(python):
        return False
    return subprocess.run([python, "-c", check], stderr=subprocess.DEVNULL).returncode == 0


def supported_python():
    for python in (sys.executable, f"python{PYTHON_VERSION}"):
        if is_supported(python):
            return python
    own_version = sys.version.split()[0]
    sys.exit(f"perceptron_lab needs Python {PYTHON_VERSION} or later, and this is {own_version}.")


def make_venv(python):
    if os.path.lexists(VENV):
        say(f"Making .venv anew, as it has no Python {PYTHON_VERSION}.")
    if VENV.is_symlink():
        VENV.unlink()  # what it leads to may serve other projects, and must not be cleared
    run_step([python, "-m", "venv", "--clear", str(VENV)])


def run_step(command):
    if subprocess.run(command, cwd=ROOT, stdout=sys.stderr).returncode:
        sys.exit("Installing failed; the cause is above. To start afresh, delete .venv.")


def say(message):
    print(message, file=sys.stderr, flush=True)
