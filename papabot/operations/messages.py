"""Mailboxes for messages between external agents. A message stays until it is acknowledged."""

import hashlib
from contextlib import suppress
from pathlib import Path

from papabot.board.board import Board
from papabot.core.errors import BadInput, Refused
from papabot.core.message import Message
from papabot.process import files
from papabot.tasks.history import COORDINATOR


def post(board: Board, message: Message) -> dict[str, str]:
    """Deliver a message, and append it to its task's thread. This is safe to repeat, even after an acknowledgement."""
    if message.from_agent == COORDINATOR:
        raise BadInput("only the coordinator speaks as the coordinator")
    key = board.scan(fresh=True).find(message.context.ref) if message.context.ref else None
    message = message.filtered(board.filter(key.project if key else "")).replace(created_at=board.clock())
    path = _path(board, message.to_agent, message.message_id)
    with suppress(FileExistsError):
        files.create(path, message.model_dump_json().encode())
    if Message.model_validate_json(path.read_bytes()).from_agent != message.from_agent:
        raise Refused(f"{message.to_agent} has had a message with this id from someone else. Use a random id")
    if key:
        board.threads.append(key, message)
    return {"message_id": message.message_id}


def fetch(board: Board, to: str) -> list[Message]:
    """Return the messages that have not been acknowledged, oldest first."""
    paths = _path(board, to, "").parent.glob("*.message")
    messages = (Message.model_validate_json(path.read_bytes()) for path in paths if not _receipt(path).exists())
    return sorted(messages, key=lambda message: message.created_at or 0)


def acknowledge(board: Board, to: str, message_id: str) -> None:
    """Take a message out of a mailbox."""
    path = _path(board, to, message_id)
    if not path.exists():
        raise BadInput(f"{to} has no message {message_id}")
    # The message is kept, so that posting it again has no effect.
    files.write_atomically(_receipt(path), b"")


def _receipt(path: Path) -> Path:
    return path.with_suffix(".acknowledged")


def _path(board: Board, receiver: str, message_id: str) -> Path:
    folder, name = (hashlib.sha256(text.encode()).hexdigest()[:24] for text in (receiver, message_id))
    return board.workspace.board / "mail" / folder / f"{name}.message"
