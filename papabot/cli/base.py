"""The commands share these options, and this way of finding the board."""

from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Annotated

import typer

from papabot.board.board import Board
from papabot.core.errors import PapabotError
from papabot.core.group_names import parse_group
from papabot.core.names import parse_executor, parse_name
from papabot.workspace.finding import find_workspace

# This holds the folder that was given with -C, if any.
workspace_option: ContextVar[Path | None] = ContextVar("workspace_option", default=None)


def open_board() -> Board:
    return Board(find_workspace(workspace_option.get()))


def checked_name(text: str, parse: Callable[[str], str] = parse_name) -> str:
    """Parse a name from the command line, and turn a bad one into a usage error."""
    try:
        return parse(text)
    except ValueError as error:
        raise typer.BadParameter(f"it {error}") from None


def task_ids() -> list[tuple[str, str]]:
    """List the tasks' ids and titles for shell completion."""
    with suppress(PapabotError, OSError):
        return [(str(key), entry.task.title) for key, entry in open_board().scan().entries.items()]
    return []


_ID_HELP = "A task: `project/004`, or `004` where that is unambiguous."
TaskId = Annotated[str, typer.Argument(metavar="ID", help=_ID_HELP, autocompletion=task_ids)]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
As = Annotated[
    str,
    typer.Option(
        "--as", parser=lambda text: checked_name(text, parse_executor), metavar="NAME", help="The executor's name."
    ),
]
AgentName = Annotated[
    str | None, typer.Option("--agent", metavar="A", help="Use this agent, whatever the settings say.")
]
Bus = Annotated[
    str | None, typer.Option(metavar="URL", help="A Redis server. Away from a board, the default is PAPABOT_BUS.")
]
GroupName = Annotated[
    str | None,
    typer.Option("--group", parser=lambda text: checked_name(text, parse_group), metavar="G", help="A group of tasks."),
]
ProjectName = Annotated[
    str | None,
    typer.Option("--project", "-p", parser=checked_name, metavar="P", help="Needed where there are several."),
]
