"""Waiting for a library's long call, which would otherwise be silent and deaf to Ctrl-C."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future

SILENT_SECONDS = 1.0


def patiently[Result](work: Callable[[], Result], notice: str) -> Result:
    """Returns the work's result, and logs the notice if that takes long.

    The work runs on a thread that nothing waits for after an interruption.
    """
    outcome: Future[Result] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    thread.join(SILENT_SECONDS)
    if thread.is_alive():
        logging.getLogger(__name__).info(notice)
    return outcome.result()
