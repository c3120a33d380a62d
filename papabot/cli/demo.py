"""`papabot demo` builds and runs the example projects."""

import shlex
import shutil
import sys
from pathlib import Path
from typing import Annotated

import typer

from papabot.cli.base import AgentName, workspace_option
from papabot.cli.init import show_next_steps
from papabot.cli.output import Styled, say
from papabot.cli.run import run_board


def demo(
    directory: Annotated[Path, typer.Argument(metavar="[DIR]", help="A new or empty folder.")] = Path("papabot-demo"),
    agent: AgentName = None,
) -> None:
    """Build two small example projects with two executors. It needs no key.

    By default a scripted stand-in applies prepared changes; claims, checks and landings are real.

    Example: papabot demo
    """
    from papabot.onboarding.demo import STAND_IN, make_demo

    directory = (workspace_option.get() or Path()) / directory
    board = make_demo(directory)
    say("Made a workspace in ", Styled(str(directory), "bold"), ", with 10 tasks in two projects.")
    if agent in (None, STAND_IN):
        say("The agent is a scripted stand-in, not a model: it applies prepared changes. All else is real.")
    say("The blog installs its own dependencies, so its first tasks take a little while.\n")
    code = run_board(board, 2, agent)
    if code == 0:
        blog = f"cd {shlex.quote(str(directory / 'papabot-projects/simple-blog'))}"
        serve = "sh setup.sh && .venv/bin/flask --app blog run    # http://127.0.0.1:5000/articles"
        show_next_steps("Open the blog", [blog, serve])
        papabot = "papabot" if shutil.which("papabot") else f"{shlex.quote(sys.executable)} -m papabot"
        steps = [
            "git log --stat    # one checked commit a task",
            f"{papabot} trace simple-blog/005    # with a review that sent it back",
        ]
        show_next_steps("Read the history, from there", [*steps, "git -C ../../papabot-tasks log    # the board's own"])
    raise typer.Exit(code)
