"""What all commands share: the application, finding the board, and common options."""

import functools
import inspect
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup, TyperOption

from papabot import __version__
from papabot.board.board import Board
from papabot.board.layout import find_workspace
from papabot.core.errors import PapabotError
from papabot.core.names import parse_executor, parse_name


class _Command(TyperCommand):
    def format_help(self, ctx: Any, formatter: Any) -> None:
        super().format_help(_with_bare_flags(ctx), formatter)


class _Group(TyperGroup):
    def format_help(self, ctx: Any, formatter: Any) -> None:
        super().format_help(_with_bare_flags(ctx), formatter)


def _with_bare_flags(context: typer.Context) -> Any:
    """typer writes <bool> after a flag, as if it took a value."""
    for parameter in context.command.get_params(context):
        if isinstance(parameter, TyperOption) and parameter.is_flag:
            parameter.metavar = ""
    return context


app = typer.Typer(
    cls=_Group,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
folder: ContextVar[Path | None] = ContextVar("folder", default=None)


def open_board() -> Board:
    return Board(find_workspace(folder.get()))


def name(text: str, parse: Callable[[str], str] = parse_name) -> str:
    try:
        return parse(text)
    except ValueError as error:
        raise typer.BadParameter(f"it {error}") from None


def _task_ids() -> list[tuple[str, str]]:
    with suppress(PapabotError, OSError):
        return [(str(key), entry.task.title) for key, entry in open_board().scan().entries.items()]
    return []


_ID_HELP = "A task: `project/004`, or `004` where that is unambiguous."
TaskId = Annotated[str, typer.Argument(metavar="ID", help=_ID_HELP, autocompletion=_task_ids)]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
As = Annotated[
    str,
    typer.Option("--as", parser=lambda text: name(text, parse_executor), metavar="NAME", help="The executor's name."),
]
AgentName = Annotated[
    str | None, typer.Option("--agent", metavar="A", help="Use this agent, whatever the settings say.")
]
Bus = Annotated[
    str | None, typer.Option(metavar="URL", help="A Redis server. Away from a board, the default is PAPABOT_BUS.")
]
ProjectName = Annotated[
    str | None, typer.Option("--project", "-p", parser=name, metavar="P", help="Needed where there are several.")
]


def _taking_folder(command: Callable[..., None]) -> Callable[..., None]:
    """Lets -C stand after the command's name as well as before it."""

    @functools.wraps(command)
    def wrapper(late_folder: Path | None, **arguments: object) -> None:
        folder.set(late_folder or folder.get())
        command(**arguments)

    kind = Annotated[Path | None, typer.Option("-C", hidden=True)]
    extra = inspect.Parameter("late_folder", inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
    wrapper.__dict__["__signature__"] = inspect.Signature([*inspect.signature(command).parameters.values(), extra])
    return wrapper


def register(panel: str, *commands: Callable[..., None]) -> None:
    """A function `agent_serve` becomes the command `serve` of a group `agent`."""
    for command in commands:
        group, _, word = command.__name__.rstrip("_").rpartition("_")
        parent = app
        if group:
            parent = typer.Typer(
                cls=_Group, no_args_is_help=True, help=inspect.cleandoc(command.__doc__ or "").partition("\n")[0]
            )
            app.add_typer(parent, name=group, rich_help_panel=panel)
        parent.command(word, cls=_Command, rich_help_panel=panel)(_taking_folder(command))


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"papabot {__version__}")
        raise typer.Exit


@app.callback()
def _main(
    workspace: Annotated[Path | None, typer.Option("-C", metavar="DIR", help="Use the workspace at DIR.")] = None,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Hand a graph of tasks to a team of coding agents, and come back to a green branch.

    New here? Try `papabot demo`, then `papabot init` in a repository of yours.
    """
    folder.set(workspace)
