"""Carries out a person's decisions: approve a task or a group, reject, retry and cancel."""

from dataclasses import dataclass, field
from enum import StrEnum

from papabot.board.board import Board
from papabot.board.seen import (
    Seen,
    ensure_same_status,
    ensure_same_work,
    forget,
    parse_group_seen,
    remembered,
    was_group_shown,
)
from papabot.core.errors import PapabotError, Refused
from papabot.core.names import Key
from papabot.core.text import listed, printable
from papabot.operations.result import TaskResult
from papabot.reports.as_json import Data
from papabot.reports.groups import tasks_of_group, unfinished_in_order
from papabot.reports.view import View
from papabot.scheduling.approvals import awaits_approval, is_approved_by_person, unapproved_predecessors
from papabot.scheduling.desk import AttemptId
from papabot.tasks import lifecycle
from papabot.tasks.decisions import Decision, is_allowed, is_proposal, request_status, send_back
from papabot.tasks.entry import Entry
from papabot.tasks.history import COORDINATOR, FINISHED, USER, Status
from papabot.tasks.state import TaskState
from papabot.workspace.project_state import ProjectState

# The status that each decision asks for, and its word in messages.
_REQUESTS = {
    Decision.APPROVE: (Status.APPROVED, "approved"),
    Decision.REJECT: (Status.FAILED, "rejected"),
    Decision.RETRY: (Status.PENDING, "retried"),
    Decision.CANCEL: (Status.CANCELLED, "cancelled"),
}


class Effect(StrEnum):
    """What a decision has really done. Each value says so in words."""

    NOTHING = "it was so already, and nothing has changed"
    MAY_LAND = "approved; its work lands once it passes the checks"
    TAKEN_AS_DONE = "taken as done, although nothing lands"
    SENT_BACK = "its work goes back with your note, and uses no attempt"
    RUNS_AGAIN = "its command runs again, and reads no note; to get other work, edit the task"
    NEEDS_RETRY = "its work will not land; it runs only once, so it starts again only if you retry it"
    FAILED = "its work is rejected, which counts as a failed attempt"
    ACCEPTED = "the proposal is accepted, and will run"
    QUEUED = "it starts again, with a fresh budget"
    CANCELLED = "cancelled; any work is kept"


@dataclass(frozen=True)
class Decided(TaskResult):
    effect: Effect

    def __str__(self) -> str:
        return self.effect


def approve(board: Board, id: str, note: str = "", seen: str | None = None, discard: bool = False) -> Decided:
    """Let a task's work land, once it passes the checks. A task with no work is taken as done."""
    return _decide(board, board.scan().find(id), Decision.APPROVE, note, _parse(seen), discard)


def reject(board: Board, id: str, note: str = "", seen: str | None = None) -> Decided:
    """Turn finished work down. With a note that is a request for changes, and without one a failed attempt."""
    return _decide(board, board.scan().find(id), Decision.REJECT, note, _parse(seen))


def retry(board: Board, id: str, note: str = "", seen: str | None = None, discard: bool = False) -> Decided:
    """Start a task again with a fresh budget, or let a proposed one run."""
    return _decide(board, board.scan().find(id), Decision.RETRY, note, _parse(seen), discard)


def cancel(board: Board, id: str, note: str = "", seen: str | None = None) -> Decided:
    """Stop a task, or drop a proposed one. Its work is kept."""
    return _decide(board, board.scan().find(id), Decision.CANCEL, note, _parse(seen))


def _parse(seen: str | None) -> Seen | None:
    return None if seen is None else Seen.parse(seen)


def _decide(
    board: Board,
    key: Key,
    decision: Decision,
    note: str,
    seen: Seen | None,
    discard: bool = False,
    as_of: TaskState | None = None,
) -> Decided:
    """Apply a decision. It is refused if the task is no longer as it was `seen`, or has moved on from `as_of`."""
    status, verb = _REQUESTS[decision]
    board.prepare()
    with board.lock_and_recover(key) as task:
        entry, note = task.readable_entry(), printable(note).strip()
        state = entry.state
        shown = (seen or remembered(board, key)) if decision is Decision.APPROVE and not discard else None
        if state.status is status and status in FINISHED:
            if shown:
                ensure_same_work(board, key, state, shown)
            return Decided(board, key, Effect.NOTHING)
        if decision is Decision.APPROVE and is_proposal(state):
            raise Refused(f"{key} is a proposal, and has no work to approve").advising("To let it run", "retry", key)
        if not is_allowed(state, decision):
            raise Refused(f"{key} is {state.status}, so it cannot be {verb}")
        if shown:
            ensure_same_work(board, key, state, shown)
        for earlier in filter(None, [seen, Seen.of(as_of) if as_of else None]):
            ensure_same_status(key, state, earlier)
        if note and decision in (Decision.APPROVE, Decision.REJECT):
            state = lifecycle.with_note(state, f"When the work was {verb}: {note}")
        if discard:
            state = lifecycle.set_aside(state)
        if decision is Decision.RETRY:
            board.projects.update(key.project, ProjectState.with_recheck)
        if state.status is Status.RUNNING:
            save_work(board, AttemptId(key=key, attempt=state.attempt))
        if decision is not Decision.REJECT:
            task.write(request_status(state, status, USER, note, board.clock()))
        elif note:
            task.write(send_back(state, note, board.clock(), runs_once=entry.task.once))
        else:
            task.write(request_status(state, status, USER, "a person rejected the work", board.clock()))
        if decision is Decision.APPROVE:
            forget(board, key)
        board.threads.tell(key, "result", USER, COORDINATOR, f"{verb}: {note}" if note else verb)
        return Decided(board, key, _effect(decision, state, Entry(entry.file, task.state)))


def _effect(decision: Decision, before: TaskState, after: Entry) -> Effect:
    if decision is Decision.RETRY:
        return Effect.ACCEPTED if is_proposal(before) else Effect.QUEUED
    return {
        Status.SUCCESS: Effect.MAY_LAND,
        Status.APPROVED: Effect.TAKEN_AS_DONE,
        Status.PENDING: Effect.RUNS_AGAIN if after.command else Effect.SENT_BACK,
        Status.ESCALATED: Effect.NEEDS_RETRY,
        Status.FAILED: Effect.FAILED,
        Status.CANCELLED: Effect.CANCELLED,
    }[after.state.status]


def save_work(board: Board, attempt_id: AttemptId) -> None:
    """Save the work of an open claim that is about to end. No executor does that for it.

    An attempt's work is saved only once, so call this under the task's lock, when nothing can refuse any more.
    """
    from papabot.checkouts.pool import CheckoutPool  # It is slow to import, and most decisions do not need it.

    CheckoutPool.of(board).recover_work(lambda other: other == attempt_id)


@dataclass
class GroupApproval:
    group: str
    approved: list[Key] = field(default_factory=list)
    # Why each of the other unfinished tasks was left, apart from those that were approved before.
    left: dict[Key, PapabotError] = field(default_factory=dict)

    @property
    def data(self) -> Data:
        left = [{"id": str(key), "reason": str(reason)} for key, reason in self.left.items()]
        return {"id": self.group, "approved": [str(key) for key in self.approved], "left": left}

    def __str__(self) -> str:
        if self.approved:
            return f"Approved {listed(self.approved, 12)}."
        return f"Nothing in {self.group} {'was approved' if self.left else 'awaits approval'}."


def approve_group(board: Board, group: str, note: str = "", seen: str | None = None) -> GroupApproval:
    """Approve the work that is as it was `seen`, or as `diff` last showed it. With no diff ever, none is needed."""
    of_tasks = None if seen is None else parse_group_seen(seen)
    view, done = View(board), GroupApproval(group)
    for entry in unfinished_in_order(view.snapshot, tasks_of_group(view.snapshot, group)):
        key = entry.key
        if is_approved_by_person(entry):
            continue
        shown = remembered(board, key) if of_tasks is None else of_tasks.get(key.number)
        try:
            if not awaits_approval(view.board_state, entry):
                is_running = entry.status is Status.RUNNING and key not in view.waits
                raise Refused("it is running" if is_running else view.remark(entry) or "it waits for its checks")
            if shown is None and (of_tasks is not None or was_group_shown(board, key.project, group)):
                raise Refused("its work was not in the diff that you saw").advising("Look at it", "diff", key)
            if before := unapproved_predecessors(view.board_state, entry, done.approved):
                raise Refused(f"it comes after {listed(before)}, which you have not approved")
            _decide(board, key, Decision.APPROVE, note, None if of_tasks is None else shown, as_of=entry.state)
            done.approved.append(key)
        except PapabotError as error:
            done.left[key] = error
    return GroupApproval(group, sorted(done.approved), dict(sorted(done.left.items())))
