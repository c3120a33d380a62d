"""`papabot pause` and `papabot resume` stop and restart the claiming of tasks."""

from typing import Annotated

import typer

from papabot.cli.base import checked_name, open_board
from papabot.cli.output import say
from papabot.operations import pause as pausing

_Project = Annotated[
    str | None, typer.Argument(parser=checked_name, metavar="[PROJECT]", help="Default: the whole board.")
]


def pause(project: _Project = None) -> None:
    """Start no more tasks. Those under way finish and land.

    Example: papabot pause simple-blog
    """
    pausing.pause(open_board(), project)
    say(f"Paused {project or 'the board'}. To go on: papabot resume {project or ''}".rstrip())


def resume(project: _Project = None) -> None:
    """End a pause, whether you made it or a run of failures did.

    Example: papabot resume
    """
    pausing.resume(board := open_board(), project)
    say(f"Resumed {project or 'the board'}.", " The whole board is still paused." if board.is_paused else "")
