"""This is the public Python API for conversations between agents. docs/teams.md describes it."""

import os
from functools import partial
from pathlib import Path

from papabot.agents.conversations import Hub, Member, loop, said, sequential
from papabot.agents.interface import Agent
from papabot.agents.registry import load_agent
from papabot.agents.sites import empty_site
from papabot.core.errors import BadInput
from papabot.core.message import Failure, Message
from papabot.workspace.finding import find_workspace, read_settings

__all__ = ["BadInput", "Failure", "Hub", "Member", "Message", "loop", "member", "said", "sequential"]


def member(
    name: str,
    agent: str | Agent,
    instructions: str = "",
    *,
    window: int = 20,
    workspace: str | os.PathLike[str] | None = None,
) -> Member:
    """Make a member from an agent, or from any name that `--agent` takes. It uses the workspace's settings, if any."""
    found = find_workspace(Path(workspace) if workspace else None, required=False)
    settings = read_settings(found)
    site = partial(empty_site, settings, settings.project(""), found, name)
    if isinstance(agent, str):
        return Member(name, load_agent(agent, settings, found.root), site, instructions, window, agent)
    return Member(name, agent, site, instructions, window)
