"""Registers every command, in the order of the help page, and the options that they all take."""

import functools
import importlib
import inspect
import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup, TyperOption

from papabot.cli import VERSION_LINE
from papabot.cli.base import workspace_option

Command = Callable[..., None]

_OUTSIDE = "Work from outside"
# Each command is named by its module and its function, so that only the one that is used need be imported.
_PANELS: dict[str, list[str]] = {
    "Every day": [
        "init.init",
        "add.add",
        "plan.plan",
        "run.run",
        "status.status",
        "inbox.inbox",
        "report.report",
        "show.show",
        "diff.diff",
        "decide.approve",
        "decide.reply",
        "serve.serve",
    ],
    "Steer": [
        "tell.tell",
        "edit.edit",
        "decide.reject",
        "decide.retry",
        "decide.cancel",
        "take.take",
        "revert.revert",
        "pause.pause",
        "pause.resume",
    ],
    "Look closer": [
        "list_.list_",
        "graph.graph",
        "logs.logs",
        "prs.prs",
        "stats.stats",
        "trace.trace",
        "replay.replay",
    ],
    "Set up and tidy up": ["demo.demo", "doctor.doctor", "import_.import_", "validate.validate", "archive.archive"],
    "Run as daemons": ["coordinate.coordinate", "execute.execute"],
    _OUTSIDE: ["claim.claim", "claim.done", "claim.fail", "claim.ask", "mcp.mcp"],
}
_HiddenWorkspace = Annotated[Path | None, typer.Option("-C", hidden=True)]
_HiddenVerbose = Annotated[bool, typer.Option("--verbose", hidden=True)]
_git_log = logging.getLogger("papabot.vcs.git")


def application(arguments: Sequence[str] = ()) -> typer.Typer:
    """Build the `papabot` command. If the arguments begin with a subcommand, the others are left out."""
    app = typer.Typer(
        cls=_Group,
        callback=_main,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    commands = [(location, panel) for panel, locations in _PANELS.items() for location in locations]
    words = arguments[2:] if list(arguments[:1]) == ["-C"] else arguments
    chosen = [(location, panel) for location, panel in commands if _name_of(location) in words[:1]]
    for location, panel in chosen or commands:
        _register(app, location, panel)
    if chosen:
        return app
    agents = typer.Typer(cls=_Group, no_args_is_help=True, help="Offer one of this machine's agents to other machines.")
    _register(agents, "agent.serve", _OUTSIDE)
    app.add_typer(agents, name="agent", rich_help_panel=_OUTSIDE)
    return app


def _name_of(location: str) -> str:
    return location.partition(".")[2].removesuffix("_")


def _register(app: typer.Typer, location: str, panel: str) -> None:
    module, _, function = location.partition(".")
    command = getattr(importlib.import_module(f"papabot.cli.{module}"), function)
    app.command(_name_of(location), cls=_Command, rich_help_panel=panel)(_with_global_options(command))


def _with_global_options(command: Command) -> Command:
    """Wrap a command so that -C and --verbose work after its name as well as before it."""

    @functools.wraps(command)
    def wrapper(workspace: Path | None, verbose: bool, **arguments: object) -> None:
        if workspace:
            workspace_option.set(workspace)
        if verbose:
            _git_log.setLevel(logging.DEBUG)
        command(**arguments)

    parameters = [
        *inspect.signature(command).parameters.values(),
        inspect.Parameter("workspace", inspect.Parameter.KEYWORD_ONLY, default=None, annotation=_HiddenWorkspace),
        inspect.Parameter("verbose", inspect.Parameter.KEYWORD_ONLY, default=False, annotation=_HiddenVerbose),
    ]
    wrapper.__dict__["__signature__"] = inspect.Signature(parameters)
    return wrapper


def _print_version(wanted: bool) -> None:
    if wanted:
        print(VERSION_LINE)
        raise typer.Exit


def _main(
    workspace: Annotated[Path | None, typer.Option("-C", metavar="DIR", help="Use the workspace at DIR.")] = None,
    verbose: Annotated[bool, typer.Option("--verbose", help="Log each git call to stderr.")] = False,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Hand a graph of tasks to a team of coding agents, and come back to a green branch.

    New here? Try `papabot demo`, then `papabot init` in a repository of yours.
    """
    workspace_option.set(workspace)
    _git_log.setLevel(logging.DEBUG if verbose else logging.NOTSET)


class _Command(TyperCommand):
    def format_help(self, ctx: Any, formatter: Any) -> None:
        super().format_help(_with_bare_flags(ctx), formatter)


class _Group(TyperGroup):
    def format_help(self, ctx: Any, formatter: Any) -> None:
        super().format_help(_with_bare_flags(ctx), formatter)


def _with_bare_flags(context: typer.Context) -> Any:
    """Remove the <bool> that typer's help prints after a flag, as if the flag took a value."""
    for parameter in context.command.get_params(context):
        if isinstance(parameter, TyperOption) and parameter.is_flag:
            parameter.metavar = ""
    return context
