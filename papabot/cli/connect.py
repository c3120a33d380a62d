"""serve, mcp and agent serve."""

import logging
from typing import Annotated

import typer

from papabot.board.layout import bus_url, find_workspace, read_settings
from papabot.cli.base import Bus, folder, open_board
from papabot.cli.output import Styled, say
from papabot.core.errors import BadInput, needing_extra


def serve(
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="0 takes any free one.")] = 8765,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="Where to listen. There is no TLS.")] = "127.0.0.1",
    allow_host: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A further name for it. Repeatable.")
    ] = None,
) -> None:
    """Serve the page, and the HTTP gateway under /api. It runs no task by itself.

    Example: papabot serve
    """
    with needing_extra("web"):
        from papabot.gateway import server

    server.serve(open_board(), host, port, allow_host or (), lambda link: say("Open ", Styled(link, "cyan")))


def mcp() -> None:
    """Offer the board to an editor's agent, as an MCP server on stdin and stdout.

    Example: claude mcp add papabot -- papabot -C /path/to/workspace mcp
    """
    with needing_extra("mcp"):
        from papabot.gateway import mcp as server

    server.serve(open_board())


def agent_serve(
    agent: Annotated[str, typer.Argument(metavar="NAME", help="Any name that --agent takes.")], bus: Bus = None
) -> None:
    """Offer one of this machine's agents to other machines.

    Example: papabot agent serve local --bus redis://hub:6379
    """
    from papabot.remote.agent import offer

    workspace = find_workspace(folder.get(), required=False)
    if not (url := bus or bus_url(read_settings(workspace))):
        raise BadInput("there is no bus. Pass --bus URL, or set PAPABOT_BUS")
    logging.getLogger("papabot").setLevel(logging.INFO)
    offer(workspace, url, agent)
