"""Who takes which task. A pure function of the situation: it never calls a model."""

from collections.abc import Iterator
from typing import NamedTuple

from papabot.core.roles import DEV
from papabot.scheduling.board_state import BoardState, ExecutorInfo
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


def offers(board_state: BoardState, info: ExecutorInfo) -> Iterator[Offer]:
    """The tasks that this executor may take, best first."""
    # Everyone must compare the same published times, or two executors could each defer to the other.
    info = next((other for other in board_state.executors if other.session == info.session), info)
    winding_down = {other.task for other in board_state.executors if other.name != info.name}
    rivals = [other for other in board_state.idle if info.session not in (None, other.session)]
    for entry in board_state.servable(info):
        if board_state.is_full(board_state.agent_for(info, entry)):
            continue
        start = free_at(board_state, info, entry)
        if str(entry.key) in winding_down:
            start = max(start, board_state.past(entry.since) + WIND_DOWN_SECONDS)
        ranked = (
            (_rank(board_state, other, entry), other) for other in rivals if _can_start(board_state, other, entry)
        )
        rank, best = min(ranked, key=lambda pair: pair[0], default=(None, None))
        own = _rank(board_state, info, entry)
        if best and rank and rank < own:
            # Each better placed executor is left one task, so a long queue keeps everyone at work.
            rivals.remove(best)
            waited = max(_ready_since(board_state, entry), info.finished_at or 0, best.finished_at or 0)
            yield Offer(entry, max(start, board_state.past(waited) + COURTESY_SECONDS), f"{best.name} did not take it")
        else:
            yield Offer(entry, start, _reason(board_state, info, entry, own, rank))


def first_choices(board_state: BoardState, most: int) -> list[ExecutorInfo]:
    """The idle executors that the first tasks should go to, for whoever has to call them."""
    idle, chosen, hopeless = list(board_state.idle), list[ExecutorInfo](), set()
    for entry in board_state.startable:
        if len(chosen) >= most or not idle:
            break
        if entry.summary.requirements not in hopeless:
            able = [info for info in idle if _can_start(board_state, info, entry)]
            if able:
                chosen.append(min(able, key=lambda info: _rank(board_state, info, entry)))
                idle.remove(chosen[-1])
            else:
                hopeless.add(entry.summary.requirements)
    return chosen


def free_at(board_state: BoardState, info: ExecutorInfo, entry: Entry) -> float:
    """When neither a rate limit nor a fixed cooldown keeps the executor from this task."""
    start, project = board_state.limited.get(board_state.agent_for(info, entry) or "", 0.0), entry.key.project
    if entry.summary.requirements.executor is None and board_state.settings.project(project).cooldown_mode == "fixed":
        return max(start, board_state.cools_until(info, project))
    return start


def _can_start(board_state: BoardState, info: ExecutorInfo, entry: Entry) -> bool:
    able = board_state.serves(info, entry) and not board_state.is_full(board_state.agent_for(info, entry))
    return able and free_at(board_state, info, entry) <= board_state.now


def _rank(board_state: BoardState, info: ExecutorInfo, entry: Entry) -> _Rank:
    state, role, agent = entry.state, board_state.role(entry), board_state.agent_for(info, entry)
    good, bad = _track_record(board_state, info, entry)
    is_retry = len(state.history) > 1 and state.history[-2].status is Status.FAILED
    failed_agent = state.last_claim.agent if is_retry and state.last_claim else None
    rested_at, cools_until = 0.0, board_state.cools_until(info, entry.key.project)
    if board_state.now < cools_until:
        # A large task earns a longer rest than a small one, up to the cooldown.
        rested_at = min(cools_until, (info.finished_at or 0) + info.worked_seconds)
    return _Rank(
        wrote_it=role != DEV and info.name == state.author,
        failed_it=agent is not None and agent == failed_agent,
        unreliability=int(bad / (good + bad + _CREDIT) / _STEP),
        rested_at=rested_at,
    )


def _track_record(board_state: BoardState, info: ExecutorInfo, entry: Entry) -> tuple[int, int]:
    """Its successes and failures in this role, with the agent that it has now."""
    who, outcomes = (
        (info.name, board_state.role(entry), board_state.agent_for(info, entry)),
        board_state.snapshot.outcomes,
    )
    return outcomes.get((*who, True), 0), outcomes.get((*who, False), 0)


def _reason(board_state: BoardState, info: ExecutorInfo, entry: Entry, own: _Rank, rival: _Rank | None) -> str:
    if info.session is None:
        return "claimed from outside"
    if entry.summary.requirements.executor == info.name:
        return "exclusive to it"
    if rival is None:
        return "no other executor was free for it"
    good, bad = _track_record(board_state, info, entry)
    reasons = (
        "not its author",
        "another agent than the one that failed",
        f"the better record ({good} of {good + bad})" if good + bad else "untried, beside a poor record",
        "the lighter load",
    )
    return next(
        (why for why, mine, theirs in zip(reasons, own, rival, strict=True) if mine != theirs), "first to claim it"
    )


def _ready_since(board_state: BoardState, entry: Entry) -> float:
    entries = board_state.snapshot.entries
    return max([entry.since, *(entries[key].since for key in entry.summary.predecessors if key in entries)])
