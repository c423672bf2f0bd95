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

KEPT_COMPLAINTS = 2**16  # characters


class _Worker:
    def __init__(self) -> None:
        command = [sys.executable, "-P", str(Path(__file__).with_name("render_worker.py"))]
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, cwd=Path(__file__).parent)
        self._turn = threading.Lock()
        self._complaints = ""
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()

    def _listen(self) -> None:
        """It reads an unbuffered pipe, as a daemon thread must hold no lock when Python exits."""
        assert self._process.stderr
        while piece := os.read(self._process.stderr.fileno(), 2**16):
            self._complaints = (self._complaints + piece.decode(errors="replace"))[-KEPT_COMPLAINTS:]

    def _cause_of_death(self) -> str:
        """Python's last word is its last line, and that of the JavaScript engine its first that says `Fatal`."""
        self._listener.join(timeout=5)
        lines = [line.strip("# ") for line in self._complaints.splitlines() if line.strip("# ")]
        fatal = [line for line in lines if "fatal" in line.lower()]
        cause = (fatal[:1] or lines[-1:] or [f"exit status {self._process.wait()}"])[0]
        return f"{cause}; `ulimit -v` can cause that" if "memory" in cause else cause

    def ask(self, job: str, *arguments: Any) -> Any:
        requests, answers = self._process.stdin, self._process.stdout
        assert requests
        assert answers
        with self._turn:
            try:
                pickle.dump((job, arguments), requests)
                requests.flush()
                answer = pickle.load(answers)
            except BaseException as error:  # after Ctrl-C too, or the next request would get this one's answer
                self._process.kill()
                _worker_of.cache_clear()
                if isinstance(error, OSError | EOFError):
                    raise ChildProcessError(
                        f"vl-convert, which draws charts, stopped ({self._cause_of_death()})"
                    ) from None
                raise
        if isinstance(answer, Exception):
            raise answer
        return answer


@functools.cache
def _worker_of(process: int) -> _Worker:
    """A forked child must not share its parent's."""
    return _Worker()


def render(chart: vega.Chart, kinds: Sequence[str] = ("png", "pdf"), scale: float = 1.5) -> list[bytes]:
    return _worker_of(os.getpid()).ask("files", chart.spec(), kinds, scale)


def start_early() -> None:
    try:
        worker = _worker_of(os.getpid())
    except OSError:  # it is reported when a real chart is asked for
        return
    axis = {"field": "x", "type": "quantitative"}

    def warm_up() -> None:
        with suppress(OSError):
            worker.ask("files", {"data": {"values": [{"x": 1}]}, "mark": "point", "encoding": {"x": axis}}, ["png"], 1)
            script_bundle()

    threading.Thread(target=warm_up, daemon=True).start()


@functools.cache
def script_bundle() -> str:
    """Vega, Vega-Lite and Vega-Embed. It takes seconds to build, so it is kept in the user's cache folder."""
    cache = cache_folder()
    path, ending = cache / f"vega-{metadata.version('vl-convert-python')}.js", "\n// whole\n"
    with suppress(OSError, ValueError):
        if (kept := path.read_text(encoding="utf-8")).endswith(ending):
            return kept
    bundle = _worker_of(os.getpid()).ask("bundle") + ending
    with suppress(OSError):
        cache.mkdir(parents=True, exist_ok=True)
        write_whole(path, bundle)
    return bundle
