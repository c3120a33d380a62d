"""Who takes which task. A pure function of the situation: it never calls a model."""

from collections.abc import Iterator
from typing import NamedTuple

from papabot.core.roles import DEV
from papabot.scheduling.board_state import Card, Situation
from papabot.tasks.entry import Entry
from papabot.tasks.state import Status

# How long a task is left to a better placed executor, which may have stalled.
COURTESY_SECONDS = 2.0
# How long a stopped attempt gets to end its processes and keep its work.
WIND_DOWN_SECONDS = 5.0
# Every executor is credited with these successes, so a newcomer ranks with the best and one mishap moves nobody.
_CREDIT = 4
# Records are compared in steps this wide. Within a step, work is shared by load.
_STEP = 0.25


class Offer(NamedTuple):
    entry: Entry
    # From when the executor may take it.
    start: float
    why: str


class _Rank(NamedTuple):
    """Lower is better placed, and equals race."""

    wrote_it: bool
    failed_it: bool
    unreliability: int
    rested_at: float


def offers(situation: Situation, card: Card) -> Iterator[Offer]:
    """The tasks that this executor may take, best first."""
    # Everyone must compare the same published times, or two executors could each defer to the other.
    card = next((other for other in situation.cards if other.session == card.session), card)
    winding_down = {other.task for other in situation.cards if other.name != card.name}
    rivals = [other for other in situation.idle if card.session not in (None, other.session)]
    for entry in situation.servable(card):
        if situation.is_full(situation.agent_for(card, entry)):
            continue
        start = free_at(situation, card, entry)
        if str(entry.key) in winding_down:
            start = max(start, situation.past(entry.since) + WIND_DOWN_SECONDS)
        ranked = ((_rank(situation, other, entry), other) for other in rivals if _can_start(situation, other, entry))
        rank, best = min(ranked, key=lambda pair: pair[0], default=(None, None))
        own = _rank(situation, card, entry)
        if best and rank and rank < own:
            # Each better placed executor is left one task, so a long queue keeps everyone at work.
            rivals.remove(best)
            waited = max(_ready_since(situation, entry), card.finished_at or 0, best.finished_at or 0)
            yield Offer(entry, max(start, situation.past(waited) + COURTESY_SECONDS), f"{best.name} did not take it")
        else:
            yield Offer(entry, start, _reason(situation, card, entry, own, rank))


def first_choices(situation: Situation, most: int) -> list[Card]:
    """The idle executors that the first tasks should go to, for whoever has to call them."""
    idle, chosen, hopeless = list(situation.idle), list[Card](), set()
    for entry in situation.startable:
        if len(chosen) >= most or not idle:
            break
        if entry.gist.profile not in hopeless:
            able = [card for card in idle if _can_start(situation, card, entry)]
            if able:
                chosen.append(min(able, key=lambda card: _rank(situation, card, entry)))
                idle.remove(chosen[-1])
            else:
                hopeless.add(entry.gist.profile)
    return chosen


def free_at(situation: Situation, card: Card, entry: Entry) -> float:
    """When neither a rate limit nor a fixed cooldown keeps the executor from this task."""
    start, project = situation.limited.get(situation.agent_for(card, entry) or "", 0.0), entry.key.project
    if entry.gist.profile.executor is None and situation.settings.project(project).cooldown_mode == "fixed":
        return max(start, situation.cools_until(card, project))
    return start


def _can_start(situation: Situation, card: Card, entry: Entry) -> bool:
    able = situation.serves(card, entry) and not situation.is_full(situation.agent_for(card, entry))
    return able and free_at(situation, card, entry) <= situation.now


def _rank(situation: Situation, card: Card, entry: Entry) -> _Rank:
    record, role, agent = entry.record, situation.role(entry), situation.agent_for(card, entry)
    good, bad = _record(situation, card, entry)
    is_retry = len(record.history) > 1 and record.history[-2].status is Status.FAILED
    failed_agent = record.claim.agent if is_retry and record.claim else None
    rested_at, cools_until = 0.0, situation.cools_until(card, entry.key.project)
    if situation.now < cools_until:
        # A large task earns a longer rest than a small one, up to the cooldown.
        rested_at = min(cools_until, (card.finished_at or 0) + card.worked_seconds)
    return _Rank(
        wrote_it=role != DEV and card.name == record.author,
        failed_it=agent is not None and agent == failed_agent,
        unreliability=int(bad / (good + bad + _CREDIT) / _STEP),
        rested_at=rested_at,
    )


def _record(situation: Situation, card: Card, entry: Entry) -> tuple[int, int]:
    """Its successes and failures in this role, with the agent that it has now."""
    who, outcomes = (card.name, situation.role(entry), situation.agent_for(card, entry)), situation.snapshot.outcomes
    return outcomes.get((*who, True), 0), outcomes.get((*who, False), 0)


def _reason(situation: Situation, card: Card, entry: Entry, own: _Rank, rival: _Rank | None) -> str:
    if card.session is None:
        return "claimed from outside"
    if entry.gist.profile.executor == card.name:
        return "exclusive to it"
    if rival is None:
        return "no other executor was free for it"
    good, bad = _record(situation, card, entry)
    reasons = (
        "not its author",
        "another agent than the one that failed",
        f"the better record ({good} of {good + bad})" if good + bad else "untried, beside a poor record",
        "the lighter load",
    )
    return next(
        (why for why, mine, theirs in zip(reasons, own, rival, strict=True) if mine != theirs), "first to claim it"
    )


def _ready_since(situation: Situation, entry: Entry) -> float:
    entries = situation.snapshot.entries
    return max([entry.since, *(entries[key].since for key in entry.gist.predecessors if key in entries)])
