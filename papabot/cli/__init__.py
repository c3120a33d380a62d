"""The command line parses arguments and prints results; the rules live in the layers below.

Each command is in the module of its name, or of its family: decide.py, claim.py and pause.py. app.py registers them.
The help imports all of these modules, so a command imports what is slow or optional inside its function.
"""

import atexit
import gc
import io
import sys

from papabot import __version__

VERSION_LINE = f"papabot {__version__}"


def main(arguments: list[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    # Other programs ask for the version, and it needs none of the imports below.
    if arguments == ["--version"]:
        print(VERSION_LINE)
        sys.exit(0)
    # Importing, and reading a large board, make many objects and no garbage. So collect rarely, and not on exit.
    # A process that does tasks undoes this with `collect_often`.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    from papabot.cli.errors import error_boundary
    from papabot.process.garbage import use_one_arena

    use_one_arena()

    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace", line_buffering=True)
    with error_boundary():
        from papabot.cli.app import application

        application(arguments)(arguments, prog_name="papabot")
