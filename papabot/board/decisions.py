"""What a person decides by command. Each is the same request that a hand move would make."""

from collections.abc import Collection

from papabot.board.board import Board
from papabot.core.errors import Refused
from papabot.core.names import Key
from papabot.core.text import printable
from papabot.tasks import lifecycle
from papabot.tasks.state import COORDINATOR, FINISHED, USER, Status, TaskState

_IDLE = {Status.PENDING, Status.SUCCESS, Status.FAILED, Status.ESCALATED, Status.CANCELLED}


# `attempt` is the one that the person had before them, where that is known.
def approve(board: Board, key: Key, note: str = "", *, discard: bool = False, attempt: int | None = None) -> TaskState:
    return _decide(board, key, "approved", Status.APPROVED, _IDLE, note, attempt, discard)


def reject(board: Board, key: Key, note: str = "", *, attempt: int | None = None) -> TaskState:
    reason = "a person rejected the work" + (f": {note}" if note else "")
    return _decide(board, key, "rejected", Status.FAILED, {Status.SUCCESS}, reason, attempt)


def retry(board: Board, key: Key, note: str = "", *, discard: bool = False, attempt: int | None = None) -> TaskState:
    return _decide(board, key, "retried", Status.PENDING, set(Status), note, attempt, discard)


def cancel(board: Board, key: Key, note: str = "", *, attempt: int | None = None) -> TaskState:
    return _decide(board, key, "cancelled", Status.CANCELLED, set(Status) - {Status.APPROVED}, note, attempt)


def _ensure_seen(key: Key, state: TaskState, attempt: int | None) -> None:
    if attempt not in (None, state.attempt):
        raise Refused(f"{key} has had another attempt since you looked. Look again")


def _decide(
    board: Board,
    key: Key,
    verb: str,
    status: Status,
    allowed: Collection[Status],
    note: str,
    attempt: int | None,
    discard: bool = False,
) -> TaskState:
    board.prepare()
    with board.open(key) as task:
        state = task.state
        if task.entry is None:
            raise Refused(str(task.snapshot.unreadable.get(key, f"{key} is gone")))
        if state.status is status and status is not Status.PENDING and status is not Status.FAILED:
            return state
        _ensure_seen(key, state, attempt)
        if state.status not in allowed:
            raise Refused(f"{key} is {state.status}, so it cannot be {verb}")
        if discard:
            state = lifecycle.set_aside(state)
        task.write(lifecycle.request(state, status, USER, printable(note), board.clock()))
        board.threads.tell(key, "result", USER, COORDINATOR, ": ".join(filter(None, [verb, printable(note)])))
        return task.state


def ask(board: Board, key: Key, question: str) -> None:
    board.prepare()
    with board.open(key) as task:
        state = task.state
        if task.entry is None or state.status in FINISHED or not (question := printable(question).strip()):
            raise Refused(f"{key} is {state.status}; only an open task takes a question, and not an empty one")
        if state.question:
            raise Refused(f"{key} is waiting for an answer already: {state.question}")
        sender = state.claim.executor if state.claim else USER
        board.threads.tell(key, "query", sender, COORDINATOR, question, attempt=state.attempt)
        task.write(lifecycle.ask(state, question, USER, board.clock()))


def reply(board: Board, key: Key, text: str, *, attempt: int | None = None) -> None:
    with board.open(key) as task:
        _ensure_seen(key, task.state, attempt)
        if not task.state.question:
            raise Refused(f"{key} has no open question. To advise it: papabot retry {key} --note TEXT")
        if not (text := printable(text).strip()):
            raise Refused("the answer is empty")
        board.threads.tell(key, "result", USER, task.state.worker or USER, text)
        task.write(lifecycle.answer(task.state, text, board.clock()))
