"""The command line parses arguments and prints results; the rules live in the layers below.

Each command is in the module of its name, or of its family: decide.py, claim.py and pause.py. app.py registers them.
All of these modules are imported at every start, so a command imports what only it needs inside its function.
"""

import atexit
import gc
import io
import sys


def main(arguments: list[str] | None = None) -> None:
    # Importing, and reading a large board, make many objects and no garbage. So collect rarely, and not on exit.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    from papabot.cli.errors import error_boundary

    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace", line_buffering=True)
    with error_boundary():
        from papabot.cli.app import application

        application(sys.argv[1:] if arguments is None else arguments)(arguments, prog_name="papabot")
