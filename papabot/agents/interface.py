"""Defines the interface that every agent implements, whether built in or a plug-in."""

import os
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from papabot.core.errors import BadInput
from papabot.core.message import Cause, Failure, Message
from papabot.core.settings import AgentSettings, ProjectSettings, Settings
from papabot.core.usage import Usage, total
from papabot.process.supervisor import Supervisor
from papabot.secrets.redaction import Filter
from papabot.tasks.spend import overrun


class Meter:
    """Counts what one reply has used. It outlives a failure, so that failed attempts are counted too."""

    def __init__(self, rules: ProjectSettings, earlier: Usage | None = None) -> None:
        self._rules = rules
        self._earlier = earlier
        self.usage: Usage | None = None
        self.model: str | None = None
        # This records `usage` on the board, and returns what is left of its budget, if one binds this agent.
        self.record: Callable[[], float | None] = lambda: None

    def add(self, usage: Usage) -> None:
        self.usage = total([self.usage, usage])

    def check(self) -> None:
        """Raise Failure if the task's limit or the board's budget is reached. Call it before spending more."""
        budget_left = self.record()
        if reason := overrun(self._spent, self._rules.token_limit, self._rules.cost_limit):
            raise Failure(reason, cause=Cause.BUDGET)
        if budget_left is not None and budget_left <= 0:
            raise Failure("stopped, since the budget is spent", cause=Cause.STOPPED)

    @property
    def tokens_left(self) -> int:
        return self._rules.token_limit - self._spent.tokens

    @property
    def cost_left(self) -> float:
        own, budget_left = self._rules.cost_limit - (self._spent.cost or 0), self.record()
        # A limit of zero would mean no limit to some programs.
        return max(own if budget_left is None else min(own, budget_left), 1e-6)

    @property
    def _spent(self) -> Usage:
        return total([self._earlier, self.usage]) or Usage()


@dataclass
class Session:
    """The agent's own conversation about a task. An agent that can resume one sets `id` as soon as it has one."""

    id: str | None = None
    # This is what the session has used so far, in all of its runs.
    usage: Usage | None = None
    # A resumed session is sent this in place of the prompt.
    follow_up: str = ""
    # Whether the session began in another worktree.
    has_moved: bool = False

    def forget(self) -> None:
        self.id, self.usage, self.follow_up, self.has_moved = None, None, "", False


class Inbox:
    """Holds the messages that a person has sent to the running attempt."""

    def __init__(self) -> None:
        self.messages: list[str] = []
        self.read = 0

    @property
    def has_unread(self) -> bool:
        return self.read < len(self.messages)

    def take(self) -> str:
        """Return the unread messages as one text for the agent, or nothing if there are none."""
        unread, self.read = self.messages[self.read :], len(self.messages)
        return _message_section(unread)

    @property
    def taken(self) -> str:
        """Return all the messages that have been read, in the same form."""
        return _message_section(self.messages[: self.read])


def _message_section(messages: Sequence[str]) -> str:
    heading = "## A message from the person who set the task"
    return (
        "\n\n".join([heading, *messages, "Take it into account, and then end as you were asked to."])
        if messages
        else ""
    )


@dataclass(frozen=True)
class Site:
    """Describes where an agent works."""

    worktree: Path
    # This folder is outside the worktree, for files that are not part of the work.
    scratch: Path
    # The supervisor runs commands in the worktree, within the attempt's time limit, and holds its log.
    supervisor: Supervisor
    rules: ProjectSettings
    meter: Meter
    # The request has been through this filter already. Whatever else goes to a model must go through it too.
    filter: Filter
    session: Session = field(default_factory=Session)
    inbox: Inbox = field(default_factory=Inbox)


class Agent(Protocol):
    """An agent that sets `takes_messages = True` reads `site.inbox` while it works.

    Any other is stopped when a person sends a message, and is asked again with it.
    """

    def reply(self, request: Message, site: Site) -> Message:
        """Do what `request.content` says and return `request.answer(summary)`, or raise Failure."""


@dataclass(frozen=True)
class Spec:
    """Holds the settings that an agent is made from."""

    name: str
    table: AgentSettings
    settings: Settings
    workspace: Path

    @property
    def env(self) -> dict[str, str]:
        """Return the table's variables. `NAME = "$NAME"` names a variable without writing its value down."""
        return {
            name: os.environ.get(name, "") if value == f"${name}" else value for name, value in self.table.env.items()
        }

    def command(self, default: str = "", fix: str = "") -> list[str]:
        """Return the program and its arguments. A relative path is tried in the workspace, then the worktree."""
        program, *arguments = self.table.command or [default]
        if "/" in program and (in_workspace := self.workspace / Path(program).expanduser()).exists():
            program = str(in_workspace)
        if (Path(program).is_absolute() or "/" not in program) and not shutil.which(program):
            cause = "is not executable" if "/" in program and Path(program).exists() else "was not found"
            if self.table.command or not fix:
                fix = f'Check "command" under [agents.{self.name}]'
            raise BadInput(f"agent {self.name} cannot start: {program or 'its command'} {cause}. {fix}")
        return [program, *arguments]


# An entry point in the group `papabot.agents` names a factory, which raises BadInput if the agent cannot start.
Factory = Callable[[Spec], Agent]
