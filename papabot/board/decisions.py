"""What a person decides by command. Each is the same request that a hand move would make."""

from collections.abc import Collection

from papabot.board.board import Board
from papabot.core.errors import Refused
from papabot.core.names import Key
from papabot.core.text import printable
from papabot.tasks import lifecycle
from papabot.tasks.state import COORDINATOR, FINISHED, USER, Record, Status

_IDLE = {Status.PENDING, Status.SUCCESS, Status.FAILED, Status.ESCALATED, Status.CANCELLED}


# `attempt` is the one that the person had before them, where that is known.
def approve(board: Board, key: Key, note: str = "", *, discard: bool = False, attempt: int | None = None) -> Record:
    return _decide(board, key, "approved", Status.APPROVED, _IDLE, note, attempt, discard)


def reject(board: Board, key: Key, note: str = "", *, attempt: int | None = None) -> Record:
    reason = "a person rejected the work" + (f": {note}" if note else "")
    return _decide(board, key, "rejected", Status.FAILED, {Status.SUCCESS}, reason, attempt)


def retry(board: Board, key: Key, note: str = "", *, discard: bool = False, attempt: int | None = None) -> Record:
    return _decide(board, key, "retried", Status.PENDING, set(Status), note, attempt, discard)


def cancel(board: Board, key: Key, note: str = "", *, attempt: int | None = None) -> Record:
    return _decide(board, key, "cancelled", Status.CANCELLED, set(Status) - {Status.APPROVED}, note, attempt)


def _ensure_seen(key: Key, record: Record, attempt: int | None) -> None:
    if attempt not in (None, record.attempt):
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
) -> Record:
    board.prepare()
    with board.open(key) as task:
        record = task.record
        if task.entry is None:
            raise Refused(str(task.snapshot.unreadable.get(key, f"{key} is gone")))
        if record.status is status and status is not Status.PENDING and status is not Status.FAILED:
            return record
        _ensure_seen(key, record, attempt)
        if record.status not in allowed:
            raise Refused(f"{key} is {record.status}, so it cannot be {verb}")
        if discard:
            record = lifecycle.set_aside(record)
        task.write(lifecycle.request(record, status, USER, printable(note), board.clock()))
        board.threads.tell(key, "result", USER, COORDINATOR, ": ".join(filter(None, [verb, printable(note)])))
        return task.record


def ask(board: Board, key: Key, question: str) -> None:
    board.prepare()
    with board.open(key) as task:
        record = task.record
        if task.entry is None or record.status in FINISHED or not (question := printable(question).strip()):
            raise Refused(f"{key} is {record.status}; only an open task takes a question, and not an empty one")
        if record.question:
            raise Refused(f"{key} is waiting for an answer already: {record.question}")
        sender = record.holder.executor if record.holder else USER
        board.threads.tell(key, "query", sender, COORDINATOR, question, attempt=record.attempt)
        task.write(lifecycle.ask(record, question, USER, board.clock()))


def reply(board: Board, key: Key, text: str, *, attempt: int | None = None) -> None:
    with board.open(key) as task:
        _ensure_seen(key, task.record, attempt)
        if not task.record.question:
            raise Refused(f"{key} has no open question. To advise it: papabot retry {key} --note TEXT")
        if not (text := printable(text).strip()):
            raise Refused("the answer is empty")
        board.threads.tell(key, "result", USER, task.record.worker or USER, text)
        task.write(lifecycle.answer(task.record, text, board.clock()))
