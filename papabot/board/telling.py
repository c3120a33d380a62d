"""Passes a person's message to a task's agent."""

from enum import StrEnum

from papabot.board.board import Board
from papabot.core.errors import BadInput, Refused
from papabot.core.names import Key
from papabot.core.text import printable
from papabot.tasks import lifecycle
from papabot.tasks.state import COORDINATOR, FINISHED, USER

MAX_CHARACTERS = 20_000


class Delivery(StrEnum):
    # The executor passes it to the agent that is at work.
    RUNNING = "running"
    NEXT_ATTEMPT = "next_attempt"


def tell(board: Board, key: Key, text: str) -> Delivery:
    """Keep the message as a note for every later attempt, and hand it to the running one if an agent makes that."""
    if not (text := printable(text).strip()):
        raise BadInput("the message is empty")
    if len(text) > MAX_CHARACTERS:
        raise BadInput(f"the message is over {MAX_CHARACTERS:,} characters. Put it in the task with `papabot edit`")
    with board.lock_and_recover(key) as task:
        if task.state.status in FINISHED:
            raise Refused(f"{key} is {task.state.status}, so no agent would read the message")
        state, claim, secrets = lifecycle.with_note(task.state, text), task.state.claim, board.filter(key.project)
        # A `run` command has no agent, and an external claim has no executor that could pass the message on.
        is_reachable = bool(claim and claim.agent and claim.session)
        if is_reachable:
            state = state.replace(messages=(*state.messages, secrets.with_addresses(secrets(text))))
        task.write(state)
        board.threads.tell(key, "task", USER, claim.executor if claim else COORDINATOR, text)
    return Delivery.RUNNING if is_reachable else Delivery.NEXT_ATTEMPT
