"""The interface that every agent implements."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from papabot.core.message import Message
from papabot.process.supervisor import Supervisor


@dataclass(frozen=True)
class Site:
    """Where an agent works."""

    worktree: Path
    # A folder outside the worktree, for files that are not part of the work.
    scratch: Path
    # Runs commands in the worktree, within the attempt's time limit, and holds its log.
    supervisor: Supervisor


class Agent(Protocol):
    def reply(self, request: Message, site: Site) -> Message:
        """Do what `request.content` says and return `request.answer(summary)`, or raise Failure."""
