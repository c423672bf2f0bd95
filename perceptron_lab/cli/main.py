"""Chooses the command, and turns whatever the user can mend into one line."""

import gc
import importlib
import io
import logging
import os
import signal
import sys
from collections.abc import Sequence

from perceptron_lab.errors import DeviceError, InputError, suggest
from perceptron_lab.text import printable
lazy from perceptron_lab.cli.tab_completion import tab_completion

COMPLETION_FLAGS = frozenset({"-sc", "--shell-completion"})
COMMANDS = frozendict(  # each with its module, which is loaded only when it is chosen
    sweep="sweep",
    resume="folders",
    report="folders",
    predict="predict",
    reproduce="reproduce",
    trace="trace",
)


def run(arguments: Sequence[str]) -> int:
    """The exit status: 0, 1 if work failed or a study missed, 2 for bad input, 130 if interrupted."""
    command, *rest = ["sweep", "--help"] if not arguments or arguments[0] in ("-h", "--help") else arguments
    try:
        if COMPLETION_FLAGS & set(arguments):
            tab_completion([word for word in arguments if word not in (*COMPLETION_FLAGS, *COMMANDS)], COMMANDS)
            return 0
        if command not in COMMANDS:
            hint = f"Did you mean `sweep {command}`?" if "=" in command else suggest(command, COMMANDS)
            raise InputError(f"There is no command called {command}. {hint}")
        return getattr(importlib.import_module(f"perceptron_lab.cli.{COMMANDS[command]}"), command)(rest) or 0
    except InputError as error:
        return _fail(f"Error: {error}", error, 2)
    except DeviceError as error:
        return _fail(f"Error: {error}. Run the sweep again with device=cpu.", error, 1)
    except SystemExit as ending:  # how argparse and Hydra end their help
        return int(ending.code or 0)
    except BrokenPipeError:  # as with `| head`; this keeps Python quiet when it flushes at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (OSError, MemoryError) as error:
        return _fail(f"Error: {str(error) or 'Out of memory.'}", error, 1)
    except KeyboardInterrupt as interruption:
        return _fail("Interrupted.", interruption, 130)


def _fail(message: str, cause: BaseException, status: int) -> int:
    print(printable("\n".join([message, *getattr(cause, "__notes__", ())])), file=sys.stderr)
    return status


class _Notices(logging.Handler):
    """Looks up stderr for each notice, since a progress bar replaces it while it is drawn."""

    def emit(self, record: logging.LogRecord) -> None:
        print(printable(record.getMessage()), file=sys.stderr)


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for a terminal that lacks a name's letters
    logger = logging.getLogger("perceptron_lab")
    logger.addHandler(_Notices())
    logger.setLevel(logging.INFO)
    logger.propagate = False
    # The libraries make a million lasting objects. Searching them for garbage would take a tenth of a small sweep.
    gc.set_threshold(100_000)
    status = run(sys.argv[1:])
    if status == 130:  # a solver's thread may still be inside BLAS, which crashes if Python shuts it down
        sys.stdout.flush()
        os._exit(status)
    gc.freeze()
    sys.exit(status)
