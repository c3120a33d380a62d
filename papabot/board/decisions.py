"""Carries out a person's commands on a task: approve, reject, retry, cancel, ask and reply."""

from papabot.board.board import Board
from papabot.board.locked import LockedTask
from papabot.core.errors import Refused
from papabot.core.names import Key
from papabot.core.text import printable
from papabot.tasks import lifecycle
from papabot.tasks.decisions import Decision, is_allowed, request_status
from papabot.tasks.entry import Entry
from papabot.tasks.state import COORDINATOR, FINISHED, USER, Status, TaskState

# The status that each decision asks for, and its word in messages.
_EFFECTS = {
    Decision.APPROVE: (Status.APPROVED, "approved"),
    Decision.REJECT: (Status.FAILED, "rejected"),
    Decision.RETRY: (Status.PENDING, "retried"),
    Decision.CANCEL: (Status.CANCELLED, "cancelled"),
}


def approve(board: Board, key: Key, note: str = "", *, discard: bool = False, attempt: int | None = None) -> TaskState:
    return _decide(board, key, Decision.APPROVE, note, attempt, discard)


def reject(board: Board, key: Key, note: str = "", *, attempt: int | None = None) -> TaskState:
    reason = "a person rejected the work" + (f": {note}" if note else "")
    return _decide(board, key, Decision.REJECT, reason, attempt)


def retry(board: Board, key: Key, note: str = "", *, discard: bool = False, attempt: int | None = None) -> TaskState:
    return _decide(board, key, Decision.RETRY, note, attempt, discard)


def cancel(board: Board, key: Key, note: str = "", *, attempt: int | None = None) -> TaskState:
    return _decide(board, key, Decision.CANCEL, note, attempt)


def _decide(
    board: Board, key: Key, decision: Decision, note: str, attempt: int | None, discard: bool = False
) -> TaskState:
    """Apply a decision. `attempt` is the one that the person was looking at, if that is known."""
    status, verb = _EFFECTS[decision]
    board.prepare()
    with board.lock_and_recover(key) as task:
        state, note = _entry(task).state, printable(note)
        if state.status is status and status in FINISHED:
            return state
        _ensure_seen(task, attempt)
        if not is_allowed(state, decision):
            raise Refused(f"{key} is {state.status}, so it cannot be {verb}")
        if discard:
            state = lifecycle.set_aside(state)
        task.write(request_status(state, status, USER, note, board.clock()))
        board.threads.tell(key, "result", USER, COORDINATOR, f"{verb}: {note}" if note else verb)
        return task.state


def ask(board: Board, key: Key, question: str) -> None:
    """Park a task with a question. This ends its running attempt."""
    board.prepare()
    with board.lock_and_recover(key) as task:
        state = task.state
        if task.entry is None or state.status in FINISHED or not (question := printable(question).strip()):
            raise Refused(f"{key} is {state.status}; only an open task takes a question, and not an empty one")
        if state.question:
            raise Refused(f"{key} is waiting for an answer already: {state.question}")
        sender = state.claim.executor if state.claim else USER
        board.threads.tell(key, "query", sender, COORDINATOR, question, attempt=state.attempt)
        task.write(lifecycle.ask(state, question, USER, board.clock()))


def reply(board: Board, key: Key, text: str, *, attempt: int | None = None) -> None:
    """Answer a task's open question."""
    with board.lock_and_recover(key) as task:
        _ensure_seen(task, attempt)
        if not is_allowed(task.state, Decision.REPLY):
            raise Refused(f"{key} has no open question. To advise it: papabot retry {key} --note TEXT")
        if not (text := printable(text).strip()):
            raise Refused("the answer is empty")
        rules = _entry(task).rules(board.settings)
        board.threads.tell(key, "result", USER, task.state.worker or USER, text)
        task.write(lifecycle.answer(task.state, text, board.clock(), rules))


def _entry(task: LockedTask) -> Entry:
    if task.entry is None:
        raise Refused(str(task.snapshot.unreadable.get(task.key, f"{task.key} is gone")))
    return task.entry


def _ensure_seen(task: LockedTask, attempt: int | None) -> None:
    if attempt not in (None, task.state.attempt):
        raise Refused(f"{task.key} has had another attempt since you looked. Look again")
