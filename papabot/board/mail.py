"""Messages between outside agents. Each stays until it is acknowledged."""

import hashlib
from contextlib import suppress
from pathlib import Path

from papabot.board.board import Board
from papabot.core.errors import BadInput
from papabot.core.message import Message
from papabot.process import files


def post(board: Board, message: Message) -> None:
    """Safe to repeat, even after the acknowledgement. A message about a task also joins its thread."""
    key = board.scan(fresh=True).find(message.context.ref) if message.context.ref else None
    message = message.filtered(board.filter(key.project if key else "")).but(created_at=board.clock())
    if key:
        board.threads.append(key, message)
    with suppress(FileExistsError):
        files.create(_path(board, message.to_agent, message.message_id), message.model_dump_json().encode())


def fetch(board: Board, receiver: str) -> list[Message]:
    contents = (path.read_bytes() for path in _path(board, receiver, "").parent.glob("*.message"))
    return sorted((Message.model_validate_json(raw) for raw in contents if raw), key=lambda m: m.created_at or 0)


def acknowledge(board: Board, receiver: str, message_id: str) -> None:
    path = _path(board, receiver, message_id)
    if not path.exists():
        raise BadInput(f"{receiver} has no message {message_id}")
    # The empty file is what makes posting it again harmless.
    files.write_atomically(path, b"")


def _path(board: Board, receiver: str, message_id: str) -> Path:
    folder, name = (hashlib.sha256(text.encode()).hexdigest()[:24] for text in (receiver, message_id))
    return board.workspace.board / "mail" / folder / f"{name}.message"
