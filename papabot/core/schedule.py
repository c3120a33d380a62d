"""Who takes which task. A pure function of the situation: it never calls a model."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from papabot.core.entry import Entry
from papabot.core.errors import Problem
from papabot.core.model import Model
from papabot.core.record import Status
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
    agent: str | None = None
    # The task whose processes it has not ended yet.
    task: str | None = None
    finished_at: Instant | None = None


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
    # By agent: when its rate limit ends.
    limited: Mapping[str, float] = field(default_factory=dict)

    @property
    def problems(self) -> list[Problem]:
        settings = [self.settings_problem] if self.settings_problem else []
        return [*settings, *dict.fromkeys(self.project_problems.values()), *self.snapshot.problems]

    @cached_property
    def running(self) -> list[Entry]:
        return self.snapshot.having(Status.RUNNING)

    @cached_property
    def startable(self) -> list[Entry]:
        """The ready tasks that no pause or problem holds back."""
        held = self.paused.keys() | self.project_problems.keys()
        if self.board_paused or self.settings_problem:
            return []
        return [e for e in self.snapshot.ready if e.key.project not in held]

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

    def cools_until(self, card: Card, project: str) -> float:
        cooldown = self.settings.executor(card.name).cooldown
        if cooldown is None:
            cooldown = self.settings.project(project).cooldown
        return 0.0 if card.finished_at is None else card.finished_at + cooldown


def agent_for(card: Card, entry: Entry) -> str | None:
    return None if entry.task.run else card.agent


def serves(card: Card, entry: Entry) -> bool:
    # Whoever claims from outside is an agent in their own right.
    able = entry.task.run or card.agent or card.session is None
    return bool(able) and entry.task.executor in (None, card.name)


def offers(situation: Situation, card: Card) -> Iterator[tuple[Entry, float]]:
    """The tasks that this executor may take, best first, each with the time from which it may."""
    # Everyone must compare the same published times, or two executors could each defer to the other.
    card = next((other for other in situation.cards if other.session == card.session), card)
    winding_down = {other.task for other in situation.cards if other.name != card.name}
    rested = [other for other in situation.idle if _rest(other) < _rest(card)]
    for entry in situation.startable:
        if not serves(card, entry) or situation.is_full(agent_for(card, entry)):
            continue
        start = free_at(situation, card, entry)
        if str(entry.key) in winding_down:
            start = max(start, entry.since + WIND_DOWN_SECONDS)
        if entry.task.executor is None and situation.now < situation.cools_until(card, entry.key.project):
            # Each rested executor is left one task, so a long queue keeps everyone at work.
            rival = next((other for other in rested if _can_start(situation, other, entry)), None)
            if rival:
                rested.remove(rival)
                start = max(
                    start, max(_ready_since(situation.snapshot, entry), _rest(card)) + COURTESY_SECONDS
                )
        yield entry, start


def _rest(card: Card) -> float:
    return card.finished_at or 0.0


def free_at(situation: Situation, card: Card, entry: Entry) -> float:
    """When neither a rate limit nor a fixed cooldown keeps the executor from this task."""
    start = situation.limited.get(agent_for(card, entry) or "", 0.0)
    if entry.task.executor is None and situation.settings.project(entry.key.project).cooldown_mode == "fixed":
        return max(start, situation.cools_until(card, entry.key.project))
    return start


def _can_start(situation: Situation, card: Card, entry: Entry) -> bool:
    able = serves(card, entry) and not situation.is_full(agent_for(card, entry))
    return able and free_at(situation, card, entry) <= situation.now


def _ready_since(snapshot: Snapshot, entry: Entry) -> float:
    records = snapshot.records
    return max([entry.since, *(records[key].since for key in entry.file.predecessors if key in records)])
