"""The tasks, the settings and the executors at one moment. The scheduler and `status` use nothing else."""

from collections import Counter
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from pydantic import Field

from papabot.core.check_results import CheckResult
from papabot.core.errors import Problem
from papabot.core.model import FrozenModel
from papabot.core.names import Key
from papabot.core.roles import DEV, REQUIREMENT, REVIEW
from papabot.core.settings import Settings
from papabot.core.times import Instant
from papabot.scheduling.budget import Budget, account
from papabot.scheduling.groups import Groups
from papabot.scheduling.unlanded import Before, Unlanded
from papabot.tasks.entry import Entry
from papabot.tasks.history import Status
from papabot.tasks.pull_request import ForgeState
from papabot.tasks.snapshot import TaskSnapshot


class ExecutorInfo(FrozenModel):
    """An executor's name, roles and agents, and what it is doing."""

    name: str
    # This identifies one run of the executor's process. An external executor has none.
    instance: str | None = Field(default=None, alias="session")
    # None means every stage. Questions go only to an executor that names the requirement role.
    roles: tuple[str, ...] | None = None
    agent: str | None = None
    model: str | None = None
    # Only an executor on another machine has a host.
    host: str | None = None
    # The agents of the roles that do not use `agent`.
    role_agents: dict[str, str] = Field(default_factory=dict)
    # The agent that works while another is paused.
    fallbacks: dict[str, str] = Field(default_factory=dict)
    # The agent that takes a task over after a failed attempt of another.
    retry_agents: dict[str, str] = Field(default_factory=dict)
    # The task that it works on. This stays set until all of the attempt's processes have ended.
    task: str | None = None
    # When the worktree of that task was ready, and its agent or command started.
    set_up_at: Instant | None = None
    finished_at: Instant | None = None
    # How long its last attempt took.
    worked_seconds: float = 0

    @property
    def pause_key(self) -> str:
        """Return the name under which a pause of this executor is kept, beside the pauses of agents."""
        return f"executor/{self.name}"

    def takes(self, role: str) -> bool:
        return role != REQUIREMENT if self.roles is None else role in self.roles

    def agent_as(self, role: str) -> str | None:
        return self.role_agents.get(role, self.agent)


def executor_info(settings: Settings, name: str, agent: str | None = None, roles: Sequence[str] = ()) -> ExecutorInfo:
    """Describe an executor from the settings. A role's agent wins over the executor's, and `agent` wins over both."""
    own = agent or settings.executor(name).agent or settings.agent
    model = settings.agents[own].model if own in settings.agents else own if own in settings.models else None
    info = ExecutorInfo(name=name, roles=tuple(roles) or settings.executor(name).roles or None, agent=own)
    by_role = {role: table.agent for role, table in settings.roles.items() if table.agent and info.takes(role)}
    return info.replace(
        fallbacks=settings.fallbacks,
        retry_agents={name: table.retry_with for name, table in settings.agents.items() if table.retry_with},
        model=settings.models[model].name if model in settings.models else model,
        role_agents={} if agent else by_role,
    )


def with_fallbacks(agent: str, fallbacks: Mapping[str, str]) -> list[str]:
    """Return the agent, its fallback, that one's fallback, and so on."""
    chain = [agent]
    while (fallback := fallbacks.get(chain[-1])) and fallback not in chain:
        chain.append(fallback)
    return chain


class AgentPause(FrozenModel):
    """An agent's latest pause, for a rate limit or an outage."""

    agent: str
    until: Instant
    # How many pauses the agent has had in a row.
    strikes: int = 0
    reason: str = ""
    # When the latest attempt began that was answered to its end.
    answered_at: Instant = 0.0


class RedHead(FrozenModel):
    """A branch whose head fails its own setup or checks."""

    # The failed run. Its `base` is the head.
    result: CheckResult
    # When the branch was first seen red. This stays the same while it moves from one red commit to another.
    since: Instant
    # Whether this very commit has passed before, which suggests an outage and not a broken commit.
    passed_before: bool = False
    # Whether a person has asked for another check.
    recheck: bool = False
    # The number of the task that is to repair it. There is at most one while the branch stays red.
    repair: int | None = None
    # Whether the branch has moved on to a commit that is not checked yet. This is worked out when the board is read.
    has_moved: bool = Field(default=False, exclude=True)

    @property
    def headline(self) -> str:
        if self.has_moved:
            return f"the branch was red at {self.result.base[:10]}, and has moved since"
        failure = self.result.failed and self.result.failed.failure
        return f"the branch is red at {self.result.base[:10]}: {failure}"


class RemoteTrouble(FrozenModel):
    """A git remote that cannot be fetched from or pushed to, or from which the user's branch has diverged."""

    detail: str
    since: Instant
    # A refusal needs a person. Anything else is an outage, which may end by itself.
    refused: bool
    # Whether the remote has answered since the coordinator started.
    has_answered: bool
    # A remote that no coordinator has ever reached may not exist, so no agent is paid for it.
    was_never_fetched: bool = False


class TrainStatus(FrozenModel):
    """What a project's merge train is doing."""

    # The numbers of the tasks whose checks are running.
    checking: tuple[int, ...] = ()
    checking_head: bool = False
    remote: RemoteTrouble | None = None
    # When the last fetch for new tasks began. It is over, and may have failed.
    fetched_at: float | None = None
    # For each finished task that waits for its turn, the number of the task that has the turn.
    turns: dict[int, int] = Field(default_factory=dict)


@dataclass(frozen=True)
class BoardState:
    now: float
    snapshot: TaskSnapshot
    settings: Settings
    # The executors that are alive.
    executors: Sequence[ExecutorInfo] = ()
    # Whether a coordinator is alive.
    coordinator: bool = False
    board_paused: bool = False
    # Why each paused project is paused.
    paused: Mapping[str, str] = field(default_factory=dict)
    # The red branches, by their `branch_id`.
    red_heads: Mapping[str, RedHead] = field(default_factory=dict)
    trains: Mapping[str, TrainStatus] = field(default_factory=dict)
    # What is stored for each project that has pull requests.
    forges: Mapping[str, ForgeState] = field(default_factory=dict)
    # The projects whose remote has been fetched.
    fetched: Container[str] = ()
    # This asks git, so it is called only for a task that is held for a predecessor that has left the branch.
    lacks_predecessor: Callable[[Key], bool] = lambda _: True
    # These ask git too: whether a task's early base can be built, and whether a project's head has passed.
    has_early_base: Callable[[Key, Before], bool] = lambda *_: True
    has_head_passed: Callable[[str], bool] = lambda _: True
    # The roles that may not edit.
    reviewing_roles: Container[str] = (REVIEW,)
    bus_failure: str | None = None
    # Each agent's latest pause. A paused executor is listed under its `pause_key`.
    agent_pauses: Mapping[str, AgentPause] = field(default_factory=dict)
    budget: Budget = field(default_factory=lambda: Budget(Settings(), 0))
    settings_problem: Problem | None = None
    project_problems: Mapping[str, Problem] = field(default_factory=dict)
    role_problems: Mapping[str, Problem] = field(default_factory=dict)
    # The tasks on which papabot has hit a bug of its own.
    task_problems: Mapping[Key, Problem] = field(default_factory=dict)

    @property
    def problems(self) -> list[Problem]:
        settings = [self.settings_problem] if self.settings_problem else []
        named = [*self.project_problems.values(), *self.role_problems.values(), *self.task_problems.values()]
        return [*settings, *dict.fromkeys(named), *self.snapshot.problems, *self.groups.problems.values()]

    @cached_property
    def groups(self) -> Groups:
        return Groups(self.snapshot, self.forges)

    @cached_property
    def unlanded(self) -> Unlanded:
        return Unlanded(self.snapshot, self.settings, self.groups)

    def awaits_checks(self, entry: Entry) -> bool:
        """Whether the task is pending for a review, and its work has yet to pass its checks."""
        role, stages = self.role(entry), entry.summary.requirements.stages(self.settings)
        is_review = role in self.reviewing_roles and role in stages[stages.index(DEV) :]
        return is_review and entry.status is Status.PENDING and not self.unlanded.has_passed(entry)

    def red_head_under(self, entry: Entry) -> RedHead | None:
        """Return the record of the branch that the task starts from, if that is red."""
        return self.red_heads.get(self.groups.starts_from(entry)) if self.red_heads else None

    def having(self, status: Status) -> list[Entry]:
        """Return the tasks with this status, except those that a bug has stopped."""
        return [entry for entry in self.snapshot.having(status) if entry.key not in self.task_problems]

    @cached_property
    def running(self) -> list[Entry]:
        return self.having(Status.RUNNING)

    @cached_property
    def started(self) -> list[Entry]:
        """Return the ready and early tasks that have a stored state. Looking only there keeps a large board quick."""
        return [entry for entry in self.snapshot.ready_or_early if entry.summary.has_state]

    def problem_of(self, entry: Entry) -> Problem | None:
        """Return a problem with the settings, or with the task's project, roles or group."""
        roles = [*entry.summary.requirements.stages(self.settings), self.role(entry)] if self.role_problems else ()
        of_role = next((self.role_problems[role] for role in roles if role in self.role_problems), None)
        of_project = self.project_problems.get(entry.key.project)
        return self.settings_problem or of_project or of_role or self.groups.problems.get(entry.key)

    def role(self, entry: Entry) -> str:
        """Return the role of the task's running or next attempt."""
        requirements = entry.summary.requirements
        return requirements.role(self.settings) or requirements.stage

    def needs_agent(self, entry: Entry) -> bool:
        return not entry.summary.requirements.is_command or self.role(entry) != DEV

    def agent_for(self, executor: ExecutorInfo, entry: Entry) -> str | None:
        """Return the executor's agent for the task or, while that cannot start, the fallback that can soonest."""
        agent = executor.agent_as(self.role(entry)) if self.needs_agent(entry) else None
        if agent and executor.retry_agents:
            agent = self._after_failures(executor, entry, agent)
        if agent not in executor.fallbacks or agent is None:
            return agent
        return min(
            with_fallbacks(agent, executor.fallbacks),
            key=lambda name: (self.is_over_budget(executor, name), max(self.paused_until(name), self.now)),
        )

    def _after_failures(self, executor: ExecutorInfo, entry: Entry, agent: str) -> str:
        """Follow `retry_with` through the failed attempts at the task's stage, also those of a fallback."""
        for _, role, failed, succeeded in entry.summary.outcomes:
            if not succeeded and role == self.role(entry) and failed in with_fallbacks(agent, executor.fallbacks):
                agent = executor.retry_agents.get(failed or "", agent)
        return agent

    def is_over_budget(self, executor: ExecutorInfo, agent: str | None) -> bool:
        return self.budget.left_for(account(agent, executor.host)) == 0

    def paused_until(self, agent: str | None) -> float:
        pause = self.agent_pauses.get(agent or "")
        return pause.until if pause else 0.0

    def executor_of(self, entry: Entry) -> ExecutorInfo | None:
        """Return the living executor that has the task's running attempt. A claim from outside has none."""
        session = entry.state.claim and entry.state.claim.instance
        return next((executor for executor in self.executors if session and executor.instance == session), None)

    def is_interrupted(self, entry: Entry) -> bool:
        """Whether the executor of the task's running attempt is dead, or out of touch."""
        return bool(entry.state.claim and entry.state.claim.instance) and self.executor_of(entry) is None

    @cached_property
    def idle(self) -> list[ExecutorInfo]:
        busy = {entry.state.claim.instance for entry in self.running if entry.state.claim}
        return [executor for executor in self.executors if executor.task is None and executor.instance not in busy]

    @cached_property
    def attempts_by_agent(self) -> Counter[str | None]:
        """Count the running attempts of each agent."""
        return Counter(entry.state.claim.agent for entry in self.running if entry.state.claim)

    def past(self, instant: float | None) -> float:
        """Return the time, or 0 if it lies in the future, which happens after the clock has been set back."""
        return instant if instant and instant <= self.now + 1 else 0.0

    def cools_until(self, executor: ExecutorInfo, project: str) -> float:
        cooldown = self.settings.executor(executor.name).cooldown
        if cooldown is None:
            cooldown = self.settings.project(project).cooldown
        return self.past(executor.finished_at) + cooldown
