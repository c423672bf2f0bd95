"""The renderer's own process. It is run as a script, and imports nothing of ours, so that it starts quickly."""

import pickle
import signal
import sys
from typing import Any

lazy import vl_convert

LONGEST_MESSAGE = 300  # characters


def draw_files(spec: dict[str, Any], formats: list[str], scale: float) -> list[bytes]:
    """The chart in each of the formats, which are "png" and "pdf"."""
    svg = vl_convert.vegalite_to_svg(spec, allowed_base_urls=[])
    return [vl_convert.svg_to_png(svg, scale) if name == "png" else vl_convert.svg_to_pdf(svg) for name in formats]


def serve() -> None:
    """Answer the pickled requests on standard input, each with its result or its error."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # it ends when its parent closes the pipe
    jobs: dict[str, Any] = {"files": draw_files, "bundle": vl_convert.javascript_bundle}
    while True:
        try:
            job, arguments = pickle.load(sys.stdin.buffer)
        except EOFError:
            return
        try:
            answer = jobs[job](*arguments)
        except Exception as error:
            message = str(error).strip()[:LONGEST_MESSAGE]
            answer = ChildProcessError(f"A chart could not be drawn: {message}")
        pickle.dump(answer, sys.stdout.buffer)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    serve()
