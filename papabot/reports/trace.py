"""Finds the messages of a task, of a project, or of the task that a commit landed."""

import re
from contextlib import suppress

from papabot.board.board import Board
from papabot.core.errors import BadInput, PapabotError
from papabot.core.message import Message
from papabot.core.names import Key, parse_reference
from papabot.core.text import listed
from papabot.vcs import history


def trace(board: Board, reference: str) -> list[Message]:
    """Return the messages of a task, of a project, or of the task that a commit landed."""
    if reference in board.projects.names():
        keys = [key for key in board.threads.tasks() if key.project == reference]
    else:
        keys = [_task(board, reference)]
    # A plan's messages are at the start of each of its tasks' threads, so duplicates are removed.
    unique = {message.message_id: message for key in keys for message in board.threads.read(key)}
    return list(unique.values()) if len(keys) == 1 else sorted(unique.values(), key=lambda m: m.created_at or 0)


def _task(board: Board, reference: str) -> Key:
    """Find the task that a reference names, either by its id or by the commit that it landed as."""
    try:
        return board.scan().find(reference)
    except BadInput as error:
        if re.fullmatch(r"\d{1,6}|.*/\d+", reference):
            raise
        missing = error
    found = set()
    for name in board.projects.names():
        with suppress(PapabotError, ValueError):
            (commit,) = history.log(board.projects.open(name).repository.git, reference)
            project, number = parse_reference(commit.task)
            found.add(Key(project or name, number))
    if len(found) > 1:
        raise BadInput(f"{reference} is ambiguous. Name one of: {listed(sorted(found))}")
    if not found:
        raise BadInput(f'"{reference}" is no task, no project, and no commit that papabot landed') from missing
    return found.pop()
