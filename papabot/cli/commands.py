"""Every command, in the order of the help page."""

import functools
import inspect
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup, TyperOption

from papabot import __version__
from papabot.cli.base import folder

# As module.function. A function `agent_serve` is the command `serve` of a group `agent`.
_PANELS = {
    "Start": "start.init start.demo start.doctor",
    "Plan": "plan.add plan.plan transfer.import_ plan.validate",
    "Run": "run.run run.coordinate run.execute run.pause run.resume",
    "Look": "look.status look.list_ look.show look.logs look.diff transfer.graph trace.trace trace.replay look.stats",
    "Decide": "decide.inbox decide.reply decide.approve decide.reject decide.retry decide.cancel transfer.archive",
    "Work from outside": "claim.claim claim.done claim.fail claim.ask connect.mcp connect.serve connect.agent_serve",
}


def application(arguments: Sequence[str] = ()) -> typer.Typer:
    """Where the arguments plainly name a command, it alone is imported."""
    app = typer.Typer(
        cls=_Group,
        callback=_main,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    word, *_ = (*arguments[2 * (list(arguments[:1]) == ["-C"]) :], "")
    places = [(panel, *place.split(".")) for panel, text in _PANELS.items() for place in text.split()]
    for panel, module, function in [place for place in places if place[2].partition("_")[0] == word] or places:
        _register(app, panel, getattr(import_module(f"papabot.cli.{module}"), function))
    return app


def _register(app: typer.Typer, panel: str, command: Callable[..., None]) -> None:
    group, _, word = command.__name__.rstrip("_").rpartition("_")
    parent = app
    if group:
        summary = inspect.cleandoc(command.__doc__ or "").partition("\n")[0]
        app.add_typer(
            parent := typer.Typer(cls=_Group, no_args_is_help=True, help=summary), name=group, rich_help_panel=panel
        )
    parent.command(word, cls=_Command, rich_help_panel=panel)(_taking_folder(command))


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


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"papabot {__version__}")
        raise typer.Exit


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
