"""Finds the messages of a task, of a project, or of the task that a commit landed."""

import re
from contextlib import suppress

from papabot.board.board import Board
from papabot.core.errors import BadInput, PapabotError
from papabot.core.message import Message
from papabot.core.names import Key, parse_reference
from papabot.core.text import listed
from papabot.scheduling.groups import GroupId


def trace(board: Board, reference: str) -> list[Message]:
    """Return the messages of a task, of a project, or of the task that a commit landed."""
    if reference in board.projects.names():
        keys = [key for key in board.threads.tasks() if key.project == reference]
    else:
        keys = _merged_by(board, reference) or [_task(board, reference)]
    # A plan's messages are at the start of each of its tasks' threads, so duplicates are removed.
    unique = {message.message_id: message for key in keys for message in board.threads.read(key)}
    return list(unique.values()) if len(keys) == 1 else sorted(unique.values(), key=lambda m: m.created_at or 0)


def _merged_by(board: Board, reference: str) -> list[Key]:
    """Find the tasks of the pull request that a commit has merged. A squashed commit has lost their trailers."""
    groups = board.groups()
    for name, state in groups.states.items() if not re.fullmatch(r"\d{1,6}|.*/\d+", reference) else ():
        commit = board.projects.open(name).repository.resolve(f"{reference}^{{commit}}")
        for group, record in state.groups.items():
            # After a fast-forward, the commit is simply the last task's.
            if landed := [
                own for own, merge in record.merged.items() if merge == commit and merge not in record.merged
            ]:
                return [e.key for e in groups.members(GroupId(name, group)) if e.summary.landed in landed]
    return []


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
            (commit,) = board.projects.open(name).repository.log(reference)
            project, number = parse_reference(commit.task)
            found.add(Key(project or name, number))
    if len(found) > 1:
        raise BadInput(f"{reference} is ambiguous. Name one of: {listed(sorted(found))}")
    if not found:
        raise BadInput(f'"{reference}" is no task, no project, and no commit that papabot landed') from missing
    return found.pop()
