"""Charts as PNG and PDF, and the script that draws them in a browser.

vl-convert needs most of a second to start and holds the GIL, so it has a process of its own, which can start early.
"""

import functools
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

from perceptron_lab.catalog import cache_folder
from perceptron_lab.report.charts import vega
from perceptron_lab.writing import write_whole

KEPT_STDERR = 2**16  # characters
BUNDLE_ENDING = "\n// whole\n"  # a cached bundle without it was cut short
WARM_UP_SPEC = {"data": {"values": [{"x": 1}]}, "mark": "point", "encoding": {"x": vega.quantity("x")}}


class _Worker:
    """A running render_worker.py, which takes one request at a time."""

    def __init__(self) -> None:
        script = Path(__file__).with_name("render_worker.py")
        self._process = subprocess.Popen(
            [sys.executable, "-P", str(script)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            cwd=script.parent,
        )
        self._lock = threading.Lock()
        self._stderr = ""
        self._stderr_reader = threading.Thread(target=self._read_stderr, daemon=True)
        self._stderr_reader.start()

    def ask(self, job: str, *arguments: Any) -> Any:
        """The result of one of the worker's jobs. The job's error is raised here."""
        with self._lock:
            try:
                answer = self._exchange((job, arguments))
            except OSError, EOFError:
                self._retire()
                raise ChildProcessError(f"vl-convert, which draws charts, stopped ({self._cause_of_exit()})") from None
            except BaseException:  # after Ctrl-C too, or the next request would get this one's answer
                self._retire()
                raise
        if isinstance(answer, Exception):
            raise answer
        return answer

    def _exchange(self, request: object) -> Any:
        assert self._process.stdin
        assert self._process.stdout
        pickle.dump(request, self._process.stdin)
        self._process.stdin.flush()
        return pickle.load(self._process.stdout)

    def _retire(self) -> None:
        """End the process, so that the next request starts another."""
        self._process.kill()
        _worker_of.cache_clear()

    def _read_stderr(self) -> None:
        """Keep the end of the worker's error output."""
        assert self._process.stderr
        descriptor = self._process.stderr.fileno()  # unbuffered, as a daemon thread must hold no lock at exit
        while piece := os.read(descriptor, KEPT_STDERR):
            text = self._stderr + piece.decode(errors="replace")
            self._stderr = text[-KEPT_STDERR:]

    def _cause_of_exit(self) -> str:
        """The line of the error output that tells why the worker ended."""
        self._stderr_reader.join(timeout=5)
        stripped = [line.strip("# ") for line in self._stderr.splitlines()]
        lines = [line for line in stripped if line]
        if not lines:
            return f"exit status {self._process.wait()}"
        # The JavaScript engine gives the cause in its first line that says "Fatal", and Python in its last line.
        fatal = [line for line in lines if "fatal" in line.lower()]
        cause = fatal[0] if fatal else lines[-1]
        return f"{cause}; `ulimit -v` can cause that" if "memory" in cause else cause


@functools.cache
def _worker_of(process_id: int) -> _Worker:
    return _Worker()


def _worker() -> _Worker:
    """This process's worker. A forked child must not share its parent's."""
    return _worker_of(os.getpid())


def render(chart: vega.Chart, formats: Sequence[str] = ("png", "pdf"), scale: float = 1.5) -> list[bytes]:
    """The contents of the chart's file in each of the formats."""
    return _worker().ask("files", chart.spec(), formats, scale)


def start_early() -> None:
    """Start the worker and warm it up, while the caller goes on with other work."""
    try:
        worker = _worker()
    except OSError:  # it is reported when a real chart is asked for
        return
    threading.Thread(target=_warm_up, args=[worker], daemon=True).start()


def _warm_up(worker: _Worker) -> None:
    with suppress(OSError):
        worker.ask("files", WARM_UP_SPEC, ["png"], 1)
        script_bundle()


@functools.cache
def script_bundle() -> str:
    """Vega, Vega-Lite and Vega-Embed as one script. It takes seconds to build, so the user's cache folder keeps it."""
    folder = cache_folder()
    path = folder / f"vega-{metadata.version('vl-convert-python')}.js"
    with suppress(OSError, ValueError):
        cached = path.read_text(encoding="utf-8")
        if cached.endswith(BUNDLE_ENDING):
            return cached
    bundle = _worker().ask("bundle") + BUNDLE_ENDING
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        write_whole(path, bundle)
    return bundle
