"""The public Python API for conversations between agents. docs/conversations.md describes it."""

import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from papabot.agents.conversations import Hub, Member, loop, said, sequential
from papabot.agents.interface import Agent, Meter, Site
from papabot.agents.registry import load_agent
from papabot.board.board import Board
from papabot.board.layout import find_workspace, workspace_at
from papabot.core.errors import BadInput
from papabot.core.message import Failure, Message
from papabot.process.environment import clean_environment
from papabot.process.log import Log
from papabot.process.secrets import load_filter
from papabot.process.supervisor import Supervisor
from papabot.vcs.journal import Journal

__all__ = ["BadInput", "Failure", "Hub", "Member", "Message", "loop", "member", "said", "sequential"]


def member(
    name: str,
    agent: str | Agent,
    instructions: str = "",
    *,
    window: int = 20,
    workspace: str | os.PathLike[str] | None = None,
) -> Member:
    """`agent` is an agent, or any name that `--agent` takes. The settings are the workspace's, if there is one."""
    try:
        found = find_workspace(Path(workspace) if workspace else None)
    except BadInput:
        if workspace:
            raise
        found = workspace_at(Path())
    settings = Board(found).settings
    rules = settings.project("")

    @contextmanager
    def site() -> Iterator[Site]:
        with tempfile.TemporaryDirectory() as folder, Log(Path(folder, "log")) as log:
            (worktree := Path(folder, "worktree").resolve()).mkdir()
            # Coding CLIs refuse to work outside a repository.
            Journal(worktree).create()
            env = clean_environment() | {"PAPABOT_ROLE": name, "PAPABOT_WORKSPACE": str(found.root)}
            supervisor = Supervisor(worktree, env, log, rules.timeout, secrets.token_hex(8))
            yield Site(
                worktree,
                Path(folder),
                supervisor,
                rules,
                Meter(rules),
                load_filter(settings.filter, worktree, ()),
            )

    if isinstance(agent, str):
        return Member(name, load_agent(agent, settings, found.root), site, instructions, window, agent)
    return Member(name, agent, site, instructions, window)
