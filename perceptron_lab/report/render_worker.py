"""The renderer's own process. It is run as a script, and imports nothing of ours, so that it starts quickly."""

import pickle
import signal
import sys
from typing import Any

lazy import vl_convert


def serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # it ends when its parent closes the pipe

    def files(spec: dict[str, Any], kinds: list[str], scale: float) -> list[bytes]:
        svg = vl_convert.vegalite_to_svg(spec, allowed_base_urls=[])
        return [vl_convert.svg_to_png(svg, scale) if kind == "png" else vl_convert.svg_to_pdf(svg) for kind in kinds]

    jobs: dict[str, Any] = {"files": files, "bundle": vl_convert.javascript_bundle}
    while True:
        try:
            job, arguments = pickle.load(sys.stdin.buffer)
        except EOFError:
            return
        try:
            answer = jobs[job](*arguments)
        except Exception as error:
            answer = ChildProcessError(f"A chart could not be drawn: {str(error).strip()[:300]}")
        pickle.dump(answer, sys.stdout.buffer)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    serve()
