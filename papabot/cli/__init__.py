"""The command line. It parses and prints; no rule lives here."""

import atexit
import gc
import io
import logging
import os
import sys


def main(arguments: list[str] | None = None) -> None:
    # Importing, and reading a large board, make many objects and no garbage. So collect rarely, and not on exit.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    from papabot.cli.commands import application
    from papabot.cli.output import Diagnostics, complain
    from papabot.core.errors import PapabotError, describe

    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace", line_buffering=True)
    logging.getLogger("papabot").handlers = [Diagnostics()]
    try:
        application(sys.argv[1:] if arguments is None else arguments)(arguments, prog_name="papabot")
    except PapabotError as error:
        complain(error)
        sys.exit(error.exit_code)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except OSError as error:
        complain(describe(error))
        sys.exit(1)
