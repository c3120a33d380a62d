"""The board, its settings and its executors at one moment: all that scheduling and `status` go by."""

from collections import Counter
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from pydantic import Field

from papabot.core.errors import Problem
from papabot.core.model import FrozenModel
from papabot.core.roles import DEV, REQUIREMENT
from papabot.core.settings import Settings
from papabot.core.times import Instant
from papabot.tasks.entry import Entry, Requirements
from papabot.tasks.snapshot import TaskSnapshot
from papabot.tasks.state import Status


class ExecutorInfo(FrozenModel):
    """What an executor says about itself."""

    name: str
    session: str | None = None
    # None is every stage. Questions go only to an executor that names the requirement role.
    roles: tuple[str, ...] | None = None
    agent: str | None = None
    model: str | None = None
    # Of an executor on another machine.
    host: str | None = None
    # For the roles that have another agent.
    role_agents: dict[str, str] = Field(default_factory=dict)
    # The task whose processes it has not ended yet.
    task: str | None = None
    finished_at: Instant | None = None
    # On the task that it finished then.
    worked_seconds: float = 0

    def takes(self, role: str) -> bool:
        return role != REQUIREMENT if self.roles is None else role in self.roles

    def agent_as(self, role: str) -> str | None:
        return self.role_agents.get(role, self.agent)


def executor_info(settings: Settings, name: str, agent: str | None = None, roles: Sequence[str] = ()) -> ExecutorInfo:
    """A role's agent wins over the executor's, and the one that is given here wins over both."""
    own = agent or settings.executor(name).agent or settings.agent
    model = settings.agents[own].model if own in settings.agents else own if own in settings.models else None
    info = ExecutorInfo(name=name, roles=tuple(roles) or settings.executor(name).roles or None, agent=own)
    by_role = {role: table.agent for role, table in settings.roles.items() if table.agent and info.takes(role)}
    return info.replace(
        model=settings.models[model].name if model in settings.models else model, role_agents={} if agent else by_role
    )


@dataclass(frozen=True)
class BoardState:
    now: float
    snapshot: TaskSnapshot
    settings: Settings
    settings_problem: Problem | None = None
    # Of the executors that are alive.
    executors: Sequence[ExecutorInfo] = ()
    coordinator: bool = False
    board_paused: bool = False
    # By project: why it is paused, and what is wrong with its repository.
    paused: Mapping[str, str] = field(default_factory=dict)
    project_problems: Mapping[str, Problem] = field(default_factory=dict)
    # The projects whose remote has been fetched.
    fetched: Container[str] = ()
    bus_failure: str | None = None
    # By role: what is wrong with its file.
    role_problems: Mapping[str, Problem] = field(default_factory=dict)
    # By agent: when its rate limit ends.
    limited: Mapping[str, float] = field(default_factory=dict)

    @property
    def problems(self) -> list[Problem]:
        settings = [self.settings_problem] if self.settings_problem else []
        named = [*self.project_problems.values(), *self.role_problems.values()]
        return [*settings, *dict.fromkeys(named), *self.snapshot.problems]

    @cached_property
    def running(self) -> list[Entry]:
        return self.snapshot.having(Status.RUNNING)

    @cached_property
    def startable(self) -> list[Entry]:
        """The ready tasks that no pause or problem holds back."""
        if self.board_paused:
            return []
        if not (self.paused or self.settings_problem or self.project_problems or self.role_problems):
            return self.snapshot.ready
        return [e for e in self.snapshot.ready if e.key.project not in self.paused and not self.problem_of(e)]

    def problem_of(self, entry: Entry) -> Problem | None:
        roles = [*entry.summary.requirements.stages(self.settings), self.role(entry)] if self.role_problems else ()
        of_role = next((self.role_problems[role] for role in roles if role in self.role_problems), None)
        return self.settings_problem or self.project_problems.get(entry.key.project) or of_role

    def role(self, entry: Entry) -> str:
        return entry.summary.requirements.role(self.settings)

    def needs_agent(self, entry: Entry) -> bool:
        return not entry.summary.requirements.is_command or self.role(entry) != DEV

    def agent_for(self, info: ExecutorInfo, entry: Entry) -> str | None:
        return info.agent_as(self.role(entry)) if self.needs_agent(entry) else None

    def serves(self, info: ExecutorInfo, entry: Entry) -> bool:
        role = self.role(entry)
        # Whoever claims from outside is an agent in their own right.
        able = not self.needs_agent(entry) or info.agent_as(role) or info.session is None
        # Code reaches another machine only through the project's remote.
        able = able and (info.host is None or entry.key.project in self.fetched)
        return (
            bool(able)
            and info.takes(role)
            and (entry.summary.requirements.executor in (None, info.name) or role == REQUIREMENT)
        )

    def servable(self, info: ExecutorInfo) -> Iterator[Entry]:
        """The startable tasks that this executor serves."""
        served: dict[Requirements, bool] = {}
        for entry in self.startable:
            if (requirements := entry.summary.requirements) not in served:
                served[requirements] = self.serves(info, entry)
            if served[requirements]:
                yield entry

    @cached_property
    def idle(self) -> list[ExecutorInfo]:
        busy = {entry.state.claim.session for entry in self.running if entry.state.claim}
        return [info for info in self.executors if info.task is None and info.session not in busy]

    @cached_property
    def _agents_at_work(self) -> Counter[str | None]:
        return Counter(entry.state.claim.agent for entry in self.running if entry.state.claim)

    def is_full(self, agent: str | None) -> bool:
        table = self.settings.agents.get(agent or "")
        return bool(table and table.max_concurrent and self._agents_at_work[agent] >= table.max_concurrent)

    def past(self, instant: float | None) -> float:
        """A time that lies ahead is from before the clock was set back, and counts as long ago."""
        return instant if instant and instant <= self.now + 1 else 0.0

    def cools_until(self, info: ExecutorInfo, project: str) -> float:
        cooldown = self.settings.executor(info.name).cooldown
        if cooldown is None:
            cooldown = self.settings.project(project).cooldown
        return self.past(info.finished_at) + cooldown
