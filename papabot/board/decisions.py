"""Carries out a person's commands on a task: approve, reject, retry, cancel, ask and reply."""

from collections.abc import Callable

from papabot.board.board import Board
from papabot.board.seen import Seen, ensure_same_status, ensure_same_work, forget, remembered
from papabot.core.errors import Refused
from papabot.core.names import Key
from papabot.core.text import printable
from papabot.scheduling.desk import AttemptId
from papabot.tasks import lifecycle
from papabot.tasks.decisions import Decision, is_allowed, is_proposal, request_status
from papabot.tasks.history import COORDINATOR, FINISHED, USER, Status
from papabot.tasks.state import TaskState
from papabot.workspace.projects import ProjectState

# Saves the work of an attempt that is about to end. An attempt's work is saved only once, so this is called under the
# task's lock, when nothing can refuse the command any more.
SaveWork = Callable[[AttemptId], object]
# The status that each decision asks for, and its word in messages.
_EFFECTS = {
    Decision.APPROVE: (Status.APPROVED, "approved"),
    Decision.REJECT: (Status.FAILED, "rejected"),
    Decision.RETRY: (Status.PENDING, "retried"),
    Decision.CANCEL: (Status.CANCELLED, "cancelled"),
}


def approve(
    board: Board,
    key: Key,
    note: str = "",
    *,
    discard: bool = False,
    seen: Seen | None = None,
    as_of: TaskState | None = None,
) -> TaskState:
    """Approve the task's work. With `as_of`, that is refused if the task has had a transition since that state."""
    return _decide(board, key, Decision.APPROVE, note, seen, discard, as_of=as_of)


def reject(board: Board, key: Key, note: str = "", *, seen: Seen | None = None) -> TaskState:
    return _decide(board, key, Decision.REJECT, note, seen)


def retry(
    board: Board, key: Key, note: str = "", *, save_work: SaveWork, discard: bool = False, seen: Seen | None = None
) -> TaskState:
    return _decide(board, key, Decision.RETRY, note, seen, discard, save_work)


def cancel(board: Board, key: Key, note: str = "", *, save_work: SaveWork, seen: Seen | None = None) -> TaskState:
    return _decide(board, key, Decision.CANCEL, note, seen, save_work=save_work)


def _decide(
    board: Board,
    key: Key,
    decision: Decision,
    note: str,
    seen: Seen | None,
    discard: bool = False,
    save_work: SaveWork | None = None,
    as_of: TaskState | None = None,
) -> TaskState:
    """Apply a decision. It is refused if the task is no longer as it was `seen`."""
    status, verb = _EFFECTS[decision]
    board.prepare()
    with board.lock_and_recover(key) as task:
        state, note = task.readable_entry().state, printable(note)
        if state.status is status and status in FINISHED:
            return state
        if decision is Decision.APPROVE and is_proposal(state):
            raise Refused(f"{key} is a proposal, and has no work to approve. To let it run: papabot retry {key}")
        if not is_allowed(state, decision):
            raise Refused(f"{key} is {state.status}, so it cannot be {verb}")
        if decision is Decision.APPROVE and not discard and (shown := seen or remembered(board, key)):
            ensure_same_work(board, key, state, shown)
        if seen:
            ensure_same_status(key, state, seen)
        if as_of:
            ensure_same_status(key, state, Seen.of(as_of))
        if note and decision in (Decision.APPROVE, Decision.REJECT):
            state = lifecycle.with_note(state, f"When the work was {verb}: {note}")
        reason = ": ".join(filter(None, ["a person rejected the work", note])) if decision is Decision.REJECT else note
        if discard:
            state = lifecycle.set_aside(state)
        if decision is Decision.RETRY:
            board.projects.update(key.project, ProjectState.with_recheck)
        if save_work and state.status is Status.RUNNING:
            save_work(AttemptId(key=key, attempt=state.attempt))
        task.write(request_status(state, status, USER, reason, board.clock()))
        if decision is Decision.APPROVE:
            forget(board, key)
        board.threads.tell(key, "result", USER, COORDINATOR, f"{verb}: {note}" if note else verb)
        return task.state


def ask(board: Board, key: Key, question: str, *, save_work: SaveWork) -> None:
    """Park a task with a question. This ends its running attempt."""
    board.prepare()
    with board.lock_and_recover(key) as task:
        state = task.state
        if task.entry is None or state.status in FINISHED or not (question := printable(question).strip()):
            raise Refused(f"{key} is {state.status}; only an open task takes a question, and not an empty one")
        if state.question:
            raise Refused(f"{key} is waiting for an answer already: {state.question}")
        if state.status is Status.RUNNING:
            save_work(AttemptId(key=key, attempt=state.attempt))
        sender = state.claim.executor if state.claim else USER
        board.threads.tell(key, "query", sender, COORDINATOR, question, attempt=state.attempt)
        task.write(lifecycle.ask(state, question, USER, board.clock()))


def reply(board: Board, key: Key, text: str, *, seen: Seen | None = None) -> None:
    """Answer a task's open question."""
    with board.lock_and_recover(key) as task:
        if seen:
            ensure_same_status(key, task.state, seen)
        if not is_allowed(task.state, Decision.REPLY):
            raise Refused(f"{key} has no open question. To advise it: papabot tell {key} TEXT")
        if not (text := printable(text).strip()):
            raise Refused("the answer is empty")
        rules = task.readable_entry().rules(board.settings)
        board.threads.tell(key, "result", USER, task.state.worker or USER, text)
        task.write(lifecycle.answer(task.state, text, board.clock(), rules))
