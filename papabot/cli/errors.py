"""The error boundary turns every exception into a short message and an exit code. It never prints a traceback."""

import logging
import os
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from papabot.cli.output import clock_time
from papabot.core.errors import PapabotError, describe
from papabot.core.text import printable

log = logging.getLogger(__name__)


@contextmanager
def error_boundary() -> Iterator[None]:
    """Exit with a message if the block raises. While it runs, logs and other threads' errors go to stderr."""
    logging.getLogger("papabot").handlers = [_StderrHandler()]
    previous = logging.lastResort, threading.excepthook
    # A library's logger falls back on `lastResort` when it has no handler.
    logging.lastResort = _StderrHandler(logging.WARNING)
    threading.excepthook = _log_thread_error
    try:
        yield
    except BrokenPipeError:
        # Python flushes stdout on exit, which would fail on the closed pipe again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except Exception as error:
        sys.exit(report_errors([error]))
    finally:
        logging.lastResort, threading.excepthook = previous


def report_errors(errors: Sequence[BaseException]) -> int:
    """Print the errors and return the highest of their exit codes, or 0 if there are none."""
    # Executors often all stop for the same reason, so each message is printed once.
    exit_codes = dict(map(_explain, errors))
    for message in exit_codes:
        print(f"papabot: {printable(message)}", file=sys.stderr)
    return max(exit_codes.values(), default=0)


def _explain(error: BaseException) -> tuple[str, int]:
    """Return an error's message and exit code. For a bug, this also writes the log that the message names."""
    if isinstance(error, PapabotError):
        return str(error), error.exit_code
    if isinstance(error, OSError):
        return describe(error), 1
    from papabot.process.bug_log import BUG_EXIT_CODE, bug_message

    return bug_message(error), BUG_EXIT_CODE


def _log_thread_error(failure: threading.ExceptHookArgs) -> None:
    log.error("a background thread stopped", exc_info=failure.exc_value)


class _StderrHandler(logging.Handler):
    """Prints log records as plain text, with an exception's message in place of its traceback."""

    def emit(self, record: logging.LogRecord) -> None:
        text = record.getMessage().rstrip()
        if record.exc_info and (error := record.exc_info[1]):
            message, _ = _explain(error)
            text = f"{text}: {message}"
        # A closed terminal must not stop the work.
        with suppress(OSError):
            # sys.stderr is looked up each time, because the live display replaces it while it runs.
            sys.stderr.write(f"{clock_time(record.created)} {printable(text)}\n")
