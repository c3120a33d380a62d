"""Defines the interface that every agent implements, whether built in or a plug-in."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from papabot.core.errors import BadInput
from papabot.core.message import Cause, Failure, Message
from papabot.core.secrets import Filter
from papabot.core.settings import AgentSettings, ProjectSettings, Settings
from papabot.core.usage import Usage, overrun, total
from papabot.process.supervisor import Supervisor


class Meter:
    """Counts what one reply has used. It outlives a failure, so that failed attempts are counted too."""

    def __init__(self, rules: ProjectSettings, earlier: Usage | None = None) -> None:
        self._rules = rules
        self._earlier = earlier
        self.usage: Usage | None = None
        self.model: str | None = None

    def add(self, usage: Usage) -> None:
        self.usage = total([self.usage, usage])

    def check(self) -> None:
        """Raise the Failure that escalates the task if a limit is reached. Call it before spending more."""
        if reason := overrun(self._spent, self._rules.token_limit, self._rules.cost_limit):
            raise Failure(reason, cause=Cause.BUDGET)

    @property
    def tokens_left(self) -> int:
        return self._rules.token_limit - self._spent.tokens

    @property
    def cost_left(self) -> float:
        return self._rules.cost_limit - (self._spent.cost or 0)

    @property
    def _spent(self) -> Usage:
        return total([self._earlier, self.usage]) or Usage()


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


class Agent(Protocol):
    def reply(self, request: Message, site: Site) -> Message:
        """Do what `request.content` says and return `request.answer(summary)`, or raise Failure."""


@dataclass(frozen=True)
class Spec:
    """Holds the settings that an agent is made from."""

    name: str
    table: AgentSettings
    settings: Settings
    workspace: Path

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
