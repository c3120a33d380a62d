"""`papabot mcp` starts the MCP server."""

from papabot.cli.base import open_board
from papabot.core.errors import needing_extra


def mcp() -> None:
    """Offer the board to an editor's agent, as an MCP server on stdin and stdout.

    Example: claude mcp add papabot -- papabot -C /path/to/workspace mcp
    """
    with needing_extra("mcp"):
        from papabot.gateway import mcp as server

    server.serve(open_board())
