"""Chooses which executor takes which task. It is a pure function of the board's state, and never calls a model."""

from collections.abc import Iterator
from typing import NamedTuple

from papabot.core.roles import DEV
from papabot.scheduling.board_state import BoardState, ExecutorInfo
from papabot.scheduling.outages import goes_last
from papabot.scheduling.start_rules import BlockCause, startable, why_not_start
from papabot.tasks.entry import Entry
from papabot.tasks.history import Status
from papabot.tasks.sessions import resumable_session

# Other executors wait this long for the preferred one, which may have stalled.
PREFERENCE_SECONDS = 2.0
# Every executor starts with this many successes, so a new one ranks with the best and one failure changes little.
_INITIAL_SUCCESSES = 4
# Failure rates are compared in steps of this size. Within a step, the load decides.
_RATE_STEP = 0.25


class Offer(NamedTuple):
    """A task that an executor may take."""

    entry: Entry
    # The time from which it may take it.
    start: float
    # Whether it only has to wait a moment for another executor, or for a fetch.
    soon: bool
    # The note for the task's history.
    why: str


class _Rank(NamedTuple):
    """How well an executor suits a task. Lower is better, and executors with equal ranks race."""

    wrote_it: bool
    failed_it: bool
    lacks_session: bool
    unreliability: int
    rested_at: float


def offers(board: BoardState, executor: ExecutorInfo) -> Iterator[Offer]:
    """Yield the tasks that this executor may take, best first."""
    # All executors must compare the same published times, or two could each wait for the other.
    executor = next((other for other in board.executors if other.instance == executor.instance), executor)
    rivals = [other for other in board.idle if executor.instance not in (None, other.instance)]
    for entry in _in_claim_order(board, executor):
        block = why_not_start(board, entry, executor)
        if block and block.until is None:
            continue
        start = (block and block.until) or 0.0
        soon = block is None or block.cause in (BlockCause.STILL_STOPPING, BlockCause.FETCH)
        ranked = ((_rank(board, other, entry), other) for other in rivals if not why_not_start(board, entry, other))
        rank, best = min(ranked, key=lambda pair: pair[0], default=(None, None))
        own = _rank(board, executor, entry)
        if best and rank and rank < own:
            # Only one task is left for each better executor, so that a long queue keeps everyone at work.
            rivals.remove(best)
            since = max(_ready_since(board, entry), executor.finished_at or 0, best.finished_at or 0)
            yield Offer(entry, max(start, board.past(since) + PREFERENCE_SECONDS), soon, f"{best.name} did not take it")
        else:
            yield Offer(entry, start, soon, _explain(board, executor, entry, own, rank))


def _in_claim_order(board: BoardState, executor: ExecutorInfo) -> Iterator[Entry]:
    last = []
    for entry in startable(board, executor):
        if goes_last(board, entry):
            last.append(entry)
        else:
            yield entry
    yield from sorted(last, key=lambda entry: entry.state.since)


def first_choices(board: BoardState, most: int) -> list[ExecutorInfo]:
    """Return the best idle executor for each of the first tasks. The coordinator uses it to wake remote ones."""
    idle, chosen, unserved = list(board.idle), list[ExecutorInfo](), set()
    for entry in startable(board, early=True):
        if len(chosen) >= most or not idle:
            break
        if entry.summary.requirements not in unserved:
            able = [executor for executor in idle if not why_not_start(board, entry, executor)]
            if able:
                chosen.append(min(able, key=lambda executor: _rank(board, executor, entry)))
                idle.remove(chosen[-1])
            else:
                unserved.add(entry.summary.requirements)
    return chosen


def _rank(board: BoardState, executor: ExecutorInfo, entry: Entry) -> _Rank:
    state, role, agent = entry.state, board.role(entry), board.agent_for(executor, entry)
    successes, failures = _track_record(board, executor, entry)
    is_retry = len(state.history) > 1 and state.history[-2].status is Status.FAILED
    failed_agent = state.last_claim.agent if is_retry and state.last_claim else None
    rested_at, cools_until = 0.0, board.cools_until(executor, entry.key.project)
    if board.now < cools_until:
        # An executor rests for as long as its last task took, up to the cooldown.
        rested_at = min(cools_until, (executor.finished_at or 0) + executor.worked_seconds)
    return _Rank(
        wrote_it=role != DEV and executor.name == state.author,
        failed_it=agent is not None and agent == failed_agent,
        lacks_session=executor.name != state.author or resumable_session(state, role, agent) is None,
        unreliability=int(failures / (successes + failures + _INITIAL_SUCCESSES) / _RATE_STEP),
        rested_at=rested_at,
    )


def _track_record(board: BoardState, executor: ExecutorInfo, entry: Entry) -> tuple[int, int]:
    """Count the executor's successes and failures in the task's role, with the agent that it has now."""
    who, outcomes = (executor.name, board.role(entry), board.agent_for(executor, entry)), board.snapshot.outcomes
    return outcomes.get((*who, True), 0), outcomes.get((*who, False), 0)


def _explain(board: BoardState, executor: ExecutorInfo, entry: Entry, own: _Rank, rival: _Rank | None) -> str:
    """Say why this executor gets the task, and not the best other one."""
    if executor.instance is None:
        return "claimed from outside"
    if entry.summary.requirements.executor == executor.name:
        return "exclusive to it"
    if rival is None:
        return "no other executor was free for it"
    successes, failures = _track_record(board, executor, entry)
    attempts = successes + failures
    reasons = (
        "not its author",
        "another agent than the one that failed",
        "it has the agent's session",
        f"the better record ({successes} of {attempts})" if attempts else "untried, beside a poor record",
        "the lighter load",
    )
    differences = (reason for reason, mine, theirs in zip(reasons, own, rival, strict=True) if mine != theirs)
    return next(differences, "first to claim it")


def _ready_since(board: BoardState, entry: Entry) -> float:
    entries = board.snapshot.entries
    return max([entry.since, *(entries[key].since for key in entry.summary.predecessors if key in entries)])
