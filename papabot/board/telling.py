"""Stores a person's message or answer where the task's agent will read it."""

from enum import StrEnum

from papabot.board.board import Board
from papabot.board.locked import LockedTask
from papabot.board.seen import Seen, ensure_same_status, ensure_same_work
from papabot.core.errors import BadInput, Refused
from papabot.core.names import Key
from papabot.core.text import printable
from papabot.tasks import lifecycle
from papabot.tasks.decisions import Decision, is_allowed, send_back
from papabot.tasks.entry import Entry
from papabot.tasks.history import COORDINATOR, USER, Status

MAX_CHARACTERS = 20_000


class Delivery(StrEnum):
    # The executor passes it to the agent that is at work.
    RUNNING = "running"
    # The work was waiting to land, and has gone back to dev.
    SENT_BACK = "sent_back"
    NEXT_ATTEMPT = "next_attempt"


def tell(board: Board, key: Key, text: str, seen: Seen | None = None) -> Delivery:
    """Keep the message as a note for every later attempt, and hand it to the running one if an agent makes that."""
    text = printable(text).strip()
    with board.lock_and_recover(key) as task:
        ensure_can_tell(board, task.open_entry("tell"), text, seen)
        return deliver(board, task, text)


def ensure_can_tell(board: Board, entry: Entry, text: str, seen: Seen | None) -> None:
    """Raise unless an agent would read the message. With `seen`, finished work must be the one that it is about."""
    key = entry.key
    if not text:
        raise BadInput("the message is empty")
    if len(text) > MAX_CHARACTERS:
        raise BadInput(f"the message is over {MAX_CHARACTERS:,} characters").advising("Put it in the task", "edit", key)
    if entry.status is Status.CANCELLED:
        refusal = Refused(f"{key} is cancelled, so no agent would read this")
        raise refusal.advising("To start it again", "retry", f"{key} --note TEXT")
    if entry.command:
        raise Refused(f"a command does {key}, so no agent would read this").advising("To change it", "edit", key)
    ensure_deliverable(entry)
    if seen and entry.status is not Status.RUNNING:
        ensure_same_work(board, key, entry.state, seen)


def reply(board: Board, key: Key, text: str, seen: Seen | None = None) -> None:
    """Answer a task's open question."""
    with board.lock_and_recover(key) as task:
        if seen:
            ensure_same_status(key, task.state, seen)
        if not is_allowed(task.state, Decision.REPLY):
            raise Refused(f"{key} has no open question").advising("To advise it", "tell", f"{key} TEXT")
        if not (text := printable(text).strip()):
            raise Refused("the answer is empty")
        rules = task.readable_entry().rules(board.settings)
        board.threads.tell(key, "result", USER, task.state.worker or USER, text)
        task.write(lifecycle.answer(task.state, text, board.clock(), rules))


def ensure_deliverable(entry: Entry) -> None:
    """Raise Refused if the task might have to start again in order to act on a message, and may not."""
    if entry.task.once and entry.status in (Status.RUNNING, Status.SUCCESS):
        refusal = Refused(f"it is too late: {entry.key} has started, and runs only once")
        raise refusal.advising("To start it again", "retry", f"{entry.key} --note TEXT")


def deliver(board: Board, task: LockedTask, text: str) -> Delivery:
    """Make sure that the task cannot land before an agent has had the message."""
    state, claim, secrets = lifecycle.with_note(task.state, text), task.state.claim, board.filter(task.key.project)
    delivery = Delivery.NEXT_ATTEMPT
    if state.status is Status.SUCCESS:
        state, delivery = send_back(state, text, board.clock()), Delivery.SENT_BACK
    elif claim and not state.is_taken:
        # An attempt that ends without having read these goes back to pending/. That covers an external claim, which
        # has no executor to pass them on.
        state = state.replace(messages=(*state.messages, secrets.with_addresses(secrets(text))))
        is_alive = any(executor.instance == claim.instance for executor in board.executors.alive())
        delivery = Delivery.RUNNING if claim.agent and is_alive else delivery
    task.write(state)
    board.threads.tell(task.key, "task", USER, claim.executor if claim else COORDINATOR, text)
    return delivery
