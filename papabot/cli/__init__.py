"""The command line. It parses and prints; no rule lives here."""

import gc
import io
import logging
import os
import sys


def main(arguments: list[str] | None = None) -> None:
    # Importing makes many objects and no garbage, so collecting meanwhile only slows every command down.
    gc.disable()
    from papabot.cli.commands import app
    from papabot.cli.output import Diagnostics, complain
    from papabot.core.errors import PapabotError, describe

    gc.freeze()
    gc.enable()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace", line_buffering=True)
    logging.getLogger("papabot").handlers = [Diagnostics()]
    try:
        app(arguments, prog_name="papabot")
    except PapabotError as error:
        complain(error)
        sys.exit(error.exit_code)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except OSError as error:
        complain(describe(error))
        sys.exit(1)
