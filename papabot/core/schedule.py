"""Who takes which task. A pure function of the situation: it never calls a model."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from pydantic import Field

from papabot.core.entry import Entry
from papabot.core.errors import Problem
from papabot.core.model import Model
from papabot.core.record import Status
from papabot.core.roles import DEV, REQUIREMENT
from papabot.core.settings import Settings
from papabot.core.snapshot import Snapshot
from papabot.core.times import Instant

# How long a task is left to a better rested executor, which may have stalled.
COURTESY_SECONDS = 2.0
# How long a stopped attempt gets to end its processes and keep its work.
WIND_DOWN_SECONDS = 5.0


class Card(Model):
    """What an executor says about itself."""

    name: str
    session: str | None = None
    # None is every stage. Questions go only to an executor that names the requirement role.
    roles: tuple[str, ...] | None = None
    agent: str | None = None
    model: str | None = None
    # For the roles that have another agent.
    role_agents: dict[str, str] = Field(default_factory=dict)
    # The task whose processes it has not ended yet.
    task: str | None = None
    finished_at: Instant | None = None

    def takes(self, role: str) -> bool:
        return role != REQUIREMENT if self.roles is None else role in self.roles

    def agent_as(self, role: str) -> str | None:
        return self.role_agents.get(role, self.agent)


def card_for(settings: Settings, name: str, agent: str | None = None, roles: Sequence[str] = ()) -> Card:
    """A role's agent wins over the executor's, and the one that is given here wins over both."""
    own = agent or settings.executor(name).agent or settings.agent
    model = settings.agents[own].model if own in settings.agents else own if own in settings.models else None
    card = Card(name=name, roles=tuple(roles) or settings.executor(name).roles or None, agent=own)
    by_role = {role: table.agent for role, table in settings.roles.items() if table.agent and card.takes(role)}
    return card.but(
        model=settings.models[model].name if model in settings.models else model,
        role_agents={} if agent else by_role,
    )


@dataclass(frozen=True)
class Situation:
    now: float
    snapshot: Snapshot
    settings: Settings
    settings_problem: Problem | None = None
    # Of the executors that are alive.
    cards: Sequence[Card] = ()
    coordinator: bool = False
    board_paused: bool = False
    # By project: why it is paused, and what is wrong with its repository.
    paused: Mapping[str, str] = field(default_factory=dict)
    project_problems: Mapping[str, Problem] = field(default_factory=dict)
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
        return [e for e in self.snapshot.ready if e.key.project not in self.paused and not self.problem_of(e)]

    def problem_of(self, entry: Entry) -> Problem | None:
        roles = [*entry.pipeline(self.settings), self.role(entry)] if self.role_problems else ()
        of_role = next((self.role_problems[role] for role in roles if role in self.role_problems), None)
        return self.settings_problem or self.project_problems.get(entry.key.project) or of_role

    def role(self, entry: Entry) -> str:
        return entry.role(self.settings)

    def needs_agent(self, entry: Entry) -> bool:
        return not entry.task.run or self.role(entry) != DEV

    def agent_for(self, card: Card, entry: Entry) -> str | None:
        return card.agent_as(self.role(entry)) if self.needs_agent(entry) else None

    def serves(self, card: Card, entry: Entry) -> bool:
        role = self.role(entry)
        # Whoever claims from outside is an agent in their own right.
        able = not self.needs_agent(entry) or card.agent_as(role) or card.session is None
        return bool(able) and card.takes(role) and (entry.task.executor in (None, card.name) or role == REQUIREMENT)

    @cached_property
    def idle(self) -> list[Card]:
        busy = {entry.record.holder.session for entry in self.running if entry.record.holder}
        return [card for card in self.cards if card.task is None and card.session not in busy]

    @cached_property
    def _agents_at_work(self) -> Counter[str | None]:
        return Counter(entry.record.holder.agent for entry in self.running if entry.record.holder)

    def is_full(self, agent: str | None) -> bool:
        table = self.settings.agents.get(agent or "")
        return bool(table and table.max_concurrent and self._agents_at_work[agent] >= table.max_concurrent)

    def past(self, instant: float | None) -> float:
        """A time that lies ahead is from before the clock was set back, and counts as long ago."""
        return instant if instant and instant <= self.now + 1 else 0.0

    def cools_until(self, card: Card, project: str) -> float:
        cooldown = self.settings.executor(card.name).cooldown
        if cooldown is None:
            cooldown = self.settings.project(project).cooldown
        return self.past(card.finished_at) + cooldown


def offers(situation: Situation, card: Card) -> Iterator[tuple[Entry, float]]:
    """The tasks that this executor may take, best first, each with the time from which it may."""
    # Everyone must compare the same published times, or two executors could each defer to the other.
    card = next((other for other in situation.cards if other.session == card.session), card)
    winding_down = {other.task for other in situation.cards if other.name != card.name}
    rivals = [other for other in situation.idle if other.session != card.session]
    for entry in situation.startable:
        if not situation.serves(card, entry) or situation.is_full(situation.agent_for(card, entry)):
            continue
        start = free_at(situation, card, entry)
        if str(entry.key) in winding_down:
            start = max(start, situation.past(entry.since) + WIND_DOWN_SECONDS)
        able = (other for other in rivals if _can_start(situation, other, entry))
        best = min(able, key=lambda other: _rank(situation, other, entry), default=None)
        if best and card.session and _rank(situation, best, entry) < _rank(situation, card, entry):
            # Each better placed executor is left one task, so a long queue keeps everyone at work.
            rivals.remove(best)
            start = max(
                start, situation.past(max(_ready_since(situation.snapshot, entry), _rest(card))) + COURTESY_SECONDS
            )
        yield entry, start


def _rank(situation: Situation, card: Card, entry: Entry) -> tuple[bool, float]:
    """Lower is better placed. Equals race."""
    own_work = situation.role(entry) != DEV and card.name == entry.record.author
    cooling = situation.now < situation.cools_until(card, entry.key.project)
    return own_work, _rest(card) if cooling else 0.0


def _rest(card: Card) -> float:
    return card.finished_at or 0.0


def free_at(situation: Situation, card: Card, entry: Entry) -> float:
    """When neither a rate limit nor a fixed cooldown keeps the executor from this task."""
    start = situation.limited.get(situation.agent_for(card, entry) or "", 0.0)
    if entry.task.executor is None and situation.settings.project(entry.key.project).cooldown_mode == "fixed":
        return max(start, situation.cools_until(card, entry.key.project))
    return start


def _can_start(situation: Situation, card: Card, entry: Entry) -> bool:
    able = situation.serves(card, entry) and not situation.is_full(situation.agent_for(card, entry))
    return able and free_at(situation, card, entry) <= situation.now


def _ready_since(snapshot: Snapshot, entry: Entry) -> float:
    records = snapshot.records
    return max([entry.since, *(records[key].since for key in entry.file.predecessors if key in records)])
