"""`papabot execute` runs one executor, on the board's machine or over the bus."""

import logging
from typing import TYPE_CHECKING, Annotated

import typer

from papabot.cli.base import AgentName, As, Bus, checked_name, open_board, workspace_option
from papabot.cli.errors import report_errors
from papabot.workspace.finding import bus_url, find_workspace, read_settings

if TYPE_CHECKING:
    from papabot.executor.loop import Executor


log = logging.getLogger(__name__)


def execute(
    executor: As,
    agent: AgentName = None,
    role: Annotated[
        list[str] | None, typer.Option(parser=checked_name, metavar="R", help="Serve only this role. Repeatable.")
    ] = None,
    once: Annotated[bool, typer.Option("--once", help="At most one attempt; exit 3 if there is none.")] = False,
    bus: Bus = None,
) -> None:
    """Claim ready tasks and do them, one at a time, each in a git worktree.

    Example: papabot execute --as executor-a
    """
    from papabot.runner import Runner

    logging.getLogger("papabot").setLevel(logging.INFO)

    def serve(worker: "Executor") -> None:
        if once:
            worker.once()
        else:
            log.info("%s is ready", executor)
            worker.serve()

    workspace = find_workspace(workspace_option.get(), required=False)
    # Where the board is on this machine, the bus in the settings is for the coordinator, so it is not used here.
    if url := bus or (None if workspace.board.is_dir() else bus_url(read_settings(workspace))):
        from papabot.remote.execute import execute_remotely

        connect_seconds = 15 if once else float("inf")
        execute_remotely(workspace, url, executor, agent, role or (), serve, connect_seconds)
        return
    with Runner(open_board()) as runner:
        runner.add_executor(executor, agent, serve, role or ())
        runner.work()
    raise typer.Exit(report_errors(runner.errors))
