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

# Each is a function of that name in a module of that name, which is loaded only when it is chosen.
COMMANDS = ("sweep", "resume", "report", "predict", "reproduce", "trace")
COMPLETION_FLAGS = ("-sc", "--shell-completion")

# Exit statuses
SUCCESS = 0
FAILURE = 1  # work failed, or a study missed
BAD_INPUT = 2
INTERRUPTED = 130

# The libraries make a million lasting objects. Searching them for garbage would take a tenth of a small sweep.
OBJECTS_BETWEEN_COLLECTIONS = 100_000


def main() -> None:
    """Runs the process's command line, and exits with its status."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for a terminal that lacks a name's letters
    _show_notices()
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    status = run(sys.argv[1:])
    if status == INTERRUPTED:  # a solver's thread may still be inside BLAS, which crashes if Python shuts it down
        sys.stdout.flush()
        os._exit(status)
    gc.freeze()
    sys.exit(status)


def run(arguments: Sequence[str]) -> int:
    """Runs a command line, and returns its exit status."""
    try:
        return _run_command(arguments)
    except InputError as error:
        _print_failure(f"Error: {error}", error)
        return BAD_INPUT
    except DeviceError as error:
        _print_failure(f"Error: {error}. Run the sweep again with device=cpu.", error)
        return FAILURE
    except SystemExit as ending:  # how argparse and Hydra end their help
        return int(ending.code or SUCCESS)
    except BrokenPipeError:  # as with `| head`; this keeps Python quiet when it flushes at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return FAILURE
    except (OSError, MemoryError) as error:
        cause = str(error) or "Out of memory."
        _print_failure(f"Error: {cause}", error)
        return FAILURE
    except KeyboardInterrupt as interruption:
        _print_failure("Interrupted.", interruption)
        return INTERRUPTED


def _run_command(arguments: Sequence[str]) -> int:
    if any(flag in arguments for flag in COMPLETION_FLAGS):
        words = [word for word in arguments if word not in (*COMPLETION_FLAGS, *COMMANDS)]
        tab_completion(words, COMMANDS)
        return SUCCESS
    if not arguments or arguments[0] in ("-h", "--help"):
        arguments = ["sweep", "--help"]
    name, *rest = arguments
    if name not in COMMANDS:
        hint = f"Did you mean `sweep {name}`?" if "=" in name else suggest(name, COMMANDS)
        raise InputError(f"There is no command called {name}. {hint}")
    module = importlib.import_module(f"perceptron_lab.cli.{name}")
    command = getattr(module, name)
    return command(rest) or SUCCESS


def _print_failure(message: str, cause: BaseException) -> None:
    notes = getattr(cause, "__notes__", ())
    print(printable("\n".join([message, *notes])), file=sys.stderr)


class _NoticePrinter(logging.Handler):
    """Prints the package's log to stderr. It looks that up each time, since a progress bar replaces it for a while."""

    def emit(self, record: logging.LogRecord) -> None:
        print(printable(record.getMessage()), file=sys.stderr)


def _show_notices() -> None:
    logger = logging.getLogger("perceptron_lab")
    logger.addHandler(_NoticePrinter())
    logger.setLevel(logging.INFO)
    logger.propagate = False
