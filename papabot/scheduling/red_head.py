"""Which tasks may go on while a branch is red. A few do, since one of them may be the fix or the project's first."""

from collections.abc import Callable

from papabot.core.check_results import Step
from papabot.core.roles import DEV
from papabot.core.usage import overrun
from papabot.scheduling.board_state import BoardState, RedHead
from papabot.scheduling.groups import split_branch_id
from papabot.tasks.entry import Entry
from papabot.tasks.history import Status, TransitionCause
from papabot.tasks.state import HoldCause

# If the head has passed before, a service is probably down, and finished work is not sent back for this long.
OUTAGE_GRACE_SECONDS = 300.0


def may_start_on_red(board: BoardState, entry: Entry, red: RedHead) -> bool:
    """Whether a ready task may start although its branch is red."""
    if board.role(entry) != DEV:
        # Finished work is checked before its review, and the work that fixes the branch has to be reviewed.
        return True
    if entry.task.once:
        return False
    # A command costs nothing to run, but without `setup` it would probably fail and use up its attempts.
    is_free = not board.needs_agent(entry) and not (red.result.failed and red.result.failed.step is Step.SETUP)
    return is_free or entry.key.number == red.trying or _is_wanted_by_person(entry, red)


def next_to_try(board: BoardState, branch: str, is_served: Callable[[Entry], bool]) -> Entry | None:
    """Return the agent task that should try next to fix the red branch with this id, if any should.

    `pause_after` tasks try, one at a time and `max_attempts` times each. So does any that a person adds or retries.
    """
    red, snapshot = board.red_heads[branch], board.snapshot
    under_way = [entry for entry in snapshot.under_way.values() if board.groups.starts_from(entry) == branch]
    if any(entry.status is not Status.ESCALATED and not entry.state.hold for entry in under_way):
        # Any work that is still running or unchecked may be the fix.
        return None
    if fix_awaiting_approval(board, red):
        return None
    on_branch = (entry for entry in snapshot.ready if board.groups.starts_from(entry) == branch)
    ready = [entry for entry in on_branch if is_served(entry) and not board.groups.block(entry)]
    if any(may_start_on_red(board, entry, red) for entry in ready):
        return None
    may_be_outage = red.passed_before and board.now < red.since + OUTAGE_GRACE_SECONDS
    waiting = [entry for entry in under_way if _waits_for(entry, red) and is_served(entry) and not may_be_outage]
    candidates = sorted([*waiting, *ready], key=lambda entry: snapshot.graph.ranks[entry.key])
    chosen = [entry for entry in waiting if entry.key.number in red.tried or _is_wanted_by_person(entry, red)]
    if len(red.tried) < board.settings.project(split_branch_id(branch)[0]).pause_after:
        chosen += candidates
    return next((entry for entry in chosen if _has_tries_left(board, entry)), None)


def fix_awaiting_approval(board: BoardState, red: RedHead) -> Entry | None:
    """Return a task that has passed on this red head, and only needs a person."""
    for entry in board.having(Status.SUCCESS):
        on_this_head = [result for result in entry.state.checks if result.base == red.result.base]
        if entry.state.is_held_for(HoldCause.APPROVAL) and any(
            r.passed and r.started_at > red.since for r in on_this_head
        ):
            return entry
    return None


def with_try(red: RedHead, entry: Entry) -> RedHead:
    """Let this task start. A task that a person asked for does not count towards `pause_after`."""
    number = entry.key.number
    counts = number not in red.tried and not _is_wanted_by_person(entry, red)
    return red.replace(trying=number, tried=(*red.tried, number) if counts else red.tried)


def _waits_for(entry: Entry, red: RedHead) -> bool:
    hold = entry.state.hold
    return hold is not None and hold.cause is HoldCause.RED_HEAD and hold.head == red.result.base


def _has_tries_left(board: BoardState, entry: Entry) -> bool:
    state, rules = entry.state, entry.rules(board.settings)
    # A command does the same each time, so one try is enough.
    if (entry.task.run and state.red_head_attempts) or rules.once or state.approval:
        return False
    has_money = not overrun(state.usage_with_tries, rules.token_limit, rules.cost_limit)
    return has_money and len(state.red_head_attempts) < rules.max_attempts


def _is_wanted_by_person(entry: Entry, red: RedHead) -> bool:
    """Whether a person has added or retried the task since the branch turned red."""
    history = entry.state.history if entry.summary.has_state else ()
    if not history:
        return entry.since > red.since
    retries = (step for step in history if step.cause is TransitionCause.REQUESTED and step.status is Status.PENDING)
    # A task that first started on the red branch, without having been chosen to try, was added by a person.
    was_added = history[0].at > red.since and entry.key.number not in red.tried
    return was_added or any(step.at > red.since for step in retries)
