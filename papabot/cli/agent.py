"""`papabot agent serve` offers a local agent over the bus."""

import logging
from typing import Annotated

import typer

from papabot.cli.base import Bus, workspace_option
from papabot.core.errors import BadInput
from papabot.workspace.finding import bus_url, find_workspace, read_settings


def serve(
    agent: Annotated[str, typer.Argument(metavar="NAME", help="Any name that --agent takes.")], bus: Bus = None
) -> None:
    """Offer one of this machine's agents to other machines.

    Example: papabot agent serve local --bus redis://hub:6379
    """
    from papabot.remote.agent import offer

    workspace = find_workspace(workspace_option.get(), required=False)
    if not (url := bus or bus_url(read_settings(workspace))):
        raise BadInput("there is no bus. Pass --bus URL, or set PAPABOT_BUS")
    logging.getLogger("papabot").setLevel(logging.INFO)
    offer(workspace, url, agent)
