"""`papabot serve` starts the web page and the HTTP gateway."""

from typing import Annotated

import typer

from papabot.cli.base import open_board
from papabot.cli.output import Styled, say
from papabot.core.errors import needing_extra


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
